"""Rare-category discovery: an order of rows in which every kind turns up early.

Each method takes standardised rows, the number of `looks` that the analyst has, and a random generator, and returns
every row's number in order. Most rank the rows by a weight. "Equation" refers to the search paper, which
docs/methods.md cites. No method is tuned against labels.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.learning.pca import fit_whitening
from terrablink.learning.tables import find_neighbour_distances, standardise, to_table


@dataclass(frozen=True)
class DiscoveryParams:
    default_looks: int = 1500
    """After so many rows, "auto" goes on by Interleave alone."""
    turns: tuple[str, ...] = ("tight", "fringe", "isolated", "fringe", "tight", "fringe", "fringe")
    """Interleave must go once round its clusters before it has said anything, so it gets the most turns."""
    tight_neighbours: tuple[int, ...] = (2, 4, 8)
    """The scales of "auto"'s HighPass. Each is compared with eight times as many neighbours."""
    spent_by_a_look: float = 0.45
    """The share of its tightness that a row loses when its twin is shown."""
    max_clusters: int = 80
    max_clustered_rows: int = 20_000
    background_neighbours: int = 64
    background_share: float = 0.9
    """The background radius is where this share of the rows have so many neighbours."""
    kernel_ratio: float = 5
    """Equation 4 counts the rows within the background radius, and within one that is so many times smaller."""
    near_neighbour: int = 5
    far_neighbour: int = 20
    """Of equation 5."""
    max_svm_rows: int = 4000


PARAMS = DiscoveryParams()


def discover(rows: ArrayLike, method: str = "auto", *, budget: int | None = None, seed: int = 0) -> Array:
    """Row numbers, rare categories first: all of them, or the first `budget`.

    Columns are standardised first. `method` is one of `METHODS`; none needs labels or tuning.
    """
    if method not in METHODS:
        raise Error(f"There is no discovery method {method!r}. Choose from: {', '.join(METHODS)}.")
    if budget is not None and budget < 1:
        raise Error(f"A budget of {budget} looks shows nothing. Give 1 or more.")
    table = to_table(rows)
    if len(table) < 3 or not np.ptp(table, axis=0).any():
        return np.arange(len(table))[:budget]
    looks = min(len(table), budget or PARAMS.default_looks)
    table = standardise(table[:, np.ptp(table, axis=0) > 0])
    return METHODS[method](table, looks, np.random.default_rng(seed))[:budget]


def _order_descending(weights: Array) -> Array:
    return np.argsort(-weights, kind="stable")


def order_randomly(rows: Array, looks: int, rng: np.random.Generator) -> Array:
    return rng.permutation(len(rows))


def order_by_anomaly(rows: Array, looks: int, rng: np.random.Generator) -> Array:
    """Equation 1: w = 1 / p(x), under one Gaussian."""
    return _order_descending(((rows @ fit_whitening(rows, 1e-10)) ** 2).sum(axis=1))


