"""Which sites' bands can be compared, and the features of their cues in one layout."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np

from terrablink.change.cues import features
from terrablink.change.cues.features.layout import CueFeatures
from terrablink.errors import Error
from terrablink.project.storage.embedding_files import convert_features
from terrablink.project.storage.records import Detection, StoredCue, group_by_bands, unpack_features


def choose_reference(detections: Iterable[Detection]) -> Detection:
    """The site whose layout the features of comparable sites take: the first that has an image model, if any."""
    return min(detections, key=lambda detection: detection.embeddings is None)


def join_features(cues: Sequence[StoredCue], detections: Mapping[str, Detection]) -> CueFeatures:
    """A row for each cue. The layout is the same for any cues of sites that can be compared, and others are refused."""
    sites = dict.fromkeys(cue.site for cue in cues) or list(detections)[:1]
    (first, *_), *others = group_by_bands(detections[site] for site in sites)
    if others:
        raise Error(
            f"The cues of {first} and {others[0][0]} are measured in different bands, so their features cannot be "
            "compared. Take the cues of one of those sites at a time."
        )
    reference = choose_reference(one for one in detections.values() if one.bands == detections[first].bands)
    blocks = [np.zeros((0, len(reference.layout.keys)), np.float32)]
    for site, run in groupby(cues, attrgetter("site")):
        measured = unpack_features(list(run), detections[site].layout)
        blocks.append(convert_features(measured, detections[site].embeddings, reference).rows)
    return CueFeatures(reference.layout, np.concatenate(blocks)).conform(features.choose_layout(reference.layout))
