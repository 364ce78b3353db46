"""Three hints on the coast sample: play the dates, go to a cue, and ignore a cloud shadow."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from terrablink.errors import Error
from terrablink.project import Effect, home
from terrablink.samples import COAST_SHADOW_XY
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.widgets import controls

_STEPS = ("play", "cue", "shadow")
_DISMISSED = "dismissed"
_SHADOW_REACH_PX = 8
_MANY_SUNK = 50  # the sample has no kind of change as common as this but its shadows
_HEIGHT_PX = 40


class Hint(NamedTuple):
    text: str
    verb: str = ""
    follow: Callable[[], object] | None = None


class HintsBar(QWidget):
    """Shows the first hint that this user has not followed, by key or by its button. Each is done for good."""

    def __init__(self, viewport: Viewport, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._session, self._display = viewport.session, viewport.display
        self._actions = actions
        self._done = set(home.preferences().hints_done)
        self._on_sample = False
        self._outcome = ""
        """What ignoring the shadow did, while the sample stays open."""
        self.number = controls.make_label(role="step")
        self.message = controls.make_label(wrap=True)
        self.button = controls.make_button("", "", self._follow_hint)
        self.button.setProperty("role", "primary")
        self.other_sample = controls.make_action_button(actions["sample_logging"], "Logging sample")
        self.close_button = controls.make_icon_button("close", "Hide the hints", lambda: self._finish(_DISMISSED))
        layout = controls.make_row(self.number, self.message, self.button, self.other_sample, self.close_button)
        layout.setStretch(1, 1)
        layout.setSpacing(10)
        layout.setContentsMargins(12, 0, 6, 0)
        self.setLayout(layout)
        self.setFixedHeight(_HEIGHT_PX)
        self.hide()

        self._display.changed.connect(self._notice_playback)
        self._session.selection_changed.connect(self._notice_selection)
        self._session.labelled.connect(self._notice_label)

    def set_on_sample(self, on_sample: bool) -> None:
        """Say whether the coast sample is what has opened."""
        self._on_sample = on_sample
        self._outcome = ""
        self._refresh()

    @property
    def _is_active(self) -> bool:
        return self._on_sample and _DISMISSED not in self._done

    # What the user does

    def _notice_playback(self) -> None:
        if self._display.playing:
            self._finish("play")

    def _notice_selection(self) -> None:
        if self._session.selected:
            self._finish("cue")
        self._refresh()

    def _notice_label(self, ids: Sequence[str], effect: Effect) -> None:
        if not (self._is_active and self._session.project) or "shadow" in self._done:
            return
        group = self._session.project.standing(ids[0]).group
        if group and group.interest == "ignore" and (effect.moved_down >= _MANY_SUNK or self._find_shadow() in ids):
            self._outcome = "Shadows like it have sunk in the queue. None is deleted."
            self._finish(*_STEPS)

    def _finish(self, *steps: str) -> None:
        if self._is_active and not self._done.issuperset(steps):
            self._done.update(steps)
            with suppress(Error, OSError):  # the hints would only come again
                home.note_hints_done(steps)
            self._refresh()

    # What the bar says

    def _find_shadow(self) -> str | None:
        """The id of the cue on the sample's known shadow."""
        project, site = self._session.project, self._session.site
        if not (project and site and (cues := project.all_cues())):
            return None
        away_px = np.hypot(*(cues.pixels - ~site.survey.grid.transform @ COAST_SHADOW_XY).T)
        return cues[int(np.argmin(away_px))] if away_px.min() <= _SHADOW_REACH_PX else None

    def _choose_hint(self) -> tuple[int, Hint]:
        """With its number, which is 0 once none is left."""
        project = self._session.project
        if "play" not in self._done:
            return 1, Hint("Press Space to play the three dates.", "Play", self._actions["play"].trigger)
        if not project:
            return 2, Hint("Finding the changes…")
        if "cue" not in self._done:
            return 2, Hint("Press Down to fly to the most unusual change.", "Go", self._actions["next_cue"].trigger)
        shadow = None if "shadow" in self._done else self._find_shadow()
        if shadow is None or project.standing(shadow).labelled:
            return 0, Hint(self._outcome or "The coast is real. Its later dates and its relief are simulated.")
        if self._session.selected != shadow:
            return 3, Hint("Many cues are only cloud shadows.", "Show me one", lambda: self._session.select(shadow))
        return 3, Hint("Press X to ignore this shadow, and watch the queue.", "Ignore", self._actions["ignore"].trigger)

    def _follow_hint(self) -> None:
        if follow := self._choose_hint()[1].follow:
            follow()

    def _refresh(self) -> None:
        self.setVisible(self._is_active)
        if not self._is_active:
            return
        number, hint = self._choose_hint()
        self.number.setText(f"{number} of {len(_STEPS)}")
        self.number.setVisible(bool(number))
        self.message.setText(hint.text)
        self.button.setText(hint.verb)
        self.button.setVisible(bool(hint.verb))
