"""What an action is made of, and the conditions under which actions are available."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto

from PySide6.QtWidgets import QMenu

from terrablink.ui.desk import AppContext

Condition = Callable[[AppContext], bool]


def always(desk: AppContext) -> bool:
    return True


def viewing(desk: AppContext) -> bool:
    return desk.display.survey is not None


def several_dates(desk: AppContext) -> bool:
    return desk.display.count > 1


def reviewing(desk: AppContext) -> bool:
    """A project is open, and its dates are not being edited."""
    return desk.session.project is not None and desk.dates.isHidden()


def can_measure(desk: AppContext) -> bool:
    """New cues can be made."""
    return reviewing(desk) and several_dates(desk) and desk.viewport.has_imagery


def checking(desk: AppContext) -> bool:
    """A map is being checked, which takes the keys Y, N and Z."""
    return desk.checker.running


def can_map(desk: AppContext) -> bool:
    return can_measure(desk) and not checking(desk)


class Toolbar(Enum):
    """Its sections, from the left."""

    FILES = auto()
    HISTORY = auto()
    COMPARING = auto()
    OVERLAYS = auto()
    POSITION = auto()
    MARKING = auto()
    MAP = auto()
    REVIEW = auto()
    HELP = auto()


@dataclass(frozen=True)
class Action:
    name: str
    """How panels and tests ask for it."""
    text: str
    tip: str
    _: KW_ONLY
    run: Callable[[AppContext], object]
    """If it raises `Error`, the user is told."""
    when: Condition
    key: str = ""
    repeats: bool = False
    """Whether a held key runs it again. It must not label cues unseen."""
    checked: Condition | None = None
    icon: str = ""
    """A name from Material Design Icons 6."""
    checked_icon: str = ""
    toolbar: Toolbar | None = None
    worded: bool = False
    """Whether the toolbar shows the text beside the icon."""
    live_text: Callable[[AppContext], str] | None = None
    """Shown instead of `text` whenever it is not empty."""


@dataclass(frozen=True)
class Submenu:
    """It holds fixed `actions`, or is emptied and given to `fill` each time that it opens."""

    text: str
    _: KW_ONLY
    tip: str = ""
    actions: tuple[Action, ...] = ()
    fill: Callable[[AppContext, QMenu], object] | None = None


Entry = Action | Submenu | None
"""None is a separator."""
