"""Objects through teaching, detection and merging, and their exact place in the map."""

import shutil

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.features import geometry_mask

import scenes
import terrablink
import villages
from terrablink.imagery.grid import Box
from villages import BUILT, LOTS, object_on

WHOLE = Box(0, 0, 256, 256)


def mask_group(project, group):
    maps = project.maps().at()
    return (maps.read(0, WHOLE).group == maps.get_number(group)).any(axis=0)


def mask_shape(shape):
    return geometry_mask([shape], WHOLE.shape, scenes.UTM["transform"], invert=True)


def mask_near(lot):
    return mask_shape(scenes.polygon(*lot).buffer(60))


def draw(project, lot, group):
    top, left, bottom, right = lot
    project.store_mark(mark := project.site().searcher().mark(shapely.box(left, top, right, bottom), 0, 1), group)
    return mark.id


def notched(lot):
    top, left, bottom, right = lot
    return scenes.polygon(*lot) - scenes.polygon(top + 3.3, left + 4.7, bottom, right)


@pytest.fixture
def colleague(taught_village, tmp_path):
    with terrablink.open(shutil.copytree(taught_village, tmp_path / "ben.blink"), analyst="ben") as opened:
        yield opened


def test_listing_objects_changes_neither_the_queue_nor_the_log(village):
    queue, events = village.queue(), village.sittings()[0].events
    assert len(village.objects("roof")) == len(BUILT)
    assert (village.queue(), village.sittings()[0].events) == (queue, events)


def test_ids_last_through_teaching_reopening_and_detecting_again(village):
    ids = {lot: object_on(village, lot).id for lot in BUILT[-2:]}
    village.teach(*villages.middle(BUILT[5]), "roof")
    village.teach(*villages.middle(LOTS[20]), None)
    images = sorted(village.site().survey.files())
    with terrablink.detect(images, village.path, method="cva") as again:
        again.label(ids[BUILT[-1]], "shed")
        assert {lot: object_on(again, lot).id for lot in ids} == ids


def test_a_regraded_object_is_in_its_new_group_alone_even_where_it_was_taught(village):
    taught = object_on(village, BUILT[0])
    village.label(taught.id, "shed")
    near = mask_near(BUILT[0])
    assert np.array_equal(mask_group(village, "shed") & near, mask_shape(taught.outline))
    assert not (mask_group(village, "roof") & near).any()


def test_what_is_cut_from_an_outline_leaves_the_map_until_that_is_undone(village):
    roof, whole = object_on(village, BUILT[7]), mask_group(village, "roof") & mask_near(BUILT[7])
    village.reshape(roof.id, notched(BUILT[7]))
    assert np.array_equal(mask_group(village, "roof") & mask_near(BUILT[7]), mask_shape(notched(BUILT[7])))
    assert village.cue(roof.id).area_m2 == pytest.approx(notched(BUILT[7]).area, rel=0.002)
    village.undo()
    assert np.array_equal(mask_group(village, "roof") & mask_near(BUILT[7]), whole)


@pytest.mark.parametrize("rejects", [True, False])
def test_a_rejected_or_deleted_object_is_off_the_map_until_it_is_taught_again(village, rejects):
    roof = object_on(village, BUILT[1])
    village.label(roof.id, "not roofs", "ignore") if rejects else village.remove(roof.id)
    assert not (mask_group(village, "roof") & mask_near(BUILT[1])).any()
    assert roof.id not in [one.id for one in village.objects()]
    village.teach(*scenes.xy((BUILT[1][0] + 4, BUILT[1][1] + 6)), "roof")
    assert (mask_group(village, "roof") & mask_near(BUILT[1])).sum() > 20


def test_of_a_forced_polygon_and_a_drawn_object_the_later_holds(village):
    around = scenes.polygon(*LOTS[1]).buffer(50)
    village.force(around, None)
    draw(village, LOTS[1], "shed")
    assert np.array_equal(mask_group(village, "shed") & mask_near(LOTS[1]), mask_shape(scenes.polygon(*LOTS[1])))
    village.force(around, None)
    assert not (mask_group(village, "shed") & mask_near(LOTS[1])).any()


def test_graded_footprints_are_their_group_until_a_spot_is_taught(village, tmp_path):
    file = scenes.write_zones(tmp_path / "lots.gpkg", BUILT, {"name": list(map(str, BUILT))})
    village.delete_group("roof")
    village.label(village.import_features(file)[:4], "built")
    footprints = mask_shape(shapely.union_all([scenes.polygon(*lot) for lot in BUILT[:4]]))
    assert np.array_equal(mask_group(village, "built"), footprints)
    village.teach(*villages.middle(BUILT[5]), "built")
    assert mask_group(village, "built")[mask_near(BUILT[-1])].sum() > 100


STEPS = st.tuples(st.sampled_from(["roof", "shed", "ignored", "reshape", "remove", "undo", "redo"]), st.integers(0, 3))


@settings(max_examples=8)
@given(st.lists(STEPS, min_size=3, max_size=10))
def test_the_map_after_any_edits_is_that_of_the_reopened_project(taught_village, tmp_path_factory, steps):
    path = shutil.copytree(taught_village, tmp_path_factory.mktemp("edits") / "village.blink")
    with terrablink.open(path, analyst="ben") as project:
        ids = [object_on(project, lot).id for lot in BUILT[3:7]]
        for step, at in steps:
            if step in ("undo", "redo"):
                getattr(project, step)()
            elif step == "reshape":
                project.reshape(ids[at], notched(BUILT[3 + at]))
            elif step == "remove":
                project.remove(ids[at])
            else:
                project.label(ids[at], step, "ignore" if step == "ignored" else None)
            followed = project.maps().at()
        with terrablink.open(path) as reopened:
            fresh = reopened.maps().at()
            assert (followed.digest, followed.training.cues.all) == (fresh.digest, fresh.training.cues.all)
            assert np.array_equal(followed.read(0, WHOLE).group, fresh.read(0, WHOLE).group)


