"""The actions for grading."""

from terrablink.ui.actions import MenuEntry
from terrablink.ui.grading.controller import GradingController

GRADING: list[MenuEntry[GradingController]] = []
