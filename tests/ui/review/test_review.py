"""The review, by keys and mouse."""

import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QLabel

import scenes
import terrablink
from terrablink.project import home


def centre(spot):
    return spot.place.center().toTuple()


def test_one_key_labels_and_moves_on_and_undo_comes_back(reviewing):
    session, project = reviewing.session, reviewing.session.project
    reviewing.press("Down")
    first = session.selected
    reviewing.press("I")
    second = session.selected
    assert (project.labels(), second) == ({first: "Important"}, project.queue(1)[0].id)
    reviewing.press("1", "L")
    assert project.labels() == {first: "Important", second: "Important"}
    reviewing.press("Ctrl+Z", "Ctrl+Z")
    assert (project.labels(), session.selected) == ({first: "Important"}, second)
    reviewing.press("Ctrl+Shift+Z")
    assert len(project.labels()) == 2


def test_ignoring_a_shadow_clears_the_list_and_says_so(reviewing):
    session, said = reviewing.session, []
    session.announced.connect(said.append)
    reviewing.press("Down")
    while not scenes.is_shadow(session.cue):
        reviewing.press("Down")
    place = session.position
    reviewing.press("X")
    assert "similar cues moved down" in said[-1]
    assert session.position == place
    assert sum(scenes.is_shadow(session.project.cue(one)) for one in session.upcoming(12)) <= 3


def test_a_colleagues_label_does_not_move_the_selection(reviewing):
    session = reviewing.session
    reviewing.press(*["Down"] * 8)
    selected, count = session.selected, session.count
    assert scenes.is_shadow(session.cue)
    with terrablink.open(session.project.path, analyst="ben") as second_window:
        second_window.label(
            next(one for one in session.upcoming(9) if scenes.is_shadow(session.project.cue(one))), "shade", "ignore"
        )
    reviewing.until(lambda: session.count < count)
    assert (session.selected, session.position) == (selected, 7)


def test_an_outline_can_be_clicked(reviewing):
    reviewing.click(reviewing.screen_of(180, 240))
    assert scenes.near(reviewing.session.cue, (180, 240))


def test_typing_a_note_labels_nothing_and_reopening_returns_to_the_place(reviewing, new_analyst):
    reviewing.press("Down", "Down", "S")
    reviewing.settle()
    reviewing.press("Ctrl+E", "X", "I", "Space", "1")
    path, selected, camera = reviewing.session.project.path, reviewing.session.selected, reviewing.viewport.camera
    reviewing.window.close()
    again = new_analyst()
    again.open(home.recent()[0])
    project = again.session.project
    assert (project.path, project.note_of(selected), project.labels()) == (path, "xi 1", {})
    assert (again.session.selected, again.viewport.camera, again.context.display.shown.mode) == (
        selected,
        camera,
        "swipe",
    )


def test_the_board_starts_groups_and_takes_drags(reviewing):
    board, project = reviewing.context.review.board, reviewing.session.project
    reviewing.press("B")
    reviewing.settle()

    def chips(line, section=None):
        return [hit for hit in board.hit_areas(line) if hit.kind == "chip" and section in (None, hit.section)]

    shadow = next(spot for spot in chips(0) if scenes.is_shadow(project.cue(spot.cue_id)))
    QTest.mouseDClick(board, Qt.MouseButton.LeftButton, pos=shadow.place.center().toPoint())
    reviewing.answer("<b>shade</b>")
    assert project.labels() == {shadow.cue_id: "<b>shade</b>"}
    reviewing.settle()
    recommended = [spot.cue_id for spot in chips(1, 1)]
    reviewing.click(centre(next(hit for hit in board.hit_areas(1) if hit.kind == "accept")), board)
    assert project.labels().keys() == {shadow.cue_id, *recommended} != {shadow.cue_id}
    one, two = chips(0)[:2]
    for spot in (one, two):
        reviewing.click(centre(spot), board, Qt.KeyboardModifier.ControlModifier)
    reviewing.drag(centre(one), centre(chips(1)[0]), board)
    assert {one.cue_id, two.cue_id} <= project.labels().keys()
    example = chips(1, 0)[0]
    reviewing.drag(centre(example), centre(chips(0)[0]), board)
    assert example.cue_id not in project.labels()
    menu = reviewing.context.review.group_menus.group_menu(project.groups()[0])
    next(action for action in menu.actions() if action.text() == "Ignore").trigger()
    assert project.groups()[0].interest == "ignore"
    reviewing.press(*["Ctrl+Z"] * 5)
    assert (project.labels(), project.groups()) == ({}, [])


