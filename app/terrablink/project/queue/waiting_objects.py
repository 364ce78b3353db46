"""Where objects meet the queue: the proposals that wait for a verdict, and the cues that an object has answered."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery import vectors
from terrablink.project.log.journal import Journal
from terrablink.project.queue.cue_filter import ANY_GROUP
from terrablink.project.storage import heads
from terrablink.project.storage.cue_list import SortedRows
from terrablink.project.storage.cue_table import CueTable, lengthen


@dataclass(frozen=True)
class WaitingParams:
    strip_px: int = 128
    """Proposals of one score are walked back and forth in strips of this height."""
    max_size_ratio: float = 4
    """A cue that is larger than so many times an object shows more than that object."""
    smallest_px: float = 9
    """Objects below this differ in size by chance."""


PARAMS = WaitingParams()


def _mask_proposed(journal: Journal, positions: Array, group_key: str) -> Array:
    """Which of some positions among the groups are that of a key, or of any group."""
    if group_key == ANY_GROUP:
        return positions >= 0
    return (positions >= 0) & (positions == journal.groups.locate_mapped(group_key))


def count_proposals(journal: Journal, group_key: str = ANY_GROUP) -> dict[str, int]:
    """How many wait at each site, whether or not the table has them."""
    table, verdicts, groups = journal.table, journal.cue_labels, journal.groups
    proposers = np.array([*map(groups.locate_mapped, table.proposal_keys), -1])
    is_wanted = _mask_proposed(journal, proposers, group_key)[table.proposal_key]
    decided = table.site_number[is_wanted & (verdicts.proposed < 0) & ~table.dropped]
    counts = dict(zip(journal.detections, (-np.bincount(decided, minlength=len(table.heads))).tolist(), strict=True))
    stored_positions = np.array([groups.locate_mapped(key) for _, key, _ in journal.proposal_counts], int)
    for site, _, count in compress(journal.proposal_counts, _mask_proposed(journal, stored_positions, group_key)):
        counts[site] += count
    return counts


def hold_proposals(journal: Journal, site: str | None) -> list[str]:
    """Have the proposals of one site in the table, or those of the first sites at which any wait. Gives the sites."""
    if site is None:
        waiting = [one for one, count in count_proposals(journal).items() if count]
        stored: Counter[str] = Counter()
        for one, _, count in journal.proposal_counts:
            stored[one] += count
        fitting = np.searchsorted(np.cumsum([stored[one] for one in waiting]), heads.PARAMS.proposals, "right")
        sites = waiting[: max(int(fitting), 1)]
    else:
        sites = [site]
    journal.hold_proposals(sites)
    return sites


class ProposalOrder:
    """Site by site, the highest score first, and then along the ground. Those that were set aside come last."""

    def __init__(self, table: CueTable) -> None:
        self.table = table
        self._sorted = SortedRows(table, self._list_keys)

    def _list_keys(self, rows: Array) -> list[Array]:
        cols, downs = self.table.measured_pixels[rows].T
        strip = downs // PARAMS.strip_px
        return [downs, np.where(strip % 2, -cols, cols), strip, -self.table.score[rows], self.table.site_number[rows]]

    def list_waiting(self, journal: Journal, group_key: str, sites: Collection[str]) -> Array:
        table, verdicts = self.table, journal.cue_labels
        is_listed = np.array([site in sites for site in table.heads])[table.site_number]
        is_listed &= _mask_proposed(journal, verdicts.proposed, group_key)
        rows = self._sorted.sort(table.proposal_key >= 0)
        rows = rows[is_listed[rows]]
        return np.r_[rows[~verdicts.later[rows]], rows[verdicts.later[rows]]]


class AnsweredCues:
    """Finds the cues whose peak lies in a confirmed object of their time. Each outline is looked at once."""

    def __init__(self, table: CueTable) -> None:
        self._table = table
        self._start_over()

    def _start_over(self) -> None:
        self._cue_rows = np.flatnonzero(~self._table.is_object)
        self._peaks: dict[str, tuple[Array, shapely.STRtree]] = {}
        self._pairs = np.zeros((2, 0), int)
        """The rows of objects, and of the cues that lie on them."""
        self._known_versions = np.zeros(0, int)

    def mask(self, journal: Journal) -> Array:
        table, verdicts = self._table, journal.cue_labels
        if np.count_nonzero(~table.is_object) != len(self._cue_rows):
            self._start_over()
        is_of_interest = np.array([*(group.interest != "ignore" for group in verdicts.groups.all), False])
        is_confirmed = table.is_object & is_of_interest[verdicts.group]
        self._known_versions = lengthen(self._known_versions, len(table))
        is_new = is_confirmed & (self._known_versions != table.outline_versions)
        if len(new := np.flatnonzero(is_new)):
            found = [self._find_pairs(journal, new[table.site[new] == site]) for site in set(table.site[new])]
            self._pairs = np.hstack([self._pairs[:, ~is_new[self._pairs[0]]], *found])
            self._known_versions[new] = table.outline_versions[new]
        answered = np.zeros(len(table), bool)
        answered[self._pairs[1, is_confirmed[self._pairs[0]]]] = True
        return answered

    def _find_pairs(self, journal: Journal, rows: Array) -> Array:
        """Of some objects of one site."""
        table, site = self._table, self._table.site[rows[0]]
        survey = journal.detections[site].survey
        if site not in self._peaks:
            own = self._cue_rows[table.mask_site(site)[self._cue_rows] & ~table.example[self._cue_rows]]
            self._peaks[site] = own, shapely.STRtree(shapely.points(table.measured_pixels[own]))
        cue_rows, peaks = self._peaks[site]
        outlines = vectors.to_pixels(journal.read_outlines(table.ids[row] for row in rows), None, survey.grid)
        at, among_peaks = peaks.query(outlines, "intersects")
        pairs = np.array([rows[at], cue_rows[among_peaks]])

        def is_answered(object_row: int, cue_row: int) -> bool:
            one, cue = table.get_stored(object_row), table.get_measured(cue_row)
            (first, last), (cue_first, cue_last) = one.first_dates(survey.index_of), cue.first_dates(survey.index_of)
            fits = cue.area_px <= PARAMS.max_size_ratio * max(one.area_px, PARAMS.smallest_px)
            return fits and first <= cue_last and cue_first <= last

        return pairs[:, np.array([is_answered(*pair) for pair in pairs.T.tolist()], bool)]
