"""A report's figures are checked against ground that was forced into its groups."""

import base64
import io
import pickle
import re
import shutil
import subprocess
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
import shapely
from affine import Affine
from PIL import Image

import scenes
import terrablink
from terrablink import Error
from terrablink.export import export
from terrablink.export.pictures import PictureFrame
from terrablink.export.report import Wishes, remembered, scope
from terrablink.export.report.content import gather
from terrablink.export.report.site_map import measure_north_degrees
from terrablink.imagery.grid import Grid
from terrablink.project import Days

EARLY, LATE = (30, 30), (90, 90)
MARKUP = '#panic("x") *a* $b$ <script>c</script> & Știință Привет'


def square(at, side=16):
    corners = [scenes.UTM["transform"] @ (at[1] + step, at[0] + step) for step in (-side / 2, side / 2)]
    return shapely.MultiPoint(corners).envelope


@pytest.fixture(scope="module")
def detected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("years")
    first = scenes.ground(128)
    second = scenes.planted(scenes.later(first), EARLY, side=16)
    third = scenes.planted(scenes.later(second, 1), LATE, side=16)
    dates = {"2021-06-01": first, "2022-06-01": second, "2023-06-01": third}
    images = [scenes.write(folder / f"{day}.tif", values) for day, values in dates.items()]
    with terrablink.detect(images, folder / "site.blink") as project:
        for at in (EARLY, LATE):
            project.label(next(cue.id for cue in project.queue() if scenes.near(cue, at, 16)), "built")
        project.force(square((64, 64), 128), None)
        project.force(square(EARLY, 10), "built")
        project.force(square(LATE, 12), "built")
    return folder / "site.blink"


@pytest.fixture
def site(detected, tmp_path):
    with terrablink.open(shutil.copytree(detected, tmp_path / "site.blink")) as project:
        yield project


def picture_in(svg):
    return np.array(Image.open(io.BytesIO(base64.b64decode(re.search('base64,([^"]+)', svg)[1]))), int)


def test_totals_and_years_are_those_of_the_forced_ground(site):
    report = gather(site, Wishes())
    (figure,) = report.figures
    assert (figure.area, figure.kind, figure.interval) == ("2.44 ha", "mapped", "")
    assert report.limits[0].startswith("The areas are as mapped, without an accuracy assessment.")
    assert [(bar.part, bar.area) for bar in report.chart.bars] == [
        ("2022", "1.00 ha, 1 object"),
        ("2023", "1.44 ha, 1 object"),
    ]
    assert [bar.share for bar in report.chart.bars] == pytest.approx([100 / 144, 1], rel=1e-4)


def test_the_map_is_on_the_later_image_with_a_true_scale(site):
    drawn = gather(site, Wishes()).sections[0].map
    assert "image of 1 June 2023" in drawn.caption
    assert [key.name for key in drawn.legend] == ["built, 2022", "built, 2023", "Finding"]
    zoom, picture = 1400 / 128, picture_in(drawn.svg)
    for key, (row, col), half in zip(drawn.legend, (EARLY, LATE), (5, 6), strict=False):
        just_outside = picture[round(row * zoom), round((col + half) * zoom) + 1]
        assert just_outside == pytest.approx(list(bytes.fromhex(key.colour[1:])), abs=40)
    assert ">200 m<" in drawn.svg
    assert float(re.search(r'<rect width="([\d.]+)" height="11"', drawn.svg)[1]) == pytest.approx(20 * zoom, rel=0.002)


def test_north_is_true_north_and_a_flipped_grid_is_turned_up():
    polar = Grid.of("EPSG:3413", Affine(10, 0, 1e6, 0, 10, -500), 100, 100)  # the pole lies to its left
    frame = PictureFrame.of(polar, polar.box, 100)
    assert measure_north_degrees(polar, frame) == pytest.approx(-90, abs=0.1)
    assert frame.from_grid @ (0, 0) == pytest.approx((0, 100), abs=0.1)


def test_a_checked_map_has_its_interval_and_says_when_it_was_taught_since(site):
    for spot in site.sample("built", 40):
        site.verify(spot.id, (square(EARLY) | square(LATE)).contains(shapely.Point(spot.x, spot.y)))
    while ids := site.estimate("built").to_confirm:
        assert gather(site, Wishes()).figures[0].kind == "mapped"
        site.verify(ids[0], next(spot.verdict for spot in site.sampled("built") if spot.id == ids[0]))
    (figure,) = gather(site, Wishes()).figures
    low, high = map(float, re.fullmatch(r"95% interval: ([\d.]+) to ([\d.]+) ha", figure.interval).groups())
    assert np.array([low, high]) * 1e4 == pytest.approx(site.estimate("built").interval_m2, rel=0.006)
    assert figure.kind == "estimated"
    assert "accuracy assessment" not in " ".join(gather(site, Wishes()).limits)
    site.force(square((64, 10), 4), "built")
    assert "revised after" in gather(site, Wishes()).figures[0].remarks[-1]
    (in_part,) = gather(site, Wishes(period=Days(date(2023, 1, 1)))).figures
    assert (in_part.kind, in_part.interval) == ("mapped", "")


def test_an_empty_map_is_not_taken_for_no_change(site):
    site.force(square((64, 64), 128), None)
    report = gather(site, Wishes())
    assert (report.headlines[0][:3], report.chart) == (("built", "2", "findings"), None)
    assert [row.area for row in report.sections[0].rows] == ["outside the total"] * 2
    assert "lie outside the map" in report.limits[1]