def order_by_interleave(rows: Array, looks: int, rng: np.random.Generator) -> Array:
    """Cluster by k-means, then take the most distant row of each cluster in turn."""
    from sklearn.cluster import KMeans

    count = int(np.clip(np.sqrt(len(rows)) / 3, 2, max(2, min(PARAMS.max_clusters, looks // 2))))
    sample = rows[rng.permutation(len(rows))[: PARAMS.max_clustered_rows]]
    with warnings.catch_warnings(action="ignore"):  # of fewer distinct rows than clusters
        means = KMeans(count, n_init=1, max_iter=15, random_state=int(rng.integers(2**31))).fit(sample)
    cluster = means.predict(rows)
    distance = np.linalg.norm(rows - means.cluster_centers_[cluster], axis=1)
    order = np.lexsort((-distance, cluster))
    turn = np.empty(len(rows), int)
    turn[order] = np.arange(len(rows)) - np.searchsorted(cluster[order], cluster[order])
    return np.lexsort((-distance, turn))


def compute_kernel_weights(rows: Array, near: float, far: float) -> Array:
    """Equation 4: the rows within `near` over the rows within `far`, each row counting itself."""
    from scipy.spatial import KDTree

    tree = KDTree(rows)
    within = [tree.query_ball_point(rows, r, return_length=True, workers=-1) for r in (near, far)]
    return within[0] / within[1]


def compute_neighbour_weights(rows: Array, near: int, far: int) -> Array:
    """Equation 5: the distance to the `far`-th neighbour over that to the `near`-th."""
    distances = _floor_distances(find_neighbour_distances(rows, far))
    return distances[:, far] / distances[:, near]


def _floor_distances(distances: Array) -> Array:
    """Repeated rows are at distance 0, which would make every ratio infinite."""
    return distances + 1e-3 * np.median(distances[:, -1]) + 1e-9


def _find_background_radius(rows: Array) -> float:
    """How far the sparser rows must look to see many others."""
    distances = _floor_distances(find_neighbour_distances(rows, PARAMS.background_neighbours))
    return float(np.quantile(distances[:, -1], PARAMS.background_share))


def order_by_highpass_kernel(rows: Array, looks: int, rng: np.random.Generator) -> Array:
    far = _find_background_radius(rows)
    return _order_descending(compute_kernel_weights(rows, far / PARAMS.kernel_ratio, far))


def order_by_highpass_neighbours(rows: Array, looks: int, rng: np.random.Generator) -> Array:
    return _order_descending(compute_neighbour_weights(rows, PARAMS.near_neighbour, PARAMS.far_neighbour))


def _order_by_svm(rows: Array, wanted: Array, other: Array, gamma: float, looks: int) -> Array:
    """Rows by how firmly an SVM puts them with `wanted`.

    The paper sets the threshold t by class weights. Here a smaller budget raises it.
    """
    from sklearn.svm import SVC

    threshold = float(np.clip(np.log10(len(rows) / looks), 1, 3))
    svm = SVC(C=3, gamma=gamma, class_weight={1: 1, 0: threshold})
    svm.fit(np.r_[wanted, other], np.r_[np.ones(len(wanted), int), np.zeros(len(other), int)])
    return _order_descending(svm.decision_function(rows))


def order_by_highpass_svm(rows: Array, looks: int, rng: np.random.Generator) -> Array:
    """Equation 6: p(x) / p_s(x) > t, learnt from the rows against the rows plus uniform noise."""
    # Thinning would erase a rare category, so the sparse rows are kept and the crowded ones go.
    sparseness = _floor_distances(find_neighbour_distances(rows, 32))[:, -1]
    sample = rows[_order_descending(sparseness**2 / rng.exponential(size=len(rows)))[: PARAMS.max_svm_rows]]
    radius = _find_background_radius(sample)
    noisy = sample + rng.uniform(-1, 1, sample.shape) * radius * np.sqrt(2 / rows.shape[1])
    return _order_by_svm(rows, sample, noisy, 1 / (0.25 * radius) ** 2, looks)


def order_by_anomaly_svm(rows: Array, looks: int, rng: np.random.Generator) -> Array:
    """Equation 7: U(x) / p(x) > t, learnt from uniform samples against the rows."""
    sample = rows[rng.permutation(len(rows))[: PARAMS.max_svm_rows]]
    uniform = rng.uniform(rows.min(axis=0), rows.max(axis=0), sample.shape)
    return _order_by_svm(rows, uniform, sample, 1 / rows.shape[1], looks)


def order_by_turns(rows: Array, looks: int, rng: np.random.Generator) -> Array:
    """Three searches take turns, each told what the others have shown.

    HighPass at three scales finds tight categories inside the background, Interleave finds those
    on its fringes, and the farthest row from all those shown finds the isolated.
    """
    distances = _floor_distances(find_neighbour_distances(rows, 8 * max(PARAMS.tight_neighbours)))
    by_scale = [np.sqrt(k) * np.log(distances[:, 8 * k] / distances[:, k]) for k in PARAMS.tight_neighbours]
    tightness = np.max(by_scale, axis=0)
    tightness -= np.median(tightness)
    surroundings = distances[:, 16] ** 2
    fringe_order = order_by_interleave(rows, looks, rng)
    fringe = iter(fringe_order)
    squares = (rows**2).sum(axis=1)
    gap = squares + 1e-9  # the squared distance to the nearest row shown, or to the mean; -1 once shown
    shown = []
    for look in range(min(looks, PARAMS.default_looks)):
        if (turn := PARAMS.turns[look % len(PARAMS.turns)]) == "tight":
            row = int(np.argmax(np.where(gap < 0, -np.inf, tightness)))
        elif turn == "fringe":
            row = next(row for row in fringe if gap[row] >= 0)
        else:
            row = int(np.argmax(gap))
        shown.append(row)
        to_row = np.maximum(squares - 2 * (rows @ rows[row]) + squares[row], 0)
        # The row shown from a tight spot may be background, so a very tight spot gets a second look.
        near = np.flatnonzero(to_row < surroundings)
        tightness[near] *= 1 - PARAMS.spent_by_a_look * (1 - to_row[near] / surroundings[near])
        np.minimum(gap, to_row, out=gap)
        gap[row] = -1
    return np.r_[shown, fringe_order[gap[fringe_order] >= 0]]


METHODS: dict[str, Callable[[Array, int, np.random.Generator], Array]] = {
    "auto": order_by_turns,
    "random": order_randomly,
    "anomaly": order_by_anomaly,
    "interleave": order_by_interleave,
    "highpass-kernel": order_by_highpass_kernel,
    "highpass-neighbours": order_by_highpass_neighbours,
    "highpass-svm": order_by_highpass_svm,
    "anomaly-svm": order_by_anomaly_svm,
}
