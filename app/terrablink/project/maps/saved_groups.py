"""Carrying groups to another project, as a JSON file: labelled examples for its queue, and taught rows for its map."""

import logging
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from terrablink.change.channels import Channels, SharedBands
from terrablink.change.cues.chips import CHIP_PX
from terrablink.change.cues.features.layout import CueFeatures, FeatureLayout
from terrablink.change.settings import compared_acquisitions
from terrablink.embeddings.embedding_store import EmbeddingRecord
from terrablink.errors import Error, WouldOverwrite
from terrablink.files import replacing
from terrablink.mapping.features.shared_features import FEATURE_VERSION
from terrablink.mapping.map_tiles import NO_GROUP
from terrablink.project.log.journal import Journal
from terrablink.project.maps import training_log
from terrablink.project.maps.mapper import Mapper
from terrablink.project.maps.stored_rows import SAVED_KEY, SavedRows, StoredRows
from terrablink.project.storage import embedding_files, migrations
from terrablink.project.storage.bands import choose_reference, narrow_to_shared, read_features, widen_from_shared
from terrablink.project.storage.records import Detection, StoredCue
from terrablink.project.storage.stored_events import IN_NO_GROUP, Edit, EditValue

_KIND = "terrablink-groups"
_log = logging.getLogger(__name__)

_MAX_BYTES = 200 << 20
_MAX_EXAMPLES = 20_000
_MAX_FEATURE = 1e9


class _SavedExample(msgspec.Struct):
    id: str
    features: list[float]
    chips: bytes


class _SavedGroup(msgspec.Struct):
    name: str
    colour: str
    interest: str
    examples: list[_SavedExample]


class _SavedTeacher(msgspec.Struct):
    """A site at which the map was taught."""

    source: str
    digest: str
    feature_version: int
    parts: list[tuple[str | None, StoredRows]]
    """Each has the name of its group, or None for ground that is in none."""


class SavedGroups(msgspec.Struct, rename={"embeddings": "tokens"}, omit_defaults=True):
    """What was learnt on one set of bands. The file is one of these, and holds those of any other bands."""

    kind: str
    bands: Annotated[list[str], msgspec.Meta(min_length=1)]
    groups: list[_SavedGroup]
    layout: FeatureLayout | None = None
    """Files that were saved from a project of format 1 have none."""
    embeddings: EmbeddingRecord | None = None
    """How the examples' embeddings were made, if they have any."""
    teachers: list[_SavedTeacher] = []
    teacher_bands: tuple[str, ...] = ()
    """Those in which its teachers learnt with other sites."""
    other_bands: list["SavedGroups"] = []

    def get_layout(self) -> FeatureLayout:
        return self.layout or migrations.format_1_layout(Channels([self.bands]).names)

    def find_shared_bands(self) -> SharedBands | None:
        """None too if the examples' channels are not those of `bands`, as when a site's dates differ in theirs."""
        return SharedBands.find([self.bands]) if Channels([self.bands]).names == self.get_layout().channels else None


# Saving


def save_groups(mapper: Mapper, path: Path, *, overwrite: bool) -> None:
    """Write the groups, each labelled cue's features and chips, and the rows that teach the map. No place or note."""
    if path.exists() and not overwrite and not (path.is_file() and _holds_saved_groups(path)):
        raise WouldOverwrite(
            f"{path.name} is not a file of saved groups. Choose another name, or replace it with overwrite=True."
        )
    saved, *others = (_collect(mapper, sites) for sites in mapper.journal.band_groups)
    saved.other_bands = others
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.encode(saved))


def _collect(mapper: Mapper, sites: list[str]) -> SavedGroups:
    """From sites whose bands can be compared. The examples get the layout that the queue gives their cues."""
    journal = mapper.journal
    reference = choose_reference([journal.detections[site] for site in sites])
    groups = [_SavedGroup(group.name, group.colour, group.interest, []) for group in journal.groups.all]
    labelled = journal.cue_labels.labelled
    rows = labelled[np.isin(journal.table.site[labelled], sites)]
    for row, cue in zip(rows, journal.store.cues(journal.table.ids[row] for row in rows), strict=True):
        (features,) = read_features([cue], journal.detections[cue.site], reference).rows
        groups[journal.cue_labels.group[row]].examples.append(_SavedExample(cue.id, features.tolist(), cue.chips))
    record = reference.embeddings.anonymous() if reference.embeddings else None
    is_narrowed = reference.layout.channels != journal.detections[reference.site].layout.channels
    bands = list(reference.bands) if is_narrowed else _compared_band_names(reference)
    teachers = _collect_teachers(mapper, reference.bands)
    return SavedGroups(_KIND, bands, groups, reference.layout, record, teachers, reference.bands if teachers else ())


def _collect_teachers(mapper: Mapper, bands: tuple[str, ...]) -> list[_SavedTeacher]:
    """None while no group is taught, so that no imagery is read."""
    of_bands = mapper.sites.get_teachers(bands)
    for lost in of_bands.lost_sites:
        _log.warning("The saved groups lack the map's lessons from %s, whose imagery is not at hand.", lost)
    teachers = of_bands.all
    if not any(teacher.groups for teacher in teachers):
        return []
    names = {NO_GROUP: None} | {number: group.name for number, group in enumerate(mapper.sites.groups, 1)}
    saved = []
    for teacher in teachers:
        if parts := [(names[part.group], StoredRows.pack(part)) for part in teacher.read_rows()]:
            saved.append(_SavedTeacher(teacher.source, teacher.digest, FEATURE_VERSION, parts))
    return saved


def _compared_band_names(detection: Detection) -> list[str]:
    return compared_acquisitions(detection.survey, detection.settings)[-1].names


# Reading


