"""Importing the analyst's own features, to grade them."""

from terrablink.ui.workspace import Controller


class GradingController(Controller):
    """Makes a queue of a vector file's features."""