def test_names_stay_text_in_every_label(reviewing):
    reviewing.press("Down", "G")
    reviewing.answer("<h1>big</h1>")
    reviewing.session.select(next(iter(reviewing.session.project.labels())))
    showing = [label for label in reviewing.window.findChildren(QLabel) if "<h1>" in label.text()]
    assert showing
    assert {label.textFormat() for label in showing} == {Qt.TextFormat.PlainText}


def test_a_missed_change_is_marked_with_a_box_and_searched_for(reviewing):
    reviewing.press("R")
    reviewing.drag(reviewing.screen_of(84, 144), reviewing.screen_of(96, 156))
    reviewing.answer("dark patches")
    reviewing.until(lambda: reviewing.session.cue)
    cue = reviewing.session.cue
    assert (cue.origin, scenes.near(cue, (90, 150)), cue.area_px) == ("marked", True, pytest.approx(144, rel=0.2))
    reviewing.press("Ctrl+M")
    reviewing.until(lambda: reviewing.session.filter.ids)
    assert sum(scenes.is_shadow(reviewing.session.project.cue(one)) for one in reviewing.session.filter.ids[:5]) >= 4
    reviewing.press("Esc")
    assert reviewing.session.filter.ids is None


def test_filter_by_view_and_other_orders(reviewing):
    session, queue = reviewing.session, reviewing.context.review.queue
    reviewing.viewport.navigator.go_to(60, 60, 80, seconds=0)
    reviewing.press("Ctrl+F")
    queue.filters.in_view.click()
    assert 0 < session.count < 200
    assert (abs(session.listed.pixels[:, 1] - 60) < 42).all()
    reviewing.press("Ctrl+F")
    assert session.count == len(session.project.all_cues())
    queue.order.choices["score"].trigger()
    assert (np.diff(session.listed.scores) <= 0).all()
    queue.order.choices["auto"].trigger()
    reviewing.until(lambda: not session.ordering.worker.busy)
    assert sum(scenes.is_shadow(session.project.cue(one)) for one in session.upcoming(20)) <= 8


def test_the_tour_moves_on_by_itself(reviewing):
    reviewing.press("T")
    reviewing.until(lambda: reviewing.session.position == 1)
    reviewing.press("Esc")
    assert not reviewing.context.review.tour.running


