"""A report of several simulated sites is checked against ground that was forced into its group."""

import re
import shutil
import subprocess
from datetime import date
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st

import regions
import terrablink
from terrablink import Error
from terrablink.export import export
from terrablink.export.report import Wishes, sections
from terrablink.export.report.content import gather
from terrablink.export.report.locator import Pin, draw_locator
from terrablink.imagery.footprints import cut_at_antimeridian
from terrablink.project import Days, Site

DAYS = {"mexico": ("2021-06-01", "2022-06-01"), "zambia": regions.DAYS, "norway": regions.DAYS}


def square(site, at, side):
    return shapely.MultiPoint([regions.xy(site, np.add(at, step - 0.5)) for step in (-side / 2, side / 2)]).envelope


@pytest.fixture(scope="module")
def detected(tmp_path_factory):
    """Mexico has a finding and 1 ha mapped, and Zambia two and 2.44 ha. Norway has none, and 0.64 ha mapped."""
    folder = tmp_path_factory.mktemp("region")
    images = {
        name: regions.save_site(folder / name, place, regions.CLEARINGS[name], DAYS[name], seed=len(place["crs"]))
        for name, place in regions.PLACES.items()
    }
    with terrablink.detect(images, folder / "region.blink") as project:
        for site, at in [("mexico", 0), ("zambia", 0), ("zambia", 1)]:
            project.label(regions.find_clearing(project, site, at).id, "cleared")
        for site, sides in {"mexico": [10], "zambia": [10, 12], "norway": [8]}.items():
            project.force(square(site, (64, 64), 128), None, site=site)
            for at, side in zip(regions.CLEARINGS[site], sides, strict=True):
                project.force(square(site, at, side), "cleared", site=site)
    return folder / "region.blink"


@pytest.fixture
def region(detected, tmp_path):
    with terrablink.open(shutil.copytree(detected, tmp_path / "region.blink")) as project:
        yield project


def tabulate(report):
    overview = report.overview
    return {row.name: row.remark or dict(zip(overview.headings, row.cells, strict=True)) for row in overview.rows}


def test_the_whole_is_the_sum_of_the_sites_and_each_with_findings_has_a_section(region, tmp_path):
    report = gather(region, Wishes())
    assert (report.figures[0].area, report.chart) == ("4.08 ha", None)
    assert report.subtitle == "3 sites · 1 June 2021 to 8 June 2024 · 6 images"
    assert [(name, row["Findings"], row["cleared"]) for name, row in tabulate(report).items()] == [
        ("zambia", "2", "2.44 ha, 2 objects"),
        ("mexico", "1", "1.00 ha, 1 object"),
        ("norway", "–", "0.641 ha, 1 object"),
    ]
    assert (report.overview.lead, report.comparison.site) == ("3 findings, at 2 of the 3 sites.", "zambia")
    assert "automatic analysis only" in report.overview.about_table
    zambia, mexico = report.sections
    assert sorted(row.area for row in zambia.rows[:2]) == ["part of no. 3", "part of no. 4"]  # the forced squares
    assert [row.note for row in zambia.rows[2:]] == ["Drawn by an analyst"] * 2
    assert (mexico.subtitle[:26], mexico.totals[0].area, len(mexico.cards)) == (
        "1 June 2021 to 1 June 2022",
        "1.00 ha",
        1,
    )
    assert [thumbnail.title for thumbnail in report.overview.thumbnails] == ["3. norway"]
    export(region, tmp_path / "out.html")
    page = (tmp_path / "out.html").read_text("utf-8")
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'href="(?!data:)#?([^"]+)"', page)) <= set(ids)
    assert region.maps().digest in page


def test_a_site_with_only_ignored_labels_was_looked_at(region):
    region.label(regions.find_clearing(region, "norway").id, "snow", "ignore")
    report = gather(region, Wishes())
    assert tabulate(report)["norway"]["Findings"] == "0"
    assert [key.name for key in report.overview.locator.legend] == ["Findings", "Reviewed, with no findings"]


def test_one_interval_is_given_for_the_whole_and_none_for_a_part(region):
    for spot in region.sample("cleared", 60):
        truth = shapely.union_all([square(spot.site, at, regions.SIDE) for at in regions.CLEARINGS[spot.site]])
        region.verify(spot.id, truth.contains(shapely.Point(spot.x, spot.y)))
    while ids := region.estimate("cleared").to_confirm:
        region.verify(ids[0], next(spot.verdict for spot in region.sampled("cleared") if spot.id == ids[0]))
    (whole,) = gather(region, Wishes()).figures
    low, high = map(float, re.fullmatch(r"95% interval: ([\d.]+) to ([\d.]+) ha", whole.interval).groups())
    assert np.array([low, high]) * 1e4 == pytest.approx(region.estimate("cleared").interval_m2, rel=0.006)
    (part,) = gather(region, Wishes(sites=("mexico",))).figures
    assert (part.area, part.kind, part.interval) == ("1.00 ha", "mapped", "")
    assert ("other sites" in part.remarks[1], part.remarks[0][:10]) == (True, "At 3 sites")


