"""The callback by which long work reports its progress, and is cancelled."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with a stage and the fraction of it that is done. It cancels by raising `Cancelled`."""


def silent(stage: str, fraction: float) -> None:
    """Report to nobody."""


def report_part(progress: Progress, number: int, count: int) -> Progress:
    """The callback for one of `count` equal parts of some work, numbered from 0."""
    return lambda stage, fraction: progress(stage, (number + fraction) / count)
