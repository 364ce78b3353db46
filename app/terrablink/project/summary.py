"""What was understood of the imagery, and what an analyst should know about how its detection went."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from terrablink.change.cues import features
from terrablink.change.settings import MAX_CUES, MAX_CUES_PER_DATE, Settings, compared_acquisitions
from terrablink.imagery.acquisitions import Acquisition, Survey, date_text
from terrablink.imagery.grid import Grid, crs_of
from terrablink.imagery.masks import CLOUD, NODATA
from terrablink.imagery.raster import scene_sample
from terrablink.imagery.raster.stack import Stack
from terrablink.progress import Progress, silent
from terrablink.project.storage import embedding_files
from terrablink.project.storage.records import Detection
from terrablink.units import format_length

COLUMNS = ("Image", "Date", "Date from", "Sensor", "Bands compared", "Pixel", "Overlap", "Cloud", "Shift")


class Cover(NamedTuple):
    overlap: float
    """The share of the compared area in which the acquisition has values."""
    cloud: float
    """The share of those that is masked."""


def covers(survey: Survey, settings: Settings, progress: Progress = silent) -> list[Cover]:
    """Estimated on a sample of each acquisition."""
    boxes, found = [part[0] for part in scene_sample.strata(survey.grid.box, 1)], []
    with Stack(survey.grid, cache_bytes=64 << 20) as stack:
        for number, (acquisition, bands) in enumerate(compared_acquisitions(survey, settings)):
            progress("Reading masks", number / len(survey.acquisitions))
            state = np.concatenate([stack.read(acquisition, box, bands[:1]).state.ravel() for box in boxes])
            present = int((state != NODATA).sum())
            found.append(Cover(present / state.size, int((state == CLOUD).sum()) / max(present, 1)))
    return found


def pixel_text(grid: Grid) -> str:
    if not grid.placed:
        return "unknown"
    return format_length(grid.pixel_size, "m" if grid.geod else "units", digits=3)


def grid_text(grid: Grid) -> str:
    place = crs_of(grid.crs).name if grid.crs else "no CRS" if grid.placed else "no georeferencing"
    return (
        f"{grid.width:,} x {grid.height:,} pixels" + (f" of {pixel_text(grid)}" if grid.placed else "") + f", {place}"
    )


def files_of(acquisition: Acquisition) -> list[str]:
    """The names of the files that were grouped into a date, masks among them."""
    return list({address.path: address.name for address in acquisition.addresses()}.values())


def _grouped_text(acquisition: Acquisition) -> str:
    counts = {"pieces": len(acquisition.granules), "files": len(files_of(acquisition))}
    several = [f"{count:,} {what}" for what, count in counts.items() if count > 1]
    return f" ({', '.join(several)})" if several else ""


def acquisition_rows(survey: Survey, settings: Settings, found: Sequence[Cover] | None) -> list[tuple[str, ...]]:
    """The cells under `COLUMNS`."""
    rows: list[tuple[str, ...]] = []
    for at, (acquisition, bands) in enumerate(compared_acquisitions(survey, settings)):
        names = [acquisition.band_names[band] for band in bands]
        masked = any(granule.quality for granule in acquisition.granules)
        rows.append(
            (
                acquisition.name + _grouped_text(acquisition) + (" (simulated)" if acquisition.simulated else ""),
                date_text(acquisition.when),
                acquisition.date_source,
                acquisition.sensor,
                ", ".join(names) if len(names) <= 12 else f"{len(names)} bands",
                pixel_text(acquisition.granules[0].grid),
                f"{found[at].overlap:.0%}" if found else "",
                "no mask" if not masked else f"{found[at].cloud:.0%}" if found else "",
                str(acquisition.shift),
            )
        )
    return rows


_MAX_NAMED = 3


def _named(acquisitions: Sequence[Acquisition]) -> str:
    return (
        ", ".join(acquisition.title for acquisition in acquisitions)
        if len(acquisitions) <= _MAX_NAMED
        else f"{len(acquisitions)} dates"
    )


def _limits(dates: int) -> str:
    if dates < 3:
        return f"{MAX_CUES_PER_DATE:,} for a pair"
    return f"{MAX_CUES:,} in all, of which each date has a share"


def notices(detection: Detection, project: Path, strongest_kept: float) -> Iterator[str]:
    acquisitions = detection.survey.acquisitions
    yield from detection.survey.notes
    unscored = [acquisition for acquisition in acquisitions[1:] if acquisition.id not in detection.score_maps]
    if unscored:
        yield f"Not scored, for lack of clear ground to compare: {_named(unscored)}."
    if unmeasured := [
        acquisition
        for acquisition in acquisitions
        if acquisition.shift.status == "unmeasurable" and acquisition not in unscored
    ]:
        yield f"The shift could not be measured, and was left as it is: {_named(unmeasured)}."
    if detection.strongest_dropped:
        yield (
            f"The limit on cues was reached ({_limits(len(acquisitions))}). The strongest "
            f"that was left out scored about {detection.strongest_dropped:.2f}; the strongest kept, "
            f"{strongest_kept:.2f}. To see the weaker ones, detect a smaller area."
        )
    if (archive := embedding_files.archive_of(detection, project)) and not archive.whole:
        yield "This copy has lost some of the image model's tokens. Detect again to restore them; the labels stay."
    if detection.layout != features.usable(detection.layout):
        yield (
            "Another version of Terrablink measured these cues, and some of its features cannot be used. "
            "Detect again for the best order; the labels stay."
        )
