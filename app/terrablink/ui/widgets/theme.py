"""The window's colours, style and icons. It is dark, so that the imagery is the brightest thing on the screen.

The icons are the Material Design font that qtawesome ships. qtawesome itself is not imported, since it would wrap
every class of Qt, which slows the start and stays in memory.
"""

import importlib.util
import json
from functools import cache
from importlib import resources
from pathlib import Path

from PySide6.QtCore import QDir, Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtWidgets import QApplication

from terrablink.errors import Error

TEXT = QColor("#d7dce2")
QUIET = QColor("#8b949e")
ACCENT = QColor("#4aa8ff")
SKETCH = QColor("#ffe14d")
NEW = QColor("#7be35b")
PROBLEM = QColor("#ffb86b")
PANEL = QColor("#15191e")
RAISED = QColor("#232a33")
LINE = QColor("#2e3640")
EARLIER = QColor("#ff6b6b")
LATER = QColor("#4ee6e6")

_ICON_PX = 80  # enough for a dense screen
_GLYPH_PX = 70


def apply_theme(application: QApplication) -> None:
    files = resources.files("terrablink.resources")
    role = QPalette.ColorRole
    application.setStyle("Fusion")
    palette = QPalette(RAISED, PANEL)
    colours = {
        role.WindowText: TEXT,
        role.Text: TEXT,
        role.ButtonText: TEXT,
        role.ToolTipText: TEXT,
        role.HighlightedText: TEXT,
        role.Base: PANEL.darker(125),
        role.AlternateBase: RAISED,
        role.ToolTipBase: RAISED,
        role.PlaceholderText: QUIET,
        role.Highlight: ACCENT.darker(190),
        role.Accent: ACCENT,
    }
    for part, colour in colours.items():
        palette.setColor(part, colour)
    for part in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, part, LINE.lighter(170))
    application.setPalette(palette)
    QDir.setSearchPaths("theme", [str(files)])
    application.setStyleSheet((files / "theme.qss").read_text("utf-8"))
    font = application.font()
    font.setPointSizeF(min(font.pointSizeF(), 9.5 * 96 / application.primaryScreen().logicalDotsPerInch()))
    application.setFont(font)
    logo = QPixmap()
    logo.loadFromData((files / "icon.svg").read_bytes())
    application.setWindowIcon(QIcon(logo))


def _find_font_file(pattern: str) -> Path:
    spec = importlib.util.find_spec("qtawesome")
    if spec and spec.origin and (found := sorted(Path(spec.origin).with_name("fonts").glob(pattern))):
        return found[-1]
    raise Error("The viewer cannot find its icons, which come with qtawesome. Reinstall Terrablink.")


@cache
def _load_font() -> QFont:
    number = QFontDatabase.addApplicationFontFromData(_find_font_file("materialdesignicons6-*.ttf").read_bytes())
    font = QFont(QFontDatabase.applicationFontFamilies(number))
    font.setPixelSize(_GLYPH_PX)
    font.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
    return font


@cache
def _load_code_points() -> dict[str, str]:
    """In hexadecimal, by the icon's name."""
    return json.loads(_find_font_file("materialdesignicons6-*.json").read_bytes())


def _draw_glyph(name: str, colour: QColor) -> QPixmap:
    pixmap = QPixmap(_ICON_PX, _ICON_PX)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setFont(_load_font())
        painter.setPen(colour)
        painter.drawText(pixmap.rect(), Qt.AlignmentFlag.AlignCenter, chr(int(_load_code_points()[name], 16)))
    return pixmap


@cache
def make_tinted_icon(name: str, colour: str) -> QIcon:
    """It keeps its colour in a selected row."""
    icon = QIcon(_draw_glyph(name, QColor(colour)))
    icon.addPixmap(icon.pixmap(_ICON_PX), QIcon.Mode.Selected)
    return icon


def make_icon(name: str, checked_name: str = "") -> QIcon:
    icon = QIcon()
    icon.addPixmap(_draw_glyph(name, TEXT), QIcon.Mode.Normal, QIcon.State.Off)
    icon.addPixmap(_draw_glyph(checked_name or name, ACCENT), QIcon.Mode.Normal, QIcon.State.On)
    icon.addPixmap(_draw_glyph(name, LINE.lighter(140)), QIcon.Mode.Disabled, QIcon.State.Off)
    return icon
