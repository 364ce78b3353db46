"""The sites and scenes that a catalogue search found, with the provider's previews, to look at and to tick."""

import io
from collections.abc import Sequence
from functools import partial

from PIL import Image, ImageOps
from PySide6.QtCore import QObject, QSize, Qt, Signal
from PySide6.QtGui import QIcon, QImage, QPixmap, QStandardItem
from PySide6.QtWidgets import QWidget

from terrablink import catalogue
from terrablink.catalogue import Results, Scene, Search, areas
from terrablink.imagery.acquisitions import format_date
from terrablink.ui.widgets import controls
from terrablink.ui.widgets.tick_table import TickTable, make_cell
from terrablink.ui.workers import Worker, make_abandonable_task

_COLUMNS = ("Date (UTC)", "Cloud", "Of the area", "To fetch", "Scene")
_ICON_PX = 36
_ROW_PX = 40
_SITE_ROW_PX = 24
_ROWS_PREVIEWED = 24  # from the top one in view: more than a tall dialog shows

_PREVIEW_PX = 280


class SceneList(QWidget):
    changed = Signal()
    """What is ticked."""

    def __init__(self) -> None:
        super().__init__()
        self._results: Results | None = None
        self._scenes: dict[str, Scene] = {}
        self._ticked: set[str] = set()
        self.previews = ScenePreviews(self)
        self.table = TickTable(_COLUMNS, row_px=_ROW_PX, sorted_by=0)
        self.table.setIconSize(QSize(_ICON_PX, _ICON_PX))
        self.picture = controls.make_label(role="quiet")
        self.picture.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.picture.setFixedWidth(_PREVIEW_PX)
        self.picture.setToolTip("The provider's preview of the whole scene")
        self.setLayout(controls.make_row(self.table, self.picture))
        self.table.ticked.connect(self.tick)
        self.table.chosen.connect(self._request_previews)
        self.table.verticalScrollBar().valueChanged.connect(self._request_previews)
        self.table.model().layoutChanged.connect(self._request_previews)
        self.previews.arrived.connect(self._show_icon)

    def show_results(self, results: Results | None) -> None:
        """List a search's scenes, all ticked."""
        self.previews.clear()
        self._results = results
        self._scenes = {scene.id: scene for scene in results.scenes} if results else {}
        self._ticked = set(self._scenes)
        blank = QPixmap(_ICON_PX, _ICON_PX)  # keeps each picture's room, so that the column stays as wide
        blank.fill(Qt.GlobalColor.transparent)
        rows = {scene.id: _build_cells(scene) for scene in self._scenes.values()}
        for cells in rows.values():
            cells[0].setIcon(blank)
        self.table.fill(rows, self._ticked)
        self._request_previews()
        self.changed.emit()

    @property
    def ticked(self) -> Results | None:
        return self._results.only(self._ticked) if self._results else None

    def tick(self, ids: list[str], on: bool) -> None:
        self._ticked = self._ticked.union(ids) if on else self._ticked.difference(ids)
        self.table.show_ticks(self._ticked)
        self.changed.emit()

    def tick_all(self, on: bool) -> None:
        self.tick(list(self._scenes), on)

    def _request_previews(self) -> None:
        if self._results and (current := self.table.current_key) in self._scenes:
            top = max(self.table.rowAt(0), 0)
            rows = range(top, min(top + _ROWS_PREVIEWED, len(self._scenes)))
            ids = [current, *map(self.table.key_at, rows)]
            self.previews.request(self._results.search, [self._scenes[one] for one in ids if one])
        self._show_picture()

    def _show_icon(self, scene_id: str) -> None:
        if not (picture := self.previews.pictures[scene_id]).isNull():
            self.table.set_icon(scene_id, QIcon(picture))
        self._show_picture()

    def _show_picture(self) -> None:
        current = self.table.current_key
        if current is None:
            self.picture.clear()
        elif (picture := self.previews.pictures.get(current)) is None:
            self.picture.setText("Fetching the preview…")
        elif picture.isNull():
            self.picture.setText("This scene has no preview.")
        else:
            self.picture.setPixmap(picture)


