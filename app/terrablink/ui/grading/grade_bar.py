"""The bar above the view that counts the analyst's own features by grade."""

import html
from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QCheckBox, QWidget

from terrablink.project import GradeCount, Grading
from terrablink.ui.models.group_keys import GroupKeys
from terrablink.ui.models.session import Session
from terrablink.ui.widgets import controls
from terrablink.ui.widgets.theme import QUIET
from terrablink.units import format_count

_BUTTONS = {"grade_sample": "Grade a sample", "accept_confident": "Accept sure…", "accept_grades": "Accept all…"}
_FIRST_STEP = "Grade a sample, and the rest are predicted. G makes a grade, and its number key gives it again."
_SPACE = "\N{NO-BREAK SPACE}"


class GradeBar(QWidget):
    def __init__(self, session: Session, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._session = session
        self.alone = controls.configure(QCheckBox("Only these"), focusPolicy=Qt.FocusPolicy.NoFocus)
        self.alone.setToolTip("Keep the detector's cues out of the queue and the view")
        self.alone.clicked.connect(lambda checked: session.set_filter(imported=checked))
        self.counts = controls.make_label(wrap=True)
        self.counts.setTextFormat(Qt.TextFormat.RichText)
        self.counts.setToolTip("Each grade's key and name, how many features have it, and how many more are predicted")
        self.left = controls.make_label(role="quiet", wrap=True)
        self._buttons = QWidget()
        self._buttons.setLayout(controls.make_action_row(actions, _BUTTONS))
        below = controls.make_row(self.left, self.alone, self._buttons)
        below.setStretch(0, 1)
        below.setSpacing(8)
        layout = controls.make_column(self.counts, below)
        layout.setContentsMargins(10, 4, 6, 4)
        layout.setSpacing(0)
        self.setLayout(layout)
        self.hide()

    def show_state(self, state: Grading | None) -> None:
        self.setVisible(state is not None)
        if state is None:
            return
        keys = self._session.keys
        self.alone.setChecked(self._session.filter.imported)
        grades = sorted(state.counts, key=lambda count: keys.number_of(count.group) or len(keys.groups) + 1)
        self.counts.setText(f" {3 * _SPACE}".join(_format_grade(count, keys) for count in grades) or _FIRST_STEP)
        graded = sum(count.graded for count in grades)
        rest = {"left": len(state.waiting), "set aside": state.set_aside, "not seen": state.unseen}
        parts = [f"{count:,} {what}" for what, count in rest.items() if count]
        self.left.setText(" · ".join([f"{graded:,} of {format_count(state.total, 'feature')} graded", *parts]))
        self._buttons.setVisible(bool(state.waiting))


def _format_grade(count: GradeCount, keys: GroupKeys) -> str:
    """As markup, which no line breaks."""
    name = html.escape(f"{keys.number_of(count.group) or ''} {count.group.name}".strip()).replace(" ", _SPACE)
    more = f'{_SPACE}<font color="{QUIET.name()}">+{count.predicted:,}?</font>' if count.predicted else ""
    return f'<font color="{count.group.colour}">{name}</font>{_SPACE}<b>{count.graded:,}</b>{more}'
