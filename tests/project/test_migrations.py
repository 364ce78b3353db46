"""Projects and saved groups of other versions. Never rebuild the fixtures: they stand for what users have."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely

import scenes
import terrablink
from terrablink.change.cues import features
from terrablink.change.cues.features.group import FeatureGroup
from terrablink.export.report import remembered
from terrablink.imagery.survey import read_survey
from terrablink.project.storage import database, migrations

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def path(tmp_path):
    return shutil.copytree(FIXTURES / "format-1.blink", tmp_path / "old.blink")


def query(path, statement, *values):
    with closing(sqlite3.connect(path / "project.sqlite")) as db, db:
        return db.execute(statement, values).fetchall()


def columns_of(project, cue_id):
    measured = project.features([cue_id])
    return dict(zip(measured.layout.names, measured.rows[0].tolist(), strict=True))


def format_1_features(path):
    return {one: np.frombuffer(blob, "<f4") for one, blob in query(path, "SELECT id, features FROM cues")}


def test_the_project_stored_by_format_1_opens_whole(path, tmp_path):
    with terrablink.open(path, analyst="first") as old:
        assert [(group.name, group.interest) for group in old.groups()] == [
            ("New roofs", "important"),
            ("Shade", "ignore"),
        ]
        assert sorted(old.labels().values()) == ["New roofs", "New roofs", "Shade"]
        roof, marked = old.findings()
        assert (scenes.near(roof, (30, 40)), f"{roof.after:%F}", roof.lasted) == (True, "2024-02-15", True)
        assert (old.note_of(roof.id), marked.origin) == ("Blue, 5 × 5 px", "marked")
        assert old.outline(roof.id).area == 2500
        assert old.standing(old.queue()[-1].id).set_aside
        assert all(
            old.site().score_maps()[acquisition.id].exists() for acquisition in old.site().survey.acquisitions[1:]
        )
        assert old.redo().action == "label"
        assert len(old.labels()) == 4
    assert scenes.command("export", path, tmp_path / "score.tif").returncode == 0


def test_migration_gives_the_tables_of_a_new_project_and_keeps_every_row(path, shadowed):
    def schema(folder):
        tables = [name for (name,) in query(folder, "SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {name: query(folder, f"PRAGMA table_info({name})") for name in tables}

    before = [query(path, f"SELECT * FROM {table}") for table in ("log", "pictures", "looked")]
    terrablink.open(path).close()
    assert query(path, "PRAGMA user_version") == [(database.FORMAT,)]
    assert schema(path) == schema(shadowed)
    sources = "* FROM log", "* FROM pictures", "frame, x, y FROM coverage"
    assert [query(path, f"SELECT {source}") for source in sources] == before


def test_migration_names_the_features_that_format_1_kept_by_position(path):
    stored = format_1_features(path)
    with terrablink.open(path) as old:
        for cue_id, row in stored.items():
            named = columns_of(old, cue_id)
            picked = "before_point_blue", "after_core_nir", "log_change_red", "likeness_far", "persistence"
            assert [named[name] for name in picked] == row[[0, 43, 66, 77, 80]].tolist()
        assert not old.notices()


def test_migration_mends_the_features_that_a_date_with_fewer_bands_had_moved(tmp_path):
    """Its first two dates have blue, green, red and near infrared. The third, which was added, lacks blue."""
    path = shutil.copytree(FIXTURES / "format-1-fewer-bands.blink", tmp_path / "old.blink")
    stored = format_1_features(path)
    with terrablink.open(path) as old:
        (early,), late = old.findings(), old.queue(1)[0]
        assert (early.after.month, late.after.month) == (2, 3)
        assert columns_of(old, early.id)["log_change_green"] == stored[early.id][65]
        assert columns_of(old, late.id)["log_change_green"] == stored[late.id][64]
        assert old.memo("place:first") == b"{}"


@pytest.fixture
def format_2(tmp_path):
    """It was checked, lost 20 verdicts to a colleague's sample on merging, and was then given a third date."""
    second = scenes.planted(scenes.ground(64), (20, 20), side=12)
    third = scenes.planted(second, (45, 45), side=12)
    scenes.save(tmp_path / "images", scenes.ground(64), scenes.later(second), scenes.later(third, 1))
    with terrablink.open(shutil.copytree(FIXTURES / "format-2.blink", tmp_path / "old.blink"), analyst="first") as old:
        old.relink(tmp_path / "images")
        yield old


def test_the_project_stored_by_format_2_keeps_its_labels_and_lessons(format_2):
    assert list(format_2.labels().values()) == ["New roofs"]
    assert format_2.least_patch == pytest.approx((20, 2001), abs=1)
    training = format_2.maps().at().training
    assert [spot.group for spot in training.spots] == [1, *[0] * 8, 1]
    assert [spot.until for spot in training.spots] == [*[1] * 9, 2]
    rows = format_2.maps().totals("month").rows
    assert [row.area_px for row in rows if row.group == "New roofs"] == [144, 144]
    assert format_2.map("Yard").area_px == 20
    assert remembered(format_2) == ("Roofs of February", "Two roofs.")
    assert format_2.undo().action == "verify"


