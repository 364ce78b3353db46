"""Outlining a thing with one click, by the segmenting model."""

from terrablink.ui.workspace import Controller


class OutliningController(Controller):
    """Turns clicks into outlines."""
