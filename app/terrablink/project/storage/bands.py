"""Which sites' bands can be compared, and the features of their cues in one layout."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import attrgetter

import msgspec
import numpy as np

from terrablink.change.channels import SharedBands
from terrablink.change.cues import features
from terrablink.change.cues.features import spectra
from terrablink.change.cues.features.layout import CueFeatures, FeatureLayout
from terrablink.errors import Error
from terrablink.project.storage.embedding_files import convert_features
from terrablink.project.storage.records import Detection, StoredCue, group_by_bands, unpack_features

_RIDGE = 1e-3  # in squared spreads, so that a site with no cues has an answer too


def choose_reference(detections: Sequence[Detection]) -> Detection:
    """The site whose layout the features of comparable sites take: the first that has an image model, if any.

    Unless they all have the same channels, it is given with a layout of their shared bands.
    """
    reference = min(detections, key=lambda detection: detection.embeddings is None)
    if all(one.layout.channels == reference.layout.channels for one in detections):
        return reference
    layout = features.choose_layout(FeatureLayout(reference.bands, reference.layout.groups))
    return msgspec.structs.replace(reference, layout=layout)


def read_features(cues: Sequence[StoredCue], detection: Detection, reference: Detection) -> CueFeatures:
    """Those of one site's cues, in the layout of its reference."""
    measured = unpack_features(cues, detection.layout)
    if measured.layout.channels != reference.layout.channels:
        measured = narrow_to_shared(measured, detection.shared_bands)
    return convert_features(measured, detection.embeddings, reference)


def narrow_to_shared(measured: CueFeatures, bands: SharedBands | None) -> CueFeatures:
    """From a site's own channels. With no `bands`, those are what it shares."""
    return measured.mix_channels(bands.names, bands.weights(len(measured.layout.channels))) if bands else measured


def widen_from_shared(shared: CueFeatures, target: Detection, own_cues: Sequence[StoredCue]) -> CueFeatures:
    """To a site's own channels. What the shared bands leave open is as its own cues' spectra would have it.

    That is a linear regression, and narrowing the result gives the same features back.
    """
    if target.shared_bands is None:
        return shared
    channels = target.layout.channels
    own = unpack_features(own_cues, target.layout).conform(features.make_layout(channels))
    samples = own[spectra.GROUP.name].reshape(-1, len(channels)).astype(float)
    moments = samples.T @ samples / max(len(samples), 1) + _RIDGE * np.eye(len(channels))
    to_shared = target.shared_bands.weights(len(channels))
    return shared.mix_channels(channels, moments @ to_shared.T @ np.linalg.inv(to_shared @ moments @ to_shared.T))


def join_features(cues: Sequence[StoredCue], detections: Mapping[str, Detection]) -> CueFeatures:
    """A row for each cue. The layout is the same for any cues of sites that can be compared, and others are refused."""
    sites = dict.fromkeys(cue.site for cue in cues) or list(detections)[:1]
    (first, *_), *others = group_by_bands(detections[site] for site in sites)
    if others:
        raise Error(
            f"The cues of {first} and {others[0][0]} are measured in different bands, so their features cannot be "
            "compared. Take the cues of one of those sites at a time."
        )
    reference = choose_reference([one for one in detections.values() if one.bands == detections[first].bands])
    blocks = [np.zeros((0, len(reference.layout.keys)), np.float32)]
    for site, run in groupby(cues, attrgetter("site")):
        blocks.append(read_features(list(run), detections[site], reference).rows)
    return CueFeatures(reference.layout, np.concatenate(blocks)).conform(features.choose_layout(reference.layout))
