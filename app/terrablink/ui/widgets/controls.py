"""Small widgets that every panel uses, and the bars that show messages above the view."""

import html
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QAction, QColor, QIcon, QPixmap
from PySide6.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from terrablink.ui.widgets import theme

ModelIndex = QModelIndex | QPersistentModelIndex
Widget = TypeVar("Widget", bound=QWidget)

_MAX_LINES = 5


def configure(widget: Widget, **properties: object) -> Widget:
    """The widget with Qt properties set by name, inherited ones too."""
    for name, value in properties.items():
        if not widget.setProperty(name, value):
            raise AttributeError(f"{type(widget).__name__} has no property {name} that takes {value!r}")
    return widget


def make_swatch(colour: str) -> QIcon:
    pixmap = QPixmap(12, 12)
    pixmap.fill(QColor(colour))
    return QIcon(pixmap)


def escape_tooltip(text: str) -> str:
    """Keep a text from being read as markup, as Qt reads any tooltip that looks like it."""
    return f"<span>{html.escape(text)}</span>"


def escape_menu_text(text: str) -> str:
    return text.replace("&", "&&")


def make_label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    widget = QLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setText(text)
    widget.setProperty("role", role)
    widget.setWordWrap(wrap)
    if wrap:
        widget.setMinimumWidth(1)  # a long word must not widen its panel
    return widget


def make_button(text: str, tooltip: str, on_click: Callable[[], object]) -> QPushButton:
    widget = QPushButton(text)
    widget.setToolTip(tooltip)
    widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    widget.clicked.connect(lambda: on_click())
    return widget


def make_icon_button(icon: str, tooltip: str, on_click: Callable[[], object]) -> QToolButton:
    widget = configure(QToolButton(), icon=theme.make_icon(icon), toolTip=tooltip, focusPolicy=Qt.FocusPolicy.NoFocus)
    widget.clicked.connect(lambda: on_click())
    return widget


def make_check_box(text: str, tooltip: str, on_click: Callable[[bool], object]) -> QCheckBox:
    widget = configure(QCheckBox(text), toolTip=tooltip, focusPolicy=Qt.FocusPolicy.NoFocus)
    widget.clicked.connect(lambda: on_click(widget.isChecked()))
    return widget


def make_tool_button(action: QAction, *, with_text: bool = False) -> QToolButton:
    widget = QToolButton()
    widget.setDefaultAction(action)
    widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    widget.setToolButtonStyle(
        Qt.ToolButtonStyle.ToolButtonTextBesideIcon if with_text else Qt.ToolButtonStyle.ToolButtonIconOnly
    )
    return widget


def make_action_button(action: QAction, text: str) -> QPushButton:
    """A button that does what an action does, under a shorter name."""

    def follow() -> None:
        widget.setEnabled(action.isEnabled())
        widget.setChecked(action.isChecked())

    def press() -> None:
        action.trigger()
        follow()

    widget = make_button(text, action.toolTip(), press)
    widget.setCheckable(action.isCheckable())
    widget.setProperty("role", "compact")
    action.changed.connect(follow)
    return widget


def make_action_row(actions: Mapping[str, QAction], texts: Mapping[str, str]) -> QBoxLayout:
    """`texts` has the text of a button for each action's name."""
    return make_row(*(make_action_button(actions[name], text) for name, text in texts.items()))


def make_combo_box(tooltip: str, on_pick: Callable[[int], object], letters: int = 8) -> QComboBox:
    """A combo box that never takes the keyboard, which belongs to the review."""
    widget = QComboBox()
    widget.setToolTip(tooltip)
    widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    widget.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    widget.setMinimumContentsLength(letters)
    widget.activated.connect(on_pick)
    return widget


def make_spacer() -> QWidget:
    """It takes up the slack where a layout's own stretch cannot be had, as in a toolbar."""
    spacer = QWidget()
    spacer.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
    return spacer


def make_column(*parts: QWidget | QLayout) -> QBoxLayout:
    layout = QVBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for part in parts:
        if isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(part)
    return layout


def make_row(*widgets: QWidget | None) -> QBoxLayout:
    """Lay widgets side by side. None takes up the slack."""
    layout = QHBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        if widget is None:
            layout.addStretch()
        else:
            layout.addWidget(widget)
    return layout


class Banner(QWidget):
    """A message that stays until it is dismissed, and blocks nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.message = make_label(role="problem", wrap=True)
        layout = make_row(make_button("Dismiss", "Hide this message", self.hide))
        layout.insertWidget(0, self.message, 1)
        layout.setContentsMargins(10, 4, 6, 4)
        self.setLayout(layout)
        self.hide()

    def show_lines(self, lines: Sequence[str]) -> None:
        """No lines hide the banner. Many would crowd the view out, so the later ones go in the tooltip."""
        shown = list(lines[:_MAX_LINES])
        if rest := lines[_MAX_LINES:]:
            shown.append(f"Point here for {len(rest):,} more.")
        self.message.setText("\n".join(shown))
        self.message.setToolTip("<br>".join(map(escape_tooltip, rest)))
        self.setVisible(bool(lines))


class HintBar(QWidget):
    """A suggestion with a button that follows it. It blocks nothing."""

    followed = Signal()
    dismissed = Signal()

    def __init__(self, text: str, verb: str) -> None:
        super().__init__()
        self.message = make_label(text, wrap=True)
        self.button = make_button(verb, "", self.followed.emit)
        self.button.setProperty("role", "primary")
        layout = make_row(self.button, make_button("Not now", "Hide this hint", self.dismissed.emit))
        self.dismissed.connect(self.hide)
        layout.insertWidget(0, self.message, 1)
        layout.setContentsMargins(10, 4, 6, 4)
        self.setLayout(layout)
        self.hide()
