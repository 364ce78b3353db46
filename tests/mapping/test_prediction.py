"""True edges, small objects, and training samples that are never forgotten."""

import numpy as np
import pytest
import shapely
from rasterio.features import rasterize
from scipy import ndimage

import scenes
from held_imagery import classes, features_of, square, taught
from terrablink.mapping.classifier import KernelLattice
from terrablink.mapping.training_samples import CueSample, CueSamples, PointSample, TrainingSamples
from terrablink.mapping.training_set import TrainingSetBuilder

PLACES = [(row, col) for row in (31, 100, 170) for col in (30, 101, 170)]
BURN = (300, 250, 300, 500)


def covered(size, *covers):
    """Each cover is a share of each pixel, and a spectrum."""
    after = scenes.ground(size)
    for share, spectrum in covers:
        after = after * (1 - share) + share * np.reshape(spectrum, (-1, 1, 1))
    return [scenes.later(scenes.ground(size), 1), scenes.later(after)]


def squares(size, places, side):
    return np.any([square((size, size), place, side) for place in places], axis=0)


@pytest.mark.parametrize("size", [200, 560], ids=["by pixel", "in cells"])
@pytest.mark.parametrize("side", [2, 3, 4, 5, 10, 20])
def test_one_click_maps_sharp_changes_of_any_size_with_their_true_area(size, side):
    truth = squares(size, PLACES, side)
    mapped = classes(taught(features_of(covered(size, (truth, scenes.ROOF))), (*PLACES[0], 1))) == 1
    assert ndimage.label(mapped)[1] == len(PLACES)
    assert np.count_nonzero(mapped != truth) <= 0.1 * truth.sum()


@pytest.mark.parametrize("side", [5, 10])
def test_mixed_pixels_count_if_they_are_half_covered(side):
    share = ndimage.shift(squares(200, PLACES, side) * 1.0, (0.3, 0.6), order=1)
    mapped = classes(taught(features_of(covered(200, (share, scenes.ROOF))), (*PLACES[0], 1))) == 1
    assert mapped.sum() == pytest.approx(share.sum(), rel=0.1)


def test_sharp_changes_in_a_series_of_cells_have_their_true_area():
    truth = squares(560, PLACES, 5)
    before, after = covered(560, (truth, scenes.ROOF))
    mapped = classes(taught(features_of([before, scenes.later(before, 2), after]), (*PLACES[0], 1))) == 1
    assert np.count_nonzero(mapped != truth) <= 0.1 * truth.sum()


def test_the_twins_of_a_small_labelled_object_are_mapped_though_it_is_not_sharp():
    bump = 0.5 * ndimage.gaussian_filter(squares(560, PLACES, 5) * 1.0, 1.2)
    features = features_of(covered(560, (bump, scenes.ROOF)))
    features.imagery.speckled = True
    cues = tuple(
        CueSample(shapely.Point(col, row).buffer(3), PointSample(row, col, 1), (1, 1)) for row, col in PLACES[:2]
    )
    mapped = classes(taught(features, cues=CueSamples(cues))) == 1
    assert sum(mapped[place] for place in PLACES[2:]) >= 6


@pytest.fixture(scope="module")
def burnt_and_cut():
    burns, cuts = squares(256, [(40, 40), (120, 40), (200, 40)], 40), square((256, 256), (130, 180), 110)
    features = features_of(covered(256, (burns, BURN), (cuts, scenes.SOIL)))
    features.imagery.speckled = True  # so that the Gaussian process alone must remember
    return features, burns, np.random.default_rng(0).permutation(np.argwhere(cuts)).tolist()


@pytest.mark.parametrize("count", [500, 10_000])
def test_a_first_click_keeps_its_say_however_many_follow(burnt_and_cut, count):
    features, burns, cuts = burnt_and_cut
    first = (classes(taught(features, (40, 40, 1))) == 1)[burns].mean()
    last = (classes(taught(features, (40, 40, 1), *((*at, 1) for at in cuts[:count]))) == 1)[burns].mean()
    assert last >= 0.9 * first > 0.5


def test_a_first_label_keeps_its_say_however_many_follow(burnt_and_cut):
    features, burns, cuts = burnt_and_cut
    cues = [CueSample(shapely.box(20, 20, 60, 60), PointSample(40, 40, 1), (1, 1))]
    cues += [
        CueSample(shapely.box(col, row, col + 2, row + 2), PointSample(row, col, 1), (1, 1)) for row, col in cuts[:600]
    ]
    assert (classes(taught(features, cues=CueSamples(tuple(cues)))) == 1)[burns].mean() > 0.7


def test_an_old_click_still_mends_its_own_place(burnt_and_cut):
    features, _, cuts = burnt_and_cut
    on_burns = [(40 + step, 40, 1) for step in range(-12, 12)] + [(200 + step, 40, 1) for step in range(-12, 12)]
    mapped = classes(taught(features, (120, 40, 0), *on_burns, *((*at, 1) for at in cuts[:2000]))) == 1
    assert not mapped[117:123, 37:43].any()
    assert mapped[35:45, 35:45].all()


def test_the_rows_of_cues_are_bounded_and_stand_for_all_of_them(burnt_and_cut):
    features, _, cuts = burnt_and_cut
    cues = [
        CueSample(shapely.box(col, row, col + 1, row + 1), PointSample(row, col, 0), (1, 1)) for row, col in cuts[:2000]
    ]
    cues[0] = cues[0]._replace(peak=cues[0].peak._replace(group=1))
    found = TrainingSetBuilder(features).build(TrainingSamples(1, cues=CueSamples(tuple(cues))))
    assert len(found.older_cues.group) + len(found.recent_cues.group) <= 500
    assert found.older_cues.members.sum() + len(found.recent_cues.group) == 2002
    assert set(found.older_cues.group) == {0, 1}


def test_the_lattice_sums_gaussians_however_far_apart_they_lie():
    rng = np.random.default_rng(0)
    places = np.r_[rng.uniform(0, 100, (30, 2)), rng.uniform(50_000, 50_100, (30, 2))]
    weights, lattice = rng.uniform(0, 1, 60), KernelLattice(places, 20)

    def exactly(at):
        return np.exp(-((at[:, None] - places) ** 2).sum(axis=2) / (2 * 20**2)) @ weights

    field, steps = lattice.spread(weights), np.arange(0.5, 100)
    assert field.size < 80**2
    assert lattice.at_places(field) == pytest.approx(exactly(places), rel=0.1)
    assert lattice.on_grid(field[None], steps, steps)[0].diagonal() == pytest.approx(
        exactly(np.c_[steps, steps]), rel=0.1
    )
    assert lattice.on_grid(field[None], steps + 9000, steps) is None


def test_a_crowd_of_exact_outlines_is_in_the_map_to_the_pixel():
    features = features_of(covered(200))
    corners = [(row, col) for row in range(3, 190, 9) for col in range(3, 190, 9)]
    outlines = [shapely.Point(col + 3.2, row + 3.4).buffer(3) for row, col in corners]
    cues = [
        CueSample(outline, PointSample(row, col, 1), (1, 1), exact=True, origin="imported")
        for outline, (row, col) in zip(outlines, corners, strict=True)
    ]
    mapped = classes(taught(features, cues=CueSamples(cues))) == 1
    assert np.array_equal(mapped, rasterize(outlines, mapped.shape) == 1)
