"""Small widgets that every panel uses."""

import html
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction, QColor, QIcon, QPixmap
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

Widget = TypeVar("Widget", bound=QWidget)


def configure(widget: Widget, **properties: object) -> Widget:
    """The widget with Qt properties set by name, inherited ones too."""
    for name, value in properties.items():
        if not widget.setProperty(name, value):
            raise AttributeError(f"{type(widget).__name__} has no property {name} that takes {value!r}")
    return widget


def swatch(colour: str) -> QIcon:
    pixmap = QPixmap(12, 12)
    pixmap.fill(QColor(colour))
    return QIcon(pixmap)


def tip(text: str) -> str:
    """Tooltips take anything that looks like markup for markup."""
    return f"<span>{html.escape(text)}</span>"


def menu_text(text: str) -> str:
    return text.replace("&", "&&")


def label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    made = QLabel()
    made.setTextFormat(Qt.TextFormat.PlainText)
    made.setText(text)
    made.setProperty("role", role)
    made.setWordWrap(wrap)
    if wrap:
        made.setMinimumWidth(1)  # a long word must not widen its panel
    return made


def button(text: str, tooltip: str, on_click: Callable[[], object]) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tooltip)
    made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    made.clicked.connect(lambda: on_click())
    return made


def tool_button(action: QAction, *, with_text: bool = False) -> QToolButton:
    made = QToolButton()
    made.setDefaultAction(action)
    made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    made.setToolButtonStyle(
        Qt.ToolButtonStyle.ToolButtonTextBesideIcon if with_text else Qt.ToolButtonStyle.ToolButtonIconOnly
    )
    return made


def action_button(action: QAction, text: str) -> QPushButton:
    """One that does what an action does, under a shorter name."""

    def follow() -> None:
        made.setEnabled(action.isEnabled())
        made.setChecked(action.isChecked())

    def press() -> None:
        action.trigger()
        follow()

    made = button(text, action.toolTip(), press)
    made.setCheckable(action.isCheckable())
    made.setProperty("role", "compact")
    action.changed.connect(follow)
    return made


def action_row(actions: Mapping[str, QAction], texts: Mapping[str, str]) -> QBoxLayout:
    """`texts` has the text of a button for each action's name."""
    return row(*(action_button(actions[name], text) for name, text in texts.items()))


def choice(tooltip: str, on_pick: Callable[[int], object], letters: int = 8) -> QComboBox:
    """It never takes the keyboard, which belongs to the review."""
    made = QComboBox()
    made.setToolTip(tooltip)
    made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    made.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    made.setMinimumContentsLength(letters)
    made.activated.connect(on_pick)
    return made


def column(*parts: QWidget | QLayout) -> QBoxLayout:
    layout = QVBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for part in parts:
        if isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(part)
    return layout


def row(*widgets: QWidget | None) -> QBoxLayout:
    """Side by side; None takes up the slack."""
    layout = QHBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        if widget is None:
            layout.addStretch()
        else:
            layout.addWidget(widget)
    return layout


_MAX_LINES = 5


class Banner(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.message = label(role="problem", wrap=True)
        layout = row(button("Dismiss", "Hide this message", self.hide))
        layout.insertWidget(0, self.message, 1)
        layout.setContentsMargins(10, 4, 6, 4)
        self.setLayout(layout)
        self.hide()

    def show_lines(self, lines: Sequence[str]) -> None:
        """No lines hide it. Many would crowd the view out, so the later ones wait in the tooltip."""
        shown = list(lines[:_MAX_LINES])
        if rest := lines[_MAX_LINES:]:
            shown.append(f"Point here for {len(rest):,} more.")
        self.message.setText("\n".join(shown))
        self.message.setToolTip("<br>".join(map(tip, rest)))
        self.setVisible(bool(lines))


class HintBar(QWidget):
    followed = Signal()
    dismissed = Signal()

    def __init__(self, text: str, verb: str) -> None:
        super().__init__()
        self.message = label(text, wrap=True)
        self.button = button(verb, "", self.followed.emit)
        self.button.setProperty("role", "primary")
        layout = row(self.button, button("Not now", "Hide this hint", self.dismissed.emit))
        self.dismissed.connect(self.hide)
        layout.insertWidget(0, self.message, 1)
        layout.setContentsMargins(10, 4, 6, 4)
        self.setLayout(layout)
        self.hide()
