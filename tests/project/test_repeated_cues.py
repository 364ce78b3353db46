"""A change on ground that neighbouring tiles share is one cue. The imagery is simulated."""

from collections import Counter

import pytest
import shapely

import terrablink
import tiles
from terrablink.project.storage import heads
from tiles import CLEARINGS, SHARED


def sites_showing(project, middle):
    """The site of each waiting or labelled cue that is of a clearing."""
    cues = [cue for cue in (*project.findings(), *project.queue()) if cue.area_m2 > tiles.CLEARING_M2 / 10]
    points = {site.name: shapely.Point(tiles.xy(project, site.name, middle)) for site in project.sites()}
    return sorted(cue.site for cue in cues if project.outline(cue.id).distance(points[cue.site]) < 60)


def label_at(project, site, middle):
    point = shapely.Point(tiles.xy(project, site, middle))
    cue = next(cue for cue in project.queue() if cue.site == site and project.outline(cue.id).distance(point) < 60)
    project.label(cue.id, "cleared")
    return cue.id


def test_each_clearing_is_one_cue_in_whichever_order_the_sites_came(tmp_path):
    images, queues = tiles.save_pair(tmp_path), []
    for first, second in (("west", "east"), ("east", "west")):
        terrablink.detect({first: images[first]}, tmp_path / f"{first}.blink").close()
        with terrablink.add(tmp_path / f"{first}.blink", {second: images[second]}) as project:
            assert [len(sites_showing(project, middle)) for middle in CLEARINGS] == [1, 1, 1]
            queues.append({(cue.site, cue.x, cue.y) for cue in project.queue()})
    assert queues[0] == queues[1]


@pytest.mark.parametrize(("middle", "whole_at"), [((60, 122), "east"), ((60, 78), "west")])
def test_the_cue_that_is_kept_is_not_cut_by_an_edge_or_by_nodata(tmp_path, middle, whole_at):
    with terrablink.detect(tiles.save_pair(tmp_path, clearings=[middle]), tmp_path / "p.blink") as project:
        assert sites_showing(project, middle) == [whole_at]


def test_a_labelled_cue_is_kept_though_it_is_cut(tmp_path):
    middle = (60, 122)
    images = tiles.save_pair(tmp_path, clearings=[middle])
    with terrablink.detect({"west": images["west"]}, tmp_path / "p.blink") as project:
        label_at(project, "west", middle)
    with terrablink.add(tmp_path / "p.blink", {"east": images["east"]}) as project:
        assert sites_showing(project, middle) == ["west"]


@pytest.mark.parametrize("east", [{"hidden": [SHARED]}, {"clearings": [tiles.EAST_ONLY]}])
def test_a_cue_with_no_twin_stays(tmp_path, east):
    with terrablink.detect(tiles.save_pair(tmp_path, east=east), tmp_path / "p.blink") as project:
        assert sites_showing(project, SHARED) == ["west"]


def test_changes_of_other_years_at_one_place_are_two_cues_on_ground_that_counts_once(tmp_path):
    images = tiles.save_pair(tmp_path, east={"days": ("2019-06-06", "2020-06-11")})
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        assert sites_showing(project, SHARED) == ["east", "west"]
        totals = tiles.teach(project).maps().totals("year")
    areas = [row.area_m2 / tiles.CLEARING_M2 for row in (*totals.rows, *totals.overall)]
    assert (areas, totals.repeats_ground) == (pytest.approx([2, 2, 3], abs=0.12), True)


def test_a_cue_comes_back_when_its_twin_is_not_detected_again(tmp_path):
    middle = (60, 122)
    terrablink.detect(tiles.save_pair(tmp_path, clearings=[middle]), tmp_path / "p.blink").close()
    elsewhere = tiles.save_tile(tmp_path / "moved", (0, 128), tiles.EAST_DAYS, [])
    with terrablink.detect({"east": elsewhere}, tmp_path / "p.blink") as project:
        assert sites_showing(project, middle) == ["west"]


def test_a_twin_that_comes_with_a_later_date_is_a_repeat(tmp_path):
    images = tiles.save_pair(tmp_path, east={"days": ("2023-01-01", *tiles.EAST_DAYS)})
    terrablink.detect({"west": images["west"], "east": images["east"][:2]}, tmp_path / "p.blink").close()
    with terrablink.add(tmp_path / "p.blink", {"east": images["east"][2:]}) as project:
        assert [len(sites_showing(project, middle)) for middle in CLEARINGS] == [1, 1, 1]


