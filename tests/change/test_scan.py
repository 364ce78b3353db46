"""What keeps a large scene and a long series cheap must change no result."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import scenes
import terrablink
from terrablink.change import tiles
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import CLOUD, NODATA
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.raster import overviews
from terrablink.imagery.raster.stack import Stack
from terrablink.project import creation


class Sized:
    def __init__(self, height, width):
        self.height, self.width, self.box = height, width, Box(0, 0, height, width)


@given(st.integers(1, 9000), st.integers(1, 6000), st.sampled_from([512, 1024]))
def test_tiles_cover_the_grid_once_and_none_reads_what_an_earlier_one_let_go(height, width, side):
    grid = Sized(height, width)
    boxes = tiles.tile_boxes(grid, side)
    assert sum(box.shape[0] * box.shape[1] for box in boxes) == height * width
    for at, box in enumerate(boxes):
        spent = Box(0, 0, *tiles.spent_after(box, grid))
        assert not box.is_empty
        assert all(tiles.add_halo(later).intersect(spent).is_empty for later in boxes[at + 1 :])


def test_a_scene_too_large_to_keep_is_scanned_with_one_decoding_and_few_chunks_in_hand(tmp_path, monkeypatch):
    before = np.pad(scenes.ground(1000), [(0, 0), (0, 1600), (0, 0)], "symmetric")[:, :, :600]
    survey = creation.read_sites(scenes.save(tmp_path, before, scenes.planted(scenes.later(before), (1280, 300))))
    monkeypatch.setattr("terrablink.change.preparation._MAX_WHOLE_BYTES", 0)
    monkeypatch.setattr("terrablink.change.fitting.LOWEST_FLOOR", 3)
    decoded, held, chunk, forget = Counter(), [], Stack._decode_chunk, Stack.evict_before

    def counted_chunk(stack, acquisition, grid, bands, box):
        decoded[acquisition.id, box] += len(held) < 12  # what follows the last tile reads a little again
        return chunk(stack, acquisition, grid, bands, box)

    def counted_forget(stack, bottom, right):
        forget(stack, bottom, right)
        held.append(len(stack.cache))

    monkeypatch.setattr(Stack, "_decode_chunk", counted_chunk)
    monkeypatch.setattr(Stack, "evict_before", counted_forget)
    creation.build(survey, creation.Settings(), tmp_path / "p.blink", tile_px=512)
    assert max(decoded.values()) == 1
    assert (len(held), held[-1]) == (12, 0)
    with terrablink.open(tmp_path / "p.blink") as project:
        assert scenes.near(project.queue(1)[0], (1280, 300))  # on the line between two rows of tiles


def test_a_date_of_a_series_is_decoded_once_for_its_shift_and_its_scores(tmp_path, monkeypatch):
    dates = [scenes.shifted(scenes.later(scenes.ground(600), seed), 0.3 * seed, 0) for seed in range(9)]
    survey = creation.read_sites(scenes.save(tmp_path, *dates))
    monkeypatch.setattr("terrablink.change.preparation._MIN_CACHE_BYTES", 0)  # so it holds five dates
    monkeypatch.setattr("terrablink.change.fitting.LOWEST_FLOOR", 3)
    decoded, stages, chunk = Counter(), [], Stack._decode_chunk

    def counted_chunk(stack, acquisition, grid, bands, box):
        decoded[acquisition.id, box] += stages[-1] in ("Reading masks", "Scoring")
        return chunk(stack, acquisition, grid, bands, box)

    monkeypatch.setattr(Stack, "_decode_chunk", counted_chunk)
    creation.build(survey, creation.Settings(), tmp_path / "p.blink", progress=lambda stage, _: stages.append(stage))
    assert set(decoded.values()) == {1}
    with terrablink.open(tmp_path / "p.blink") as project:
        downs = [abs(acquisition.shift.centre_px[1]) for acquisition in project.site().survey.acquisitions]
    np.testing.assert_allclose(downs, 0.3 * np.arange(9), atol=0.1)


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([0, 0.0005, 0.3]), st.integers(0, 4))
def test_an_overview_is_the_same_in_whatever_parts_it_is_made(rows, cols, masked, cut):
    rng = np.random.default_rng(rows)
    state = rng.choice(np.uint8([0, CLOUD, NODATA]), (rows, cols), p=[1 - masked, masked / 2, masked / 2])
    pixels = Pixels(rng.uniform(100, 900, (2, 1, cols)).astype(np.float32) * (state != NODATA), state)
    whole, exact = overviews.make_overview(pixels), pixels.downsample(overviews.FACTOR)
    np.testing.assert_allclose(whole.values, exact.values, rtol=1e-5)  # since all the rows are alike
    np.testing.assert_array_equal(whole.state, exact.state)
    if rows > cut * overviews.FACTOR:
        lower = overviews.make_overview(pixels.crop(*np.s_[cut * overviews.FACTOR :, :]))
        np.testing.assert_allclose(lower.values, whole.values[:, cut:], rtol=1e-5)


def test_a_date_of_a_long_series_has_its_share_of_weak_cues_and_every_strong_one(tmp_path, monkeypatch):
    """The project's limit is lowered for the floors alone, so that a share is 40 cues."""
    monkeypatch.setattr("terrablink.change.fitting.MAX_CUES", 80)
    ground = scenes.ground(768)
    spots = [(row, col) for row in range(40, 760, 90) for col in range(40, 760, 90)]
    eventful = scenes.later(ground, 2)
    for spot in spots:
        eventful = scenes.planted(eventful, spot)
    images = scenes.save(tmp_path, scenes.later(ground, 0), scenes.later(ground, 1), eventful)
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        quiet = [cue for cue in project.queue() if cue.after.month == 2]
        busy = [cue for cue in project.queue() if cue.after.month == 3]
        assert not any("limit on cues" in notice for notice in project.notices())
    assert 20 <= len(quiet) <= 50
    assert all(any(scenes.near(cue, spot, 3) for cue in busy) for spot in spots)
