"""Checks through merges and updates, and accounting for a figure that was sent."""

import os
import shutil
import time

import numpy as np
import pytest
import rasterio.shutil
from PySide6.QtGui import QImage

import scenes
import terrablink
from scenes import SOIL, planted, polygon, summers, xy
from terrablink.export import export
from terrablink.export.report import Wishes
from terrablink.export.report.content import gather
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.imagery.clouds.screen import SUSPECTED_CLOUD
from terrablink.ui.widgets.painting import save_image

SIZE, SIDE, WEST, EAST = 96, 24, (40, 24), (40, 72)
AREA_PX = SIDE**2


def cleared(*places):
    image = scenes.ground(SIZE)
    for place in places:
        image = planted(image, place, SOIL, SIDE)
    return image


def answer(project, spots, *places):
    for spot in spots:
        project.verify(spot.id, any(scenes.near(spot, np.subtract(place, 0.5), SIDE / 2) for place in places))


def settled(path):
    """As if it had been copied a while ago, so that an update need not wait."""
    os.utime(path, (time.time() - 60,) * 2)


@pytest.fixture
def ann(tmp_path):
    summers(tmp_path / "images", cleared(), cleared(WEST))
    with terrablink.detect(tmp_path / "images", tmp_path / "p.blink", analyst="ann") as project:
        project.teach(*xy(WEST), "cleared")
        yield project


def copy_for_bob(ann):
    ann.save_as(path := ann.path.with_name("bob.blink"))
    return terrablink.open(path, analyst="bob")


@pytest.mark.parametrize("checked_before_the_copy", [False, True])
@pytest.mark.parametrize("fresh", [False, True])
def test_a_colleagues_new_sample_takes_no_verdict_away(ann, checked_before_the_copy, fresh):
    spots = ann.sample("cleared", 30)
    answer(ann, spots[: 30 * checked_before_the_copy], WEST)
    with copy_for_bob(ann) as bob:
        bob.teach(*xy((80, 80)), None)
        bob.sample("cleared", 1, fresh=fresh)
    answer(ann, spots[30 * checked_before_the_copy :], WEST)
    ann.merge(bob.path)
    assert sum(spot.answered for spot in ann.sampled("cleared")) == ann.estimate("cleared").checked == 30
    assert [spot.id for spot in ann.sample("cleared", 30)] == [spot.id for spot in spots]


def test_two_analysts_own_samples_are_pooled(ann):
    with copy_for_bob(ann) as bob:
        answer(bob, bob.sample("cleared", 20), WEST)
    answer(ann, ann.sample("cleared", 30), WEST)
    ann.merge(bob.path)
    assert (ann.estimate("cleared").checked, ann.estimate("cleared").area_px) == (50, pytest.approx(AREA_PX, rel=0.05))


def test_opposite_answers_are_a_disagreement_until_it_is_decided(ann):
    spots = ann.sample("cleared", 30)
    with copy_for_bob(ann) as bob:
        answer(bob, spots, WEST)
        bob.verify(spots[0].id, not bob.sampled("cleared")[0].verdict)
    answer(ann, spots, WEST)
    alone = ann.estimate("cleared")
    assert "Disagreement on the checked spot" in scenes.command("merge", ann.path, bob.path).stdout
    assert ann.estimate("cleared").undecided == 1
    (disagreement,) = ann.disagreements()
    ann.decide(disagreement, dict(disagreement.opinions)["ann"])
    assert (ann.disagreements(), ann.estimate("cleared")) == ([], alone)


def test_cannot_tell_is_an_answer_that_widens_the_interval(ann):
    answer(ann, spots := ann.sample("cleared", 40), WEST)
    sure = ann.estimate("cleared")
    ann.verify(spots[-1].id, "cannot tell")
    unsure = ann.estimate("cleared")
    assert (ann.sampled("cleared")[39].cannot_tell, unsure.undecided, unsure.checked) == (True, 1, 40)
    assert np.ptp(unsure.interval_px) > np.ptp(sure.interval_px)
    with pytest.raises(terrablink.Error, match="cannot tell"):
        ann.verify(spots[0].id, "maybe")


