"""The actions for editing."""

from terrablink.ui.actions import MenuEntry
from terrablink.ui.editing.controller import EditingController

EDITING: list[MenuEntry[EditingController]] = []
