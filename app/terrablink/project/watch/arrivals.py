"""Sorting the files that have arrived into dates to add, files to wait for, and files that do not belong.

An update runs unattended. So one bad file must not hold up the others, and a date that lacks bands or its cloud mask
waits, since adding it would reduce what all dates are compared in.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from rasterio.io import DatasetReader

from terrablink.change.settings import compared_acquisitions
from terrablink.errors import Cancelled, Error
from terrablink.imagery import archives, band_roles
from terrablink.imagery import survey as surveys
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.addresses import Address
from terrablink.imagery.delivery.ignored_files import IgnoreReason, IntakeReport, join_names
from terrablink.imagery.delivery.intake import Delivery, read_found
from terrablink.imagery.delivery.products import Product
from terrablink.imagery.raster.datasets import DatasetPool
from terrablink.progress import Progress
from terrablink.project.storage.records import Detection

QUIET_S = 2.0
"""A file must be left alone this long. Some programs give a copy its whole size first, and fill it in afterwards."""

_SLOW_TO_DECODE = ("JP2OpenJPEG",)  # its tiles lie in order, so the last one tells

_MASK_PATIENCE_S = 3600
_ADD_ADVICE = "`terrablink add` takes it as it is."

ByFolder = Mapping[Path, Sequence[Path]]
"""Files, by the watched folder in which they were found."""


@dataclass
class Arrivals:
    """What an update found in the watched folders."""

    delivery: Delivery | None = None
    """None if there is nothing to add."""
    waiting: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """These two hold a sentence for each file or date."""
    settled: set[Path] = field(default_factory=set)
    """The files that no later update need look at."""


def sort_arrivals(known: Detection, found: ByFolder, fetched: Path, progress: Progress) -> Arrivals:
    """Read a site's new files. Those in `fetched`, its own folder of scenes, are known to be complete."""
    result = Arrivals()
    files = [file for inside in found.values() for file in inside]
    unfinished = find_incomplete([file for file in files if fetched not in file.parents], progress)
    result.waiting += describe_incomplete(unfinished)
    result.settled = set(files) - unfinished
    if (delivery := _read_settled(found, result, progress)) is None:
        return result
    lone_masks = {
        one.name
        for one in delivery.report.ignored_files([])
        if one.reason in (IgnoreReason.UNMATCHED_MASK, IgnoreReason.MAP)
    }
    result.settled -= {file for file in files if file.name in lone_masks}
    products = []
    for product in delivery.products:
        its_files = {Path(address.file) for address in product.addresses()}
        if refusal := _why_refused(product, known):
            result.left_out.append(refusal)
        elif reason_to_wait := _why_waiting(product.acquisition, its_files, known):
            result.waiting.append(reason_to_wait)
            result.settled -= its_files
        else:
            products.append(product)
    result.delivery = Delivery(products, [], delivery.report) if products else None
    return result


def find_incomplete(files: Sequence[Path], progress: Progress) -> set[Path]:
    """The files that cannot be read to their end, or that change within `QUIET_S`."""
    before = {file: _size_and_time(file) for file in files}
    broken = set()
    for number, file in enumerate(files):
        progress("Checking new files", number / len(files))
        if not _reads_to_its_end(file):
            broken.add(file)
    latest_s = max((state[1] for state in before.values() if state), default=0)
    time.sleep(min(max(latest_s + QUIET_S - time.time(), 0), QUIET_S))
    return broken | {file for file in files if _size_and_time(file) != before[file]}


def describe_incomplete(files: Iterable[Path]) -> list[str]:
    return [f"{file.name} is still being copied, or is damaged." for file in sorted(files)]


def _size_and_time(file: Path) -> tuple[int, float] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime


def _reads_to_its_end(file: Path) -> bool:
    try:
        if archives.is_archive(file.name):
            return bool(archives.list_files(file))
        with closing(DatasetPool()) as datasets, datasets.open(Address(str(file))) as dataset:
            if dataset.driver == "ENVI" and "file_compression" not in dataset.tags(ns="ENVI"):
                return file.stat().st_size >= _raw_bytes(dataset)  # GDAL reads a missing end as zeros
            windows = [window for _, window in dataset.block_windows(1)] if dataset.count else []
            for window in windows[-1:] if dataset.driver in _SLOW_TO_DECODE else windows:
                for index in dataset.indexes:
                    dataset.read(index, window=window)
    except (Error, OSError):
        return False
    return True


def _raw_bytes(dataset: DatasetReader) -> int:
    return dataset.count * dataset.width * dataset.height * np.dtype(dataset.dtypes[0]).itemsize


def _read_settled(found: ByFolder, result: Arrivals, progress: Progress) -> Delivery | None:
    """Read all settled files together, since a mask may lie apart from its image.

    If that fails, each file or subfolder that also fails alone is moved to `result.waiting`.
    """

    def attempt(files: Iterable[Path]) -> Delivery | Error:
        wanted = set(files)
        try:
            return read_found(
                {top: [one for one in inside if one in wanted] for top, inside in found.items()}, progress
            )
        except Cancelled:
            raise
        except Error as error:
            return error

    if not result.settled:
        return None
    if isinstance(together := attempt(result.settled), Delivery):
        return together
    for part, files in _split_by_top_entry(found, result.settled).items():
        if isinstance(alone := attempt(files), Error):
            result.waiting.append(f"{part.name}: {alone}")
            result.settled -= files
    rest = attempt(result.settled) if result.settled else None
    if isinstance(rest, Error):
        raise rest
    return rest


def _split_by_top_entry(found: ByFolder, ready: set[Path]) -> dict[Path, set[Path]]:
    """Group files by the file or subfolder that lies directly in a watched folder."""
    parts: dict[Path, set[Path]] = {}
    for top, inside in found.items():
        for file in ready.intersection(inside):
            parts.setdefault(top / file.relative_to(top).parts[0], set()).add(file)
    return parts


def _why_refused(product: Product, known: Detection) -> str | None:
    acquisition, survey = product.acquisition, known.survey
    if acquisition.when is None and all(other.when for other in survey.acquisitions):
        return f"{acquisition.name} has no date. Put one in its name."
    try:
        surveys.extend_survey(survey, Delivery([product], [], IntakeReport()))
    except Error as error:
        return str(error)
    return None


def _why_waiting(acquisition: Acquisition, files: set[Path], known: Detection) -> str | None:
    """A sentence on the bands or the mask that may still be on their way, or None if the date is complete."""
    survey = known.survey
    compared = set.intersection(*(set(one.names) for one in compared_acquisitions(survey, known.settings)))
    named = compared & {*band_roles.ROLES, *band_roles.POLARISATIONS}
    has_roles = not named.isdisjoint(acquisition.band_names)
    if has_roles and (missing := sorted(named - set(acquisition.band_names))):
        return f"{acquisition.name} lacks {join_names(missing)}, which may be on the way. {_ADD_ADVICE}"
    if len(acquisition.band_names) < len(compared):
        return f"{acquisition.name} has fewer bands than the other dates. The rest may be on the way. {_ADD_ADVICE}"
    all_masked = known.settings.cloud_masks and all(other.granules[0].masks for other in survey.acquisitions)
    if all_masked and not acquisition.granules[0].masks and _age_s(files) < _MASK_PATIENCE_S:
        return f"{acquisition.name} has no cloud mask yet. After an hour it is added without one."
    return None


def _age_s(files: set[Path]) -> float:
    """The time since the last file arrived. A copy may keep its original's modification time, so this uses ctime."""
    return time.time() - max(file.stat().st_ctime for file in files)
