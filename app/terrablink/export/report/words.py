"""Numbers and dates as a report says them."""

from terrablink.imagery.frames import Frame


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def day(frame: Frame) -> str:
    """An image without a date goes by its name."""
    return f"{frame.when.day} {frame.when:%B %Y}" if frame.when else frame.title
