"""The actions that merge projects, settle disagreements, audit labels, and say who is labelling."""

from functools import partial
from pathlib import Path

from terrablink.errors import WouldAddSites
from terrablink.progress import Progress
from terrablink.project import clean_name, home, open_project
from terrablink.ui.actions import Action, MenuEntry, always, reviewing
from terrablink.ui.error_reporter import strip_advice
from terrablink.ui.team.controller import TeamController
from terrablink.ui.team.dispute_list import CHOICE_KEYS
from terrablink.ui.widgets import dialogs
from terrablink.ui.workers import make_subprocess_task
from terrablink.units import format_count


def _ask_analyst(team: TeamController) -> None:
    def rename(text: str, _: str) -> None:
        preferences = home.preferences()
        preferences.analyst = clean_name(text) if text.strip() else ""
        home.save(preferences)
        if team.session.project:
            team.session.project.analyst = home.analyst()
            team.history.refresh()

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
        team.panel_wanted.emit(team.history)
        if outcome:
            session.announced.emit(f"Merged {format_count(outcome, 'new action')} from {other.name}")
        if not team.settling.current:
            team.settling.show_next()

    dialogs.ask_folder(team.window, "Another analyst's project (a .blink folder)", start)


def _make_settling_action(number: int) -> Action[TeamController]:
    return Action(
        f"settle_{number + 1}",
        f"Settle with answer {number + 1}",
        "Settle the disagreement on view, and go to the next",
        run=lambda team: team.settling.settle(number),
        when=lambda team: reviewing(team) and team.settling.can_settle(number),
        key=CHOICE_KEYS[number],
    )


ACTIONS: list[MenuEntry[TeamController]] = [
    Action("merge", "Merge a project…", "Take in another analyst's labels", run=_merge, when=reviewing),
    Action(
        "disagreements",
        "Disagreements",
        "Go to the next thing on which analysts differ, and see how far they agree",
        run=lambda team: team.show_next_disagreement(),
        when=reviewing,
        key="Ctrl+Shift+D",
    ),
    *map(_make_settling_action, range(len(CHOICE_KEYS))),
    Action(
        "audit",
        "Audit labels",
        "Show every label of a group, with those that look out of place first",
        run=lambda team: team.audit(),
        when=lambda team: reviewing(team) and bool(team.session.groups),
        key="Ctrl+B",
    ),
    Action("analyst", "Analyst's name…", "The name that your labels carry", run=_ask_analyst, when=always),
]
