"""Choosing two dates or periods of a series to compare: the usual choices, and the dialog."""

import calendar
from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFormLayout, QWidget

from terrablink.imagery.acquisitions import Acquisition
from terrablink.ui.widgets import controls

_MAX_YEAR_PAIRS = 6
_SEASON_MONTHS = 3

_OWN_CHOICE = "Your own choice"
_HINT = "Each side is one date or a range of them. A range sees past cloud, and takes longer."


class PeriodPair(NamedTuple):
    """Two runs of acquisitions, by index."""

    before: range
    after: range

    def title(self, acquisitions: Sequence[Acquisition]) -> str:
        return f"between {_period_title(self.before, acquisitions)} and {_period_title(self.after, acquisitions)}"


class PeriodDialog(QDialog):
    def __init__(
        self,
        parent: QWidget,
        acquisitions: Sequence[Acquisition],
        presets: dict[str, PeriodPair],
        chosen: Callable[[PeriodPair], object],
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Compare dates")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._presets = presets
        self.preset = QComboBox()
        self.preset.addItems([*presets, _OWN_CHOICE])
        self.before, self.after = _PeriodPicker(acquisitions), _PeriodPicker(acquisitions)
        self.problem = controls.make_label(role="problem", wrap=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.start = buttons.addButton("Compare", QDialogButtonBox.ButtonRole.AcceptRole)
        self.start.setDefault(True)
        form = QFormLayout(self)
        form.addRow(controls.make_label(_HINT, role="quiet"))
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
        self.accepted.connect(lambda: chosen(PeriodPair(self.before.period, self.after.period)))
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


class _PeriodPicker(QWidget):
    """The last date follows the first while they are the same, so that one date takes one pick."""

    picked = Signal()

    def __init__(self, acquisitions: Sequence[Acquisition]) -> None:
        super().__init__()
        self.period = range(1)
        self.first, self.last = QComboBox(), QComboBox()
        for box in (self.first, self.last):
            box.addItems([acquisition.title for acquisition in acquisitions])
        self._count = controls.make_label(role="quiet")
        self.setLayout(controls.make_row(self.first, controls.make_label("to"), self.last, self._count, None))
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


def period_presets(acquisitions: Sequence[Acquisition], on_screen: tuple[int, int]) -> dict[str, PeriodPair]:
    """The usual choices, by name. The first is the one to offer."""
    last = len(acquisitions) - 1
    found = {"First date against last": pair_of_dates(0, last), "The two dates on screen": pair_of_dates(*on_screen)}
    if len(acquisitions) >= 4:
        middle = len(acquisitions) // 2
        found["First half against second"] = PeriodPair(range(middle), range(middle, last + 1))
    return found | _same_months(acquisitions)


def _period_title(period: range, acquisitions: Sequence[Acquisition]) -> str:
    first, last = acquisitions[period[0]].title, acquisitions[period[-1]].title
    return first if len(period) == 1 else f"{first} to {last}"


def pair_of_dates(before: int, after: int) -> PeriodPair:
    return PeriodPair(range(before, before + 1), range(after, after + 1))


def _same_months(acquisitions: Sequence[Acquisition]) -> dict[str, PeriodPair]:
    """The first year against the last, then each year against the one before, latest first."""
    dates = [(acquisition.when.year, acquisition.when.month) for acquisition in acquisitions if acquisition.when]
    years = sorted({year for year, _ in dates})
    if len(dates) < len(acquisitions) or len(years) < 2:
        return {}
    pairs = [(years[0], years[-1]), *zip(years[-2::-1], years[:0:-1], strict=True)]
    found = {}
    for earlier, later in pairs[:_MAX_YEAR_PAIRS]:
        if months := _best_season(dates, earlier, later):
            names = " to ".join(dict.fromkeys(calendar.month_abbr[month] for month in (months[0], months[-1])))
            before, after = (_acquisitions_in(dates, year, months) for year in (earlier, later))
            found[f"{names}: {earlier} against {later}"] = PeriodPair(before, after)
    return found


def _acquisitions_in(dates: list[tuple[int, int]], year: int, months: list[int]) -> range:
    numbers = [number for number, (own_year, month) in enumerate(dates) if own_year == year and month in months]
    return range(numbers[0], numbers[-1] + 1)


def _best_season(dates: list[tuple[int, int]], earlier: int, later: int) -> list[int]:
    """The run of months that both years saw most often. Empty if they have no month in common."""

    def count_dates(months: list[int]) -> int:
        return min(sum(dates.count((year, month)) for month in months) for year in (earlier, later))

    shared = [month for month in range(1, 13) if count_dates([month])]
    seasons = [[month for month in shared if first <= month < first + _SEASON_MONTHS] for first in shared]
    best = max(seasons, key=count_dates, default=[])
    return list(range(best[0], best[-1] + 1)) if best else []
