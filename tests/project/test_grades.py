"""Regrading objects changes their groups, and loses none."""

import shutil

import pytest
from affine import Affine

import scenes
import terrablink
import villages
from villages import BUILT, LOTS, object_on


def regrade(project):
    for lot, group in zip(BUILT[9:], ["shed", "barn", "shed"], strict=False):
        project.label(object_on(project, lot).id, group)


def test_roofs_of_doubtful_grade_are_still_proposed_whole_and_under_their_ids(village):
    ids = {one.id for one in village.objects()}
    regrade(village)
    found = village.objects()
    assert {one.id for one in found} == ids
    for lot in BUILT:
        (roof,) = [one.outline for one in found if one.outline.intersects(scenes.polygon(*lot))]
        assert roof.intersection(scenes.polygon(*lot)).area > 0.8 * roof.union(scenes.polygon(*lot)).area
    rows = village.maps().totals().rows
    assert [row.count for row in rows] == [sum(one.group == row.group for one in found) for row in rows]
    assert sum(row.area_px for row in rows) == pytest.approx(140 * len(BUILT), rel=0.03)


def test_groups_are_a_family_only_while_a_regraded_object_links_them(village):
    village.label(scenes.cue_on(village, (BUILT[5][0] + 5, BUILT[5][1] + 7)).id, "tent")
    village.label(object_on(village, BUILT[1], "roof").id, "junk", "ignore")
    assert village.maps().at().training.families == ()
    village.label(object_on(village, BUILT[0], "roof").id, "shed")
    assert village.maps().at().training.families == ((1, 3),)
    village.undo()
    assert village.maps().at().training.families == ()


def test_a_colleague_gets_the_same_grades(village, taught_village, tmp_path):
    with terrablink.open(shutil.copytree(taught_village, tmp_path / "ben.blink"), analyst="ben") as ben:
        ben.objects()
        regrade(village)
        village.confirm([one.id for one in village.objects("shed")])
        ben.merge(village.path)
        assert ben.maps().digest == village.maps().digest
        assert ben.objects() == village.objects()


def test_a_site_that_others_teach_keeps_its_roofs_too(tmp_path):
    images = scenes.ground(), scenes.later(villages.build(scenes.ground()))
    far = scenes.UTM | {"transform": scenes.UTM["transform"] @ Affine.translation(5000, 0)}
    sites = {
        "west": scenes.save(tmp_path / "west", *images),
        "east": scenes.save(tmp_path / "east", *images, place=far),
    }
    with terrablink.detect(sites, tmp_path / "p.blink") as project:
        for lot in [*BUILT[:3], *LOTS[1:8:3]]:
            project.teach(*villages.middle(lot), "roof" if lot in BUILT else None, site="west")
        regrade(project)
        assert len(project.objects(site="east")) == len(BUILT)
