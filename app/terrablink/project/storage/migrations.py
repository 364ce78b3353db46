"""Bringing a project of an earlier format up to date. Each step runs inside its caller's transaction."""

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path, PurePath

import msgspec
from msgspec.structs import replace

from terrablink.change.channels import Channels
from terrablink.change.cues.features.layout import CueFeatures, FeatureLayout, GroupLayout
from terrablink.change.settings import Settings, compared_acquisitions
from terrablink.errors import Error
from terrablink.imagery.acquisitions import Acquisition, Survey
from terrablink.imagery.addresses import Address
from terrablink.imagery.sites import name_site
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.area.stratified_sample import Stratum
from terrablink.project.storage.fingerprints import fingerprint_survey
from terrablink.project.storage.records import Detection
from terrablink.project.storage.stored_events import MIN_PATCH, Edit, Event, StoredSample, format_min_patch

FORMAT_1_SLOTS = 8


def format_1_layout(channels: Sequence[str], width: int = FORMAT_1_SLOTS) -> FeatureLayout:
    """The features of format 1, which had room for `width` channels and left the unused ones 0."""
    slots = [*channels, *(f"unused {number}" for number in range(len(channels), width))]
    zones = "point", "core", "ring", "far"
    textures = "before_texture", "after_texture", "likeness"
    columns = {
        "spectra": [f"{date}_{zone}_{slot}" for date in ("before", "after") for zone in zones for slot in slots],
        "log_change": [f"log_change_{slot}" for slot in slots],
        "texture": [f"{what}_{zone}" for what in textures for zone in ("core", "far")],
        "shape": ["log_area", "elongation"],
        "persistence": ["persistence"],
    }
    return FeatureLayout(tuple(channels), tuple(GroupLayout(name, 1, tuple(names)) for name, names in columns.items()))


def _channel_names(survey: Survey, settings: Settings, acquisitions: Sequence[Acquisition]) -> tuple[str, ...]:
    compared = compared_acquisitions(replace(survey, acquisitions=tuple(acquisitions)), settings)
    return Channels([acquisition.names for acquisition in compared]).names


def _migrate_features(db: sqlite3.Connection, survey: Survey, settings: Settings) -> FeatureLayout:
    """Rewrite the cues' fixed-width features as named columns, and return their layout.

    A cue that fills more slots than there are channels was measured before a date with fewer bands was added.
    """
    channels = _channel_names(survey, settings, survey.acquisitions)
    by_id = {acquisition.id: acquisition for acquisition in survey.acquisitions}
    layout = format_1_layout(channels, len(channels))
    for before, after in db.execute("SELECT DISTINCT before_frame, after_frame FROM cues").fetchall():
        query = "SELECT rowid, features FROM cues WHERE before_frame IS ? AND after_frame IS ?"
        row_ids, blobs = zip(*db.execute(query, (before, after)).fetchall(), strict=True)
        measured = CueFeatures.unpack(format_1_layout(channels), blobs)
        if measured["log_change"][:, len(channels) :].any() and {before, after} <= by_id.keys():
            own_channels = _channel_names(survey, settings, [by_id[before], by_id[after]])
            measured = CueFeatures(format_1_layout(own_channels), measured.rows)
        named = zip(measured.conform(layout).pack(), row_ids, strict=True)
        db.executemany("UPDATE cues SET features = ? WHERE rowid = ?", named)
    return layout


def _migrate_format_1(db: sqlite3.Connection) -> None:
    (stored,) = db.execute("SELECT value FROM meta WHERE key = 'detection'").fetchone() or (b"",)
    detection = msgspec.json.decode(stored)
    del detection["feature_version"]
    survey = msgspec.convert(detection["survey"], Survey)
    settings = msgspec.convert(detection["settings"], Settings)
    detection["survey"] = survey  # converting it has stripped the tokens from its addresses
    detection["layout"] = _migrate_features(db, survey, settings)
    db.execute("UPDATE meta SET value = ? WHERE key = 'detection'", (msgspec.json.encode(detection),))
    for statement in (
        "ALTER TABLE looked RENAME TO coverage",
        "ALTER TABLE cues ADD COLUMN suspected TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE cues ADD COLUMN part INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE cues ADD COLUMN large BLOB",
        "ALTER TABLE cues ADD COLUMN seasonal INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE cues ADD COLUMN until_frame TEXT NOT NULL DEFAULT ''",
        "CREATE TABLE suspicions (frame TEXT PRIMARY KEY, factor INTEGER NOT NULL, png BLOB NOT NULL)",
        "CREATE TABLE aliases (alias TEXT PRIMARY KEY, id TEXT NOT NULL)",
        "CREATE TABLE memos (key TEXT PRIMARY KEY, value BLOB NOT NULL)",
        "INSERT INTO memos SELECT * FROM meta WHERE key LIKE 'place:%'",
        "DELETE FROM meta WHERE key LIKE 'place:%'",
    ):
        db.execute(statement)


