"""Reshaping, squaring, splitting, joining and deleting, on simulated roofs and on random staircases."""

import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import scenes
import villages
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.grid import Grid
from terrablink.project.objects.outline_shapes import cut_outline, join_outlines

GRIDS = [
    Grid.of("EPSG:32618", Affine(0.3, 0, 440_000.17, 0, -0.3, 4_177_000.4), 64, 64),
    Grid.of("EPSG:4326", Affine(3e-6, 0, 179.99998, 0, -2e-6, -17.1), 64, 64),
    Grid.of(None, Affine.identity(), 64, 64),
]
grids = st.sampled_from(GRIDS)
FIRST, SECOND = villages.BUILT[:2]


@st.composite
def staircases(draw):
    """In pixels, often with holes and several parts."""
    cells = np.argwhere(draw(arrays(bool, (6, 6), fill=st.nothing()))) * 3.0
    assume(len(cells))
    return shapely.union_all(shapely.box(*cells.T, *cells.T + 3)).simplify(0)


@st.composite
def lines(draw):
    """Right across a staircase, with a bend."""
    start, middle, end = (draw(st.integers(0, 180)) / 10 for _ in range(3))
    return shapely.LineString([(start, -2), (middle, 9), (end, 20)])


def corners(*shapes):
    return set(map(tuple, shapely.get_coordinates(shapes).tolist()))


def in_pixels(shape, grid):
    return vectors.to_pixels(shape, None, grid)


def cut_or_skip(outline, line, grid):
    try:
        return cut_outline(outline, line, grid)
    except Error:
        assume(False)


@given(staircases(), lines(), grids)
def test_pieces_are_valid_and_add_up_to_the_whole(shape_px, line_px, grid):
    whole = vectors.to_map(shape_px, grid)
    pieces = cut_or_skip(whole, vectors.to_map(line_px, grid), grid)
    areas_px = [in_pixels(piece, grid).area for piece in pieces]
    assert shapely.is_valid(pieces).all()
    assert sum(areas_px) == pytest.approx(shape_px.area, abs=1e-4)
    assert (areas_px[0], min(areas_px) > 0.499) == (pytest.approx(max(areas_px)), True)
    assert corners(whole) <= corners(*pieces)


@given(staircases(), lines(), grids)
def test_joining_the_pieces_gives_back_the_whole(shape_px, line_px, grid):
    whole = vectors.to_map(max(shapely.get_parts(shape_px), key=shapely.area), grid)
    joined = join_outlines(cut_or_skip(whole, vectors.to_map(line_px, grid), grid), grid)
    assert joined.is_valid
    assert (in_pixels(joined, grid) ^ in_pixels(whole, grid)).area < 1e-3
    assert len(corners(joined)) == len(corners(whole))


@given(staircases(), staircases(), st.integers(0, 250), grids)
def test_a_join_is_valid_and_covers_what_was_joined(first_px, second_px, shift, grid):
    second_px = shapely.transform(second_px, lambda points: np.add(points, (shift / 10, 0.4)))
    joined = join_outlines([vectors.to_map(shape, grid) for shape in (first_px, second_px)], grid)
    both_px = first_px | second_px
    assert joined.is_valid
    assert (both_px - in_pixels(joined, grid)).area < 0.05
    assert both_px.buffer(2.01).covers(in_pixels(joined, grid))


@pytest.mark.parametrize("grid", GRIDS)
def test_a_narrow_gap_is_closed_and_a_notch_is_not(grid):
    notched = shapely.box(0, 0, 10, 10) - shapely.box(4, 0, 5, 5)
    near, far = shapely.box(11, 0, 20, 10), shapely.box(30, 0, 40, 10)
    outlines = [vectors.to_map(shape, grid) for shape in (notched, near, far)]
    joined = join_outlines(outlines, grid)
    assert shapely.area(shapely.get_parts(in_pixels(joined, grid))).round(2).tolist() in ([195, 100], [100, 195])
    assert corners(joined) <= corners(*outlines)


def test_parts_that_are_not_crossed_stay_with_their_neighbours():
    grid, line = GRIDS[2], shapely.LineString([(10, -1), (10, 11)])
    specks = shapely.box(-5, 0, -3, 2) | shapely.box(23, 0, 26, 3)
    assert shapely.area(cut_outline(shapely.box(0, 0, 20, 10) | specks, line, grid)).tolist() == [109, 104]
    assert shapely.area(cut_outline(specks, line, grid)).tolist() == [9, 4]