def _holds_saved_groups(path: Path) -> bool:
    try:
        read_groups_file(path)
    except Error:
        return False
    return True


def read_groups_file(path: Path) -> list[SavedGroups]:
    """One for each set of bands. It raises `Error` for any file that is not whole saved groups."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise Error(f"{path.name} is past the limit of {_MAX_BYTES >> 20} MB for saved groups.")
        saved = msgspec.json.decode(path.read_text("utf-8-sig"), type=SavedGroups)
    except OSError as error:
        raise Error(f"{path} cannot be read: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Error(f"{path.name} is not a file of saved groups ({error}). Make one with Save groups.") from error
    if saved.kind != _KIND:
        raise Error(f"{path.name} is not a file of saved groups. Make one with Save groups.")
    by_bands = [saved, *saved.other_bands]
    for one in by_bands:
        _require_whole(one, path)
    return by_bands


def _require_whole(saved: SavedGroups, path: Path) -> None:
    rows = [example.features for group in saved.groups for example in group.examples]
    width = len(saved.get_layout().keys)
    if len(rows) > _MAX_EXAMPLES:
        raise Error(f"{path.name} holds more than the limit of {_MAX_EXAMPLES:,} examples.")
    if not width or any(len(row) != width or max(map(abs, row)) > _MAX_FEATURE for row in rows):
        raise Error(f"{path.name} is damaged: an example has the wrong features. Save the groups again.")
    names = {None, *(group.name for group in saved.groups)}
    if any(name not in names for teacher in saved.teachers for name, _ in teacher.parts):
        raise Error(f"{path.name} is damaged: its map has a group that it does not list. Save the groups again.")


# Applying


def apply_groups(mapper: Mapper, path: Path) -> None:
    """Teach this project from saved groups, as one action. Their examples steer the queue but are never findings."""
    journal, by_bands = mapper.journal, read_groups_file(path)
    matched = [(saved, target) for saved in by_bands if (target := _find_site_with_bands(journal, saved))]
    if not matched:
        theirs = " and on ".join(", ".join(saved.bands) for saved in by_bands)
        ours = (_compared_band_names(journal.detections[sites[0]]) for sites in journal.band_groups)
        raise Error(
            f"{path.name} was learnt on the bands {theirs}; "
            f"this project compares {' and also '.join(', '.join(names) for names in ours)}."
        )
    examples = [
        (group, _make_example_cues(journal, group, saved, target))
        for saved, target in matched
        for group in saved.groups
    ]
    teaching = [saved for saved, _ in matched if saved.teachers]
    known = {digest for saved in teaching for digest in mapper.sites.get_teachers(saved.teacher_bands).digests}

    def edits() -> list[Edit]:
        made: list[Edit] = []
        for group, cues in examples:
            interest = None if journal.groups.find(group.name) else group.interest
            made += journal.label_edits([cue.id for cue in cues], group.name, interest, group.colour)
        for saved in teaching:
            for teacher in saved.teachers:
                if teacher.digest not in known:
                    made += _make_teacher_edits(journal, teacher, saved.teacher_bands)
        return made

    journal.act("apply groups", edits, [cue for _, cues in examples for cue in cues])


def _find_site_with_bands(journal: Journal, saved: SavedGroups) -> Detection | None:
    """The first with the same bands, or else the first whose bands can be compared."""
    shared, detections = saved.find_shared_bands(), journal.detections.values()
    bands = shared.names if shared else saved.get_layout().channels
    same = (one for one in detections if _has_same_bands(one, saved))
    return next(same, None) or next((one for one in detections if one.bands == bands), None)


def _has_same_bands(detection: Detection, saved: SavedGroups) -> bool:
    return detection.layout.channels == saved.get_layout().channels or _compared_band_names(detection) == saved.bands


def _make_example_cues(journal: Journal, group: _SavedGroup, saved: SavedGroups, target: Detection) -> list[StoredCue]:
    """A group's examples as cues with no place, less those that this project has labelled already."""
    layout = saved.get_layout()
    rows = np.array([example.features for example in group.examples], np.float32).reshape(-1, len(layout.keys))
    features = CueFeatures(layout, rows)
    if not _has_same_bands(target, saved):
        own_cues = [journal.table.get_stored(row) for row in journal.table.rows_at(target.site)]
        features = widen_from_shared(narrow_to_shared(features, saved.find_shared_bands()), target, own_cues)
    blobs = embedding_files.convert_features(features, saved.embeddings, target).pack()
    cues = []
    for example, blob in zip(group.examples, blobs, strict=True):
        cue_id = f"e{example.id[1:]}"
        if not (journal.groups.of_cue(example.id) or journal.groups.of_cue(cue_id)):
            cues.append(StoredCue(cue_id, "example", blob, chips=example.chips, chip_span_px=CHIP_PX, site=target.site))
    return cues


def _make_teacher_edits(journal: Journal, teacher: _SavedTeacher, bands: tuple[str, ...]) -> list[Edit]:
    """They replace what an earlier file brought from the same site. There are none if that was the same."""
    log, prefix = journal.log, f"{SAVED_KEY}{teacher.source} "
    wanted: dict[str, tuple[EditValue, str]] = {
        key: (None, "") for key in log.registers["lesson"] if key.startswith(prefix)
    }
    for number, (name, rows) in enumerate(teacher.parts):
        group_key = IN_NO_GROUP if name is None else journal.groups.require(name).key
        detail = msgspec.json.encode(SavedRows(teacher.source, bands, teacher.feature_version, rows)).decode()
        wanted[f"{prefix}{number}"] = group_key, detail
    return [
        msgspec.structs.replace(log.edit("lesson", key, value), detail=detail)
        for key, (value, detail) in wanted.items()
        if (value, detail) != (log.value("lesson", key), training_log.read_detail_text(log, "lesson", key))
    ]
