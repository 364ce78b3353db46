import numpy as np
import pytest
import shapely

import scenes
import terrablink
from scenes import is_shadow, near
from terrablink import Error
from terrablink.project import UNCLAIMED, Filter


def ids(project, count):
    return [cue.id for cue in project.queue(count)]


def first_shadow(project):
    return next(cue for cue in project.queue(30) if is_shadow(cue))


def test_one_label_sinks_the_shadows_and_deletes_none(project):
    assert sum(map(is_shadow, project.queue(20))) >= 12
    waiting = len(project.queue())
    effect = project.label(first_shadow(project).id, "cloud shadow", interest="ignore")
    assert sum(map(is_shadow, project.queue(20))) <= 4
    assert all(any(near(cue, at) for cue in project.queue(6)) for at in scenes.RARE)
    assert len(project.queue()) == waiting - 1
    assert effect.moved_down >= 25
    assert "moved down" in str(effect)


def test_the_reasons_name_the_group_that_a_cue_is_like(project):
    project.label(first_shadow(project).id, "cloud shadow", "ignore")
    shadows = sorted(filter(is_shadow, project.queue()), key=lambda cue: -cue.score)[:20]
    assert sum("Like 1 cue in cloud shadow" in project.why(cue.id) for cue in shadows) > 12
    assert "Unlike anything seen so far" in project.why(next(c.id for c in project.queue() if near(c, (60, 60))))


def test_the_board_claims_shadows_and_leaves_the_rare_unclaimed(project):
    project.label(first_shadow(project).id, "cloud shadow", "ignore")
    row = project.board_row(project.groups()[0], 5)
    assert sum(is_shadow(project.cue(at)) for at in row.recommended) >= 4
    unclaimed = [project.cue(at) for at in project.listed(Filter(group=UNCLAIMED))]
    assert all(any(near(cue, at) for cue in unclaimed) for at in scenes.RARE)


def test_every_action_can_be_undone_and_redone_even_after_reopening(project):
    def state(of):
        return of.labels(), of.groups(), of.note_of(a), ids(of, None)

    a, b, c, d = ids(project, 4)
    actions = [
        lambda: project.label(a, "roofs", "important"),
        lambda: project.label([b, c], "shade", "ignore"),
        lambda: project.note(a, "blue"),
        lambda: project.set_aside(d),
        lambda: project.label(b, "roofs"),
        lambda: project.edit_group("shade", name="shadow", colour="#102030", interest="neutral"),
        lambda: project.unlabel(a),
        lambda: project.merge_groups("shadow", into="roofs"),
        lambda: project.delete_group("roofs"),
    ]
    states = [state(project)]
    for action in actions:
        action()
        states.append(state(project))
        assert states[-1] != states[-2]
    assert states[-2][0] == {b: "roofs", c: "roofs"}
    assert states[-1][:2] == ({}, [])
    with terrablink.open(project.path, analyst="ana") as reopened:
        for expected in states[-2::-1]:
            reopened.undo()
            assert state(reopened) == expected
        assert reopened.undo() is None
        for expected in states[1:]:
            reopened.redo()
            assert state(reopened) == expected


def test_interest_belongs_to_the_group_and_decides_what_is_a_finding(project):
    a, b, c = ids(project, 3)
    project.label(a, "Roofs", "important")
    project.label(b, "  roofs ")
    project.label(c, "shade", "ignore")
    assert [(group.name, group.interest) for group in project.groups()] == [("Roofs", "important"), ("shade", "ignore")]
    assert {cue.id for cue in project.findings()} == {a, b}


def test_an_old_name_can_be_used_again(project):
    a, b = ids(project, 2)
    project.label(a, "one")
    project.edit_group("one", name="two")
    project.label(b, "one")
    assert project.labels() == {a: "two", b: "one"}


def test_later_teaches_nothing(project):
    first, *rest = ids(project, None)
    project.set_aside(first)
    assert ids(project, None) == [*rest, first]