def test_the_project_stored_by_format_2_keeps_every_verdict(format_2):
    roofs, yard = map(format_2.estimate, ("New roofs", "Yard"))
    assert (roofs.checked, roofs.area_px, roofs.until.month, roofs.all_dates) == (20, 143, 2, False)
    assert (yard.checked, yard.area_px, yard.whole) == (14, 0, True)
    for spot in format_2.sample("New roofs", 20, extend=True):
        format_2.verify(spot.id, scenes.near(spot, (44.5, 44.5), 6))
    assert format_2.estimate("New roofs").area_px == pytest.approx(288, abs=20)


def test_maps_that_format_2_exported_are_not_taken_for_imagery(tmp_path):
    scenes.save(tmp_path, *scenes.pair(64, at=(20, 20)))
    for day, name in enumerate(("map", "dates"), 1):
        shutil.copy(FIXTURES / f"format-2-{name}.tif", tmp_path / f"2024-03-0{day}.tif")
    assert len(read_survey([tmp_path]).acquisitions) == 2


def test_a_migration_that_fails_leaves_the_file_as_it_was(path, monkeypatch):
    def halfway(db):
        db.execute("DELETE FROM log")
        raise sqlite3.OperationalError("database or disk is full")

    before = (path / "project.sqlite").read_bytes()
    monkeypatch.setitem(migrations.STEPS, 1, halfway)
    with pytest.raises(terrablink.Error, match="full"):
        terrablink.open(path)
    assert (path / "project.sqlite").read_bytes() == before


def test_an_old_project_that_cannot_be_written_opens_and_refuses_labels(path, tmp_path, monkeypatch):
    connect = sqlite3.connect
    before = (path / "project.sqlite").read_bytes()

    def connect_read_only(address, **options):
        return connect(address.replace("mode=rw", "mode=ro"), **options)

    monkeypatch.setattr(sqlite3, "connect", connect_read_only)
    with terrablink.open(path) as old:
        assert len(old.findings()) == 2
        with pytest.raises(terrablink.Error, match="cannot be written"):
            old.label(old.queue(1)[0].id, "lost")
        monkeypatch.undo()
        old.save_as(tmp_path / "mine.blink")
    assert (path / "project.sqlite").read_bytes() == before
    with terrablink.open(tmp_path / "mine.blink") as mine:
        mine.label(mine.queue(1)[0].id, "kept")
        assert len(mine.findings()) == 3


def test_merging_an_old_project_leaves_it_old(path, tmp_path):
    before = (path / "project.sqlite").read_bytes()
    with terrablink.open(shutil.copytree(path, tmp_path / "mine.blink")) as mine:
        assert mine.merge(path) == 0
    assert (path / "project.sqlite").read_bytes() == before


def test_groups_saved_from_format_1_still_apply(project):
    (example,) = json.loads((FIXTURES / "format-1-groups.json").read_text())["groups"][0]["examples"]
    project.apply_groups(FIXTURES / "format-1-groups.json")
    assert columns_of(project, "e" + example["id"][1:])["log_change_nir"] == example["features"][67]


def test_a_project_that_names_an_unknown_method_opens_and_takes_labels_and_marks(copy_of, tmp_path):
    path = copy_of("future.blink")
    ((stored,),) = query(path, "SELECT detection FROM sites")
    query(path, "UPDATE sites SET detection = ?", stored.replace(b"multiview", b"oracle"))
    with terrablink.open(path) as project:
        project.label(project.queue(1)[0].id, "roof")
        project.store_mark(project.site().searcher().mark(shapely.Point(9, 9), 0, 1), "roof")
        assert len(project.findings()) == 2
    with pytest.raises(terrablink.Error, match="no method 'oracle'"):
        terrablink.add(path, scenes.write(tmp_path / "2024-03-15.tif", scenes.ground(360), names=scenes.BANDS))


def test_features_of_another_version_are_not_used_until_they_are_measured_again(tmp_path, monkeypatch):
    *known, new = scenes.save(tmp_path, *scenes.pair(100, at=(50, 50)), scenes.later(scenes.ground(100), 2))
    with terrablink.detect(known, tmp_path / "p.blink") as project:
        project.label(roof := project.queue(1)[0].id, "roof")
        measured = columns_of(project, roof)
    added = FeatureGroup("size", 1, lambda _: ["side_px"], lambda cues: np.sqrt(cues.areas_px)[:, None], weight=0.2)
    revised = [replace(group, version=9) if group.name == "shape" else group for group in features.GROUPS]
    monkeypatch.setattr(features, "GROUPS", [added, *revised])
    with terrablink.open(tmp_path / "p.blink") as project:
        assert columns_of(project, roof) == measured | {"side_px": 0, "log_area": 0, "elongation": 0}
        assert "Detect again" in project.notices()[0]
        project.store_mark(project.site().searcher().mark(shapely.Point(9, 9), 0, 1), "roof")
        assert project.queue(1)
    with terrablink.add(tmp_path / "p.blink", new) as project:
        assert (columns_of(project, roof)["side_px"], project.notices()) == (pytest.approx(5), [])
