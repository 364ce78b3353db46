"""The evidence for the selected cue, or for any clicked pixel."""

import html
from collections.abc import Mapping

import numpy as np
from PySide6.QtCore import QRectF, Qt, QTimer
from PySide6.QtGui import QAction, QFocusEvent, QHideEvent, QKeyEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QGridLayout, QPlainTextEdit, QVBoxLayout, QWidget

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.project import Cue, Project
from terrablink.ui.bands.choices import BandChoices
from terrablink.ui.bands.history_views import DateStrip, HistoryPlots
from terrablink.ui.bands.pixel_history import PixelHistory, PlottedPixel
from terrablink.ui.models.session import Session
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.review.cue_chips import locate_chips, paint_cue_chips
from terrablink.ui.widgets import controls
from terrablink.ui.widgets.text_entry import ShortcutBlocker, is_finish_key, release_keyboard
from terrablink.ui.widgets.theme import LINE, TEXT
from terrablink.units import format_area

_CHIP_PX = 140
_MIN_STRIP_SPAN_PX = 31
_CUE_WIDTHS_IN_STRIP = 2.5
_MAX_STRIP_SURROUNDINGS_PX = 64
_MAX_FIELDS, _MAX_FIELD_LETTERS = 40, 200
_MAX_GROUP_LETTERS = 18
_PIXEL_HINTS = {"Click": "See a pixel on every date"}
_CUE_HINTS = {"Down": "Go to the next cue", "I": "It matters", "X": "Ignore its kind", **_PIXEL_HINTS}
_OBJECT_HINTS = {"Down": "Go to the next object", "Enter": "Confirm it", "X": "Reject it", "Click": "Select an outline"}
_MANY_HINT = "I, X, G, L or a group's number acts on them all, as one step. Esc lets them go."


class EvidencePanel(QWidget):
    """The chips, reasons and note of a cue, and the strip of dates, spectrum and time series at its pixel."""

    def __init__(
        self, session: Session, viewport: Viewport, choices: BandChoices, actions: Mapping[str, QAction]
    ) -> None:
        super().__init__()
        self._session = session
        self._viewport = viewport
        self._display = viewport.display
        self._pixel: Array | None = None
        self._shown_for: object = None
        self.title = controls.make_label(role="title", wrap=True)
        self.facts = controls.make_label(role="quiet", wrap=True)
        self.facts.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.facts.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.confirm = controls.make_action_button(actions["confirm"], "Confirm (Enter)")
        self.history = PixelHistory(viewport)
        self._chips = _SelectedChips(session, self.history)
        self.why = controls.make_label(wrap=True)
        self.fields = controls.make_label(wrap=True)
        self.fields.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.fields.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.note = NoteBox(session)
        self._keys = controls.make_label(role="quiet", wrap=True)
        self._keys.setTextFormat(Qt.TextFormat.RichText)
        self._hints = [_KeyHints(hints) for hints in (_PIXEL_HINTS, _CUE_HINTS, _OBJECT_HINTS)]
        self.strip = DateStrip(self.history, self._display)
        self.plots = HistoryPlots(self.history, choices, self._display)
        self._buttons = QWidget()
        names = "important", "ignore", "new_group", "later", "similar"
        buttons = [controls.make_tool_button(actions[name], with_text=name in names[:2]) for name in names]
        button_row = controls.make_row(*buttons, None)
        button_row.setSpacing(1)
        self._buttons.setLayout(button_row)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(12, 10, 0, 6)
        layout.setSpacing(7)
        of_cue = (self._chips, self._buttons, self._keys, self.fields, self.why, self.note)
        heading = controls.make_row(self.title, self.confirm)
        heading.setStretch(0, 1)
        layout.addLayout(heading)
        for widget in (self.facts, *self._hints, *of_cue, self.strip, self.plots):
            layout.addWidget(widget)
        layout.addStretch(1)
        session.changed.connect(self._show)
        session.picks.changed.connect(self._show)
        viewport.scene_loader.opened.connect(self._show)
        self._show()

    @property
    def busy(self) -> bool:
        return self.history.busy

    def show_pixel(self, pixel: Array | None) -> None:
        """Show a (column, row), or with None return to the selected cue."""
        self._pixel = pixel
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
        self.history.go_to(None if place is None else self._frame(place))
        self.plots.setVisible(place is not None and self._viewport.has_imagery)
        self.strip.setVisible(
            bool(self.history.place and self.history.place.strip_square and self._viewport.has_imagery)
        )
        where = self.history.describe_place()
        if project and cue and self._pixel is None:
            self._show_cue(project, cue, where)
        else:
            self.title.setText("Pixel" if where else f"No {self._session.noun} selected")
            self.facts.setText(where)
        if chosen and self._session.picks:
            self.title.setText(f"{self._session.count_cues(chosen)} selected")
            self.facts.setText(_MANY_HINT)
        self.facts.setVisible(bool(self.facts.text()))
        self._show_hints()
        self._show_choices(chosen)

    def _show_hints(self) -> None:
        of_pixels, of_cues, of_objects = self._hints
        fitting = of_objects if self._session.listing else of_cues if self._session.project else of_pixels
        for hints in self._hints:
            hints.setVisible(hints is fitting and self.facts.isHidden())

    def _show_choices(self, chosen: list[str]) -> None:
        """Show what the cues on show can be labelled as."""
        keys = [_format_key(number, group.name) for number, group in self._session.keys.groups.items()]
        self._keys.setText("&nbsp;&nbsp; ".join(keys))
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

    def _frame(self, pixel: Array) -> PlottedPixel:
        """The strip's chips hold all of a cue. In a pair it has no strip, since its own chips show both dates."""
        project, cue = self._session.project, self._session.cue
        col, row = pixel.tolist()
        if not (project and cue and self._pixel is None):
            return PlottedPixel((col, row), _make_square(pixel, _MIN_STRIP_SPAN_PX))
        outline = self._session.outlines.of(project, cue.id)
        span_px = min(_CUE_WIDTHS_IN_STRIP * outline.extent_px, outline.extent_px + _MAX_STRIP_SURROUNDINGS_PX)
        in_strip = _make_square(outline.centre, max(span_px, _MIN_STRIP_SPAN_PX)) if self._display.count > 2 else None
        dates = self._display.dates_of(cue)
        return PlottedPixel((col, row), in_strip, dates, locate_chips(project, cue, outline) if dates else ())


