import numpy as np
import pytest
from sklearn.decomposition import PCA

from terrablink.learning.pca import fit_pca, fit_whitening

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(500, 6)) @ RNG.normal(size=(6, 6)) + 9
CENTRED = ROWS - ROWS.mean(axis=0)


def test_the_components_are_scikit_learns_but_for_their_signs():
    (axes, variances), theirs = fit_pca(CENTRED, 4), PCA(4).fit(ROWS)
    assert abs(theirs.components_ @ axes) == pytest.approx(np.eye(4), abs=1e-9)
    assert variances == pytest.approx(theirs.explained_variance_ * 499 / 500)


def test_no_rows_have_no_variance_and_few_columns_give_few_components():
    axes, variances = fit_pca(np.zeros((0, 3)), 16)
    assert (axes.shape, variances.tolist()) == ((3, 3), [0, 0, 0])


def test_whitened_rows_have_unit_covariance():
    assert np.cov((CENTRED @ fit_whitening(ROWS, 1e-12)).T, bias=True) == pytest.approx(np.eye(6), abs=1e-6)
