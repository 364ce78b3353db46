"""The analyst's layers: their order and styles, reading their files, and keeping them with the project."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import shapely
from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from terrablink.errors import Error
from terrablink.imagery.addresses import Address
from terrablink.imagery.grid import Grid
from terrablink.imagery.own_features import list_layers
from terrablink.progress import Progress
from terrablink.project import Project, home
from terrablink.ui.models.display import Display
from terrablink.ui.workers import Worker
from terrablink.view.layer_overlay import ShownLayer
from terrablink.view.raster_layer import GREY, RasterFile, RasterTiles
from terrablink.view.vector_layer import COLOURS, VectorFile, VectorTiles

VECTOR_SUFFIXES = {".gpkg", ".geojson", ".json", ".shp", ".kml", ".kmz", ".gpx", ".fgb"}
"""Of the files that become layers when they are dropped on the window."""
MAX_LAYERS = 24

_OTHER_VECTOR_SUFFIXES = {".csv", ".tsv", ".gml", ".geojsonl", ".zip"}
_MEMO = "layers"
_FIRST_COLOUR = next(iter(COLOURS))
_RASTER_OPACITY = 0.7  # so that the imagery is seen to lie under a new raster

LayerFile = VectorFile | RasterFile


class LayerSettings(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the project stores of a layer."""

    path: str
    sublayer: str = ""
    """Of a vector file that has several."""
    relative_path: str = ""
    """From the project, so that the two can move together."""
    visible: bool = True
    opacity: Annotated[float, msgspec.Meta(ge=0, le=1)] = 1.0
    colour: Annotated[str, msgspec.Meta(pattern="^(#[0-9a-f]{6}|grey)?$")] = ""
    """Without one, a raster has its own colours."""
    colour_field: str = ""
    label_field: str = ""
    filled: bool = False
    band: int = 0


@dataclass(eq=False)
class Layer:
    """It has no `file` while that is being read, or if there is a `problem`."""

    settings: LayerSettings
    file: LayerFile | None = None
    problem: str = ""

    @property
    def name(self) -> str:
        return self.settings.sublayer or Path(self.settings.path).stem

    @property
    def notes(self) -> tuple[str, ...]:
        if self.file is None:
            return () if self.problem else ("Reading…",)
        return self.file.notes if isinstance(self.file, RasterFile) else self.file.features.notes

    @property
    def source(self) -> VectorTiles | RasterTiles | None:
        own = self.settings
        if isinstance(self.file, VectorFile):
            return VectorTiles(self.file, own.colour.removeprefix(GREY) or _FIRST_COLOUR, own.colour_field, own.filled)
        return RasterTiles(self.file, own.band, own.colour) if self.file else None

    def close(self) -> None:
        if isinstance(self.file, RasterFile):
            self.file.close()


