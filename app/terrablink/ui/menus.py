"""The menus, toolbar, keys and help, all made from the actions that the features declare."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple

from PySide6.QtCore import QObject, QSize, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from terrablink.errors import Error
from terrablink.ui import app_context
from terrablink.ui.actions import Action, C, MenuEntry, Submenu, Toolbar
from terrablink.ui.app_context import AppContext
from terrablink.ui.canvas.mouse import GESTURES
from terrablink.ui.dates import actions as dates
from terrablink.ui.dates.controller import DatesController
from terrablink.ui.editing import actions as editing
from terrablink.ui.editing.controller import EditingController
from terrablink.ui.exports import actions as exports
from terrablink.ui.exports.controller import ExportController
from terrablink.ui.grading import actions as grading
from terrablink.ui.grading.controller import GradingController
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
from terrablink.ui.viewer import actions as viewer
from terrablink.ui.viewer.controller import ViewerController
from terrablink.ui.widgets import controls, dialogs, theme
from terrablink.ui.workspace import Controller

_TWIN_KEYS = {"Return": "Enter", "Ctrl+Return": "Ctrl+Enter", "+": "="}
_ICON_PX = 17


@dataclass(frozen=True)
class MenuSection(Generic[C]):
    """A run of a menu's entries, and the class of the controller that they are given."""

    owner: type[C]
    entries: Sequence[MenuEntry[C]]

    @property
    def actions(self) -> list[Action[C]]:
        """With those of its submenus."""
        actions: list[Action[C]] = []
        for entry in self.entries:
            if isinstance(entry, Submenu):
                actions += entry.actions
            elif entry:
                actions.append(entry)
        return actions


_SEPARATOR = MenuSection(AppContext, [None])

