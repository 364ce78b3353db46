"""Dots for the patches of a map that are too small to show in a wide view."""

import numpy as np
from PySide6.QtGui import QColor, QPainter, QPen

from terrablink.arrays import Array
from terrablink.ui.canvas.outline_styles import FAR_ZOOM, HALO, MIN_DRAWN_PX
from terrablink.ui.canvas.tool import GroundView
from terrablink.ui.widgets.painting import to_polygon
from terrablink.view.map_overlay import OverlayOptions

_MAX_DOTS = 400  # more would make a speckled map look fuller than it is
_CELL_PX = 16  # a square of the screen has one dot at most
_DOT_PX = 3
_RIM_PX = 1


def paint_patch_dots(painter: QPainter, view: GroundView, patches: Array, options: OverlayOptions) -> None:
    """The largest of those that are present on the map's dates. `patches` are as `SiteMaps.locate_patches` gives."""
    zoom = view.camera.zoom(view.terrain)
    if zoom >= FAR_ZOOM:
        return
    since, until = options.dates
    is_present = (patches["first"] <= until) & (patches["last"] >= since)
    patches = patches[is_present & (patches["area_px"] < (MIN_DRAWN_PX / zoom) ** 2)]
    screen = view.to_screen(patches["col_row"])
    in_view = np.flatnonzero(view.camera.sees(screen))
    cols, rows = (patches["col_row"][in_view] * zoom // _CELL_PX).astype(np.int64).T
    _, first_in_cell = np.unique(rows << 32 | cols, return_index=True)
    shown = in_view[np.sort(first_in_cell)[:_MAX_DOTS]]
    screen, numbers = screen[shown].round(), patches["group"][shown]

    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    painter.setPen(QPen(HALO, _DOT_PX + 2 * _RIM_PX))
    painter.drawPoints(to_polygon(screen))
    for number, group in enumerate(options.maps.groups, 1):
        painter.setPen(QPen(QColor(group.colour), _DOT_PX))
        painter.drawPoints(to_polygon(screen[numbers == number]))
    painter.restore()
