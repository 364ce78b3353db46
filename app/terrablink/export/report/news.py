"""The part of a report that says what is new since the analyst's last review."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from terrablink.export.listing import entries
from terrablink.export.pictures import ColourImagery
from terrablink.export.report import findings
from terrablink.export.report.findings import Card
from terrablink.export.report.words import counted, day
from terrablink.project import News, Project
from terrablink.units import Unit

_BEST_PICTURED = 4  # of each group
_MAX_DATES_NAMED = 6


@dataclass(frozen=True)
class NewsPart:
    sentences: list[str]
    cards: list[Card]


def news_part(project: Project, pictures: ColourImagery | None, unit: Unit) -> NewsPart:
    news = project.news()
    headings = dict(list(_pictured(project, news))[: findings.MAX_CARDS])
    by_id = {entry.fields.id: entry for entry in entries(project, only=headings)}
    cards = []
    for number, (cue_id, heading) in enumerate(headings.items(), 1):
        row = replace(findings.row(number, by_id[cue_id], unit), group=heading)
        cards.append(findings.card(project, row, by_id[cue_id], pictures))
    return NewsPart(list(_sentences(news)), cards)


def _sentences(news: News) -> Iterator[str]:
    yield str(news)
    if not news:
        return
    days = [day(acquisition) for acquisition in news.dates]
    yield f"Added: {', '.join(days)}." if len(days) <= _MAX_DATES_NAMED else f"Added: {days[0]} to {days[-1]}."
    yield from (f"Revised: {revision}." for revision in news.revised)
    if news.by_group:
        yield " ".join(f"{alike.title}: {counted(len(alike.cues), 'cue')}." for alike in news.by_group)
        yield "A cue is a change that the detector suggests. Nobody has reviewed these yet."


def _pictured(project: Project, news: News) -> Iterator[tuple[str, str]]:
    """Ids and headings."""
    labels = project.labels()
    for cue_id, factor in news.grew:
        yield cue_id, f"{labels[cue_id]}, grew by {factor - 1:.0%}"
    for cue_id in news.faded:
        yield cue_id, f"{labels[cue_id]}, did not last"
    for alike in news.by_group:
        for cue_id in alike.best(_BEST_PICTURED):
            yield cue_id, alike.title
