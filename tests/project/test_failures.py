"""A detection that fails, or meets another, loses nothing."""

import re
import sqlite3
from contextlib import suppress

import pytest

import scenes
import terrablink
from terrablink import Error
from terrablink.change import detect, tiles
from terrablink.change.checkpoint import Checkpoint
from terrablink.change.settings import Settings
from terrablink.project import creation
from terrablink.project.storage.store import Store

TILES = 16


@pytest.fixture
def scored(monkeypatch):
    """The month of each tile that is scored."""
    months, real = [], tiles.score_tile

    def counted(target, reader, box):
        months.append(target.after.acquisition.when.month)
        return real(target, reader, box)

    monkeypatch.setattr(tiles, "score_tile", counted)
    return months


def build(survey, path, **options):
    creation.build(survey, Settings(), path, tile_px=64, **options)


def queue_of(path):
    with terrablink.open(path) as project:
        return project.queue()


def failing(real, after_calls):
    calls = []

    def method(*arguments):
        calls.append(arguments)
        if len(calls) > after_calls:
            raise sqlite3.OperationalError("database or disk is full")
        return real(*arguments)

    return method


@pytest.mark.parametrize(
    ("owner", "step", "after_calls", "left"), [(Checkpoint, "add_tile", 10, 6), (Store, "replace_cues", 0, 0)]
)
def test_a_full_disk_at_any_step_keeps_the_finished_tiles(tmp_path, scored, owner, step, after_calls, left):
    survey = creation.read_sites(scenes.save(tmp_path, *scenes.pair()))
    build(survey, tmp_path / "whole.blink")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, step, failing(getattr(owner, step), after_calls))
        with pytest.raises(Error, match=r"disk is full.*resumes"):
            build(survey, tmp_path / "p.blink")
    scored.clear()
    build(survey, tmp_path / "p.blink")
    assert len(scored) == left
    assert queue_of(tmp_path / "p.blink") == queue_of(tmp_path / "whole.blink")


@pytest.mark.parametrize("finished", [0, 1])
def test_a_full_disk_between_the_dates_of_a_series_scores_none_of_the_stored_ones_again(tmp_path, scored, finished):
    dates = [scenes.shifted(scenes.later(scenes.ground(), seed), 0.4 * seed, 0) for seed in range(4)]
    survey = creation.read_sites(scenes.save(tmp_path, *dates[:3], scenes.planted(dates[3])))
    build(survey, tmp_path / "whole.blink")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "finish_date", failing(Checkpoint.finish_date, finished))
        with pytest.raises(Error, match=r"disk is full.*resumes"):
            build(survey, tmp_path / "p.blink")
    scored.clear()
    build(survey, tmp_path / "p.blink")
    assert scored == [4] * (0 if finished else TILES)
    assert queue_of(tmp_path / "p.blink") == queue_of(tmp_path / "whole.blink")


def test_a_lost_server_keeps_the_finished_tiles(bucket, tmp_path, monkeypatch, scored):
    """Nothing is cached, as for a scene too large to keep."""
    monkeypatch.setattr("terrablink.change.preparation.CACHE_BYTES", 0)
    monkeypatch.setattr("terrablink.change.preparation._MAX_WHOLE_BYTES", 0)
    monkeypatch.setattr("terrablink.imagery.raster.datasets.MAX_IDLE", 0)
    images = scenes.save(tmp_path, *scenes.pair(), driver="COG")

    def progress(stage, fraction):
        if stage == "Scoring" and fraction > 0.2:
            bucket.refuse(403)

    survey = creation.read_sites([f"{bucket.address}/{image.name}" for image in images])
    with pytest.raises(Error, match=r"2024.*403.*resumes"):
        build(survey, tmp_path / "p.blink", progress=progress)
    bucket.stop_refusing()
    scored.clear()
    build(survey, tmp_path / "p.blink")
    assert 0 < len(scored) <= 0.8 * TILES