class LayerList(QObject):
    """The layers from the top. They belong to the project, and show at each of its sites."""

    changed = Signal()
    added = Signal(object)
    """With a layer that the analyst has just given."""
    refused = Signal(str)

    def __init__(self, display: Display, parent: QObject) -> None:
        super().__init__(parent)
        self._display = display
        self.layers: list[Layer] = []
        self._project_path: Path | None = None
        self._stored: list[LayerSettings] = []
        self.worker = Worker(self)
        self.worker.failed.connect(self.refused)
        display.loaded.connect(self._follow_project)

    @property
    def grids(self) -> dict[str, Grid]:
        """By the site's name."""
        if project := self._display.project:
            return {site.name: site.survey.grid for site in project.sites()}
        return {"": self._display.survey.grid} if self._display.survey else {}

    def list_shown(self) -> tuple[ShownLayer, ...]:
        """From the bottom."""
        return tuple(
            ShownLayer(source, layer.settings.opacity, layer.settings.label_field)
            for layer in reversed(self.layers)
            if layer.settings.visible and (source := layer.source)
        )

    # Editing

    def add(self, paths: Sequence[Path]) -> None:
        """Read files in the background. One that is refused does not hold up the others."""
        for path in paths:
            _allow(path)
            self.worker.add(partial(_list_sublayers, LayerSettings(str(path.absolute()))), self._add_each)

    def _add_each(self, found: Sequence[LayerSettings]) -> None:
        for settings in found:
            self.worker.add(partial(_open, settings, self.grids), self._insert)

    def _insert(self, new: Layer) -> None:
        """A file that is listed already is read afresh, and keeps its place and style."""
        if not new.file:
            self.refused.emit(new.problem)
            return
        same = (one for one in self.layers if _identify(one.settings) == _identify(new.settings))
        if layer := next(same, None):
            layer.settings = replace(layer.settings, visible=True)
            self._take_file(layer, new)
        elif len(self.layers) >= MAX_LAYERS:
            new.close()
            self.refused.emit(f"{new.name} is past the limit of {MAX_LAYERS} layers. Remove one first.")
            return
        else:
            layer = new
            layer.settings = self._choose_style(new.settings, new.file)
            # A raster would hide the vectors, so it goes under them.
            rasters = (at for at, one in enumerate(self.layers) if isinstance(one.file, RasterFile))
            self.layers.insert(next(rasters, len(self.layers)) if isinstance(new.file, RasterFile) else 0, layer)
            self.changed.emit()
        self.added.emit(layer)

    def _choose_style(self, settings: LayerSettings, file: LayerFile) -> LayerSettings:
        taken = [layer.settings.colour for layer in self.layers]
        colour = min(COLOURS, key=taken.count)
        if isinstance(file, VectorFile):
            return replace(settings, colour=colour, colour_field=file.styled_field)
        ramp = GREY if file.is_grey else ""
        return replace(settings, colour=colour if file.is_mask else ramp, opacity=_RASTER_OPACITY)

    def restyle(self, layer: Layer, **changes: Any) -> None:
        layer.settings = replace(layer.settings, **changes)
        self.changed.emit()

    def move(self, layer: Layer, position: int) -> None:
        self.layers.remove(layer)
        self.layers.insert(position, layer)
        self.changed.emit()

    def remove(self, layer: Layer) -> None:
        self.layers.remove(layer)
        self.changed.emit()
        layer.close()

    def locate(self, layer: Layer, path: Path) -> None:
        """Give a layer another file, in the same style."""
        _allow(path)
        layer.settings = replace(layer.settings, path=str(path.absolute()), relative_path="")
        layer.problem = ""
        self._read(layer)
        self.changed.emit()

    def clear(self) -> None:
        """Another project is about to open."""
        self.worker.cancel()
        removed, self.layers = self.layers, []
        self._project_path = None
        self.changed.emit()
        for layer in removed:
            layer.close()

    def _read(self, layer: Layer) -> None:
        task = partial(_reopen, layer.settings, self._project_path, self.grids)
        self.worker.add(task, partial(self._take_files, layer))

    def _take_file(self, layer: Layer, read: Layer) -> None:
        if layer not in self.layers:
            read.close()
            return
        layer.close()
        layer.file, layer.problem = read.file, read.problem
        self.restyle(layer, path=read.settings.path, sublayer=read.settings.sublayer)

    def _take_files(self, layer: Layer, read: Sequence[Layer]) -> None:
        """A file that was stored whole may turn out to have several layers."""
        self._take_file(layer, read[0])
        for other in read[1:]:
            self._insert(other)

    # In the project

    def _follow_project(self) -> None:
        """Layers that were added while the imagery was being detected join its project."""
        project = self._display.project
        if not project or project.path == self._project_path:
            return
        self._project_path = project.path
        self._stored = _load_settings(project)
        self._restore(self._stored or _load_overlays(project))

    def _restore(self, stored: Sequence[LayerSettings]) -> None:
        listed = {_identify(layer.settings) for layer in self.layers}
        for settings in stored:
            if _identify(settings) not in listed and len(self.layers) < MAX_LAYERS:
                self.layers.append(Layer(settings))
                self._read(self.layers[-1])
        self.changed.emit()

    def store(self, project: Project) -> None:
        """Write the list if it has changed."""
        if project.path != self._project_path:
            return
        settings = [_relate(layer.settings, project.path) if layer.file else layer.settings for layer in self.layers]
        if settings != self._stored:
            with suppress(Error):  # a project that is read-only is still worth looking at
                project.set_memo(_MEMO, msgspec.json.encode(settings))
            self._stored = settings


