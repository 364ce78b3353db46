"""What an action is made of, and the usual conditions under which one is enabled.

Each feature declares its actions in its own `actions.py`. The keys, tooltips and list of commands all follow
from those declarations, in `ui/menus.py`, which also names the few in a menu or on the toolbar.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Generic, TypeVar

from PySide6.QtWidgets import QMenu

from terrablink.ui.workspace import Controller

C = TypeVar("C", bound=Controller)


@dataclass(frozen=True)
class Action(Generic[C]):
    """One command of the window. Its functions are given the controller of its feature."""

    name: str
    """How panels and tests ask for it."""
    text: str
    tip: str
    _: KW_ONLY
    run: Callable[[C], object]
    """If it raises `Error`, the user is told."""
    when: Callable[[C], bool]
    shown: Callable[[C], bool] | None = None
    """Where it does not hold, the action is left out of the menus, the toolbar and the list of commands."""
    key: str = ""
    second_key: str = ""
    repeats: bool = False
    """Whether a held key runs it again. It must not label cues unseen."""
    checked: Callable[[C], bool] | None = None
    icon: str = ""
    """A name from Material Design Icons 6."""
    checked_icon: str = ""
    live_text: Callable[[C], str] | None = None
    """Shown instead of `text` whenever it is not empty."""


@dataclass(frozen=True)
class Submenu(Generic[C]):
    """It is emptied and given to `fill` each time that it opens. The list of commands has its entries too."""

    text: str
    _: KW_ONLY
    fill: Callable[[C, QMenu], object]


MenuEntry = Action[C] | Submenu[C]


# Conditions, for `Action.when`


def always(controller: Controller) -> bool:
    return True


def viewing(controller: Controller) -> bool:
    """Imagery is open, with or without a project."""
    return controller.display.survey is not None


def several_dates(controller: Controller) -> bool:
    return controller.display.count > 1


def reviewing(controller: Controller) -> bool:
    """A project is open, and its dates are not being edited."""
    return controller.session.project is not None and not controller.display.editing_dates


def can_measure(controller: Controller) -> bool:
    """New cues can be made."""
    return reviewing(controller) and several_dates(controller) and controller.viewport.has_imagery


def checking(controller: Controller) -> bool:
    """A map's accuracy is being checked, which takes the keys Y, N and Z."""
    return controller.display.checking


def can_map(controller: Controller) -> bool:
    return can_measure(controller) and not checking(controller)
