"""A project's cues: as columns for ranking, and as ordered lists for people."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change.cues import features
from terrablink.change.cues.extraction import BESIDE_PX
from terrablink.change.cues.features.layout import CueFeatures
from terrablink.change.large.large_changes import LEADING_PROMINENCE
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.acquisitions import Survey
from terrablink.project.storage.coordinates import peaks_px
from terrablink.project.storage.records import Detection, StoredCue, unpack_features
from terrablink.project.storage.store import Store


@dataclass(frozen=True)
class Cue:
    """One changed object."""

    id: str
    score: float
    """Higher is more anomalous."""
    x: float
    y: float
    """With x, the centre of its peak pixel in its site's CRS; without one, column and row."""
    before: datetime | None
    after: datetime | None
    """The last date without the change, and the first with it."""
    lasted: bool | None
    """None where no later date shows the place."""
    area_m2: float | None
    area_px: float
    origin: str
    """One of "detected", "marked", "similar", "compared", or "example" for a cue of another project."""
    before_frame: str
    after_frame: str
    """The ids of the two acquisitions."""
    suspected: str | None = None
    """One of "cloud", "haze" or "shadow", where the cloud screen takes it for that."""
    large: bool = False
    """Whether it was found on the overview of the whole scene."""
    site: str = ""
    """The name of its site, in whose CRS x and y are."""


def _fill_in_area(cue: StoredCue, pixel_size_m: float | None) -> StoredCue:
    """From the pixel size that the user gave, for imagery with no CRS."""
    return cue if pixel_size_m is None else cue._replace(area_m2=cue.area_px * pixel_size_m**2)


class CueTable:
    """Each array has an entry for each cue. A cue's number in them is its row."""

    def __init__(self, store: Store, detections: Mapping[str, Detection]) -> None:
        first, *others = detections.values()
        self._cues = [_fill_in_area(cue, detections[cue.site].pixel_size_m) for cue in store.bare_cues()]
        self.tree = None if others else store.tree(first.site)
        self.aliases = store.aliases()
        self.site, self.repeated = self._read_column("site", str), self._read_column("repeated", bool)
        self.ids = [cue.id for cue in self._cues]
        self._rows = {one: row for row, one in enumerate(self.ids)}
        self._rows |= {alias: self._rows[one] for alias, one in self.aliases.items() if one in self._rows}
        self.origin, self.after_frame = self._read_column("origin", str), self._read_column("after_frame", str)
        self.before_frame, self.until_frame = (
            self._read_column("before_frame", str),
            self._read_column("until_frame", str),
        )
        self.lasted = self._read_column("lasted")
        """1, 0, or NaN where no later date shows the place."""
        self.score, self.pair_score = self._read_column("score"), self._read_column("pair_score")
        self.rarity, self.crowding = self._read_column("rarity"), self._read_column("crowding")
        self.area_px, self.area_m2 = self._read_column("area_px"), self._read_column("area_m2")
        self.suspected, self.part = self._read_column("suspected", str), self._read_column("part", bool)
        self.prominence = np.array(
            [cue.traits.prominence * cue.weight if cue.traits else 0 for cue in self._cues], float
        )
        """Of large changes, weighted like their scores by how well they lasted."""
        self.pixels = np.full((len(self._cues), 2), np.nan)
        """(cues, 2) columns and rows of each one's own grid; NaN for an example."""
        layout = features.choose_layout(first.layout)
        self.features = CueFeatures(layout, np.zeros((len(self._cues), len(layout.keys)), np.float32))
        self.parts_of_large: dict[int, Array] = {}
        """By the row of each prominent large change, the rows of the parts that lie in it at its time."""
        for site, detection in detections.items():
            rows = np.flatnonzero(self.site == site)
            cues = [self._cues[row] for row in rows]
            self.pixels[rows] = peaks_px(cues, detection.survey.grid)
            self.features.rows[rows] = unpack_features(cues, detection.layout).conform(layout).rows
            self.parts_of_large |= self._find_parts_of_large(store, detection.survey, rows)

    def _find_parts_of_large(self, store: Store, survey: Survey, rows: Array) -> dict[int, Array]:
        prominent = rows[(self.prominence[rows] >= LEADING_PROMINENCE) & (self.origin[rows] != "example")]
        parts = rows[self.part[rows]]
        if not (len(prominent) and len(parts)):
            return {}
        peaks, index_of = shapely.STRtree(shapely.points(self.pixels[parts])), survey.index_of
        first_seen = np.array([index_of.get(self._cues[row].after_frame, -1) for row in parts])
        found = {}
        for row in prominent.tolist():
            large = self._cues[row]
            outline = vectors.to_pixels(shapely.from_wkb([store.picture("outline", large.id)]), None, survey.grid)[0]
            inside = peaks.query(outline, "dwithin", distance=BESIDE_PX)
            start, end = index_of.get(large.before_frame, -1), index_of.get(large.until_frame or large.after_frame, -1)
            found[row] = parts[inside[(start < first_seen[inside]) & (first_seen[inside] <= end)]]
        return found

    def _read_column(self, name: str, kind: type = float) -> Array:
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

    def get_stored(self, row: int) -> StoredCue:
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
            site=cue.site,
        )


