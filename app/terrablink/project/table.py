"""A project's cues: as columns for ranking, and one at a time for people."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from terrablink.arrays import Array
from terrablink.change import features
from terrablink.errors import Error
from terrablink.imagery.grid import Grid
from terrablink.project.store import Record, Store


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


class CueTable:
    def __init__(self, store: Store, grid: Grid) -> None:
        self._rows = store.rows("SELECT * FROM cues ORDER BY rowid")
        found = list(zip(*self._rows, strict=True)) or [()] * len(Record._fields)
        columns = dict(zip(Record._fields, found, strict=False))

        def numbers(name: str) -> Array:
            return np.array(columns[name], float)

        self.ids: tuple[str, ...] = columns["id"]
        self._row_of = {one: row for row, one in enumerate(self.ids)}
        self.origin, self.after_frame = (np.array(columns["origin"], str), np.array(columns["after_frame"], str))
        self.before_frame = np.array(columns["before_frame"], str)
        self.score, self.rarity, self.crowding = numbers("score"), numbers("rarity"), numbers("crowding")
        self.pair_score = numbers("pair_score")
        self.area_px, self.area_m2 = numbers("area_px"), numbers("area_m2")
        self.features = np.frombuffer(b"".join(columns["features"]), "<f4").reshape(-1, len(features.NAMES))
        self.col, self.row = grid.to_pixel(numbers("x"), numbers("y"))

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, cue_id: str) -> bool:
        return cue_id in self._row_of

    def row_of(self, cue_id: str) -> int:
        if cue_id not in self._row_of:
            raise Error(f"There is no cue {cue_id!r} in this project. Take ids from its queue.")
        return self._row_of[cue_id]

    def record(self, row: int) -> Record:
        """Without its outline and chips."""
        return Record(*self._rows[row])

    def cue(self, row: int) -> Cue:
        r = self.record(row)
        before, after = (datetime.fromisoformat(text) if text else None for text in (r.before, r.after))
        x, y = (np.nan if value is None else value for value in (r.x, r.y))
        lasted = None if r.lasted is None else bool(r.lasted)
        return Cue(
            r.id, r.score, x, y, before, after, lasted, r.area_m2, r.area_px, r.origin, r.before_frame, r.after_frame
        )
