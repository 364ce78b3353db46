"""Objects beside the queue: what they leave alone, how they are listed, and that every step equals a fresh start."""

import dataclasses
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import regions
import scenes
import terrablink
import villages
from terrablink.change.cue_evidence import DatedOutline
from terrablink.errors import Error
from terrablink.project import ANY_GROUP, Filter
from terrablink.project.log import cue_labels
from terrablink.project.storage import heads

PROPOSED = Filter(proposed_as=ANY_GROUP)


def describe_queue(project):
    cues = project.all_cues()
    return {
        "queue": [(cue.id, cue.score) for cue in project.queue()],
        "listed": list(project.listed()),
        "groups": project.group_positions(cues).tolist(),
        "space": project.grouping_space().tolist(),
        "counts": (project.count_waiting(), project.count_unlisted(), project.progress()),
    }


def draw(project, lot, group, interest=None):
    top, left, bottom, right = lot
    cue = project.site().searcher().mark(shapely.box(left, top, right, bottom), 0, 1)
    project.store_mark(cue, group, interest)
    return cue.id


@pytest.fixture
def clearings(countries, monkeypatch):
    """Three sites whose heads are shallow, and whose maps propose four clearings."""
    monkeypatch.setattr(heads, "PARAMS", heads.HeadParams(budget=0, min_depth=8))
    for site, middles in regions.CLEARINGS.items():
        countries.teach(*regions.xy(site, middles[0]), "clearing", site=site)
        countries.teach(*regions.xy(site, regions.UNCHANGED), None, site=site)
    with terrablink.open(countries.path) as project:
        yield project


@pytest.mark.parametrize("fixture", ["village", "clearings"])
def test_listing_objects_leaves_the_queue_as_it_was(fixture, request):
    project = request.getfixturevalue(fixture)
    project.label(project.queue()[-1].id, "noise", "ignore")
    before, revision = describe_queue(project), project.revision
    assert {one.id for one in project.objects()} == set(project.listed(PROPOSED)) != set()
    assert (describe_queue(project), project.revision) == (before, revision)
    with terrablink.open(project.path) as again:
        assert describe_queue(again) == before


def test_proposals_wait_under_their_group_until_they_are_judged(village):
    village.objects()
    first, second, third, *others = village.listed(PROPOSED)
    assert village.standing(first) == (village.find_group("roof"), False, False, True)
    village.set_aside(first)
    village.label(second, "shed")
    village.remove(third)
    assert list(village.listed(PROPOSED)) == [*others, first]
    assert village.count_proposals() == {village.site().name: len(others) + 1}
    assert not village.listed(Filter(proposed_as="shed")) and not {first, third} & set(village.listed())

    village.merge_groups("roof", "shed")
    assert list(village.listed(Filter(proposed_as="shed"))) == [*others, first]
    assert village.standing(first).group.name == "shed"
    village.delete_group("shed")
    assert not village.listed(PROPOSED) and not village.standing(first).shown
    assert not any(village.count_proposals().values())


def test_the_proposals_of_later_sites_are_listed_as_those_of_earlier_ones_are_judged(clearings, monkeypatch):
    monkeypatch.setattr(heads, "PARAMS", dataclasses.replace(heads.PARAMS, proposals=1))
    found = {one.id for one in clearings.objects()}
    assert clearings.count_proposals() == {site: len(own) for site, own in regions.CLEARINGS.items()}
    assert set(clearings.listed(Filter(proposed_as=ANY_GROUP, site="norway")).sites) == {"norway"}
    for site in clearings.sites():
        listed = clearings.listed(PROPOSED)
        assert set(listed.sites) == {site.name}
        clearings.confirm(listed)
    assert set(clearings.labels()) == found


