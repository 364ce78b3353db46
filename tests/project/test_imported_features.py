import csv
import json
import shutil
import zipfile
from datetime import date

import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine

import regions
import scenes
import terrablink
import villages
from terrablink import Error
from terrablink.errors import Cancelled
from terrablink.export import export
from terrablink.imagery import own_features, vectors
from terrablink.project.objects import imports

LOTS = [scenes.polygon(*lot) for lot in villages.LOTS]
ADDRESSES = np.array([f"no. {number}" for number in range(len(LOTS))], object)


def write(path, shapes=LOTS, crs=scenes.UTM["crs"], **fields):
    columns = fields or {"address": ADDRESSES[: len(shapes)]}
    pyogrio.raw.write(
        path, shapely.to_wkb(shapes), list(columns.values()), list(columns), geometry_type="Unknown", crs=crs
    )
    return path


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def grade_some(project, ids):
    project.label(ids[::3][:4], "built")
    project.label([*ids[1:20:3], project.queue(len(ids) - 4)[-1].id], "empty", "ignore")


def test_features_lead_the_queue_most_changed_first(village, tmp_path):
    detected = [cue.id for cue in village.queue()]
    ids = village.import_features(write(tmp_path / "lots.gpkg"))
    assert ids.summary == "Imported 42 features from lots.gpkg."
    assert all(shapely.equals_exact(village.outlines(ids), LOTS, 0))
    order = [cue.id for cue in village.queue()]
    assert (set(order[:14]), set(order[:42]), set(order[42:])) == (set(ids[::3]), set(ids), set(detected))
    assert village.fields([ids[3], detected[0]]) == [{"address": "no. 3"}, {}]
    assert village.why(order[1]) == ["Imported: number 2 of 42 by change"]
    assert village.describe(village.undo()) == "Imported 42 features"
    assert [cue.id for cue in village.queue()] == detected
    assert village.grading() is None


def test_the_same_places_are_imported_once_from_any_file(village, tmp_path):
    ids = village.import_features(write(tmp_path / "lots.gpkg"))
    village.label(ids[0], "built")
    assert village.import_features(tmp_path / "lots.gpkg") == ids
    assert village.undo().action == "label"
    grid = village.site().survey.grid
    in_degrees = shapely.reverse(vectors.to_map(vectors.to_pixels(LOTS, None, grid), grid, "EPSG:4326"))
    again = village.import_features(write(tmp_path / "more.gpkg", in_degrees, "EPSG:4326", floors=np.arange(42)))
    assert (again, village.grading().total) == (ids, 42)
    assert village.fields([ids[5]]) == [{"address": "no. 5", "floors": 5}]


def test_colleagues_imports_merge_into_one(village, taught_village, tmp_path):
    ids = village.import_features(write(tmp_path / "lots.gpkg", LOTS[:30]))
    with terrablink.open(shutil.copytree(taught_village, tmp_path / "ben.blink"), analyst="ben") as ben:
        theirs = ben.import_features(write(tmp_path / "all.gpkg"))
        ben.label([theirs[0], theirs[39]], "built")
    village.merge(ben.path)
    assert theirs[:30] == ids
    assert village.labels() == {theirs[0]: "built", theirs[39]: "built"}
    assert (village.grading().total, village.fields([theirs[39]])) == (42, [{"address": "no. 39"}])


def test_awkward_features_are_imported_or_told_of(village, tmp_path):
    whole, sliver = scenes.polygon(-500, -500, 900, 900), scenes.polygon(5, 5, 5.01, 5.01)
    shapes = [
        LOTS[0],
        scenes.polygon(300, 0, 310, 10),
        None,
        LOTS[0],
        LOTS[0],
        whole,
        sliver,
        scenes.polygon(250, 250, 270, 270),
    ]
    ids = village.import_features(write(tmp_path / "a.gpkg", shapes, flat=np.array([1, 2, 3, 1, 4, 5, 6, 7])))
    assert [fields.get("flat") for fields in village.fields(ids)] == [1, None, None, 1, 4, 5, 6, 7]
    assert all(shapely.equals(village.outlines(ids[-3:]), shapes[-3:]))
    assert all(village.cue(one).score > 0 for one in filter(None, ids))
    assert ids.summary.splitlines() == [
        "Imported 5 features from a.gpkg.",
        "Left out, off the imagery: 1.",
        "Left out, with no geometry that can be read (the first is feature 3): 1.",
        "Repeats of another row, counted once: 1.",
    ]
    village.label(ids, "built")
    assert village.labels().keys() == set(ids) - {None}


