"""Which cues an open project holds in memory.

Many sites have too many cues to hold. Each has a *head* of its best, and the heads share one budget. A head doubles as
the review uses it up. So the heads depend only on the stored cues and on the log. Objects are in no head, and use
none up.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from terrablink.project.storage.cue_table import CueTable, Head
from terrablink.project.storage.records import Detection
from terrablink.project.storage.store import Store


@dataclass(frozen=True)
class HeadParams:
    budget: int = 24_000
    """Cues in all the heads before the review, where there are several sites. An only site is held whole."""
    min_depth: int = 16
    depth_per_reviewed: int = 2
    """A head is at least so many times as deep as the site has cues in the log."""
    proposals: int = 100_000
    """So many are listed, site by site. One site's are listed whole, however many they are."""


PARAMS = HeadParams()


class _HeadKey(NamedTuple):
    revision: int
    depth: int | None
    """None for the whole site."""


class HeadReader:
    """Builds the cue table, and reads only the heads that differ from the last time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._keys: dict[str, _HeadKey] = {}
        self._heads: dict[str, Head] = {}
        self._revisions: Mapping[str, int] = {}
        self._counts: Mapping[str, int] = {}
        self._shared_depth = 0
        self._reviewed: Counter[str] = Counter()

    def start_over(self, revisions: Mapping[str, int], counts: Mapping[str, int]) -> None:
        """Take each site's revision and number of cues, and forget what the log has named."""
        self._revisions, self._counts = revisions, counts
        self._shared_depth = _share_budget(list(counts.values()))
        self._reviewed = Counter()

    def note_named(self, ids: Iterable[str]) -> bool:
        """Take note of cues that the log names for the first time. True if a head has to grow."""
        counts = self._store.count_by_site(ids)
        self._reviewed.update(counts)
        return any(self._choose_key(site) != self._keys.get(site) for site in counts)

    def _choose_key(self, site: str) -> _HeadKey:
        depth = self._shared_depth
        while depth < PARAMS.depth_per_reviewed * self._reviewed[site]:
            depth *= 2
        return _HeadKey(self._revisions[site], depth if depth < self._counts[site] else None)

    def read_table(
        self, detections: Mapping[str, Detection], aliases: Mapping[str, str], held_site: str | None
    ) -> CueTable:
        """The heads, and then the other cues of `held_site`."""
        keys = {site: self._choose_key(site) for site in detections}
        if keys != self._keys:
            self._heads = {
                site: self._heads[site]
                if self._keys.get(site) == key
                else Head.read(self._store, detections[site], key.depth)
                for site, key in keys.items()
            }
            self._keys = keys
        table = CueTable(detections, self._heads, aliases, held_site)
        if held_site in self._heads and not self._heads[held_site].whole:
            table.put([cue for cue in self._store.bare_cues(held_site) if cue.id not in table])
        return table


def _share_budget(counts: list[int]) -> int:
    """The depth of every head. It is a power of two, so that one more site seldom changes it."""
    depth = PARAMS.min_depth
    while depth < max(counts, default=0):
        if len(counts) > 1 and sum(min(count, 2 * depth) for count in counts) > PARAMS.budget:
            break
        depth *= 2
    return depth
