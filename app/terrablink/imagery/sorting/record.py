"""What the user is told of the sorting."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum

from terrablink.imagery.address import Address
from terrablink.imagery.frames import Frame, LeftOut

_MOST_NAMED = 3


class Reason(StrEnum):
    """Why a file is left out, the most surprising first."""

    UNREADABLE = "a picture that cannot be read"
    UNDATED_BAND = "a single band with no date"
    UNPLACED = "a picture with no georeferencing"
    UNMATCHED_MASK = "a mask that matches no image"
    MAP = "a mask or map of unknown meaning"
    SECOND_DEM = "a second DEM"
    EXPORT = "a file that Terrablink exported"
    COPY = "a copy of a pass that is already there"
    VARIANT = "another product of a pass that is already there"
    PREVIEW = "a preview or logo"
    EXTRA = "an auxiliary file of a product"


class Record:
    def __init__(self) -> None:
        self.remarks: list[str] = []
        self._left_out: dict[Address, Reason] = {}

    def leave_out(self, addresses: Iterable[Address], reason: Reason) -> None:
        self._left_out.update(dict.fromkeys(addresses, reason))

    def left_out(self, frames: Sequence[Frame]) -> list[LeftOut]:
        """A cube of which one step was left out is still in use."""
        used = {address for frame in frames for address in frame.addresses()}
        return [LeftOut(one.name, reason.value) for one, reason in self._left_out.items() if one not in used]

    def notes(self, frames: Sequence[Frame]) -> list[str]:
        """A sentence for each remark and each reason, and one on what was grouped."""
        names = defaultdict(list)
        for one in self.left_out(frames):
            names[one.reason].append(one.name)
        left_out = [_left_out_note(names[reason], reason) for reason in Reason if reason in names]
        return [*self.remarks, *_grouping_note(frames), *left_out]


def listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        return f"{', '.join(names[: _MOST_NAMED - 1])} and {len(names) - _MOST_NAMED + 1:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _left_out_note(names: Sequence[str], reason: Reason) -> str:
    if len(names) == 1:
        return f"{names[0]} is {reason}, and is left out."
    return f"{listed(names)} are left out: each is {reason}."


def _grouping_note(frames: Sequence[Frame]) -> list[str]:
    """A mask beside its image is no news."""
    counts = [len({band.address.path for piece in frame.pieces for band in piece.bands}) for frame in frames]
    grouped = [count for count in counts if count > 1]
    if not grouped:
        return []
    return [f"{sum(grouped):,} files are the bands or tiles of {len(grouped):,} date{'s' * (len(grouped) > 1)}."]
