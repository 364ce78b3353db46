"""A project holds one site: other imagery and other sites' labels stay out, and one change is one finding."""

import shutil

import numpy as np
import pytest
import shapely
from affine import Affine

import scenes
import terrablink
from terrablink import Error

ELSEWHERE = {"crs": "EPSG:32633", "transform": Affine(10, 0, 500_000, 0, -10, 5_000_000)}
NEXT_DOOR = {**scenes.UTM, "transform": scenes.UTM["transform"] @ Affine.translation(180, 0)}


def plain_pair(folder, before, after):
    return [scenes.write(folder / name, image, place={}) for name, image in (("a.tif", before), ("b.tif", after))]


def reviewed(images, path, group="roof", **options):
    with terrablink.detect(images, path, **options) as project:
        project.label(project.queue(1)[0].id, group, "important")
        return state(project)


def state(project):
    return project.labels(), project.queue(), [project.chips(one) for one in project.labels()]


def other_ground():
    return [image[:, ::-1, ::-1] for image in scenes.pair(200)]


OTHER_SITES = {
    "another continent": lambda folder: scenes.save(folder, *scenes.pair(200), place=ELSEWHERE),
    "the next tile": lambda folder: scenes.save(folder, *scenes.pair(200), place=NEXT_DOOR),
    "the same file names": lambda folder: plain_pair(folder, *other_ground()),
    "one image of the two": lambda folder: plain_pair(folder, scenes.ground(200), other_ground()[1]),
    "other file names": lambda folder: scenes.save(folder, *other_ground(), place={}),
}


@pytest.mark.parametrize("site", OTHER_SITES)
def test_another_site_is_refused_by_detect_and_by_merge(tmp_path, site):
    placed = site in ("another continent", "the next tile")
    own = (scenes.save if placed else plain_pair)(tmp_path / "own", *scenes.pair(200))
    before, other = reviewed(own, tmp_path / "p.blink"), OTHER_SITES[site](tmp_path / "other")
    with pytest.raises(Error, match="another place"):
        terrablink.detect(other, tmp_path / "p.blink")
    reviewed(other, tmp_path / "other.blink", "theirs")
    with terrablink.open(tmp_path / "p.blink") as project:
        with pytest.raises(Error, match="another place"):
            project.merge(tmp_path / "other.blink")
        assert state(project) == before


def test_another_site_saved_over_the_projects_own_files_is_refused(tmp_path):
    reviewed(plain_pair(tmp_path, *scenes.pair(200)), tmp_path / "p.blink")
    with pytest.raises(Error, match="another place"):
        terrablink.detect(plain_pair(tmp_path, *other_ground()), tmp_path / "p.blink")


@pytest.mark.parametrize("again", [{}, {"method": "cva"}, {"bands": "4"}])
def test_the_same_site_without_georeferencing_is_accepted_from_anywhere(tmp_path, again):
    before, after = scenes.pair(200)
    images = plain_pair(tmp_path / "own", before, scenes.shifted(after, 9, -8).clip(1))
    labels, *_ = reviewed(images, tmp_path / "p.blink", **again)
    copies = sorted(shutil.copytree(tmp_path / "own", tmp_path / "copy").iterdir())
    reviewed(copies, tmp_path / "theirs.blink", method="hacd")
    with terrablink.detect(copies, tmp_path / "p.blink") as project:
        assert project.labels() == labels
        assert project.merge(tmp_path / "theirs.blink") == 1


def test_a_project_with_no_labels_may_become_another_site(tmp_path):
    terrablink.detect(scenes.save(tmp_path / "a", *scenes.pair(100)), tmp_path / "p.blink").close()
    with terrablink.detect(OTHER_SITES["another continent"](tmp_path / "b"), tmp_path / "p.blink") as project:
        assert project.crs == ELSEWHERE["crs"]


@pytest.fixture
def two_detections(tmp_path):
    """Each analyst has labelled the one roof, which their methods gave different ids."""
    images = scenes.save(tmp_path, *scenes.pair(200, side=11))
    with (
        terrablink.detect(images, tmp_path / "ana.blink", analyst="ana") as ana,
        terrablink.detect(images, tmp_path / "ben.blink", analyst="ben", method="cva") as ben,
    ):
        for project in (ana, ben):
            project.label(project.queue(1)[0].id, "roof", "important")
            project.note(project.findings()[0].id, f"seen by {project.analyst}")
        assert ana.labels() != ben.labels()
        yield ana, ben


def test_two_detections_of_one_change_merge_into_one_finding_either_way(two_detections):
    ana, ben = two_detections
    (anas,), (bens,) = ana.labels(), ben.labels()
    ana.merge(ben.path)
    ben.merge(ana.path)
    assert (ana.labels(), ben.labels()) == ({anas: "roof"}, {bens: "roof"})
    assert ana.note_of(bens) == ben.note_of(anas) == "seen by ana\nseen by ben"
    assert ana.merge(ben.path) == 0
    ben.label(bens, "shed")
    ana.merge(ben.path)
    assert (ana.labels(), ana.disagreements()) == ({anas: "shed"}, [])


def test_a_merged_finding_stays_one_in_a_third_project_and_after_detecting_again(two_detections, tmp_path):
    ana, ben = two_detections
    ana.merge(ben.path)
    images = sorted(tmp_path.glob("*.tif"))
    with terrablink.detect(images, tmp_path / "cem.blink", method="cva") as cem:
        cem.merge(ana.path)
        cem.merge(ben.path)
        (finding,) = cem.findings()
        assert cem.note_of(finding.id) == "seen by ana\nseen by ben"
    with terrablink.detect(images, ana.path, method="cva") as again:
        assert len(again.findings()) == 1
        assert not [cue for cue in again.queue() if scenes.near(cue, within=5)]


def test_two_marks_of_one_change_that_disagree_are_one_question(project, copy_of):
    with terrablink.open(copy_of("theirs.blink"), analyst="ben") as ben:
        for one, margin, group in ((project, 0, "pond"), (ben, 1, "shade")):
            one.store_mark(
                one.site().searcher().mark(shapely.box(*np.array([110, 110, 120, 120]) + margin), 0, 1), group
            )
    project.merge(ben.path)
    (question,) = project.disagreements()
    assert (len(project.labels()), question.opinions) == (1, [("ana", "pond"), ("ben", "shade")])
