"""The actions that show the start page and open the samples."""

from terrablink.samples import COAST, LOGGING
from terrablink.ui.actions import Action, MenuEntry, always, viewing
from terrablink.ui.start.controller import StartController

ACTIONS: list[MenuEntry[StartController]] = [
    Action(
        "start_page",
        "Start page",
        "The samples and your recent projects",
        run=lambda start: start.show(),
        when=viewing,
        icon="home-outline",
    ),
    Action(
        "sample_coast", "Open the coast sample", COAST.about, run=lambda start: start.open_sample(COAST), when=always
    ),
    Action(
        "sample_logging",
        "Open the logging sample",
        LOGGING.about,
        run=lambda start: start.open_sample(LOGGING),
        when=always,
    ),
]
