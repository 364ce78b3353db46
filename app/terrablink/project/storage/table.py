"""A project's cues: as columns for ranking, and one at a time for people."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues import features
from terrablink.errors import Error
from terrablink.project.storage.rows import Detection, StoredCue, features_of
from terrablink.project.storage.store import Store


@dataclass(frozen=True)
class Cue:
    """One changed object."""

    id: str
    score: float
    """Higher is more anomalous."""
    x: float
    y: float
    """With x, the centre of its peak pixel in the project's CRS; without one, column and row."""
    before: datetime | None
    after: datetime | None
    """The last date without the change, and the first with it."""
    lasted: bool | None
    """None where no later date shows the place."""
    area_m2: float | None
    area_px: float
    origin: str
    before_frame: str
    after_frame: str
    suspected: str | None = None
    """One of "cloud", "haze" or "shadow", where the cloud screen takes it for that."""
    large: bool = False
    """Whether it was found on the overview of the whole scene."""


def _with_areas(cues: list[StoredCue], pixel_size_m: float | None) -> list[StoredCue]:
    return cues if pixel_size_m is None else [cue._replace(area_m2=cue.area_px * pixel_size_m**2) for cue in cues]


class CueTable:
    """Each array has an entry for each cue. A cue's number in them is its row."""

    def __init__(self, store: Store, detection: Detection) -> None:
        self._cues = _with_areas(store.bare_cues(), detection.pixel_size_m)
        self.tree, self.aliases = store.tree(), store.aliases()
        self.ids = [cue.id for cue in self._cues]
        self._rows = {one: row for row, one in enumerate(self.ids)}
        self._rows |= {alias: self._rows[one] for alias, one in self.aliases.items() if one in self._rows}
        self.origin, self.after_frame = self._column("origin", str), self._column("after_frame", str)
        self.before_frame, self.until_frame = self._column("before_frame", str), self._column("until_frame", str)
        self.lasted = self._column("lasted")
        """1, 0, or NaN where no later date shows the place."""
        self.score, self.pair_score = self._column("score"), self._column("pair_score")
        self.rarity, self.crowding = self._column("rarity"), self._column("crowding")
        self.area_px, self.area_m2 = self._column("area_px"), self._column("area_m2")
        self.suspected, self.part = self._column("suspected", str), self._column("part", bool)
        self.prominence = np.array(
            [cue.traits.prominence * cue.weight if cue.traits else 0 for cue in self._cues], float
        )
        """Of large changes, weighted like their scores by how well they lasted."""
        self.pixels = np.c_[detection.survey.grid.to_pixel(self._column("x"), self._column("y"))]
        """(cues, 2) columns and rows of the grid; NaN for an example."""
        stored = features_of(self._cues, detection.layout)
        self.features = stored.conformed(features.usable(detection.layout))

    def _column(self, name: str, kind: type = float) -> Array:
        at = StoredCue._fields.index(name)
        return np.array([cue[at] for cue in self._cues], kind)

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, cue_id: object) -> bool:
        return cue_id in self._rows

    def row_of(self, cue_id: str) -> int:
        """By its id, or by another that it has had."""
        if cue_id not in self._rows:
            raise Error(f"There is no cue {cue_id!r} in this project. Take ids from its queue.")
        return self._rows[cue_id]

    def own_id(self, cue_id: str) -> str:
        return self.aliases.get(cue_id, cue_id)

    def stored(self, row: int) -> StoredCue:
        """Without its outline and chips."""
        return self._cues[row]

    def cue(self, row: int) -> Cue:
        cue = self._cues[row]
        return Cue(
            id=cue.id,
            score=cue.score,
            x=np.nan if cue.x is None else cue.x,
            y=np.nan if cue.y is None else cue.y,
            before=datetime.fromisoformat(cue.before) if cue.before else None,
            after=datetime.fromisoformat(cue.after) if cue.after else None,
            lasted=None if cue.lasted is None else bool(cue.lasted),
            area_m2=cue.area_m2,
            area_px=cue.area_px,
            origin=cue.origin,
            before_frame=cue.before_frame,
            after_frame=cue.after_frame,
            suspected=cue.suspected or None,
            large=cue.large is not None,
        )
