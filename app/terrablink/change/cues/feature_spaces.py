"""The spaces in which cues are compared, made from their features: for ranking, for grouping and for rarity.

A cue's *core* is the pixels at its peak, and *far* is the ground around it; `features.group` defines the zones.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues.features import embedding, installed_groups, shape, spectra, texture
from terrablink.change.cues.features.layout import CueFeatures
from terrablink.learning.pca import fit_whitening
from terrablink.learning.tables import find_nearest_rows, scale_to_unit_length, standardise


@dataclass(frozen=True)
class FeatureWeights:
    """Chosen on labelled pairs; docs/results.md says which. A feature group's own weight is in its file."""

    # In appearance
    spot: float = 0.7  # each date at the peak, against the ground of all cues
    ground: float = 0.5  # each date around it
    direction: float = 0.3  # which way the peak moved against its surroundings
    brightness: float = 0.5  # each date at the peak, unwhitened
    # In kind, beside the direction of the log change
    kind_strength: float = 0.25
    kind_area: float = 0.08
    kind_likeness: float = 0.3
    kind_persistence: float = 0.2
    # In promise
    detail_agrees: float = -0.14
    surroundings_agree: float = 0.15
    oddness: float = 0.1  # how unusual the result is
    area: float = 0.2
    crowding: float = -0.45  # a stronger cue close by, which is often another part of the same site
    # In the tree, beside kind
    grouping_appearance: float = 0.15
    # With an image model
    beside_embeddings: float = 0.7  # the rest of appearance, beside 1 each for the before, the after and their gap
    embedding_distance: float = 0.5  # in appearance
    kind_embeddings: float = 0.3  # the gap between the dates' embeddings
    promise_distance: float = 0.4  # at each depth
    promise_beside_embeddings: float = 2.5  # a cue from embeddings only borrows its score, so the rest counts for more


WEIGHTS = FeatureWeights()
_RARITY_NEIGHBOUR = 8
_RARITY_SQUASH = 3.0  # in standard deviations


class FeatureSpaces(NamedTuple):
    appearance: Array
    """Everything about a cue, for learning what the analyst wants."""
    kind: Array
    """What happened, more than where: cues of one kind lie together on any ground."""
    promise: Array
    """What speaks for a cue beside its score, in units of log rank."""

    @classmethod
    def of(cls, features: CueFeatures, fitted: int | None = None, site: Array | None = None) -> "FeatureSpaces":
        """The first `fitted` cues set the scales. Promise is among the cues of each `site`, which is a number."""
        promise = _score_promise(features, fitted) if site is None else _score_promise_by_site(features, fitted, site)
        appearance, kind = _embed_appearance(features, fitted), _embed_kind(features)
        if seen := embedding.of(features):
            appearance, kind, promise = _add_embeddings(cls(appearance, kind, promise), seen, fitted)
        return cls(appearance.astype(np.float32), kind.astype(np.float32), promise)

    @property
    def grouping(self) -> Array:
        """What the tree is built on."""
        return np.c_[self.kind, WEIGHTS.grouping_appearance * self.appearance]


def _to_unit_variance(block: Array, fitted: int | None) -> Array:
    centred = block - block[:fitted].mean(axis=0)
    return centred / (np.sqrt(centred[:fitted].var(axis=0).sum()) + 1e-6)


def _whiten_by_ground(values: Array, ground: Array) -> Array:
    """Whitened by how the ground around all cues varies, with the far ones drawn in."""
    return np.arcsinh((values - ground.mean(axis=0)) @ fit_whitening(ground, 0.02, count=4).astype(np.float32))


def _embed_appearance(features: CueFeatures, fitted: int | None) -> Array:
    x, y = spectra.split_dates(features)
    change, x_ground, y_ground = (y.core - y.far) - (x.core - x.far), x.far[:fitted], y.far[:fitted]
    blocks = [
        (WEIGHTS.spot, np.c_[_whiten_by_ground(x.core, x_ground), _whiten_by_ground(y.core, y_ground)]),
        (WEIGHTS.ground, np.c_[_whiten_by_ground(x.far, x_ground), _whiten_by_ground(y.far, y_ground)]),
        (WEIGHTS.direction, scale_to_unit_length(change @ fit_whitening(change[:fitted], 0.05))),
        (WEIGHTS.brightness, np.arcsinh(np.c_[x.core, y.core])),
        *((group.weight, standardise(features[group.name], fitted)) for group in installed_groups() if group.weight),
    ]
    return np.concatenate([weight * _to_unit_variance(block, fitted) for weight, block in blocks], axis=1)


