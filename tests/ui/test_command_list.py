from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

ITEMS_OF_ALL_MENUS = 58


def open_list(analyst, query="", key="Ctrl+Shift+P"):
    analyst.press(key)
    commands = analyst.dialog()
    QTest.keyClicks(commands.search, query)
    return commands


def list_rows(commands):
    return [commands.tree.topLevelItem(at) for at in range(commands.tree.topLevelItemCount())]


def test_the_menus_are_short_and_the_list_has_every_action_with_its_key(analyst):
    menus = [entry.menu() for entry in analyst.window.menuBar().actions()]
    assert sum(not entry.isSeparator() for menu in menus for entry in menu.actions()) <= ITEMS_OF_ALL_MENUS
    actions = analyst.window.menus.actions.values()
    keys = [key.toString() for action in actions for key in action.shortcuts()]
    assert sorted(keys) == sorted([*set(keys), "Y", "N", "Return", "Enter"])  # a check or a tool borrows these
    assert all(action.shortcut().toString() in action.toolTip() for action in actions)
    listed = {(row.text(0), row.text(1).split(" or ")[0]) for row in list_rows(open_list(analyst, key="F1"))}
    shown = {(action.text(), action.shortcut().toString()) for action in actions if action.isVisible()}
    assert shown <= listed
    assert ("Pan", "Drag") in listed


def test_a_typed_command_runs_though_no_menu_has_it(reviewing):
    assert reviewing.context.display.shown.cloud_mask
    commands = open_list(reviewing, "MASKS cloud")
    QTest.keyClick(commands.search, Qt.Key.Key_Return)
    assert not reviewing.context.display.shown.cloud_mask
    assert not reviewing.dialogs()


def test_the_arrows_and_a_click_choose_among_the_matches(reviewing):
    commands = open_list(reviewing, "mark a")
    assert [row.text(0) for row in list_rows(commands)[:2]] == ["Mark a point", "Mark a box"]
    QTest.keyClick(commands.search, Qt.Key.Key_Down)
    QTest.keyClick(commands.search, Qt.Key.Key_Return)
    assert reviewing.canvas.tool == "box"
    assert reviewing.session.selected is None  # the arrow was the list's own
    tree = open_list(reviewing, "measure").tree
    reviewing.click(tree.visualItemRect(tree.topLevelItem(0)).center().toTuple(), tree.viewport())
    assert reviewing.canvas.tool == "measure"


def test_a_command_that_cannot_run_and_unknown_words_do_nothing(analyst):
    commands = open_list(analyst, "tour")
    assert list_rows(commands)[0].isDisabled()
    QTest.keyClick(commands.search, Qt.Key.Key_Return)
    QTest.keyClicks(commands.search, " <b>")
    QTest.keyClick(commands.search, Qt.Key.Key_Return)
    assert [row.text(0) for row in list_rows(commands)] == ["No command has those words"]
    assert analyst.dialogs() == [commands]


def test_a_group_and_its_submenu_are_found_by_its_name(reviewing):
    name = "R&D <b>sheds</b>"
    reviewing.press("Down", "G")
    reviewing.answer(name)
    cue = reviewing.session.selected
    commands = open_list(reviewing, "r&d")
    assert any(row.text(0).startswith(f"Groups: {name}") for row in list_rows(commands))
    QTest.keyClick(commands.search, Qt.Key.Key_Return)
    assert reviewing.session.project.standing(cue).group.name == name
