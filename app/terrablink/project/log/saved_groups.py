"""Carrying groups to another project, as a JSON file of labelled examples."""

from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from terrablink.change.channels import Channels
from terrablink.change.cues.chips import CHIP_PX
from terrablink.change.cues.features.layout import CueFeatures, FeatureLayout
from terrablink.change.settings import compared_acquisitions
from terrablink.embeddings.embedding_store import EmbeddingRecord
from terrablink.errors import Error, WouldOverwrite
from terrablink.files import replacing
from terrablink.project.log.journal import Journal
from terrablink.project.storage import embedding_files, migrations
from terrablink.project.storage.records import StoredCue
from terrablink.project.storage.stored_events import Edit

_KIND = "terrablink-groups"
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


class _SavedGroupsFile(msgspec.Struct, rename={"embeddings": "tokens"}):
    kind: str
    bands: Annotated[list[str], msgspec.Meta(min_length=1)]
    groups: list[_SavedGroup]
    layout: FeatureLayout | None = None
    """Files that were saved from a project of format 1 have none."""
    embeddings: EmbeddingRecord | None = None
    """How the examples' embeddings were made, if they have any."""


def save_groups(journal: Journal, path: Path, *, overwrite: bool) -> None:
    """Write the groups' names, colours and interests, and each labelled cue's features and chips. No place or note."""
    if path.exists() and not overwrite and not (path.is_file() and _holds_saved_groups(path)):
        raise WouldOverwrite(
            f"{path.name} is not a file of saved groups. Choose another name, or replace it with overwrite=True."
        )
    groups = [_SavedGroup(group.name, group.colour, group.interest, []) for group in journal.groups.all]
    rows = journal.cue_labels.labelled
    for row, cue in zip(rows, journal.store.cues(journal.table.ids[row] for row in rows), strict=True):
        example = _SavedExample(cue.id, np.frombuffer(cue.features, "<f4").tolist(), cue.chips)
        groups[journal.cue_labels.group[row]].examples.append(example)
    detection = journal.get_detection()
    record = detection.embeddings.anonymous() if detection.embeddings else None
    with replacing(path) as draft:
        draft.write_bytes(
            msgspec.json.encode(
                _SavedGroupsFile(_KIND, _compared_band_names(journal), groups, detection.layout, record)
            )
        )


def _holds_saved_groups(path: Path) -> bool:
    try:
        _read_file(path)
    except Error:
        return False
    return True


def _read_file(path: Path) -> tuple[_SavedGroupsFile, FeatureLayout]:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise Error(f"{path.name} is past the limit of {_MAX_BYTES >> 20} MB for saved groups.")
        saved = msgspec.json.decode(path.read_text("utf-8-sig"), type=_SavedGroupsFile)
    except OSError as error:
        raise Error(f"{path} cannot be read: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Error(f"{path.name} is not a file of saved groups ({error}). Make one with Save groups.") from error
    if saved.kind != _KIND:
        raise Error(f"{path.name} is not a file of saved groups. Make one with Save groups.")
    layout = saved.layout or migrations.format_1_layout(Channels([saved.bands]).names)
    rows = [example.features for group in saved.groups for example in group.examples]
    width = len(layout.keys)
    if len(rows) > _MAX_EXAMPLES:
        raise Error(f"{path.name} holds more than the limit of {_MAX_EXAMPLES:,} examples.")
    if not width or any(len(row) != width or max(map(abs, row)) > _MAX_FEATURE for row in rows):
        raise Error(f"{path.name} is damaged: an example has the wrong features. Save the groups again.")
    return saved, layout


def _compared_band_names(journal: Journal) -> list[str]:
    return compared_acquisitions(journal.get_detection().survey, journal.get_detection().settings)[-1].names


def apply_groups(journal: Journal, path: Path) -> None:
    """Teach this project from saved groups. Their examples steer the queue but are never findings."""
    saved, layout = _read_file(path)
    if saved.bands != (own := _compared_band_names(journal)):
        raise Error(
            f"{path.name} was learnt on the bands {', '.join(saved.bands)}; this project compares {', '.join(own)}."
        )
    examples = [_make_example_cues(journal, group, layout, saved.embeddings) for group in saved.groups]

    def edits() -> list[Edit]:
        made: list[Edit] = []
        for group, cues in zip(saved.groups, examples, strict=True):
            interest = None if journal.groups.find(group.name) else group.interest
            made += journal.label_edits([cue.id for cue in cues], group.name, interest, group.colour)
        return made

    journal.act("apply groups", edits, [cue for cues in examples for cue in cues])


def _make_example_cues(
    journal: Journal, group: _SavedGroup, layout: FeatureLayout, record: EmbeddingRecord | None
) -> list[StoredCue]:
    """A group's examples as cues with no place, less those that this project has labelled already."""
    rows = np.array([example.features for example in group.examples], np.float32).reshape(-1, len(layout.keys))
    blobs = embedding_files.convert_features(CueFeatures(layout, rows), record, journal.get_detection()).pack()
    cues = []
    for example, blob in zip(group.examples, blobs, strict=True):
        cue = StoredCue(
            f"e{example.id[1:]}",
            "example",
            blob,
            chips=example.chips,
            chip_span_px=CHIP_PX,
            site=journal.get_detection().site,
        )
        if not (journal.groups.of_cue(example.id) or journal.groups.of_cue(cue.id)):
            cues.append(cue)
    return cues
