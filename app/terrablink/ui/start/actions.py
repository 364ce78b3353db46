"""The actions of the start page."""

from terrablink.ui.actions import MenuEntry
from terrablink.ui.start.controller import StartController

ACTIONS: list[MenuEntry[StartController]] = []
