"""What a taught site hands to the others: its training rows, and a sample of its ground as its own classifier maps it.

A few clicks say little of where a group ends, in features that were not fitted to their scene. The sample says that,
and how common the group is. The site's classifier is fitted to its own samples alone, so no lesson comes back to it.
"""

from dataclasses import dataclass, replace

import numpy as np

from terrablink.arrays import Array
from terrablink.change.series.dating import day_numbers
from terrablink.learning.tables import space_evenly
from terrablink.mapping.classifier import Classifier
from terrablink.mapping.features.feature_cache import FEATURE_STEP
from terrablink.mapping.map_tiles import NO_GROUP
from terrablink.mapping.shared_classifier import GroupRows, SiteRows
from terrablink.mapping.training_samples import TrainingSamples
from terrablink.mapping.training_set import Prototypes, TrainingRows, TrainingSet, TrainingSetBuilder


@dataclass(frozen=True)
class DistillationParams:
    taught_weight: float = 0.6
    half_weight_noise: float = 0.15
    """A training row with this noise has half of that weight."""
    max_taught_weight: float = 16.0
    """Of one group's training rows together, so that a much taught site does not drown the others."""
    likeness_weight: float = 23.0
    """Of the whole sample, if all of it were just like a training row."""
    max_taught_rows: int = 96
    max_sampled_rows: int = 192
    """Of each group."""
    max_signatures: int = 16


PARAMS = DistillationParams()


def distil(builder: TrainingSetBuilder, samples: TrainingSamples) -> SiteRows:
    """The builder's features include the shared ones."""
    features = builder.features
    training = builder.build_rows(replace(samples, taught_elsewhere=frozenset()))
    placed = TrainingRows.concatenate([training.spots, training.recent_cues])
    if not len(placed.group):
        return ()
    taught = _condense_taught(builder, training, placed)
    signatures = builder.condense([training.signatures], PARAMS.max_signatures)
    spectra = features.fit().edges.to_spectra(signatures.features)

    sample = features.get_sample()
    classifier = Classifier(training, features.grid, np.zeros((len(training.groups), 0)))
    sampled_groups, likeness = classifier.classify_sample(sample)
    days = day_numbers(features.imagery.times)[placed.first]

    parts = []
    for group in sorted({NO_GROUP, *taught.group.tolist()}):
        is_own = taught.group == group
        cells, shares = _thin_sample(sampled_groups == group)
        sampled_weights = PARAMS.likeness_weight * shares * likeness[cells] ** 2
        part = GroupRows(
            group,
            features=np.r_[taught.features[is_own], sample.shared[:, cells].T * FEATURE_STEP].astype(np.float16),
            weights=np.r_[_limit_weights(1 / taught.noise[is_own]), sampled_weights].astype(np.float32),
            shares=np.r_[np.zeros(is_own.sum()), shares].astype(np.float32),
            spectra=spectra[signatures.group == group],
            only_sharp=bool(training.only_sharp[training.groups == group].all()),
            days=np.unique(days[(placed.group == group) & ~np.isnan(days)]).astype(np.float32),
        )
        parts.append(part)
    return tuple(parts)


def _condense_taught(builder: TrainingSetBuilder, training: TrainingSet, placed: TrainingRows) -> Prototypes:
    """With the shared features as their features, and the inverse of their weight as their noise."""
    rows = Prototypes.concatenate([Prototypes.from_rows(placed, placed.features), training.older_cues])
    weights = rows.members * PARAMS.taught_weight / (1 + rows.noise * rows.members / PARAMS.half_weight_noise)
    return builder.condense([rows._replace(features=rows.shared, noise=1 / weights)], PARAMS.max_taught_rows)


def _thin_sample(is_in_group: Array) -> tuple[Array, Array]:
    """Some of a group's cells, and the share of the whole sample for which each stands."""
    cells = np.flatnonzero(is_in_group)
    if not len(cells):
        return cells, np.zeros(0)
    kept = cells[space_evenly(0, len(cells) - 1, PARAMS.max_sampled_rows)]
    return kept, np.full(len(kept), is_in_group.mean() / len(kept))


def _limit_weights(weights: Array) -> Array:
    return weights * PARAMS.max_taught_weight / max(float(weights.sum()), PARAMS.max_taught_weight)