class CueList:
    """Indexing and iterating give cue ids. It never changes, and belongs to one revision of its project."""

    def __init__(self, table: CueTable, rows: Array) -> None:
        self._table, self._rows = table, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, position: int) -> str:
        return self._table.ids[self._rows[position]]

    def __iter__(self) -> Iterator[str]:
        return (self._table.ids[row] for row in self._rows)

    def __add__(self, other: "CueList") -> "CueList":
        return CueList(self._table, np.r_[self._rows, other.rows_in(self._table)])

    def position(self, cue_id: str) -> int | None:
        if cue_id not in self._table:
            return None
        found = np.flatnonzero(self._rows == self._table.row_of(cue_id))
        return int(found[0]) if len(found) else None

    def take(self, chosen: Array | slice) -> "CueList":
        """By a slice, a mask or positions."""
        return CueList(self._table, self._rows[chosen])

    def among(self, other: "CueList") -> "CueList":
        """Those that `other` holds too, in this list's order."""
        return self.take(np.isin(self._rows, other.rows_in(self._table)))

    def without(self, other: "CueList") -> "CueList":
        return self.take(~np.isin(self._rows, other.rows_in(self._table)))

    def only(self, ids: Iterable[str]) -> "CueList":
        """Those of `ids` that this list holds, in their order."""
        return list_by_ids(self._table, ids).among(self)

    def move(self, cue_id: str, position: int) -> "CueList":
        """With one cue, if it is here, at another position."""
        if (now := self.position(cue_id)) is None:
            return self
        rows = np.insert(np.delete(self._rows, now), min(position, len(self) - 1), self._rows[now])
        return CueList(self._table, rows)

    def rows_in(self, table: CueTable) -> Array:
        """For the project's own use. Cues that a later revision lacks are left out."""
        return self._rows if table is self._table else list_by_ids(table, self).rows_in(table)

    @property
    def pixels(self) -> Array:
        """(cues, 2): each peak's column and row on the grid."""
        return self._table.pixels[self._rows]

    @property
    def sites(self) -> Array:
        """The name of each one's site."""
        return self._table.site[self._rows]

    def at_site(self, site: str) -> "CueList":
        return self.take(self.sites == site)

    @property
    def scores(self) -> Array:
        return self._table.score[self._rows]

    @property
    def pair_scores(self) -> Array:
        """As the heat shows them: without the weight for having lasted."""
        return self._table.pair_score[self._rows]

    @property
    def areas_px(self) -> Array:
        return self._table.area_px[self._rows]

    @property
    def suspected(self) -> Array:
        """Whether each is suspected of being cloud, haze or shadow."""
        return (self._table.suspected != "")[self._rows]

    @property
    def after_frames(self) -> Array:
        return self._table.after_frame[self._rows]


def list_by_ids(table: CueTable, ids: Iterable[str]) -> CueList:
    return CueList(table, np.array([table.row_of(one) for one in ids if one in table], int))
