"""Storing and reading embeddings, which needs no model."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from terrablink.embeddings import embedding_store
from terrablink.embeddings.embedding_store import (
    COMPONENTS,
    GROUND,
    UNSEEN,
    Draft,
    EmbeddingFile,
    Embeddings,
    Reduction,
)
from terrablink.embeddings.patch_grid import MAX_TILE_EMBEDDINGS, PatchGrid, Surface, highest_peaks
from terrablink.errors import Error
from terrablink.imagery.grid import Box


@given(st.integers(1, 2000), st.integers(1, 2000), st.integers(8, 32))
def test_tiles_cover_each_embedding_once(height, width, patch_px):
    lattice = PatchGrid(Box(0, 0, height, width), patch_px)
    covered = np.zeros(lattice.box.shape, int)
    for tile in lattice.tiles():
        covered[tile.slices_in(lattice.box)] += 1
        assert max(tile.shape) <= MAX_TILE_EMBEDDINGS
    assert (covered == 1).all()


def test_interpolation_follows_a_slope_whatever_box_holds_it():
    lattice, rows_px, cols_px = PatchGrid(Box(0, 0, 700, 700), 14), np.linspace(200, 300, 9), np.linspace(90, 130, 5)
    middles_px = (np.indices(lattice.box.shape) + 0.5) * 14
    slope, box = 2 * middles_px[0] - middles_px[1], lattice.around(rows_px, cols_px)
    found = lattice.interpolate(slope[box.slices_in(lattice.box)], box, rows_px, cols_px)
    assert found == pytest.approx(2 * rows_px[:, None] - cols_px, abs=1e-3)


def test_a_peak_is_found_between_embeddings_and_once_at_the_edge_of_a_block():
    lattice, places = PatchGrid(Box(0, 0, 1000, 1000), 14), np.array([(767, 300), (110, 520)])
    middles_px = (np.indices(lattice.box.shape).transpose(1, 2, 0) + 0.5) * 14
    hills = sum(
        high * np.exp(-((middles_px - at) ** 2).sum(axis=2) / 500) for high, at in zip((2, 1), places, strict=True)
    )

    def field(box):
        return (hills * (hills > 0.01))[box.slices_in(lattice.box)]

    peaks = highest_peaks(field, lattice, None, 10, lambda _: None)
    assert np.array([(peak.row, peak.col) for peak in peaks]) == pytest.approx(places, abs=3)
    outline = Surface(field, lattice, lattice.grid_box).outlines(peaks)[1]
    assert (outline.centroid.y, outline.centroid.x) == pytest.approx(places[1], abs=2)


def test_reduction_keeps_the_distances_within_a_date():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(100, 10)))[0].T
    dates = [(rng.normal(size=(300, 2, 10)) @ axes + rng.normal(size=100)).astype(np.float16) for _ in range(2)]
    reduction = Reduction.of(dates)
    kept = reduction(dates[1])[:, 0] * reduction.steps[0]
    wanted, found = (np.linalg.norm(np.diff(rows.astype(float), axis=0), axis=1) for rows in (dates[1][:, 0], kept))
    assert found == pytest.approx(wanted, abs=0.15)


@pytest.fixture
def written(tmp_path):
    lattice = PatchGrid(Box(0, 0, 60 * 14, 41 * 14), 14)
    counts = np.random.default_rng(0).integers(-50, 90, (*lattice.box.shape, 2, COMPONENTS), np.int8)
    state = np.full(lattice.box.shape, GROUND)
    state[:7] = UNSEEN
    with closing(Draft(tmp_path / "draft", lattice)) as draft:
        for tile in lattice.tiles():
            part = tile.slices_in(lattice.box)
            draft.add(tile, Embeddings(counts[part], state[part]))
        draft.finish(tmp_path / "date.tokens")
    return tmp_path / "date.tokens", counts


def test_a_file_gives_any_box_centred_and_scaled(written):
    path, counts = written
    centred = counts - counts[7:].mean(axis=(0, 1))
    wanted = centred / np.sqrt((centred[7:] ** 2).sum(axis=3).mean(axis=(0, 1)))[:, None]
    wanted[:7] = 0
    assert EmbeddingFile(path).read(Box(3, 10, 55, 30)).values == pytest.approx(wanted[3:55, 10:30], abs=1e-5)
    assert EmbeddingFile(path).read(Box(0, 0, 15, 10), 4).values == pytest.approx(wanted[2::4, 2:40:4], abs=1e-5)


def test_a_file_that_was_cut_short_is_a_message(written):
    path, _ = written
    assert embedding_store.is_sound(path)
    path.write_bytes(path.read_bytes()[:50_000])
    assert not embedding_store.is_sound(path)
    with pytest.raises(Error, match="Detect again"):
        EmbeddingFile(path).read(Box(0, 0, 60, 41))
