"""Editing outlines: their vertices, and splitting, joining, squaring and deleting."""

from terrablink.ui.workspace import Controller


class EditingController(Controller):
    """Edits the outlines of the selected cues."""