def test_another_window_sees_proposals_come_and_go(village):
    with terrablink.open(village.path) as other:
        assert not other.listed(PROPOSED)
        gone = villages.object_on(village, villages.BUILT[5]).id
        assert other.refresh() and gone in list(other.listed(PROPOSED))
        village.force(scenes.polygon(*np.add(villages.BUILT[5], (-4, -4, 4, 4))), None)
        left = {one.id for one in village.objects()}
        assert other.refresh() and set(other.listed(PROPOSED)) == left and not other.has_cue(gone)


def test_a_removed_cue_is_listed_and_counted_nowhere(clearings):
    queue = [cue.id for cue in clearings.queue()]
    beyond_the_heads = next(one for one in queue if one not in list(clearings.listed()))
    clearings.remove([queue[0], beyond_the_heads])
    assert {cue.id for cue in clearings.queue()} == set(queue) - {queue[0], beyond_the_heads}
    assert clearings.count_waiting() == sum(site.cues for site in clearings.progress().values()) == len(queue) - 2


def test_a_rejected_outline_silences_its_kind(project):
    def count_shadows():
        return sum(map(scenes.is_shadow, project.queue(10)))

    before = count_shadows()
    for row, col in scenes.SHADOWS[7:9]:
        draw(project, (row - 6, col - 6, row + 6, col + 6), "shadow", "ignore")
    assert before >= 5 and count_shadows() <= before - 3


def test_a_cue_on_a_confirmed_object_waits_at_the_end_for_as_long_as_it_lies_there(village):
    best = village.queue(1)[0]
    roof = next(one for one in village.objects() if one.outline.contains(shapely.Point(best.x, best.y)))

    def is_at_the_end():
        return best.id in [cue.id for cue in village.queue()[-3:]]

    village.confirm(roof.id)
    assert is_at_the_end() and "confirmed already" in " ".join(village.why(best.id))
    assert best.id not in list(village.confident("roof"))
    village.reshape(roof.id, scenes.polygon(2, 2, 8, 8))
    assert not is_at_the_end()
    village.undo()
    assert is_at_the_end()
    village.undo()
    assert village.queue(1)[0] == best


def test_imported_features_lead_the_queue_by_how_much_they_changed(village, tmp_path):
    lots = villages.LOTS[:6]
    scenes.write_zones(tmp_path / "lots.gpkg", lots, {"lot": list(range(len(lots)))})
    cues = list(village.listed())
    ids = village.import_features(tmp_path / "lots.gpkg")
    by_change = sorted(ids, key=lambda one: -village.cue(one).score)
    assert list(village.listed()) == [*by_change, *cues] and set(by_change[:2]) == {ids[0], ids[3]}
    village.label(by_change[0], "noise", "ignore")
    village.set_aside(by_change[1])
    queue = [cue.id for cue in village.queue()]
    assert (queue[:4], queue[-1]) == (by_change[2:], by_change[1])


def test_a_filter_by_area_follows_reshaping(village):
    cue_id, large = draw(village, (2, 2, 6, 6), "roof"), Filter(labelled=True, least_area=5000)
    assert not village.listed(large)
    village.reshape(cue_id, scenes.polygon(100, 2, 110, 12))
    assert list(village.listed(large)) == [cue_id]
    assert village.listed(large).pixels[0] == pytest.approx((7, 105), abs=5)
    village.undo()
    assert not village.listed(large)


def test_the_queue_learns_from_the_latest_objects_and_from_a_sample_of_each_group(village):
    squares = [shapely.box(col, row, col + 3, row + 3) for row in range(0, 210, 5) for col in range(0, 210, 5)]
    cues = village.site().searcher().measure([DatedOutline(one, 0, 1) for one in squares], "marked")
    journal, ids = village._journal, [cue.id for cue in cues]
    journal.store.add_cues(cues)
    village.label(ids[:3], "rare")
    village.label(ids[3:], "common")
    teachers = [journal.table.ids[row] for row in journal.cue_labels.teachers]
    assert len(ids) > 1700 and len(teachers) < 400
    assert (teachers[:3], teachers[-128:]) == (ids[:3], ids[-128:])


