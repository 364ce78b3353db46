"""Which of the analyst's own features a group's map affects: how much of each, since when, and which were not seen."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.errors import Error
from terrablink.formats.own_fields import name_rows
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.imagery.own_features import FieldValue, OwnFeatures, read_own_features
from terrablink.mapping.area.exposure import Exposure
from terrablink.mapping.area.neighbours import Neighbours
from terrablink.mapping.area.pixel_cover import LINES, POINTS, POLYGONS
from terrablink.mapping.periods import Days, select_periods
from terrablink.progress import Progress, silent
from terrablink.project.maps.group_maps import Maps
from terrablink.project.maps.mosaic import walk_sites
from terrablink.project.maps.site_maps import Location
from terrablink.project.storage import relocation
from terrablink.units import Area, format_count, format_length

AFFECTED, NOT_AFFECTED, PARTLY_SEEN, NOT_SEEN = "yes", "no", "partly seen", "not seen"
"""Whether a feature is affected. One that was partly seen is not, where and when it was seen."""

_NOUNS = {POLYGONS: "polygon", LINES: "line", POINTS: "point"}
_MAX_NAMED, _MAX_NAME_LETTERS = 8, 60
_MOSTLY = 0.4995  # half, also if the projection's scale makes it a shade less
_SHARE_DIGITS = 9  # which is what adding up leaves of an exact share


class AffectedFeature(NamedTuple):
    """One of the analyst's features, and the part of it that is mapped. That is all None if none of it was seen."""

    name: str
    """From a field that looks like a name, or else its number in the file."""
    fields: Mapping[str, FieldValue]
    shape: shapely.Geometry | None
    """As in the file."""
    not_seen: float
    """The share of it that lies under cloud or off the imagery."""
    share: float | None = None
    """Of a polygon's area, a line's length, or the number of its points."""
    area_m2: float | None = None
    area_px: float | None = None
    """Of a polygon."""
    length_m: float | None = None
    length_px: float | None = None
    """Of a line. Without a pixel size there are no metres."""
    first_present: datetime | None = None
    last_present: datetime | None = None
    """The first and last dates that show any of it mapped. The last is None while some still is."""
    dates_hidden: int = 0
    """In a series, on how many dates some of it was hidden."""

    @property
    def affected(self) -> str:
        if self.share is None:
            return NOT_SEEN
        return AFFECTED if self.share else PARTLY_SEEN if self.not_seen or self.dates_hidden else NOT_AFFECTED


@dataclass(frozen=True)
class Affected:
    """What a group's map does to the features of a file. `str()` of it is the answer in words."""

    group: str
    colour: str
    file: Path
    crs: str | None
    """Of the features' shapes."""
    features: list[AffectedFeature]
    """In the file's order."""
    is_sized: bool
    """Whether every site has a pixel size."""
    notes: tuple[str, ...]
    """What a reader must be told about the file and the sites, in sentences."""

    def __str__(self) -> str:
        return " ".join([*self.describe(), *self.notes])

    def select(self, affected: str) -> list[AffectedFeature]:
        return [feature for feature in self.features if feature.affected == affected]

    def describe(self) -> Iterator[str]:
        """How many and how much, which and since when, and what was not seen."""
        dimensions = shapely.get_dimensions([feature.shape for feature in self.features])
        kinds = [
            _describe_kind(noun, [self.features[at] for at in np.flatnonzero(dimensions == dimension)])
            for dimension, noun in _NOUNS.items()
            if dimension in dimensions
        ]
        yield f"In {self.file.name}, {self.group} affects {join_names(kinds)}."
        if affected := self.select(AFFECTED):
            most_first = sorted(affected, key=lambda feature: -(feature.share or 0))
            yield f"Affected{_describe_onset(affected)}: {_join_features(most_first)}."
        if hidden := self.select(NOT_SEEN):
            yield f"{_count_features(hidden)} could not be seen, and may be affected too: {_join_features(hidden)}."
        if partly := [feature for feature in self.features if 0 < feature.not_seen < 1]:
            yield f"{_count_features(partly)} could be seen only in part: {_join_features(partly)}."
        if at_times := [feature for feature in self.select(PARTLY_SEEN) if not feature.not_seen]:
            yield (
                f"{_count_features(at_times)} could not be seen on every date, and may have been affected "
                f"meanwhile: {_join_features(at_times)}."
            )
        if not (hidden or partly or at_times):
            yield "All of them were seen."


def _add_areas(affected: Sequence[AffectedFeature]) -> Area:
    is_sized = all(feature.area_m2 is not None for feature in affected)
    area_px, area_m2 = sum(one.area_px or 0 for one in affected), sum(one.area_m2 or 0 for one in affected)
    return Area(round(area_px), area_m2 if is_sized else None)


def _describe_kind(noun: str, features: Sequence[AffectedFeature]) -> str:
    """As "12 of 80 polygons (1.20 ha; 9 by half or more)"."""
    affected = [feature for feature in features if feature.share]
    text = f"{len(affected):,} of {format_count(len(features), noun)}"
    if any(feature.area_px for feature in affected):
        mostly = sum((feature.share or 0) >= _MOSTLY for feature in affected)
        remark = f"; {f'{mostly:,}' if mostly else 'none'} by half or more" if mostly < len(affected) else ""
        return f"{text} ({_add_areas(affected)}{remark})"
    if any(feature.length_px for feature in affected):
        if all(feature.length_m is not None for feature in affected):
            return f"{text} ({format_length(sum(one.length_m or 0 for one in affected), digits=3)})"
        return f"{text} ({format_length(sum(one.length_px or 0 for one in affected), 'px', digits=3)})"
    return text


