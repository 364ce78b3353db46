"""The report, as HTML and as PDF. This file has its options, and the wording that a project remembers.

`content.py` gathers what the report says, and has the two writers. `scope.py` resolves the options, `headlines.py` and
`comparison.py` make the first page, `sections.py` reads one site after another, and `overview.py` and `locator.py` show
several sites together. The words are for a recipient who has never seen Terrablink.
"""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from terrablink.errors import Error
from terrablink.export.report.logo import remember_logo
from terrablink.project import Days, Group, Project, Site, find_acquisitions_within

_MEMO = "report:{}"


@dataclass(frozen=True)
class Wishes:
    """The options of a report. `sites` is for any export."""

    title: str | None = None
    """None keeps that of the last report on the same groups and images. An empty one gives a plain title."""
    summary: str | None = None
    """Plain text. None keeps that of the same report."""
    groups: tuple[str, ...] | None = None
    """None means all that are not ignored."""
    period: Days | None = None
    """Only what was first present on these days."""
    news: bool = False
    """Begin with what is new since the analyst's last review."""
    sites: tuple[str, ...] | None = None
    """None means all."""
    features: str | os.PathLike[str] | None = None
    """A vector file of the user's own features, for a section on what each group affects."""
    layer: str | None = None
    """The layer that holds them, if the file has several."""
    logo: str | os.PathLike[str] | None = None
    """A PNG, JPEG or SVG file for the first page. None keeps this user's last one, and "" drops it."""


class ReportWording(NamedTuple):
    title: str
    summary: str


def remembered(project: Project, wishes: Wishes | None = None) -> ReportWording:
    """The title and summary of the last report, or with `wishes` of the last one on the same groups and images.

    Each is empty if none was given.
    """
    keys = (_MEMO.format(name) + (_digest_subject(project, wishes) if wishes else "") for name in ReportWording._fields)
    return ReportWording(*((project.memo(key) or b"").decode(errors="replace") for key in keys))


def choose_wording(project: Project, wishes: Wishes) -> ReportWording:
    """The title and summary that were given, or else those that are remembered."""
    last = remembered(project, wishes)
    return ReportWording(
        title=last.title if wishes.title is None else _tidy(wishes.title),
        summary=last.summary if wishes.summary is None else _tidy(wishes.summary),
    )


def remember_wishes(project: Project, wishes: Wishes) -> None:
    """Keep the logo, and the wording as the last report's and under its subject. A read-only project is no error."""
    remember_logo(wishes.logo)
    wanted = choose_wording(project, wishes)
    if wanted != remembered(project, wishes) or (any(wanted) and wanted != remembered(project)):
        with suppress(Error):
            for (name, text), subject in product(wanted._asdict().items(), ("", _digest_subject(project, wishes))):
                project.set_memo(_MEMO.format(name) + subject, text.encode())


def _digest_subject(project: Project, wishes: Wishes) -> str:
    """A suffix for memo keys that stands for the groups, sites and images which a report is about."""
    facts, has_several = [], len(project.sites()) > 1
    for site, dates in choose_dates(choose_sites(project, wishes.sites), wishes.period).items():
        acquisitions = site.survey.acquisitions
        facts += [acquisitions[dates[0] - 1].id, acquisitions[dates[-1]].id]
        if has_several:
            facts.append(site.name)
    facts += sorted(group.key for group in choose_groups(project, wishes.groups))
    return f":{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}"


def choose_sites(project: Project, names: tuple[str, ...] | None) -> list[Site]:
    """In the project's order."""
    if names is None:
        return project.sites()
    if not names:
        raise Error("No site is chosen. Name one or more, or leave the choice out for all of them.")
    chosen = {project.site(name) for name in ([names] if isinstance(names, str) else names)}
    return [site for site in project.sites() if site in chosen]


def choose_dates(sites: Sequence[Site], period: Days | None) -> dict[Site, list[int]]:
    """The numbers of the images on which a change of the period can be first present, at each site that has any."""
    found, refusals = {}, []
    for site in sites:
        try:
            found[site] = find_acquisitions_within(site.survey.acquisitions, period)
        except Error as refusal:
            refusals.append(refusal)
    if found:
        return found
    if len({str(refusal) for refusal in refusals}) == 1:
        raise refusals[0]
    raise Error(f"No site has an image that can show a change in that period. At {sites[0].name}: {refusals[0]}")


def choose_groups(project: Project, names: tuple[str, ...] | None) -> list[Group]:
    reportable = [group for group in project.groups() if group.interest != "ignore"]
    if names is None:
        return reportable
    known = ", ".join(group.name for group in reportable) or "none"
    if not names and reportable:
        raise Error(f"No group is chosen for the report. Choose among: {known}.")
    chosen = {name: project.find_group(name) for name in ([names] if isinstance(names, str) else names)}
    for name, group in chosen.items():
        if group not in reportable:
            raise Error(f"There is no group {name!r} to report; ignored groups are left out. Choose among: {known}.")
    return [group for group in reportable if group in chosen.values()]


def _tidy(text: str) -> str:
    """A terminal in another encoding can hand over halves of characters, which no file can hold."""
    return "\n".join(text.strip().splitlines()).encode(errors="replace").decode()
