"""Coming back to a project whose folder has gained simulated dates."""

import csv
import shutil
import threading
import time

import numpy as np
import pytest
from affine import Affine
from msgspec.structs import replace

import scenes
import terrablink
from scenes import GROWING, LATER, PASSING
from terrablink import Error
from terrablink.export import export
from terrablink.export.report import Wishes
from terrablink.imagery import survey as surveys
from terrablink.progress import silent
from terrablink.project import Filter, creation
from terrablink.project.storage.folder import lock_project
from terrablink.project.watch import arrivals


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(arrivals, "QUIET_S", 0)


def image(month):
    return scenes.later(scenes.watched_ground(month), month)


def arrive(folder, month, name="2024-{:02}-15.tif", **options):
    return scenes.write(folder / name.format(month), image(month), names=scenes.BANDS, **options)


def months(update):
    return [acquisition.when.month for acquisition in update.dates]


def cue_at(project, at):
    return next(cue.id for cue in project.queue() if scenes.near(cue, at, 3))


@pytest.fixture
def drop(tmp_path):
    return tmp_path / "drop"


@pytest.fixture
def site(drop, tmp_path):
    for month in (1, 2, 3):
        arrive(drop, month)
    with terrablink.detect(drop, tmp_path / "site.blink", analyst="ana") as project:
        yield project


def test_an_open_project_learns_what_is_new_what_grew_and_what_did_not_last(site, drop, tmp_path):
    growing, passing = cue_at(site, GROWING), cue_at(site, PASSING)
    site.label(growing, "roof", "important")
    site.label(passing, "tent")
    assert not site.news()
    for month in (4, 5):
        arrive(drop, month)
    assert months(terrablink.update(site.path, analyst="cron")) == [4, 5]
    news, later = site.news(), cue_at(site, LATER)
    assert (news.by_group[0].group.name, news.by_group[0].cues[0]) == ("roof", later)
    assert ([one.cue_id for one in news.grew], news.faded) == ([growing], (passing,))
    assert list(site.listed(Filter(new=True))) == list(news.cues)
    assert all(site.is_new(cue.id) for cue in site.queue() if cue.after.month > 3)
    assert list(site.listed(Filter(lasted=False, labelled=True))) == [passing]
    assert all(site.cue(one).lasted for one in site.listed(Filter(lasted=True)))
    assert site.describe(site.sittings()[-1].events[-1]) == "Added 2 dates: 2024-04-15 to 2024-05-15"

    export(site, tmp_path / "new.csv", only=Filter(new=True, lasted=True))
    with (tmp_path / "new.csv").open(encoding="utf-8-sig") as file:
        exported = {row["id"] for row in csv.DictReader(file)}
    assert {growing, later} <= exported
    assert all(site.is_new(one) and site.cue(one).lasted for one in exported)
    for name in ("new.pdf", "new.html"):
        export(site, tmp_path / name, wishes=Wishes(news=True))
    page = (tmp_path / "new.html").read_text("utf-8")
    assert all(words in page for words in ("like roof", "roof, grew by", "tent, did not last", later))


def test_a_review_ends_for_one_analyst_and_only_for_what_was_seen(site, drop):
    arrive(drop, 4)
    terrablink.update(site.path, analyst="cron")
    assert site.news()
    arrive(drop, 5)
    terrablink.update(site.path, analyst="cron")
    site.finish_review()
    assert months(site.news()) == [5]
    site.undo()
    assert months(site.news()) == [4, 5]
    site.finish_review()
    assert not (site.news() or site.listed(Filter(new=True)))
    site.analyst = "ben"
    assert months(site.news()) == [4, 5]


def test_a_merge_neither_hides_new_dates_nor_shows_them_twice(site, drop, tmp_path):
    site.save_as(theirs := tmp_path / "theirs.blink")
    arrive(drop, 4)
    terrablink.update(theirs, analyst="ben")
    site.merge(theirs)
    site.finish_review()
    terrablink.update(site.path)
    assert months(site.news()) == [4]
    arrive(drop, 5)
    terrablink.update(site.path)
    site.refresh()
    site.finish_review()
    terrablink.update(theirs, analyst="ben")
    site.merge(theirs)
    assert not site.news()


def test_bad_arrivals_hold_nothing_else_up(site, drop, tmp_path):
    arrive(drop, 4)
    whole = arrive(tmp_path / "elsewhere", 5)
    (drop / whole.name).write_bytes(whole.read_bytes()[:60_000])
    (drop / "2024-06-15.zip").write_bytes(b"PK\x03\x04")
    arrive(drop, 7, place=scenes.UTM | {"transform": scenes.UTM["transform"] @ Affine.translation(5000, 0)})
    arrive(drop, 8, name="undated.tif")
    update = terrablink.update(site.path)
    assert (months(update), len(update.waiting), len(update.left_out)) == ([4], 2, 2)
    shutil.copy(whole, drop)
    update = terrablink.update(site.path)
    assert (months(update), len(update.waiting), update.left_out) == ([5], 1, ())


