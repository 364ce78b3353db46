import csv
import json
import sqlite3
import warnings
from contextlib import closing

import numpy as np
import pyogrio
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scenes
import terrablink
from terrablink import Error
from terrablink.export import export
from terrablink.project.sheets.stamps import CellStamp, Stamp, find_originals, is_copy

READ = ["id", "group", "interest", "note"]
whole_or_cut = pytest.mark.parametrize("columns", [None, READ], ids=["whole", "cut down"])


def exported(project):
    """Its rows by id."""
    export(project, path := project.path.parent / "out.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


def brought_back(project, rows, columns=None, name="edited.csv"):
    with (path := project.path.parent / name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns or list(next(iter(rows.values()))), extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows.values())
    return project.import_labels(path)


def first(project, count):
    return [cue.id for cue in project.queue(count)]


def interests(project):
    return {group.name: group.interest for group in project.groups()}


def state(project):
    return project.labels(), interests(project), {one: project.note_of(one) for one in project.labels()}


@pytest.mark.parametrize("suffix", ["csv", "geojson", "gpkg"])
def test_an_export_comes_back_with_its_edits_and_nothing_else(project, tmp_path, suffix):
    a, b = (cue.id for cue in project.queue(2))
    project.label(a, "=roofs", "important")
    project.note(a, "'=1+1\nsecond line")
    export(project, path := tmp_path / f"out.{suffix}")
    assert project.import_labels(path).changed == 0
    if suffix == "gpkg":
        with closing(sqlite3.connect(path)) as db, db:
            for name in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):
                db.create_function(name, 1, lambda _: None)
            db.execute("UPDATE cues SET \"group\" = 'Étang', note = 'new' WHERE id = ?", (b,))
    elif suffix == "geojson":
        data = json.loads(path.read_bytes())
        next(f for f in data["features"] if f["id"] == b)["properties"].update(group="Étang", note="new")
        path.write_text(json.dumps(data))
    else:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [row | {"group": "Étang", "note": "new"} if row["id"] == b else row for row in csv.DictReader(file)]
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    assert project.import_labels(path).changed == 1
    assert (project.labels(), project.note_of(b)) == ({a: "=roofs", b: "Étang"}, "new")
    project.undo()
    assert project.labels() == {a: "=roofs"}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffid,group\r\n{id},Étang\r\n",
        "sep=;\nid;group;score\n{id};Étang;1,5\n;;\n",
        "My labels\n\n ID \t Group \n{id} \t Étang \n\n",
        'group,Cue ID,interest\n"Étang",{id},Neutral\n,,\n',
        "id,group\r{id},E\u0301tang\r",
    ],
)
def test_a_csv_as_spreadsheets_save_it(project, tmp_path, text):
    cue_id = project.queue(1)[0].id
    (tmp_path / "l.csv").write_bytes(text.format(id=cue_id).encode())
    project.import_labels(tmp_path / "l.csv")
    assert project.labels() == {cue_id: "Étang"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,group\nnobody,b\n", "names no cue"),
        ("id,group\n{id},a\n{id},b\n", "twice"),
        ("id,group\n{id},roofs, red\n", "more cells"),
        ('id,group\n{id},"roofs\n', "quotes"),
        ("id,group,interest\n{id},a,high\n", "no interest"),
        ("name,kind\nx,y\n", "no header"),
    ],
)
def test_a_doubtful_csv_names_the_cause_and_changes_nothing(project, tmp_path, text, cause):
    (tmp_path / "l.csv").write_bytes(text.format(id=project.queue(1)[0].id).encode())
    with pytest.raises(Error, match=rf"l\.csv.*{cause}"):
        project.import_labels(tmp_path / "l.csv")
    assert not project.sittings()


@pytest.mark.parametrize("suffix", ["csv", "geojson", "gpkg"])
def test_an_older_export_does_not_undo_newer_work(project, tmp_path, suffix):
    a, b, c = (cue.id for cue in project.queue(3))
    project.label([a, b, c], "roofs", "important")
    project.note(a, "first thought")
    export(project, path := tmp_path / f"out.{suffix}")
    project.label(a, "sheds")
    project.unlabel(b)
    project.note(a, "second thought")
    project.edit_group("roofs", name="new roofs")
    assert project.import_labels(path).changed == 0
    assert (project.labels(), project.note_of(a)) == ({a: "sheds", c: "new roofs"}, "second thought")


