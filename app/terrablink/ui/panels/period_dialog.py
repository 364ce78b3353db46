"""Asking which two dates or periods to compare."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFormLayout, QWidget

from terrablink.imagery.acquisitions import Acquisition
from terrablink.ui.models.periods import Periods
from terrablink.ui.widgets import controls

_OWN_CHOICE = "Your own choice"
_HINT = "Each side is one date or a range of them. A range sees past cloud, and takes longer."


class _PeriodPicker(QWidget):
    """The last date follows the first while they are the same, so that one date takes one pick."""

    picked = Signal()

    def __init__(self, acquisitions: Sequence[Acquisition]) -> None:
        super().__init__()
        self.period = range(1)
        self.first, self.last = QComboBox(), QComboBox()
        for box in (self.first, self.last):
            box.addItems([acquisition.title for acquisition in acquisitions])
        self._count = controls.label(role="quiet")
        self.setLayout(controls.row(self.first, controls.label("to"), self.last, self._count, None))
        self.first.activated.connect(self._pick_first)
        self.last.activated.connect(self._pick_last)

    def show_period(self, period: range) -> None:
        self.period = period
        self.first.setCurrentIndex(period[0])
        self.last.setCurrentIndex(period[-1])
        self._count.setText("one date" if len(period) == 1 else f"{len(period)} dates")

    def _pick_first(self, first: int) -> None:
        last = first if len(self.period) == 1 else max(first, self.period[-1])
        self.show_period(range(first, last + 1))
        self.picked.emit()

    def _pick_last(self, last: int) -> None:
        self.show_period(range(min(self.period[0], last), last + 1))
        self.picked.emit()


class PeriodDialog(QDialog):
    def __init__(
        self,
        parent: QWidget,
        acquisitions: Sequence[Acquisition],
        presets: dict[str, Periods],
        chosen: Callable[[Periods], object],
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Compare dates")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._presets = presets
        self.preset = QComboBox()
        self.preset.addItems([*presets, _OWN_CHOICE])
        self.before, self.after = _PeriodPicker(acquisitions), _PeriodPicker(acquisitions)
        self.problem = controls.label(role="problem", wrap=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.start = buttons.addButton("Compare", QDialogButtonBox.ButtonRole.AcceptRole)
        self.start.setDefault(True)
        form = QFormLayout(self)
        form.addRow(controls.label(_HINT, role="quiet"))
        form.addRow("Compare", self.preset)
        form.addRow("Before", self.before)
        form.addRow("After", self.after)
        form.addRow(self.problem)
        form.addRow(buttons)
        self.preset.currentTextChanged.connect(self._use_preset)
        for picker in (self.before, self.after):
            picker.picked.connect(self._follow_pick)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.accepted.connect(lambda: chosen(Periods(self.before.period, self.after.period)))
        self._use_preset(self.preset.currentText())

    def _use_preset(self, name: str) -> None:
        if periods := self._presets.get(name):
            self.before.show_period(periods.before)
            self.after.show_period(periods.after)
            self._check()

    def _follow_pick(self) -> None:
        self.preset.setCurrentText(_OWN_CHOICE)
        self._check()

    def _check(self) -> None:
        in_order = self.before.period[-1] < self.after.period[0]
        self.start.setEnabled(in_order)
        self.problem.setText("" if in_order else "Before must end earlier than After begins.")