def test_a_period_that_a_site_has_no_image_of_is_not_taken_for_no_change(region):
    report = gather(region, Wishes(period=Days(date(2024, 1, 1))))
    assert (report.figures[0].area, tabulate(report)["mexico"]) == ("3.08 ha", "No image in the period")
    assert report.headlines[-1].detail == "67% of the study area"
    assert [section.name for section in report.sections] == ["zambia"]
    assert "mexico" in report.exclusions[0]
    with pytest.raises(Error, match="No site has an image"):
        gather(region, Wishes(period=Days(date(2030, 1, 1))))


def test_a_report_of_one_chosen_site_is_like_that_of_a_project_of_one(region, tmp_path):
    export(region, tmp_path / "one.html", wishes=Wishes("Mexico", sites=("mexico",)))
    report = gather(region, Wishes(sites=("mexico",)))
    assert (report.title, report.overview, report.subtitle[:20]) == ("Mexico", None, "mexico · 1 June 2021")
    assert "zambia" not in (tmp_path / "one.html").read_text("utf-8")
    assert gather(region, Wishes()).title == "Observed change at 3 sites: cleared, 2021 to 2024"
    assert gather(region, Wishes(sites=("mexico", "norway"))).subtitle.startswith("2 of 3 sites")


def test_of_very_many_sites_the_first_are_pictured(region, tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "_ALLOWANCES", {})
    monkeypatch.setattr(sections, "MAX_PICTURED_SITES", 1)
    first, second = gather(region, Wishes()).sections
    assert (len(first.rows), len(first.cards), len(second.rows), second.cards, second.map) == (4, 1, 2, [], None)
    for name in ("out.html", "out.pdf"):
        assert export(region, tmp_path / name)[0].stat().st_size < 600_000


def test_new_dates_at_one_site_lead_the_report(region, tmp_path):
    again = regions.save_site(tmp_path / "new", regions.PLACES["norway"], [(90, 40), (30, 90)], ("x", "2025-06-01"))
    region.close()
    with terrablink.add(region.path, {"norway": again[1:]}) as project:
        report = gather(project, Wishes(news=True))
        elsewhere = gather(project, Wishes(news=True, sites=("mexico",)))
    assert report.news.lead.startswith("New imagery of norway: 1 June 2025. It shows")
    assert (report.comparison.site, "After: 1 June 2025" in report.comparison.map.svg) == ("norway", True)
    assert {card.row.group.split(":")[0] for card in report.news.cards} == {"norway"}
    assert elsewhere.news.cards == []
    assert [bar.part for bar in report.chart.bars] == ["2022", "2024", "2025"]


def test_a_limit_on_cues_and_a_borrowed_crs_are_each_said_once_with_their_sites(tmp_path, monkeypatch):
    images = {name: regions.save_site(tmp_path / name, regions.PLACES[name], [(30, 95)]) for name in DAYS}
    with rasterio.open(images["zambia"][1], "r+") as file:
        file.crs = rasterio.CRS()
    monkeypatch.setattr(Site, "has_met_cue_limit", lambda site: site.name != "zambia")
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        limits = gather(project, Wishes()).limits
    (capped,) = (limit for limit in limits if "left out the weakest" in limit)
    (borrowed,) = (limit for limit in limits if "coordinate system" in limit)
    assert [(name in capped, name in borrowed) for name in DAYS] == [(True, False), (False, True), (True, False)]


def test_sites_that_failed_lack_imagery_or_have_no_crs_are_all_named(tmp_path):
    names = ["#panic() <script>", "gone", "plain", "broken"]
    places = [regions.PLACES["mexico"], regions.PLACES["zambia"], {}, regions.PLACES["norway"]]
    images = {
        name: regions.save_site(tmp_path / str(at), place, [(30, 95)], seed=at)
        for at, (name, place) in enumerate(zip(names, places, strict=True))
    }
    images["broken"][1].write_bytes(images["broken"][1].read_bytes()[:20_000])
    with pytest.raises(Error, match="broken"):
        terrablink.detect(images, tmp_path / "p.blink")
    with terrablink.open(tmp_path / "p.blink") as project:
        project.label([next(cue.id for cue in project.queue() if cue.site == name) for name in names[:3]], "cleared")
    shutil.rmtree(tmp_path / "1")
    with terrablink.open(tmp_path / "p.blink") as project:
        report = gather(project, Wishes())
        for name in ("out.html", "out.pdf"):
            export(project, tmp_path / name)
    table = tabulate(report)
    assert [table[name]["cleared"].split(",")[0].split()[-1] for name in names[:3]] == ["ha", "imagery", "px"]
    assert table["broken"] == "Not covered by this report"
    unread, unsearched = report.exclusions
    assert ("leave out gone," in unread, "not cover broken" in unsearched) == (True, True)
    assert any("without the examples" in limit for limit in report.limits)
    assert "plain" in report.overview.unplaced
    assert {one.name: (len(one.totals), len(one.cards)) for one in report.sections} == {
        names[0]: (1, 1),
        "gone": (0, 1),
        "plain": (1, 1),
    }
    assert "<script>" not in (tmp_path / "out.html").read_text("utf-8")
    if shutil.which("pdftotext"):
        assert names[0] in subprocess.check_output(["pdftotext", tmp_path / "out.pdf", "-"], encoding="utf-8")


