"""The actions that play the dates, and save the view."""

from terrablink.ui.actions import Action, MenuEntry, several_dates, viewing
from terrablink.ui.briefing.controller import BriefingController

ACTIONS: list[MenuEntry[BriefingController]] = [
    Action(
        "play",
        "Play or pause",
        "Play through the dates",
        run=lambda briefing: briefing.display.play(),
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
        run=lambda briefing: briefing.display.step(1),
        when=several_dates,
        key="Right",
        repeats=True,
        icon="skip-next",
    ),
    Action(
        "previous_date",
        "Previous date",
        "Step back",
        run=lambda briefing: briefing.display.step(-1),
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
        run=lambda briefing: briefing.display.faster(),
        when=several_dates,
        key="]",
    ),
    Action(
        "slower",
        "Slower",
        "Play and flicker slower",
        run=lambda briefing: briefing.display.slower(),
        when=several_dates,
        key="[",
    ),
    Action(
        "save_view",
        "Save view as PNG…",
        "Save the picture on screen",
        run=lambda briefing: briefing.recorder.ask_picture(),
        when=viewing,
        key="Ctrl+P",
    ),
    Action(
        "save_playback",
        "Save playback…",
        "Save this view through all dates as an animation",
        run=lambda briefing: briefing.recorder.ask_animation(),
        when=several_dates,
    ),
]
