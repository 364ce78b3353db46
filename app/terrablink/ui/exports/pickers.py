"""Rows that the dialogs of exports share: a period, and a file of the analyst's own features."""

from collections.abc import Callable, Iterable
from datetime import date
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QComboBox, QPushButton, QWidget

from terrablink.errors import Error
from terrablink.imagery.own_features import list_layers
from terrablink.project import Days, Site
from terrablink.ui.widgets import controls, dialogs


class PeriodPicker(QWidget):
    """The first and last of the days on which a change can be first present."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.days: list[date] = []
        self.first, self.last = QComboBox(), QComboBox()
        self.setLayout(controls.make_row(self.first, controls.make_label("to"), self.last, None))
        self.first.currentIndexChanged.connect(lambda at: self._keep_order(self.last, max, at))
        self.last.currentIndexChanged.connect(lambda at: self._keep_order(self.first, min, at))

    def _keep_order(self, other: QComboBox, choose: Callable[[int, int], int], position: int) -> None:
        """The end that was not moved gives way, so that a period never ends before it starts."""
        with QSignalBlocker(other):
            other.setCurrentIndex(choose(other.currentIndex(), position))
        self.changed.emit()

    def offer(self, sites: Iterable[Site]) -> None:
        """The days of any of some sites, with all of them chosen."""
        self.days = sorted({one.when.date() for site in sites for one in site.survey.acquisitions[1:] if one.when})
        for box, position in ((self.first, 0), (self.last, len(self.days) - 1)):
            with QSignalBlocker(box):
                box.clear()
                box.addItems([day.isoformat() for day in self.days])
                box.setCurrentIndex(position)

    @property
    def period(self) -> Days | None:
        """None for all of the days."""
        first, last = self.first.currentIndex(), self.last.currentIndex()
        return None if last - first + 1 >= len(self.days) else Days(self.days[first], self.days[last])


class FeaturesPicker(QWidget):
    """A vector file, and its layer if it has several."""

    changed = Signal()
    refused = Signal(str)

    def __init__(self, prompt: str) -> None:
        super().__init__()
        self.file: Path | None = None
        self.name = controls.make_label(prompt, role="quiet", wrap=True)
        self.layers = QComboBox()
        self.layers.hide()
        self.layers.activated.connect(self.changed)
        self.choose = controls.configure(QPushButton("Choose…"), autoDefault=False)
        self.choose.clicked.connect(self.ask)
        row = controls.make_row(self.layers, self.choose)
        row.insertWidget(0, self.name, 1)
        self.setLayout(row)

    @property
    def layer(self) -> str | None:
        return self.layers.currentText() or None

    def ask(self) -> None:
        kinds = dialogs.VECTOR_FILES.replace(")", " *.csv)")
        dialogs.ask_file(self.window(), "Your buildings, roads or wells", kinds, self.set_file)

    def set_file(self, file: Path) -> None:
        try:
            layers = list_layers(file)
        except Error as error:
            self.refused.emit(str(error))
            return
        self.file = file
        self.name.setText(file.name)
        self.name.setToolTip(controls.escape_tooltip(str(file)))
        self.layers.clear()
        self.layers.addItems(layers)
        self.layers.setVisible(bool(layers))
        self.changed.emit()
