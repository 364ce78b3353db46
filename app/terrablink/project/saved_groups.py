"""Carrying groups to another project, as a JSON file of labelled examples."""

import os
from pathlib import Path

import msgspec
import numpy as np

from terrablink.change import features
from terrablink.change.planning import looks_of
from terrablink.errors import Error
from terrablink.project.files import replacing
from terrablink.project.log import Edit
from terrablink.project.project import Project
from terrablink.project.review import Effect
from terrablink.project.store import Record

_KIND = "terrablink-groups"
_MOST_BYTES = 200 << 20
_MOST_EXAMPLES = 20_000


class _Example(msgspec.Struct):
    id: str
    features: list[float]
    chips: bytes


class _Group(msgspec.Struct):
    name: str
    colour: str
    interest: str
    examples: list[_Example]


class _File(msgspec.Struct):
    kind: str
    feature_version: int
    bands: list[str]
    groups: list[_Group]


def _bands(project: Project) -> list[str]:
    look = looks_of(project.survey, project.detection.settings)[-1]
    return [look.frame.band_names[band] for band in look.bands]


def save_groups(project: Project, path: str | os.PathLike[str]) -> None:
    """Names, colours, interests and each labelled cue's features and chips; no places and no notes."""
    groups = {group.key: _Group(group.name, group.colour, group.interest, []) for group in project.groups()}
    for record in project.store.records(project.grouping.of_cue):
        vector = np.frombuffer(record.features, "<f4").tolist()
        groups[project.grouping.of_cue[record.id].key].examples.append(_Example(record.id, vector, record.chips))
    with replacing(Path(path)) as draft:
        draft.write_bytes(msgspec.json.encode(_File(_KIND, features.VERSION, _bands(project), list(groups.values()))))


def _read(path: Path) -> _File:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise Error(f"{path.name} is past the limit of {_MOST_BYTES >> 20} MB for saved groups.")
        saved = msgspec.json.decode(path.read_text("utf-8-sig"), type=_File)
    except OSError as error:
        raise Error(f"{path} cannot be read: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Error(f"{path.name} is not a file of saved groups ({error}). Make one with Save groups.") from error
    if saved.kind != _KIND or saved.feature_version != features.VERSION:
        raise Error(f"{path.name} was saved by another version of Terrablink. Save the groups again with this one.")
    vectors = [example.features for group in saved.groups for example in group.examples]
    if len(vectors) > _MOST_EXAMPLES:
        raise Error(f"{path.name} holds more than the limit of {_MOST_EXAMPLES:,} examples.")
    if any(len(vector) != len(features.NAMES) or max(map(abs, vector)) > 1e9 for vector in vectors):
        raise Error(f"{path.name} is damaged: an example has the wrong features. Save the groups again.")
    return saved


def apply_groups(project: Project, path: str | os.PathLike[str]) -> Effect:
    """Teach this project from saved groups. Their examples steer the queue but are never findings."""
    saved = _read(path := Path(path))
    if saved.bands != (own := _bands(project)):
        raise Error(
            f"{path.name} was learnt on the bands {', '.join(saved.bands)}; this project compares {', '.join(own)}."
        )
    project.refresh()
    examples = {
        group.name: [
            Record(f"e{e.id[1:]}", "example", "", "", None, None, None, None, 0, 0, None, 0, None, 0, 0,
                   np.array(e.features, "<f4").tobytes(), None, e.chips, features.PATCH)
            for e in group.examples
            if e.id not in project.grouping.of_cue and f"e{e.id[1:]}" not in project.grouping.of_cue
        ]
        for group in saved.groups
    }  # fmt: skip

    def edits() -> list[Edit]:
        made: list[Edit] = []
        for group in saved.groups:
            interest = None if project.grouping.find(group.name) else group.interest
            made += project.label_edits([r.id for r in examples[group.name]], group.name, interest, group.colour)
        return made

    return project.act("apply groups", edits, [record for some in examples.values() for record in some])