MENUS: dict[str, list[MenuSection[Any]]] = {
    "&File": [
        MenuSection(ProjectsController, projects.OPENING),
        _SEPARATOR,
        MenuSection(DatesController, dates.DATES),
        MenuSection(ProjectsController, projects.UPKEEP),
        _SEPARATOR,
        MenuSection(ExportController, exports.FILES),
        _SEPARATOR,
        MenuSection(ExportController, exports.FILTER),
        _SEPARATOR,
        MenuSection(ReviewController, review.IMPORTS),
        _SEPARATOR,
        MenuSection(AppContext, app_context.QUIT),
    ],
    "&Review": [
        MenuSection(ReviewController, review.QUEUE),
        _SEPARATOR,
        MenuSection(ReviewController, review.SELECTION),
        _SEPARATOR,
        MenuSection(ReviewController, review.LABELS),
        _SEPARATOR,
        MenuSection(ReviewController, review.GROUPS),
        _SEPARATOR,
        MenuSection(ReviewController, review.NEWS),
    ],
    "&Search": [
        MenuSection(SearchController, search.MARKING),
        _SEPARATOR,
        MenuSection(ReviewController, review.GO_TO),
        MenuSection(ViewerController, viewer.MEASURING),
        MenuSection(AppContext, app_context.FINISH_AND_CANCEL),
    ],
    "&Map": [
        MenuSection(MapController, mapping.TEACHING),
        _SEPARATOR,
        MenuSection(MapController, mapping.CHECKING),
        _SEPARATOR,
        MenuSection(MapController, mapping.TOTALS),
    ],
    "&Objects": [
        MenuSection(ObjectsController, objects.STEPPING),
        MenuSection(MapController, mapping.COUNTING),
        _SEPARATOR,
        MenuSection(OutliningController, outlining.OUTLINING),
        MenuSection(EditingController, editing.EDITING),
        _SEPARATOR,
        MenuSection(GradingController, grading.GRADING),
        _SEPARATOR,
        MenuSection(ExportController, exports.OBJECTS),
    ],
    "&Time": [
        MenuSection(ViewerController, viewer.PLAYBACK),
        _SEPARATOR,
        MenuSection(ViewerController, viewer.COMPARE_MODES),
        _SEPARATOR,
        MenuSection(SearchController, search.COMPARE_DATES),
    ],
    "&View": [
        MenuSection(ViewerController, viewer.CAMERA),
        _SEPARATOR,
        MenuSection(SitesController, sites.SITES),
        _SEPARATOR,
        MenuSection(ViewerController, viewer.BANDS),
        _SEPARATOR,
        MenuSection(ViewerController, viewer.OVERLAYS),
        _SEPARATOR,
        MenuSection(AppContext, app_context.PANELS),
    ],
    "&Help": [MenuSection(AppContext, app_context.HELP)],
}
_SECTIONS = [section for sections in MENUS.values() for section in sections]
ACTIONS = [action for section in _SECTIONS for action in section.actions]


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

    def attach(self, context: AppContext) -> None:
        """Give each action its controller, and put the menus and the toolbar in the window."""
        controllers = {type(controller): controller for controller in (context, *context.features)}
        for title, sections in MENUS.items():
            menu = self._window.menuBar().addMenu(title)
            menu.setToolTipsVisible(True)
            for section in sections:
                self._add_section(menu, section, controllers[section.owner])
        self._add_toolbar()
        context.changed.connect(self._refresh)
        context.help_wanted.connect(self._show_help)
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

    def _add_section(self, menu: QMenu, section: MenuSection[C], controller: C) -> None:
        for action in section.actions:
            self._bound.append((action, controller))
            self.actions[action.name].triggered.connect(partial(self._run, action, controller))
        for entry in section.entries:
            if isinstance(entry, Action):
                menu.addAction(self.actions[entry.name])
            elif isinstance(entry, Submenu):
                self.submenus[entry.text] = submenu = menu.addMenu(entry.text)
                submenu.addActions([self.actions[action.name] for action in entry.actions])
                submenu.aboutToShow.connect(partial(self._fill, entry, controller))
            else:
                menu.addSeparator()

    def _fill(self, entry: Submenu[C], controller: C) -> None:
        if entry.fill:
            menu = self.submenus[entry.text]
            menu.clear()
            for old in menu.findChildren(QMenu):
                old.deleteLater()
            entry.fill(controller, menu)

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
                    button = controls.make_tool_button(self.actions[action.name], with_text=action.with_text)
                    self._toolbar_slots[action.name] = bar.addWidget(button)

    def _run(self, action: Action[C], controller: C, *_: object) -> None:
        self._states.pop(action.name, None)  # Qt has toggled it, whatever comes of it
        try:
            action.run(controller)
        except Error as error:
            controller.errors.report(str(error))
        finally:
            self._refresh()

    def _refresh(self) -> None:
        """This runs at every step of playback, so each condition is asked once, and Qt is told only of changes."""
        conditions = {(action.when, controller) for action, controller in self._bound}
        holds = {(condition, controller): condition(controller) for condition, controller in conditions}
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

    def _show_help(self) -> None:
        rows = {title.replace("&", ""): _help_rows(sections) for title, sections in MENUS.items()}
        dialogs.show_help(self._window, {"Review": rows.pop("Review"), "Mouse": GESTURES, **rows})


def _help_rows(sections: list[MenuSection[Any]]) -> list[tuple[str, str, str]]:
    rows = []
    for entry in (entry for section in sections for entry in section.entries):
        if isinstance(entry, Action):
            rows.append((entry.text.rstrip("…"), _key_text(entry), entry.tip))
        elif entry and entry.actions:
            rows.append((entry.text, f"{_key_text(entry.actions[0])} to {_key_text(entry.actions[-1])}", entry.tip))
    return rows


def _key_text(action: Action[Any]) -> str:
    keys = filter(None, (action.key, action.second_key))
    return " or ".join(QKeySequence(key).toString(QKeySequence.SequenceFormat.NativeText) for key in keys)
