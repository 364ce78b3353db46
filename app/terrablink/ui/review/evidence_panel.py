"""The evidence for the selected cue, or for any clicked pixel."""

from collections.abc import Mapping

import numpy as np
from PySide6.QtCore import QRectF, QSize, Qt, QTimer
from PySide6.QtGui import QAction, QFocusEvent, QHideEvent, QIcon, QKeyEvent, QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import QListView, QListWidget, QListWidgetItem, QPlainTextEdit, QVBoxLayout, QWidget

from terrablink.arrays import Array
from terrablink.imagery import positions
from terrablink.imagery.grid import Grid
from terrablink.progress import Progress
from terrablink.project import Cue, Project
from terrablink.ui.models.session import Session
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.review.cue_chips import paint_cue_chips
from terrablink.ui.widgets import controls, painting, theme
from terrablink.ui.widgets.plots import Plot, PlotLine
from terrablink.ui.widgets.text_entry import ShortcutBlocker, is_finish_key, release_keyboard
from terrablink.ui.workers import Worker
from terrablink.units import format_area
from terrablink.view.pixel_probe import Probe, probe_date

_BAND_COLOURS = {"blue": "#5aa0ff", "green": "#5fd068", "red": "#ff6b6b", "nir": "#c792ff", "swir1": "#ffb020"}
_CHIP_PX = 104
_STRIP_PX = 56
_MIN_STRIP_SPAN_PX = 31
_CUE_WIDTHS_IN_STRIP = 2.5
_MAX_STRIP_SURROUNDINGS_PX = 64
_MAX_PLOTTED_BANDS = 4
_MAX_FIELDS, _MAX_FIELD_LETTERS = 40, 200
_HINT = (
    "Press Down for the first cue. Then I if it matters, or X to ignore its kind.\n\n"
    "Click any pixel to see it through time."
)
_OBJECTS_HINT = "Press Down for the next object that waits, or click an outline."
_MANY_HINT = "I, X, G, L or a group's number acts on them all, as one step. Esc lets them go."
_INDEX_COLOUR = "#7be35b"


