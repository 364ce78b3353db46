"""Radar and cloud through the whole of `detect`. Both are simulated, on real ground."""

import numpy as np
import pytest
import rasterio
import shapely
from scipy import ndimage

import scenes
import terrablink
from scenes import ground, later, near, planted, save
from terrablink.change import score_maps

WHITE = (7000, 6900, 7000, 7400)
SCALES = {"amplitude": np.sqrt, "power": lambda power: power, "decibels": lambda power: 10 * np.log10(power)}


def speckled(seed, polarisations, gain=1.0):
    """Power, of four looks."""
    reflectivity = (ndimage.uniform_filter(ground(200)[[3, 2]], (1, 3, 3)) / 8000) ** 2
    return (reflectivity * gain * np.random.default_rng(seed).gamma(4, 1 / 4, reflectivity.shape))[:polarisations]


@pytest.mark.parametrize("names", [None, ("VV", "VH")])
@pytest.mark.parametrize("scale", SCALES)
def test_radar_on_any_scale_gives_the_flood_and_then_the_new_target(tmp_path, scale, names):
    gain, polarisations = np.ones((200, 200)), 2 if names else 1
    gain[110:190, 20:100], gain[38:43, 148:153] = 0.05, 30
    dates = (SCALES[scale](power) for power in (speckled(0, polarisations), speckled(1, polarisations, gain)))
    with terrablink.detect(save(tmp_path, *dates, dtype="float32", names=names), tmp_path / "p.blink") as project:
        flood, target = project.queue(2)
    assert flood.area_px == pytest.approx(80**2, rel=0.1)
    assert near(target, (40, 150), 3)


def test_water_that_an_eight_bit_stretch_has_clipped_to_black_is_a_flood_and_not_fill(tmp_path):
    shore = np.clip(np.hypot(*(np.indices((200, 200)) - 100)) / 20 - 2, 0, 1) ** 2
    dates = (np.sqrt(speckled(0, 1)) * 300, np.sqrt(speckled(1, 1)) * 300 * shore)
    with terrablink.detect(save(tmp_path, *(d.clip(0, 255) for d in dates), dtype="uint8"), tmp_path / "p.blink") as p:
        assert p.outline(p.queue(1)[0].id).contains(shapely.Point(scenes.UTM["transform"] @ (100, 100)))


@pytest.fixture
def cloudy(tmp_path):
    """A soft cloud with no mask, and a new white roof."""
    opacity = np.exp(-((np.hypot(*(np.indices((300, 300)) - 200)) / 22) ** 2))
    after = later(planted(ground(300), spectrum=WHITE, side=7))
    after += opacity * (np.reshape(WHITE, (-1, 1, 1)) - after)
    return save(tmp_path, ground(300), after)


def test_cloud_is_tagged_and_waits_at_the_end_while_a_white_roof_leads(tmp_path, cloudy):
    with terrablink.detect(cloudy, tmp_path / "p.blink") as project:
        cues = project.queue()
        assert near(cues[0], within=4)
        assert cues[0].suspected is None
        on_cloud = [cue for cue in cues if near(cue, (200, 200), 20)]
        assert on_cloud
        assert all(cue.suspected for cue in on_cloud)
        tagged = [bool(cue.suspected) for cue in cues]
        assert tagged == sorted(tagged)
        assert project.why(on_cloud[0].id)[0].startswith("Suspected")


def test_one_action_brings_cloud_back_and_can_be_undone(tmp_path, cloudy):
    with terrablink.detect(cloudy, tmp_path / "p.blink") as project:
        project.bring_back_cloud()
    with terrablink.open(tmp_path / "p.blink") as project:
        assert any(cue.suspected for cue in project.queue(3))
        project.undo()
        assert not any(cue.suspected for cue in project.queue(10))


def test_all_strong_heat_in_hong_kong_has_a_cue_or_an_outline(tmp_path, real_data):
    pair = real_data / "pairs/oscd_hongkong"
    with terrablink.detect([pair / "before.tif", pair / "after.tif"], tmp_path / "p.blink") as project:
        outlines = shapely.STRtree([project.outline(cue.id) for cue in project.queue()])
        with rasterio.open(*project.site().score_maps().values()) as scores:
            rows, cols = np.nonzero(scores.read(1) >= score_maps.encode_scores(np.full((1, 1), 3, np.float32)))
            heat, cell = shapely.points(*scores.xy(rows, cols)), scores.res[0]
    _, distances = outlines.query_nearest(heat, return_distance=True, all_matches=False)
    assert len(heat) > 100
    assert np.mean(distances <= 3 * cell) > 0.98


@pytest.mark.parametrize(("interest", "waits"), [("important", True), ("neutral", True), ("ignore", False)])
def test_a_part_keeps_its_rank_until_its_large_change_is_accepted(tmp_path, interest, waits):
    after = ground(300)
    after[:, 40:200, 80:260] *= 0.3
    with terrablink.detect(save(tmp_path, ground(300), later(planted(after))), tmp_path / "p.blink") as project:
        large, *small = project.queue(4)
        (house,) = [cue for cue in small if near(cue)]
        assert large.large
        assert "Part of" in project.why(house.id)[0]
        project.label(large.id, "darker", interest)
        assert (house not in project.queue(30)) == waits
        project.undo()
        assert house in project.queue(4)
