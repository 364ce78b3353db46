"""An outline follows the changed pixels, whatever their size and shape."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from rasterio.features import geometry_mask, shapes

import scenes
import terrablink
from terrablink.change.cues.chips import encode_jpegs
from terrablink.imagery import polygons
from terrablink.imagery.grid import Box

CONCRETE = (2400, 2600, 3100, 3300)
WATER = (900, 800, 600, 350)


@given(arrays(bool, st.tuples(st.integers(1, 3), st.integers(1, 9), st.integers(1, 9))), st.integers(1, 3))
def test_a_masks_polygon_is_the_one_that_gdal_traces(masks, step):
    masks[:, 0, 0] |= ~masks.any(axis=(1, 2))
    corners = np.arange(2 * len(masks)).reshape(-1, 2) * 7
    for mask, corner, ours in zip(masks, corners, polygons.polygons_of(masks, corners, step), strict=True):
        theirs = shapely.union_all([shapely.geometry.shape(one) for one, _ in shapes(mask.view(np.uint8), mask)])
        assert ours.is_valid
        assert ours.equals(shapely.transform(theirs, lambda points, corner=corner: points * step + corner))


@given(arrays(bool, (3, 8, 9)), st.integers(-3, 6), st.integers(-3, 6), st.sampled_from([[0], [1, 2], [0, 1, 2]]))
def test_stencils_give_back_the_masks_in_any_box(masks, top, left, chosen):
    masks[:, 0, 0] = True
    outlines = polygons.polygons_of(masks, np.zeros((3, 2), int))
    outlines[1] = shapely.reverse(outlines[1])
    box = Box(top, left, top + 7, left + 6)
    expected = np.pad(masks[chosen].any(axis=0), 5)[box.moved(5, 5).slices_in(Box(0, 0, 18, 19))]
    assert np.array_equal(polygons.Stencils(outlines).mask(chosen, box), expected)


@given(st.integers(1, 20), st.integers(0, 99))
def test_chips_that_are_encoded_together_are_each_ones_own_jpeg(count, seed):
    pictures = np.random.default_rng(seed).integers(0, 256, (count, 40, 80, 3), np.uint8)
    assert encode_jpegs(pictures) == [encode_jpegs(picture[None])[0] for picture in pictures]


@given(st.floats(1, 50), st.floats(1, 50), st.floats(0, 180))
def test_elongation_is_that_of_a_rectangles_closed_form(length, width, degrees):
    shape = shapely.affinity.rotate(shapely.box(900, 900, 900 + length, 900 + width), degrees)
    expected = abs(length**2 - width**2) / (length**2 + width**2)
    assert polygons.elongations(np.array([shape]))[0] == pytest.approx(expected, abs=1e-6)


def square(side, scene, at=None):
    mask, start = np.zeros((scene, scene), bool), (at or scene // 2) - side // 2
    mask[start : start + side, start : start + side] = True
    return mask


def ring(inner, outer, scene):
    distance = np.hypot(*(np.indices((scene, scene)) - scene // 2))
    return (distance >= inner) & (distance < outer)


def road(width, slope, shape):
    rows, cols = np.indices(shape)
    return (abs(rows - 40.25 - slope * cols) < width / 2) & (cols >= 20) & (cols < 1220)


def found(tmp_path, mask, spectrum=scenes.ODD):
    """The first cue, its outline as a mask, and the other cues on the change that are not put last as its parts."""
    before = np.pad(scenes.ground(1000), [(0, 0), (0, 600), (0, 600)], "symmetric")[:, : len(mask), : mask.shape[1]]
    after = before.copy()
    after[:, mask] = np.reshape(spectrum, (-1, 1))
    with terrablink.detect(scenes.save(tmp_path, before, scenes.later(after)), tmp_path / "p.blink") as project:
        first, *others = project.queue(10)
        others = [cue for cue in others if not project.why(cue.id)[0].startswith("Part of")]
        outline = project.outline(first.id)
        assert outline.is_valid
        assert outline.area == pytest.approx(100 * first.area_px)
    on_it = [cue for cue in others if mask[tuple(scenes.row_col(cue).round().astype(int))]]
    return first, geometry_mask([outline], mask.shape, scenes.UTM["transform"], invert=True), on_it


CHANGES = {
    **{f"square of {side}": square(side, 200) for side in (3, 8, 20, 40, 100)},
    "square of 700": square(700, 1000),
    "square of 30 across four tiles": square(30, 1100, at=1024),
    "thin ring": ring(27, 30, 300),
    "small ring": ring(4, 7, 200),
    "wide ring": ring(100, 140, 400),
    "level road": road(3, 0, (200, 1300)),
    "sloping road": road(2, 0.3, (460, 1300)),
}


@pytest.mark.parametrize("spectrum", [scenes.ODD, CONCRETE], ids=["paint", "concrete"])
@pytest.mark.parametrize("name", CHANGES)
def test_a_planted_change_is_one_cue_with_its_own_pixels(tmp_path, name, spectrum):
    mask = CHANGES[name]
    cue, outlined, others = found(tmp_path, mask, spectrum)
    assert cue.area_px == pytest.approx(mask.sum(), rel=0.1)
    assert (outlined & mask).sum() >= 0.9 * mask.sum()
    assert not others


@pytest.mark.parametrize("share", [0.01, 0.3, 0.6])
def test_a_flood_is_the_first_cue_and_says_why(tmp_path, share):
    flood = ring(0, 400 * np.sqrt(share / np.pi), 400)
    cue, outlined, others = found(tmp_path, flood, WATER)
    land = scenes.ground(400)[3] > 1100
    assert (outlined & flood & land).sum() >= 0.9 * (flood & land).sum()
    assert (outlined & ~flood).sum() <= 0.05 * flood.sum()
    assert (cue.large, others) == (True, [])
    with terrablink.open(tmp_path / "p.blink") as project:
        assert project.why(cue.id)[0].startswith("A large change")
        assert project.stored_cues([cue.id])[0].chip_span_px >= np.sqrt(cue.area_px)
