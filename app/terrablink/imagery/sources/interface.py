"""What a provider says of a file. Grouping the files into dates is not its concern."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import PurePath
from typing import NamedTuple

from terrablink.imagery.acquisitions import MaskKind
from terrablink.imagery.addresses import Address
from terrablink.imagery.sources.files import File

ONE_PASS = timedelta(minutes=3)
"""A satellite covers more than a thousand kilometres in this time, and takes at least 90 minutes to come back."""


class Meaning(NamedTuple):
    """A band's role, and how its values are stored. With no `scale`, the file's own scale and offset hold."""

    name: str
    scale: float | None = None
    offset: float = 0.0
    fill: float | None = None


@dataclass(frozen=True)
class Claim:
    scene: str
    """The same for the bands, masks and previews of one product."""
    sensor: str = ""
    bands: tuple[Meaning, ...] = ()
    """One for each band but alpha. With none, or with another number, the file's own descriptions hold."""
    mask: MaskKind | None = None
    """The file is the scene's mask, with this legend."""
    extra: bool = False
    """The file is neither ground nor mask, and is not even opened."""
    rendered: bool = False
    """The file is a picture made from the bands, and is used only where they are absent."""
    time: tuple[datetime | None, str] = (None, "")
    """When, and where that was found. With none, the file's tags, its name and its folder are tried."""
    version: tuple[int, ...] = ()
    """Of two deliveries of one thing, the higher is kept."""
    root: PurePath | None = None
    """The product's folder, if its files lie in several below that."""
    overpass: timedelta | None = ONE_PASS
    """Files of this sensor that lie so close in time are one pass, whatever their pixels. None promises nothing."""
    companions: tuple[Address, ...] = ()
    """Files that come along even if they were not given."""


Provider = Callable[[File], Claim | None]
"""Returns None for a file that is not its own. It should look at the name before it looks at anything else."""


def meanings(names: Iterable[str], scale: float | None = None, fill: float | None = None) -> tuple[Meaning, ...]:
    """Bands that are all stored alike."""
    return tuple(Meaning(name, scale, fill=fill) for name in names)
