"""The ways to compare two dates."""

from terrablink.ui.actions.declaration import Action, Entry, Toolbar, can_measure, several_dates
from terrablink.ui.models.display import CompareMode


def _compare(mode: CompareMode, text: str, tip: str, *, key: str, icon: str) -> Action:
    return Action(
        mode,
        text,
        tip,
        run=lambda desk: desk.display.compare(mode),
        when=several_dates,
        key=key,
        checked=lambda desk: desk.display.shown.mode == mode,
        icon=icon,
        toolbar=Toolbar.COMPARING,
        worded=True,
    )


ENTRIES: list[Entry] = [
    _compare("flicker", "Flicker", "Alternate between two dates", key="F", icon="lightning-bolt-outline"),
    _compare("swipe", "Swipe", "Drag a divider between two dates", key="S", icon="compare"),
    _compare("blend", "Blend", "Fade between two dates", key="D", icon="circle-opacity"),
    _compare("side", "Side by side", "Two dates with linked cameras", key="V", icon="view-split-vertical"),
    _compare("two-colour", "Two-colour", "The earlier date in red and the later in cyan", key="C", icon="set-center"),
    None,
    Action(
        "compare_dates",
        "Compare dates…",
        "Find the changes between any two dates or periods",
        run=lambda desk: desk.comparison.ask(),
        when=can_measure,
        key="Ctrl+T",
        icon="calendar-range-outline",
        toolbar=Toolbar.MARKING,
    ),
]
