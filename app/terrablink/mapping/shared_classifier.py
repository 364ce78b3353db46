"""What is taught at some sites, as a prior for the classifier of any site whose bands can be compared.

Each taught site hands over `GroupRows`: shared features with no place, sorted by group (see `distillation`). A kernel
ridge regression on all of them gives a *shared margin*. At a site, it lifts the prior of each group:

    prior + trust * max(shared margin - prior, 0),    trust = 1 / (1 + own samples of the group / 3)

So a site with no clicks follows the others, and its own clicks soon take over. It never lowers the prior, so what a
site's own clicks would map is not lost to a lesson that does not hold there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.reader import mixing
from terrablink.mapping.families import Family, FamilyRows
from terrablink.mapping.features.feature_cache import FEATURE_STEP
from terrablink.mapping.kernel import KernelSums, choose_inducing_points
from terrablink.mapping.map_tiles import NO_GROUP
from terrablink.mapping.training_samples import TrainingSamples
from terrablink.mapping.training_set import Prototypes, TrainingSet, TrainingSetBuilder


@dataclass(frozen=True)
class SharedClassifierParams:
    """Chosen with the shared features' weights."""

    offset: float = -0.6
    """The shared margin of what is like no row."""
    ridge: float = 0.3
    scene_weight: float = 2.5
    """Of a whole site's ground, for a group that was taught there. Any other group may lie there unmapped."""
    half_trust_samples: float = 3.0
    max_inducing_points: int = 48
    max_signatures: int = 128


PARAMS = SharedClassifierParams()


class GroupRows(NamedTuple):
    """What one site says of one group, or of the ground that is in none."""

    group: int
    features: Array
    """(rows, shared dimensions)."""
    weights: Array
    """How far each row is borne out by the site's training samples."""
    shares: Array
    """Of the site's ground, for which each row stands."""
    spectra: Array
    """Those of its sharp changes, as `SharpEdgeFinder.to_spectra` gives them."""
    only_sharp: bool
    days: Array
    """Those on which its taught changes began, as `day_numbers`."""


SiteRows = tuple[GroupRows, ...]


class SharedClassifier:
    """Making one fits it. After that any thread may use it."""

    def __init__(self, sites: Sequence[SiteRows], families: Sequence[Family] = ()) -> None:
        """They have at least one row between them."""
        self.parts = [part for site in sites for part in site]
        self.groups = sorted({part.group for part in self.parts} - {NO_GROUP})
        features = np.concatenate([part.features for part in self.parts]).astype(float)
        row_groups = np.concatenate([np.full(len(part.features), part.group) for part in self.parts])
        inducing, basis = choose_inducing_points(features, PARAMS.max_inducing_points)
        self._rows = FamilyRows(self.groups, families)
        weights = [np.concatenate([_weigh_rows(site, group) for site in sites if site]) for group in self.groups]
        is_member = self._rows.extend(np.equal.outer(self.groups, row_groups))
        coefficients = np.zeros((len(inducing), self._rows.count))
        for column, row_weights in enumerate(self._rows.extend(np.array(weights))):
            weighted = basis * row_weights
            targets = np.where(is_member[column], 1.0, -1.0) - PARAMS.offset
            normal_matrix = weighted @ basis.T + PARAMS.ridge * np.eye(len(inducing))
            coefficients[:, column] = np.linalg.solve(normal_matrix, weighted @ targets)
        self._sums = KernelSums(features[inducing], basis[:, inducing], coefficients)

    def compute_margins(self, quantised: Array) -> Array:
        """(groups, cells), from (dimensions, cells) shared features in units of `FEATURE_STEP`."""
        squared_length = np.einsum("dc,dc->c", quantised, quantised, dtype=np.float32) * np.float32(FEATURE_STEP**2)
        return self._rows.raise_groups(self._sums.evaluate(quantised, squared_length) + np.float32(PARAMS.offset))


def _weigh_rows(site: SiteRows, group: int) -> Array:
    scene_weight = PARAMS.scene_weight if any(part.group == group for part in site) else 0.0
    return np.concatenate([part.weights + scene_weight * part.shares for part in site])


class SharedPrior:
    """A `SharedClassifier` at one site, for those of its groups that were taught elsewhere."""

    def __init__(self, shared: SharedClassifier, samples: TrainingSamples, builder: TrainingSetBuilder) -> None:
        self._shared, self._builder = shared, builder
        self.groups = [group for group in shared.groups if group in samples.taught_elsewhere]
        self._in_shared = [shared.groups.index(group) for group in self.groups]
        self._in_own = np.searchsorted(samples.taught_groups, self.groups)
        self._group_count = len(samples.taught_groups)
        own_groups = [*(spot.group for spot in samples.spots), *(cue.group for cue in samples.teaching_cues.all)]
        own_counts = np.array([own_groups.count(group) for group in self.groups], np.float32)
        self._trust = 1 / (1 + own_counts[:, None] / np.float32(PARAMS.half_trust_samples))
        self.signatures = self._convert_signatures()
        """The sharp changes of all taught sites, as they would look at this one."""

    def lift(self, prior: Array, quantised: Array) -> Array:
        """(taught groups, cells), from the cells' own prior and their shared features."""
        lifted = np.tile(prior, (self._group_count, 1))
        margins = self._shared.compute_margins(quantised)[self._in_shared]
        lifted[self._in_own] += self._trust * np.maximum(margins - prior, 0)
        return lifted

    def extend(self, training: TrainingSet) -> TrainingSet:
        """With the dates on which each group was taught elsewhere, and whether only sharp changes were."""
        only_sharp, taught_dates = training.only_sharp.copy(), training.taught_dates.copy()
        for group, at in zip(self.groups, self._in_own, strict=True):
            parts = [part for part in self._shared.parts if part.group == group]
            only_sharp[at] &= all(part.only_sharp for part in parts)
            taught_days = np.concatenate([part.days for part in parts])
            taught_dates[at] |= self._builder.matcher.mask_near(taught_days)
        return training._replace(only_sharp=only_sharp, taught_dates=taught_dates)

    def share_signatures(self, signatures: Array) -> Array:
        """This site's, in the terms of `signatures`."""
        return self._builder.features.fit().edges.to_shared(signatures)

    def _convert_signatures(self) -> Prototypes:
        finder = self._builder.features.fit().edges
        tables = [Prototypes.of_signatures(np.zeros((0, finder.shared_dimensions), np.float32), NO_GROUP)]
        for part in self._shared.parts:
            if len(part.spectra):
                spectra = part.spectra @ mixing(part.spectra.shape[-1], finder.shared_plane_count).T
                tables.append(Prototypes.of_signatures(finder.from_spectra(spectra), part.group))
        return self._builder.condense([Prototypes.concatenate(tables)], PARAMS.max_signatures)
