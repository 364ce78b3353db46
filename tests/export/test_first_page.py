"""A report's first page and its wording, on simulated changes whose places and dates are known."""

import base64
import io
import re
import shutil
import subprocess
from datetime import date

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import scenes
import terrablink
from terrablink.cli import commands
from terrablink.export import export
from terrablink.export.pictures import PictureFrame
from terrablink.export.report import Wishes
from terrablink.export.report.changes import MapPicture
from terrablink.export.report.content import gather
from terrablink.project import Days

EARLY, LATE, PASSING, SPECK = (30, 30), (90, 90), (30, 95), (301, 103)
UNFINISHED = re.compile(
    r"\b(cues?|waiting|yet|queue|label+ed|taught|forced|proposed|lapsed|unknown|none|not (checked|stated|looked))\b",
    re.I,
)
needs_poppler = pytest.mark.skipif(not shutil.which("pdftotext"), reason="poppler is not installed")


@pytest.fixture(scope="module")
def detected(tmp_path_factory):
    """One square comes in 2022, one in 2023 for that year only, and one in 2024. 2021 and 2026 are mostly cloud."""
    folder, images = tmp_path_factory.mktemp("series"), []
    for year in range(2020, 2027):
        image = scenes.later(scenes.ground(128), year)
        for at, is_there in ((EARLY, year >= 2022), (PASSING, year == 2023), (LATE, year >= 2024)):
            image = scenes.planted(image, at, side=16) if is_there else image
        images.append(scenes.write(folder / f"{year}-06-01.tif", image))
    for year in (2021, 2026):
        scenes.write(folder / f"{year}-06-01_cloud.tif", np.indices((1, 128, 128))[1] > 50, "uint8")
    terrablink.detect(folder, path := tmp_path_factory.mktemp("project") / "p.blink").close()
    return path


@pytest.fixture
def series(detected, tmp_path):
    with terrablink.open(shutil.copytree(detected, tmp_path / "p.blink")) as project:
        yield project


def label(project, at, group):
    project.label(next(cue.id for cue in project.queue() if scenes.near(cue, at, 16)), group)


def list_years(project, **wishes):
    drawn = gather(project, Wishes(**wishes)).comparison.map
    return [int(year) for year in re.findall(r"(?:Before|After): 1 June (\d+)", drawn.svg)]


def read_words(project, page):
    export(project, page, overwrite=True)
    return " ".join(re.sub(r"(?s)<(style|svg).*?</\1>|<[^>]+>", " ", page.read_text("utf-8")).split())


def read_first_page(pdf):
    return " ".join(subprocess.check_output(["pdftotext", "-l", "1", pdf, "-"], encoding="utf-8").split())


def test_the_dates_are_clear_and_bracket_the_changes_of_the_period(series):
    for at in (EARLY, LATE):
        label(series, at, "built")
    assert list_years(series) == [2020, 2024]
    assert list_years(series, period=Days(date(2024, 1, 1))) == [2023, 2024]
    assert list_years(series, period=Days(end=date(2022, 12, 31))) == [2020, 2022]


def test_a_change_that_did_not_last_is_shown_while_it_was_there(series):
    label(series, PASSING, "tent")
    for at in (EARLY, LATE):
        label(series, at, "built")
    assert list_years(series, groups=("tent",)) == [2022, 2023]


