"""What is taught on ground that two simulated tiles share holds at both."""

import shutil

import pytest
import shapely

import scenes
import terrablink
import tiles
from tiles import CLEARING_M2, SHARED, WEST_ONLY

SITES = ("west", "east")


def detect(folder, **options):
    return terrablink.detect(tiles.save_pair(folder, **options), folder / "p.blink")


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    with detect(tmp_path_factory.mktemp("tiles")) as project:
        return tiles.teach(project).path


@pytest.fixture
def pair(taught, tmp_path):
    with terrablink.open(shutil.copytree(taught, tmp_path / "pair.blink")) as project:
        yield project


def group_at(project, site, pixel=SHARED):
    maps = project.maps().at(site)
    col, row = maps.survey.grid.to_pixel(*tiles.xy(project, site, pixel))
    number = maps.class_map.read_pixel(int(row), int(col)).group.max()
    return maps.groups[number - 1].name if number else None


def count_clearings(project, site=None):
    return project.map("cleared", site=site).area_m2 / CLEARING_M2


def teach_shared(project, site, group):
    project.teach(*tiles.xy(project, site, SHARED), group, site=site)


def find_shared_cue(project):
    points = {site: shapely.Point(tiles.xy(project, site, SHARED)) for site in SITES}
    return next(cue for cue in project.queue() if project.outline(cue.id).contains(points[cue.site]))


@pytest.mark.parametrize("site", SITES)
def test_a_no_at_either_site_takes_the_patch_out_of_the_total_until_it_is_undone(pair, site):
    digests = [pair.maps().sites.digest_at(one) for one in SITES]
    pair.teach_stroke([tiles.xy(pair, site, (60 + step, 100 + step)) for step in (-7, 7)], None, site=site)
    assert [group_at(pair, one) for one in SITES] == [None, None]
    assert count_clearings(pair) == pytest.approx(2, abs=0.2)
    pair.undo()
    assert count_clearings(pair) == pytest.approx(3, abs=0.12)
    assert [pair.maps().sites.digest_at(one) for one in SITES] == digests


@pytest.mark.parametrize(("first", "second"), [SITES, SITES[::-1]])
def test_the_later_spot_holds_at_both_sites(pair, first, second):
    teach_shared(pair, first, None)
    teach_shared(pair, second, "built")
    assert [group_at(pair, site) for site in SITES] == ["built", "built"]
    teach_shared(pair, first, None)
    assert [group_at(pair, site) for site in SITES] == [None, None]


def test_an_ignored_cue_takes_its_hidden_twin_out_of_the_total(pair):
    pair.label(find_shared_cue(pair).id, "harvest", interest="ignore")
    assert [group_at(pair, site) for site in SITES] == [None, None]
    assert count_clearings(pair) == pytest.approx(2, abs=0.2)


def test_a_no_says_nothing_of_a_neighbours_other_years(tmp_path):
    with tiles.teach(detect(tmp_path, east={"days": ("2019-06-06", "2020-06-11")})) as project:
        teach_shared(project, "west", None)
        assert [group_at(project, site) for site in SITES] == [None, "cleared"]


@pytest.mark.parametrize("by_label", [False, True])
def test_a_change_that_the_neighbours_images_do_not_show_is_not_mapped_there(tmp_path, by_label):
    with tiles.teach(detect(tmp_path, east={"clearings": [tiles.EAST_ONLY]})) as project:
        if by_label:
            project.label(find_shared_cue(project).id, "cleared")
        else:
            teach_shared(project, "west", "cleared")
        assert [group_at(project, site) for site in SITES] == ["cleared", None]
        assert count_clearings(project, "east") == pytest.approx(1, abs=0.12)


def test_a_no_in_one_series_finds_the_same_change_among_the_others_dates(tmp_path):
    days = {"west": ("2023-06-04", "2023-09-01", "2024-06-08"), "east": ("2023-06-06", "2024-06-11")}
    with tiles.teach(detect(tmp_path, **{site: {"days": days[site]} for site in SITES})) as project:
        assert group_at(project, "east") == "cleared"
        teach_shared(project, "west", None)
        assert [group_at(project, site) for site in SITES] == [None, None]


def test_only_spots_on_shared_ground_are_borrowed_and_copies_agree(pair, taught, tmp_path):
    pair.teach(*tiles.xy(pair, "west", WEST_ONLY), "cleared", site="west")
    teach_shared(pair, "west", None)
    assert [spot.is_borrowed for spot in pair.maps().at("east").training.spots] == [False, False, True]
    with terrablink.open(shutil.copytree(taught, tmp_path / "copy.blink"), analyst="ben") as copy:
        copy.merge(pair.path)
        assert copy.maps().digest == pair.maps().digest
        assert count_clearings(copy) == count_clearings(pair)


def test_adding_a_neighbour_names_the_site_whose_total_it_may_move(tmp_path):
    images = tiles.save_pair(tmp_path)
    with terrablink.detect({"west": images["west"]}, tmp_path / "p.blink") as project:
        teach_shared(project, "west", "cleared")
    done = scenes.command("add", tmp_path / "p.blink", "--site", "east", *images["east"])
    assert "Earlier totals may have moved at other sites: west." in done.stdout


def test_a_no_holds_between_undated_tiles(tmp_path):
    with tiles.teach(detect(tmp_path, days=("before", "after"))) as project:
        assert group_at(project, "east") == "cleared"
        teach_shared(project, "west", None)
        assert [group_at(project, site) for site in SITES] == [None, None]


def test_an_ignored_cue_holds_on_the_part_of_it_that_a_neighbour_has(tmp_path):
    across_the_edge = (60, 130)
    with tiles.teach(detect(tmp_path, clearings=[WEST_ONLY, across_the_edge, tiles.EAST_ONLY])) as project:
        assert count_clearings(project, "west") > 1.25
        point = shapely.Point(tiles.xy(project, "east", across_the_edge))
        cue = next(cue for cue in project.queue() if cue.site == "east" and project.outline(cue.id).contains(point))
        project.label(cue.id, "harvest", interest="ignore")
        assert count_clearings(project, "west") == pytest.approx(1, abs=0.12)
