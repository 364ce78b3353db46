"""The keys, menus, toolbar and list of commands, all made from the actions that the features declare."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, QSize, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from terrablink.errors import Error
from terrablink.ui import app_context
from terrablink.ui.actions import Action, C, MenuEntry, Submenu, always
from terrablink.ui.app_context import AppContext
from terrablink.ui.bands import actions as bands
from terrablink.ui.bands.controller import BandsController
from terrablink.ui.briefing import actions as briefing
from terrablink.ui.briefing.controller import BriefingController
from terrablink.ui.canvas.mouse import GESTURES
from terrablink.ui.command_list import Command, CommandList
from terrablink.ui.dates import actions as dates
from terrablink.ui.dates.controller import DatesController
from terrablink.ui.editing import actions as editing
from terrablink.ui.editing.controller import EditingController
from terrablink.ui.exports import actions as exports
from terrablink.ui.exports.controller import ExportController
from terrablink.ui.grading import actions as grading
from terrablink.ui.grading.controller import GradingController
from terrablink.ui.layers import actions as layers
from terrablink.ui.layers.controller import LayersController
from terrablink.ui.map import actions as mapping
from terrablink.ui.map.controller import MapController
from terrablink.ui.objects import actions as objects
from terrablink.ui.objects.controller import ObjectsController
from terrablink.ui.outlining import actions as outlining
from terrablink.ui.outlining.controller import OutliningController
from terrablink.ui.projects import actions as projects
from terrablink.ui.projects.controller import ProjectsController
from terrablink.ui.review import actions as review
from terrablink.ui.review.controller import ReviewController
from terrablink.ui.search import actions as search
from terrablink.ui.search.controller import SearchController
from terrablink.ui.sites import actions as sites
from terrablink.ui.sites.controller import SitesController
from terrablink.ui.start import actions as start
from terrablink.ui.start.controller import StartController
from terrablink.ui.team import actions as team
from terrablink.ui.team.controller import TeamController
from terrablink.ui.viewer import actions as viewer
from terrablink.ui.viewer.controller import ViewerController
from terrablink.ui.widgets import controls, theme
from terrablink.ui.workspace import Controller

_TWIN_KEYS = {"Return": "Enter", "Ctrl+Return": "Ctrl+Enter", "+": "="}
_ICON_PX = 17


class FeatureActions(NamedTuple):
    topic: str
    """Its heading in the list of commands."""
    owner: type[Controller]
    entries: Sequence[MenuEntry[Any]]


FEATURES = [
    FeatureActions("Review", ReviewController, review.ACTIONS),
    FeatureActions("Search", SearchController, search.ACTIONS),
    FeatureActions("Map", MapController, mapping.ACTIONS),
    FeatureActions("Objects", ObjectsController, objects.ACTIONS),
    FeatureActions("Objects", OutliningController, outlining.ACTIONS),
    FeatureActions("Objects", EditingController, editing.ACTIONS),
    FeatureActions("Objects", GradingController, grading.ACTIONS),
    FeatureActions("Time", BriefingController, briefing.ACTIONS),
    FeatureActions("View", ViewerController, viewer.ACTIONS),
    FeatureActions("Bands", BandsController, bands.ACTIONS),
    FeatureActions("Layers", LayersController, layers.ACTIONS),
    FeatureActions("Sites", SitesController, sites.ACTIONS),
    FeatureActions("Team", TeamController, team.ACTIONS),
    FeatureActions("Files", StartController, start.ACTIONS),
    FeatureActions("Files", ProjectsController, projects.ACTIONS),
    FeatureActions("Files", DatesController, dates.ACTIONS),
    FeatureActions("Export", ExportController, exports.ACTIONS),
    FeatureActions("Window", AppContext, app_context.ACTIONS),
]
ACTIONS = [entry for feature in FEATURES for entry in feature.entries if isinstance(entry, Action)]

MENUS = {
    "&File": [
        ["start_page", "open_images", "open_folder", "find_imagery", "Recent"],
        ["imagery", "add_images", "add_sites", "update"],
        ["locate_imagery", "give_tokens"],
        ["merge", "save_as", "export"],
        ["quit"],
    ],
    "&Review": [
        ["undo", "redo"],
        ["important", "ignore", "new_group"],
        ["filter", "similar", "compare_dates"],
        ["board", "audit", "Groups", "disagreements"],
    ],
    "&Map": [
        ["map", "teach", "draw", "check", "pixel_size"],
        ["objects", "outline", "edit_outline", "import_features"],
        ["zones", "affected"],
    ],
    "&View": [
        ["fit", "go_to", "measure", "globe"],
        ["play", "clear_dates_only"],
        ["Bands", "formula", "difference"],
        ["add_layer", "set_basemap"],
        ["hide", "heat", "coverage"],
    ],
    "&Help": [["help"]],
}
"""What most analysts need, in runs between separators: actions by their names, and submenus by their titles."""

TOOLBAR = [
    ["start_page", "open_folder", "undo", "redo"],
    ["flicker", "swipe", "blend", "side", "two-colour", "difference"],
    ["fit", "globe", "hide", "heat", "measure"],
    ["map", "teach", "draw", "outline", "edit_outline"],
    ["board", "export", "help"],
]
"""The last run stands at the right."""
_ICON_ONLY = {*TOOLBAR[0], *TOOLBAR[2], "blend", "two-colour", "difference", "outline", "edit_outline", "help"}


class _ActionState(NamedTuple):
    shown: bool
    enabled: bool
    checked: bool
    text: str


class Menus(QObject):
    """Makes a Qt action of each declared one, and keeps it enabled, ticked and named as its controller says.

    The Qt actions exist from the start, because the panels need them for their buttons. They work after `attach`.
    """

    def __init__(self, window: QMainWindow) -> None:
        super().__init__(window)
        self._window = window
        self.actions = {action.name: self._make_qt_action(action) for action in ACTIONS}
        self.submenus: dict[str, QMenu] = {}
        self._toolbar_slots: dict[str, QAction] = {}
        self._bound: list[tuple[Action[Any], Controller]] = []
        self._states: dict[str, _ActionState] = {}
        self._start: StartController | None = None

    def attach(self, context: AppContext) -> None:
        """Give each action its controller, and put the keys, the menus and the toolbar in the window."""
        controllers: dict[type[Controller], Controller] = {type(one): one for one in (context, *context.features)}
        for feature in FEATURES:
            for entry in feature.entries:
                self._bind(entry, controllers[feature.owner])
        self._start = context.start
        self._window.addActions(list(self.actions.values()))
        self._add_menus()
        self._add_toolbar()
        context.changed.connect(self._refresh)
        context.help_wanted.connect(lambda: CommandList(self._window, list(self._list_commands())).open())
        self._refresh()

    def _make_qt_action(self, action: Action[Any]) -> QAction:
        qt_action = QAction(action.text, self._window)
        keys = action.key, action.second_key, _TWIN_KEYS.get(action.key)
        qt_action.setShortcuts([QKeySequence(key) for key in keys if key])
        key = f" ({_key_text(action)})" if action.key else ""
        qt_action.setToolTip(f"{action.text.rstrip('…')}{key}: {action.tip}")
        qt_action.setCheckable(action.checked is not None)
        qt_action.setAutoRepeat(action.repeats)
        if action.icon:
            qt_action.setIcon(theme.make_icon(action.icon, action.checked_icon))
        return qt_action

    def _bind(self, entry: MenuEntry[C], controller: C) -> None:
        if isinstance(entry, Submenu):
            self.submenus[entry.text] = submenu = QMenu(entry.text, self._window)
            submenu.aboutToShow.connect(partial(self._fill, entry, controller))
        else:
            self._bound.append((entry, controller))
            self.actions[entry.name].triggered.connect(partial(self._run, entry, controller))

    def _fill(self, entry: Submenu[C], controller: C) -> None:
        menu = self.submenus[entry.text]
        menu.clear()
        for old in menu.findChildren(QMenu):
            old.deleteLater()
        entry.fill(controller, menu)

    def _add_menus(self) -> None:
        entries = self.actions | {title: submenu.menuAction() for title, submenu in self.submenus.items()}
        for title, runs in MENUS.items():
            menu = self._window.menuBar().addMenu(title)
            menu.setToolTipsVisible(True)
            for names in runs:
                menu.addActions([entries[name] for name in names])
                menu.addSeparator()

    def _add_toolbar(self) -> None:
        bar = self._window.addToolBar("Tools")
        bar.setMovable(False)
        bar.setIconSize(QSize(_ICON_PX, _ICON_PX))
        bar.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        for names in TOOLBAR:
            if names is TOOLBAR[-1]:
                bar.addWidget(controls.make_spacer())
            elif bar.actions():
                bar.addSeparator()
            for name in names:
                button = controls.make_tool_button(self.actions[name], with_text=name not in _ICON_ONLY)
                self._toolbar_slots[name] = bar.addWidget(button)

    def _run(self, action: Action[C], controller: C, *_: object) -> None:
        self._states.pop(action.name, None)  # Qt has toggled it, whatever comes of it
        try:
            action.run(controller)
        except Error as error:
            controller.errors.report(str(error))
        finally:
            self._refresh()

    def _refresh(self) -> None:
        """This runs at every key, so each condition is asked once, and Qt is told only of changes."""
        conditions = {(action.when, controller) for action, controller in self._bound}
        is_covered = self._start is not None and self._start.showing  # no key may act on what cannot be seen
        holds = {(when, owner): when is always if is_covered else when(owner) for when, owner in conditions}
        for action, controller in self._bound:
            checked = bool(action.checked and action.checked(controller))
            text = action.live_text(controller) if action.live_text else ""
            shown = action.shown is None or action.shown(controller)
            state = _ActionState(shown, holds[action.when, controller], checked, text or action.text)
            if state != self._states.get(action.name):
                self._states[action.name] = state
                qt_action = self.actions[action.name]
                qt_action.setVisible(state.shown)
                if action.name in self._toolbar_slots:
                    self._toolbar_slots[action.name].setVisible(state.shown)
                qt_action.setEnabled(state.enabled)
                qt_action.setChecked(state.checked)
                qt_action.setText(controls.escape_menu_text(state.text))

    def _list_commands(self) -> Iterator[Command]:
        for feature in FEATURES:
            for entry in feature.entries:
                if isinstance(entry, Submenu):
                    self.submenus[entry.text].aboutToShow.emit()
                    yield from _list_menu(feature.topic, entry.text, self.submenus[entry.text])
                elif (action := self.actions[entry.name]).isVisible():
                    yield Command(feature.topic, _read_text(action), _key_text(entry), entry.tip, action)
        yield from (Command("Mouse", *gesture) for gesture in GESTURES)


def _list_menu(topic: str, path: str, menu: QMenu) -> Iterator[Command]:
    for entry in menu.actions():
        text = f"{path}: {_read_text(entry)}"
        if isinstance(submenu := entry.menu(), QMenu):
            yield from _list_menu(topic, text, submenu)
        elif not entry.isSeparator():
            yield Command(topic, text, "", "", entry)


def _read_text(action: QAction) -> str:
    return action.text().replace("&&", "&")


def _key_text(action: Action[Any]) -> str:
    keys = filter(None, (action.key, action.second_key))
    return " or ".join(QKeySequence(key).toString(QKeySequence.SequenceFormat.NativeText) for key in keys)
