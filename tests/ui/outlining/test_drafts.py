"""What clicks make of an outline, and the scale at which the model looks. No window is needed."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import image_models
import scenes
import villages
from image_models import needs_extra
from terrablink.change.settings import Settings
from terrablink.embeddings.segmenter import load_segmenter
from terrablink.project import creation
from terrablink.ui.models.view_source import ViewSource
from terrablink.ui.outlining.drafts import Click, answer_click
from terrablink.ui.outlining.encodings import Encodings, Place, SiteImagery

GAP_COLS = 60
TERRACE = [(100, 100, 130, 120), (100, 120, 130, 140)]
BY_THE_GAP = (40, 50, 70, 90)


@pytest.fixture(scope="module")
def imagery(tmp_path_factory):
    """The columns before `GAP_COLS` have no data."""
    after = villages.build(scenes.ground(), [TERRACE[0], BY_THE_GAP], scenes.ODD)
    dates = np.array([scenes.ground(), villages.build(after, TERRACE[1:], (300, 6000, 300, 900))])
    dates[..., :GAP_COLS] = 0
    files = scenes.save(tmp_path_factory.mktemp("drafts"), *dates, place=image_models.FINE, nodata=0)
    return SiteImagery(ViewSource(creation.read_sites(files)), Settings(), 0.5)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(image_models.tiny_segmenter(tmp_path_factory.mktemp("model")))


@pytest.fixture
def flooding(model, monkeypatch):
    image_models.colour_segmenter(monkeypatch)
    return Encodings(load_segmenter(model, may_fetch=False))


def click_at(imagery, col, row, zoom=2, **how):
    return Click(Place(imagery, np.array([col, row], float), (0, 1), zoom), **how)


@pytest.mark.parametrize(
    ("pixel_m", "view_zoom", "usual_px", "zoom"),
    [
        (0.1, 2, None, 0.25),
        (0.5, 20, None, 2),
        (2, 8, None, 8),
        (0.5, 0.1, None, 0.25),
        (None, 1, None, 1),
        (None, 12, None, 4),
        (None, 2, 8, 4),
        (None, 2, 300, 0.25),
    ],
)
def test_the_zoom_suits_the_pixels_the_view_and_what_was_kept(imagery, pixel_m, view_zoom, usual_px, zoom):
    assert imagery._replace(pixel_size_m=pixel_m).choose_zoom(view_zoom, usual_px) == zoom


@needs_extra
@pytest.mark.parametrize("zoom", [0.5, 2, 8])
def test_an_outline_ends_where_the_data_does(flooding, imagery, zoom):
    outlined = answer_click(flooding, None, click_at(imagery, 75, 55, zoom, likely_dates=(1,)))
    assert outlined.shape.bounds == pytest.approx((GAP_COLS, 40, 90, 70), abs=4 / zoom + 0.5)
    assert answer_click(flooding, None, click_at(imagery, 30, 55, zoom)) is None


@needs_extra
@pytest.mark.parametrize(("usual_px", "area_px"), [(None, 1200), (35, 1200), (24, 600)])
def test_what_touches_is_added_unless_both_are_of_the_usual_size(flooding, imagery, usual_px, area_px):
    first = answer_click(flooding, None, click_at(imagery, 110, 115))
    second = answer_click(flooding, first, click_at(imagery, 130, 115, usual_size_px=usual_px))
    assert second.shape.area == pytest.approx(area_px, rel=0.1)


@pytest.fixture(scope="module")
def noise(model):
    return Encodings(load_segmenter(model, may_fetch=False))


@needs_extra
@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(0, 255), st.integers(0, 255), st.sampled_from("+-.")), min_size=1, max_size=4))
def test_any_clicks_on_any_masks_leave_a_valid_outline_on_the_grid(noise, imagery, clicks):
    draft = None
    for col, row, kind in clicks:
        if draft and kind == "-":
            corners = shapely.get_coordinates(draft.shape.buffer(-1))
            col, row = corners[col % len(corners)] if len(corners) else (col, row)
        answer = answer_click(noise, draft, click_at(imagery, col, row, 1, denies=kind == "-", joins=kind == "+"))
        if answer and draft and kind == "-":
            assert not answer.ground.contains(shapely.Point(col, row))
        if draft := answer or draft:
            assert isinstance(draft.shape, shapely.Polygon | shapely.MultiPolygon)
            assert draft.shape.is_valid
            assert draft.shape.area > 0
            assert shapely.box(0, 0, 256, 256).buffer(1e-6).contains(draft.shape)