def test_from_a_dropped_folder_to_the_report(analyst, tmp_path):
    before, after = scenes.pair()
    scenes.save(tmp_path / "in", before, scenes.later(before, 3), after)
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(tmp_path / "in"))])
    analyst.window.dropEvent(
        QDropEvent(QPointF(), Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
    )
    dates = analyst.context.dates.table
    analyst.until(lambda: dates.isVisible() and analyst.viewport.sharp and not dates.worker.busy)
    model = dates.table.model()
    model.item(1, 0).setCheckState(Qt.CheckState.Unchecked)
    analyst.until(lambda: len(dates.survey.acquisitions) == 2)
    model.item(2, 1).setText("01/02/2025")
    analyst.until(lambda: "one meaning" in dates.problem.text())
    model.item(2, 1).setText("2025-06-30 10:45")
    analyst.until(lambda: dates.survey.acquisitions[1].when.year == 2025 and analyst.viewport.sharp)
    dates.area_buttons[1].click()
    for corner in [(20, 100), (20, 240), (180, 240), (180, 100)]:
        analyst.click(analyst.screen_of(*corner))
    analyst.press("Return", "Return")
    analyst.until(lambda: analyst.session.project and analyst.context.settled)
    assert analyst.session.project.site().survey.grid.width < 200
    analyst.press("Down")
    assert (scenes.near(analyst.session.cue), f"{analyst.session.cue.after:%F %R}") == (True, "2025-06-30 10:45")
    analyst.press("I", "Ctrl+R")
    analyst.dialog().start.click()
    dialog = analyst.dialog()
    assert isinstance(dialog, QFileDialog)
    analyst.answer(str(tmp_path / "report.html"))
    analyst.until(lambda: (tmp_path / "report.html").exists() and not analyst.context.tasks.busy)
    assert 'id="finding-1"' in (tmp_path / "report.html").read_text("utf-8")
    assert len(list((tmp_path / "in").iterdir())) == 3


def test_a_cancelled_detection_returns_to_its_dates(analyst, tmp_path):
    analyst.context.projects.open([str(path) for path in scenes.save(tmp_path, *scenes.pair())])
    analyst.until(analyst.context.dates.table.isVisible)
    analyst.press("Return")
    analyst.context.viewer.status_bar.cancel.click()
    analyst.until(analyst.context.dates.table.isVisible)
    assert analyst.session.project is None


def test_without_imagery_the_chips_can_still_be_labelled(analyst, tmp_path):
    terrablink.detect(scenes.save(tmp_path / "in", *scenes.pair()), tmp_path / "p.blink").close()
    (tmp_path / "in").rename(tmp_path / "moved")
    analyst.open(tmp_path / "p.blink")
    assert "not at hand" in analyst.dialog().text()
    analyst.dialog().reject()
    analyst.press("Down", "I")
    assert len(analyst.session.project.findings()) == 1
    analyst.choose("locate_imagery")
    analyst.reply("Find them…")
    analyst.answer(tmp_path / "moved")
    analyst.until(lambda: analyst.viewport.layers and analyst.context.settled)
    assert analyst.screen()[200:400, 200:400].mean() > 40


def test_a_point_and_a_polygon_are_marked(reviewing):
    session = reviewing.session
    corners = [reviewing.screen_of(*corner) for corner in [(200, 40), (200, 60), (220, 40)]]
    reviewing.press("Y")
    for corner in corners:
        reviewing.click(corner)
    reviewing.press("Return")
    reviewing.answer("plots")
    reviewing.until(lambda: session.cue)
    assert session.cue.area_px == pytest.approx(200, rel=0.2)
    reviewing.press("Home")
    reviewing.settle()
    reviewing.press("P")
    reviewing.click(reviewing.screen_of(240, 300))
    reviewing.until(lambda: len(session.project.labels()) == 2)
    assert (session.cue.origin, scenes.near(session.cue, (240, 300), 4)) == ("marked", True)


def test_filters_by_area_group_and_label(reviewing):
    session, filters = reviewing.session, reviewing.context.review.queue.filters
    reviewing.press("Down", "I", "X", "Ctrl+F")
    waiting = session.project.queue()
    filters.least.setText("1500")
    QTest.keyClick(filters.least, Qt.Key.Key_Return)
    assert set(session.listed) == {cue.id for cue in waiting if cue.area_m2 >= 1500} != {cue.id for cue in waiting}
    filters.least.clear()
    QTest.keyClick(filters.least, Qt.Key.Key_Return)
    filters.labelled.click()
    assert set(session.listed) == session.project.labels().keys()
    filters.group.setCurrentText("Ignore")
    filters.group.activated.emit(filters.group.currentIndex())
    assert [session.project.labels()[one] for one in session.listed] == ["Ignore"]


def test_groups_are_renamed_merged_and_deleted_from_their_menu(reviewing):
    def pick(*path):
        menu = reviewing.submenu("Groups")
        for text in path:
            entry = next(action for action in menu.actions() if action.text() == text)
            menu = entry.menu()
        entry.trigger()

    project = reviewing.session.project
    reviewing.press("Down", "I", "X")
    pick("Important", "Rename…")
    reviewing.answer("roofs")
    assert sorted(project.labels().values()) == ["Ignore", "roofs"]
    assert reviewing.window.menus.actions["group_1"].text() == "Into roofs"
    pick("Ignore", "Merge into", "roofs")
    assert list(project.labels().values()) == ["roofs", "roofs"]
    pick("roofs", "Delete")
    assert (project.labels(), project.groups()) == ({}, [])


def test_keys_step_back_label_by_number_and_unlabel(reviewing):
    session = reviewing.session
    reviewing.press("Down", "Down", "Up")
    assert session.position == 0
    reviewing.press("I", "X")
    cue_id = session.selected
    reviewing.press("2")
    assert session.project.standing(cue_id).group.name == "Ignore"
    session.select(cue_id)
    reviewing.press("U")
    assert not session.project.standing(cue_id).labelled


def test_each_number_key_labels_with_its_own_group(reviewing):
    session, numbers = reviewing.session, "123456789"
    for number in numbers:
        session.label([session.id_at(0)], f"kind {number}", "important")
    reviewing.press("Down")
    for number in numbers:
        cue_id = session.selected
        reviewing.press(number)
        assert session.project.labels()[cue_id] == f"kind {number}"
    assert len(session.project.labels()) == 2 * len(numbers)


def test_keys_bring_each_panel_forward(analyst):
    context = analyst.context
    panels = [context.review.evidence, context.bands.panel, context.team.history, context.map.panel]
    for number in (2, 3, 4, 1):
        analyst.press(f"Ctrl+{number}")
        assert [panel for panel in panels if panel.isVisible()] == [panels[number - 1]]


def test_the_history_shows_labels_under_the_name_that_was_given(reviewing):
    history = reviewing.context.team.history
    reviewing.choose("analyst")
    reviewing.answer("Zoe")
    reviewing.press("Down", "I")
    for action in ("show_history", "disagreements"):
        reviewing.choose("show_evidence")
        reviewing.choose(action)
        assert history.isVisible()
    assert history.tree.topLevelItem(0).text(0).startswith("Zoe, ")