def test_an_update_keeps_the_estimate_and_the_check_can_be_extended(ann, tmp_path):
    answer(ann, ann.sample("cleared", 30), WEST)
    before = ann.estimate("cleared")
    settled(scenes.write(tmp_path / "images/2022-06-01.tif", scenes.later(cleared(WEST, EAST), 5), names=scenes.BANDS))
    assert "Extend the check" in scenes.command("update", ann.path).stdout
    kept = ann.estimate("cleared")
    assert (kept.interval_px, kept.until.year, kept.whole) == (before.interval_px, 2021, False)
    (figure,) = gather(ann, Wishes()).figures
    assert (figure.kind, "95% interval" in figure.remarks[0]) == ("mapped", True)
    spots = ann.sample("cleared", 30, extend=True)
    assert {spot.dates for spot in spots} == {(1, 2)}
    answer(ann, spots[:3], EAST)
    assert ann.estimate("cleared") == kept
    answer(ann, ann.sample("cleared", 30, extend=True)[3:], EAST)
    whole = ann.estimate("cleared")
    assert (whole.checked, whole.whole, whole.area_px) == (60, True, pytest.approx(2 * AREA_PX, rel=0.2))
    assert gather(ann, Wishes()).figures[0].kind == "estimated"


@pytest.mark.parametrize("how", ["late granule", "cloud brought back"])
def test_ground_that_is_seen_later_is_not_claimed_until_it_is_checked(tmp_path, how):
    in_west, after = np.arange(SIZE) < 48, scenes.later(cleared(WEST, EAST))
    scenes.write(tmp_path / "2020-06-01.tif", cleared())
    scenes.write(tmp_path / "2021-06-01_a.tif", after * (in_west | (how != "late granule")), nodata=0)
    with terrablink.detect(tmp_path, path := tmp_path / "p.blink") as project:
        marks = CloudMask.of(np.tile(~in_west, (SIZE, 1)) * np.uint8(SUSPECTED_CLOUD), 1)
        project._journal.store.replace_suspected_clouds(
            project.site().name, {} if how == "late granule" else {project.site().survey.acquisitions[1].id: marks}
        )
    with terrablink.open(path) as project:
        project.teach(*xy(WEST), "cleared")
        answer(project, project.sample("cleared", 40), WEST)
        if how == "late granule":
            terrablink.add(path, scenes.write(tmp_path / "2021-06-01_b.tif", after * ~in_west, nodata=0)).close()
        else:
            project.bring_back_cloud()
        found = project.estimate("cleared")
        assert found.unchecked.px == pytest.approx(48 * SIZE, abs=2 * SIZE)
        assert found.interval_px[0] < AREA_PX < found.unchecked.px < found.interval_px[1]
        spots = project.sample("cleared", 40, extend=True)
        assert min(scenes.row_col(spot)[1] for spot in spots) > 45
        answer(project, spots, EAST)
        found = project.estimate("cleared")
        assert (found.whole, found.checked, found.area_px) == (True, 80, pytest.approx(2 * AREA_PX, rel=0.2))


def test_an_update_says_which_earlier_totals_it_revised(tmp_path):
    days = {"2020-06-01": cleared(), "2021-06-01": cleared(WEST), "2022-06-01": cleared(WEST, EAST)}
    scenes.save_on(tmp_path / "images", days)
    with terrablink.detect(tmp_path / "images", tmp_path / "p.blink") as project:
        project.force(polygon(28, 12, 52, 36), "cleared")
        project.force(polygon(28, 60, 52, 84), "cleared")
    settled(*scenes.save_on(tmp_path / "images", {"2021-09-01": cleared(WEST, EAST)}))
    done = terrablink.update(tmp_path / "p.blink")
    assert [(one.year, one.before.px, one.after.px) for one in done.revised] == [("2021", 576, 1152), ("2022", 576, 0)]
    assert done.about_figures[0] == "Revised: cleared, 2021: from 5.76 ha to 11.5 ha (5.76 ha more)."
    with terrablink.open(tmp_path / "p.blink") as project:
        assert done.about_figures[1] in gather(project, Wishes(news=True)).news.sentences


