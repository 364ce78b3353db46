"""Numbers and dates as a report says them."""

from terrablink.imagery.acquisitions import Acquisition


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def day(acquisition: Acquisition) -> str:
    """An image without a date goes by its name."""
    return f"{acquisition.when.day} {acquisition.when:%B %Y}" if acquisition.when else acquisition.title
