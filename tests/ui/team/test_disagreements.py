"""Merging in the window: disagreements, agreement, colours and the history."""

import shutil
from dataclasses import replace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import regions
import terrablink
from terrablink.ui.widgets.theme import EARLIER, TEXT
from villages import BUILT, object_on


def open_merged(analyst, path, work):
    """Ana and then Ben each do their `work` in a copy. The window has Ana's, with Ben's merged, on the History tab."""
    theirs = shutil.copytree(path, path.with_name("ben.blink"))
    with terrablink.open(path, analyst="ana") as ana, terrablink.open(theirs, analyst="ben") as ben:
        made = work(ana, ben)
        ana.merge(theirs)
    analyst.open(path)
    analyst.session.project.analyst = "ana"
    analyst.choose("show_history")
    analyst.until(lambda: analyst.context.team.history.disputes.isVisible())
    return made


def differ_on_three_of_five(ana, ben):
    ids = [cue.id for cue in ana.queue(5)]
    ana.label(ids[:4], "Roof", "important")
    ana.label(ids[4], "Shade", "ignore")
    ben.label(ids[3], "Roof", "important")
    ben.label([*ids[:3], ids[4]], "Shade", "ignore")
    return ids[:3]


@pytest.fixture
def disputed(analyst, copy_of):
    return open_merged(analyst, copy_of("ana.blink"), differ_on_three_of_five)


def panel(analyst):
    return analyst.context.team.history.disputes


def click_row(analyst, at):
    rows = panel(analyst).rows
    analyst.click(rows.locate(at).center().toTuple(), rows.viewport())


def button(analyst, text):
    """Once the view has arrived."""
    analyst.until(lambda: panel(analyst).buttons and panel(analyst).buttons[0].isEnabled())
    return next(one for one in panel(analyst).buttons if one.text() == text and one.isVisible())


def is_in_view(analyst, cue_id):
    project = analyst.session.project
    cue, site = project.cue(cue_id), project.site_of(cue_id)
    col, row = site.survey.grid.to_pixel(cue.x, cue.y)
    return analyst.viewport.survey == site.survey and analyst.viewport.camera.sees(analyst.screen_of(row, col))


def list_open(analyst):
    return [one.subject for one in analyst.session.project.disagreements()]


def test_the_view_and_the_buttons_move_on_together(analyst, disputed):
    first, second, third = disputed
    session = analyst.session
    assert (panel(analyst).rows.count(), panel(analyst).heading.text()) == (3, "3 disagreements")
    click_row(analyst, 0)
    settle = button(analyst, "Roof")
    assert is_in_view(analyst, first)
    settle.click()
    settle.click()  # as in a double click, before the next has been seen
    assert (list_open(analyst), session.selected) == ([second, third], second)
    button(analyst, "Shade")
    assert is_in_view(analyst, second)
    analyst.press("Alt+2")
    assert (session.project.labels()[first], session.project.labels()[second]) == ("Roof", "Shade")
    assert session.selected == third

    analyst.press("Ctrl+Z")
    button(analyst, "Roof").click()
    assert (list_open(analyst), session.project.labels()[second]) == ([third], "Roof")
    button(analyst, "Roof").click()
    assert not panel(analyst).isVisible()


def test_down_and_a_groups_number_go_through_the_disagreements(analyst, disputed):
    analyst.press("Ctrl+Shift+D", "Down")
    assert analyst.session.selected == disputed[1]
    analyst.press("1")
    assert (list_open(analyst), analyst.session.selected) == ([disputed[0], disputed[2]], disputed[2])


def test_nothing_is_settled_once_the_view_has_left_it(analyst, disputed):
    session, navigator = analyst.session, analyst.viewport.navigator

    def pan_away():
        x, y, z = navigator.camera.target
        navigator.move(replace(navigator.camera, target=(x + 1e5, y, z)))

    ways = [lambda: session.select(session.id_at(0)), lambda: session.pick(disputed), pan_away]
    for leave in [*ways, lambda: analyst.choose("show_evidence")]:
        click_row(analyst, 0)
        settle = button(analyst, "Roof")
        leave()
        settle.click()
        analyst.press("Alt+1")
        assert list_open(analyst) == disputed

    analyst.choose("disagreements")
    button(analyst, "Roof")
    shown = session.selected
    pan_away()
    analyst.press("1")
    button(analyst, "Roof")
    assert (list_open(analyst), is_in_view(analyst, shown)) == (disputed, True)


def test_the_figure_of_agreement_stays_as_they_are_settled(analyst, disputed):
    summary = analyst.context.team.history.agreement
    said = summary.headline.text(), summary.sentences.text()
    assert said[0] == "40% agreement"
    assert "ana and ben agree on 2 of 5 cues" in said[1]
    assert "Cohen's kappa is 0.12" in said[1]  # (0.4 - 0.32) / (1 - 0.32)
    summary.more.click()
    assert (summary.details.isVisible(), "Roof: agreed on 1 of 4" in summary.details.text()) == (True, True)
    click_row(analyst, 0)
    button(analyst, "Roof").click()
    tree = analyst.context.team.history.tree
    analyst.until(lambda: "Settled 1 cue as Roof" in list_lines(tree))
    assert (summary.headline.text(), summary.sentences.text()) == said


