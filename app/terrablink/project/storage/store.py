"""Reading and writing the tables of a project. docs/project-format.md describes them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from terrablink.arrays import Array
from terrablink.change.cues import feature_spaces, features
from terrablink.errors import Error
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.imagery.grid import Grid
from terrablink.learning.tables import find_nearest_rows
from terrablink.learning.ward import build_ward_tree
from terrablink.project.storage.coordinates import peaks_px
from terrablink.project.storage.database import Database
from terrablink.project.storage.records import CUE_COLUMNS, PICTURE_COLUMNS, Detection, StoredCue, unpack_features
from terrablink.project.storage.stored_events import Event

_WHOLE_CUES = f"SELECT {', '.join(StoredCue._fields)} FROM cues JOIN pictures USING (id)"


class CueTree(NamedTuple):
    """The Ward tree of the cues. Its leaves are the first cues in order; later cues attach beside their nearest."""

    parent: Array
    length: Array


class Store(Database):
    """A project's database, with a typed accessor for each table. It caches nothing; the `Journal` does."""

    def _read_meta(self, key: str) -> bytes:
        found = self.rows("SELECT value FROM meta WHERE key = ?", key)
        return found[0][0] if found else b""

    def _write_meta(self, **values: bytes) -> None:
        """Write values of the table `meta`, and raise the revision."""
        with self.transaction():
            values["revision"] = b"%d" % (self.revision + 1)
            self.write("INSERT OR REPLACE INTO meta VALUES (?, ?)", values.items())

    @property
    def revision(self) -> int:
        """Rises whenever the cues or the detection change."""
        return int(self._read_meta("revision") or 0)

    # Sites

    def detections(self) -> dict[str, Detection]:
        """By site, in the order in which they were first stored."""
        found, decoder = self.rows("SELECT name, detection FROM sites ORDER BY rowid"), msgspec.json.Decoder(Detection)
        try:
            return {site: decoder.decode(stored) for site, stored in found}
        except msgspec.DecodeError as error:
            raise Error(f"{self.file} is damaged ({error}). Restore it from a copy.") from error

    def put_detection(self, detection: Detection) -> None:
        """Add a site, or replace its detection."""
        upsert = "INSERT INTO sites (name, detection) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET detection = ?2"
        with self.transaction():
            self.write(upsert, [(detection.site, msgspec.json.encode(detection))])
            self._write_meta()

    def suspected_clouds(self, site: str) -> dict[str, CloudMask]:
        """By acquisition id."""
        found = self.rows("SELECT frame, factor, png FROM suspicions WHERE site = ?", site)
        return {acquisition: CloudMask(factor, png) for acquisition, factor, png in found}

    def replace_suspected_clouds(self, site: str, suspected_clouds: Mapping[str, CloudMask]) -> None:
        rows = ((site, acquisition, mask.factor, mask.png) for acquisition, mask in suspected_clouds.items())
        with self.transaction():
            self.write("DELETE FROM suspicions WHERE site = ?", [(site,)])
            self.write("INSERT INTO suspicions VALUES (?, ?, ?, ?)", rows)

    # Cues

    def tree(self, site: str) -> CueTree:
        ((parent, length),) = self.rows("SELECT tree_parent, tree_length FROM sites WHERE name = ?", site)
        return CueTree(
            np.frombuffer(parent or b"", "<i4").astype(int), np.frombuffer(length or b"", "<f4").astype(float)
        )

    def bare_cues(self) -> list[StoredCue]:
        """Every cue, without its outline and chips."""
        return [StoredCue(*row) for row in self.rows(f"SELECT {', '.join(CUE_COLUMNS)} FROM cues ORDER BY rowid")]

    def cues(self, ids: Iterable[str]) -> list[StoredCue]:
        """Whole rows."""
        return [StoredCue(*row) for one in ids for row in self.rows(f"{_WHOLE_CUES} WHERE id = ?", one)]

    def cues_at(self, site: str) -> list[StoredCue]:
        """The whole rows of all of a site's cues."""
        return [StoredCue(*row) for row in self.rows(f"{_WHOLE_CUES} WHERE site = ? ORDER BY cues.rowid", site)]

    def picture(self, column: str, cue_id: str) -> bytes | None:
        found = self.rows(f"SELECT {column} FROM pictures WHERE id = ?", cue_id)
        return found[0][0] if found else None

    def replace_cues(self, site: str, cues: Sequence[StoredCue], wait_for_tree: Callable[[], CueTree]) -> None:
        """The tree is waited for last, so that it can be built while the rows are written."""
        with self.transaction():
            self.write("DELETE FROM pictures WHERE id IN (SELECT id FROM cues WHERE site = ?)", [(site,)])
            self.write("DELETE FROM cues WHERE site = ?", [(site,)])
            self.add_cues(cues)
            tree = wait_for_tree()
            row = tree.parent.astype("<i4").tobytes(), tree.length.astype("<f4").tobytes(), site
            self.write("UPDATE sites SET tree_parent = ?, tree_length = ? WHERE name = ?", [row])

    def add_cues(self, cues: Sequence[StoredCue]) -> None:
        split = len(CUE_COLUMNS)
        with self.transaction():
            self.insert("cues", CUE_COLUMNS, [cue[:split] for cue in cues])
            self.insert("pictures", ("id", *PICTURE_COLUMNS), [(cue.id, *cue[split:]) for cue in cues])
            self._write_meta()

    def aliases(self) -> dict[str, str]:
        """Other ids of cues, each with the id that it has here."""
        return dict(self.rows("SELECT alias, id FROM aliases"))

    def add_aliases(self, aliases: Mapping[str, str]) -> None:
        with self.transaction():
            self.write("UPDATE aliases SET id = ?2 WHERE id = ?1", aliases.items())
            self.write("INSERT OR REPLACE INTO aliases VALUES (?, ?)", aliases.items())
            self._write_meta()

    # What analysts did

    def events(self, after_row: int = 0) -> tuple[list[Event], int]:
        """The events stored after a row of the log, and the last row."""
        found = self.rows("SELECT rowid, event FROM log WHERE rowid > ? ORDER BY rowid", after_row)
        decoder = msgspec.json.Decoder(Event)
        try:
            return [decoder.decode(event) for _, event in found], found[-1][0] if found else after_row
        except msgspec.DecodeError as error:
            raise Error(f"The log in {self.file} is damaged ({error}). Restore it from a copy.") from error

    def append(self, events: Iterable[Event]) -> None:
        rows = ((e.id, e.time.isoformat(), e.analyst, msgspec.json.encode(e).decode()) for e in events)
        self.write("INSERT OR IGNORE INTO log VALUES (?, ?, ?, ?)", rows)

    def coverage(self, site: str, acquisition_id: str | None = None) -> list[tuple[str, float, float]]:
        """A site's viewed cells on one acquisition, or on all, as (acquisition id, x, y)."""
        query = "SELECT frame, x, y FROM coverage WHERE site = ?1 AND (?2 IS NULL OR frame = ?2)"
        return self.rows(query, site, acquisition_id)

    def add_coverage(self, site: str, cells: Iterable[tuple[str, float, float]]) -> None:
        self.write("INSERT OR IGNORE INTO coverage VALUES (?, ?, ?, ?)", ((site, *cell) for cell in cells))

    def memo(self, key: str) -> bytes | None:
        found = self.rows("SELECT value FROM memos WHERE key = ?", key)
        return found[0][0] if found else None

    def set_memo(self, key: str, value: bytes | None) -> None:
        if value is None:
            self.write("DELETE FROM memos WHERE key = ?", [(key,)])
        else:
            self.write("INSERT OR REPLACE INTO memos VALUES (?, ?)", [(key, value)])


