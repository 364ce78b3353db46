"""A cue as detection handles it, and the limit on how many are kept."""

from collections.abc import Iterable

import msgspec
import shapely

from terrablink.arrays import Array
from terrablink.change.large.large_changes import LargeChangeTraits

_SUSPECTED_SHARE = 5  # at a cap, one place in this many is kept for cues on suspected cloud


class GridCue(msgspec.Struct, array_like=True):
    """A cue in pixels of the grid. `before` and `after` are acquisition ids."""

    before: str
    after: str
    row: int
    col: int
    pair_score: float
    outline: bytes  # WKB, in (column, row)
    features: bytes  # float32
    chips: bytes  # a JPEG of before beside after
    chip_span_px: int
    open: bool = False  # its scores run on further than its tile could follow
    diffuse: bool = False  # its pixels alone give no distinct edge
    part: bool = False  # of a stronger or larger change, which has its own cue
    suspected: str = ""  # of being cloud, haze or shadow
    large: LargeChangeTraits | None = None
    seasonal: bool = False  # found between the same season of two years, which its chips show
    until: str = ""  # the last acquisition on which it grew
    lasted: bool | None = None
    weight: float = 1.0  # by how well it lasted
    last: str = ""  # the last acquisition that shows it, if a later one shows it gone. It is not stored.

    @property
    def score(self) -> float:
        return self.pair_score * self.weight


def parse_outlines(cues: Iterable[GridCue]) -> Array:
    return shapely.from_wkb([cue.outline for cue in cues])


def make_peak_points(cues: Iterable[GridCue]) -> Array:
    return shapely.points([(cue.col + 0.5, cue.row + 0.5) for cue in cues])


def sort_by_score(cues: Iterable[GridCue]) -> list[GridCue]:
    return sorted(cues, key=lambda cue: (-cue.score, cue.after, cue.row, cue.col))


class CueLimiter:
    """Cuts lists of cues down to the strongest. It notes the highest score that it drops, suspected cloud aside."""

    def __init__(self, strongest_dropped: float = 0.0) -> None:
        self.strongest_dropped = strongest_dropped

    def keep_strongest(self, cues: Iterable[GridCue], count: int) -> list[GridCue]:
        """The `count` strongest, but with every large change. Cloud outscores all else, so it has only a share."""
        ordered = sort_by_score(cues)
        if len(ordered) <= count:
            return ordered
        large = [cue for cue in ordered if cue.large]
        ground = [cue for cue in ordered if not (cue.large or cue.suspected)]
        suspected = [cue for cue in ordered if cue.suspected and not cue.large]
        room = max(count - len(large), 0)
        suspected = suspected[: max(room // _SUSPECTED_SHARE, room - len(ground))]
        room -= len(suspected)
        if len(ground) > room:
            self.note_dropped(ground[room].score)
        return sort_by_score(large + ground[:room] + suspected)

    def note_dropped(self, score: float) -> None:
        self.strongest_dropped = max(self.strongest_dropped, score)
