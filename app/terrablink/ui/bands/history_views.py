"""A pixel's history on screen: the strip of dates, the time plot and the spectrum, small or large, and their saving."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize, QSizeF, Qt
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QDialog, QListView, QListWidget, QListWidgetItem, QWidget

from terrablink import files
from terrablink.formats.text import write_csv
from terrablink.imagery import indexes
from terrablink.ui.bands.choices import BandChoices
from terrablink.ui.bands.pixel_history import PixelHistory
from terrablink.ui.models.display import Display
from terrablink.ui.widgets import controls, dialogs, painting, theme
from terrablink.ui.widgets.plots import Plot

_STRIP_PX = 62
_STRIP_CELL = QSize(_STRIP_PX + 6, _STRIP_PX + 20)
_PLOT_PX = 132
_DIALOG_SIZE = QSize(920, 500)
_SAVED_SIZE, _SAVED_DENSITY = QSizeF(900, 420), 2
_BANDS, _SPECTRUM = "Bands through time", "Spectrum"


class DateStrip(QListWidget):
    """A chip for each date. The marked dates are bright, and a click turns the view to one."""

    def __init__(self, history: PixelHistory, display: Display) -> None:
        super().__init__()
        self._history = history
        self.setViewMode(QListView.ViewMode.IconMode)
        controls.configure(
            self,
            isWrapping=False,
            movement=QListView.Movement.Static,
            iconSize=QSize(_STRIP_PX, _STRIP_PX),
            gridSize=_STRIP_CELL,
            focusPolicy=Qt.FocusPolicy.NoFocus,
            selectionMode=QListView.SelectionMode.NoSelection,
            verticalScrollBarPolicy=Qt.ScrollBarPolicy.ScrollBarAlwaysOff,
            horizontalScrollMode=QListView.ScrollMode.ScrollPerPixel,
        )
        self.setProperty("role", "strip")
        self.setFixedHeight(_STRIP_CELL.height() + 12)
        self.clicked.connect(lambda index: display.go_to(index.row()))
        history.read.connect(self._fill)
        history.changed.connect(self._mark)

    def _fill(self) -> None:
        side = round(_STRIP_PX * self.devicePixelRatioF())
        self.clear()
        for probe, chip in zip(self._history.probes, self._history.chips, strict=False):
            title = probe.acquisition.title
            icon = QIcon(QPixmap.fromImage(painting.to_image(chip).scaled(side, side)))
            item = QListWidgetItem(icon, title.partition(" (")[0][:10], self)
            item.setSizeHint(_STRIP_CELL)
            item.setToolTip(controls.escape_tooltip(title if probe.clear else f"{title} (masked here)"))
        if self.count():
            later = self.item(min(self._history.dates[1], self.count() - 1))
            self.scrollToItem(later, QListView.ScrollHint.PositionAtCenter)

    def _mark(self) -> None:
        for at, probe in enumerate(self._history.probes[: self.count()]):
            unmarked = theme.QUIET if probe.clear else theme.QUIET.darker(160)
            self.item(at).setForeground(theme.ACCENT if at in self._history.dates else unmarked)


class HistoryPlots(QWidget):
    """A series has a time plot, with its spectrum as one of the choices. A pair has only the spectrum."""

    def __init__(self, history: PixelHistory, choices: BandChoices, display: Display, *, large: bool = False) -> None:
        super().__init__()
        self._history = history
        self._choices = choices
        self._display = display
        self._wants_spectrum = False
        self._dialog: QDialog | None = None
        self.choice = controls.make_combo_box("What to plot", self._pick, 22 if large else 8)
        self.choice.setMaxVisibleItems(24)
        self.values = controls.make_label(wrap=True)
        self.through_time = Plot("", _PLOT_PX)
        self.through_time.setCursor(Qt.CursorShape.PointingHandCursor)
        self.through_time.clicked.connect(lambda time: display.go_to(history.times.index(time)))
        self.spectrum = Plot("", _PLOT_PX)
        self._place = controls.make_label(role="quiet")
        if large:
            self.save_picture = controls.make_button("Save picture…", "Save the plot as a PNG", self._ask_picture)
            self.save_values = controls.make_button("Save values…", "Save every date as CSV", self._ask_values)
            self._heading: list[QWidget] = [self.choice, self.save_picture, self.save_values]
            heading = controls.make_row(self.choice, self._place, None, self.save_picture, self.save_values)
        else:
            self.enlarge = controls.make_icon_button("arrow-expand", "Enlarge the plot, and save it", self.open_large)
            self._heading = [self.choice, self.enlarge]
            heading = controls.make_row(*self._heading)
        layout = controls.make_column(heading, self.values, self.through_time, self.spectrum)
        layout.setSpacing(8)
        for plot in (self.through_time, self.spectrum):
            layout.setStretchFactor(plot, 1)
            if not large:
                plot.setFixedHeight(_PLOT_PX)
        self.setLayout(layout)
        history.read.connect(self._fill)
        choices.changed.connect(self._fill)
        history.changed.connect(self._show)
        self._fill()

    def open_large(self) -> None:
        """In a window of its own, which follows the selection."""
        if self._dialog is None:
            large = HistoryPlots(self._history, self._choices, self._display, large=True)
            self._dialog = dialogs.make_dialog(self.window(), "Time plot", large)
            self._dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose, False)
            self._dialog.resize(_DIALOG_SIZE)
        self._dialog.show()
        self._dialog.raise_()

    def _fill(self) -> None:
        history = self._history
        if history.probes:  # so that nothing jumps while the next place is read
            bands = history.band_names
            formulas = {name: name for name in self._choices.indexes}
            if len(bands) > 1:
                formulas |= {indexes.quote_band(name): name for name in bands}
            formulas |= {one: one for one in (self._display.shown.style.index, history.formula) if one not in formulas}
            self.choice.clear()
            self.choice.addItem(_BANDS if len(bands) > 1 else "Through time", "")
            if len(bands) > 1:
                self.choice.addItem(_SPECTRUM)
            for formula in filter(None, formulas):
                self.choice.addItem(formulas[formula], formula)
        self._show()

    def _pick(self, at: int) -> None:
        formula = self.choice.itemData(at)
        self._wants_spectrum = formula is None
        if formula is None or formula == self._history.formula:
            self._show()
        else:
            self._history.plot_formula(formula)

    def _show(self) -> None:
        history = self._history
        self.spectrum.show_data(history.make_spectrum())
        self.through_time.show_data(history.make_time_plot())
        self._place.setText(history.describe_place())
        self.values.setText("" if history.is_series else history.describe_pair())
        if history.place and not history.probes and self.choice.count():
            return
        has_spectrum = bool(self.spectrum.lines)
        in_time = history.is_series and not (self._wants_spectrum and has_spectrum)
        self.choice.setCurrentIndex(
            self.choice.findData(history.formula) if in_time else self.choice.findText(_SPECTRUM)
        )
        for widget in self._heading:
            widget.setVisible(history.is_series)
        self.values.setVisible(bool(self.values.text()))
        self.through_time.setVisible(in_time)
        self.spectrum.setVisible(has_spectrum and not in_time)

    def _ask_picture(self) -> None:
        plot = self.spectrum if self.through_time.isHidden() else self.through_time
        image = plot.render_image(self._history.describe_place(), _SAVED_SIZE, _SAVED_DENSITY)
        dialogs.ask_save(self, "Save the plot", "PNG (*.png)", "time plot.png", partial(painting.save_image, image))

    def _ask_values(self) -> None:
        rows = self._history.tabulate()

        def save(path: Path) -> None:
            with files.replacing(path) as draft:
                write_csv(draft, rows)

        dialogs.ask_save(self, "Save the values", "CSV (*.csv)", "time plot.csv", save)
