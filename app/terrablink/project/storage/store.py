"""Reading and writing the tables of a project. docs/project-format.md describes them."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.project.storage.database import Database
from terrablink.project.storage.records import CUE_COLUMNS, OWN_OUTLINES, PICTURE_COLUMNS, Detection, StoredCue
from terrablink.project.storage.stored_events import Event

_BARE_CUES = f"SELECT {', '.join(CUE_COLUMNS)} FROM cues"
_WHOLE_CUES = f"SELECT {', '.join(StoredCue._fields)} FROM cues JOIN pictures USING (id)"
_COVERED = "covered:"
_IN_JSON_LIST = "IN (SELECT value FROM json_each(?))"
_NO_OBJECT = f"origin NOT IN {OWN_OUTLINES}"
_PROPOSAL = "proposed_as != '' AND origin != 'forced'"


def _encode_list(values: Iterable[str]) -> str:
    return json.dumps(list(values))


class CueTree(NamedTuple):
    """The Ward tree of the cues. Its leaves are the first cues in order; later cues attach beside their nearest."""

    parent: Array
    length: Array


class Store(Database):
    """A project's database, with a typed accessor for each table. It caches nothing; the `Journal` does."""

    @property
    def revision(self) -> int:
        """Rises whenever the cues or the detection of any site change. Objects play no part."""
        found = self.rows("SELECT value FROM meta WHERE key = 'revision'")
        return int(found[0][0]) if found else 0

    def _revise(self, sites: Iterable[str] = ()) -> None:
        """Raise the revision, and give it to the sites that have changed."""
        with self.transaction():
            revision = self.revision + 1
            self.write("INSERT OR REPLACE INTO meta VALUES ('revision', ?)", [(b"%d" % revision,)])
            self.write("UPDATE sites SET revision = ? WHERE name = ?", [(revision, site) for site in sites])

    # Sites

    def site_revisions(self) -> dict[str, int]:
        """The revision at which each site last changed, in the order in which they were first stored."""
        return dict(self.rows("SELECT name, revision FROM sites ORDER BY rowid"))

    def detection(self, site: str) -> Detection | None:
        found = self.rows("SELECT detection FROM sites WHERE name = ?", site)
        return self._decode_detection(found[0][0]) if found else None

    def detections(self) -> dict[str, Detection]:
        """By site, in the order in which they were first stored."""
        found = self.rows("SELECT name, detection FROM sites ORDER BY rowid")
        return {site: self._decode_detection(stored) for site, stored in found}

    def _decode_detection(self, stored: bytes) -> Detection:
        try:
            return msgspec.json.decode(stored, type=Detection)
        except msgspec.DecodeError as error:
            raise Error(f"{self.file} is damaged ({error}). Restore it from a copy.") from error

    def put_detection(self, detection: Detection) -> None:
        """Add a site, or replace its detection."""
        upsert = "INSERT INTO sites (name, detection) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET detection = ?2"
        with self.transaction():
            self.write(upsert, [(detection.site, msgspec.json.encode(detection))])
            self._revise([detection.site])

    def suspected_clouds(self, site: str) -> dict[str, CloudMask]:
        """By acquisition id."""
        found = self.rows("SELECT frame, factor, png FROM suspicions WHERE site = ?", site)
        return {acquisition: CloudMask(factor, png) for acquisition, factor, png in found}

    def replace_suspected_clouds(self, site: str, suspected_clouds: Mapping[str, CloudMask]) -> None:
        rows = ((site, acquisition, mask.factor, mask.png) for acquisition, mask in suspected_clouds.items())
        with self.transaction():
            self.write("DELETE FROM suspicions WHERE site = ?", [(site,)])
            self.write("INSERT INTO suspicions VALUES (?, ?, ?, ?)", rows)
            self._revise([site])

    # Cues

    def tree(self, site: str) -> CueTree:
        ((parent, length),) = self.rows("SELECT parent, length FROM trees WHERE site = ?", site) or [(b"", b"")]
        return CueTree(
            np.frombuffer(parent or b"", "<i4").astype(int), np.frombuffer(length or b"", "<f4").astype(float)
        )

    def bare_cues(self, site: str) -> list[StoredCue]:
        """All of a site's cues that are no objects, without their outlines and chips."""
        query = f"{_BARE_CUES} WHERE site = ? AND {_NO_OBJECT} ORDER BY rowid"
        return [StoredCue(*row) for row in self.rows(query, site)]

    def bare_cues_by_depth(self, site: str, count: int, start: int = 0) -> list[StoredCue]:
        """`count` of those that are not repeated, after the first `start`."""
        query = (
            f"{_BARE_CUES} WHERE site = ? AND repeated = 0 AND {_NO_OBJECT}"
            " ORDER BY depth, score, rarity LIMIT ? OFFSET ?"
        )
        return [StoredCue(*row) for row in self.rows(query, site, count, start)]

    def find_bare_cues(self, ids: Iterable[str]) -> list[StoredCue]:
        """Those of these cues that there are, in stored order."""
        found = self.rows(f"{_BARE_CUES} WHERE id {_IN_JSON_LIST} ORDER BY rowid", _encode_list(ids))
        return [StoredCue(*row) for row in found]

    def locate_cues(self, ids: Iterable[str]) -> dict[str, tuple[str, str]]:
        """For each id that names a cue, directly or as an alias, that cue's own id and its site."""
        query = (
            "SELECT asked.value, cues.id, cues.site FROM json_each(?) AS asked LEFT JOIN aliases ON alias = asked.value"
            " JOIN cues ON cues.id = coalesce(aliases.id, asked.value)"
        )
        return {asked: (own_id, site) for asked, own_id, site in self.rows(query, _encode_list(ids))}

    def count_by_site(self, ids: Iterable[str]) -> dict[str, int]:
        """How many of some cues lie at each site, not counting objects."""
        query = f"SELECT site, count(*) FROM cues WHERE id {_IN_JSON_LIST} AND {_NO_OBJECT} GROUP BY +site"
        return dict(self.rows(query, _encode_list(ids)))

    def count_cues(self, site: str, dates: Collection[str] | None = None) -> int:
        """The detected cues that are not repeated: all, or those that have one of `dates` among their own."""
        found = self.rows("SELECT cues, before_frame, after_frame, until_frame FROM cue_counts WHERE site = ?", site)
        return sum(count for count, *own in found if dates is None or any(one in dates for one in own))

    def rank_cue(self, cue: StoredCue, column: Literal["score", "rarity"]) -> int:
        """A cue's place among its site's by one measure, from 1 for the highest."""
        query = f"SELECT count(*) FROM cues WHERE site = ? AND repeated = 0 AND depth > 0 AND {column} > ?"
        return 1 + self.rows(query, cue.site, getattr(cue, column))[0][0]

    def cues(self, ids: Iterable[str]) -> list[StoredCue]:
        """Whole rows."""
        return [StoredCue(*row) for one in ids for row in self.rows(f"{_WHOLE_CUES} WHERE id = ?", one)]

    def cues_at(self, site: str) -> list[StoredCue]:
        """The whole rows of all of a site's cues."""
        return [StoredCue(*row) for row in self.rows(f"{_WHOLE_CUES} WHERE site = ? ORDER BY cues.rowid", site)]

    def outlines(self, ids: Iterable[str]) -> dict[str, bytes | None]:
        """As they were measured, by id."""
        return dict(self.rows(f"SELECT id, outline FROM pictures WHERE id {_IN_JSON_LIST}", _encode_list(ids)))

    def picture(self, column: str, cue_id: str) -> bytes | None:
        found = self.rows(f"SELECT {column} FROM pictures WHERE id = ?", cue_id)
        return found[0][0] if found else None

    def replace_cues(self, site: str, cues: Sequence[StoredCue], wait_for_tree: Callable[[], CueTree]) -> None:
        """The tree is waited for last, so that it can be built while the rows are written."""
        with self.transaction():
            self.write("DELETE FROM pictures WHERE id IN (SELECT id FROM cues WHERE site = ?)", [(site,)])
            self.write("DELETE FROM cues WHERE site = ?", [(site,)])
            self.add_cues(cues)
            self._count_again(site)
            tree = wait_for_tree()
            row = site, tree.parent.astype("<i4").tobytes(), tree.length.astype("<f4").tobytes()
            self.write("INSERT OR REPLACE INTO trees VALUES (?, ?, ?)", [row])

    def set_repeated(self, site: str, ids: Iterable[str]) -> None:
        """Make exactly these of a site's cues repeats of a neighbour's."""
        wanted = set(ids)
        with self.transaction():
            stored = {one for (one,) in self.rows("SELECT id FROM cues WHERE site = ? AND repeated = 1", site)}
            if changed := stored ^ wanted:
                flags = [(one in wanted, one, site) for one in changed]
                self.write("UPDATE cues SET repeated = ? WHERE id = ? AND site = ?", flags)
                self._count_again(site)

    def _count_again(self, site: str) -> None:
        self.write("DELETE FROM cue_counts WHERE site = ?", [(site,)])
        self.write(
            "INSERT INTO cue_counts SELECT site, before_frame, after_frame, until_frame, count(*) FROM cues"
            " WHERE site = ? AND repeated = 0 AND origin = 'detected' GROUP BY 2, 3, 4",
            [(site,)],
        )
        self._revise([site])

    def add_cues(self, cues: Sequence[StoredCue]) -> None:
        """Add cues that were not detected, such as marks and examples. Detected ones come by `replace_cues`."""
        split = len(CUE_COLUMNS)
        with self.transaction():
            self.insert("cues", CUE_COLUMNS, [cue[:split] for cue in cues])
            self.insert("pictures", ("id", *PICTURE_COLUMNS), [(cue.id, *cue[split:]) for cue in cues])
            if sites := {cue.site for cue in cues if not cue.is_object}:
                self._revise(sites)

    def aliases(self) -> dict[str, str]:
        """Other ids of cues, each with the id that it has here."""
        return dict(self.rows("SELECT alias, id FROM aliases"))

    def add_aliases(self, aliases: Mapping[str, str]) -> None:
        with self.transaction():
            self.write("UPDATE aliases SET id = ?2 WHERE id = ?1", aliases.items())
            self.write("INSERT OR REPLACE INTO aliases VALUES (?, ?)", aliases.items())
            self._revise()

    # Objects

    def proposals_at(self, site: str) -> list[StoredCue]:
        """The whole rows of the cues that a site's maps have proposed, whatever has become of them."""
        query = f"{_WHOLE_CUES} WHERE site = ? AND proposed_as != '' ORDER BY cues.rowid"
        return [StoredCue(*row) for row in self.rows(query, site)]

    def list_proposal_ids(self, site: str) -> list[str]:
        """Of those that are for an analyst to judge, which forced ones are not."""
        return [one for (one,) in self.rows(f"SELECT id FROM cues WHERE site = ? AND {_PROPOSAL}", site)]

    def count_proposals(self) -> list[tuple[str, str, int]]:
        """How many of those there are, by site and group key."""
        return self.rows(f"SELECT site, proposed_as, count(*) FROM cues WHERE {_PROPOSAL} GROUP BY 1, 2")

    def replace_objects(self, cues: Sequence[StoredCue], dropped: Iterable[str] = ()) -> None:
        """Store some in place of any with their ids, and delete others."""
        ids = [(one,) for one in (*dropped, *(cue.id for cue in cues))]
        with self.transaction():
            self.write("DELETE FROM pictures WHERE id = ?", ids)
            self.write("DELETE FROM cues WHERE id = ?", ids)
            self.add_cues(cues)
            self.write("INSERT OR REPLACE INTO object_changes (id) VALUES (?)", ids)

    @property
    def objects_revision(self) -> int:
        """Rises with each `replace_objects`."""
        return self.rows("SELECT coalesce(max(serial), 0) FROM object_changes")[0][0]

    def list_changed_objects(self, since: int) -> list[tuple[str, str | None]]:
        """The ids that were replaced or deleted after an `objects_revision`, each with its site if it is a proposal."""
        query = (
            f"SELECT id, CASE WHEN {_PROPOSAL} THEN site END FROM object_changes LEFT JOIN cues USING (id)"
            " WHERE serial > ?"
        )
        return self.rows(query, since)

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

    def count_covered_cells(self) -> dict[str, int]:
        """How many cells of each site were viewed on any date."""
        found = self.rows("SELECT key, value FROM meta WHERE key GLOB ?", f"{_COVERED}*")
        return {key.removeprefix(_COVERED): cells for key, cells in found}

    def add_coverage(self, site: str, cells: Iterable[tuple[str, float, float]]) -> None:
        count = "SELECT ?1, count(*) FROM (SELECT DISTINCT x, y FROM coverage WHERE site = ?2)"
        with self.transaction():
            self.write("INSERT OR IGNORE INTO coverage VALUES (?, ?, ?, ?)", ((site, *cell) for cell in cells))
            self.write(f"INSERT OR REPLACE INTO meta {count}", [(_COVERED + site, site)])

    def memo(self, key: str) -> bytes | None:
        found = self.rows("SELECT value FROM memos WHERE key = ?", key)
        return found[0][0] if found else None

    def set_memo(self, key: str, value: bytes | None) -> None:
        if value is None:
            self.write("DELETE FROM memos WHERE key = ?", [(key,)])
        else:
            self.write("INSERT OR REPLACE INTO memos VALUES (?, ?)", [(key, value)])