def test_every_kind_is_shown_at_its_site_before_it_is_settled(analyst, three_countries, tmp_path):
    def differ(ana, ben):
        ids = [regions.find_clearing(ana, site).id for site in ("mexico", "norway", "zambia")]
        ana.label(ids, "Cleared", "important")
        ben.label(ids[:2], "Burnt")
        ben.label(ids[2], "Cleared", "neutral")
        return ids

    ids = open_merged(analyst, shutil.copytree(three_countries, tmp_path / "ana.blink"), differ)
    analyst.choose("disagreements")
    for cue_id, answer in zip(ids, ("Burnt", "Cleared", "important"), strict=True):
        settle = button(analyst, answer)
        assert is_in_view(analyst, cue_id)
        settle.click()
    assert not list_open(analyst)
    analyst.session.go_to_site("mexico")
    analyst.press("Ctrl+Z")
    button(analyst, "neutral").click()
    assert is_in_view(analyst, ids[2])
    assert analyst.session.project.find_group("Cleared").interest == "neutral"


def test_both_outlines_are_drawn_in_the_colours_of_their_buttons(analyst, taught_village, tmp_path):
    path = shutil.copytree(taught_village, tmp_path / "ana.blink")
    with terrablink.open(path) as project:
        roof = object_on(project, BUILT[0])
    shapes = roof.outline.buffer(20, join_style="mitre"), roof.outline.buffer(-20)
    open_merged(analyst, path, lambda ana, ben: (ana.reshape(roof.id, shapes[0]), ben.reshape(roof.id, shapes[1])))
    analyst.press("H")
    click_row(analyst, 0)
    settle = button(analyst, "outline 2")
    pixels, grid = analyst.screen(), analyst.viewport.survey.grid
    for shape, colour in zip(shapes, (EARLIER, TEXT), strict=True):
        col, row = grid.to_pixel(*shape.exterior.interpolate(0.3, normalized=True).coords[0])
        x, y = analyst.screen_of(row - 0.5, col - 0.5).astype(int)
        assert abs(pixels[y - 2 : y + 3, x - 2 : x + 3] - colour.getRgb()[:3]).max(axis=2).min() < 25
    settle.click()
    assert analyst.session.project.outline(roof.id) == shapes[1]


def test_a_copy_without_its_imagery_settles_by_the_chips(analyst, tmp_path):
    images = regions.save_site(tmp_path / "images", regions.PLACES["mexico"], [(30, 95)])
    terrablink.detect(images, tmp_path / "ana.blink").close()
    shutil.rmtree(tmp_path / "images")

    def differ(ana, ben):
        for project, group in ((ana, "Cleared"), (ben, "Burnt")):
            project.label(project.queue(1)[0].id, group)

    open_merged(analyst, tmp_path / "ana.blink", differ)
    click_row(analyst, 0)
    button(analyst, "Cleared").click()
    assert not list_open(analyst)


def test_a_merge_keeps_colours_and_number_keys_and_shows_the_first_disagreement(reviewing, copy_of):
    session = reviewing.session
    first, second, third = session.listed.take(slice(3))
    with terrablink.open(copy_of("ben.blink"), analyst="ben") as ben:
        ben.label(first, "Ponds")
        ben.label(third, "Sheds")
        ben.edit_group("Sheds", name="Roads")
    session.label([first], "Roofs")
    session.label([second], "Roads")
    before = {number: (group.name, group.colour) for number, group in session.keys.groups.items()}
    reviewing.choose("merge")
    reviewing.answer(ben.path)
    button(reviewing, "Ponds")
    after = {number: (group.name, group.colour) for number, group in session.keys.groups.items()}
    assert before.items() < after.items()
    assert len({colour for _, colour in after.values()}) == 3
    assert is_in_view(reviewing, first)


def list_lines(tree):
    sittings = map(tree.topLevelItem, range(tree.topLevelItemCount()))
    return [sitting.child(at).text(0) for sitting in sittings for at in range(sitting.childCount())]


def test_the_history_says_what_was_undone_and_leads_to_it(reviewing):
    tree = reviewing.context.team.history.tree
    reviewing.press("Down")
    cue_id = reviewing.session.selected
    reviewing.press("I", "Ctrl+Z", "Ctrl+Shift+Z")
    reviewing.choose("show_history")
    words = "abelled 1 cue as Important"
    assert list_lines(tree) == [f"Redid: l{words}", f"Undid: l{words}", f"L{words}"]
    assert reviewing.session.selected != cue_id
    line = tree.visualItemRect(tree.topLevelItem(0).child(2)).center()
    QTest.mouseClick(tree.viewport(), Qt.MouseButton.LeftButton, pos=line)
    assert reviewing.session.selected == cue_id


def test_copies_under_one_name_are_told_why_they_have_no_figure(analyst, copy_of):
    def differ(ana, ben):
        ben.analyst = "ana"
        differ_on_three_of_five(ana, ben)

    open_merged(analyst, copy_of("ana.blink"), differ)
    assert (panel(analyst).advice.isVisible(), analyst.context.team.history.agreement.isVisible()) == (True, False)