def _identify(settings: LayerSettings) -> tuple[str, str]:
    return settings.path, settings.sublayer


def _relate(settings: LayerSettings, project: Path) -> LayerSettings:
    with suppress(ValueError):  # on Windows, it may be on another drive
        return replace(settings, relative_path=Path(os.path.relpath(settings.path, project)).as_posix())
    return settings


def _load_settings(project: Project) -> list[LayerSettings]:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(project.memo(_MEMO) or b"", type=list[LayerSettings])
    return []


class _EarlierView(msgspec.Struct):
    """Formats 1 and 2 kept the paths of vector files with each analyst's view."""

    overlays: list[str]


def _load_overlays(project: Project) -> list[LayerSettings]:
    with suppress(msgspec.DecodeError):
        view = msgspec.json.decode(project.memo(f"place:{project.analyst}") or b"", type=_EarlierView)
        return [LayerSettings(path, colour=_FIRST_COLOUR) for path in reversed(view.overlays)]
    return []


def _is_vector(path: Path) -> bool:
    return path.suffix.lower() in VECTOR_SUFFIXES | _OTHER_VECTOR_SUFFIXES


def _allow(path: Path) -> None:
    with suppress(Error, OSError):  # then the analyst is only asked for it again
        home.allow([str(path.absolute())])


def _list_sublayers(settings: LayerSettings, progress: Progress) -> list[LayerSettings]:
    path = Path(settings.path)
    names = list_layers(path) if _is_vector(path) and not settings.sublayer else []
    if len(names) > MAX_LAYERS:
        raise Error(f"{path.name} has more than {MAX_LAYERS} layers. Save those that you need in another file.")
    return [replace(settings, sublayer=name) for name in names] or [settings]


def _reopen(
    settings: LayerSettings, project: Path | None, grids: Mapping[str, Grid], progress: Progress
) -> list[Layer]:
    """The project may be a colleague's, so a path on a network is not touched unless this user has given it."""
    name = Path(settings.path).name
    paths = [settings.path]
    if project and settings.relative_path and not Address(settings.relative_path).is_networked:
        paths.append(os.path.normpath(project / settings.relative_path))
    for path in paths:
        if Address(path).is_networked and not home.allowed(path):
            return [Layer(settings, problem=f"{name} is on a network, at a place that you did not give.")]
        try:
            if Path(path).is_file():
                found = _list_sublayers(replace(settings, path=path), progress)
                return [_open(one, grids, progress) for one in found]
        except OSError as error:
            return [Layer(settings, problem=f"{name} cannot be read: {error.strerror}.")]
        except Error as error:
            return [Layer(settings, problem=str(error))]
    return [Layer(settings, problem=f"{name} is no longer where it was.")]


def _open(settings: LayerSettings, grids: Mapping[str, Grid], progress: Progress) -> Layer:
    path = Path(settings.path)
    try:
        if _is_vector(path):
            return Layer(settings, VectorFile(path, grids, settings.sublayer or None))
        return Layer(settings, _open_raster(path, list(grids.values())))
    except Error as error:
        return Layer(settings, problem=str(error))


def _open_raster(path: Path, grids: Sequence[Grid]) -> RasterFile:
    file = RasterFile(path)
    if any(file.find_footprint(grid).intersects(shapely.box(*grid.box.bounds)) for grid in grids):
        return file
    file.close()
    if not file.grid.is_georeferenced:
        raise Error(f"{path.name} has no georeferencing, so it cannot be placed on the imagery. Give it some.")
    if not any(grid.is_georeferenced for grid in grids):
        raise Error(f"{path.name} cannot be placed, because the imagery has no georeferencing.")
    raise Error(f"No part of {path.name} lies on the imagery. Check its CRS.")
