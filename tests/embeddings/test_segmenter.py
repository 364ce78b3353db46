"""Finding and running a segmenting model."""

import json
import shutil

import numpy as np
import pytest
import shapely

import image_models
import terrablink
from image_models import needs_extra
from terrablink.embeddings import model, model_lookup
from terrablink.embeddings.pictures import read_picture
from terrablink.embeddings.segmenter import Mask, Prompt, load_segmenter
from terrablink.imagery.grid import Box
from terrablink.imagery.reader import Reader
from terrablink.project import creation


@pytest.fixture
def reader(tmp_path):
    with Reader(creation.read_sites(image_models.pair(tmp_path / "in"))) as opened:
        yield opened


@pytest.mark.parametrize("box", [Box(-14, -4, 114, 124), Box(18, 28, 82, 92), Box(-256, -256, 256, 256)])
def test_a_picture_shows_a_roof_in_its_place_at_any_scale(reader, box):
    before, after = (read_picture(reader, date, box, 128 / box.shape[0]) for date in (0, 1))
    rows, cols = (edge + (np.arange(128) + 0.5) * box.shape[0] / 128 for edge in box[:2])
    assert (after.seen == ((rows > 0)[:, None] & (cols > 0))).all()
    changed = abs(after.rgb.astype(int) - before.rgb).max(axis=2) > 80
    down, across = np.nonzero(changed & (rows < 100)[:, None] & (cols < 100) & after.seen)
    assert (np.median(rows[down]), np.median(cols[across])) == pytest.approx(image_models.ROOFS[0], abs=2.5)


def test_a_mask_is_traced_and_drawn_where_its_logits_are_positive():
    box = Box(100, -20, 228, 108)
    rows, cols = (edge + (np.arange(32) + 0.5) * 4 for edge in box[:2])
    mask = Mask(box, (25 - np.hypot(rows[:, None] - 150, cols - 40)).astype(np.float32), 1.0)
    disc = shapely.Point(40, 150).buffer(25)
    assert (mask.trace() ^ disc).area < 0.02 * disc.area
    around = Box(90, 0, 200, 120)
    rows, cols = around.centres()
    assert (mask.rasterise(around) != shapely.contains_xy(disc, cols, rows[:, None])).sum() < 0.02 * disc.area


@needs_extra
@pytest.mark.parametrize("kind", ["sam", "sam2"])
def test_each_kind_answers_every_prompt_and_never_beyond_the_imagery(tmp_path, reader, kind):
    segmenter = load_segmenter(str(image_models.tiny_segmenter(tmp_path / kind, kind)), may_fetch=False)
    encoding = segmenter.encode(reader, 1, Box(-64, -64, 120, 192), zoom=0.5)
    [first] = segmenter.segment(encoding, [Prompt([(60, 50)])])
    prompts = [Prompt([(60, 50)], [(9, 9)]), Prompt(bounds=(40, 30, 80, 70)), Prompt([(60, 50)], earlier=first[0])]
    others = [mask for [mask] in segmenter.segment(encoding, prompts, window_tokens=4, several=False)]
    assert first[0].box == Box(-64, -64, 128, 192)
    assert {mask.box for mask in others} == {Box(0, 0, 128, 128)}
    assert (len(first), len(others)) == (3, 3)
    assert len({mask.logits.tobytes() for mask in first + others}) == 6
    assert min(shapely.union_all([mask.trace() for mask in first + others]).bounds) >= 0


@needs_extra
def test_one_model_given_for_the_other_is_refused(tiny_model, tmp_path):
    with pytest.raises(terrablink.Error, match=r"is an image model, and a segmenting model is needed here.*sam2\.1"):
        load_segmenter(str(tiny_model), may_fetch=False)
    with pytest.raises(terrablink.Error, match=r"is a segmenting model, and an image model is needed here.*dinov2"):
        model_lookup.find(str(image_models.tiny_segmenter(tmp_path)), may_fetch=False)


@needs_extra
def test_a_backbone_from_another_library_is_refused(tmp_path):
    file = image_models.tiny_segmenter(tmp_path) / model.CONFIG
    config = json.loads(file.read_text())
    config["vision_config"]["backbone_config"]["model_type"] = "timm_wrapper"
    file.write_text(json.dumps(config))
    with pytest.raises(terrablink.Error, match="shape that Terrablink cannot run"):
        load_segmenter(str(tmp_path), may_fetch=False)


@needs_extra
def test_a_segmenter_is_fetched_only_with_leave_and_only_its_three_files(hub, tmp_path):
    shutil.copytree(image_models.tiny_segmenter(tmp_path / "own"), tmp_path / "hub/sam")
    with pytest.raises(terrablink.Error, match="which you did not name"):
        load_segmenter("a/sam", may_fetch=False)
    assert not hub
    assert load_segmenter("a/sam", may_fetch=True).pin.revision == image_models.COMMIT
    assert {path.rpartition("/")[2] for _, path in hub} == set(model.FILES)