def _describe_onset(affected: Sequence[AffectedFeature]) -> str:
    days = sorted({feature.first_present.date() for feature in affected if feature.first_present})
    if not days:
        return ""
    return f", first on {days[0]}" if len(days) == 1 else f", first on dates from {days[0]} to {days[-1]}"


def _count_features(features: Sequence[AffectedFeature]) -> str:
    return format_count(len(features), "feature")


def _join_features(features: Sequence[AffectedFeature]) -> str:
    names = [feature.name for feature in features[:_MAX_NAMED]]
    names = [name if len(name) <= _MAX_NAME_LETTERS else name[:_MAX_NAME_LETTERS].rstrip() + "…" for name in names]
    if len(features) > len(names):
        names.append(f"{len(features) - len(names):,} more")
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def find_affected(
    maps: Maps,
    group: str,
    path: Location,
    *,
    layer: str | None = None,
    period: Days | None = None,
    progress: Progress = silent,
) -> Affected:
    """Measure a vector file's features against the episodes of a group that began in a period. Any thread may call it.

    Only the blocks that the features touch are mapped. A site that is not taught, or whose imagery is missing, counts
    as not seen.
    """
    number, file = maps.get_number(group), Path(path).expanduser()
    surveys = {site: detection.survey for site, detection in maps.sites.detections.items()}
    periods = select_periods({site: survey.acquisitions for site, survey in surveys.items()}, period)
    own = read_own_features(file, {site: survey.grid for site, survey in surveys.items()}, layer)
    readable = _select_readable(maps, surveys)
    periods = {
        site: one for site, one in periods.items() if site in readable.sites and not maps.sites.is_empty_at(site)
    }
    if not periods:
        raise Error(f"There is no map of {group!r} here yet. Label some cues, or teach a map, in the viewer.")

    exposure = Exposure(shapely.get_dimensions(own.shapes), number, periods)
    neighbours = Neighbours({site: surveys[site].grid for site in periods})
    for site, site_progress in walk_sites(list(periods), progress):
        placed = own.place(surveys[site].grid)
        if len(placed.positions):
            ground, ceded_px = readable.share_ground(site, site_progress), neighbours.outline_ceded(site)
            exposure.add_site(ground, placed, ceded_px, site_progress)

    systems = {survey.grid.crs for survey in surveys.values()}
    left_out = [site for site in surveys if site not in periods and own.reaches([surveys[site].grid])]
    return Affected(
        group=maps.groups[number - 1].name,
        colour=maps.groups[number - 1].colour,
        file=file,
        crs=own.crs or systems.pop(),
        features=list(_list_features(own, exposure, surveys)),
        is_sized=all(one.survey.grid.geod or one.pixel_size_m for one in maps.sites.detections.values()),
        notes=tuple(_write_notes(own, readable, left_out)),
    )


def _select_readable(maps: Maps, surveys: Mapping[str, Survey]) -> Maps:
    if not (readable := [site for site, survey in surveys.items() if not relocation.list_missing(survey)]):
        relocation.require_imagery(next(iter(surveys.values())))
    return maps.select(readable)


def _list_features(own: OwnFeatures, exposure: Exposure, surveys: Mapping[str, Survey]) -> Iterator[AffectedFeature]:
    times = {one.when.timestamp(): one.when for survey in surveys.values() for one in survey.acquisitions if one.when}
    mapped, hidden = exposure.measure_shares()
    shares = [float(f"{share:.{_SHARE_DIGITS}g}") for share in mapped.tolist()]  # that of a continent is not 0
    hidden_shares = hidden.round(_SHARE_DIGITS).tolist()
    dimensions = shapely.get_dimensions(own.shapes).tolist()
    names = [name or f"feature {own.locate_in_file(at) + 1}" for at, name in enumerate(name_rows(own.rows))]
    for at, (name, row, shape) in enumerate(zip(names, own.rows, own.shapes, strict=True)):
        if hidden_shares[at] == 1 and not shares[at]:
            yield AffectedFeature(name, row, shape, not_seen=1.0)
            continue
        amount_px, amount_m = exposure.mapped[at].tolist()
        amounts = amount_m if exposure.is_sized[at] else None, amount_px
        area_m2, area_px = amounts if dimensions[at] == POLYGONS else (None, None)
        length_m, length_px = amounts if dimensions[at] == LINES else (None, None)
        dates = times.get(exposure.first[at]), times.get(exposure.last[at]), int(exposure.dates_hidden[at])
        yield AffectedFeature(
            name, row, shape, hidden_shares[at], shares[at], area_m2, area_px, length_m, length_px, *dates
        )


def _write_notes(own: OwnFeatures, readable: Maps, left_out: Sequence[str]) -> Iterator[str]:
    if own.total > len(own.rows):
        yield f"The file has {own.total:,} features, of which only the {len(own.rows):,} near the imagery are listed."
    if shapeless := np.count_nonzero(shapely.is_missing(own.shapes)):
        yield f"Counted as not seen, for want of a shape: {format_count(int(shapeless), 'feature')}."
    yield from (f"{own.name}: {note}" for note in own.notes)
    if unread := [site for site in left_out if site not in readable.sites]:
        yield f"Counted as not seen, since the imagery cannot be read: {join_names(unread)}."
    idle = [site for site in left_out if site in readable.sites]
    if untaught := [site for site in idle if readable.sites.is_empty_at(site)]:
        yield f"Counted as not seen, since nothing that was taught applies there: {join_names(untaught)}."
    if undated := [site for site in idle if site not in untaught]:
        yield f"Counted as not seen, since no image can show a change in this period: {join_names(undated)}."
    if lost := readable.sites.describe_lost_teachers():
        yield lost
