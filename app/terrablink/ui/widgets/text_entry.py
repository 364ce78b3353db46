"""Boxes for typing in a window whose plain keys are all actions."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QHideEvent, QKeyEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from terrablink.errors import Error

_FINISH_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Escape)
_QUEUE_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down)


def is_finish_key(event: QKeyEvent) -> bool:
    return event.key() in _FINISH_KEYS and not event.modifiers() & Qt.KeyboardModifier.ShiftModifier


def release_keyboard(box: QWidget) -> None:
    """Give the keyboard to the window. Left to itself, Qt would pass it on to the next box."""
    if box.hasFocus():
        box.window().setFocus()


class ShortcutBlocker(QObject):
    """Keeps keys from the window's actions. An override of `event` would crash PySide on any exception within it."""

    def __init__(self, box: QObject, wanted: Callable[[QKeyEvent], bool]) -> None:
        super().__init__(box)
        self._wanted = wanted
        box.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        claimed = event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent) and self._wanted(event)
        if claimed:
            event.accept()
        return claimed


def _is_leaving_key(event: QKeyEvent) -> bool:
    return event.key() in (*_FINISH_KEYS, *_QUEUE_KEYS)


class AmountBox(QLineEdit):
    """A number, of which 0 means no limit. Enter, Up or Down takes it and Esc drops it; each frees the keyboard."""

    entered = Signal(float)
    refused = Signal(str)

    def __init__(self, empty_text: str, tooltip: str, read: Callable[[str], float]) -> None:
        """`read` raises `Error` for what it cannot read."""
        super().__init__(placeholderText=empty_text)
        self.setToolTip(tooltip)
        self._read = read
        self._amount = 0.0
        self._text = ""
        ShortcutBlocker(self, _is_leaving_key)
        self.editingFinished.connect(self._commit)

    def show_amount(self, amount: float, unit: str = "") -> None:
        """An amount that was typed stays in the words in which it was typed."""
        if amount != self._amount:
            self._amount = amount
            self._text = f"{amount:,.10g} {unit}".strip() if amount else ""
            self.setText(self._text)

    def _commit(self) -> None:
        text = self.text().strip()
        if text == self._text:
            return
        try:
            self._amount = 0.0 if text.casefold() in ("", "any", self.placeholderText()) else self._read(text)
        except Error as error:
            self.setText(self._text)
            self.refused.emit(str(error))
            return
        self._text = text if self._amount else ""
        self.setText(self._text)
        self.entered.emit(self._amount)

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            release_keyboard(self)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.setText(self._text)
        if _is_leaving_key(event):
            self._commit()
            release_keyboard(self)
        else:
            super().keyPressEvent(event)
