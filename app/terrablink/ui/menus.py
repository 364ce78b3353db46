"""Menus, toolbar, keys and help, all made from the declared actions."""

from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QObject, QSize, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from terrablink.errors import Error
from terrablink.ui.actions import ACTIONS, MENUS
from terrablink.ui.actions.declaration import Action, Entry, Submenu, Toolbar
from terrablink.ui.canvas.mouse import GESTURES
from terrablink.ui.desk import AppContext
from terrablink.ui.widgets import controls, dialogs, theme

_TWIN_KEYS = {"Return": "Enter", "+": "="}
_ICON_PX = 19


class _State(NamedTuple):
    enabled: bool
    checked: bool
    text: str


def _key_text(action: Action) -> str:
    return QKeySequence(action.key).toString(QKeySequence.SequenceFormat.NativeText)


def _help_rows(entries: list[Entry]) -> list[tuple[str, str, str]]:
    rows = []
    for entry in entries:
        if isinstance(entry, Action):
            rows.append((entry.text.rstrip("…"), _key_text(entry), entry.tip))
        elif entry and entry.actions:
            rows.append((entry.text, f"{_key_text(entry.actions[0])} to {_key_text(entry.actions[-1])}", entry.tip))
    return rows


class Menus(QObject):
    """The Qt actions exist from the start, for the panels' buttons. They work once there is a desk to `serve`."""

    def __init__(self, window: QMainWindow) -> None:
        super().__init__(window)
        self._window = window
        self.actions = {action.name: self._qt_action(action) for action in ACTIONS}
        self.submenus: dict[str, QMenu] = {}
        self._states: dict[str, _State] = {}

    def serve(self, desk: AppContext) -> None:
        self._desk = desk
        for action in ACTIONS:
            self.actions[action.name].triggered.connect(partial(self._run, action))
        for title, entries in MENUS.items():
            self._add_menu(title, entries)
        self._add_toolbar()
        desk.changed.connect(self._follow)
        desk.help_wanted.connect(self._show_help)
        self._follow()

    def _qt_action(self, action: Action) -> QAction:
        made = QAction(action.text, self._window)
        made.setShortcuts([QKeySequence(key) for key in (action.key, _TWIN_KEYS.get(action.key)) if key])
        key = f" ({_key_text(action)})" if action.key else ""
        made.setToolTip(f"{action.text.rstrip('…')}{key}: {action.tip}")
        made.setCheckable(action.checked is not None)
        made.setAutoRepeat(action.repeats)
        if action.icon:
            made.setIcon(theme.icon(action.icon, action.checked_icon))
        return made

    def _add_menu(self, title: str, entries: list[Entry]) -> None:
        menu = self._window.menuBar().addMenu(title)
        menu.setToolTipsVisible(True)
        for entry in entries:
            if isinstance(entry, Action):
                menu.addAction(self.actions[entry.name])
            elif isinstance(entry, Submenu):
                self.submenus[entry.text] = submenu = menu.addMenu(entry.text)
                submenu.addActions([self.actions[action.name] for action in entry.actions])
                submenu.aboutToShow.connect(partial(self._fill, entry))
            else:
                menu.addSeparator()

    def _fill(self, entry: Submenu) -> None:
        if entry.fill:
            menu = self.submenus[entry.text]
            menu.clear()
            for old in menu.findChildren(QMenu):
                old.deleteLater()
            entry.fill(self._desk, menu)

    def _add_toolbar(self) -> None:
        bar = self._window.addToolBar("Tools")
        bar.setMovable(False)
        bar.setIconSize(QSize(_ICON_PX, _ICON_PX))
        bar.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        for section in Toolbar:
            if bar.actions():
                bar.addSeparator()
            for action in ACTIONS:
                if action.toolbar is section:
                    bar.addWidget(controls.tool_button(self.actions[action.name], with_text=action.worded))

    def _run(self, action: Action, *_: object) -> None:
        self._states.pop(action.name, None)  # Qt has toggled it, whatever comes of it
        try:
            action.run(self._desk)
        except Error as error:
            self._desk.problems.report(str(error))
        finally:
            self._follow()

    def _follow(self) -> None:
        """This runs at every step of playback, so each condition is asked once, and Qt is told only of changes."""
        desk = self._desk
        holds = {condition: condition(desk) for condition in {action.when for action in ACTIONS}}
        for action in ACTIONS:
            checked = bool(action.checked and action.checked(desk))
            text = action.live_text(desk) if action.live_text else ""
            state = _State(holds[action.when], checked, text or action.text)
            if state != self._states.get(action.name):
                self._states[action.name] = state
                shown = self.actions[action.name]
                shown.setEnabled(state.enabled)
                shown.setChecked(state.checked)
                shown.setText(controls.menu_text(state.text))

    def _show_help(self) -> None:
        sections = {title.replace("&", ""): _help_rows(entries) for title, entries in MENUS.items()}
        dialogs.show_help(self._window, {"Review": sections.pop("Review"), "Mouse": GESTURES, **sections})
