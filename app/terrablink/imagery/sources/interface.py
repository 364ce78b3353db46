"""The provider interface: a function from a `File` to a `Claim`, which says what that one file is.

Joining bands, matching masks and grouping files into dates are done for every provider, in `imagery/delivery/`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import PurePath
from typing import NamedTuple

from terrablink.imagery.acquisitions import MaskKind
from terrablink.imagery.addresses import Address
from terrablink.imagery.sources.files import File

ONE_PASS = timedelta(minutes=3)
"""The time within which files are of one pass. A satellite takes at least 90 minutes to come back."""


class BandMeaning(NamedTuple):
    """A band's role, and how its values are stored. With no `scale`, the file's own scale and offset hold."""

    name: str
    scale: float | None = None
    offset: float = 0.0
    fill: float | None = None


@dataclass(frozen=True)
class Claim:
    """What a provider knows of a file."""

    scene: str
    """The same for the bands, masks and previews of one product."""
    sensor: str = ""
    bands: tuple[BandMeaning, ...] = ()
    """One for each band other than alpha. If there are none, or another number, the file's own
    descriptions are used.
    """
    mask: MaskKind | None = None
    """The file is the scene's mask, with this legend."""
    extra: bool = False
    """The file is neither imagery nor mask, and is not even opened."""
    rendered: bool = False
    """The file is a picture made from the bands, and is used only where they are absent."""
    time: tuple[datetime | None, str] = (None, "")
    """When, and where that was found. With none, the file's tags, its name and its folder are tried."""
    version: tuple[int, ...] = ()
    """Of two deliveries of one thing, the higher is kept."""
    root: PurePath | None = None
    """The product's folder, if its files lie in several below that."""
    overpass: timedelta | None = ONE_PASS
    """Files of this sensor that are this close in time are one pass, whatever their pixels. None if that is unknown."""
    companions: tuple[Address, ...] = ()
    """Other files to read with it, such as its mask, even if they were not given."""


Provider = Callable[[File], Claim | None]
"""Returns None for a file that is not its own. It should look at the name before it looks at anything else."""


def meanings(names: Iterable[str], scale: float | None = None, fill: float | None = None) -> tuple[BandMeaning, ...]:
    """The meanings of several bands that share one scale and fill value."""
    return tuple(BandMeaning(name, scale, fill=fill) for name in names)