def test_labelling_the_kept_cue_puts_its_ground_in_the_total(tmp_path):
    middle = (60, 122)
    with terrablink.detect(tiles.save_pair(tmp_path, clearings=[middle]), tmp_path / "p.blink") as project:
        label_at(project, "east", middle)
        assert project.map("cleared").area_m2 == pytest.approx(tiles.CLEARING_M2, rel=0.15)


def count_cues_around(project, middle, radius_m):
    points = {site.name: shapely.Point(tiles.xy(project, site.name, middle)) for site in project.sites()}
    return Counter(
        cue.site for cue in project.queue() if points[cue.site].distance(shapely.Point(cue.x, cue.y)) < radius_m
    )


def test_faint_cues_on_shared_ground_come_from_one_site_unless_it_did_not_see_them(tmp_path):
    places = [(30, 100), (54, 100), (78, 100)]
    cases = {"clear": {}, "hidden": {"hidden": places}, "other years": {"days": ("2019-06-06", "2020-06-11")}}
    counts = {}
    for case, west in cases.items():
        with terrablink.detect(
            tiles.save_pair(tmp_path / case, west, clearings=[]), tmp_path / f"{case}.blink"
        ) as project:
            counts[case] = sum((count_cues_around(project, place, 110) for place in places), Counter())
    assert (counts["clear"].keys(), counts["hidden"].keys()) == ({"west"}, {"east"})
    assert counts["other years"].keys() == {"west", "east"}


def test_a_neighbour_with_no_cues_on_the_shared_ground_hides_no_change(tmp_path):
    images = tiles.save_pair(
        tmp_path, west={"hidden": [(row, col) for row in range(0, 140, 12) for col in range(36, 140, 12) if row >= 12]}
    )
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        assert sites_showing(project, SHARED) == ["east"]


def test_a_repeat_that_a_comparison_finds_is_in_the_whole_queue(tmp_path, monkeypatch):
    monkeypatch.setattr(heads, "PARAMS", heads.HeadParams(budget=0, min_depth=4, depth_per_reviewed=0))
    with terrablink.detect(tiles.save_pair(tmp_path), tmp_path / "p.blink") as project:
        found = set()
        for site in project.sites():
            before, after = (f"{one.when:%Y-%m-%d}" for one in site.survey.acquisitions)
            found |= {cue.id for cue in project.compare(before, after, site=site.name)}
        ids = [cue.id for cue in project.queue()]
        assert found <= set(ids)
        assert len(ids) == project.count_waiting()


@pytest.fixture
def labelled_twice(tmp_path):
    """Each tile was labelled in a project of its own, and the two were merged."""
    images = tiles.save_pair(tmp_path)
    with (
        terrablink.detect({"west": images["west"]}, tmp_path / "ours.blink", analyst="ann") as ours,
        terrablink.detect({"east": images["east"]}, tmp_path / "theirs.blink", analyst="ben") as theirs,
    ):
        ids = {"west": label_at(ours, "west", SHARED), "east": label_at(theirs, "east", SHARED)}
        ours.merge(theirs.path, new_sites=True)
        assert sites_showing(ours, SHARED) == ["east", "west"]
        yield ours, theirs, ids


@pytest.mark.parametrize(("dropped", "kept"), [("west", "east"), ("east", "west")])
def test_a_twin_that_loses_its_label_gives_way_and_comes_back_with_it(labelled_twice, dropped, kept):
    project, _, ids = labelled_twice
    project.unlabel(ids[dropped])
    assert sites_showing(project, SHARED) == [kept]
    project.undo()
    assert sites_showing(project, SHARED) == ["east", "west"]
    project.redo()
    assert sites_showing(project, SHARED) == [kept]
    project.unlabel(ids[kept])
    assert sites_showing(project, SHARED) == [kept]
    project.label(ids[dropped], "cleared")
    assert sites_showing(project, SHARED) == [dropped]


def test_a_merged_undo_leaves_one_cue(labelled_twice):
    ours, theirs, _ = labelled_twice
    theirs.undo()
    ours.merge(theirs.path)
    assert sites_showing(ours, SHARED) == ["west"]
