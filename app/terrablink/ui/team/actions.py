"""The actions that merge projects, and say who is labelling."""

from functools import partial
from pathlib import Path

from terrablink.errors import WouldAddSites
from terrablink.progress import Progress
from terrablink.project import clean_name, home, open_project
from terrablink.ui.actions import Action, MenuEntry, always, reviewing
from terrablink.ui.error_reporter import strip_advice
from terrablink.ui.team.controller import TeamController
from terrablink.ui.widgets import dialogs
from terrablink.ui.workers import make_subprocess_task


def _ask_analyst(team: TeamController) -> None:
    def rename(text: str, _: str) -> None:
        preferences = home.preferences()
        preferences.analyst = clean_name(text) if text.strip() else ""
        home.save(preferences)
        if team.session.project:
            team.session.project.analyst = home.analyst()

    dialogs.ask_text(team.window, "Analyst", "The name that your labels carry:", rename, home.analyst())


def _merge_files(project: Path, other: Path, analyst: str, new_sites: bool, progress: Progress) -> int | str:
    """The number of new actions, or else the question whether to take the other project's own sites."""
    with open_project(project, analyst=analyst) as opened:
        try:
            return opened.merge(other, new_sites=new_sites)
        except WouldAddSites as refusal:
            return strip_advice(refusal)


def _merge(team: TeamController) -> None:
    session = team.session

    def start(other: Path, new_sites: bool = False) -> None:
        if project := session.project:
            merge = partial(_merge_files, project.path, other, project.analyst, new_sites)
            team.tasks.add(make_subprocess_task(merge, "Merging"), partial(finish, other))

    def finish(other: Path, outcome: int | str) -> None:
        if isinstance(outcome, str):
            dialogs.confirm(team.window, outcome, "Take them too", partial(start, other, True))
            return
        session.poll()
        session.announced.emit(f"Merged {outcome:,} new actions from {other.name}")
        if session.project and session.project.disagreements():
            team.panel_wanted.emit(team.history)

    dialogs.ask_folder(team.window, "Another analyst's project (a .blink folder)", start)


ACTIONS: list[MenuEntry[TeamController]] = [
    Action("merge", "Merge a project…", "Take in another analyst's labels", run=_merge, when=reviewing),
    Action(
        "disagreements",
        "Disagreements",
        "Decide where analysts differ",
        run=lambda team: team.panel_wanted.emit(team.history),
        when=reviewing,
    ),
    Action("analyst", "Analyst's name…", "The name that your labels carry", run=_ask_analyst, when=always),
]
