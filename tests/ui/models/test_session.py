import terrablink
from terrablink.project import Filter


def test_a_label_moves_on_and_undo_returns_to_the_cue(session):
    session.step(1)
    first, waiting = session.selected, session.count
    session.label([first], "Roofs")
    assert (session.count, session.selected) == (waiting - 1, session.id_at(0))
    assert session.project.standing(first).group.name == "Roofs"
    session.undo()
    assert (session.count, session.selected, session.project.labels()) == (waiting, first, {})


def test_cues_that_were_passed_over_stay_above_the_next(session):
    passed = session.upcoming(2)
    for _ in range(3):
        session.step(1)
    session.label([session.selected], "Ignore", "ignore")
    assert ([session.id_at(0), session.id_at(1)], session.position) == (passed, 2)


def test_stepping_stops_at_both_ends(session):
    assert (session.step(1), session.step(-1), session.position) == (True, False, 0)
    session.select(session.id_at(session.count - 1))
    assert (session.step(1), session.position) == (False, session.count - 1)


def test_a_filter_drops_the_selected_cues_that_it_hides(session):
    kept, hidden = session.upcoming(2)
    session.pick([kept, hidden])
    session.set_filter(ids=(kept,))
    assert session.chosen == [kept]


def test_a_search_that_finds_nothing_leaves_the_queue_listed(session):
    waiting = session.count
    session.list_found([], "similar places")
    assert (session.filter, session.count) == (Filter(), waiting)


def test_strongest_first_lists_by_score(session):
    session.set_order("score")
    scores = [session.project.cue(one).score for one in session.listed]
    assert scores == sorted(scores, reverse=True)


def test_a_refused_edit_is_reported_and_not_announced(session):
    failures, announcements = [], []
    session.failed.connect(failures.append)
    session.announced.connect(announcements.append)
    assert not session.act(lambda project: project.delete_group("Absent"), "Deleted")
    assert ("Absent" in failures[0], announcements) == (True, [])


def test_a_colleagues_label_is_read_without_moving_the_selection(session):
    theirs, ours = session.upcoming(2)
    session.select(ours)
    with terrablink.open(session.project.path, analyst="ben") as other:
        other.label([theirs], "Roofs")
    session.poll()
    assert (session.selected, session.position, session.listed.position(theirs)) == (ours, 1, None)


def test_a_group_keeps_its_number_when_an_earlier_one_is_deleted(session):
    for cue_id, group in zip(session.upcoming(2), ("Roofs", "Roads"), strict=True):
        session.label([cue_id], group)
    session.act(lambda project: project.delete_group("Roofs"))
    assert {number: group.name for number, group in session.keys.groups.items()} == {2: "Roads"}