def _embed_kind(features: CueFeatures) -> Array:
    strength = np.linalg.norm(features["log_change"], axis=1) / np.sqrt(len(features.layout.channels))
    return np.c_[
        measure_directions(features),
        WEIGHTS.kind_strength * np.log(strength + 0.1),
        WEIGHTS.kind_area * shape.log_area(features),
        WEIGHTS.kind_likeness * texture.likeness(features, "core"),
        WEIGHTS.kind_persistence * features["persistence"],
    ]


def _score_promise_by_site(features: CueFeatures, fitted: int | None, site: Array) -> Array:
    promise, by_site = np.zeros(len(site)), np.argsort(site, kind="stable")
    for rows in np.split(by_site, np.flatnonzero(np.diff(site[by_site])) + 1):
        own_fitted = None if fitted is None else int(np.searchsorted(rows, fitted)) or None
        promise[rows] = _score_promise(CueFeatures(features.layout, features.rows[rows]), own_fitted)
    return promise


def _score_promise(features: CueFeatures, fitted: int | None) -> Array:
    _, after = spectra.split_dates(features)
    terms = [
        (WEIGHTS.detail_agrees, texture.likeness(features, "core")),
        (WEIGHTS.surroundings_agree, texture.likeness(features, "far")),
        (WEIGHTS.oddness, np.log((_whiten_by_ground(after.point, after.far[:fitted]) ** 2).sum(axis=1) + 0.5)),
        (WEIGHTS.area, shape.log_area(features)),
    ]
    weights, columns = zip(*terms, strict=True)
    return standardise(np.column_stack(columns), fitted) @ weights


def _add_embeddings(spaces: FeatureSpaces, cues: embedding.CueEmbeddings, fitted: int | None) -> FeatureSpaces:
    """A cue that the model did not see is taken for an average one."""
    if not (seen := cues.seen)[:fitted].any():
        return spaces

    def scale(block: Array) -> Array:
        result = np.zeros(block.shape, np.float32)
        result[seen] = _to_unit_variance(block[seen], int(seen[:fitted].sum()))
        return result

    before, after = scale_to_unit_length(cues.before), scale_to_unit_length(cues.after)
    gap, shallow_distance = scale(after - before), scale(cues.distance[:, None])
    deep_distance = scale(np.linalg.norm(cues.after - cues.before, axis=1, keepdims=True))
    appearance = [WEIGHTS.beside_embeddings * spaces.appearance, scale(before), scale(after), gap]
    distances = (shallow_distance + deep_distance).ravel()
    return FeatureSpaces(
        appearance=np.hstack([*appearance, WEIGHTS.embedding_distance * shallow_distance]),
        kind=np.c_[spaces.kind, WEIGHTS.kind_embeddings * gap],
        promise=WEIGHTS.promise_beside_embeddings * spaces.promise + WEIGHTS.promise_distance * distances,
    )


def measure_directions(features: CueFeatures) -> Array:
    """Unit vectors: which way each cue's spectrum moved."""
    return scale_to_unit_length(features["log_change"])


def rarity(features: CueFeatures) -> Array:
    """How unlike the other cues each is: the distance to its 8th neighbour in what changed at the peak."""
    x, y = spectra.split_dates(features, float)
    change = (y.point - y.ring) - (x.point - x.ring)
    white = (change - change.mean(axis=0)) @ fit_whitening(change, 1e-4, count=6)
    # Drawing in the far ones keeps the brightest of a common kind from passing as rare.
    squashed = scale_to_unit_length(white) * np.arcsinh(np.linalg.norm(white, axis=1, keepdims=True) / _RARITY_SQUASH)
    return find_nearest_rows(squashed, _RARITY_NEIGHBOUR + 1)[0][:, -1]