@whole_or_cut
def test_no_export_of_any_moment_changes_anything_later(project, copy_of, columns):
    a, b, c, d = first(project, 4)
    with terrablink.open(copy_of("theirs.blink"), analyst="ben") as theirs:
        theirs.note(a, "seen by ben")
        theirs.label(b, "barn", "important")
    steps = [
        lambda: project.label([a, b], "cloud", "ignore"),
        lambda: project.label([c, d], "weather", "neutral"),
        lambda: project.note(a, "seen by ana"),
        lambda: project.merge_groups("cloud", "weather"),
        lambda: project.merge(theirs.path),
        lambda: project.edit_group("weather", name="sky", interest="important"),
        lambda: project.label(a, "roof", "important"),
        project.undo,
        lambda: project.note(a, "confirmed"),
        lambda: project.unlabel(d),
        lambda: project.note(a, ""),
        lambda: project.delete_group("sky"),
    ]
    sheets = []
    for step in steps:
        step()
        sheets.append(exported(project))
        version = project.version
        for rows in sheets:
            assert brought_back(project, rows, columns).changed == 0
        assert project.version == version


def test_an_older_export_saved_as_a_shapefile_changes_nothing(project, tmp_path):
    a, b = first(project, 2)
    project.label([a, b], "é" * 150, "ignore")
    for one in (a, b):
        project.note(one, "a long déboisé note " * 40)
    export(project, tmp_path / "out.gpkg")
    project.label(a, "roof", "important")
    project.note(a, "newer")
    before = state(project)
    for columns in (READ, [*READ, "labelled_at", "stamp"]):
        meta, _, shapes, fields = pyogrio.raw.read(tmp_path / "out.gpkg", layer="cues", columns=columns)
        kind = {"geometry_type": "MultiPolygon", "crs": meta["crs"]}
        with warnings.catch_warnings(action="ignore"):  # of what it cuts short
            pyogrio.raw.write(tmp_path / "out.shp", shapes, fields, meta["fields"], **kind)
        assert project.import_labels(tmp_path / "out.shp").changed == 0
        assert state(project) == before


@whole_or_cut
def test_a_sheet_merged_again_keeps_later_corrections(project, columns):
    a, b, c = first(project, 3)
    rows = exported(project)
    for one in (a, b, c):
        rows[one] |= {"group": "cloud", "interest": "ignore", "note": "thin"}
    assert brought_back(project, rows, columns).changed == 3
    project.label(a, "roof", "important")
    project.unlabel(b)
    project.note(c, "thick")
    project.edit_group("cloud", interest="neutral")
    before = state(project)
    report = brought_back(project, rows, columns)
    assert (report.changed, state(project)) == (0, before)
    assert all(one in str(report) for one in (a, b, c))


@whole_or_cut
def test_a_sheet_can_be_edited_further_and_merged_again_or_after_an_undo(project, columns):
    (a,) = first(project, 1)
    rows = exported(project)
    for typed, expected in (("rof", "rof"), ("roof", "roof"), ("rof", "roof")):
        rows[a]["group"] = typed
        brought_back(project, rows, columns)
        assert project.labels() == {a: expected}
    project.undo()
    rows[a]["group"] = "roof"
    brought_back(project, rows, columns)
    assert project.labels() == {a: "roof"}


def test_a_fresh_export_can_go_back_to_earlier_values(project):
    a, b = first(project, 2)
    project.label(a, "cloud", "ignore")
    project.note(a, "thin")
    project.label(b, "shed", "important")
    project.label(a, "roof", "important")
    project.note(a, "thick")
    project.edit_group("shed", interest="neutral")
    rows = exported(project)
    rows[a] |= {"group": "cloud", "note": "thin"}
    rows[b]["interest"] = "important"
    assert "stamp" in str(brought_back(project, rows, READ))
    assert not brought_back(project, rows).passed_over
    assert state(project) == (
        {a: "cloud", b: "shed"},
        {"cloud": "ignore", "shed": "important", "roof": "important"},
        {a: "thin", b: ""},
    )


def test_a_cell_edited_on_both_sides_keeps_the_projects_value(project):
    (a,) = first(project, 1)
    rows = exported(project)
    project.label(a, "roof")
    rows[a] |= {"group": "cloud", "note": "thin"}
    report = brought_back(project, rows)
    assert (project.labels(), project.note_of(a)) == ({a: "roof"}, "thin")
    assert f"Passed over the group in line 2 ({a}): it was edited in the sheet" in str(report)


def test_a_colleagues_export_brings_their_labels(project, copy_of):
    (a,) = first(project, 1)
    with terrablink.open(copy_of("theirs.blink"), analyst="ben") as theirs:
        theirs.label(a, "roof", "important")
        theirs.note(a, "red")
        brought_back(project, exported(theirs))
        assert state(project) == state(theirs)


@whole_or_cut
def test_one_row_set_to_ignore_ignores_that_cue_alone(project, columns):
    a, b, c = first(project, 3)
    project.label([a, b, c], "roof", "important")
    rows = exported(project)
    rows[c]["interest"] = "ignore"
    assert str(brought_back(project, {c: rows[c]}, columns)).startswith("1 cue changed")
    assert project.labels() == {a: "roof", b: "roof", c: "roof (ignored)"}
    assert {cue.id for cue in project.findings()} == {a, b}
    assert str(brought_back(project, rows, columns)) == "Nothing changed."