_CROWDING_PX = 10.0
_CROWDING_NEIGHBOURS = 12
_NOWHERE_PX = -1e6


def _measure_crowding(cues: Sequence[StoredCue], grid: Grid) -> Array:
    """From 0 to 1: how close a stronger cue lies. Often it is another part of the same site."""
    scores = np.array([cue.score for cue in cues])
    places = np.nan_to_num(peaks_px(cues, grid), nan=_NOWHERE_PX)
    distances, near = find_nearest_rows(places, _CROWDING_NEIGHBOURS)
    closeness = np.exp(-0.5 * (distances / _CROWDING_PX) ** 2)
    return np.where(scores[near] > scores[:, None], closeness, 0).max(axis=1)


def store_cues_with_tree(store: Store, cues: Sequence[StoredCue], detection: Detection) -> None:
    """Make these the cues of a stored site, with their rarity and crowding filled in. Their tree grows meanwhile."""
    if not cues:
        store.replace_cues(detection.site, [], lambda: CueTree(np.zeros(0, int), np.zeros(0)))
        return
    measured = unpack_features(cues, detection.layout).conform(features.choose_layout(detection.layout))
    with threadpool_limits(1), ThreadPoolExecutor(1) as background:
        tree = background.submit(lambda: CueTree(*build_ward_tree(feature_spaces.FeatureSpaces.of(measured).grouping)))
        # In a series, cloud that no mask caught is rare too. What did not last is not promoted for that.
        rarities = feature_spaces.rarity(measured) * np.array([cue.weight for cue in cues]) ** 2
        columns = zip(cues, rarities.tolist(), _measure_crowding(cues, detection.survey.grid).tolist(), strict=True)
        filled = [
            cue._replace(site=detection.site, rarity=rarity, crowding=crowding) for cue, rarity, crowding in columns
        ]
        store.replace_cues(detection.site, filled, tree.result)
