"""The actions for stepping."""

from terrablink.ui.actions import MenuEntry
from terrablink.ui.objects.controller import ObjectsController

STEPPING: list[MenuEntry[ObjectsController]] = []