def format_key_cap(number: int) -> str:
    """Rich text, in which a group's number looks like a key and not like a count."""
    return f'<span style="background-color:{LINE.name()}; color:{TEXT.name()}">&nbsp;&nbsp;{number}&nbsp;&nbsp;</span>'


def _format_key(number: int, group: str) -> str:
    return format_key_cap(number) + html.escape(f" {group[:_MAX_GROUP_LETTERS]}").replace(" ", "&nbsp;")


class _SelectedChips(QWidget):
    """The stored chips at once, and then the same ground in the view's colours."""

    def __init__(self, session: Session, history: PixelHistory) -> None:
        super().__init__()
        self._session = session
        self._history = history
        self.setFixedHeight(_CHIP_PX)
        self.setToolTip("Before and after")
        history.pair_read.connect(self.update)

    def paintEvent(self, event: QPaintEvent) -> None:
        if cue_id := self._session.selected:
            side = min(self.width() // 2 - 1, _CHIP_PX)
            with QPainter(self) as painter:
                place = QRectF(0, 0, 2 * side + 2, side)
                paint_cue_chips(painter, place, self._session, cue_id, pictures=self._history.pair_chips)


class _KeyHints(QWidget):
    """Keys beside what they do."""

    def __init__(self, hints: Mapping[str, str]) -> None:
        super().__init__()
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 8, 0, 0)
        layout.setSpacing(9)
        layout.setColumnStretch(1, 1)
        for row, (key, text) in enumerate(hints.items()):
            cap = controls.make_label(key, "key")
            cap.setAlignment(Qt.AlignmentFlag.AlignCenter)
            layout.addWidget(cap, row, 0)
            layout.addWidget(controls.make_label(text, "quiet", wrap=True), row, 1)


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


def _make_square(middle: Array, side_px: float) -> Box:
    col, row = map(int, middle)
    return Box.of_pixel(row, col).grow(int(side_px) // 2)


def _format_fields(fields: Mapping[str, object]) -> str:
    """A line for each that has a value."""
    lines = [" ".join(f"{name}: {value}".split()) for name, value in fields.items() if value not in (None, "")]
    shown = [
        line if len(line) <= _MAX_FIELD_LETTERS else f"{line[:_MAX_FIELD_LETTERS]}…" for line in lines[:_MAX_FIELDS]
    ]
    more = [f"and {len(lines) - _MAX_FIELDS:,} more, which exports have"] if len(lines) > _MAX_FIELDS else []
    return "\n".join([*shown, *more])
