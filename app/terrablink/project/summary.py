"""What was understood of the imagery, and what an analyst should know about how its detection went."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from terrablink.change.cues import features
from terrablink.change.cues.features.layout import FeatureLayout
from terrablink.change.settings import MAX_CUES, MAX_CUES_PER_DATE, Settings, compared_acquisitions
from terrablink.imagery.acquisitions import Acquisition, Survey, format_date
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.imagery.grid import Grid, parse_crs
from terrablink.imagery.masks import CLOUD, NODATA
from terrablink.imagery.raster import scene_sample
from terrablink.imagery.reader import Reader
from terrablink.progress import Progress, silent
from terrablink.project.storage import embedding_files
from terrablink.project.storage.records import Detection
from terrablink.units import format_length

COLUMNS = ("Image", "Date", "Date from", "Sensor", "Bands compared", "Pixel", "Overlap", "Cloud", "Shift")
SITE_COLUMNS = ("Site", "Dates", "First", "Last", "Grid")

_MAX_NAMED_DATES = 3
_MAX_NAMED_BANDS = 12
_NEAR_LIMIT = 0.5  # of a limit on cues; joining those that it has kept leaves fewer

CueCounter = Callable[[Collection[str] | None], int]
"""Counts a site's cues that have one of some acquisitions' ids, or with None all of them."""


class Cover(NamedTuple):
    """How much of the compared area an acquisition shows."""

    overlap: float
    """The share of the compared area in which the acquisition has values."""
    cloud: float
    """The share of those that is masked."""


def estimate_covers(survey: Survey, settings: Settings, progress: Progress = silent) -> list[Cover]:
    """Estimated on a sample of each acquisition."""
    boxes = [part[0] for part in scene_sample.stratify(survey.grid.box, 1)]
    covers = []
    with Reader(survey, cache_bytes=64 << 20) as reader:
        for number, (acquisition, bands) in enumerate(compared_acquisitions(survey, settings)):
            progress("Reading masks", number / len(survey.acquisitions))
            state = np.concatenate([reader.read_bands(acquisition, bands[:1], box).state.ravel() for box in boxes])
            present = int((state != NODATA).sum())
            covers.append(Cover(present / state.size, int((state == CLOUD).sum()) / max(present, 1)))
    return covers


def _describe_pixel(grid: Grid) -> str:
    if not grid.is_georeferenced:
        return "unknown"
    return format_length(grid.pixel_size, "m" if grid.geod else "units", digits=3)


def describe_grid(grid: Grid) -> str:
    size = f"{grid.width:,} x {grid.height:,} pixels"
    if not grid.is_georeferenced:
        return f"{size}, no georeferencing"
    return f"{size} of {_describe_pixel(grid)}, {parse_crs(grid.crs).name if grid.crs else 'no CRS'}"


def list_files(acquisition: Acquisition) -> list[str]:
    """The names of the files that were grouped into a date, masks among them."""
    return list({address.path: address.name for address in acquisition.addresses()}.values())


def _describe_grouping(acquisition: Acquisition) -> str:
    counts = {"pieces": len(acquisition.granules), "files": len(list_files(acquisition))}
    several = [f"{count:,} {what}" for what, count in counts.items() if count > 1]
    return f" ({', '.join(several)})" if several else ""


def tabulate_acquisitions(survey: Survey, settings: Settings, covers: Sequence[Cover] | None) -> list[tuple[str, ...]]:
    """The cells under `COLUMNS`."""
    rows: list[tuple[str, ...]] = []
    for at, (acquisition, bands) in enumerate(compared_acquisitions(survey, settings)):
        names = [acquisition.band_names[band] for band in bands]
        masked = any(granule.quality for granule in acquisition.granules)
        is_unsaid = acquisition.simulated and "simulated" not in acquisition.name.lower()
        rows.append(
            (
                acquisition.name + _describe_grouping(acquisition) + (" (simulated)" if is_unsaid else ""),
                format_date(acquisition.when),
                acquisition.date_source,
                acquisition.sensor,
                ", ".join(names) if len(names) <= _MAX_NAMED_BANDS else f"{len(names)} bands",
                _describe_pixel(acquisition.granules[0].grid),
                f"{covers[at].overlap:.0%}" if covers else "",
                "no mask" if not masked else f"{covers[at].cloud:.0%}" if covers else "",
                str(acquisition.shift),
            )
        )
    return rows


def tabulate_site(name: str, survey: Survey) -> tuple[str, ...]:
    """The cells under `SITE_COLUMNS`."""
    dates = survey.acquisitions
    return name, f"{len(dates):,}", dates[0].title, dates[-1].title, describe_grid(survey.grid)


def gather_notices(by_site: Mapping[str, Iterable[str]]) -> list[str]:
    """Several sites' notices, each said once, after the sites that it is of."""
    sites_of = defaultdict(list)
    for site, notices in by_site.items():
        for notice in notices:
            sites_of[notice].append(site)
    return [f"{join_names(sites)}: {notice}" for notice, sites in sites_of.items()]