def _migrate_format_2(db: sqlite3.Connection) -> None:
    (stored,) = db.execute("SELECT value FROM meta WHERE key = 'detection'").fetchone() or (b"",)
    fields = msgspec.json.decode(stored)
    site = name_site(msgspec.convert(fields["survey"], Survey), PurePath(fields["folder"]))
    detection = msgspec.convert(fields | {"site": site}, Detection)
    if not any(Address(file).is_networked or not Path(file).exists() for file in detection.survey.files()):
        with suppress(Error):
            detection = replace(detection, fingerprints=fingerprint_survey(detection.survey, {}))
    _make_one_site(db, detection)
    rows = db.execute("SELECT event FROM log").fetchall()
    events = sorted((msgspec.json.decode(event, type=Event) for (event,) in rows), key=lambda one: (one.time, one.id))
    log = _Format2Log(detection, events)
    for event in events:
        migrated = (new for edit in event.edits for new in log.migrate_edit(event, edit))
        edits = tuple(replace(e, site=detection.site) if e.detail or e.field == "reviewed" else e for e in migrated)
        if edits != event.edits:
            text = msgspec.json.encode(replace(event, edits=edits)).decode()
            db.execute("UPDATE log SET event = ? WHERE id = ?", (text, event.id))


def _make_one_site(db: sqlite3.Connection, detection: Detection) -> None:
    """Give the detection a row of its own, and name it in every table that is about its ground."""
    values = {"site": detection.site, "detection": msgspec.json.encode(detection)}
    for statement in (
        "CREATE TABLE sites (name TEXT PRIMARY KEY, revision INTEGER NOT NULL DEFAULT 0, detection BLOB NOT NULL)",
        "INSERT INTO sites VALUES (:site, 0, :detection)",
        "CREATE TABLE trees (site TEXT PRIMARY KEY, parent BLOB, length BLOB)",
        "INSERT INTO trees VALUES (:site, (SELECT value FROM meta WHERE key = 'tree_parent'),"
        " (SELECT value FROM meta WHERE key = 'tree_length'))",
        # A tree that has a mark among its leaves is left to be built again.
        "DELETE FROM trees WHERE (SELECT count(*) FROM cues WHERE rowid < (SELECT min(rowid) FROM cues"
        " WHERE origin = 'marked')) < (length(parent) / 4 + 1) / 2 AND 'marked' IN (SELECT origin FROM cues)",
        "DELETE FROM meta WHERE key IN ('detection', 'tree_parent', 'tree_length')",
        "ALTER TABLE cues ADD COLUMN site TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE cues ADD COLUMN repeated INTEGER NOT NULL DEFAULT 0",
        "UPDATE cues SET site = :site",
        "ALTER TABLE cues ADD COLUMN depth INTEGER NOT NULL DEFAULT 0",
        "UPDATE cues SET depth = ranked.depth FROM (SELECT id, row_number() OVER"
        " (ORDER BY suspected != '', large IS NULL, score DESC) AS depth FROM cues WHERE origin = 'detected') AS ranked"
        " WHERE cues.id = ranked.id",
        "ALTER TABLE cues ADD COLUMN proposed_as TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE cues ADD COLUMN statistics BLOB NOT NULL DEFAULT x''",
        "CREATE INDEX cues_by_site ON cues (site, repeated, depth, score, rarity, origin)",
        "CREATE INDEX proposals_by_site ON cues (site, proposed_as, origin) WHERE proposed_as != ''",
        "CREATE TABLE object_changes (serial INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE)",
        "CREATE TABLE cue_counts"
        " (site TEXT, before_frame TEXT, after_frame TEXT, until_frame TEXT, cues INTEGER NOT NULL)",
        "CREATE INDEX cue_counts_by_site ON cue_counts (site)",
        "INSERT INTO cue_counts SELECT site, before_frame, after_frame, until_frame, count(*) FROM cues"
        " WHERE origin = 'detected' GROUP BY 2, 3, 4",
        "ALTER TABLE suspicions RENAME TO old",
        "CREATE TABLE suspicions"
        " (site TEXT, frame TEXT, factor INTEGER NOT NULL, png BLOB NOT NULL, PRIMARY KEY (site, frame))",
        "INSERT INTO suspicions SELECT :site, * FROM old",
        "DROP TABLE old",
        "ALTER TABLE coverage RENAME TO old",
        "CREATE TABLE coverage (site TEXT, frame TEXT, x REAL, y REAL, PRIMARY KEY (site, frame, x, y)) WITHOUT ROWID",
        "INSERT INTO coverage SELECT :site, * FROM old",
        "INSERT INTO meta SELECT 'covered:' || :site, count(*) FROM (SELECT DISTINCT x, y FROM old)",
        "DROP TABLE old",
    ):
        db.execute(statement, values)


