"""One place through all the dates, as a model: its chips, its spectrum, its time plot, and their values as a table."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from terrablink.arrays import Array
from terrablink.imagery import positions
from terrablink.imagery.grid import Box, Grid
from terrablink.progress import Progress
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.widgets import axes, theme
from terrablink.ui.widgets.plots import PlotData, PlotLine
from terrablink.ui.workers import Worker
from terrablink.view.pixel_probe import Probe, format_value, paint_chip, probe_pixel

_BAND_COLOURS = {"blue": "#5aa0ff", "green": "#5fd068", "red": "#ff6b6b", "nir": "#c792ff", "swir1": "#ffb020"}
_MAX_PLOTTED_BANDS = 4
_MIN_SERIES_DATES = 3
_READING_PAUSE_MS = 180  # someone labelling quickly never sees the plots, so they are not read for them


class PlottedPixel(NamedTuple):
    """A (column, row), and the squares of ground round it that are pictured."""

    pixel: tuple[float, float]
    strip_square: Box | None
    """On every date."""
    dates: tuple[int, int] | None = None
    """Before and after a cue. None follows the dates on view."""
    pair: Sequence[tuple[int, Box]] = ()
    """The date and the square of each of a cue's two chips."""


class PixelHistory(QObject):
    """Reads a place on every date, in the view's style, whenever either changes."""

    read = Signal()
    """There are new probes and chips, or none."""
    pair_read = Signal()
    """There are new `pair_chips`, which come first."""
    changed = Signal()
    """After `read`, and when other dates are marked."""

    def __init__(self, viewport: Viewport) -> None:
        super().__init__(viewport)
        self._viewport = viewport
        self._display = viewport.display
        self.place: PlottedPixel | None = None
        self.probes: list[Probe] = []
        self.chips: list[Array] = []
        self.pair_chips: list[Array] = []
        self.formula = ""
        """What the probes hold beside the bands, and the time plot shows: an index or a formula, if any."""
        self.dates = 0, 0
        self._wanted_formula = self._index_on_view = ""
        self._read_for: object = None
        self.worker = Worker(self)
        self.worker.failed.connect(viewport.failed)
        self._pause = QTimer(self, interval=_READING_PAUSE_MS, singleShot=True)
        self._pause.timeout.connect(self._read)
        viewport.scene_loader.opened.connect(self._pause.start)
        self._display.crossed.connect(self.worker.cancel)
        self._display.changed.connect(self._follow_display)

    @property
    def busy(self) -> bool:
        return self._pause.isActive() or self.worker.busy

    @property
    def is_series(self) -> bool:
        return len(self.probes) >= _MIN_SERIES_DATES

    def go_to(self, place: PlottedPixel | None) -> None:
        if place != self.place:
            self.place = place
            self._read_for = None
            self.worker.cancel()
            self._take_pair([])
            self._take(("", [], []))
            self._pause.start()

    def plot_formula(self, formula: str) -> None:
        """An empty one plots the bands. It holds until the view shows another index."""
        self._wanted_formula = formula
        self._read()

    def _follow_display(self) -> None:
        style = self._display.shown.style
        if style.index != self._index_on_view:
            self._wanted_formula = self._index_on_view = style.index
        if self._read_for not in (None, (style, self._viewport.scene)):
            self._pause.start()
        if self.probes and self.dates != self._find_dates():
            self.dates = self._find_dates()
            self.changed.emit()

    def _find_dates(self) -> tuple[int, int]:
        return (self.place and self.place.dates) or self._display.pair

    def _read(self) -> None:
        scene, place, style = self._viewport.scene, self.place, self._display.shown.style
        if not (scene and place and self._viewport.has_imagery and self._viewport.survey is self._display.survey):
            return
        self._read_for = style, scene
        textures, formula = scene.textures, self._wanted_formula
        col, row = map(int, place.pixel)

        def read_pair(_: Progress) -> list[Array]:
            return [paint_chip(textures, textures.survey.acquisitions[at], style, square) for at, square in place.pair]

        def read(progress: Progress) -> tuple[str, list[Probe], list[Array]]:
            probes, chips = [], []
            for acquisition in textures.survey.acquisitions:
                progress("", 0)
                probes.append(probe_pixel(textures.reader, acquisition, formula, row, col))
                if place.strip_square:
                    chips.append(paint_chip(textures, acquisition, style, place.strip_square))
            return formula, probes, chips

        self.worker.start(read_pair, self._take_pair)
        self.worker.add(read, self._take)

    def _take_pair(self, chips: list[Array]) -> None:
        self.pair_chips = chips
        self.pair_read.emit()

    def _take(self, found: tuple[str, list[Probe], list[Array]]) -> None:
        self.formula, self.probes, self.chips = found
        self.dates = self._find_dates()
        self.read.emit()
        self.changed.emit()

    # What is made of the probes

    @property
    def band_names(self) -> list[str]:
        return list(dict.fromkeys(name for probe in self.probes for name in probe.values))

    @property
    def _is_dated(self) -> bool:
        """Each date has a time, and no two have the same."""
        return len({probe.acquisition.when for probe in self.probes} - {None}) == len(self.probes)

    @property
    def times(self) -> list[float]:
        """Each date's place on the time plot's axis."""
        whens = [probe.acquisition.when for probe in self.probes]
        return [axes.to_seconds(when) for when in whens if when] if self._is_dated else list(range(len(whens)))

    @property
    def _pair(self) -> list[Probe]:
        return [self.probes[at] for at in dict.fromkeys(self.dates) if 0 <= at < len(self.probes)]

    def make_spectrum(self) -> PlotData:
        """Of the marked dates. It has no lines if there is only one band."""
        names = list(dict.fromkeys(name for probe in self._pair for name in probe.values))
        lines = [
            PlotLine(
                probe.acquisition.title, colour.name(), list(map(names.index, probe.values)), [*probe.values.values()]
            )
            for probe, colour in zip(self._pair, (theme.EARLIER, theme.LATER), strict=False)
            if probe.values and len(names) > 1
        ]
        return PlotData(lines, list(enumerate(names)), x_names=dict(enumerate(names)))

    def make_time_plot(self) -> PlotData:
        """Only clear dates are joined. The others are gaps."""
        times, probes = self.times, self.probes
        clear = [(time, probe) for time, probe in zip(times, probes, strict=True) if probe.clear]
        if self.formula:
            readings = {self.formula: [(time, probe.formula_value) for time, probe in clear]}
            colours = {self.formula: theme.NEW.name()}
        else:
            bands = _choose_plotted_bands(self.band_names)
            readings = {name: [(time, probe.values.get(name, math.nan)) for time, probe in clear] for name in bands}
            colours = dict(zip(bands, cycle(_BAND_COLOURS.values()))) | _BAND_COLOURS
        lines = [_make_line(name, colours[name], points) for name, points in readings.items()]
        titles = {time: probe.acquisition.title for time, probe in zip(times, probes, strict=True)}
        return PlotData(
            [line for line in lines if line.x],
            ticks=() if self._is_dated else list(titles.items()),
            rules=[times[at] for at in self.dates if 0 <= at < len(times)],
            is_time=self._is_dated,
            x_names=titles,
            gaps=[time for time, probe in zip(times, probes, strict=True) if not probe.clear],
            gap_name="cloud or no data",
        )

    def describe_pair(self) -> str:
        """The index's values on the marked dates, or those of an only band."""
        if self.formula:
            name, values = self.formula, [probe.formula_value for probe in self._pair]
        elif len(names := self.band_names) == 1:
            name, values = names[0], [probe.values.get(names[0], math.nan) for probe in self._pair]
        else:
            return ""
        return f"{name}:  {' → '.join(map(format_value, values))}"

    def describe_place(self) -> str:
        survey = self._display.survey
        return _format_place(survey.grid, self.place.pixel) if survey and self.place else ""

    def tabulate(self) -> list[list[object]]:
        """A heading, and a row for each date with every band and the plotted formula."""
        bands = self.band_names
        has_formula = bool(self.formula) and self.formula not in bands
        rows: list[list[object]] = [["date", "clear", *bands, *([self.formula] if has_formula else [])]]
        for probe in self.probes:
            values = [probe.values.get(name, math.nan) for name in bands] + [probe.formula_value] * has_formula
            cells = ("" if math.isnan(value) else float(f"{value:.7g}") for value in values)
            rows.append([probe.acquisition.title, int(probe.clear), *cells])
        return rows


def _format_place(grid: Grid, pixel: tuple[float, float]) -> str:
    if grid.geod:
        lon, lat = map(float, grid.to_lon_lat(*pixel))
        return positions.format_position(lon, lat)
    return "{:.10g}, {:.10g}".format(*grid.to_xy(*pixel))


def _choose_plotted_bands(names: list[str]) -> list[str]:
    """Those of known colours, or else some from all over the spectrum."""
    known = [name for name in _BAND_COLOURS if name in names]
    spread = names[:: max(1, len(names) // _MAX_PLOTTED_BANDS)]
    return known[-_MAX_PLOTTED_BANDS:] or spread[:_MAX_PLOTTED_BANDS]


def _make_line(name: str, colour: str, points: list[tuple[float, float]]) -> PlotLine:
    known = [(time, value) for time, value in points if math.isfinite(value)]
    return PlotLine(name, colour, [time for time, _ in known], [value for _, value in known])