@pytest.mark.parametrize(
    ("suffix", "driver"), [("tif", "COG"), ("jp2", "JP2OpenJPEG"), ("png", "PNG"), ("bsq", "ENVI")]
)
def test_a_file_that_lacks_its_end_is_unfinished(tmp_path, suffix, driver):
    file = scenes.write(tmp_path / f"a.{suffix}", image(1), driver=driver)
    assert not arrivals.find_incomplete([file], silent)
    file.write_bytes(file.read_bytes()[:-500])
    assert arrivals.find_incomplete([file], silent) == {file}


def test_a_file_that_is_being_filled_in_waits(site, drop, monkeypatch):
    monkeypatch.setattr(arrivals, "QUIET_S", 0.5)
    file, stop = arrive(drop, 4), threading.Event()

    def fill_in():
        while not stop.is_set():
            file.touch()
            time.sleep(0.02)

    (copier := threading.Thread(target=fill_in)).start()
    try:
        assert not terrablink.update(site.path).dates
    finally:
        stop.set()
        copier.join()


def test_a_product_waits_for_all_of_its_bands_and_its_mask(drop, tmp_path):
    def deliver(month, keys):
        planes = dict(zip(scenes.BANDS, image(month), strict=True)) | {"scl": np.full((128, 128), 4)}
        for key in keys:
            scenes.write(drop / f"2024-{month:02}-15/{key}.tif", planes[key])

    for month in (1, 2):
        deliver(month, [*scenes.BANDS, "scl"])
    terrablink.detect(sorted(drop.iterdir()), path := tmp_path / "site.blink").close()
    for keys, reason in ((["blue", "green", "red"], "lacks nir"), (["nir"], "no cloud mask")):
        deliver(3, keys)
        update = terrablink.update(path)
        assert not update.dates
        assert reason in update.waiting[0]
    deliver(3, ["scl"])
    (acquisition,) = terrablink.update(path).dates
    assert (set(acquisition.band_names), acquisition.granules[0].quality.kind) == (set(scenes.BANDS), "scl")


def test_a_date_that_was_not_given_or_was_dropped_stays_out(drop, tmp_path):
    files = [arrive(drop, month) for month in (1, 2, 3)]
    with terrablink.detect(files[1:], tmp_path / "site.blink") as project:
        terrablink.add(project.path, arrive(drop, 4)).close()
        project.refresh()
        creation.build(
            surveys.replace_acquisitions(project.site().survey, project.site().survey.acquisitions[:2]),
            project.site().settings,
            project.path,
        )
    arrive(drop, 5)
    assert months(terrablink.update(project.path)) == [5]


def test_a_project_that_names_no_folders_looks_where_its_images_are(site, drop):
    """As one of format 1 does."""
    only = site.site()
    site._journal.change_detections({only.name: {"survey": replace(only.survey, folders=(), seen_files=())}})
    arrive(drop, 4)
    arrive(drop / "another site", 5)
    assert site.watched_folders() == [drop]
    assert months(terrablink.update(site.path)) == [4]


def test_a_project_that_moved_with_its_folder_goes_on(site, tmp_path_factory, tmp_path):
    site.close()
    moved = shutil.move(tmp_path, tmp_path_factory.mktemp("moved") / "all")
    arrive(moved / "drop/deeper", 4)
    assert months(terrablink.update(moved / "site.blink")) == [4]


def test_a_second_update_is_refused_and_an_empty_one_changes_nothing(site):
    with lock_project(site.path), pytest.raises(Error, match="Another detection"):
        terrablink.update(site.path)
    assert str(terrablink.update(site.path)) == "No new dates."
    assert not site.refresh()


def test_the_command_tells_the_new_cues_by_group(site, drop, tmp_path):
    site.label(cue_at(site, GROWING), "roof", "important")
    arrive(drop, 4)
    result = scenes.command("update", site.path, "--report", tmp_path / "new.html")
    site.refresh()
    for words in ("Added 1 date: 2024-04-15", "Like roof (important)", cue_at(site, LATER)):
        assert words in result.stdout, result.stderr
    assert "What is new" in (tmp_path / "new.html").read_text("utf-8")


def test_confident_predictions_are_accepted_as_one_step(project):
    project.label([cue.id for cue in project.queue() if scenes.is_shadow(cue)][:3], "shadow", "ignore")
    listed = project.confident("shadow")
    assert len(listed) > 5
    assert all(scenes.is_shadow(project.cue(one)) for one in listed)
    project.label(listed[0], "other")
    before = project.labels()
    project.accept("shadow", listed)
    assert project.labels() == dict.fromkeys(listed, "shadow") | before
    assert project.describe(project.undo()) == f"Accepted {len(listed) - 1} cues as shadow"
    assert project.labels() == before


@pytest.mark.parametrize(("name", "only", "message"), [("a.tif", Filter(), "cannot follow"), ("a.csv", [], "No cue")])
def test_an_export_that_cannot_follow_a_filter_writes_nothing(project, tmp_path, name, only, message):
    with pytest.raises(Error, match=message):
        export(project, tmp_path / name, only=only)
    assert not (tmp_path / name).exists()
