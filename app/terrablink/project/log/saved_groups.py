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
from terrablink.project.storage.events import Edit
from terrablink.project.storage.records import StoredCue

_KIND = "terrablink-groups"
_MAX_BYTES = 200 << 20
_MAX_EXAMPLES = 20_000
_MAX_FEATURE = 1e9


class _Example(msgspec.Struct):
    id: str
    features: list[float]
    chips: bytes


class _Group(msgspec.Struct):
    name: str
    colour: str
    interest: str
    examples: list[_Example]


class _File(msgspec.Struct, rename={"embeddings": "tokens"}):
    kind: str
    bands: Annotated[list[str], msgspec.Meta(min_length=1)]
    groups: list[_Group]
    layout: FeatureLayout | None = None
    """Files that were saved from a project of format 1 have none."""
    embeddings: EmbeddingRecord | None = None
    """How the examples' embeddings were made, if they have any."""


def _bands(journal: Journal) -> list[str]:
    return compared_acquisitions(journal.detection.survey, journal.detection.settings)[-1].names


def _holds_saved_groups(path: Path) -> bool:
    try:
        _read(path)
    except Error:
        return False
    return True


def save_groups(journal: Journal, path: Path, *, overwrite: bool) -> None:
    """Names, colours, interests and each labelled cue's features and chips; no places and no notes."""
    if path.exists() and not overwrite and not (path.is_file() and _holds_saved_groups(path)):
        raise WouldOverwrite(
            f"{path.name} is not a file of saved groups. Choose another name, or replace it with overwrite=True."
        )
    groups = [_Group(group.name, group.colour, group.interest, []) for group in journal.groups.all]
    rows = journal.verdicts.labelled
    for row, cue in zip(rows, journal.store.cues(journal.table.ids[row] for row in rows), strict=True):
        example = _Example(cue.id, np.frombuffer(cue.features, "<f4").tolist(), cue.chips)
        groups[journal.verdicts.group[row]].examples.append(example)
    detection = journal.detection
    record = detection.embeddings.anonymous() if detection.embeddings else None
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.encode(_File(_KIND, _bands(journal), groups, detection.layout, record)))


def _read(path: Path) -> tuple[_File, FeatureLayout]:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise Error(f"{path.name} is past the limit of {_MAX_BYTES >> 20} MB for saved groups.")
        saved = msgspec.json.decode(path.read_text("utf-8-sig"), type=_File)
    except OSError as error:
        raise Error(f"{path} cannot be read: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Error(f"{path.name} is not a file of saved groups ({error}). Make one with Save groups.") from error
    if saved.kind != _KIND:
        raise Error(f"{path.name} is not a file of saved groups. Make one with Save groups.")
    layout = saved.layout or migrations.format_1_layout(Channels([saved.bands]).names)
    rows, width = [example.features for group in saved.groups for example in group.examples], len(layout.keys)
    if len(rows) > _MAX_EXAMPLES:
        raise Error(f"{path.name} holds more than the limit of {_MAX_EXAMPLES:,} examples.")
    if not width or any(len(row) != width or max(map(abs, row)) > _MAX_FEATURE for row in rows):
        raise Error(f"{path.name} is damaged: an example has the wrong features. Save the groups again.")
    return saved, layout


def _new_examples(
    journal: Journal, group: _Group, layout: FeatureLayout, record: EmbeddingRecord | None
) -> list[StoredCue]:
    """Those that do not already teach this project, as cues with no place."""
    rows = np.array([example.features for example in group.examples], np.float32).reshape(-1, len(layout.keys))
    blobs = embedding_files.carried(CueFeatures(layout, rows), record, journal.detection).packed()
    cues = []
    for example, blob in zip(group.examples, blobs, strict=True):
        cue = StoredCue(f"e{example.id[1:]}", "example", blob, chips=example.chips, chip_span_px=CHIP_PX)
        if not (journal.groups.of_cue(example.id) or journal.groups.of_cue(cue.id)):
            cues.append(cue)
    return cues


def apply_groups(journal: Journal, path: Path) -> None:
    """Teach this project from saved groups. Their examples steer the queue but are never findings."""
    saved, layout = _read(path)
    if saved.bands != (own := _bands(journal)):
        raise Error(
            f"{path.name} was learnt on the bands {', '.join(saved.bands)}; this project compares {', '.join(own)}."
        )
    examples = [_new_examples(journal, group, layout, saved.embeddings) for group in saved.groups]

    def edits() -> list[Edit]:
        made: list[Edit] = []
        for group, cues in zip(saved.groups, examples, strict=True):
            interest = None if journal.groups.find(group.name) else group.interest
            made += journal.label_edits([cue.id for cue in cues], group.name, interest, group.colour)
        return made

    journal.act("apply groups", edits, [cue for cues in examples for cue in cues])
