"""Auditing labels: which of them the others would have put in another group.

Each labelled cue is predicted from all the rest by `learning.grader`, as imported features' grades are. It is *out of
place* if that prediction is another group, and confident. Cues are compared by their kind and appearance at all sites
whose bands can be compared, and imported features with each other, by their band statistics.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues.feature_spaces import FeatureSpaces
from terrablink.learning.grader import Grader
from terrablink.project.log.groups import Group
from terrablink.project.log.journal import Journal
from terrablink.project.queue import grades


@dataclass(frozen=True)
class AuditParams:
    min_members: int = 3
    """In a smaller group, one that is left out leaves too little to be compared with."""


PARAMS = AuditParams()

_NOT_JUDGED = -np.inf


class AuditedLabel(NamedTuple):
    cue_id: str
    group: Group
    analyst: str
    """Who gave it."""
    doubt: float
    """By how much the likeliest other group leads its own: about -1 to 1. It is -inf if nothing can be compared."""
    looks_like: Group | None
    """That other group, if the label is out of place."""


def audit_labels(journal: Journal, group: Group | None) -> list[AuditedLabel]:
    """Those of a group, or of all groups, most doubtful first."""
    table, labels = journal.table, journal.cue_labels
    groups = labels.groups.all
    doubt, rival = np.full(len(table), _NOT_JUDGED), np.full(len(table), -1)
    for rows, measures in _pool_comparable(journal):
        given = labels.group[rows]
        rival[rows], leads = Grader(measures).find_rivals(np.arange(len(rows)), given)
        doubt[rows] = np.where(np.bincount(given)[given] >= PARAMS.min_members, leads, _NOT_JUDGED)
    rival[doubt < grades.PARAMS.confident_margin] = -1

    rows = labels.labelled[::-1]
    if group:
        rows = rows[labels.group[rows] == groups.index(group)]
    audited = []
    for row in rows[np.argsort(-doubt[rows], kind="stable")].tolist():
        cue_id, looks_like = table.ids[row], groups[rival[row]] if rival[row] >= 0 else None
        analyst = next(entry.event.analyst for entry in journal.log.entries("label", cue_id)[::-1] if entry.value)
        audited.append(AuditedLabel(cue_id, groups[labels.group[row]], analyst, float(doubt[row]), looks_like))
    return audited


def _pool_comparable(journal: Journal) -> Iterator[tuple[Array, Array]]:
    """The labelled rows that can be compared with each other, and what each is compared by."""
    table, labelled = journal.table, journal.cue_labels.labelled
    cues = labelled[~table.imported[labelled]]
    for sites in journal.band_groups:
        if len(rows := cues[np.isin(table.site[cues], sites)]) >= PARAMS.min_members:
            spaces = FeatureSpaces.of(table.read_features(rows))
            yield rows, np.c_[spaces.kind, spaces.appearance]
    for features in grades.group_by_channels(table, journal.detections, labelled[table.imported[labelled]]):
        yield np.array(features), np.array([np.frombuffer(table.get_stored(row).statistics, "<f4") for row in features])
