"""The start page: the ways to open imagery, beside pictures of the samples and the recent projects."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QRectF, QSize, QSizeF, Qt, Signal
from PySide6.QtGui import QAction, QBrush, QFont, QIcon, QImage, QPainter, QPaintEvent, QPen, QTransform
from PySide6.QtWidgets import QApplication, QBoxLayout, QHBoxLayout, QLabel, QPushButton, QScrollArea, QWidget

from terrablink.project import home
from terrablink.samples import SAMPLES
from terrablink.ui.start.recents import RecentProject
from terrablink.ui.widgets import controls, theme
from terrablink.ui.widgets.painting import paint_text

_SAMPLE_PICTURE = QSize(448, 280)
_RECENT_PICTURE = QSize(216, 135)
_MAX_RECENT = 4
_GAP_PX = 16
_COLUMN_GAP_PX = 56
_LEFT_WIDTH_PX = 260
_LOGO_PX = 40
_ICON_PX = 20
_CORNER_PX = 6
_LINE_PX = 19
_GONE_OPACITY = 0.3
_OPENERS = ("open_images", "open_folder", "find_imagery")


class StartPage(QScrollArea):
    sample_chosen = Signal(object)
    project_chosen = Signal(object)
    """With a `RecentProject`."""
    left = Signal()

    def __init__(self, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self.openers = {name: _make_opener(actions[name].text(), actions[name].icon()) for name in _OPENERS}
        for name, button in self.openers.items():
            button.setToolTip(actions[name].toolTip())
            button.clicked.connect(actions[name].trigger)
        self.back = _make_opener("Back to the view", theme.make_icon("arrow-left"))
        self.back.clicked.connect(self.left)
        self.drop_target = DropTarget()
        self.samples = [PictureButton(one.picture, _SAMPLE_PICTURE, one.title, [one.about]) for one in SAMPLES]
        for sample, card in zip(SAMPLES, self.samples, strict=True):
            card.clicked.connect(partial(self.sample_chosen.emit, sample))
        self.recent: list[PictureButton] = []
        self._recent_heading = controls.make_label("Recent", "title")
        self._recent_row = _make_card_row()
        self._lay_out()

    def _lay_out(self) -> None:
        logo = QLabel()
        logo.setPixmap(QApplication.windowIcon().pixmap(_LOGO_PX))
        name = controls.make_row(logo, controls.make_label("Terrablink", "brand"), None)
        name.setSpacing(10)
        purpose = controls.make_label("Finds the unusual changes between\nimages of a place.", "quiet")
        left = controls.make_column(name, purpose)
        left.setSpacing(8)
        left.addSpacing(_GAP_PX)
        for button in (self.back, *self.openers.values()):
            left.addWidget(button)
        left.addWidget(self.drop_target, 1)

        right = controls.make_column(controls.make_label("Samples", "title"), _make_card_row(*self.samples))
        right.setSpacing(10)
        right.addWidget(self._recent_heading)
        right.addLayout(self._recent_row)
        right.addStretch()
        self._recent_heading.setContentsMargins(0, _GAP_PX, 0, 0)

        columns = QHBoxLayout()
        columns.addStretch()
        columns.addLayout(left)
        columns.addSpacing(_COLUMN_GAP_PX)
        columns.addLayout(right)
        columns.addStretch()
        whole = controls.make_column(columns)
        whole.insertStretch(0, 2)
        whole.addStretch(3)
        whole.setContentsMargins(*[_GAP_PX] * 4)
        content = QWidget()
        content.setLayout(whole)
        self.setWidget(content)
        self.setWidgetResizable(True)

    def fill(self, recent: Sequence[RecentProject], *, can_go_back: bool) -> None:
        self.back.setVisible(can_go_back)
        for card in self.recent:
            card.hide()
            card.deleteLater()
        self.recent = list(map(self._make_recent_card, recent[:_MAX_RECENT]))
        for place, card in enumerate(self.recent):
            self._recent_row.insertWidget(place, card)
        self._recent_heading.setVisible(bool(recent))

    def _make_recent_card(self, project: RecentProject) -> "PictureButton":
        card = PictureButton(home.thumbnail_file(project.path), _RECENT_PICTURE, project.path.stem, project.lines)
        card.is_faded = project.is_gone
        card.setToolTip(controls.escape_tooltip(str(project.path)))
        card.clicked.connect(partial(self.project_chosen.emit, project))
        return card


def _make_opener(text: str, icon: QIcon) -> QPushButton:
    button = controls.configure(QPushButton(icon, f"  {text}"), autoDefault=True, iconSize=QSize(_ICON_PX, _ICON_PX))
    button.setProperty("role", "opener")
    button.setFixedWidth(_LEFT_WIDTH_PX)
    return button


def _make_card_row(*cards: QWidget) -> QBoxLayout:
    row = controls.make_row(*cards)
    row.setSpacing(_GAP_PX)
    row.setAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignTop)
    return row


class PictureButton(QPushButton):
    """A picture to click, over a title and some quiet lines."""

    def __init__(self, picture: Path, picture_size: QSize, title: str, lines: Sequence[str]) -> None:
        super().__init__()
        self.picture = QImage(str(picture))
        self.title, self.lines = title, lines
        self.is_faded = False
        self._frame = QRectF(0, 0, picture_size.width(), picture_size.height())
        self.setFixedSize(picture_size + QSize(0, _CORNER_PX + _LINE_PX * (1 + len(lines))))
        self.setAccessibleName(title)
        self.setAutoDefault(True)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            self._paint_picture(painter)
            line = QRectF(0, self._frame.bottom() + _CORNER_PX, self.width(), _LINE_PX)
            for number, text in enumerate(self.lines, 1):
                paint_text(painter, line.translated(0, number * _LINE_PX), text, theme.QUIET)
            font = painter.font()
            font.setWeight(QFont.Weight.DemiBold)
            painter.setFont(font)
            paint_text(painter, line, self.title, theme.QUIET if self.is_faded else theme.TEXT)

    def _paint_picture(self, painter: QPainter) -> None:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.RAISED)
        painter.drawRoundedRect(self._frame, _CORNER_PX, _CORNER_PX)
        if self.picture.isNull():
            middle = QRectF(0, 0, _LOGO_PX, _LOGO_PX)
            middle.moveCenter(self._frame.center())
            theme.make_icon("image-outline").paint(painter, middle.toRect(), mode=QIcon.Mode.Disabled)
        else:
            painter.setOpacity(_GONE_OPACITY if self.is_faded else 1)
            painter.setBrush(_make_filling_brush(self.picture, self._frame.size(), self.devicePixelRatioF()))
            painter.drawRoundedRect(self._frame, _CORNER_PX, _CORNER_PX)
            painter.setOpacity(1)
        if self.underMouse() or self.hasFocus():
            painter.setPen(QPen(theme.ACCENT, 2))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRoundedRect(self._frame.adjusted(1, 1, -1, -1), _CORNER_PX, _CORNER_PX)


def _make_filling_brush(picture: QImage, size: QSizeF, density: float) -> QBrush:
    """The middle of a picture, scaled to fill a rectangle at the origin. Unlike a clip, a brush has smooth corners."""
    size_px = (size * density).toSize()
    filling = Qt.AspectRatioMode.KeepAspectRatioByExpanding
    scaled = picture.scaled(size_px, filling, Qt.TransformationMode.SmoothTransformation)
    spare = (scaled.size() - size_px) / 2
    brush = QBrush(scaled)
    brush.setTransform(QTransform.fromScale(1 / density, 1 / density).translate(-spare.width(), -spare.height()))
    return brush


class DropTarget(QLabel):
    """Invites a drop. The whole window takes one, and lights this up meanwhile."""

    def __init__(self) -> None:
        super().__init__("Drop images, a folder\nor a project here")
        self.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setFixedWidth(_LEFT_WIDTH_PX)
        self.light_up(False)

    def light_up(self, lit: bool) -> None:
        self.setProperty("role", "lit drop" if lit else "drop")
        self.setStyleSheet("")  # so that the theme is applied again
