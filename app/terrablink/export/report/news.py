"""The part of a report on what is new since the analyst's last review."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from terrablink.export.cue_records import CueRecord, read_records
from terrablink.export.pictures import open_pictures
from terrablink.export.report.findings import MAX_CARDS, Card, draw_chips, make_card, make_row
from terrablink.export.report.scope import POSSIBLE_CHANGE, Scope, format_day, mark_possible
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.project import News, Project
from terrablink.units import Unit, format_count

_MAX_CARDS_PER_GROUP = 4
_MAX_DAYS_NAMED = 3


@dataclass(frozen=True)
class NewsSection:
    lead: str
    """For the first page."""
    sentences: list[str]
    cards: list[Card]


def make_news(project: Project, scope: Scope, news: News, unit: Unit) -> NewsSection:
    """Of the report's sites and groups."""
    updated = [own for own in scope.sites if own.site.name in news.sites]
    if not updated:
        return NewsSection("There is no new imagery since the last review.", [], [])
    new = [
        record
        for own in updated
        for record in own.findings
        if project.cue(record.fields.id).after_frame in {acquisition.id for acquisition in news.sites[own.site.name]}
    ]
    changed = _list_changed(scope, news)
    headings = {record.fields.id: f"{record.fields.group}, new" for record in new} | changed
    possible = {} if scope.is_screening else dict(_list_possible(news, [own.site.name for own in updated]))
    cards = _make_cards(project, scope, dict(islice((headings | possible).items(), MAX_CARDS)), unit)
    sites = {"", *(own.site.name for own in updated)}
    sentences = [f"Revised: {one}." for one in news.revised if one.group in scope.names and one.site in sites]
    if any(cue_id in possible for cue_id in cards):
        sentences.append("A possible change was detected automatically in the new imagery, and is not a finding.")
    return NewsSection(_write_lead(scope, news, len(new), changed), sentences, list(cards.values()))


def _write_lead(scope: Scope, news: News, new_count: int, changed: dict[str, str]) -> str:
    sites = [own.site.name for own in scope.sites if own.site.name in news.sites]
    added = [acquisition for site in sites for acquisition in news.sites[site]]
    days = list(dict.fromkeys(map(format_day, sorted(added, key=lambda one: one.when.timestamp() if one.when else 0))))
    when = join_names(days) if len(days) <= _MAX_DAYS_NAMED else f"{days[0]} to {days[-1]}"
    sentences = [f"New imagery{f' of {join_names(sites)}' if scope.has_several else ''}: {when}."]
    if new_count:
        sentences.append(f"It shows {format_count(new_count, f'new {scope.noun}')}.")
    faded = len(changed.keys() & news.faded)
    for count, fate in ((len(changed) - faded, "grew"), (faded, "did not last")):
        if count:
            sentences.append(f"{format_count(count, 'earlier finding')} {fate}.")
    return " ".join(sentences)


def _list_changed(scope: Scope, news: News) -> dict[str, str]:
    """The heading of each finding that grew or did not last, by its id."""
    groups = {record.fields.id: record.fields.group for record in scope.findings}
    fates = {cue_id: f"grew by {factor - 1:.0%}" for cue_id, factor in news.grew}
    fates |= dict.fromkeys(news.faded, "did not last")
    return {cue_id: f"{groups[cue_id]}, {fate}" for cue_id, fate in fates.items() if cue_id in groups}


def _list_possible(news: News, sites: list[str]) -> Iterator[tuple[str, str]]:
    """The id and the heading of the best new cues at some sites."""
    for alike in news.by_group:
        at_the_sites = alike._replace(cues=alike.cues.take(np.isin(alike.cues.sites, sites)))
        for cue_id in at_the_sites.take_best(_MAX_CARDS_PER_GROUP):
            yield cue_id, f"{POSSIBLE_CHANGE}, like {alike.group.name}" if alike.group else POSSIBLE_CHANGE


def _make_cards(project: Project, scope: Scope, headings: dict[str, str], unit: Unit) -> dict[str, Card]:
    """By the cues' ids. They have no numbers, which would be taken for those of the findings."""
    records: dict[str, CueRecord] = {
        record.fields.id: record if record.is_finding else mark_possible(record)
        for record in read_records(project, only=headings)
    }
    chips: dict[str, str] = {}
    for own in scope.sites:
        if at_site := [record for record in records.values() if record.fields.site == own.site.name]:
            with open_pictures(own.site) if own.has_imagery else nullcontext() as pictures:
                chips |= {record.fields.id: draw_chips(project, record, pictures) for record in at_site}
    cards = {}
    for cue_id, heading in headings.items():
        record = records[cue_id]
        title = f"{record.fields.site}: {heading}" if scope.has_several else heading
        cards[cue_id] = make_card(replace(make_row(0, record, unit), group=title), record, chips[cue_id])
    return cards