class SiteTable(TickTable):
    """The sites that a search would make, with what each would get of the ticked scenes. It hides if there is one."""

    changed = Signal()
    """What is ticked."""

    def __init__(self) -> None:
        super().__init__(catalogue.SITE_COLUMNS, row_px=_SITE_ROW_PX, sorted_by=0)
        self._names: set[str] = set()
        self.unticked: set[str] = set()
        self.ticked.connect(self._tick)
        self.hide()

    def show_results(self, results: Results | None) -> None:
        sites = results.sites if results else {}
        if not sites:
            self.unticked = set()
        rows = {name: _build_site_cells(number, name, site) for number, (name, site) in enumerate(sites.items())}
        self._names = set(sites)
        self.fill(rows, self._names - self.unticked)
        self.setVisible(bool(sites))

    def _tick(self, names: list[str], on: bool) -> None:
        self.unticked = self.unticked.difference(names) if on else self.unticked.union(names)
        self.show_ticks(self._names - self.unticked)
        self.changed.emit()


def _build_site_cells(number: int, name: str, results: Results) -> list[QStandardItem]:
    area_m2 = areas.measure_area_m2(results.search.area)
    orders = number, None, area_m2, len(results.scenes), results.size_bytes, None
    cells = [make_cell(text, order) for text, order in zip(catalogue.describe_site(name, results), orders, strict=True)]
    for cell in cells:
        cell.setToolTip(controls.escape_tooltip(cell.text()))
    return cells


class ScenePreviews(QObject):
    """Fetches the provider's small pictures of scenes, one at a time."""

    arrived = Signal(str)
    """With the scene's id."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.pictures: dict[str, QPixmap] = {}
        """By the scene's id. A scene that has none to be had gets a null picture."""
        self.worker = Worker(self)
        self._wanted: list[tuple[Search, Scene]] = []

    def clear(self) -> None:
        self.worker.cancel()
        self.pictures = {}
        self._wanted = []

    def request(self, search: Search, scenes: Sequence[Scene]) -> None:
        """Fetch these in this order, instead of those that were requested before."""
        self._wanted = [(search, scene) for scene in scenes]
        self._fetch_next()

    def _fetch_next(self) -> None:
        lacking = [(search, scene) for search, scene in self._wanted if scene.id not in self.pictures]
        if lacking and not self.worker.busy:
            search, scene = lacking[0]
            self.worker.start(
                make_abandonable_task(partial(_fetch_preview, search, scene)), partial(self._keep, scene.id)
            )

    def _keep(self, scene_id: str, picture: Image.Image | None) -> None:
        self.pictures[scene_id] = _to_pixmap(picture)
        self.arrived.emit(scene_id)
        self._fetch_next()


def _build_cells(scene: Scene) -> list[QStandardItem]:
    size = catalogue.size_text(scene.size_bytes)
    name = make_cell(scene.id)
    name.setToolTip(controls.escape_tooltip(scene.id))
    return [
        make_cell(format_date(scene.when)),
        make_cell("not stated", -1) if scene.cloud is None else make_cell(f"{scene.cloud:.0f}%", scene.cloud),
        make_cell(f"{scene.cover:.0%}", scene.cover),
        make_cell(f"{size}, billed" if scene.requester_pays else size, scene.size_bytes),
        name,
    ]


def _fetch_preview(search: Search, scene: Scene) -> Image.Image | None:
    try:
        with Image.open(io.BytesIO(catalogue.preview(search, scene) or b"")) as picture:
            return ImageOps.contain(picture.convert("RGBA"), (_PREVIEW_PX, _PREVIEW_PX))
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def _to_pixmap(picture: Image.Image | None) -> QPixmap:
    if picture is None:
        return QPixmap()
    values = picture.tobytes()
    return QPixmap.fromImage(QImage(values, picture.width, picture.height, QImage.Format.Format_RGBA8888).copy())