@pytest.mark.parametrize("arguments", [("nobody", "g"), (None, " "), (None, "g", "urgent"), (None, "g" * 999)])
def test_a_bad_label_changes_nothing(project, arguments):
    with pytest.raises(Error):
        project.label(arguments[0] or ids(project, 1)[0], *arguments[1:])
    assert (project.labels(), project.groups(), project.sittings()) == ({}, [], [])


def test_a_sitting_counts_looks_and_findings(project):
    a, b, c, d = ids(project, 4)
    project.label(a, "roofs", "important")
    project.label(b, "shade", "ignore")
    project.set_aside(c)
    project.label(d, "roofs")
    project.undo()
    (sitting,) = project.sittings()
    assert (sitting.analyst, sitting.looks, sitting.findings) == ("ana", 3, 1)
    assert project.yield_curve() == ([0, 1, 1], [0, 1, 2])


def test_filters_by_size_and_view(project):
    in_view = project.all_cues().take(project.all_cues().pixels[:, 0] < 100)
    listed = project.listed(Filter(least_area=5000, most_area=30_000, among=in_view))
    expected = [cue.id for cue in project.queue() if 5000 <= cue.area_m2 <= 30_000 and scenes.row_col(cue)[1] < 99.5]
    assert list(listed) == expected != []


def test_a_marked_change_becomes_a_cue_and_its_like_is_found(tmp_path):
    before, places = scenes.ground(400), [(50, 50), (200, 310), (330, 90)]
    after = before.copy()
    for row, col in places:
        after[:, row - 2 : row + 3, col - 2 : col + 3] += np.reshape([350, 0, -120, 0], (4, 1, 1))
    with terrablink.detect(scenes.save(tmp_path, before, scenes.later(after)), tmp_path / "p.blink") as project:
        project.store_mark(
            mark := project.site().searcher().mark(shapely.box(48, 48, 53, 53), 0, 1), "tarps", "important"
        )
        cue = project.cue(mark.id)
        assert (cue.origin, cue.area_px, project.findings()) == ("marked", 25, [cue])
        similar = [project.cue(one) for one in project.store_similar(project.site().searcher().similar(cue, 10))]
        assert all(any(near(other, at, 3) for other in similar) for at in places[1:])
        while project.undo():
            pass
        assert cue.id not in project.labels().keys() | set(ids(project, None))


def test_saved_groups_make_yesterdays_false_alarms_start_low(project, tmp_path):
    project.label([cue.id for cue in project.queue(20) if is_shadow(cue)][:2], "cloud shadow", "ignore")
    project.save_groups(tmp_path / "groups.json")
    elsewhere = [image[:, ::-1, ::-1] for image in scenes.shadowed_pair()]
    with terrablink.detect(scenes.save(tmp_path, *elsewhere), tmp_path / "other.blink") as other:
        before = sum(map(is_shadow, other.queue(20)))
        other.apply_groups(tmp_path / "groups.json")
        assert sum(map(is_shadow, other.queue(20))) <= before / 3
        assert (other.labels(), [group.name for group in other.groups()]) == ({}, ["cloud shadow"])
        other.undo()
        assert sum(map(is_shadow, other.queue(20))) >= before - 1
    with (
        terrablink.detect(scenes.save(tmp_path, *elsewhere), tmp_path / "red.blink", bands="red") as red,
        pytest.raises(Error, match="bands"),
    ):
        red.apply_groups(tmp_path / "groups.json")


@pytest.mark.parametrize("content", [b"\x80\x04\x95pickle", b"[]", b'{"kind": "terrablink-groups"}', b""])
def test_other_files_are_not_taken_for_saved_groups(project, tmp_path, content):
    (tmp_path / "g.json").write_bytes(content)
    with pytest.raises(Error, match=r"g\.json"):
        project.apply_groups(tmp_path / "g.json")
