"""The cues that a project holds in memory, as columns."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from operator import attrgetter

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change.cues.extraction import BESIDE_PX
from terrablink.change.cues.features.layout import CueFeatures
from terrablink.change.large.large_changes import LEADING_PROMINENCE
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.acquisitions import Survey
from terrablink.project.storage.bands import join_features
from terrablink.project.storage.coordinates import peaks_px
from terrablink.project.storage.records import Detection, StoredCue
from terrablink.project.storage.store import CueTree, Store

DateKey = str | tuple[str, str]
"""An acquisition's id, at any site that has it, or a site's name and an id."""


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
    """One of "detected", "similar", "compared" and `OWN_OUTLINES`, or "example" for a cue of another project."""
    before_frame: str
    after_frame: str
    """The ids of the two acquisitions."""
    suspected: str | None = None
    """One of "cloud", "haze" or "shadow", where the cloud screen takes it for that."""
    large: bool = False
    """Whether it was found on the overview of the whole scene."""
    site: str = ""
    """The name of its site, in whose CRS x and y are."""
    proposed_as: str = ""
    """The key of the group whose map has proposed it as an object, if any has."""

    @classmethod
    def of(cls, cue: StoredCue) -> "Cue":
        return cls(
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
            proposed_as=cue.proposed_as,
        )


def fill_in_area(cue: StoredCue, detection: Detection) -> StoredCue:
    """From the pixel size that the user gave, for imagery with no CRS."""
    return cue if detection.pixel_size_m is None else cue._replace(area_m2=cue.area_px * detection.pixel_size_m**2)


def refuse_id(cue_id: str) -> Error:
    return Error(f"There is no cue {cue_id!r} in this project. Take ids from its queue.")


@dataclass(frozen=True, eq=False)
class Head:
    """The best cues of a site, or all of them."""

    cues: list[StoredCue]
    whole: bool
    tree: CueTree | None
    """The stored one, if the cues are whole."""
    parts_of_large: dict[int, Array]
    """By the position of each prominent large change, those of the parts that lie in it at its time."""

    @classmethod
    def read(cls, store: Store, detection: Detection, depth: int | None) -> "Head":
        site = detection.site
        cues = store.bare_cues(site) if depth is None else store.bare_cues_by_depth(site, depth)
        tree = store.tree(site) if depth is None else None
        tree = tree if tree and len(tree.parent) else None
        return cls(cues, depth is None, tree, _find_parts_of_large(store, detection.survey, cues))


def _find_parts_of_large(store: Store, survey: Survey, cues: Sequence[StoredCue]) -> dict[int, Array]:
    prominent = [at for at, cue in enumerate(cues) if cue.prominence >= LEADING_PROMINENCE and cue.origin != "example"]
    parts = np.array([at for at, cue in enumerate(cues) if cue.part], int)
    if not (prominent and len(parts)):
        return {}
    peaks = shapely.STRtree(shapely.points(peaks_px([cues[at] for at in parts], survey.grid)))
    index_of = survey.index_of
    first_seen = np.array([index_of.get(cues[at].after_frame, -1) for at in parts])
    found = {}
    for at in prominent:
        large = cues[at]
        outline = vectors.to_pixels(shapely.from_wkb([store.picture("outline", large.id)]), None, survey.grid)[0]
        inside = peaks.query(outline, "dwithin", distance=BESIDE_PX)
        start, end = index_of.get(large.before_frame, -1), index_of.get(large.until_frame or large.after_frame, -1)
        found[at] = parts[inside[(start < first_seen[inside]) & (first_seen[inside] <= end)]]
    return found


def lengthen(column: Array, length: int, value: object = 0) -> Array:
    """With so many entries. The new ones have this value."""
    if length == len(column):
        return column
    return np.concatenate([column, np.full((length - len(column), *column.shape[1:]), value, column.dtype)])


_COPIED_COLUMNS = {
    **dict.fromkeys(("site", "origin", "before_frame", "after_frame", "until_frame", "suspected"), object),
    **dict.fromkeys(("lasted", "score", "pair_score", "rarity", "crowding", "area_px", "area_m2"), float),
    "part": bool,
    "repeated": bool,
    "depth": int,
}
_DERIVED_COLUMNS = {
    **dict.fromkeys(("detected", "example", "imported", "is_object", "reshaped", "dropped"), bool),
    **dict.fromkeys(("site_number", "proposal_key", "put_numbers", "outline_versions"), int),
    "prominence": float,
    "pixels": (float, 2),
    "measured_pixels": (float, 2),
}


class CueTable:
    """The cues in memory. Each array has an entry for each cue, and a cue's number in them is its row.

    The sites' heads come first. The other cues are ranked and grouped beside them, and change nothing by being here.
    They come and go without moving any row.
    """

    site: Array
    origin: Array
    before_frame: Array
    after_frame: Array
    until_frame: Array
    suspected: Array
    lasted: Array
    """1, 0, or NaN where no later date shows the place."""
    score: Array
    pair_score: Array
    rarity: Array
    crowding: Array
    area_px: Array
    area_m2: Array
    part: Array
    repeated: Array
    depth: Array
    prominence: Array
    detected: Array
    example: Array
    imported: Array
    is_object: Array
    reshaped: Array
    dropped: Array
    """Which are no longer stored."""
    site_number: Array
    """Each cue's site, as its position among the project's."""
    proposal_key: Array
    """For a proposal that is for an analyst to judge, the position of its group's key in `proposal_keys`; else -1."""
    pixels: Array
    """(cues, 2) columns and rows of each one's own grid; NaN for an example. Like the areas, they follow reshaping."""
    measured_pixels: Array
    """The same, as they are stored."""
    put_numbers: Array
    """The value of `puts` when each was last read."""
    outline_versions: Array
    """Each rises when its cue is reshaped, or read again."""

    def __init__(
        self,
        detections: Mapping[str, Detection],
        heads: Mapping[str, Head],
        aliases: Mapping[str, str],
        held_site: str | None,
    ) -> None:
        self.heads, self.aliases, self._detections = heads, aliases, detections
        self.whole_sites = {site for site, head in heads.items() if head.whole or site == held_site}
        """Those that have all their cues here, objects aside."""
        self.proposal_sites: set[str] = set()
        """Those that have all their proposals here."""
        self.proposal_keys: list[str] = []
        self.ids: list[str] = []
        self.puts = 0
        """Rises whenever cues are added, replaced or dropped."""
        self._cues: list[StoredCue] = []
        self._before_reshaping: dict[int, StoredCue] = {}
        self._rows: dict[str, int] = {}
        self._rows_by_site: dict[str, Array] = {}
        self._site_numbers = {site: number for number, site in enumerate(detections)}
        for name, kind in (_COPIED_COLUMNS | _DERIVED_COLUMNS).items():
            setattr(self, name, np.zeros(0, kind))
        self._store_rows([cue for head in heads.values() for cue in head.cues])
        self.head_rows = len(self)

    def put(self, cues: Sequence[StoredCue]) -> None:
        """Add cues beside the heads, or replace those that have their ids."""
        self._store_rows(sorted(cues, key=attrgetter("site", "depth")))

    def drop(self, ids: Iterable[str]) -> None:
        if rows := [self._rows.pop(one) for one in ids]:
            self.dropped[rows] = True
            self.puts += 1

    def reshape(self, rows: Array, cues: Sequence[StoredCue]) -> None:
        """Show some rows as these cues, which have other outlines than the stored ones, or the same again."""
        self._before_reshaping |= {row: self.get_measured(row) for row in rows.tolist()}
        self._fill(rows, cues)

    def _store_rows(self, cues: Sequence[StoredCue]) -> None:
        if not cues:
            return
        self._add_rows([cue for cue in cues if cue.id not in self._rows])
        rows = np.array([self._rows[cue.id] for cue in cues])
        for row in self._before_reshaping.keys() & rows.tolist():
            del self._before_reshaping[row]
        self._fill(rows, [fill_in_area(cue, self._detections[cue.site]) for cue in cues])
        self.puts += 1
        self.measured_pixels[rows], self.put_numbers[rows] = self.pixels[rows], self.puts

    def _add_rows(self, cues: Sequence[StoredCue]) -> None:
        rows = {cue.id: row for row, cue in enumerate(cues, len(self))}
        self._rows |= rows | {alias: rows[one] for alias, one in self.aliases.items() if one in rows}
        self.ids += rows
        self._cues += cues
        for name in _COPIED_COLUMNS | _DERIVED_COLUMNS:
            setattr(self, name, lengthen(getattr(self, name), len(self)))
        self._rows_by_site = {}

    def _fill(self, rows: Array, cues: Sequence[StoredCue]) -> None:
        for row, cue in zip(rows.tolist(), cues, strict=True):
            self._cues[row] = cue
        for name, kind in _COPIED_COLUMNS.items():
            getattr(self, name)[rows] = np.array(list(map(attrgetter(name), cues)), kind)
        origin = self.origin[rows]
        self.detected[rows], self.example[rows] = origin == "detected", origin == "example"
        self.imported[rows], self.is_object[rows] = origin == "imported", [cue.is_object for cue in cues]
        self.reshaped[rows] = [cue.outline is not None for cue in cues]
        self.prominence[rows] = [cue.prominence if cue.large else 0 for cue in cues]
        self.proposal_key[rows] = [self._number_proposal_key(cue) for cue in cues]
        self.site_number[rows] = site_number = np.array([self._site_numbers[cue.site] for cue in cues])
        self.outline_versions[rows] += 1
        for own in np.split(rows, np.flatnonzero(np.diff(site_number)) + 1):
            self.pixels[own] = peaks_px(self._take(own), self._detections[self.site[own[0]]].survey.grid)

    def _number_proposal_key(self, cue: StoredCue) -> int:
        if not cue.proposed_as or cue.origin == "forced":
            return -1
        if cue.proposed_as not in self.proposal_keys:
            self.proposal_keys.append(cue.proposed_as)
        return self.proposal_keys.index(cue.proposed_as)

    def _take(self, rows: Array) -> list[StoredCue]:
        return [self._cues[row] for row in rows.tolist()]

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, cue_id: object) -> bool:
        return cue_id in self._rows

    @property
    def is_whole(self) -> bool:
        """Whether it has every cue of the project, objects aside."""
        return len(self.whole_sites) == len(self.heads)

    @cached_property
    def parts_of_large(self) -> dict[int, Array]:
        """By the row of each prominent large change, the rows of the parts that lie in it at its time."""
        return {
            int(self.rows_at(site)[large]): self.rows_at(site)[parts]
            for site, head in self.heads.items()
            for large, parts in head.parts_of_large.items()
        }

    def rows_at(self, site: str) -> Array:
        if site not in self._rows_by_site:
            self._rows_by_site[site] = np.flatnonzero(self.mask_site(site))
        return self._rows_by_site[site]

    def mask_site(self, site: str) -> Array:
        return self.site_number == self._site_numbers.get(site, -1)

    def mask_dates(self, column: Array, dates: Collection[DateKey]) -> Array:
        """Which entries of a column of acquisition ids are among `dates`."""
        wanted = set(dates)
        return np.array(
            [one in wanted or (site, one) in wanted for site, one in zip(self.site, column, strict=True)], bool
        )

    def read_features(self, rows: Array) -> CueFeatures:
        """The rows' sites must have bands that can be compared."""
        return join_features(self._take(rows), self._detections)

    def row_of(self, cue_id: str) -> int:
        """By its id, or by another that it has had."""
        if cue_id not in self._rows:
            raise refuse_id(cue_id)
        return self._rows[cue_id]

    def own_id(self, cue_id: str) -> str:
        return self.aliases.get(cue_id, cue_id)

    def get_stored(self, row: int) -> StoredCue:
        """Without its chips, and without its outline unless it has been reshaped."""
        return self._cues[row]

    def get_measured(self, row: int) -> StoredCue:
        """As it was before any reshaping."""
        return self._before_reshaping.get(row, self._cues[row])

    def cue(self, row: int) -> Cue:
        return Cue.of(self._cues[row])