def test_a_speck_gets_a_close_up_and_stays_on_the_map_of_the_whole(tmp_path):
    images = scenes.save(tmp_path, *scenes.pair(400, at=SPECK, side=3))
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        project.force(scenes.polygon(0, 0, 400, 400), None)
        project.force(scenes.polygon(301, 103, 302, 104), "hut")
        comparison, grid = gather(project, Wishes()).comparison, project.sites()[0].survey.grid
        coarse = MapPicture.read(project.maps().at(), PictureFrame.of(grid, grid.box, 100), ["hut"], [1])
    assert np.argwhere(coarse.reported[0]).tolist() == [[301 // 4, 103 // 4]]
    before, after = (
        np.array(Image.open(io.BytesIO(base64.b64decode(data))), int)
        for data in re.findall('base64,([^"]+)', comparison.map.svg)
    )
    rows, cols = np.nonzero(abs(after - before).max(axis=2) > 100)
    assert (np.median(rows), np.median(cols)) == pytest.approx((350, 350), abs=15)
    assert (">200 m<" in comparison.map.svg, "A detail" in comparison.map.caption) == (True, True)
    x, y = np.array([point.split(",") for point in re.search('d="M([^Z]+)Z', comparison.inset)[1].split()], float).T
    assert (np.ptp(y) / 2 + y.min(), np.ptp(x) / 2 + x.min()) == pytest.approx(np.multiply(SPECK, 240 / 400), abs=1)


@needs_poppler
def test_all_of_it_fits_on_the_first_page_with_long_words_and_many_groups(series, tmp_path):
    for number in range(8):
        series.force(scenes.polygon(14 * number, 0, 14 * number + 12, 12), f"Type {number} of loss in protected forest")
    Image.new("RGB", (100, 900), "navy").save(tmp_path / "tall.png")
    title, summary = "Loss of forest in the protected valleys " * 9, "A long sentence of the summary. " * 400
    export(series, tmp_path / "out.pdf", wishes=Wishes(title, summary, logo=tmp_path / "tall.png"))
    first_page = read_first_page(tmp_path / "out.pdf")
    wanted = (title.strip(), "1.44 ha", "Area observed", "Before: 1 June", "After: 1 June", "°N", "200 m", "Grid:")
    assert [words for words in wanted if words not in first_page] == []
    export(series, tmp_path / "out.pdf", wishes=Wishes("Short", "In brief.", groups=(series.groups()[0].name,)))
    assert re.search("Short.*In brief.*Area observed.*Before", read_first_page(tmp_path / "out.pdf"))


def test_the_command_takes_a_logo_and_keeps_it_until_it_is_dropped(series, tmp_path):
    def count_logos(*options):
        page = tmp_path / "out.html"
        CliRunner().invoke(commands, ["export", str(series.path), str(page), *options], catch_exceptions=False)
        return page.read_text("utf-8").count("<img")

    Image.new("RGB", (90, 30), "red").save(logo := tmp_path / "logo.jpg")
    assert [count_logos(*options) for options in ([], ["--logo", str(logo)], [], ["--no-logo"], [])] == [0, 1, 1, 0, 0]


def test_no_line_reads_as_unfinished_at_any_stage_of_the_work(series, tmp_path):
    page = tmp_path / "out.html"
    stages = [read_words(series, page)]
    assert ("Screening for change, 2020 to 2026" in stages[0], "1. Possible change" in stages[0]) == (True, True)
    label(series, EARLY, "built")
    stages.append(read_words(series, page))
    for spot in series.sample("built", 30)[:4]:
        series.verify(spot.id, False)
    stages.append(read_words(series, page))
    assert stages[1].count("without an accuracy assessment") == stages[2].count("without an accuracy assessment") == 1
    assert [UNFINISHED.findall(words) for words in stages] == [[]] * 3


def test_a_group_that_was_never_taught_is_not_reported_as_no_change(series):
    label(series, EARLY, "built")
    series.unlabel(list(series.labels()))
    report = gather(series, Wishes())
    assert (report.figures, report.headlines[0].label) == ([], "Possible changes")


def test_changes_of_one_year_get_no_chart(series):
    series.force(scenes.polygon(22, 22, 38, 38), "yard")
    report = gather(series, Wishes())
    assert (report.figures[0].area, report.chart) == ("2.56 ha", None)


def test_simulated_imagery_is_marked_on_the_page_and_on_its_picture(tmp_path):
    before, after = scenes.pair(100, at=(50, 50))
    images = [
        scenes.write(tmp_path / "1.tif", before),
        scenes.write(tmp_path / "2.tif", after, tags={"SIMULATED": "yes"}),
    ]
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        report = gather(project, Wishes())
    assert (report.simulated, report.comparison.map.svg.count(">Simulated<")) == (
        "Partly simulated: 1 of the 2 images.",
        1,
    )
