"""Stepping through a map's objects, to confirm, regrade or reject each."""

from terrablink.ui.workspace import Controller


class ObjectsController(Controller):
    """Lists the maps' objects in place of the queue."""
