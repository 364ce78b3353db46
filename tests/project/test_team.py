"""Several analysts' work: groups' colours through merges, events in words, and how far they agree."""

from contextlib import ExitStack

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

import regions
import scenes
import terrablink
from terrablink import Error
from villages import BUILT, object_on


@pytest.fixture
def open_copy(copy_of):
    with ExitStack() as stack:
        yield lambda analyst: stack.enter_context(terrablink.open(copy_of(f"{analyst}.blink"), analyst=analyst))


def colours(project):
    return {group.name: group.colour for group in project.groups()}


def make_groups(project, *names):
    for name in names:
        project.label(project.queue(1)[0].id, name)


def are_distinct(project):
    return len(set(colours(project).values())) == len(project.groups())


# Colours


@pytest.mark.parametrize("order", [1, -1])
def test_a_merge_leaves_each_copy_its_colours_and_gives_no_two_groups_one(open_copy, order):
    ana, ben = open_copy("ana"), open_copy("ben")
    make_groups(ana, "roofs", "roads")
    make_groups(ben, "roads", "ponds", "pits")
    for own, other in [(ana, ben), (ben, ana)][::order]:
        before = colours(own)
        own.merge(other.path)
        assert before.items() <= colours(own).items()
        assert are_distinct(own)
    assert colours(ana)["pits"] == colours(ben)["pits"]
    assert ana.merge(ben.path) == ben.merge(ana.path) == 0


def test_what_an_analyst_chose_holds_over_a_later_group_of_that_name(open_copy):
    ana, ben = open_copy("ana"), open_copy("ben")
    make_groups(ana, "roofs")
    first = colours(ana)["roofs"]
    ana.edit_group("roofs", name="houses", colour="#123456")
    make_groups(ben, "ponds", "roofs")
    ben.merge(ana.path)
    ana.merge(ben.path)
    assert colours(ana)["houses"] == colours(ben)["houses"] == "#123456"
    with pytest.raises(Error, match="cannot be undone"):
        ana.undo()
    ana.undo()
    assert colours(ana)["roofs"] == first
    assert are_distinct(ana)


def test_groups_share_a_colour_only_where_an_analyst_chose_that(open_copy):
    ana, ben = open_copy("ana"), open_copy("ben")
    make_groups(ana, "roofs")
    make_groups(ben, "ponds", "pools", "pits")
    ben.edit_group("pools", colour=colours(ben)["ponds"])
    ana.merge(ben.path)
    merged = colours(ana)
    assert merged["pools"] == merged["ponds"] != merged["roofs"]


def test_a_group_that_was_renamed_to_a_colleagues_keeps_its_colour(open_copy):
    ana, ben = open_copy("ana"), open_copy("ben")
    make_groups(ben, "ponds", "sheds")
    ben.edit_group("sheds", name="roofs")
    make_groups(ana, "roofs")
    before = colours(ana)
    ana.merge(ben.path)
    assert before.items() <= colours(ana).items()
    assert are_distinct(ana)


def test_a_new_group_under_the_old_name_of_a_renamed_one_gets_another_colour(open_copy):
    own, other = open_copy("own"), open_copy("other")
    make_groups(own, "roofs")
    other.merge(own.path)
    other.edit_group("roofs", name="sheds")
    make_groups(other, "roofs")
    own.merge(other.path)
    assert (sorted(colours(own)), are_distinct(own)) == (["roofs", "sheds"], True)


def test_an_undone_group_that_a_colleague_has_used_comes_back_in_its_own_colour(open_copy):
    ana, ben = open_copy("ana"), open_copy("ben")
    make_groups(ana, "Roofs")
    ben.merge(ana.path)
    make_groups(ben, "Roofs")
    ana.undo()
    make_groups(ana, "Ponds")
    ana.merge(ben.path)
    assert colours(ana)["Roofs"] == colours(ben)["Roofs"] != colours(ana)["Ponds"]


def test_saved_groups_keep_the_colours_that_are_free(open_copy, tmp_path):
    ana, ben = open_copy("ana"), open_copy("ben")
    make_groups(ana, "roofs")
    make_groups(ben, "ponds", "pits")
    ben.save_groups(tmp_path / "groups.json")
    ana.apply_groups(tmp_path / "groups.json")
    assert are_distinct(ana)
    assert (colours(ana)["roofs"], colours(ana)["pits"]) == (colours(ben)["ponds"], colours(ben)["pits"])


def test_groups_stay_distinct_past_the_palette_and_when_two_are_merged(project):
    make_groups(project, *(f"kind {number}" for number in range(14)))
    before = colours(project)
    project.merge_groups("kind 0", "kind 1")
    make_groups(project, "new")
    assert before.pop("kind 0") not in colours(project).values()
    assert before.items() <= colours(project).items()
    assert are_distinct(project)


# Events in words


