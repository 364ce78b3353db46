"""The interface by which a feature gives the canvas a tool."""

from typing import NamedTuple

import numpy as np
import shapely
from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter

from terrablink.arrays import Array
from terrablink.view.camera import Camera
from terrablink.view.terrain import Terrain

_DRAPED_PIECES = 200  # of a line, so that it follows the relief


class GroundView(NamedTuple):
    """Goes between the grid's columns and rows, and positions in one pane of the canvas."""

    camera: Camera
    terrain: Terrain

    def to_screen(self, points_px: Array) -> Array:
        """NaN behind the camera."""
        return self.camera.project(self.terrain.to_world(*points_px.T))[0]

    def to_pixel(self, position: Array) -> Array | None:
        """None in the sky."""
        ground = self.camera.pick(self.terrain, *position)
        return None if ground is None else self.terrain.to_pixel(ground)

    def hides(self, points_px: Array) -> Array:
        """Which lie behind a ridge."""
        return self.terrain.hides(self.terrain.to_world(*points_px.T), self.camera.eye)

    def drape(self, points_px: Array) -> Array:
        """The screen positions of a line on the ground through two points or more."""
        line = shapely.LineString(points_px)
        dense = line.segmentize(max(line.length / _DRAPED_PIECES, 1)) if line.length else line
        return self.to_screen(shapely.get_coordinates(dense))


class Pointer(NamedTuple):
    """The mouse at one event."""

    position: Array
    """In the pane that it lies in or, during a drag, that it was pressed in."""
    pixel: Array | None
    """The column and row under it. None in the sky."""
    button: Qt.MouseButton
    modifiers: Qt.KeyboardModifier
    view: GroundView
    date: int | None
    """The one that shows under it. None where two do: in a flicker, a blend or the two-colour view."""

    @property
    def is_plain(self) -> bool:
        """Whether it is the left button without Shift. Any other tilts and turns the view."""
        return self.button == Qt.MouseButton.LeftButton and not self.modifiers & Qt.KeyboardModifier.ShiftModifier

    @property
    def denies(self) -> bool:
        """Whether it is the right button, or has Ctrl, which say "not this"."""
        return self.button == Qt.MouseButton.RightButton or bool(self.modifiers & Qt.KeyboardModifier.ControlModifier)

    def measure_distances(self, points_px: Array) -> Array:
        """In screen pixels, to places on the ground. Infinite for those behind the camera."""
        return np.nan_to_num(np.linalg.norm(self.view.to_screen(points_px) - self.position, axis=-1), nan=np.inf)


class Tool:
    """What the mouse does while a tool is in hand. What the tool does not take still moves the view.

    Give one to `Canvas.add_tool`, and take it in hand by its name. The canvas paints again after each call.
    """

    name: str
    hint = ""
    shows_cues = False
    """Whether cues are marked even over the map."""
    selects_cues = False
    """Whether every cue that can be selected is marked, and not only a few."""
    turns_view = True
    """Otherwise the drags that would turn the view pan it, since the tool takes the plain ones."""
    traces = False
    """Whether it follows the edges of things, which heat would hide and a flicker would disturb.

    Cues then show their measured outlines in place of rings.
    """

    @property
    def cursor(self) -> Qt.CursorShape:
        return Qt.CursorShape.CrossCursor

    @property
    def has_work(self) -> bool:
        """Whether a shape is in the making. The keys are then about that, and leave the selected cue alone."""
        return False

    @property
    def takes_group(self) -> bool:
        """Otherwise a group's key labels the selected cue, as it does with no tool."""
        return False

    def caption(self) -> str:
        """The line that shows over the view."""
        return self.hint

    def grab(self, pointer: Pointer) -> bool:
        """A button is pressed. If it returns True, `drag` and `drop` follow."""
        return False

    def drag(self, pointer: Pointer) -> None:
        """The mouse has moved further than it does in a click."""

    def drop(self, pointer: Pointer) -> None:
        """The button is released, whether or not there was a drag."""

    def click(self, pointer: Pointer) -> bool:
        """Any button is released where it was pressed. If it returns False, the click selects as with no tool."""
        return True

    def double_click(self, pointer: Pointer) -> None:
        """Its first click has come already."""
        self.finish()

    def hover(self, pointer: Pointer | None) -> None:
        """None when the mouse leaves the canvas."""

    def finish(self) -> None:
        """Enter is pressed."""

    def cancel(self) -> bool:
        """Esc is pressed. True if that dropped some work, and the tool stays in hand."""
        return False

    def take_group(self, name: str) -> None:
        """A group's number is pressed, or a new one is named."""

    def undo(self) -> bool:
        """Undo is pressed. True if the tool has taken back a step of its own."""
        return False

    def save_work(self) -> None:
        """The tool is about to be put down, or the site or the project to be left."""

    def reset(self) -> None:
        """Forget any work, since the tool has been taken up or put down, or another site is on view."""

    def paint(self, painter: QPainter, view: GroundView) -> None:
        """It is called for each pane."""
