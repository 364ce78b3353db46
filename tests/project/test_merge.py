import pytest

import scenes
import terrablink
from terrablink import Error


@pytest.fixture
def colleague(copy_of):
    with terrablink.open(copy_of("theirs.blink"), analyst="ben") as opened:
        yield opened


def test_merging_is_a_union_in_either_order_and_twice_changes_nothing(project, colleague):
    a, b, c = (cue.id for cue in project.queue(3))
    project.label(a, "Roofs", "important")
    colleague.label([b, c], "roofs", "important")
    project.note(a, "one view")
    colleague.note(a, "another")
    assert project.merge(colleague.path) == 2
    assert project.merge(colleague.path) == 0
    colleague.merge(project.path)
    assert project.labels() == colleague.labels()
    assert (project.labels().keys(), len(project.groups())) == ({a, b, c}, 1)
    assert project.queue(30) == colleague.queue(30)
    assert project.note_of(a) == "one view\nanother"
    assert not project.disagreements()


def test_a_disagreement_stands_until_it_is_decided(project, colleague):
    a, b = (cue.id for cue in project.queue(2))
    project.label([a, b], "roofs", "important")
    colleague.label(a, "shade", "ignore")
    colleague.label(b, "roofs", "ignore")
    project.merge(colleague.path)
    label, interest = project.disagreements()
    assert (label.subject, label.opinions) == (a, [("ana", "roofs"), ("ben", "shade")])
    assert (interest.subject, [cue.id for cue in project.findings()]) == ("roofs", [b])
    project.decide(label, "roofs")
    project.decide(interest, "important")
    colleague.merge(project.path)
    assert not colleague.disagreements()
    assert colleague.labels() == {a: "roofs", b: "roofs"}


def test_deleting_a_group_does_not_take_a_colleagues_unseen_label(project, colleague):
    a, b = (cue.id for cue in project.queue(2))
    project.label(a, "roofs")
    colleague.merge(project.path)
    colleague.label(b, "roofs")
    project.delete_group("roofs")
    project.merge(colleague.path)
    assert project.labels() == {b: "roofs"}


def test_labels_from_another_detection_of_the_place_are_kept(project, shadowed, tmp_path):
    with terrablink.detect(shadowed.parent.glob("*.tif"), tmp_path / "cva.blink", method="cva") as other:
        other.label([cue.id for cue in other.queue(15)], "seen")
        project.merge(other.path)
        assert project.labels() == other.labels()


def test_another_place_is_refused(project, tmp_path):
    far = {**scenes.UTM, "crs": "EPSG:32633"}
    terrablink.detect(scenes.save(tmp_path, *scenes.pair(100), place=far), tmp_path / "far.blink").close()
    with pytest.raises(Error, match="another place"):
        project.merge(tmp_path / "far.blink")
