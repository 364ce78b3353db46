"""The actions that play the dates."""

from terrablink.ui.actions import Action, MenuEntry, several_dates
from terrablink.ui.briefing.controller import BriefingController
from terrablink.ui.briefing.playback import MIN_SERIES_DATES


def _has_series(briefing: BriefingController) -> bool:
    return briefing.display.count >= MIN_SERIES_DATES


ACTIONS: list[MenuEntry[BriefingController]] = [
    Action(
        "play",
        "Play or pause",
        "Play through the dates",
        run=lambda briefing: briefing.playback.play(),
        when=several_dates,
        key="Space",
        checked=lambda briefing: briefing.display.playing,
        icon="play",
        checked_icon="pause",
    ),
    Action(
        "next_date",
        "Next date",
        "Step forward",
        run=lambda briefing: briefing.playback.step(1),
        when=several_dates,
        key="Right",
        repeats=True,
        icon="skip-next",
    ),
    Action(
        "previous_date",
        "Previous date",
        "Step back",
        run=lambda briefing: briefing.playback.step(-1),
        when=several_dates,
        key="Left",
        repeats=True,
        icon="skip-previous",
    ),
    Action(
        "loop",
        "Loop",
        "Go on from the last date to the first",
        run=lambda briefing: briefing.display.toggle("loop"),
        when=several_dates,
        checked=lambda briefing: briefing.display.shown.loop,
        icon="repeat",
    ),
    Action(
        "faster",
        "Faster",
        "Play and flicker faster",
        run=lambda briefing: briefing.playback.speed_up(),
        when=several_dates,
        key="]",
    ),
    Action(
        "slower",
        "Slower",
        "Play and flicker slower",
        run=lambda briefing: briefing.playback.slow_down(),
        when=several_dates,
        key="[",
    ),
    Action(
        "clear_dates_only",
        "Play clear dates only",
        "Skip the dates on which cloud hides the ground on view",
        run=lambda briefing: briefing.playback.toggle_clear_only(),
        when=_has_series,
        checked=lambda briefing: briefing.display.shown.clear_only,
        icon="weather-sunny",
    ),
    Action(
        "play_from_here",
        "Start playback at this date",
        "Leave the earlier dates out of playback and films",
        run=lambda briefing: briefing.playback.start_at(briefing.display.shown.date),
        when=_has_series,
    ),
    Action(
        "play_to_here",
        "End playback at this date",
        "Leave the later dates out of playback and films",
        run=lambda briefing: briefing.playback.end_at(briefing.display.shown.date),
        when=_has_series,
    ),
    Action(
        "play_whole_series",
        "Play from first to last",
        "Put the timeline's handles back at its ends",
        run=lambda briefing: briefing.playback.limit(0, briefing.display.count - 1),
        when=lambda briefing: len(briefing.playback.span) < briefing.display.count,
    ),
]
