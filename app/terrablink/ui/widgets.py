"""Small widgets that every panel uses. Whatever text they are given stays text."""

import html
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

import numpy as np
import qtawesome
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QAction, QColor, QIcon, QImage, QPainter, QPixmap
from PySide6.QtWidgets import QBoxLayout, QComboBox, QHBoxLayout, QLabel, QMessageBox, QPushButton, QToolButton, QWidget

from terrablink.arrays import Array

TEXT, QUIET, ACCENT = QColor("#d7dce2"), QColor("#8b949e"), QColor("#4aa8ff")
PANEL, RAISED, LINE = QColor("#15191e"), QColor("#232a33"), QColor("#2e3640")


Kind = TypeVar("Kind", bound=QWidget)


def configured(widget: Kind, **properties: object) -> Kind:
    """The widget with Qt properties set by name, inherited ones too."""
    for name, value in properties.items():
        if not widget.setProperty(name, value):
            raise AttributeError(f"{type(widget).__name__} has no property {name} that takes {value!r}")
    return widget


def icon(name: str) -> QIcon:
    """Drawn once. qtawesome's own icons run Python at every paint, and so wait on every busy thread."""
    live = qtawesome.icon(f"mdi6.{name}", color=TEXT, color_disabled=LINE.lighter(140), color_on=ACCENT)
    fixed, mode, state = QIcon(), QIcon.Mode, QIcon.State
    for look in ((mode.Normal, state.Off), (mode.Normal, state.On), (mode.Disabled, state.Off)):
        fixed.addPixmap(live.pixmap(40, 40, *look), *look)
    return fixed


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


def choice(tooltip: str, on_pick: Callable[[int], object], letters: int = 8) -> QComboBox:
    """It never takes the keyboard, which belongs to the review."""
    made = QComboBox()
    made.setToolTip(tooltip)
    made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    made.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    made.setMinimumContentsLength(letters)
    made.activated.connect(on_pick)
    return made


def row(*widgets: QWidget | None) -> QBoxLayout:
    """Side by side; None takes up the slack."""
    layout = QHBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addStretch() if widget is None else layout.addWidget(widget)
    return layout


def show_problem(parent: QWidget, text: str) -> None:
    box = QMessageBox(QMessageBox.Icon.Warning, "Terrablink", "", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(text)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.open()


def image_of(pixels: Array) -> QImage:
    """A copy of (rows, columns, 3 or 4) bytes."""
    pixels = np.ascontiguousarray(pixels)
    kind = QImage.Format.Format_RGB888 if pixels.shape[2] == 3 else QImage.Format.Format_RGBX8888
    return QImage(pixels.data, pixels.shape[1], pixels.shape[0], pixels.strides[0], kind).copy()


def screen_image(pixels: Array) -> QImage:
    """Not a copy: a view of (rows, columns, 4) bytes in the screen's own order, blue first."""
    return QImage(pixels.data, pixels.shape[1], pixels.shape[0], QImage.Format.Format_RGB32)


@lru_cache(maxsize=512)
def _chips_image(jpeg: bytes) -> QImage:
    return QImage.fromData(jpeg, "JPEG")  # type: ignore[arg-type]


def paint_chips(painter: QPainter, place: QRectF, jpeg: bytes) -> None:
    """Before on the left and after on the right, with crisp pixels."""
    image = _chips_image(jpeg)
    width, half = (place.width() - 2) / 2, image.width() / 2
    for side in (0, 1):
        target = QRectF(place.left() + side * (width + 2), place.top(), width, place.height())
        painter.drawImage(target, image, QRectF(side * half, 0, half, image.height()))


def paint_text(painter: QPainter, place: QRectF, text: str, colour: QColor = TEXT) -> None:
    """One line, cut short if need be."""
    painter.setPen(colour)
    line = painter.fontMetrics().elidedText(text.replace("\n", " "), Qt.TextElideMode.ElideRight, int(place.width()))
    painter.drawText(place, Qt.AlignmentFlag.AlignVCenter, line)