def test_every_step_and_its_undo_and_redo_say_what_they_were_about(village):
    one, two = (object_on(village, lot).id for lot in BUILT[:2])
    cue = village.queue(1)[0].id
    steps = {
        "Labelled 1 cue as Shade": lambda: village.label(cue, "Shade"),
        "Relabelled 1 cue from Shade to Pond": lambda: village.label(cue, "Pond"),
        "Noted on 1 cue: wet": lambda: village.note(cue, "wet"),
        "Changed the colour of Pond": lambda: village.edit_group("Pond", colour="#102030"),
        "Set the interest of Pond as ignore": lambda: village.edit_group("Pond", interest="ignore"),
        "Began counting the objects of Shade": lambda: village.edit_group("Shade", counted=True),
        "Unlabelled 1 cue of Pond": lambda: village.unlabel(cue),
        "Set 1 cue aside": lambda: village.set_aside(cue),
        "Renamed Shade to Shadow": lambda: village.edit_group("Shade", name="Shadow"),
        "Merged Pond into Shadow": lambda: village.merge_groups("Pond", "Shadow"),
        "Deleted the group Shadow": lambda: village.delete_group("Shadow"),
        "Confirmed 2 objects as roof": lambda: village.confirm([one, two]),
        "Changed the outline of 1 object": lambda: village.reshape(one, village.outline(one).buffer(10)),
        "Deleted 1 object": lambda: village.remove([two]),
        "Taught a spot as no group": lambda: village.teach(*scenes.xy((5, 5)), None),
    }

    def last_line():
        return village.describe(village.sittings()[-1].events[-1])

    for words, step in steps.items():
        step()
        assert last_line() == words
        village.undo()
        assert last_line() == f"Undid: {words[0].lower()}{words[1:]}"
        village.redo()
        assert last_line() == f"Redid: {words[0].lower()}{words[1:]}"


# Agreement


def label_all(project, ids, answers):
    for answer in set(answers) - {None}:
        project.label([one for one, given in zip(ids, answers, strict=True) if given == answer], str(answer))


def test_kappa_is_scikit_learns_and_settling_leaves_it(open_copy):
    ana, ben, rng = open_copy("ana"), open_copy("ben"), np.random.default_rng(0)
    ids = [cue.id for cue in ana.queue(40)]
    hers = rng.choice(list("abc"), 40, p=[0.6, 0.3, 0.1]).tolist()
    his = np.where(rng.random(40) < 0.7, hers, rng.choice(list("abd"), 40)).tolist()
    ana.label(ids[0], "a slip that she mends")
    label_all(ana, ids[:36], hers[:36])
    label_all(ben, ids, his)
    assert ana.agreement() is None
    ana.merge(ben.path)
    agreement = ana.agreement()
    agreed = sum(one == other for one, other in zip(hers[:36], his, strict=False))
    assert (agreement.count, agreement.agreed) == (36, agreed)
    assert agreement.coefficient == pytest.approx(cohen_kappa_score(hers[:36], his[:36]))
    assert str(agreement).startswith(f"ana and ben agree on {agreed} of 36 cues judged independently")

    label_all(ana, ids[36:], his[36:])  # she has seen his
    for disagreement in ana.disagreements():
        ana.decide(disagreement, disagreement.opinions[0][1])
    assert ana.describe(ana.sittings()[0].events[-1]).startswith("Settled 1 cue as ")
    ben.merge(ana.path)
    assert ana.agreement() == ben.agreement() == agreement


def test_alpha_is_that_of_krippendorffs_worked_example(open_copy):
    """Four observers and twelve units, from "Computing Krippendorff's Alpha-Reliability" (2011)."""
    observers = {
        "a": [1, 2, 3, 3, 2, 1, 4, 1, 2, None, None, None],
        "b": [1, 2, 3, 3, 2, 2, 4, 1, 2, 5, None, 3],
        "c": [None, 3, 3, 3, 2, 3, 4, 2, 2, 5, 1, None],
        "d": [1, 2, 3, 3, 2, 4, 4, 1, 2, 5, 1, None],
    }
    lead = open_copy("lead")
    ids = [cue.id for cue in lead.queue(12)]
    for analyst, answers in observers.items():
        label_all(copy := open_copy(analyst), ids, answers)
        lead.merge(copy.path)
    agreement = lead.agreement()
    assert (agreement.method, agreement.count, agreement.agreed) == ("Krippendorff's alpha", 11, 8)
    assert agreement.coefficient == pytest.approx(0.743, abs=5e-4)
    first_pair = agreement.by_pair()[0]
    assert first_pair.coefficient == pytest.approx(cohen_kappa_score(observers["a"][:9], observers["b"][:9]))
    assert (agreement.by_answer()["4"].agreed, agreement.by_answer()["4"].count) == (1, 2)


def test_one_group_has_no_kappa_and_shared_examples_are_no_agreement(open_copy, tmp_path):
    ana, ben, cal = map(open_copy, ("ana", "ben", "cal"))
    make_groups(cal, "ponds")
    cal.save_groups(tmp_path / "groups.json")
    cue_id = ana.queue(5)[-1].id
    for project in (ana, ben):
        project.apply_groups(tmp_path / "groups.json")
        project.label(cue_id, "roofs")
    ana.merge(ben.path)
    assert (ana.agreement().count, ana.agreement().coefficient) == (1, None)
    with pytest.raises(Error, match="Choose from"):
        ana.agreement("colour")


# The audit


def test_the_audit_spans_sites_and_marks_nothing_in_a_group_too_small_to_judge(countries):
    clearings = [regions.find_clearing(countries, site).id for site in regions.PLACES]
    countries.label(clearings[0], "Cleared")
    assert [(one.cue_id, one.looks_like) for one in countries.audit()] == [(clearings[0], None)]
    countries.label(clearings, "Cleared")
    countries.label(countries.queue()[-1].id, "Other")
    assert {one.cue_id for one in countries.audit("Cleared")} == set(clearings)
    assert [one.looks_like for one in countries.audit("Other")] == [None]
    with pytest.raises(Error, match="no group"):
        countries.audit("Burnt")


def test_in_the_only_group_the_least_typical_comes_first(project):
    rare = scenes.cue_on(project, next(iter(scenes.RARE))).id
    project.label([rare, *(cue.id for cue in project.queue(20) if scenes.is_shadow(cue))], "Shade")
    first = project.audit("Shade")[0]
    assert (first.cue_id, first.looks_like) == (rare, None)
