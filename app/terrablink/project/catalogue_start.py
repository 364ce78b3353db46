"""Moved to `monitoring`."""

from terrablink.project.monitoring import start

__all__ = ["start"]