@pytest.mark.parametrize("suffix", [".gpkg", ".shp"])
def test_ids_stay_in_step_with_a_file_that_is_read_in_part(village, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(own_features, "MAX_FEATURES", 50)
    far = [scenes.polygon(900 + row, 0, 901 + row, 9) for row in range(42)]
    shapes = np.random.default_rng(0).permutation(np.array([*LOTS, *far], object)).tolist()
    ids = village.import_features(write(tmp_path / f"county{suffix}", shapes, number=np.arange(len(shapes))))
    assert [one is None for one in ids] == [shape in far for shape in shapes]
    assert all(village.outline(one).equals(shape) for one, shape in zip(ids, shapes, strict=True) if one)


def test_features_that_run_far_beyond_the_imagery_are_imported_and_reported(village, tmp_path):
    lon, lat = village.site().survey.grid.to_lon_lat(128, 128)
    pipeline, state = shapely.LineString([(lon - 5, lat), (lon + 5, lat)]), shapely.box(-80, 35, -70, 40)
    shapes = [pipeline, state, shapely.box(-180, -90, 180, 90)]
    ids = village.import_features(write(tmp_path / "a.gpkg", shapes, "EPSG:4326"))
    assert all(village.cue(one).score > 0 and village.chips(one) for one in ids)
    village.label(ids[1], "state")
    assert village.map("state").area_px == 256 * 256
    export(village, tmp_path / "report.html")


def test_too_many_fields_are_refused(village, tmp_path, monkeypatch):
    monkeypatch.setattr(imports, "MAX_FIELD_VALUES", 41)
    with pytest.raises(Error, match="limit of 41 values"):
        village.import_features(write(tmp_path / "lots.gpkg"))


def test_a_cancelled_import_lists_nothing(village, tmp_path, monkeypatch):
    def cancel_halfway(stage, fraction):
        if fraction > 0.4:
            raise Cancelled

    monkeypatch.setattr(imports, "_BATCH", 10)
    before = village.queue()
    with pytest.raises(Cancelled):
        village.import_features(write(tmp_path / "lots.gpkg"), progress=cancel_halfway)
    assert (village.queue(), village.grading()) == (before, None)
    assert len(village.all_cues(proposals=True)) == len(before)
    assert village.import_features(tmp_path / "lots.gpkg").summary.startswith("Imported 42")


def test_a_series_dates_each_feature_and_the_unseen_come_last(tmp_path):
    early, late, hidden = villages.LOTS[:3]
    images = [scenes.ground()] * 2 + [villages.build(scenes.ground(), [early])] * 2
    images = [scenes.later(image, seed) for seed, image in enumerate([*images, villages.build(images[-1], [late])])]
    for image in images[1:]:
        image[:, hidden[0] : hidden[2], hidden[1] : hidden[3]] = 0
    images[3][:, late[0] : late[2], late[1] : late[3]] = 0
    with terrablink.detect(scenes.save(tmp_path, *images, nodata=0), tmp_path / "p.blink") as project:
        ids = project.import_features(write(tmp_path / "lots.gpkg", LOTS[:6]))
        assert [(cue.before.month, cue.after.month) for cue in map(project.cue, ids[:2])] == [(2, 3), (3, 5)]
        order = [cue.id for cue in project.queue(6)]
        assert (set(order[:2]), order[-1]) == (set(ids[:2]), ids[2])
        assert "not seen" in project.why(ids[2])[0]
        assert "Not seen on two dates" in ids.summary
        project.label(ids[0], "built")
        project.label(ids[3], "empty")
        project.accept_grades()
        assert ids[2] not in project.labels()
        assert (len(project.labels()), project.grading().unseen) == (5, 1)


def test_each_feature_goes_to_one_site_that_sees_it(tmp_path):
    beside = {**scenes.UTM, "transform": scenes.UTM["transform"] @ Affine.translation(64, 0)}
    gap = scenes.later(scenes.ground(128))
    gap[:, 10:40, 10:40] = 0
    sites = {
        "a": scenes.save(tmp_path / "a", scenes.ground(128), gap, place=beside, nodata=0),
        "b": regions.save_site(tmp_path / "b", scenes.UTM, [(90, 40)]),
        "far": regions.save_site(tmp_path / "far", regions.PLACES["zambia"], [(30, 30)]),
    }
    boxes = [(80, 30, 100, 50), (60, 80, 70, 90), (20, 80, 30, 90), (100, 60, 110, 70), (100, 120, 110, 140)]
    with terrablink.detect(sites, tmp_path / "p.blink") as project:
        ids = project.import_features(write(tmp_path / "a.gpkg", [scenes.polygon(*box) for box in boxes]))
        assert [project.cue(one).site for one in ids] == ["b", "a", "b", "b", "a"]
        assert {cue.id for cue in project.queue(5)} == set(ids)
        assert project.queue(1)[0].id == ids[0]
        with pytest.raises(Error, match="lies on the imagery"):
            project.import_features(tmp_path / "a.gpkg", site="far")


def test_a_wrong_grade_is_out_of_place_among_the_features(village, tmp_path):
    ids = village.import_features(write(tmp_path / "lots.gpkg"))
    village.label(ids, "empty")
    village.label(ids[3::3], "built")
    first, second, *_ = village.audit()
    assert (first.cue_id, first.looks_like.name, second.looks_like) == (ids[0], "built", None)


def test_features_are_predicted_from_features(village, tmp_path):
    ids = village.import_features(write(tmp_path / "lots.gpkg"))
    assert set(village.board_row(None, 99).recommended) == set(ids)
    grade_some(village, ids)
    assert [village.standing(one).group.name == "built" for one in ids] == [at % 3 == 0 for at in range(42)]
    row = village.board_row(village.find_group("built"), 99)
    assert set(row.recommended) == set(village.confident("built")) == set(ids[12::3])
    village.set_aside(ids[39])
    grading = village.grading()
    assert (grading.counts[0][1:], grading.set_aside, grading.beyond_reach) == ((4, 9), 1, 0)
    assert grading.left_out_right == grading.teachers

    village.accept_grades()
    assert [count.graded for count in village.grading().counts] == [13, 28]
    assert village.grading().teachers == grading.teachers
    row = village.board_row(village.find_group("built"), 99)
    assert (row.of_features, row.claimed) == (False, 1), "only the feature that was set aside"
    village.undo()
    assert village.grading().counts == grading.counts


def test_the_parts_of_a_split_feature_keep_its_fields_and_its_prediction(village, tmp_path):
    ids = village.import_features(write(tmp_path / "lots.gpkg"))
    grade_some(village, ids)
    top, left, bottom, _ = villages.LOTS[39]
    parts = village.split(
        ids[39], shapely.LineString([scenes.xy((top - 2, left + 5)), scenes.xy((bottom + 2, left + 5))])
    )
    assert [village.standing(one).group.name for one in parts] == ["built", "built"]
    assert village.fields(parts) == [{"address": "no. 39"}] * 2
    with terrablink.open(village.path) as again:
        assert list(again.confident("built")) == list(village.confident("built"))


def test_the_most_changed_say_nothing_sure_of_the_least(village, tmp_path):
    village.import_features(write(tmp_path / "lots.gpkg"))
    first, second, *_, last = village.grading().waiting
    village.label(first, "destroyed")
    assert (village.standing(last).group, len(village.confident("destroyed"))) == (None, 0)
    village.label(second, "damaged")
    assert last not in [*village.confident("destroyed"), *village.confident("damaged")]
    assert village.grading().beyond_reach == 36
    assert village.grading().spread(3)[-1] == last


@pytest.mark.parametrize("suffix", [".csv", ".gpkg", ".geojson", ".shp"])
def test_exports_keep_fields_that_clash_and_still_come_back(village, tmp_path, suffix):
    fields = {name: np.array([f"={name}", None], object) for name in ("ID", "group", "note", "label", "address")}
    ids = village.import_features(write(tmp_path / "a.gpkg", LOTS[:2], **fields))
    village.label(ids[0], "built")
    export(village, out := tmp_path / f"out{suffix}", only=ids)
    columns = vectors.read_layers(out)[0].columns
    first = {name.removeprefix("\ufeff"): str(values[0]).lstrip("'") for name, values in columns.items()}
    assert [first[name] for name in ("id", "group", "own_ID", "own_group", "address")] == [
        ids[0],
        "built",
        "=ID",
        "=group",
        "=address",
    ]
    assert (first["own_note"], first["own_label"]) == ("=note", "=label")
    assert not village.import_labels(out).changed
    if suffix == ".csv":
        rows = read_csv(out)
        rows[1]["group"] = "empty"
        village.import_labels(write_csv(out, rows))
        assert village.labels() == {ids[0]: "built", ids[1]: "empty"}


def test_points_and_lines_go_out_as_they_came(village, tmp_path):
    shapes = [
        shapely.Point(villages.middle(villages.BUILT[0])),
        shapely.LineString([scenes.xy((5, 5)), scenes.xy((9, 200))]),
    ]
    ids = village.import_features(
        write(tmp_path / "a.gpkg", shapes, dug=np.array(["1999-02-03", "NaT"], "datetime64[D]"))
    )
    assert all(shapely.contains(village.outlines(ids), shapes))
    assert 4 < village.cue(ids[0]).area_px < 10
    assert village.fields(ids) == [{"dug": date(1999, 2, 3)}, {"dug": None}]
    for suffix in (".gpkg", ".geojson", ".csv", ".shp", ".kmz"):
        export(village, tmp_path / f"out{suffix}")
    assert all(shapely.equals_exact(vectors.read_layers(tmp_path / "out.gpkg")[0].shapes[:2], shapes, 0))
    assert json.loads((tmp_path / "out.geojson").read_bytes())["features"][0]["geometry"]["type"] == "Point"
    assert read_csv(tmp_path / "out.csv")[1]["WKT"].startswith("LINESTRING")
    assert b"1999-02-03" in zipfile.ZipFile(tmp_path / "out.kmz").read("doc.kml")
    village.reshape(ids[0], LOTS[0])
    assert village.source_shape(ids[0]) is None


def test_exports_say_which_grades_were_accepted_unseen(village, tmp_path):
    ids = village.import_features(write(tmp_path / "lots.gpkg"))
    grade_some(village, ids)
    village.accept_grades()
    export(village, tmp_path / "out.csv", only=ids)
    sources = {row["id"]: row["group_source"] for row in read_csv(tmp_path / "out.csv")}
    assert (sources[ids[0]], sources[ids[39]]) == ("labelled", "accepted")


def test_a_file_of_objects_confirms_only_what_was_edited(village, tmp_path):
    ids = [one.id for one in village.objects("roof")]
    rows = [{"id": one, "group": "roof", "note": "", "confirmed": "no"} for one in [*ids, "c0000000000000"]]
    rows[0]["confirmed"], rows[1]["group"], rows[2]["note"] = "yes", "shed", "look again"
    report = village.import_labels(write_csv(tmp_path / "objects.csv", rows))
    assert village.labels() == {ids[0]: "roof", ids[1]: "shed"}
    assert (village.note_of(ids[2]), report.passed_over) == ("look again", [])


def test_new_dates_keep_the_features_and_a_second_import_ranks_by_them(tmp_path):
    built = villages.build(scenes.ground(), villages.LOTS[4:5])
    first, second, third = scenes.save(tmp_path, scenes.ground(), scenes.later(scenes.ground()), scenes.later(built, 1))
    with terrablink.detect([first], tmp_path / "one.blink") as project, pytest.raises(Error, match="Add a date"):
        project.import_features(write(tmp_path / "lots.gpkg"))
    with terrablink.detect([first, second], tmp_path / "p.blink") as project:
        ids = project.import_features(tmp_path / "lots.gpkg")
        project.label(ids[0], "empty")
        terrablink.add(project.path, [third]).close()
        assert (project.grading().counts[0].graded, len(project.grading().waiting)) == (1, 41)
        assert project.import_features(tmp_path / "lots.gpkg") == ids
        assert (project.queue(1)[0].id, project.cue(ids[4]).after.month) == (ids[4], 3)
