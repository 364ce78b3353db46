"""Writing a training set's folder, whole or not at all, one site after another."""

import json
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning

from terrablink.arrays import Array
from terrablink.cores import worker_threads
from terrablink.errors import Error, WouldOverwrite
from terrablink.export.dataset import coco, tiles
from terrablink.export.dataset.annotations import Annotation, Annotator
from terrablink.export.dataset.coco import AFTER, BEFORE, LABEL, TileRecord
from terrablink.export.dataset.split import TilePlace, split_by_place
from terrablink.files import make_draft_folder, put_in_place, writing
from terrablink.formats.destination import name_site_files
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.masks import NODATA
from terrablink.imagery.own_exports import EXPORT_TAG
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.reader import Reader
from terrablink.progress import Progress, report_part, silent
from terrablink.project import Project, SiteMaps, is_project
from terrablink.units import format_count

DEFAULT_SIZE_PX, MIN_SIZE_PX, MAX_SIZE_PX = 256, 32, 2048

_ANNOTATIONS = "annotations.json"


@dataclass(frozen=True)
class DatasetSummary:
    """`str()` gives it in sentences."""

    tiles: Mapping[str, int]
    """How many are in "train", in "val", and in the "buffer" between them."""
    annotations: int
    hard_negatives: int
    incomplete_tiles: int
    """Those with mapped ground that nobody has confirmed."""

    def __str__(self) -> str:
        train, held_out, between = (self.tiles.get(half, 0) for half in ("train", "val", "buffer"))
        sentences = [
            f"{format_count(train + held_out + between, 'tile')}, with {format_count(self.annotations, 'annotation')} "
            f"and {format_count(self.hard_negatives, 'hard negative')}.",
            f"For training: {train:,}. For validation: {held_out:,}. Left out between them: {between:,}."
            if held_out
            else "They lie too close together to hold any out for validation.",
        ]
        if self.incomplete_tiles:
            sentences.append(f"Unconfirmed ground in {self.incomplete_tiles:,} of them is 255 in the masks.")
        return " ".join(sentences)


def write_dataset(
    project: Project,
    folder: str | os.PathLike[str],
    *,
    size_px: int = DEFAULT_SIZE_PX,
    groups: Iterable[str] | None = None,
    sites: Iterable[str] | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> DatasetSummary:
    """Write a tile wherever an analyst has confirmed an object or rejected a cue.

    `overwrite` replaces an earlier training set, unless its folder holds anything else.
    """
    if not (isinstance(size_px, int) and MIN_SIZE_PX <= size_px <= MAX_SIZE_PX):
        raise Error(f"A tile cannot be {size_px!r} px wide. Give a size from {MIN_SIZE_PX} to {MAX_SIZE_PX:,}.")
    target = Path(os.path.realpath(Path(folder).expanduser()))
    _check_folder(target, overwrite=overwrite)
    maps = project.maps().select(sites) if sites else project.maps()
    chosen = {maps.get_number(name) for name in ([groups] if isinstance(groups, str) else groups or ())}
    names = [group.name for number, group in enumerate(maps.groups, 1) if number in chosen or not chosen]
    values = {name: value for value, name in enumerate(names, 1)}
    prefixes = name_site_files(Path("tile"), [site.name for site in project.sites()])
    judged, annotator = [site for site in project.taught_sites() if site in maps.sites], Annotator(project, names)

    with make_draft_folder(target) as drafts:
        draft, records = drafts / "new", []
        for part in (BEFORE, AFTER, LABEL):
            (draft / part).mkdir(parents=True)
        for number, site in enumerate(judged):
            site_progress = report_part(progress, number, len(judged))
            objects = maps.select(site).trace_objects(progress=report_part(site_progress, 0, 2))[site]
            annotations = annotator.annotate(maps.at(site), objects)
            writer = _SiteWriter(maps.at(site), number, draft, prefixes[site].name, values)
            use_quality = project.site(site).settings.cloud_masks
            records += writer.write(annotations, size_px, use_quality, report_part(site_progress, 1, 2))
        if not records:
            raise Error("A training set needs confirmed objects or rejected cues on clear ground. Label some first.")
        document = _write_annotations(draft, records, values)
        _check_folder(target, overwrite=overwrite)  # again, since writing took time
        _replace_folder(draft, target, drafts / "earlier")
    images = document["images"]
    return DatasetSummary(
        tiles=Counter(image["split"] for image in images),
        annotations=len(document["annotations"]),
        hard_negatives=sum(len(image["hard_negatives"]) for image in images),
        incomplete_tiles=sum(image["unconfirmed_px"] > 0 for image in images),
    )


def _write_annotations(folder: Path, records: Sequence[TileRecord], values: Mapping[str, int]) -> coco.Json:
    """The files are ASCII, since pycocotools reads them in the machine's own encoding."""
    document = coco.build_document(records, split_by_place([record.place for record in records]), values)
    (folder / _ANNOTATIONS).write_text(json.dumps(document), "ascii")
    for half in ("train", "val"):
        (folder / f"{half}.json").write_text(json.dumps(coco.select_half(document, half)), "ascii")
    return document


# The folder


def _check_folder(folder: Path, *, overwrite: bool) -> None:
    if owner := next(filter(is_project, (folder, *folder.parents)), None):
        raise Error(f"{folder.name} would lie inside the project {owner.name}. Choose a folder outside it.")
    with writing(folder):
        folder.parent.stat()
        if folder.exists() and not folder.is_dir():
            raise Error(f"{folder.name} is a file. Name a new or empty folder.")
        if not (folder.exists() and any(folder.iterdir())):
            return
        files = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()}
    if not (known := _list_dataset_files(folder)) or files - known:
        raise Error(f"{folder.name} holds files that are no part of a training set. Name a new or empty folder.")
    if not overwrite:
        raise WouldOverwrite(
            f"{folder.name} holds a training set. Choose another name, or replace it with --overwrite."
        )


