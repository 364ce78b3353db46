"""Labelling from the keyboard. It acts on what the evidence panel shows: many selected cues, or one."""

import numpy as np
from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from terrablink.arrays import Array
from terrablink.imagery import positions
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.models.session import SLOW, cue_count_text
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.review.evidence_panel import EvidencePanel
from terrablink.ui.review.group_menus import GroupMenus
from terrablink.ui.widgets import dialogs
from terrablink.ui.workers import timer

_PIXEL_SHOWING = "A pixel is showing, so nothing was labelled. Esc leaves it, and P marks a change."


class Labeller:
    def __init__(self, canvas: Canvas, group_menus: GroupMenus) -> None:
        self._canvas = canvas
        self._session = canvas.session
        self._group_menus = group_menus
        canvas.lassoed.connect(self._pick_lassoed)

    def label(self, group: str, interest: str | None = None) -> None:
        if ids := self._subjects():
            self._session.label(ids, group, interest)

    def into_group(self, number: int) -> None:
        if group := self._session.keys.groups.get(number):
            self.label(group.name)
        else:
            self._session.announced.emit(f"There is no group {number}. G starts one.")

    def confirm(self) -> None:
        session = self._session
        if not (ids := self._subjects()):
            return
        if group := session.predicted(ids):
            session.label(ids, group.name)
        elif len(ids) > 1:
            session.announced.emit("These cues do not share a prediction. Press a group's number, or G for a new one.")
        else:
            session.announced.emit("This cue has no prediction to confirm. Press a group's number, or G for a new one.")

    def new_group(self) -> None:
        if ids := self._subjects():
            self._group_menus.new_group(ids)

    def later(self) -> None:
        if ids := self._subjects():
            self._session.later(ids)

    def unlabel(self) -> None:
        if ids := self._subjects():
            self._group_menus.assign(ids, None)

    def show_confident(self) -> None:
        session = self._session
        shown = session.project.standing(session.selected).group if session.project and session.selected else None
        self._group_menus.show_confident(shown or session.last_group)

    def _subjects(self) -> list[str]:
        """If there are none, it says why."""
        session = self._session
        if self._canvas.pin is not None:
            session.announced.emit(_PIXEL_SHOWING)
            return []
        ids = session.chosen
        if not ids and session.step(1):
            session.announced.emit("Nothing was selected, so nothing was labelled. This is the first cue.")
        return ids

    def _pick_lassoed(self, ids: list[str]) -> None:
        session = self._session
        listed = session.listed.only(ids) if session.listed else ()
        if listed:
            session.pick([*session.picks, *listed])
            session.announced.emit(f"{cue_count_text(len(session.picks))} selected")
        else:
            session.announced.emit("No outlined cue of the queue lies within the lasso")


_SPAN_PX = 128


class Pin:
    def __init__(self, window: QWidget, canvas: Canvas, evidence: EvidencePanel) -> None:
        self._window = window
        self._canvas = canvas
        self._evidence = evidence
        canvas.pixel_clicked.connect(self.put)
        canvas.session.selection_changed.connect(self.remove)
        canvas.session.picks.changed.connect(self.remove)

    @property
    def placed(self) -> bool:
        return self._canvas.pin is not None

    def put(self, pixel: Array | None) -> None:
        survey = self._canvas.display.survey
        self._canvas.pin = pixel if pixel is not None and survey and survey.grid.holds(*pixel) else None
        self._canvas.update()
        self._evidence.show_pixel(self._canvas.pin)

    def remove(self) -> None:
        self.put(None)

    def ask_position(self) -> None:
        def go(text: str, _: str) -> None:
            if scene := self._canvas.viewport.scene:
                col, row = positions.locate(text, scene.terrain.grid)
                self._canvas.viewport.navigator.go_to(col, row, _SPAN_PX)
                self.put(np.array([col, row]))

        dialogs.ask_text(self._window, "Go to", "A position in degrees, DMS, UTM or MGRS:", go)


_STAY_MS = 3200


class Tour(QObject):
    changed = Signal()

    def __init__(self, viewport: Viewport) -> None:
        super().__init__(viewport)
        self._viewport = viewport
        self._session = viewport.session
        self._stay = timer(self, self._go_on, _STAY_MS)
        viewport.navigator.moved_by_hand.connect(self.stop)
        self._session.selection_changed.connect(self._restart_stay)

    @property
    def running(self) -> bool:
        return self._stay.isActive()

    def toggle(self) -> None:
        if self.running:
            self.stop()
            return
        self._stay.start()
        self.changed.emit()
        if self._session.position is None:
            self._session.step(1, SLOW)
        else:
            self._session.select(self._session.selected)

    def stop(self) -> None:
        if self.running:
            self._stay.stop()
            self.changed.emit()

    def _restart_stay(self) -> None:
        """A label in mid-tour moves on by itself, and the next cue still gets its full time."""
        if self.running:
            self._stay.start()

    def _go_on(self) -> None:
        if self._viewport.sharp and not self._session.step(1, SLOW):
            self.stop()
