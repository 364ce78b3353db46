"""Some of the cue table's rows, in an order."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from terrablink.arrays import Array
from terrablink.project.storage.cue_table import CueTable


class SortedRows:
    """Some of a table's rows in an order that labels do not change. They are sorted again only when they do."""

    def __init__(self, table: CueTable, keys: Callable[[Array], Sequence[Array]]) -> None:
        """`keys` gives those of some rows, the one that counts most last."""
        self._table, self._keys = table, keys
        self._sorted, self._put_numbers = np.zeros(0, int), np.zeros(0, int)

    def sort(self, mask: Array) -> Array:
        rows = np.flatnonzero(mask)
        if not np.array_equal(put_numbers := self._table.put_numbers[rows], self._put_numbers):
            self._sorted, self._put_numbers = rows[np.lexsort(self._keys(rows))], put_numbers
        return self._sorted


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
        """Of lists from before and after a site was held, the sum belongs to the table that loses fewer cues."""
        sums = (
            CueList(table, np.r_[self.rows_in(table), other.rows_in(table)]) for table in (self._table, other._table)
        )
        return max(sums, key=len)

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
        return self.take(other.mask_in(self._table)[self._rows])

    def without(self, other: "CueList") -> "CueList":
        return self.take(~other.mask_in(self._table)[self._rows])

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

    def mask_in(self, table: CueTable) -> Array:
        """The same as a mask over the table."""
        mask = np.zeros(len(table), bool)
        mask[self.rows_in(table)] = True
        return mask

    @property
    def pixels(self) -> Array:
        """(cues, 2): each peak's column and row on the grid."""
        return self._table.pixels[self._rows]

    @property
    def sites(self) -> Array:
        """The name of each one's site."""
        return self._table.site[self._rows]

    def at_site(self, site: str) -> "CueList":
        return self.take(self._table.mask_site(site)[self._rows])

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
        return self._table.suspected[self._rows] != ""

    @property
    def are_objects(self) -> Array:
        """Whether each was made from an outline."""
        return self._table.is_object[self._rows]

    @property
    def after_frames(self) -> Array:
        return self._table.after_frame[self._rows]


def list_by_ids(table: CueTable, ids: Iterable[str]) -> CueList:
    return CueList(table, np.array([table.row_of(one) for one in ids if one in table], int))