class _Format2Log:
    """The events of a format 2 log, by field, for rewriting their edits one at a time."""

    def __init__(self, detection: Detection, events: Sequence[Event]) -> None:
        self._detection, self._survey = detection, detection.survey
        self._edits: dict[str, list[tuple[Event, Edit]]] = defaultdict(list)
        for event in events:
            for edit in event.edits:
                self._edits[edit.field].append((event, edit))

    def migrate_edit(self, event: Event, edit: Edit) -> Iterator[Edit]:
        if edit.field == "lesson" and edit.value:
            detail = msgspec.json.decode(edit.detail) | {"until": self._acquisitions_at(event)[-1]}
            yield replace(edit, detail=msgspec.json.encode(detail).decode())
        elif edit.field == "sample" and edit.value:
            yield replace(edit, detail=msgspec.json.encode(self._migrate_sample(event, edit)).decode())
        elif edit.field == "sample":
            yield from self._clear_own_verdicts(event, edit.key)
        elif (edit.field, edit.key) == ("choice", "least patch in pixels"):
            areas = PixelAreas(self._survey.grid, self._detection.pixel_size_m)
            yield replace(edit, key=MIN_PATCH, value=format_min_patch(float(edit.value or 0), 0, areas))
        else:
            yield edit

    def _acquisitions_at(self, event: Event) -> list[str]:
        """The ids of the acquisitions that the project had at an event: all but the last ones, if updates added those
        later.
        """
        later = (edit for other, edit in self._edits["update"] if other.time > event.time)
        added = {one for edit in later for one in msgspec.json.decode(edit.detail)["frames"]}
        ids = [acquisition.id for acquisition in self._survey.acquisitions]
        while len(ids) > 2 and ids[-1] in added:
            ids.pop()
        return ids

    def _migrate_sample(self, event: Event, edit: Edit) -> StoredSample:
        """Format 2 kept only a digest of a sample's dates and groups, so search for those. If none match, it has
        lapsed.
        """
        old = msgspec.json.decode(edit.detail)
        survey = self._survey
        merges = [(one.key, one.value) for other, one in self._edits["merged"] if other.time < event.time]
        merged = [str(edit.value)]
        for key in merged:
            merged += [source for source, target in merges if target == key and source not in merged]
        ids = [acquisition.id for acquisition in survey.acquisitions]
        members: list[str] = []
        for count, keys in product(range(len(ids), 1, -1), (sorted(merged), merged[:1])):
            facts = [ids[:count], survey.grid, survey.area_wkt, keys]
            if hashlib.sha256(msgspec.json.encode(facts)).hexdigest() == old["question"]:
                ids, members = ids[:count], keys
                break
        return StoredSample(
            round=StoredSample.round_of(ids[0], ids[-1], "", ""),
            builds_on="",
            members=tuple(members),
            since=ids[0],
            until=ids[-1],
            images=tuple(
                one.digest for acquisition_id in ids for one in self._detection.fingerprints.get(acquisition_id, ())
            ),
            area_wkt=survey.area_wkt,
            ground=None,
            sight="",
            lessons=old["lessons"],
            strata=tuple(Stratum(*stratum) for stratum in old["strata"]),
            spots=tuple(map(tuple, old["spots"])),
        )

    def _clear_own_verdicts(self, event: Event, key: str) -> Iterator[Edit]:
        """Format 2 removed a sample with everybody's verdicts. Format 3 clears only the analyst's own earlier ones."""
        own = defaultdict(list)
        for other, edit in self._edits["verdict"]:
            if edit.key.startswith(f"{key}-") and other.analyst == event.analyst and other.time < event.time:
                own[edit.key].append(other.id)
        return (Edit("verdict", spot_id, None, tuple(ids)) for spot_id, ids in own.items())


STEPS: dict[int, Callable[[sqlite3.Connection], None]] = {1: _migrate_format_1, 2: _migrate_format_2}
"""By the format that each starts from."""
