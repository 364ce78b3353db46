"""What is affected, as words and a table. The report and the window both show it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from terrablink.errors import Error
from terrablink.export.report import Wishes
from terrablink.export.report.scope import Scope, format_in
from terrablink.project import Affected, AffectedFeature, Project, find_affected
from terrablink.units import Area, choose_unit, format_length, format_percent

_MIN_ROWS, _MAX_ROWS = 10, 60  # for each group, and for all of them
_MAX_NAME_LETTERS = 80
_ORDER = ("yes", "not seen", "partly seen", "no")


class AffectedTable:
    """The most affected features first, then those that were not seen. Cells are made only when they are asked for."""

    def __init__(self, affected: Affected) -> None:
        self.affected = affected
        self.sentences = [*affected.describe(), *affected.notes]
        self.features = sorted(affected.features, key=_rank_feature)
        areas = (Area(round(feature.area_px), feature.area_m2) for feature in self.features if feature.area_px)
        self._unit = choose_unit(Area(0, None), *areas)
        columns: dict[str, Callable[[AffectedFeature], str]] = {
            "Feature": lambda feature: feature.name[:_MAX_NAME_LETTERS],
            "Affected": lambda feature: feature.affected,
            "Share": lambda feature: format_percent(feature.share) if feature.share else "",
            "Amount": self._format_amount,
            "First seen": lambda feature: _format_day(feature.first_present),
            "Last seen": lambda feature: _format_day(feature.last_present),
            "Not seen": lambda feature: format_percent(feature.not_seen) if feature.not_seen else "",
            "Dates hidden": lambda feature: f"{feature.dates_hidden:,}" if feature.dates_hidden else "",
        }
        self._columns = {heading: cell for heading, cell in columns.items() if any(map(cell, self.features))}
        self.headings = list(self._columns)
        """Without those of columns that would be empty."""

    def format_row(self, row: int) -> list[str]:
        return [cell(self.features[row]) for cell in self._columns.values()]

    def _format_amount(self, feature: AffectedFeature) -> str:
        if feature.area_px:
            return format_in(self._unit, Area(round(feature.area_px), feature.area_m2))
        if feature.length_m:
            return format_length(feature.length_m, digits=3)
        return format_length(feature.length_px, "px", digits=3) if feature.length_px else ""


def _rank_feature(feature: AffectedFeature) -> tuple[float, ...]:
    amount = feature.area_m2 or feature.length_m or feature.area_px or feature.length_px or 0
    return _ORDER.index(feature.affected), -(feature.share or 0), -amount


def _format_day(when: datetime | None) -> str:
    return f"{when:%Y-%m-%d}" if when else ""


@dataclass(frozen=True)
class AffectedSection:
    """What one group affects."""

    colour: str
    lead: str
    sentences: list[str]
    headings: list[str]
    rows: list[list[str]]
    caption: str


def make_affected_sections(project: Project, scope: Scope, wishes: Wishes) -> list[AffectedSection]:
    """One for each of the report's groups, if it is given a file of features."""
    if wishes.features is None:
        return []
    if not scope.groups:
        raise Error("Nothing is mapped yet, so the report cannot say what is affected. Label some cues first.")
    maps = project.maps().select(site.name for site in [*(own.site for own in scope.sites), *scope.out_of_period])
    answers = (
        find_affected(maps, name, wishes.features, layer=wishes.layer, period=scope.period) for name in scope.names
    )
    return [_make_section(affected, max(_MAX_ROWS // len(scope.groups), _MIN_ROWS)) for affected in answers]


def _make_section(affected: Affected, max_rows: int) -> AffectedSection:
    table = AffectedTable(affected)
    count = len(affected.features) - len(affected.select("no"))
    rows = [table.format_row(row) for row in range(min(count, max_rows))]
    caption = ""
    if count > len(rows):
        caption = f"The first {len(rows)} of the {count:,} that are affected or were not all seen."
    lead, *sentences = table.sentences
    return AffectedSection(affected.colour, lead, sentences, table.headings, rows, caption)
