"""The callback by which long work reports its progress, and is cancelled."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with a stage and the fraction of it that is done. It cancels by raising `Cancelled`."""


def silent(stage: str, fraction: float) -> None:
    """Report to nobody."""
