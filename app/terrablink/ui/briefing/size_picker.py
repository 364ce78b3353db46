"""Choosing a figure's size, in pixels or as it will be printed."""

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QComboBox, QDoubleSpinBox, QSpinBox, QWidget

from terrablink.ui.widgets import controls

MIN_SIDE_PX = 200
MAX_SIDE_PX = 20_000
MAX_MEGAPIXELS = 80

_MAX_ELONGATION = 10
_SUGGESTED_SHAPES = 0.4, 4.0  # the narrowest and the widest, as width over height
_USUAL_WIDTH_PX = 2400
_USUAL_DPI = 300
_UNITS_PER_INCH = {"px": 0.0, "cm": 2.54, "in": 1.0}


class SizePicker(QWidget):
    """The height follows the width, in the suggested shape, until a height is typed."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._shape = 1.0
        self._has_own_height = False
        self._unit = "px"
        self.width_box = QDoubleSpinBox(decimals=0, maximum=999_999, value=_USUAL_WIDTH_PX)
        self.height_box = QDoubleSpinBox(decimals=0, maximum=999_999)
        self.width_box.setToolTip("Width")
        self.height_box.setToolTip("Height")
        self.unit = QComboBox()
        self.unit.addItems(list(_UNITS_PER_INCH))
        self.dpi_box = QSpinBox(minimum=36, maximum=2400, value=_USUAL_DPI, suffix=" dpi")
        self.pixels = controls.make_label(role="quiet")
        for box in (self.width_box, self.height_box, self.dpi_box):
            box.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
        sides = self.width_box, controls.make_label("×"), self.height_box
        self.setLayout(controls.make_row(*sides, self.unit, self.dpi_box, self.pixels, None))
        self.width_box.valueChanged.connect(self._follow)
        self.height_box.valueChanged.connect(self._keep_height)
        self.dpi_box.valueChanged.connect(self._follow)
        self.unit.currentTextChanged.connect(self._convert)

    @property
    def dpi(self) -> int | None:
        return None if self._unit == "px" else self.dpi_box.value()

    @property
    def _pixels_per_unit(self) -> float:
        return self.dpi / _UNITS_PER_INCH[self._unit] if self.dpi else 1

    @property
    def size_px(self) -> tuple[int, int]:
        width, height = (round(box.value() * self._pixels_per_unit) for box in (self.width_box, self.height_box))
        return width, height

    @property
    def problem(self) -> str:
        shorter, longer = sorted(self.size_px)
        if shorter < MIN_SIDE_PX or longer > MAX_SIDE_PX:
            return f"Choose sides of {MIN_SIDE_PX} to {MAX_SIDE_PX:,} pixels."
        if shorter * longer > MAX_MEGAPIXELS * 1e6:
            return f"A figure can have up to {MAX_MEGAPIXELS} million pixels. Choose a smaller size."
        if longer > _MAX_ELONGATION * shorter:
            return f"One side can be up to {_MAX_ELONGATION} times as long as the other."
        return ""

    def suggest_shape(self, width_over_height: float) -> None:
        narrowest, widest = _SUGGESTED_SHAPES
        self._shape = min(max(width_over_height, narrowest), widest)
        self._follow()

    def _keep_height(self) -> None:
        self._has_own_height = True
        self._follow()

    def _convert(self, unit: str) -> None:
        """The pixels stay as they are."""
        size_px, self._unit = self.size_px, unit
        for box, side_px in zip((self.width_box, self.height_box), size_px, strict=True):
            with QSignalBlocker(box):
                box.setDecimals(0 if unit == "px" else 2)
                box.setValue(side_px / self._pixels_per_unit)
        self._follow()

    def _follow(self) -> None:
        if not self._has_own_height:
            with QSignalBlocker(self.height_box):
                self.height_box.setValue(self.width_box.value() / self._shape)
        self.dpi_box.setVisible(bool(self.dpi))
        self.pixels.setText("{:,} × {:,} px".format(*self.size_px) if self.dpi else "")
        self.changed.emit()
