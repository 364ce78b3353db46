"""Rare-category discovery: an order of rows in which every kind turns up early."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.learning.tables import as_rows, neighbour_distances, standardised, whitener

_CAREFUL_LOOKS = 1500
_SVM_ROWS = 4000
_SPENT_BY_A_LOOK = 0.45
# Interleave must go once round its clusters before it has said anything, so it gets the most turns.
_TURNS = ("tight", "fringe", "isolated", "fringe", "tight", "fringe", "fringe")


def discover(rows: ArrayLike, method: str = "auto", *, budget: int | None = None, seed: int = 0) -> Array:
    """Row numbers, rare categories first: all of them, or the first `budget`.

    Columns are standardised first. `method` is one of `METHODS`; none needs labels or tuning.
    """
    if method not in METHODS:
        raise Error(f"There is no discovery method {method!r}. Choose from: {', '.join(METHODS)}.")
    if budget is not None and budget < 1:
        raise Error(f"A budget of {budget} looks shows nothing. Give 1 or more.")
    table = as_rows(rows)
    if len(table) < 3 or not np.ptp(table, axis=0).any():
        return np.arange(len(table))[:budget]
    looks = min(len(table), budget or _CAREFUL_LOOKS)
    table = standardised(table[:, np.ptp(table, axis=0) > 0])
    return METHODS[method](table, looks, np.random.default_rng(seed))[:budget]


def _by(weights: Array) -> Array:
    return np.argsort(-weights, kind="stable")


def random_order(rows: Array, looks: int, rng: np.random.Generator) -> Array:
    return rng.permutation(len(rows))


def anomaly(rows: Array, looks: int, rng: np.random.Generator) -> Array:
    """Equation 1: w = 1 / p(x), under one Gaussian."""
    return _by(((rows @ whitener(rows, 1e-10)) ** 2).sum(axis=1))


def interleave(rows: Array, looks: int, rng: np.random.Generator) -> Array:
    """Cluster by k-means, then take the most distant row of each cluster in turn."""
    from sklearn.cluster import KMeans

    count = int(np.clip(np.sqrt(len(rows)) / 3, 2, max(2, min(80, looks // 2))))
    sample = rows[rng.permutation(len(rows))[:20_000]]
    with warnings.catch_warnings(action="ignore"):  # of fewer distinct rows than clusters
        means = KMeans(count, n_init=1, max_iter=15, random_state=int(rng.integers(2**31))).fit(sample)
    cluster = means.predict(rows)
    distance = np.linalg.norm(rows - means.cluster_centers_[cluster], axis=1)
    order = np.lexsort((-distance, cluster))
    turn = np.empty(len(rows), int)
    turn[order] = np.arange(len(rows)) - np.searchsorted(cluster[order], cluster[order])
    return np.lexsort((-distance, turn))


def kernel_weights(rows: Array, near: float, far: float) -> Array:
    """Equation 4: the rows within `near` over the rows within `far`, each row counting itself."""
    from scipy.spatial import KDTree

    tree = KDTree(rows)
    within = [tree.query_ball_point(rows, r, return_length=True, workers=-1) for r in (near, far)]
    return within[0] / within[1]


def neighbour_weights(rows: Array, near: int, far: int) -> Array:
    """Equation 5: the distance to the `far`-th neighbour over that to the `near`-th."""
    distances = _floored(neighbour_distances(rows, far))
    return distances[:, far] / distances[:, near]


def _floored(distances: Array) -> Array:
    """Repeated rows are at distance 0, which would make every ratio infinite."""
    return distances + 1e-3 * np.median(distances[:, -1]) + 1e-9


def _background_radius(rows: Array) -> float:
    """How far the sparser rows must look to see 64 others."""
    return float(np.quantile(_floored(neighbour_distances(rows, 64))[:, -1], 0.9))


def highpass_kernel(rows: Array, looks: int, rng: np.random.Generator) -> Array:
    far = _background_radius(rows)
    return _by(kernel_weights(rows, far / 5, far))


def highpass_neighbours(rows: Array, looks: int, rng: np.random.Generator) -> Array:
    return _by(neighbour_weights(rows, 5, 20))


def _svm_order(rows: Array, wanted: Array, other: Array, gamma: float, looks: int) -> Array:
    """Rows by how firmly an SVM puts them with `wanted`.

    The paper sets the threshold t by class weights. Here a smaller budget raises it.
    """
    from sklearn.svm import SVC

    threshold = float(np.clip(np.log10(len(rows) / looks), 1, 3))
    svm = SVC(C=3, gamma=gamma, class_weight={1: 1, 0: threshold})
    svm.fit(np.r_[wanted, other], np.r_[np.ones(len(wanted), int), np.zeros(len(other), int)])
    return _by(svm.decision_function(rows))


def highpass_svm(rows: Array, looks: int, rng: np.random.Generator) -> Array:
    """Equation 6: p(x) / p_s(x) > t, learnt from the rows against the rows plus uniform noise."""
    # Thinning would erase a rare category, so the sparse rows are kept and the crowded ones go.
    sparseness = _floored(neighbour_distances(rows, 32))[:, -1]
    sample = rows[_by(sparseness**2 / rng.exponential(size=len(rows)))[:_SVM_ROWS]]
    radius = _background_radius(sample)
    noisy = sample + rng.uniform(-1, 1, sample.shape) * radius * np.sqrt(2 / rows.shape[1])
    return _svm_order(rows, sample, noisy, 1 / (0.25 * radius) ** 2, looks)


def anomaly_svm(rows: Array, looks: int, rng: np.random.Generator) -> Array:
    """Equation 7: U(x) / p(x) > t, learnt from uniform samples against the rows."""
    sample = rows[rng.permutation(len(rows))[:_SVM_ROWS]]
    uniform = rng.uniform(rows.min(axis=0), rows.max(axis=0), sample.shape)
    return _svm_order(rows, uniform, sample, 1 / rows.shape[1], looks)


def auto(rows: Array, looks: int, rng: np.random.Generator) -> Array:
    """Three searches take turns, each told what the others have shown.

    HighPass at three scales finds tight categories inside the background, Interleave finds those
    on its fringes, and the farthest row from all those shown finds the isolated.
    """
    distances = _floored(neighbour_distances(rows, 64))
    tightness = np.max([np.sqrt(k) * np.log(distances[:, 8 * k] / distances[:, k]) for k in (2, 4, 8)], axis=0)
    tightness -= np.median(tightness)
    surroundings = distances[:, 16] ** 2
    fringe_order = interleave(rows, looks, rng)
    fringe = iter(fringe_order)
    squares = (rows**2).sum(axis=1)
    unseen = squares + 1e-9  # the squared distance to the nearest row shown, or to the mean; -1 once shown
    shown = []
    for look in range(min(looks, _CAREFUL_LOOKS)):
        if (turn := _TURNS[look % len(_TURNS)]) == "tight":
            row = int(np.argmax(np.where(unseen < 0, -np.inf, tightness)))
        elif turn == "fringe":
            row = next(row for row in fringe if unseen[row] >= 0)
        else:
            row = int(np.argmax(unseen))
        shown.append(row)
        away = np.maximum(squares - 2 * (rows @ rows[row]) + squares[row], 0)
        # The row shown from a tight spot may be background, so a very tight spot gets a second look.
        near = np.flatnonzero(away < surroundings)
        tightness[near] *= 1 - _SPENT_BY_A_LOOK * (1 - away[near] / surroundings[near])
        np.minimum(unseen, away, out=unseen)
        unseen[row] = -1
    return np.r_[shown, fringe_order[unseen[fringe_order] >= 0]]


METHODS: dict[str, Callable[[Array, int, np.random.Generator], Array]] = {
    "auto": auto,
    "random": random_order,
    "anomaly": anomaly,
    "interleave": interleave,
    "highpass-kernel": highpass_kernel,
    "highpass-neighbours": highpass_neighbours,
    "highpass-svm": highpass_svm,
    "anomaly-svm": anomaly_svm,
}
