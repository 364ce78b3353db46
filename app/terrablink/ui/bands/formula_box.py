"""The box in which a band formula is typed."""

from collections.abc import Callable

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QHideEvent, QKeyEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from terrablink.errors import Error
from terrablink.imagery import formula, indexes
from terrablink.imagery.indexes import INDEXES
from terrablink.ui.bands.choices import BandChoices
from terrablink.ui.widgets import controls
from terrablink.ui.widgets.text_entry import ShortcutBlocker, is_finish_key, release_keyboard

_FORMULA_TIP = (
    "Bands by name or as b1, b2…, indexes by name, numbers, + - * / ^ < >, brackets, and the functions "
    + ", ".join(formula.FUNCTIONS)
)
_TYPING_PAUSE_MS = 400


class FormulaBox(QWidget):
    """A line for a formula, which is checked at every key and shown after a pause. Enter and Esc free the keyboard."""

    closed = Signal()

    def __init__(self, choices: BandChoices) -> None:
        super().__init__()
        self._choices = choices
        self._on_view = ""
        self.is_open = False
        """A formula is being typed, so the box stays, whatever the text so far may be."""
        self.line = _FinishingLine(self._finish)
        self.line.setPlaceholderText("(nir - red) / (nir + red)")
        self.line.setToolTip(controls.escape_tooltip(_FORMULA_TIP))
        self.line.textEdited.connect(self._check)
        self.problem = controls.make_label(role="problem", wrap=True)
        self.meaning = controls.make_label(role="quiet", wrap=True)
        self.setLayout(controls.make_column(self.line, self.problem, self.meaning))
        self.say("")
        self._pause = QTimer(self, interval=_TYPING_PAUSE_MS, singleShot=True)
        self._pause.timeout.connect(self._apply)
        choices.changed.connect(self._explain)

    @property
    def busy(self) -> bool:
        return self._pause.isActive()

    def follow(self, index: str) -> None:
        """Show the formula of an index that was chosen elsewhere."""
        if index != self._on_view:
            self.is_open = False
            self._on_view = index
            self._restore()

    def say(self, text: str, *, is_problem: bool = False) -> None:
        for label, shown in ((self.problem, is_problem), (self.meaning, not is_problem)):
            label.setText(text if shown else "")
            label.setVisible(bool(label.text()))

    def _restore(self) -> None:
        index = INDEXES.get(self._on_view)
        self.line.setText(index.formula if index else self._on_view)
        self.line.setCursorPosition(0)
        self._pause.stop()
        self._explain()

    def _check(self) -> None:
        self._explain()
        if self.line.text().strip() and not self.problem.text():
            self._pause.start()
        else:
            self._pause.stop()

    def _explain(self) -> None:
        text = self.line.text().strip()
        try:
            self.say(self._choices.explain(text) if text and self._choices.kinds else "")
        except Error as error:
            self.say(str(error), is_problem=True)

    def _apply(self) -> None:
        self._pause.stop()
        self.is_open = True
        self._on_view = indexes.name_formula(self.line.text())
        self._choices.choose(self._on_view)

    def _finish(self, *, keep: bool) -> None:
        if not keep:
            self._restore()
        elif self.busy:
            self._apply()
        if not (keep and self.problem.text()):
            release_keyboard(self.line)
            self.is_open = False
            self.closed.emit()


class _FinishingLine(QLineEdit):
    def __init__(self, finish: Callable[..., None]) -> None:
        super().__init__()
        self._finish = finish
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        ShortcutBlocker(self, is_finish_key)

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            release_keyboard(self)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if is_finish_key(event):
            self._finish(keep=event.key() != Qt.Key.Key_Escape)
        else:
            super().keyPressEvent(event)