def test_an_image_that_changed_under_its_name_gives_no_figure_but_a_copy_does(ann, tmp_path):
    answer(ann, ann.sample("cleared", 20), WEST)
    image, sent = tmp_path / "images/2021-06-01.tif", ann.map("cleared").area_px
    shutil.copyfile(shutil.copyfile(image, tmp_path / "copy"), image)
    assert ann.map("cleared").area_px == sent
    scenes.write(image, scenes.later(cleared(WEST, EAST), 1), names=scenes.BANDS)
    figures = (
        lambda: ann.map("cleared").area_px,
        lambda: ann.map("cleared").write(tmp_path / "map.tif"),
        lambda: ann.estimate("cleared"),
        lambda: export(ann, tmp_path / "report.html"),
    )
    for figure in figures:
        with pytest.raises(terrablink.Error, match=r"2021-06-01\.tif changed"):
            figure()
    assert "2021-06-01.tif changed" in terrablink.update(ann.path).waiting[0]
    with terrablink.detect(tmp_path / "images", ann.path) as again:
        assert again.map("cleared").area_px == pytest.approx(2 * sent, rel=0.05)
        with pytest.raises(terrablink.Error, match="lapsed"):
            again.estimate("cleared")


def test_a_file_behind_a_vrt_that_changed_is_noticed(tmp_path):
    images = summers(tmp_path / "parts", cleared(), cleared(WEST))
    for image in images:
        rasterio.shutil.copy(image, tmp_path / f"{image.stem}.vrt", driver="VRT")
    with terrablink.detect(sorted(tmp_path.glob("*.vrt")), tmp_path / "p.blink") as project:
        project.teach(*xy(WEST), "cleared")
        scenes.write(images[1], cleared(EAST), names=scenes.BANDS)
        with pytest.raises(terrablink.Error, match=r"2021-06-01\.tif changed"):
            project.maps().totals()


def test_the_report_states_what_it_was_made_from_and_a_copy_has_the_same_digest(ann):
    report = gather(ann, Wishes())
    assert report.made_from[1].endswith(f"2 images and 1 example point. Its checksum is {ann.maps().digest}.")
    assert len({row[-1] for row in report.sources[1:]}) == 2
    with copy_for_bob(ann) as bob:
        assert bob.maps().digest == ann.maps().digest
        bob.teach(*xy(EAST), None)
        assert bob.maps().digest != ann.maps().digest


def test_a_finding_has_the_maps_area_in_the_reports_one_unit(ann):
    ann.label(scenes.cue_on(ann, WEST).id, "cleared")
    ann.force(polygon(0, 0, 40, SIZE), None)
    report = gather(ann, Wishes())
    assert report.sections[0].rows[0].area == report.figures[0].area == "2.88 ha"
    assert report.chart is None


def test_no_export_among_the_images_is_taken_for_one(ann, tmp_path):
    folder = tmp_path / "images"
    ann.map("cleared").write(folder / "cleared_2021-07-15.tif")
    ann.map("cleared").write(folder / "2021-06-01_cloud.tif")
    ann.map("cleared").write(folder / "2021-08-15.tif", dates=True)
    save_image(QImage(SIZE, SIZE, QImage.Format.Format_RGB32), folder / "2021-10-15.png")
    for file in folder.iterdir():
        if file.name not in ("2020-06-01.tif", "2021-06-01.tif"):
            settled(file)
    done = terrablink.update(ann.path)
    assert (done.dates, done.waiting) == ((), ())
    with terrablink.detect(folder, tmp_path / "again.blink") as again:
        assert [len(list(acquisition.addresses())) for acquisition in again.site().survey.acquisitions] == [4, 4]
        assert {one.reason for one in again.site().survey.left_out} == {"a file that Terrablink exported"}
