"""The board's audit of a group's labels."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

import scenes
import terrablink
from terrablink.ui.review import group_audit


@pytest.fixture
def slip(analyst, copy_of):
    """The window has shadows and other cues in two groups. It gives the one shadow that Ben put among the others."""
    with terrablink.open(copy_of("site.blink"), analyst="ana") as project:
        cues = project.queue()
        wrong, *shadows = (cue.id for cue in cues[:20] if scenes.is_shadow(cue))
        project.label(shadows, "Shade", "ignore")
        project.label([cue.id for cue in cues if not scenes.is_shadow(cue)][:100], "Other")
        project.analyst = "ben"
        project.label(wrong, "Other")
        project.label(next(cue.id for cue in project.queue() if not scenes.is_shadow(cue)), "Other")
    analyst.open(project.path)
    return wrong


def audit_other(analyst):
    board = analyst.context.review.board
    analyst.press("B")
    analyst.until(lambda: not board.visibleRegion().isEmpty())
    analyst.click(next(hit for hit in board.hit_areas(2) if hit.kind == "audit").place.center().toTuple(), board)
    analyst.until(lambda: board.audit.grid.locate(1).left() > 0)
    return board.audit


def click_cell(analyst, audit, at, modifier=Qt.KeyboardModifier.NoModifier):
    analyst.click(audit.grid.locate(at).center().toTuple(), audit.grid.viewport(), modifier)


def list_ids(audit):
    return [member.cue_id for member in audit.members]


def test_a_slip_comes_first_and_is_mended_in_one_step(analyst, slip):
    project, audit = analyst.session.project, audit_other(analyst)
    ids = list_ids(audit)
    assert set(ids) == {one for one, group in project.labels().items() if group == "Other"}
    assert (ids[0], audit.members[0].analyst, analyst.session.selected) == (slip, "ben", slip)
    assert audit.summary.text() == f"{len(ids)} labels · 1 looks out of place"
    assert audit.take_advice.text() == "Move to Shade"
    audit.take_advice.click()
    assert (project.labels()[slip], list_ids(audit), audit.summary.text()) == (
        "Shade",
        ids[1:],
        f"{len(ids) - 1} labels",
    )
    analyst.press("Ctrl+Z")
    assert list_ids(audit) == ids


def test_keys_go_through_the_audit_and_not_the_queue(analyst, slip):
    session, audit = analyst.session, audit_other(analyst)
    ids = list_ids(audit)
    analyst.press("1")
    assert (session.project.labels()[slip], session.selected) == ("Shade", ids[1])
    analyst.press("U", "Down")
    assert session.selected == ids[2]
    click_cell(analyst, audit, 3)
    assert session.selected == ids[5]
    analyst.press("Ctrl+A")
    assert list(session.picks) == ids[2:]
    audit.back.click()
    analyst.press("Down")
    assert (analyst.context.review.board.isVisible(), session.selected) == (True, session.id_at(0))


def test_several_are_unlabelled_or_moved_as_one_step(analyst, slip):
    project, audit = analyst.session.project, audit_other(analyst)
    ids, before = list_ids(audit), project.labels()
    click_cell(analyst, audit, 1)
    click_cell(analyst, audit, 3, Qt.KeyboardModifier.ShiftModifier)
    click_cell(analyst, audit, 5, Qt.KeyboardModifier.ControlModifier)
    audit.unlabel.click()
    assert before.keys() - project.labels().keys() == {*ids[1:4], ids[5]}
    analyst.press("Ctrl+Z")
    assert project.labels() == before

    click_cell(analyst, audit, 2)
    click_cell(analyst, audit, 4, Qt.KeyboardModifier.ControlModifier)
    audit.relabel.click()
    analyst.until(QApplication.activePopupWidget)
    menu = QApplication.activePopupWidget()
    next(action for action in menu.actions() if action.text() == "Shade").trigger()
    menu.close()
    assert project.labels() == before | dict.fromkeys((ids[2], ids[4]), "Shade")


def test_all_groups_are_audited_and_only_the_chips_in_view_are_painted(analyst, slip, monkeypatch):
    painted, audit = set(), analyst.context.review.board.audit
    monkeypatch.setattr(group_audit, "paint_cue_chips", lambda *given, **_: painted.add(given[-1]))
    analyst.press("Ctrl+B")
    analyst.until(lambda: slip in painted)
    assert set(list_ids(audit)) == analyst.session.project.labels().keys()
    assert len(painted) < len(audit.members) / 2
    audit.grid.scrollToBottom()
    analyst.until(lambda: list_ids(audit)[-1] in painted)
    audit.group.activated.emit(1)
    assert {member.group.name for member in audit.members} == {"Shade"}
    analyst.session.act(lambda project: project.delete_group("Shade"))
    assert not audit.isVisible()
