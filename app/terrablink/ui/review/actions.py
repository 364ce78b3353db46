"""The actions of the queue, labels and groups, and going to a position."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from terrablink.errors import Error
from terrablink.imagery import positions
from terrablink.imagery.grid import Grid
from terrablink.project import Site
from terrablink.ui.actions import Action, MenuEntry, Submenu, can_map, checking, reviewing, viewing
from terrablink.ui.models.group_keys import NUMBERS
from terrablink.ui.review.controller import ReviewController
from terrablink.ui.widgets import dialogs

_SHEET_FILES = "Edited exports (*.gpkg *.geojson *.json *.csv)"
_GROUP_FILES = "Saved groups (*.json)"
_GO_TO_SPAN_PX = 128

_QUEUE: list[MenuEntry[ReviewController]] = [
    Action(
        "next_cue",
        "Next cue",
        "Fly to the next cue",
        run=lambda review: review.session.step(1),
        when=reviewing,
        key="Down",
        repeats=True,
    ),
    Action(
        "previous_cue",
        "Previous cue",
        "Fly to the cue above",
        run=lambda review: review.session.step(-1),
        when=reviewing,
        key="Up",
        repeats=True,
    ),
    Action(
        "tour",
        "Tour",
        "Fly through the queue hands-free",
        run=lambda review: review.tour.toggle(),
        when=reviewing,
        key="T",
        checked=lambda review: review.tour.running,
        icon="airplane",
    ),
    Action(
        "filter",
        "Filter",
        "Narrow the queue by site, date, group, size, view, or what lasted or is new",
        run=lambda review: review.queue.filters.toggle(),
        when=reviewing,
        key="Ctrl+F",
        checked=lambda review: not review.queue.filters.isHidden(),
        icon="filter-variant",
    ),
    Action(
        "bring_back_cloud",
        "Bring back suspected cloud",
        "Rank the cues on suspected cloud like any other, or send them to the end again",
        run=lambda review: review.session.toggle_suspected_cloud(),
        when=lambda review: reviewing(review) and review.session.lists_suspected_cloud,
        key="Ctrl+K",
        checked=lambda review: bool(review.session.project and review.session.project.cloud_brought_back),
    ),
]

_SELECTION: list[MenuEntry[ReviewController]] = [
    Action(
        "select_all",
        "Select all listed",
        "Select every cue that the queue and its filter show",
        run=lambda review: review.session.pick(review.board.audit.list_shown() or review.session.listed or ()),
        when=reviewing,
        key="Ctrl+A",
    ),
    Action(
        "lasso",
        "Lasso",
        "Select the outlined cues by dragging round them",
        run=lambda review: review.canvas.toggle_tool("lasso"),
        when=can_map,
        key="Shift+L",
        checked=lambda review: review.canvas.tool == "lasso",
        icon="lasso",
    ),
    Action(
        "accept_confident",
        "Accept confident predictions…",
        "See the cues that are surely in a group, and label them at once",
        run=lambda review: review.show_confident(),
        when=lambda review: reviewing(review) and bool(review.session.groups),
        key="Ctrl+Shift+A",
        icon="check-all",
    ),
]


def _group_action(number: int) -> Action[ReviewController]:
    def name(review: ReviewController) -> str:
        group = review.session.keys.groups.get(number)
        return f"Into {group.name}" if group else ""

    return Action(
        f"group_{number}",
        f"Group {number}",
        f"Label the cue with group {number}, and move on",
        run=lambda review: review.label_by_number(number),
        when=reviewing,
        shown=lambda review: number in review.session.keys.groups,
        key=str(number),
        live_text=name,
    )


def _can_confirm(review: ReviewController) -> bool:
    """Not while a shape is being drawn, which Enter finishes, nor during a check."""
    return reviewing(review) and not (review.canvas.has_work or checking(review))


def _write_note(review: ReviewController) -> None:
    review.panel_wanted.emit(review.evidence)
    review.remove_pin()
    review.evidence.note.setFocus()


_LABELS: list[MenuEntry[ReviewController]] = [
    Action(
        "important",
        "Important",
        "Label the cue important, bring more like it, and move on",
        run=lambda review: review.label("Important", "important"),
        when=reviewing,
        key="I",
        icon="star-outline",
    ),
    Action(
        "ignore",
        "Ignore",
        "Label the cue a false alarm, sink its kind, and move on",
        run=lambda review: review.label("Ignore", "ignore"),
        when=reviewing,
        key="X",
        live_text=lambda review: "Reject" if review.session.listing else "",
        icon="close",
    ),
    Action(
        "confirm",
        "Confirm the prediction",
        "Label the cue with the group that it is perhaps in, and move on",
        run=lambda review: review.confirm(),
        when=_can_confirm,
        key="Return",
    ),
    Action(
        "new_group",
        "New group…",
        "Start a named group with this cue, and move on",
        run=lambda review: review.new_group(),
        when=reviewing,
        key="G",
        icon="tag-plus-outline",
    ),
    *map(_group_action, NUMBERS),
    Action(
        "later",
        "Later",
        "Set the cue aside; this teaches nothing",
        run=lambda review: review.set_aside(),
        when=reviewing,
        key="L",
        icon="clock-outline",
    ),
    Action(
        "unlabel",
        "Unlabel",
        "Return the cue to the queue",
        run=lambda review: review.unlabel(),
        when=reviewing,
        key="U",
    ),
    Action(
        "note",
        "Write a note",
        "Add a note to the cue; Enter finishes it",
        run=_write_note,
        when=reviewing,
        key="Ctrl+E",
    ),
    Action(
        "time_plot",
        "Time plot…",
        "Enlarge the plot of the cue or pixel through time, and save it",
        run=lambda review: review.evidence.plots.open_large(),
        when=lambda review: review.display.count > 2 and review.evidence.history.place is not None,
    ),
    Action(
        "undo",
        "Undo",
        "Take back your last action",
        run=lambda review: review.undo(),
        when=reviewing,
        key="Ctrl+Z",
        icon="undo",
    ),
    Action(
        "redo", "Redo", "Do it again", run=lambda review: review.redo(), when=reviewing, key="Ctrl+Shift+Z", icon="redo"
    ),
]


def _save_groups(review: ReviewController) -> None:
    def save(path: Path) -> None:
        # The dialog has asked before replacing a file.
        review.session.act(lambda project: project.save_groups(path, overwrite=True), f"Wrote {path.name}")

    if project := review.session.project:
        dialogs.ask_save(review.window, "Save groups", _GROUP_FILES, f"{project.path.stem}.groups.json", save)


def _apply_groups(review: ReviewController) -> None:
    def apply(path: Path) -> None:
        review.session.act(lambda project: project.apply_groups(path), "Applied the groups")

    dialogs.ask_file(review.window, "Apply saved groups", _GROUP_FILES, apply)


_GROUPS: list[MenuEntry[ReviewController]] = [
    Submenu("Groups", fill=lambda review, menu: review.group_menus.fill_groups_menu(menu)),
    Action(
        "save_groups", "Save groups…", "Keep what was learnt, for another project", run=_save_groups, when=reviewing
    ),
    Action(
        "apply_groups",
        "Apply saved groups…",
        "Start from what was learnt in another project",
        run=_apply_groups,
        when=reviewing,
    ),
]


def _has_news(review: ReviewController) -> bool:
    return reviewing(review) and review.news.has_news


_NEWS: list[MenuEntry[ReviewController]] = [
    Action(
        "only_new",
        "Only what is new",
        "List the cues that came since your last review, or go back to the whole queue",
        run=lambda review: review.news.toggle(),
        when=_has_news,
        checked=lambda review: review.session.filter.new,
    ),
    Action(
        "report_news",
        "Report what is new…",
        "Write a report that begins with the new cues, and the findings that grew or did not last",
        run=lambda review: review.news_report_wanted.emit(),
        when=_has_news,
    ),
    Action(
        "finish_review",
        "Finish the review",
        "These dates are no longer new to you. Unlabelled cues stay in the queue",
        run=lambda review: review.news.finish(),
        when=_has_news,
    ),
]


def _import_labels(review: ReviewController) -> None:
    def read(path: Path) -> None:
        review.session.act(lambda project: dialogs.inform(review.window, str(project.import_labels(path))))

    dialogs.ask_file(review.window, "Import labels", _SHEET_FILES, read)


_IMPORTS: list[MenuEntry[ReviewController]] = [
    Action(
        "import_labels",
        "Import labels…",
        "Take labels from an export that was edited elsewhere",
        run=_import_labels,
        when=reviewing,
    )
]


def _locate(text: str, here: Grid, sites: Sequence[Site]) -> tuple[Site | None, tuple[float, float]]:
    """The pixel of a typed position: on the imagery on view, or else at the first of the sites that shows it."""
    try:
        return None, positions.locate(text, here)
    except Error:
        for site in sites:
            with suppress(Error):
                return site, positions.locate(text, site.survey.grid)
        raise


def _go_to(review: ReviewController) -> None:
    def show(col: float, row: float) -> None:
        review.viewport.navigator.go_to(col, row, _GO_TO_SPAN_PX)
        review.pin_pixel(np.array([col, row]))

    def go(text: str, _: str) -> None:
        if scene := review.viewport.scene:
            project = review.display.project
            sites = [site for site in project.sites() if site.survey.grid.is_georeferenced] if project else []
            site, pixel = _locate(text, scene.terrain.grid, sites)
            if site:
                review.viewport.visit(site.name, partial(show, *pixel))
            else:
                show(*pixel)

    dialogs.ask_text(review.window, "Go to", "A position in degrees, DMS, UTM or MGRS:", go)


_GO_TO: list[MenuEntry[ReviewController]] = [
    Action(
        "go_to",
        "Go to…",
        "Fly to a position in degrees, DMS, UTM or MGRS",
        run=_go_to,
        when=viewing,
        key="Ctrl+G",
        icon="crosshairs-gps",
    )
]

ACTIONS = [*_QUEUE, *_SELECTION, *_LABELS, *_GROUPS, *_NEWS, *_IMPORTS, *_GO_TO]