def test_groups_and_period_choose_what_is_told(site):
    site.force(square((64, 10), 4), "other")
    report = gather(site, Wishes(groups=("Built",), period=Days(end=date(2022, 12, 31))))
    assert [(figure.group, figure.area) for figure in report.figures] == [("built", "1.00 ha")]
    assert {row.after for row in report.sections[0].rows} == {"2022-06-01"}
    assert "image of 1 June 2022" in report.sections[0].map.caption


@pytest.mark.parametrize(
    ("name", "wishes", "words"),
    [
        ("out.pdf", Wishes("Lost", groups=("burnt",)), "no group 'burnt'"),
        ("out.pdf", Wishes("Lost", groups=()), "No group is chosen"),
        ("out.html", Wishes("Lost", period=Days(date(2030, 1, 1))), "in that period"),
        ("out.csv", Wishes("Lost"), "are for reports"),
    ],
)
def test_a_wrong_wish_changes_nothing(site, tmp_path, name, wishes, words):
    with pytest.raises(Error, match=words):
        export(site, tmp_path / name, wishes=pickle.loads(pickle.dumps(wishes)))
    assert not (tmp_path / name).exists()
    assert remembered(site) == ("", "")


def test_the_command_takes_wishes_and_the_wording_is_remembered(site, tmp_path):
    (tmp_path / "summary.txt").write_text("Två\n\nparagraphs", "utf-16")
    options = "--title", "Roofs", "--summary-file", tmp_path / "summary.txt", "--group", "built", "--from", "2023-01-01"
    scenes.command("export", site.path, tmp_path / "out.html", *options)
    page = (tmp_path / "out.html").read_text("utf-8")
    assert "1.44 ha" in page
    assert "2.44 ha" not in page
    same = Wishes(period=Days(date(2022, 9, 9)))
    report = gather(site, same)
    assert (report.title, report.summary) == ("Roofs", ["Två", "paragraphs"])
    assert gather(site, replace(same, title="")).title == "Observed change: built, 2023"
    report = gather(site, Wishes())
    assert (report.title, report.summary, remembered(site).title) == (
        "Observed change: built, 2021 to 2023",
        [],
        "Roofs",
    )
    site.force(square((64, 10), 4), "other")
    assert gather(site, same).title == "Observed change: built and other, 2023"


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="poppler is not installed")
def test_the_pdf_keeps_text_as_text(site, tmp_path):
    site.edit_group("built", name="#b <i>")
    export(site, tmp_path / "out.pdf", wishes=Wishes("= Title", f"{MARKUP}\n\nשלום\x07"))
    text = subprocess.check_output(["pdftotext", tmp_path / "out.pdf", "-"], encoding="utf-8")
    assert all(words in text for words in ("= Title", MARKUP, "#b <i>", "2.44 ha", "200 m"))


def test_plain_images_and_then_none_at_all(tmp_path):
    pair = zip(("before", "after"), scenes.pair(100, at=(50, 50)), strict=True)
    images = [scenes.write(tmp_path / f"{name}.tif", values, place={}) for name, values in pair]
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        project.label(project.queue(1)[0].id, "roof")
        report = gather(project, Wishes())
        assert report.figures[0].area == f"{project.map('roof').area_px} px"
        assert (report.chart, ">N<" in report.sections[0].map.svg, ">20 px<" in report.sections[0].map.svg) == (
            None,
            False,
            True,
        )
        export(project, tmp_path / "plain.pdf")
    for image in images:
        image.unlink()
    with terrablink.open(tmp_path / "p.blink") as project:
        report = gather(project, Wishes())
        assert (report.figures, len(report.sections[0].cards)) == ([], 1)
        assert "imagery was not available" in report.exclusions[0]
        export(project, tmp_path / "none.pdf")


def test_of_thousands_of_findings_the_first_are_shown(site, monkeypatch):
    one = next(scope.read_records(site, findings_only=True))
    monkeypatch.setattr(scope, "read_records", lambda *_, **__: [replace(one)] * 5000)
    report = gather(site, Wishes())
    assert (len(report.sections[0].rows), len(report.sections[0].cards)) == (300, 24)
    assert report.sections[0].about_findings.startswith("The table lists the first 300 of 5,000 findings.")


def test_a_report_is_written_and_says_so_when_the_imagerys_token_is_gone(bucket, tmp_path):
    names = [path.name for path in scenes.save(tmp_path, *scenes.pair(200))]
    bucket.refuse(403, unless="sig=open")
    signed = (f"{bucket.address}/{name}?sig=open" for name in names)
    assert scenes.command("detect", *signed, "-o", tmp_path / "p.blink").returncode == 0
    with terrablink.open(tmp_path / "p.blink") as project:
        project.label(project.queue(1)[0].id, "roof")
        content = gather(project, Wishes())
    assert len(content.sections[0].cards) == 1
    assert "imagery was not available" in content.exclusions[0]


def test_a_summary_in_rich_text_is_refused(site, tmp_path):
    (tmp_path / "summary.rtf").write_text(r"{\rtf1\ansi Two roofs.}")
    done = scenes.command("export", site.path, tmp_path / "out.html", "--summary-file", tmp_path / "summary.rtf")
    assert ("summary.rtf is rich text" in done.stderr, (tmp_path / "out.html").exists()) == (True, False)
