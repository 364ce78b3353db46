"""The part of a report on what is new since the analyst's last review."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from terrablink.export.cue_records import CueRecord
from terrablink.export.pictures import open_pictures
from terrablink.export.report.findings import MAX_CARDS, Card, draw_chips, make_card, make_row
from terrablink.export.report.scope import POSSIBLE_CHANGE, Scope, SiteScope, format_day, read_possible_changes
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.project import News, Project
from terrablink.units import Unit, format_count

_MAX_POSSIBLE_CARDS = 8
_MAX_DAYS_NAMED = 3


@dataclass(frozen=True)
class NewsSection:
    lead: str
    """For the first page."""
    sentences: list[str]
    cards: list[Card]


def narrow_to_news(project: Project, scope: Scope, news: News) -> list[SiteScope]:
    """The report's sites on their new dates. Each has the findings of those dates, and then the possible changes."""
    narrowed = (own.narrow(project, news.sites.get(own.site.name, ())) for own in scope.sites)
    updated = [own for own in narrowed if own.firsts]
    possible = read_possible_changes(project, (own.site for own in updated), new=True)
    return [
        replace(own, findings=[one for one in own.findings if one.is_finding] + _select_at(possible, own))
        for own in updated
    ]


def _select_at(records: Sequence[CueRecord], own: SiteScope) -> list[CueRecord]:
    return [record for record in records if record.fields.site == own.site.name]


def make_news(project: Project, scope: Scope, news: News, updated: Sequence[SiteScope], unit: Unit) -> NewsSection:
    """`updated` is from `narrow_to_news`."""
    if not updated:
        return NewsSection("There is no new imagery since the last review.", [], [])
    new = [record for own in updated for record in own.findings if record.is_finding]
    possible = [record for own in updated for record in own.findings if not record.is_finding]
    fates = {cue_id: f"grew by {factor - 1:.0%}" for cue_id, factor in news.grew}
    fates |= dict.fromkeys(news.faded, "did not last")
    changed = [record for record in scope.findings if record.fields.id in fates and record not in new]
    fates |= {record.fields.id: "new" for record in new}
    best = sorted(possible, key=lambda record: record.fields.rank)[:_MAX_POSSIBLE_CARDS]
    fates |= {one.fields.id: f"like {like}" for one in best if (like := one.fields.predicted_group) in scope.names}
    # A screening pictures the possible changes in any case.
    cards = [] if scope.is_screening else _make_cards(project, scope, [*new, *changed, *best][:MAX_CARDS], fates, unit)
    sites = {"", *(own.site.name for own in updated)}
    sentences = [f"Revised: {one}." for one in news.revised if one.group in scope.names and one.site in sites]
    if possible and cards:
        sentences.append("Possible changes are detected automatically, and are not among the findings.")
    faded = sum(record.fields.id in news.faded for record in changed)
    lead = [
        _describe_imagery(scope, updated),
        _describe_changes(len(new), len(possible)),
        *_describe_fates(len(changed) - faded, faded),
    ]
    return NewsSection(" ".join(lead), sentences, cards)


def _describe_imagery(scope: Scope, updated: Sequence[SiteScope]) -> str:
    added = [acquisition for own in updated for acquisition in own.firsts.values()]
    days = list(dict.fromkeys(map(format_day, sorted(added, key=lambda one: one.when.timestamp() if one.when else 0))))
    when = join_names(days) if len(days) <= _MAX_DAYS_NAMED else f"{days[0]} to {days[-1]}"
    where = f" of {join_names([own.site.name for own in updated])}" if scope.has_several else ""
    return f"New imagery{where}: {when}."


def _describe_changes(findings: int, possible: int) -> str:
    counts = {"new finding": findings, POSSIBLE_CHANGE.lower(): possible}
    shown = " and ".join(format_count(count, noun) for noun, count in counts.items() if count)
    return f"It shows {shown}." if shown else "No new change stands out in it."


def _describe_fates(grown: int, faded: int) -> list[str]:
    counts = {"grew": grown, "did not last": faded}
    return [f"{format_count(count, 'earlier finding')} {fate}." for fate, count in counts.items() if count]


def _make_cards(
    project: Project, scope: Scope, records: Sequence[CueRecord], fates: Mapping[str, str], unit: Unit
) -> list[Card]:
    """They have no numbers, which would be taken for those of the findings."""
    chips: dict[str, str] = {}
    for own in scope.sites:
        if at_site := _select_at(records, own):
            with open_pictures(own.site) if own.has_imagery else nullcontext() as pictures:
                chips |= {record.fields.id: draw_chips(project, record, pictures) for record in at_site}
    cards = []
    for record in records:
        heading = ", ".join(filter(None, [record.fields.group, fates.get(record.fields.id)]))
        title = f"{record.fields.site}: {heading}" if scope.has_several else heading
        cards.append(make_card(replace(make_row(0, record, unit), group=title), record, chips[record.fields.id]))
    return cards