class EvidencePanel(QWidget):
    """The chips, reasons and note of a cue, and the strip of dates, spectrum and time series at its pixel."""

    def __init__(self, session: Session, viewport: Viewport, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._session = session
        self._viewport = viewport
        self._display = viewport.display
        self._pixel: Array | None = None
        self._probes: list[Probe] = []
        self._read_for: object = None
        self._shown_for: object = None
        self._plotted: tuple[int, int] | None = None
        self.title = controls.make_label(role="title", wrap=True)
        self.facts = controls.make_label(role="quiet", wrap=True)
        self.facts.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.facts.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.confirm = controls.make_action_button(actions["confirm"], "Confirm (Enter)")
        self._chips = _SelectedChips(session)
        self.why = controls.make_label(wrap=True)
        self.fields = controls.make_label(wrap=True)
        self.fields.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.fields.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.note = NoteBox(session)
        self._keys = controls.make_label(role="quiet", wrap=True)
        self.strip = strip = controls.configure(
            QListWidget(), flow=QListView.Flow.LeftToRight, iconSize=QSize(_STRIP_PX, _STRIP_PX)
        )
        strip.setViewMode(QListView.ViewMode.IconMode)
        strip.setWrapping(False)
        strip.setMovement(QListView.Movement.Static)
        strip.setFixedHeight(_STRIP_PX + 34)
        strip.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        strip.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        strip.setSelectionMode(QListView.SelectionMode.NoSelection)
        strip.clicked.connect(lambda index: self._display.go_to(index.row()))
        self.spectrum = Plot("Spectrum:", 88)
        self.through_time = Plot("Through time:", 88)
        self._buttons = QWidget()
        names = "important", "ignore", "new_group", "later", "similar"
        buttons = [controls.make_tool_button(actions[name], with_text=name in names[:2]) for name in names]
        self._buttons.setLayout(controls.make_row(*buttons, None))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(8, 6, 8, 4)
        layout.setSpacing(5)
        of_cue = (self._chips, self._buttons, self._keys, self.fields, self.why, self.note)
        heading = controls.make_row(self.title, self.confirm)
        heading.setStretch(0, 1)
        layout.addLayout(heading)
        for widget in (self.facts, *of_cue, strip, self.spectrum, self.through_time):
            layout.addWidget(widget)
        layout.addStretch()
        self.worker = Worker(self)
        self.worker.failed.connect(viewport.failed)
        # Someone labelling quickly never sees the strip, so it is not read for them.
        self._pause = QTimer(self, interval=180, singleShot=True)
        self._pause.timeout.connect(self._read)
        session.changed.connect(self._show)
        session.picks.changed.connect(self._show)
        viewport.scene_loader.opened.connect(self._pause.start)
        self._display.crossed.connect(self.worker.cancel)
        self._display.changed.connect(self._follow_display)
        self._show()

    @property
    def busy(self) -> bool:
        return self._pause.isActive() or self.worker.busy

    def show_pixel(self, pixel: Array | None) -> None:
        """Show a (column, row), or with None return to the selected cue."""
        self._pixel = pixel
        self._read_for = None
        self.worker.cancel()
        self._show_probes([])
        self._pause.start()
        self._show()

    def _find_pixel(self) -> Array | None:
        cue = self._session.cue
        survey = self._display.survey
        if self._pixel is not None or not (cue and survey):
            return self._pixel
        pixel = np.array(survey.grid.to_pixel(cue.x, cue.y))
        return pixel if np.isfinite(pixel).all() else None

    def _show(self) -> None:
        project = self._session.project
        cue = self._session.cue
        survey = self._display.survey
        place = self._find_pixel()
        # A label changes both the list and the selection, and each asks for this.
        chosen = self._session.chosen if self._pixel is None else []
        state = (
            project and (project, project.version),
            cue,
            chosen,
            survey,
            self._session.several_sites,
            self._session.noun,
            str(self._pixel),
            self._viewport.has_imagery,
        )
        if state == self._shown_for:
            return
        self._shown_for = state
        self.note.follow()
        for part in (self._chips, self.why, self.note):
            part.setVisible(cue is not None and self._pixel is None)
        own_fields = project.fields([cue.id])[0] if project and cue and self._pixel is None else {}
        self.fields.setText(_format_fields(own_fields))
        self.fields.setVisible(bool(self.fields.text()))
        for widget in (self.strip, self.spectrum, self.through_time):
            widget.setVisible(place is not None and self._viewport.has_imagery)
        where = _position_text(survey.grid, place) if survey and place is not None else ""
        if project and cue and self._pixel is None:
            self._show_cue(project, cue, where)
        else:
            self.title.setText("Pixel" if where else f"No {self._session.noun} selected")
            self.facts.setText(where or (_OBJECTS_HINT if self._session.listing else _HINT))
        if chosen and self._session.picks:
            self.title.setText(f"{self._session.count_cues(chosen)} selected")
            self.facts.setText(_MANY_HINT)
        self._show_choices(chosen)

    def _show_choices(self, chosen: list[str]) -> None:
        """Show what the cues on show can be labelled as."""
        keys = [f"{number} {group.name[:18]}" for number, group in self._session.keys.groups.items()]
        self._keys.setText("   ".join(key.replace(" ", "\N{NO-BREAK SPACE}") for key in keys))
        self._keys.setVisible(bool(keys and chosen))
        self._buttons.setVisible(bool(chosen))
        predicted = self._session.predicted(chosen)
        self.confirm.setVisible(self._session.can_confirm(chosen))
        if predicted and self._session.picks:
            self.facts.setText(f"Perhaps all {predicted.name}. {_MANY_HINT}")

    def _show_cue(self, project: Project, cue: Cue, where: str) -> None:
        group, labelled, *_ = project.standing(cue.id)
        if group is None:
            self.title.setText("In no group yet")
        else:
            self.title.setText(group.name if labelled else f"Perhaps {group.name}")
        titles = {acquisition.id: acquisition.title for acquisition in project.site(cue.site).survey.acquisitions}
        before, after = (
            titles.get(one, f"{when:%Y-%m-%d}" if when else "?")
            for one, when in ((cue.before_frame, cue.before), (cue.after_frame, cue.after))
        )
        site = f"{cue.site}\n" if self._session.several_sites and cue.origin != "example" else ""
        self.facts.setText(f"{site}{before} → {after}\n{where} · {format_area(cue.area_m2, cue.area_px)}")
        self.why.setText("\n".join(f"• {reason}" for reason in project.why(cue.id)))
        self._chips.update()

    def _follow_display(self) -> None:
        if self._read_for not in (None, (self._display.shown.style, self._viewport.scene)):
            self._pause.start()
        self._plot()

    def _read(self) -> None:
        scene = self._viewport.scene
        place = self._find_pixel()
        style = self._display.shown.style
        if not (scene and self._viewport.has_imagery) or place is None:
            return
        self._read_for = (style, scene)
        textures = scene.textures
        middle, span_px = self._strip_square(place)

        def read(progress: Progress) -> list[Probe]:
            found = []
            for acquisition in textures.survey.acquisitions:
                progress("", 0)
                found.append(probe_date(textures, acquisition, style, place, middle, span_px))
            return found

        self.worker.start(read, self._show_probes)

    def _strip_square(self, place: Array) -> tuple[Array, int]:
        """The middle and the side of the ground in the strip's chips, which hold all of a cue."""
        session = self._session
        if not (session.project and session.selected and self._pixel is None):
            return place, _MIN_STRIP_SPAN_PX
        outline = session.outlines.of(session.project, session.selected)
        span_px = min(_CUE_WIDTHS_IN_STRIP * outline.extent_px, outline.extent_px + _MAX_STRIP_SURROUNDINGS_PX)
        return outline.centre, max(int(span_px), _MIN_STRIP_SPAN_PX)

    def _show_probes(self, probes: list[Probe]) -> None:
        self._probes = probes
        side = round(_STRIP_PX * self._viewport.density)
        self.strip.clear()
        for probe in probes:
            item = QListWidgetItem(
                QIcon(QPixmap.fromImage(painting.to_image(probe.chip).scaled(side, side))),
                probe.acquisition.title.partition(" (")[0][:10],
            )
            item.setToolTip(
                controls.escape_tooltip(probe.acquisition.title + ("" if probe.clear else " (masked here)"))
            )
            item.setForeground(theme.TEXT if probe.clear else theme.QUIET.darker(130))
            self.strip.addItem(item)
        if probes:
            self.strip.scrollToItem(
                self.strip.item(min(self._dates()[1], len(probes) - 1)), QListView.ScrollHint.PositionAtCenter
            )
        self._plotted = None
        self._plot()

    def _dates(self) -> tuple[int, int]:
        cue = self._session.cue
        return (cue and self._pixel is None and self._display.dates_of(cue)) or self._display.pair

    def _plot(self) -> None:
        probes = self._probes
        dates = self._dates()
        if self._plotted == dates:
            return
        self._plotted = dates
        pair = [probes[at] for at in dates if at < len(probes)]
        names = list(dict.fromkeys(name for probe in pair or probes for name in probe.values))
        self._plot_spectrum(pair, names)
        self._plot_through_time(_bands_to_plot(names), dates)

    def _plot_spectrum(self, pair: list[Probe], names: list[str]) -> None:
        lines = [
            PlotLine(title, colour, [names.index(name) for name in probe.values], list(probe.values.values()))
            for probe, title, colour in zip(
                pair, ("before", "after"), (theme.EARLIER.name(), theme.LATER.name()), strict=False
            )
        ]
        self.spectrum.plot(lines, list(enumerate(names)))

    def _plot_through_time(self, bands: list[str], dates: tuple[int, int]) -> None:
        probes = self._probes
        dated = all(probe.acquisition.when for probe in probes)
        times = [
            probe.acquisition.when.timestamp() if dated and probe.acquisition.when else at
            for at, probe in enumerate(probes)
        ]
        clear = [(time, probe) for time, probe in zip(times, probes, strict=True) if probe.clear]
        if index := next((name for probe in probes for name in probe.indexes), None):
            lines = [_build_line(index, _INDEX_COLOUR, [(time, probe.indexes) for time, probe in clear])]
        else:
            values = [(time, probe.values) for time, probe in clear]
            colour_of = dict(zip(bands, _BAND_COLOURS.values(), strict=False)) | _BAND_COLOURS
            lines = [_build_line(name, colour_of[name], values) for name in bands]
        ticks = [(times[at], probes[at].acquisition.title) for at in (0, -1) if probes]
        self.through_time.plot(lines, ticks, [times[at] for at in dates if at < len(times)])


class _SelectedChips(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.setFixedHeight(_CHIP_PX)
        self.setToolTip("Before and after")

    def paintEvent(self, event: QPaintEvent) -> None:
        if cue_id := self._session.selected:
            place = QRectF(self.width() / 2 - _CHIP_PX - 1, 0, 2 * _CHIP_PX + 2, _CHIP_PX)
            with QPainter(self) as painter:
                paint_cue_chips(painter, place, self._session, cue_id)


class NoteBox(QPlainTextEdit):
    """The note on the selected cue. It is saved after a pause in typing, and before anything else is done."""

    def __init__(self, session: Session) -> None:
        super().__init__(placeholderText="Note (Ctrl+E)", tabChangesFocus=True)
        self._session = session
        self._cue_id: str | None = None
        self.setFixedHeight(44)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        ShortcutBlocker(self, is_finish_key)
        self._pause = QTimer(self, interval=1200, singleShot=True)
        self._pause.timeout.connect(self.save)
        self.textChanged.connect(self._pause.start)
        session.about_to_act.connect(self.save)

    def follow(self) -> None:
        project = self._session.project
        cue_id = self._session.selected
        note = project.note_of(cue_id) if project and cue_id else ""
        if cue_id != self._cue_id or (
            note != self.toPlainText() and not self.document().isModified() and not self.hasFocus()
        ):
            self._cue_id = cue_id
            self.setPlainText(note)
            self.document().setModified(False)

    def save(self) -> None:
        if self.document().isModified() and (cue_id := self._cue_id):
            self.document().setModified(False)
            if not self._session.act(lambda project: project.note(cue_id, self.toPlainText().strip())):
                self.document().setModified(True)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self.save()
        super().focusOutEvent(event)

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            release_keyboard(self)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if is_finish_key(event):
            release_keyboard(self)
        else:
            super().keyPressEvent(event)


def _format_fields(fields: Mapping[str, object]) -> str:
    """A line for each that has a value."""
    lines = [" ".join(f"{name}: {value}".split()) for name, value in fields.items() if value not in (None, "")]
    shown = [
        line if len(line) <= _MAX_FIELD_LETTERS else f"{line[:_MAX_FIELD_LETTERS]}…" for line in lines[:_MAX_FIELDS]
    ]
    more = [f"and {len(lines) - _MAX_FIELDS:,} more, which exports have"] if len(lines) > _MAX_FIELDS else []
    return "\n".join([*shown, *more])


def _position_text(grid: Grid, pixel: Array) -> str:
    if grid.geod:
        return positions.format_position(*np.ravel(grid.to_lon_lat(*pixel)).tolist())
    return "{:.10g}, {:.10g}".format(*grid.to_xy(*pixel))


def _bands_to_plot(names: list[str]) -> list[str]:
    """Those of known colours, or else some from all over the spectrum."""
    known = [name for name in _BAND_COLOURS if name in names]
    spread = names[:: max(1, len(names) // _MAX_PLOTTED_BANDS)]
    return known[-_MAX_PLOTTED_BANDS:] or spread[:_MAX_PLOTTED_BANDS]


def _build_line(name: str, colour: str, readings: list[tuple[float, dict[str, float]]]) -> PlotLine:
    points = [(time, values[name]) for time, values in readings if name in values]
    return PlotLine(name, colour, [time for time, _ in points], [value for _, value in points])
