"""The spaces in which cues are compared, made from their features: for ranking, for grouping and for rarity.

A cue's *core* is the pixels at its peak, and *far* is the ground around it; `features.group` defines the zones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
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


class Scales:
    """The statistics of the first cues that it is used for. So later ones can be put in the same spaces."""

    def __init__(self) -> None:
        self._known: dict[str, Array] = {}

    def fit(self, name: str, rows: Array, measure: Callable[[Array], Array]) -> Array:
        if name not in self._known:
            self._known[name] = measure(rows)
        return self._known[name]

    def centre(self, name: str, rows: Array, fitted_on: Array | None = None) -> Array:
        return rows - self.fit(f"mean {name}", rows if fitted_on is None else fitted_on, lambda own: own.mean(axis=0))

    def standardise(self, name: str, rows: Array) -> Array:
        """Each column has a variance of 1, unless it is constant."""
        spread = self.fit(f"spreads {name}", rows, lambda own: own.std(axis=0))
        return self.centre(f"standard {name}", rows) / np.where(spread > 0, spread, 1)

    def normalise(self, name: str, rows: Array) -> Array:
        """The columns' variances add up to 1."""
        centred = self.centre(name, rows)
        return centred / (self.fit(f"spread {name}", centred, lambda own: np.sqrt(own.var(axis=0).sum())) + 1e-6)

    def whiten(self, name: str, values: Array, ground: Array) -> Array:
        """By how the ground around all cues varies, with the far ones drawn in."""
        whitening = self.fit(f"whitening {name}", ground, partial(fit_whitening, ridge=0.02, count=4))
        return np.arcsinh(self.centre(name, values, ground) @ whitening.astype(np.float32))


class FeatureSpaces(NamedTuple):
    appearance: Array
    """Everything about a cue, for learning what the analyst wants."""
    kind: Array
    """What happened, more than where: cues of one kind lie together on any ground."""
    promise: Array
    """What speaks for a cue beside its score, in units of log rank."""

    @classmethod
    def of(cls, features: CueFeatures, scales: Scales | None = None, site: Array | None = None) -> "FeatureSpaces":
        """Promise is among the given cues of each `site`, which is a number."""
        scales = scales or Scales()
        promise = _score_promise(features) if site is None else _score_promise_by_site(features, site)
        appearance, kind = _embed_appearance(features, scales), _embed_kind(features)
        if seen := embedding.of(features):
            appearance, kind, promise = _add_embeddings(cls(appearance, kind, promise), seen, scales)
        return cls(appearance.astype(np.float32), kind.astype(np.float32), promise)

    @property
    def grouping(self) -> Array:
        """What the tree is built on."""
        return np.c_[self.kind, WEIGHTS.grouping_appearance * self.appearance]


def _embed_appearance(features: CueFeatures, scales: Scales) -> Array:
    x, y = spectra.split_dates(features)
    change = (y.core - y.far) - (x.core - x.far)
    change_whitening = scales.fit("change", change, partial(fit_whitening, ridge=0.05))

    def whiten(before: Array, after: Array) -> Array:
        return np.c_[scales.whiten("before", before, x.far), scales.whiten("after", after, y.far)]

    weighted = [group for group in installed_groups() if group.weight]
    blocks = [
        (WEIGHTS.spot, whiten(x.core, y.core)),
        (WEIGHTS.ground, whiten(x.far, y.far)),
        (WEIGHTS.direction, scale_to_unit_length(change @ change_whitening)),
        (WEIGHTS.brightness, np.arcsinh(np.c_[x.core, y.core])),
        *((group.weight, scales.standardise(group.name, features[group.name])) for group in weighted),
    ]
    return np.hstack([weight * scales.normalise(f"block {at}", block) for at, (weight, block) in enumerate(blocks)])


def _embed_kind(features: CueFeatures) -> Array:
    strength = np.linalg.norm(features["log_change"], axis=1) / np.sqrt(len(features.layout.channels))
    return np.c_[
        measure_directions(features),
        WEIGHTS.kind_strength * np.log(strength + 0.1),
        WEIGHTS.kind_area * shape.log_area(features),
        WEIGHTS.kind_likeness * texture.likeness(features, "core"),
        WEIGHTS.kind_persistence * features["persistence"],
    ]


def _score_promise_by_site(features: CueFeatures, site: Array) -> Array:
    promise, by_site = np.zeros(len(site)), np.argsort(site, kind="stable")
    for rows in np.split(by_site, np.flatnonzero(np.diff(site[by_site])) + 1):
        promise[rows] = _score_promise(CueFeatures(features.layout, features.rows[rows]))
    return promise


def _score_promise(features: CueFeatures) -> Array:
    _, after = spectra.split_dates(features)
    terms = [
        (WEIGHTS.detail_agrees, texture.likeness(features, "core")),
        (WEIGHTS.surroundings_agree, texture.likeness(features, "far")),
        (WEIGHTS.oddness, np.log((Scales().whiten("after", after.point, after.far) ** 2).sum(axis=1) + 0.5)),
        (WEIGHTS.area, shape.log_area(features)),
    ]
    weights, columns = zip(*terms, strict=True)
    return standardise(np.column_stack(columns)) @ weights


def _add_embeddings(spaces: FeatureSpaces, cues: embedding.CueEmbeddings, scales: Scales) -> FeatureSpaces:
    """A cue that the model did not see is taken for an average one."""
    if not scales.fit("seen", seen := cues.seen, lambda own: np.array(own.any())):
        return spaces

    def scale(name: str, block: Array) -> Array:
        result = np.zeros(block.shape, np.float32)
        result[seen] = scales.normalise(f"embedding {name}", block[seen])
        return result

    before, after = scale_to_unit_length(cues.before), scale_to_unit_length(cues.after)
    gap, shallow_distance = scale("gap", after - before), scale("shallow", cues.distance[:, None])
    deep_distance = scale("deep", np.linalg.norm(cues.after - cues.before, axis=1, keepdims=True))
    appearance = [WEIGHTS.beside_embeddings * spaces.appearance, scale("before", before), scale("after", after), gap]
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