# Merging


def test_an_edited_outline_is_kept_exactly_through_a_merge_and_a_new_detection(village, colleague):
    colleague.reshape(object_on(colleague, BUILT[7]).id, notched(BUILT[7]))
    village.objects()
    village.merge(colleague.path)
    with terrablink.detect(sorted(village.site().survey.files()), village.path, method="cva") as again:
        (roof,) = [one for one in again.objects() if one.confirmed]
        assert roof.outline.equals_exact(notched(BUILT[7]), 0)
        assert (roof.edited, len(again.objects())) == (True, len(BUILT))


def test_a_merged_verdict_brings_the_outline_that_was_judged(village, colleague):
    roof = object_on(village, BUILT[7])
    assert object_on(colleague, BUILT[7]).id == roof.id
    top, _, bottom, right = BUILT[7]
    colleague.force(scenes.polygon(top - 2, right - 3, bottom + 2, right + 3), None)
    judged = object_on(colleague, BUILT[7])
    colleague.confirm(judged.id)
    village.merge(colleague.path)
    assert (judged.id, judged.area_px < roof.area_px) == (roof.id, True)
    assert village.outline(roof.id) == judged.outline


def test_a_drawn_outline_holds_over_a_confirmed_one_in_both_copies(village, colleague):
    top, left, bottom, right = BUILT[7]
    village.confirm(object_on(village, BUILT[7]).id)
    drawn = colleague.outline(draw(colleague, (top - 1, left, bottom, right + 1), "roof"))
    village.maps()
    village.merge(colleague.path)
    colleague.merge(village.path)
    for project in (village, colleague):
        (finding,) = project.findings()
        assert project.outline(finding.id).equals(drawn)
        assert np.array_equal(mask_group(project, "roof") & mask_near(BUILT[7]), mask_shape(drawn))


def test_two_edits_of_one_outline_are_a_disagreement(village, colleague):
    shapes = {"ana": notched(BUILT[7]), "ben": scenes.polygon(*BUILT[7]).buffer(5, join_style="mitre")}
    for project in (village, colleague):
        project.reshape(object_on(project, BUILT[7]).id, shapes[project.analyst])
    village.merge(colleague.path)
    (question,) = village.disagreements()
    assert (question.field, village.outline(question.subject)) == ("outline", shapes["ben"])
    village.decide(question, dict(question.opinions)["ana"])
    assert (village.disagreements(), village.outline(question.subject)) == ([], shapes["ana"])


def test_a_proposal_that_comes_back_has_its_id_and_its_note(village):
    roof = object_on(village, BUILT[5])
    village.note(roof.id, "ask the owner")
    village.teach(*villages.middle(BUILT[5]), None)
    assert roof.id not in [one.id for one in village.objects()]
    village.undo()
    assert object_on(village, BUILT[5]) == roof
    assert (village.note_of(roof.id), village.count_proposals()) == ("ask the owner", {roof.site: len(BUILT)})


def test_a_reshaped_object_keeps_its_outline_when_it_is_unlabelled(village):
    roof = object_on(village, BUILT[5])
    village.reshape(roof.id, notched(BUILT[5]))
    village.unlabel(roof.id)
    (proposed,) = [one for one in village.objects() if one.id == roof.id]
    assert (proposed.confirmed, proposed.outline) == (False, notched(BUILT[5]))
    assert proposed.area_px == pytest.approx(notched(BUILT[5]).area / 100)


def test_a_forced_object_ends_at_the_edge_of_the_imagery(village):
    village.force(scenes.polygon(-50, -50, 15, 15), "yard")
    assert [one.area_px for one in village.objects("yard")] == [15 * 15]
    village.force(scenes.polygon(0, 0, 15, 15), None)
    assert village.objects("yard") == []


def test_history_calls_an_object_an_object(village):
    village.label(object_on(village, BUILT[7]).id, "shed")
    assert village.describe(village.undo()) == "Labelled 1 object as shed"


def test_a_proposal_that_a_worker_has_dropped_can_be_shown_until_the_next_refresh(village):
    roof = object_on(village, BUILT[5])
    village.standing(roof.id)
    village.teach(*villages.middle(BUILT[5]), None)
    assert roof.id not in [one.id for one in village.object_finder()()]
    assert village.outline(roof.id).area == pytest.approx(roof.outline.area)
    assert village.outline(roof.id).contains(roof.outline.centroid)
    assert [cue.id for cue in village.stored_cues([roof.id])] == [roof.id]


def test_an_object_that_is_partly_forced_away_is_what_is_left_of_it(village):
    top, left, bottom, right = BUILT[7]
    village.reshape(object_on(village, BUILT[7]).id, scenes.polygon(*BUILT[7]))
    village.force(scenes.polygon(top - 5, right - 4, bottom + 5, right + 5), None)
    roof = object_on(village, BUILT[7])
    assert roof.outline.symmetric_difference(scenes.polygon(top, left, bottom, right - 4)).area < 1
    assert roof.area_px == pytest.approx((mask_group(village, "roof") & mask_near(BUILT[7])).sum())
