"""Which cues an open project holds in memory.

Many sites have too many cues to hold. Each has a *head* of its best, and the heads share one budget. A head doubles as
the review uses it up. So the heads depend only on the stored cues and on the log.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from terrablink.project.storage.cue_table import CueTable, Head
from terrablink.project.storage.records import Detection, StoredCue
from terrablink.project.storage.store import Store


@dataclass(frozen=True)
class HeadParams:
    budget: int = 24_000
    """Cues in all the heads before the review, where there are several sites. An only site is held whole."""
    min_depth: int = 16
    depth_per_reviewed: int = 2
    """A head is at least so many times as deep as the site has cues in the log."""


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
        self._named: dict[str, StoredCue] = {}
        self._reviewed: Counter[str] = Counter()

    def start_over(self, revisions: Mapping[str, int], counts: Mapping[str, int]) -> None:
        """Take each site's revision and number of cues, and forget what the log has named."""
        self._revisions, self._counts = revisions, counts
        self._shared_depth = _share_budget(list(counts.values()))
        self._named, self._reviewed = {}, Counter()

    def note_named(self, ids: Iterable[str], table: CueTable | None) -> bool:
        """Take note of cues that the log names. True if `table` no longer serves."""
        new = [one for one in dict.fromkeys(ids) if one not in self._named]
        held = [table.get_stored(table.row_of(one)) for one in new if one in table] if table else []
        missing = self._store.find_bare_cues(one for one in new if not (table and one in table))
        self._named |= {cue.id: cue for cue in held + missing}
        self._reviewed.update(cue.site for cue in held + missing)
        return bool(missing) or any(self._choose_key(site) != self._keys[site] for site in {cue.site for cue in held})

    def _choose_key(self, site: str) -> _HeadKey:
        depth = self._shared_depth
        while depth < PARAMS.depth_per_reviewed * self._reviewed[site]:
            depth *= 2
        return _HeadKey(self._revisions[site], depth if depth < self._counts[site] else None)

    def read_table(
        self, detections: Mapping[str, Detection], aliases: Mapping[str, str], held_site: str | None
    ) -> CueTable:
        """The heads, and then the other cues that the log names and those of `held_site`."""
        keys = {site: self._choose_key(site) for site in detections}
        if keys != self._keys:
            self._heads = {
                site: self._heads[site]
                if self._keys.get(site) == key
                else Head.read(self._store, detections[site], key.depth)
                for site, key in keys.items()
            }
            self._keys = keys
        others = dict(self._named)
        if held_site in self._heads and not self._heads[held_site].whole:
            others |= {cue.id: cue for cue in self._store.bare_cues(held_site)}
        for site in {cue.site for cue in others.values()}:
            for cue in self._heads[site].cues:
                others.pop(cue.id, None)
        return CueTable(detections, self._heads, list(others.values()), aliases, held_site)


def _share_budget(counts: list[int]) -> int:
    """The depth of every head. It is a power of two, so that one more site seldom changes it."""
    depth = PARAMS.min_depth
    while depth < max(counts, default=0):
        if len(counts) > 1 and sum(min(count, 2 * depth) for count in counts) > PARAMS.budget:
            break
        depth *= 2
    return depth
