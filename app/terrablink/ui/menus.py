"""Menus, toolbar and help, made from the list of actions."""

from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from terrablink.errors import Error
from terrablink.ui import dialogs, widgets
from terrablink.ui.actions import GROUP_KEYS, MENUS, MOUSE, TOOLBAR, Spec

_OTHER_KEYS = {"Return": "Enter", "+": "="}
_REPEATING = {"next_cue", "previous_cue", "next_date", "previous_date", "zoom_in", "zoom_out"}


def _key_text(spec: Spec) -> str:
    return QKeySequence(spec.key).toString(QKeySequence.SequenceFormat.NativeText)


class Menus:
    def __init__(self, window: QMainWindow) -> None:
        self._window = window
        self._specs = [entry for entries in MENUS.values() for entry in entries if isinstance(entry, Spec)] + GROUP_KEYS
        self.actions = {spec.name: self._action(spec) for spec in self._specs}
        self._followed: object = None
        self.submenus: dict[str, QMenu] = {}
        for title, entries in MENUS.items():
            menu = window.menuBar().addMenu(title)
            menu.setToolTipsVisible(True)
            for entry in entries:
                if isinstance(entry, str):
                    self.submenus[entry] = menu.addMenu(entry)
                else:
                    menu.addAction(self.actions[entry.name]) if isinstance(entry, Spec) else menu.addSeparator()
        self.submenus["Into group"].addActions([self.actions[spec.name] for spec in GROUP_KEYS])
        bar = window.addToolBar("Tools")
        bar.setMovable(False)
        bar.setIconSize(QSize(19, 19))
        bar.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        for name in TOOLBAR:
            worded = name in ("flicker", "swipe", "blend", "side", "two-colour", "board")
            bar.addWidget(widgets.tool_button(self.actions[name], with_text=worded)) if name else bar.addSeparator()
        self._play_icons = widgets.icon("play"), widgets.icon("pause")

    def _action(self, spec: Spec) -> QAction:
        action = QAction(spec.text, self._window)
        action.setShortcuts([QKeySequence(key) for key in (spec.key, _OTHER_KEYS.get(spec.key)) if key])
        action.setToolTip(f"{spec.text.rstrip('…')}{f' ({_key_text(spec)})' if spec.key else ''}: {spec.tip}")
        action.setCheckable(spec.checkable)
        action.setAutoRepeat(spec.name in _REPEATING)  # a held key must not label cues unseen
        if spec.icon:
            action.setIcon(widgets.icon(spec.icon))
        return action

    def connect(self, handlers: Mapping[str, Callable[[], object]], after: Callable[[], None]) -> None:
        def run(handler: Callable[[], object], *_: object) -> None:
            try:
                handler()
            except Error as error:
                widgets.show_problem(self._window, str(error))
            self._followed = None  # Qt has toggled the action, whatever came of it
            after()

        for name, action in self.actions.items():
            action.triggered.connect(partial(run, handlers[name]))

    def follow(self, available: Mapping[str, bool], checked: Mapping[str, bool], groups: list[str]) -> None:
        if (available, checked, groups) == self._followed:  # as at every step of playback
            return
        self._followed = available, checked, groups
        for spec in self._specs:
            self.actions[spec.name].setEnabled(available[spec.needs])
        if checked["play"] != self.actions["play"].data():
            self.actions["play"].setData(checked["play"])
            self.actions["play"].setIcon(self._play_icons[checked["play"]])
        for name, on in checked.items():
            self.actions[name].setChecked(on)
        for at, spec in enumerate(GROUP_KEYS):
            self.actions[spec.name].setText(widgets.menu_text(groups[at]) if at < len(groups) else spec.text)

    def show_help(self) -> None:
        sections = {
            title.lstrip("&"): [
                (spec.text.rstrip("…"), _key_text(spec), spec.tip) for spec in entries if isinstance(spec, Spec)
            ]
            for title, entries in MENUS.items()
        }
        dialogs.show_help(self._window, {"Review": sections.pop("Review"), "Mouse": MOUSE, **sections})
