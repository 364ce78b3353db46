"""The form of a catalogue search: catalogue, collection, area, dates and cloud."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import shapely
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit, QSpinBox, QWidget

from terrablink import catalogue
from terrablink.catalogue import CATALOGUES, Catalogue, Places, Search
from terrablink.errors import Error
from terrablink.ui.models.viewport import Viewport, compute_area_in_view
from terrablink.ui.widgets import controls, dialogs

_USUAL_CLOUD_PERCENT = 30
_ANY_CLOUD_PERCENT = 100

POSITION = "Round a position"
FILE = "From a file"
VIEW = "The current view"

_RADIUS_WIDTH_PX = 80
_SPACING_PX = 10


class SearchForm(QWidget):
    changed = Signal()
    collections_wanted = Signal()

    def __init__(self, viewport: Viewport) -> None:
        super().__init__()
        self.catalogue = _make_editable_combo("Choose one, or type the address of any STAC API")
        self.collection = _make_editable_combo("Choose one, or type its id")
        self.list_button = controls.make_button(
            "List all", "Connect, and ask the catalogue for its collections", self.collections_wanted.emit
        )
        self.list_button.setAutoDefault(False)
        self.area = AreaChoice(viewport)
        self.first = controls.configure(QLineEdit(), placeholderText="From, as 2024 or 2024-05-31")
        self.last = controls.configure(QLineEdit(), placeholderText="Empty, to keep watch")
        self.cloud = controls.configure(QSpinBox(), maximum=_ANY_CLOUD_PERCENT, value=_USUAL_CLOUD_PERCENT, suffix="%")
        self.cloud.setToolTip("Cloud over the whole scene, not over your area")
        self._lay_out()
        self.catalogue.currentTextChanged.connect(self._offer_usual_collections)
        self.catalogue.addItems([known.title for known in CATALOGUES])
        for changed in (
            self.catalogue.currentTextChanged,
            self.collection.currentTextChanged,
            self.area.changed,
            self.first.textChanged,
            self.last.textChanged,
            self.cloud.valueChanged,
        ):
            changed.connect(self.changed)

    def _lay_out(self) -> None:
        collection = controls.make_row(self.collection, self.list_button)
        collection.setStretch(0, 1)
        dates = controls.make_row(
            self.first, controls.make_label("to"), self.last, controls.make_label("Cloud up to"), self.cloud
        )
        form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.setSpacing(_SPACING_PX)
        form.addRow("Catalogue", self.catalogue)
        form.addRow("Collection", collection)
        form.addRow("Area", self.area)
        form.addRow("Dates", dates)

    def _find_catalogue(self) -> Catalogue | None:
        return next((known for known in CATALOGUES if known.title == self.catalogue.currentText()), None)

    @property
    def address(self) -> str:
        known = self._find_catalogue()
        return known.address if known else self.catalogue.currentText()

    def _offer_usual_collections(self) -> None:
        if known := self._find_catalogue():
            self.collection.clear()
            self.collection.addItems(known.collections)

    def offer_collections(self, titles: Mapping[str, str]) -> None:
        """List a catalogue's collections. `titles` are by id."""
        chosen = self.collection.currentText()
        self.collection.clear()
        for at, name in enumerate(sorted(titles)):
            self.collection.addItem(name)
            self.collection.setItemData(at, controls.escape_tooltip(titles[name]), Qt.ItemDataRole.ToolTipRole)
        self.collection.setCurrentIndex(max(self.collection.findText(chosen), 0))

    def make_reader(self) -> Callable[[], Search]:
        """A function that gives the search as it is typed now. It is for a worker, since it may read a file."""
        address = self.address
        collection = self.collection.currentText()
        read_area = self.area.make_reader()
        dates = f"{self.first.text().strip() or '..'}/{self.last.text().strip() or '..'}"
        max_cloud = None if self.cloud.value() == _ANY_CLOUD_PERCENT else self.cloud.value()
        return lambda: Search.of(address, collection, read_area(), dates=dates, max_cloud=max_cloud)


class AreaChoice(QWidget):
    """Where to search: round a position, at a file's polygons and points, or in the current view."""

    changed = Signal()

    def __init__(self, viewport: Viewport) -> None:
        super().__init__()
        self._viewport = viewport
        self.kind = QComboBox()
        self.position = controls.configure(QLineEdit(), placeholderText="Latitude first, as 45.20, 22.15")
        self.position.setToolTip("In degrees, DMS, UTM or MGRS")
        self.radius = controls.configure(QLineEdit("2 km"), maximumWidth=_RADIUS_WIDTH_PX)
        self.file = controls.configure(QLineEdit(), placeholderText="A vector file. Each polygon or point is a site")
        self.point_radius = controls.configure(QLineEdit(), placeholderText="Of points", maximumWidth=_RADIUS_WIDTH_PX)
        self.point_radius.setToolTip("If the file has points, the radius round each, such as 2 km")
        self.one_site = controls.configure(QCheckBox("One site"), toolTip="Take everything in the file as one area")
        browse = controls.make_button("Choose…", "Choose a vector file", self._ask_file)
        browse.setAutoDefault(False)
        self._parts: dict[str, list[QWidget]] = {
            POSITION: [self.position, controls.make_label("Radius"), self.radius],
            FILE: [self.file, browse, controls.make_label("Radius"), self.point_radius, self.one_site],
            VIEW: [controls.make_label("The imagery on screen when you press Search", "quiet", wrap=True)],
        }
        layout = controls.make_row(self.kind, *(part for parts in self._parts.values() for part in parts))
        layout.setStretch(layout.count() - 1, 1)
        self.setLayout(layout)
        self.kind.currentTextChanged.connect(self._show_parts)
        self.kind.addItems(list(self._parts))
        for line in (self.position, self.radius, self.file, self.point_radius):
            line.textChanged.connect(self.changed)
        self.one_site.toggled.connect(self.changed)

    def _show_parts(self, chosen: str) -> None:
        for kind, parts in self._parts.items():
            for part in parts:
                part.setVisible(kind == chosen)
        self.changed.emit()

    def _ask_file(self) -> None:
        dialogs.ask_file(self, "Area to search", dialogs.VECTOR_FILES, lambda path: self.file.setText(str(path)))

    def make_reader(self) -> Callable[[], shapely.Geometry | Places]:
        """A function that gives the area, or the places. It is for a worker, since a file may be large."""
        kind = self.kind.currentText()
        if kind == VIEW:
            in_view = compute_area_in_view(self._viewport)
            return lambda: in_view
        if kind == FILE:
            if not (name := self.file.text().strip()):
                raise Error("No file is given. Choose a vector file with polygons or points.")
            read = catalogue.area_in_file if self.one_site.isChecked() else catalogue.read_places
            return partial(read, Path(name), self.point_radius.text().strip() or None)
        if not self.position.text().strip():
            raise Error("No position is given. Type one, latitude first, such as 45.20, 22.15.")
        circle = catalogue.area_around(self.position.text(), self.radius.text())
        return lambda: circle


def _make_editable_combo(tooltip: str) -> QComboBox:
    box = controls.configure(QComboBox(), editable=True, toolTip=tooltip)
    box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
    return box
