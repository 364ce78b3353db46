from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st

from terrablink.imagery.acquisitions import Acquisition, Survey
from terrablink.imagery.grid import Box, Grid
from terrablink.mapping.area import neighbours
from terrablink.mapping.area.neighbours import Neighbours, outline_overlap
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.area.shared_ground import Border, MapSource, SharedGround
from terrablink.mapping.area.totals import tally_site
from terrablink.mapping.map_tiles import MapTile, Runs
from terrablink.mapping.periods import Period, mark_clear
from terrablink.progress import silent

WORLD = Box(0, 0, 40, 40)


def grid_of(box, crs="EPSG:32613"):
    return Grid.of(crs, Affine(10, 0, 500_000, 0, -10, 4_000_000), 1, 1).crop(box)


@st.composite
def boxes(draw):
    top, left, height, width = (draw(st.integers(least, 20)) for least in (0, 0, 1, 1))
    return Box(top, left, top + height, left + width)


@given(st.lists(boxes(), min_size=1, max_size=6))
def test_neighbours_are_the_grids_that_share_a_pixel(found):
    index = Neighbours({str(at): grid_of(box) for at, box in enumerate(found)})
    for at, box in enumerate(found):
        expected = [str(other) for other, its in enumerate(found) if other != at and not its.intersect(box).is_empty]
        assert index.of(str(at)) == expected


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32660", Affine(10, 0, 705_000, 0, -10, 5_766_000)),
        ("EPSG:32601", Affine(10, 0, 293_000, 0, -10, 5_766_000)),
        ("EPSG:3413", Affine(10, 0, 100_000, 0, -10, 1000)),
    ],
)
def test_a_small_grid_lies_in_one_of_the_whole_world(crs, transform):
    small, world = Grid.of(crs, transform, 50, 50), Grid.of("EPSG:4326", Affine(0.1, 0, -180, 0, -0.1, 90), 3600, 1800)
    assert Neighbours({"small": small, "world": world}).of("world") == ["small"]
    assert outline_overlap(small, world).area == pytest.approx(2500, rel=1e-3)


def test_grids_on_other_bodies_or_on_none_are_not_neighbours():
    degrees = Affine(0.1, 0, 10, 0, -0.1, 10)
    systems = {"earth": "EPSG:4326", "mars": "IAU_2015:49900", "mars too": "IAU_2015:49900", "a": None, "b": None}
    index = Neighbours({site: Grid.of(crs, degrees, 10, 10) for site, crs in systems.items()})
    assert [index.of(site) for site in systems] == [[], ["mars too"], ["mars"], [], []]


def test_each_site_of_a_province_is_compared_with_a_few_others_alone(monkeypatch):
    corners = [(row, col) for row in range(12) for col in range(12)]
    index = Neighbours({str(at): grid_of(Box(0, 0, 100, 100).move(90 * at[1], 90 * at[0])) for at in corners})
    compared = []
    monkeypatch.setattr(neighbours, "outline_overlap", lambda *pair: compared.append(pair) or outline_overlap(*pair))
    assert (len(index.of("(5, 5)")), len(compared)) == (8, 9)


class PlantedMap:
    """It stands for a class map, and gives a known tile in small blocks."""

    def __init__(self, tile):
        self.tile, self.box = tile, Box(0, 0, *tile.confidence.shape)

    def map_runs(self, use, _progress, _stage, near=None):
        for square in self.box.split_into_squares(8):
            box = square.intersect(self.box)
            yield use(Runs.encode(box, self.tile.crop(box, self.box), np.ones(box.shape, bool)))

    def fit(self):
        return SimpleNamespace(overrides=SimpleNamespace(mask_hand_drawn=lambda _, box: np.zeros(box.shape, bool)))


def plant_site(name, box, seen, mapped, day):
    tile = MapTile.unseen(box.shape, 2)
    for number in (0, 1):
        mark_clear(tile.clear_dates, number, seen)
    tile.group[0], tile.first[0], tile.last[0] = mapped, 1, 1
    times = (datetime(year, 1, 1, tzinfo=UTC) + timedelta(day) for year in (2020, 2021))
    survey = Survey(tuple(Acquisition(str(time), (), time) for time in times), grid_of(box))
    return MapSource(name, survey, PixelAreas(survey.grid), PlantedMap(tile))


@settings(max_examples=40)
@given(st.lists(st.tuples(boxes(), st.integers(0, 2)), min_size=1, max_size=4), st.integers(0, 1000))
def test_the_sites_add_up_to_the_union_of_what_they_map_see_and_cover(planted, seed):
    rng, sources, union = np.random.default_rng(seed), [], np.zeros((3, *WORLD.shape), bool)
    for at, (box, day) in enumerate(planted):
        seen = rng.random(box.shape) < 0.6
        mapped = seen & (rng.random(box.shape) < 0.5)
        union[:, *box.slices_in(WORLD)] |= np.stack([mapped, seen, np.ones_like(seen)])
        sources.append(plant_site(str(at), box, seen, mapped, day))
    periods = {source.site: Period.of([None, None]) for source in sources}
    borders = [Border(source, [other.survey.grid for other in sources], silent) for source in sources]

    total, sampled = np.zeros(3), np.zeros(WORLD.shape, int)
    for source, (box, _) in zip(sources, planted, strict=True):
        overlapping = Neighbours({one.site: one.survey.grid for one in sources}).of(source.site)
        ground = SharedGround(source, [border for border in borders if border.site in overlapping])
        total += tally_site(ground, [1], [periods]).by_period[0, 0, :, 0]
        tile = source.class_map.tile
        counted = ground.mask_counted(source.survey.grid.box, tile, periods)
        sampled[box.slices_in(WORLD)] += counted & periods[source.site].is_seen(tile.clear_dates)
    mapped, seen, covered = union.sum(axis=(1, 2))
    assert total.tolist() == [mapped, seen, covered - seen]
    assert np.array_equal(sampled, union[1])