# In a project


def line_across(lot, share=0.3):
    top, left, bottom, right = lot
    col = left + share * (right - left)
    return shapely.LineString([scenes.xy((top - 4, col)), scenes.xy((bottom + 4, col))])


def outlines_of(project):
    return {one.id: (one.outline, one.group, one.confirmed) for one in project.objects()}


def test_a_split_confirms_both_parts_and_one_undo_takes_it_back(village):
    roof = villages.object_on(village, FIRST)
    before = outlines_of(village)
    ids = village.split(roof.id, line_across(FIRST))
    after = outlines_of(village)
    assert (ids[0], len(after)) == (roof.id, len(before) + 1)
    assert [after[one][1:] for one in ids] == [("roof", True)] * 2
    assert sum(after[one][0].area for one in ids) == pytest.approx(roof.outline.area)
    village.undo()
    assert outlines_of(village) == before


def test_a_split_of_an_outline_that_has_changed_meanwhile_is_refused(village):
    roof = villages.object_on(village, FIRST)
    split = village.splitter(roof.id, line_across(FIRST))()
    village.reshape(roof.id, roof.outline.buffer(10))
    with pytest.raises(Error, match="changed meanwhile"):
        village.store_split(split)
    assert list(village.labels()) == [roof.id]


def test_distant_objects_of_two_groups_join_in_the_first_and_undo_parts_them(village):
    first, second = (villages.object_on(village, lot) for lot in (FIRST, SECOND))
    village.label(second.id, "shed")
    assert village.join([first.id, second.id]) == first.id
    assert (village.labels(), village.outline(first.id).area) == (
        {first.id: "roof"},
        pytest.approx(first.outline.area + second.outline.area),
    )
    assert villages.object_on(village, SECOND).id == first.id
    village.undo()
    assert (village.labels(), village.outline(first.id)) == ({second.id: "shed"}, first.outline)


def test_squaring_gives_right_angles_and_confirms(village):
    roof = villages.object_on(village, FIRST)
    left, bottom, right, top = roof.outline.bounds
    village.reshape(roof.id, shapely.Polygon([(left, bottom), (right, bottom + 6), (right - 5, top), (left, top)]))
    village.square(roof.id)
    squared = village.outline(roof.id)
    assert squared.area == pytest.approx(squared.minimum_rotated_rectangle.area, rel=1e-3)
    assert village.labels() == {roof.id: "roof"}


def test_a_deleted_object_is_not_edited_until_it_is_back(village):
    first, second = (villages.object_on(village, lot) for lot in (FIRST, SECOND))
    village.remove(first.id)
    for edit in (
        lambda: village.reshape(first.id, first.outline),
        lambda: village.square(first.id),
        lambda: village.split(first.id, line_across(FIRST)),
        lambda: village.join([second.id, first.id]),
    ):
        with pytest.raises(Error, match="has been deleted"):
            edit()
    assert village.undo().action == "remove"
    assert len(village.split(first.id, line_across(FIRST))) == 2


def test_bad_edits_are_refused_and_store_nothing(village):
    roof = villages.object_on(village, FIRST)
    middle = villages.middle(FIRST)
    for edit, cause in (
        (lambda: village.split(roof.id, shapely.LineString([middle, (0, 0)])), "does not cut"),
        (lambda: village.split(roof.id, shapely.LineString([middle, middle])), "does not cut"),
        (lambda: village.split(roof.id, shapely.Point(middle)), "along a line"),
        (lambda: village.join([roof.id, roof.id]), "two objects or more"),
        (lambda: village.reshape(roof.id, shapely.box(0, 0, 5, 5)), "none of the imagery"),
        (lambda: village.reshape(roof.id, roof.outline.segmentize(0.004)), "limit"),
    ):
        with pytest.raises(Error, match=cause):
            edit()
    assert (village.labels(), village.outline(roof.id), village.undo().action) == ({}, roof.outline, "teach")


def test_the_parts_of_an_imported_feature_keep_its_fields(village, tmp_path):
    (whole,) = village.import_features(scenes.write_zones(tmp_path / "own.gpkg", [FIRST], {"owner": ["=1+1"]}))
    ids = village.split(whole, line_across(FIRST))
    assert [fields["owner"] for fields in village.fields(ids)] == ["=1+1", "=1+1"]
    assert set(ids) <= {cue.id for cue in village.queue()}
    village.undo()
    assert [cue.id for cue in village.queue() if cue.origin == "imported"] == [whole]