def test_a_finding_on_shared_ground_counts_once(tmp_path):
    place = regions.PLACES["mexico"]
    moved = place | {"transform": place["transform"] @ Affine.translation(64, 0)}
    images = {
        "west": regions.save_site(tmp_path / "west", place, [(30, 95)]),
        "east": regions.save_site(tmp_path / "east", moved, [(30, 31)], seed=1),
    }
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        project.label(
            next(
                cue.id
                for cue in project.queue()
                if square("mexico", (30, 95), 22).contains(shapely.Point(cue.x, cue.y))
            ),
            "cleared",
        )
        for site in images:
            project.force(square("mexico", (64, 96), 200), None, site=site)
            project.force(square("mexico", (30, 95), 10), "cleared", site=site)
        report = gather(project, Wishes())
    assert (report.figures[0].area, report.sections[0].rows[0].area) == ("1.00 ha", "part of no. 2")
    assert sorted(row["cleared"] for row in tabulate(report).values()) == ["0 ha", "1.00 ha, 1 object"]
    assert "counted at one of them" in report.overview.about_table


# The locator map


def draw(places, side=0.1):
    pins = []
    for number, (lon, lat) in enumerate(places, 1):
        ring = [
            ((lon + east + 180) % 360 - 180, lat + north)
            for east, north in shapely.box(-side, -side, side, side).exterior.coords
        ]
        pins.append(Pin(number, f"s{number}", "#ffffff", cut_at_antimeridian(shapely.Polygon(ring)), (lon, lat), ""))
    locator = draw_locator(pins)
    svg = ElementTree.fromstring(locator.svg)
    points = [(float(circle.get("cx")), float(circle.get("cy"))) for circle in svg.iterfind(".//{*}circle")]
    return locator, svg, np.array(points[::-1])


def test_sites_either_side_of_the_antimeridian_lie_side_by_side():
    locator, svg, (west, middle, east) = draw([(179.5, -17), (-179.95, -17), (-179.4, -17)])
    assert (middle[0], middle[0] - west[0]) == pytest.approx((700, east[0] - middle[0]), abs=0.5)
    assert east[0] - west[0] > 700
    assert not locator.has_coasts
    assert "180°" in [text.text for text in svg.iterfind(".//{*}text")]


def test_a_site_inland_is_drawn_on_land_and_one_at_sea_is_not():
    _, svg, (alice_springs, pacific, kansas) = draw([(133.9, -23.7), (-150, 0), (-98, 38)])
    rings = re.findall("M([^Z]+)Z", svg.find("{*}path").get("d"))
    land = [shapely.Polygon(np.array([point.split(",") for point in ring.split()], float)) for ring in rings]
    on_land = [shapely.contains_xy(land, *point).any() for point in (alice_springs, pacific, kansas)]
    assert (on_land, alice_springs[0] < pacific[0] < kansas[0]) == ([True, False, True], True)


@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.floats(-180, 180), st.floats(-89, 89)), min_size=1, max_size=6))
def test_every_site_is_on_the_map(places):
    _, svg, points = draw(places)
    frame = svg.find("{*}rect")
    assert ((points >= 0) & (points <= (float(frame.get("width")), float(frame.get("height"))))).all()


def test_of_a_thousand_sites_no_two_numbers_overlap():
    locator, svg, points = draw(np.random.default_rng(0).uniform((-70, -15), (-50, 0), (1000, 2)))
    labels = [link[0] for link in svg.iterfind(".//{*}a") if link[0].tag.endswith("text")]
    assert (len(points), len(labels) + locator.unlabelled, len(labels) > 40) == (1000, 1000, True)
    x, y, half = np.transpose([(float(one.get("x")), float(one.get("y")), 6 * len(one.text)) for one in labels])
    x += half * [{"start": 1, "middle": 0, "end": -1}[one.get("text-anchor")] for one in labels]
    boxes = shapely.box(x - half, y - 16, x + half, y)
    assert shapely.union_all(boxes).area == pytest.approx(shapely.area(boxes).sum())
