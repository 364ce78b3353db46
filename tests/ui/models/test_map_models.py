import pytest

import scenes
from terrablink.errors import Error
from terrablink.ui.map.accuracy_check import AccuracyAssessment
from terrablink.ui.map.area_totals import AreaTotals
from terrablink.ui.map.teaching import ActiveGroup

CHANGE = next(iter(scenes.RARE))


def teach(session, group):
    assert session.teach(lambda project: project.teach(*scenes.xy(CHANGE), group))


def test_the_active_group_is_only_a_name_until_it_is_taught(session):
    active = ActiveGroup(session)
    active.choose("Roofs")
    assert (active.name, active.group) == ("Roofs", None)
    teach(session, "Roofs")
    session.label(session.upcoming(1), "Newer")
    assert active.group.name == "Roofs"


def test_an_ignored_group_cannot_be_the_active_one(session):
    session.label(session.upcoming(1), "Shadows", "ignore")
    with pytest.raises(Error, match="has no map"):
        ActiveGroup(session).choose("Shadows")


def test_areas_are_counted_only_while_something_shows_them(viewport, session, qtbot):
    totals = AreaTotals(viewport)
    teach(session, "Roofs")
    assert (totals.busy, totals.areas) == (False, {})
    totals.watch(True)
    qtbot.waitUntil(lambda: totals.counted, timeout=60_000)
    (row,) = session.project.maps().totals("group").rows
    assert totals.areas["Roofs"].px == row.area_px > 0


def test_the_assessment_follows_the_answers(session, qtbot):
    assessment = AccuracyAssessment(session, ActiveGroup(session))
    assessment.watch(True)
    teach(session, "Roofs")
    assert assessment.spots == []
    session.teach(lambda project: project.sample("Roofs", 1))
    spot = assessment.waiting[0]
    session.teach(lambda project: project.verify(spot.id, True))
    qtbot.waitUntil(lambda: assessment.settled, timeout=60_000)
    assert (assessment.checked, spot.id in [one.id for one in assessment.waiting]) == (1, False)
