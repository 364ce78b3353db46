import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from terrablink import Error, discover
from terrablink.learning import discovery

RNG = np.random.default_rng(3)
CENTRES = [(2.2, 0), (-1.5, 1.7), (0, -2.4)]
ROWS = np.r_[RNG.normal(size=(1500, 2)), RNG.normal(np.repeat(CENTRES, 12, axis=0), 0.015)]
KINDS = np.r_[np.zeros(1500), np.repeat([1, 2, 3], 12)]


def looks_to_see_all(order):
    return np.unique(KINDS[order], return_index=True)[1][1:].max() + 1


@pytest.mark.parametrize("method", discovery.METHODS)
def test_every_method_gives_each_row_once_and_keeps_to_a_budget(method):
    assert sorted(discover(ROWS[::4], method)) == list(range(384))
    assert len(set(discover(ROWS[::4], method, budget=9))) == 9
    for awkward in (np.zeros((0, 2)), [[1.0]], np.ones((50, 3)), [[0, 1]] * 30 + [[5, 1]], [1, 2, 3, 40]):
        assert sorted(discover(awkward, method)) == list(range(len(awkward)))


@pytest.mark.parametrize("method", ["auto", "highpass-kernel", "highpass-neighbours", "highpass-svm"])
def test_highpass_finds_tight_categories_sooner_than_anomaly_ranking(method):
    assert looks_to_see_all(discover(ROWS, method)) < looks_to_see_all(discover(ROWS, "anomaly")) / 1.5


def test_anomaly_is_by_gaussian_density():
    density = stats.multivariate_normal(ROWS.mean(axis=0), np.cov(ROWS.T)).pdf(ROWS)
    assert discover(ROWS, "anomaly")[:50].tolist() == np.argsort(density)[:50].tolist()


@pytest.mark.parametrize("method", ["interleave", "auto"])
def test_a_lone_outlier_comes_early(method):
    assert 0 in discover(np.r_[[[7, 7]], ROWS], method)[:15]


def test_the_svm_anomaly_detector_ranks_by_low_density():
    first = discover(ROWS[:1500], "anomaly-svm")[:30]
    assert np.hypot(*ROWS[first].T).min() > 2


def test_equations_4_and_5_against_all_distances():
    distances = np.sort(cdist(ROWS[:300], ROWS[:300]), axis=1)
    assert discovery.compute_kernel_weights(ROWS[:300], 0.2, 1) == pytest.approx(
        (distances <= 0.2).sum(1) / (distances <= 1).sum(1)
    )
    assert discovery.compute_neighbour_weights(ROWS[:300], 5, 20) == pytest.approx(
        distances[:, 20] / distances[:, 5], rel=0.01
    )


def test_the_units_of_a_column_do_not_matter():
    assert discover(ROWS * [1024, 1], budget=30).tolist() == discover(ROWS, budget=30).tolist()


def test_an_unknown_method_is_refused_with_the_choices():
    with pytest.raises(Error, match="interleave"):
        discover(ROWS, "best")


def test_a_tight_spot_gets_a_second_look_if_its_first_row_was_background():
    rows = np.r_[ROWS[:1500], RNG.normal((2, 0), 0.02, (11, 2))]
    first = next(row for row in discover(rows) if row >= 1500)
    assert len({row for row in discover(rows, budget=30) if row >= 1500} - {first}) >= 1