def _list_dataset_files(folder: Path) -> set[str]:
    """Those that Terrablink wrote there. None if it wrote no training set."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        document = json.loads((folder / _ANNOTATIONS).read_bytes())
        if document["info"]["description"] == coco.DESCRIPTION:
            tiles = (value for image in document["images"] for key, value in image.items() if key.endswith("file_name"))
            return {_ANNOTATIONS, "train.json", "val.json", *tiles}
    return set()


def _replace_folder(draft: Path, folder: Path, spare: Path) -> None:
    if folder.exists():
        folder.rename(spare)
    try:
        put_in_place(draft, folder)
    except BaseException:
        if spare.exists():
            spare.rename(folder)
        raise


# Tiles


@dataclass(frozen=True)
class _SiteWriter:
    maps: SiteMaps
    site_number: int
    folder: Path
    prefix: str
    values: Mapping[str, int]

    def write(
        self, annotations: Sequence[Annotation], size_px: int, use_quality: bool, progress: Progress
    ) -> list[TileRecord]:
        survey, records = self.maps.survey, []
        squares = tiles.sort_into_squares(annotations, survey.grid.box, size_px)
        with (
            Reader(survey, use_quality=use_quality) as reader,
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            worker_threads() as pool,
        ):

            def write_square(square: Box) -> list[TileRecord]:
                cut = tiles.cut_tiles(self.maps, reader, square, squares[square], self.values)
                return [self._write_tile(tile, reader) for tile in cut]

            for done, written in enumerate(pool.map(write_square, squares), 1):
                records += written
                progress("Writing tiles", done / len(squares))
        return records

    def _write_tile(self, tile: tiles.Tile, reader: Reader) -> TileRecord:
        survey = self.maps.survey
        dates = f"_{tile.before}-{tile.after}" if len(survey.acquisitions) > 2 else ""
        name, grid = f"{self.prefix}_{tile.box.top}_{tile.box.left}{dates}.tif", survey.grid.crop(tile.box)
        for part, date, pixels in zip((BEFORE, AFTER), (tile.before, tile.after), tile.images, strict=True):
            acquisition = survey.acquisitions[date]
            _write_image(self.folder / part / name, pixels, acquisition, reader.stack.find_dtype(acquisition), grid)
        _write_geotiff(self.folder / LABEL / name, tile.mask[None], grid, ["label"], nodata=tiles.UNKNOWN)
        place = TilePlace.of(tile.box, survey.grid, self.site_number)
        return coco.describe_tile(tile, name, self.maps.site, survey, place)


def _write_image(path: Path, pixels: Pixels, acquisition: Acquisition, dtype: np.dtype, grid: Grid) -> None:
    values = pixels.values
    if np.issubdtype(dtype, np.integer):  # alignment resamples them
        values = values.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    _write_geotiff(path, values.astype(dtype), grid, acquisition.band_names, has_data=pixels.state != NODATA)


def _write_geotiff(
    path: Path,
    values: Array,
    grid: Grid,
    band_names: Sequence[str],
    *,
    nodata: int | None = None,
    has_data: Array | None = None,
) -> None:
    """It is made in memory, since GDAL often only logs a write that failed."""
    profile = {"width": grid.width, "height": grid.height, "crs": grid.crs, "transform": grid.transform}
    is_rgb = tuple(band_names) == ("red", "green", "blue") and values.dtype == np.uint8
    options = {"compress": "deflate", "zlevel": 1, "photometric": "rgb" if is_rgb else "minisblack"}
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.MemoryFile() as memory:
        with memory.open("GTiff", count=len(values), dtype=values.dtype, nodata=nodata, **profile, **options) as file:
            file.write(values)
            file.descriptions = tuple(band_names)
            file.update_tags(**{EXPORT_TAG: "training tile"})
            if has_data is not None and not has_data.all():
                file.write_mask(has_data)
        path.write_bytes(memory.read())