def _name_acquisitions(acquisitions: Sequence[Acquisition]) -> str:
    return (
        ", ".join(acquisition.title for acquisition in acquisitions)
        if len(acquisitions) <= _MAX_NAMED_DATES
        else f"{len(acquisitions)} dates"
    )


def _describe_cue_limit(dates: int) -> str:
    if dates < 3:
        return f"{MAX_CUES_PER_DATE:,} for a pair"
    return f"{MAX_CUES_PER_DATE:,} for a date, and {MAX_CUES:,} in all"


def has_met_cue_limit(detection: Detection, count_cues: CueCounter) -> bool:
    """Older projects noted a dropped score wherever a series kept its share of weak cues, far below any limit."""
    if not detection.strongest_dropped:
        return False
    is_full = count_cues(None) >= _NEAR_LIMIT * MAX_CUES
    return is_full or any(count_cues([date]) >= _NEAR_LIMIT * MAX_CUES_PER_DATE for date in detection.score_maps)


def list_notices(detection: Detection, project: Path, count_cues: CueCounter) -> Iterator[str]:
    """What the detection left out or could not do."""
    acquisitions = detection.survey.acquisitions
    yield from detection.survey.notes
    unscored = [acquisition for acquisition in acquisitions[1:] if acquisition.id not in detection.score_maps]
    if unscored:
        yield f"Not scored, for lack of clear ground to compare: {_name_acquisitions(unscored)}."
    if unmeasured := [
        acquisition
        for acquisition in acquisitions
        if acquisition.shift.status == "unmeasurable" and acquisition not in unscored
    ]:
        yield f"The shift could not be measured, and was left as it is: {_name_acquisitions(unmeasured)}."
    if has_met_cue_limit(detection, count_cues):
        yield (
            f"Some cues were left out, to keep within the limit on cues ({_describe_cue_limit(len(acquisitions))}). "
            f"The strongest of them scored about {detection.strongest_dropped:.2f}. To see them, detect a smaller area."
        )
    if (archive := embedding_files.open_store(detection, project)) and not archive.is_complete:
        yield "This copy has lost some of the image model's embeddings. Detect again to restore them; the labels stay."
    yield from _describe_unusable_features(detection.layout)


def _describe_unusable_features(stored: FeatureLayout) -> Iterator[str]:
    usable = features.choose_layout(stored)
    if lacking := sorted({group.name for group in stored.groups} - {group.name for group in usable.groups}):
        yield (
            f"These cues were measured with features that this installation lacks: {', '.join(lacking)}. "
            "You can review them, but for the same order install the plug-in that has those features."
        )
    elif stored != usable:
        yield (
            "These cues were measured by another version of Terrablink, or without a plug-in that you have. "
            "Detect again for the best order; the labels stay."
        )