def test_mending_a_later_image_spares_the_dates_before_it(tmp_path, scored):
    dates = [scenes.later(scenes.ground(), seed) for seed in range(3)]
    images = scenes.save(tmp_path, *dates)

    def lose_march(stage, fraction):
        if stage == "Scoring" and fraction >= 0.6:
            raise Error("2024-03-15.tif is damaged.")

    with pytest.raises(Error, match="damaged"):
        build(creation.read_sites(images), tmp_path / "p.blink", progress=lose_march)
    scenes.write(images[2], scenes.planted(dates[2]), names=scenes.BANDS)
    scored.clear()
    build(creation.read_sites(images), tmp_path / "p.blink")
    assert scored == [3] * TILES
    assert scenes.near(queue_of(tmp_path / "p.blink")[0])


def test_torn_progress_is_started_again(tmp_path):
    (tmp_path / "p.blink/unfinished").mkdir(parents=True)
    (tmp_path / "p.blink/unfinished/progress.sqlite").write_bytes(b"torn" * 500)
    with terrablink.detect(scenes.save(tmp_path, *scenes.pair()), tmp_path / "p.blink") as project:
        assert scenes.near(project.queue(1)[0])


@pytest.fixture
def four_dates(tmp_path):
    """The first two are detected into p.blink."""
    images = scenes.save(tmp_path, *(scenes.later(scenes.ground(100), seed) for seed in range(4)))
    terrablink.detect(images[:2], tmp_path / "p.blink", analyst="ana").close()
    return images


def test_an_image_replaced_by_one_with_fewer_bands_is_named(tmp_path, four_dates):
    scenes.write(four_dates[1], scenes.ground(100)[:3])
    with pytest.raises(Error, match=r"2024-02-15\.tif has been replaced by a file of 3 bands"):
        terrablink.add(tmp_path / "p.blink", four_dates[2])


@pytest.mark.parametrize(("moment", "dates"), [("Listing images", 4), ("Scoring", 3)])
def test_of_two_adds_at_once_each_is_kept_or_refused(tmp_path, four_dates, moment, dates):
    outcomes = []

    def meanwhile(stage, _):
        if stage == moment and not outcomes:
            outcomes.append("refused")
            with suppress(Error), terrablink.add(tmp_path / "p.blink", four_dates[2]):
                outcomes[0] = "added"

    with terrablink.add(tmp_path / "p.blink", four_dates[3], progress=meanwhile) as project:
        assert (len(project.site().survey.acquisitions), outcomes) == (dates, ["added" if dates == 4 else "refused"])


def test_detecting_from_a_stale_table_of_dates_does_not_drop_one_added_since(tmp_path, four_dates):
    with terrablink.open(tmp_path / "p.blink") as project:
        survey = project.site().survey
    terrablink.add(tmp_path / "p.blink", four_dates[2]).close()
    with pytest.raises(Error, match="added"):
        build(survey, tmp_path / "p.blink", known_acquisitions=[acquisition.id for acquisition in survey.acquisitions])


def test_undo_after_adding_dates_says_that_it_cannot_and_then_goes_on(tmp_path, four_dates):
    with terrablink.open(tmp_path / "p.blink", analyst="ana") as project:
        project.label(earlier := project.queue(1)[0].id, "roof")
    with terrablink.add(tmp_path / "p.blink", four_dates[2], analyst="ana") as project:
        project.label(project.queue(1)[0].id, "roof")
        project.undo()
        with pytest.raises(Error, match="Adding dates cannot be undone"):
            project.undo()
        assert project.labels() == {earlier: "roof"}
        project.undo()
        assert project.labels() == {}


def test_a_cap_on_cues_is_told_with_the_strongest_that_was_dropped(tmp_path, monkeypatch):
    images = scenes.save(tmp_path, *scenes.shadowed_pair())
    with terrablink.detect(images, tmp_path / "all.blink") as project:
        scores = sorted(project.all_cues().scores, reverse=True)
        assert not project.notices()
    monkeypatch.setattr(detect, "MAX_CUES_PER_DATE", 20)
    monkeypatch.setattr("terrablink.project.summary.MAX_CUES_PER_DATE", 20)
    with terrablink.detect(images, tmp_path / "capped.blink") as project:
        assert len(project.queue()) == 20
        told = re.search(r"of them scored about ([\d.]+\d)", project.notices()[0])
        assert float(told[1]) == pytest.approx(scores[20], rel=0.1)