def test_objects_need_no_cues_beside_them(tmp_path):
    with terrablink.detect(scenes.save(tmp_path, scenes.ground(64), scenes.ground(64)), tmp_path / "p.blink") as same:
        cue_id = draw(same, (10, 10, 20, 20), "roof")
        assert same.standing(cue_id).labelled and same.why(cue_id)
        same.unlabel(cue_id)
        assert [cue.id for cue in same.queue()] == [cue_id]


# Each step against a fresh start


def cut_in_two(project, cue_id):
    left, bottom, right, top = project.outline(cue_id).bounds
    project.split(cue_id, shapely.LineString([(left - 1, bottom - 1), (right + 1, top + 1)]))


ACTIONS = {
    "confirm": lambda project, one: project.label(one, "roof"),
    "regrade": lambda project, one: project.label(one, "shed", "important"),
    "reject": lambda project, one: project.label(one, "noise", "ignore"),
    "confirm all": lambda project, _: project.confirm(project.listed(PROPOSED)),
    "unlabel": lambda project, one: project.unlabel(one),
    "set aside": lambda project, one: project.set_aside(one),
    "remove": lambda project, one: project.remove(one),
    "reshape": lambda project, one: project.reshape(one, project.outline(one).buffer(25, 1)),
    "split": cut_in_two,
    "merge": lambda project, _: project.merge_groups("roof", "shed"),
    "delete": lambda project, _: project.delete_group("shed"),
    "undo": lambda project, _: project.undo(),
    "undo twice": lambda project, _: (project.undo(), project.undo()),
    "redo": lambda project, _: project.redo(),
}


def describe_state(project):
    project.refresh()
    cues = project.all_cues(proposals=True)
    labelled = project.listed(Filter(labelled=True))
    priority = project._queue.update_order().priority[project.listed().rows_in(project._journal.table)]
    exact = {
        "cues": {one: (project.cue(one), project.standing(one)[1:]) for one in cues},
        "labelled": [(one, project.standing(one).group) for one in labelled],
        "places": (labelled.areas_px.tolist(), labelled.pixels.tolist()),
        "proposed": [(one, project.standing(one).group) for one in project.listed(PROPOSED)],
        "counts": (project.count_waiting(), project.count_proposals(), project.groups()),
        "maps": project.maps().digest,
        "held back": {one for one in project.listed() if project._queue.update_order().held_back[project._row(one)]},
    }
    return exact, dict(zip(project.listed(), priority.tolist(), strict=True))


@pytest.fixture(scope="module")
def listed_village(taught_village, tmp_path_factory):
    """Its path, and the ids of some of its objects and cues."""
    with terrablink.open(shutil.copytree(taught_village, tmp_path_factory.mktemp("listed") / "p.blink")) as project:
        return project.path, [one.id for one in project.objects()[:3]] + [cue.id for cue in project.queue(2)]


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from(list(ACTIONS)), st.integers(0, 4), st.booleans()), min_size=6, max_size=12))
def test_after_any_steps_of_two_analysts_the_state_is_that_of_a_fresh_start(listed_village, steps):
    source, ids = listed_village
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(cue_labels, "PARAMS", cue_labels.TeacherParams(latest=2, per_group=2))
        path = shutil.copytree(source, Path(folder, "p.blink"))
        with terrablink.open(path, analyst="ana") as ana, terrablink.open(path, analyst="ben") as ben:
            for name, at, by_ana in steps:
                with suppress(Error):
                    ACTIONS[name](ana if by_ana else ben, ids[at])
                ana.queue(1)
                ana.maps()
            with terrablink.open(path) as fresh:
                exact, priorities = describe_state(fresh)
            for project in (ana, ben):
                assert describe_state(project) == (exact, pytest.approx(priorities, abs=1e-3))
