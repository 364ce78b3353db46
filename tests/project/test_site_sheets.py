"""A sheet's rows find their cues among several simulated sites, also when their ids are unknown."""

import csv

import pytest

import regions
import terrablink
from terrablink.export import export


def edit_sheet(project, path, groups, edit):
    """Export, put a group in the rows of some cues, and let `edit` change each row in place."""
    export(project, path, overwrite=True)
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for number, row in enumerate(rows):
        row["group"] = groups.get(row["id"], "")
        if row["group"]:
            row["id"] = f"c{number:013x}"
        edit(row)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def swap_names(row):
    row["site"] = {"mexico": "zambia", "zambia": "mexico"}.get(row["site"], row["site"])


@pytest.mark.parametrize(
    "edit",
    [
        pytest.param(lambda row: None, id="as exported"),
        pytest.param(lambda row: row.pop("site"), id="no site column"),
        pytest.param(lambda row: row.update(site=f"their {row['site']}"), id="other names"),
        pytest.param(swap_names, id="swapped names"),
        pytest.param(lambda row: [row.pop(column) for column in ("lon", "lat")], id="no degrees"),
    ],
)
def test_rows_with_unknown_ids_are_found_at_their_own_sites(countries, tmp_path, edit):
    groups = {regions.find_clearing(countries, site).id: f"at {site}" for site in regions.PLACES}
    report = countries.import_labels(edit_sheet(countries, tmp_path / "sheet.csv", groups, edit))
    assert (countries.labels(), report.passed_over) == (groups, [])


def test_a_row_where_no_cue_is_becomes_a_mark_at_its_site(countries, tmp_path):
    x, y = regions.xy("norway", regions.UNCHANGED)

    def move(row):
        if row["group"]:
            row.update(x=x, y=y, lon="", lat="", WKT="", origin="marked")

    groups = {regions.find_clearing(countries, "norway").id: "hut"}
    countries.import_labels(edit_sheet(countries, tmp_path / "sheet.csv", groups, move))
    (cue,) = countries.findings()
    assert (cue.site, cue.origin, cue.x, cue.y) == ("norway", "marked", x, y)


def test_a_sheet_of_one_site_from_before_the_site_column_goes_into_a_region(countries, tmp_path):
    images = regions.save_site(tmp_path / "z", regions.PLACES["zambia"], regions.CLEARINGS["zambia"], seed=4)
    with terrablink.detect(images, tmp_path / "alone.blink") as alone:
        cue = alone.queue(1)[0]
        sheet = edit_sheet(alone, tmp_path / "old.csv", {cue.id: "cleared"}, lambda row: row.pop("site"))
    countries.import_labels(sheet)
    (found,) = countries.findings()
    assert (found.site, found.x, found.y, found.origin) == ("zambia", cue.x, cue.y, "detected")


def test_without_georeferencing_the_other_rows_prove_the_site(tmp_path):
    spots = {"a": [(30, 30), (90, 40)], "b": [(30, 30), (40, 90)]}
    images = {name: regions.save_site(tmp_path / name, {}, spots[name], seed=ord(name)) for name in spots}
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        groups = {next(cue.id for cue in project.queue() if cue.site == "b"): "cleared"}
        project.import_labels(edit_sheet(project, tmp_path / "sheet.csv", {}, lambda row: None))
        unnamed = edit_sheet(project, tmp_path / "unnamed.csv", groups, lambda row: row.pop("site"))
        assert len(project.import_labels(unnamed).passed_over) == 1
        assert project.labels() == {}
        renamed = edit_sheet(project, tmp_path / "renamed.csv", groups, lambda row: row.update(site=row["site"] * 2))
        project.import_labels(renamed)
        assert project.labels() == groups
