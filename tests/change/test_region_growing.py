"""An outline follows the changed pixels, whatever their size and shape."""

import numpy as np
import pytest
from rasterio.features import geometry_mask

import scenes
import terrablink
from terrablink.change.cues.region_growing import NEAR_PX, Squares, segment_near

CONCRETE = (2400, 2600, 3100, 3300)
WATER = (900, 800, 600, 350)


def test_a_segment_keeps_the_peaks_part_and_scored_parts_but_no_speck_or_other_object():
    side = 2 * NEAR_PX + 2
    own, scored_part, speck, other_object, unscored_part = parts = np.zeros((5, side, side), bool)
    own[7:11, 7:11] = scored_part[3:5, 3:5] = speck[3, 13] = other_object[13:15, 3:5] = unscored_part[13:15, 13:15] = 1
    change = 5 * parts.any(axis=0).astype(np.float32)
    squares = Squares(
        change[None, None],
        seen=np.ones((1, side, side), bool),
        in_region=~unscored_part[None],
        summits=(own | other_object)[None],
        corners=np.array([[100, 200]]),
    )
    segments, peak_pixels = segment_near(squares)
    assert np.array_equal(segments.masks[0], own | scored_part)
    assert segments.distinct.tolist() == [True]
    assert peak_pixels.tolist() == [[100 + NEAR_PX, 200 + NEAR_PX]]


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
