"""The actions for outlining."""

from terrablink.ui.actions import MenuEntry
from terrablink.ui.outlining.controller import OutliningController

OUTLINING: list[MenuEntry[OutliningController]] = []