@whole_or_cut
def test_all_rows_set_to_ignore_ignore_the_group(project, columns):
    project.label(ids := first(project, 3), "roof", "important")
    rows = exported(project)
    for one in ids:
        rows[one]["interest"] = "ignore"
    assert brought_back(project, rows, columns).changed == 3
    assert interests(project) == {"roof": "ignore"}


def test_rows_that_join_a_group_never_ignore_the_rest_of_it(project):
    a, b, c, d, e = first(project, 5)
    project.label(a, "roof", "important")
    rows = exported(project)
    for one, group, interest in ((b, "roof", "ignore"), (c, "", "ignore"), (d, "shed", "ignore"), (e, "shed", "")):
        rows[one] |= {"group": group, "interest": interest}
    brought_back(project, rows)
    assert {cue.id for cue in project.findings()} == {a, e}
    assert project.labels() == {a: "roof", b: "roof (ignored)", c: "ignored", d: "shed (ignored)", e: "shed"}


@pytest.mark.parametrize("imagery", ["at hand", "gone"])
def test_rows_whose_cue_is_gone_are_found_again_or_named(tmp_path, imagery):
    images = scenes.save(tmp_path, *scenes.shadowed_pair())
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        cues, rows = project.queue(40), exported(project)
    for cue in cues:
        rows[cue.id] |= {"group": "seen", "before": "15/01/2024", "after": "15/02/2024"}
    with terrablink.detect(images, tmp_path / "p.blink", method="cva") as project:
        assert not all(project.has_cue(cue.id) for cue in cues)
        for image in images if imagery == "gone" else ():
            image.unlink()
        report = brought_back(project, rows)
        found = project.findings()
        assert len(found) + len(report.passed_over) == len(cues)
        assert bool(report.passed_over) == (imagery == "gone")
        assert any(cue.origin == "marked" for cue in found) == (imagery == "at hand")
        assert "by place and dates" in str(report)
        assert all(any(np.hypot(cue.x - old.x, cue.y - old.y) < 100 for old in cues) for cue in found)
        assert brought_back(project, rows).changed == 0
        project.undo()
        assert not project.labels()


def test_an_unknown_id_and_a_misspelt_feature_are_named(project, tmp_path):
    export(project, path := tmp_path / "out.geojson")
    data = json.loads(path.read_bytes())
    for feature in data["features"][:3]:
        feature["properties"]["group"] = "roof"
    data["features"][0]["type"] = "Faeture"
    data["features"][2]["properties"]["id"] = "nobody"
    path.write_text(json.dumps(data))
    assert project.import_labels(path).passed_over == [
        ("feature 1", 'its type is "Faeture", not "Feature"'),
        ("feature 3 (nobody)", "there is no such cue"),
    ]
    assert project.labels() == {data["features"][1]["id"]: "roof"}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig", "utf-8"])
@pytest.mark.parametrize("group", ["déboisé", "€", "Ñu – 5 m²"])
def test_a_sheet_in_the_encodings_of_windows(project, tmp_path, encoding, group):
    (a,) = first(project, 1)
    (tmp_path / "l.txt").write_bytes(f"id\tgroup\r\n{a}\t{group}\r\n".encode(encoding))
    project.import_labels(tmp_path / "l.txt")
    assert project.labels() == {a: group}


@pytest.mark.parametrize(
    ("cell", "text", "same"),
    [
        ("7", "007", True),
        ("05/03/2024", "2024-03-05", True),
        ("?? roof", "前後 roof", True),
        ("06/03/2024", "2024-03-05", False),
        ("red", "red roof", False),
        ("roof?", "roofs", False),
    ],
)
def test_what_a_spreadsheet_makes_of_a_cell_is_no_edit(cell, text, same):
    assert is_copy(cell, text) == same


@given(st.lists(st.text("abé \n", min_size=1).filter(str.strip), min_size=1, max_size=4))
def test_notes_in_a_row_are_known_again_and_more_words_are_not(notes):
    assert find_originals("\n".join(notes), notes[::-1])
    assert not find_originals("\n".join(notes) + " x", notes)


@given(st.text(), st.text(), st.lists(st.text()))
def test_a_stamp_is_read_back_only_whole_and_on_its_own_row(group, note, events):
    stamp = Stamp(CellStamp.of(group, events), CellStamp.of("", []), CellStamp.of(note, events))
    text = stamp.encode("c1")
    assert [Stamp.read(text, "c1"), Stamp.read(text, "c2"), Stamp.read(text[:-1], "c1")] == [stamp, None, None]
