"""A suggestion with a button that follows it. It blocks nothing."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from terrablink.ui.widgets import controls


class Hint(QWidget):
    followed = Signal()
    dismissed = Signal()

    def __init__(self, text: str, verb: str) -> None:
        super().__init__()
        self.message = controls.label(text, wrap=True)
        self.button = controls.button(verb, "", self.followed.emit)
        self.button.setProperty("role", "primary")
        layout = controls.row(self.button, controls.button("Not now", "Hide this hint", self.dismissed.emit))
        self.dismissed.connect(self.hide)
        layout.insertWidget(0, self.message, 1)
        layout.setContentsMargins(10, 4, 6, 4)
        self.setLayout(layout)
        self.hide()
