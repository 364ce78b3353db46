"""The smooth line round a change, against the shape itself."""

import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from terrablink.view.outline import Outline


@st.composite
def changes(draw):
    """Some boxes of whole pixels, which may lie apart. The widest are too wide for one ring."""
    reach = draw(st.sampled_from([8, 40, 400]))
    corners, sides = st.integers(0, reach), st.integers(1, reach // 2)
    boxes = draw(st.lists(st.tuples(corners, corners, sides, sides), min_size=1, max_size=6))
    return shapely.union_all([shapely.box(left, top, left + wide, top + high) for left, top, wide, high in boxes])


@given(changes())
def test_the_line_encloses_a_change_and_never_touches_it(shape):
    (points, joined), normals = Outline(shape).surround
    loops = shapely.linearrings(points + normals, indices=np.cumsum(~joined) - 1)
    assert not shapely.intersects(loops, shape).any()
    assert shapely.union_all(shapely.make_valid(shapely.polygons(loops))).contains(shape)
    assert shapely.distance(shapely.points(points), shape.convex_hull).max() < 0.2 * Outline(shape).extent_px
