"""The actions for grading."""

from terrablink.ui.actions import Action, MenuEntry, can_measure, reviewing
from terrablink.ui.grading.controller import SAMPLE_SIZE, GradingController


def _has_features(grading: GradingController) -> bool:
    return grading.state is not None


def _some_wait(grading: GradingController) -> bool:
    return reviewing(grading) and bool(grading.state and grading.state.waiting)


def _some_are_predicted(grading: GradingController) -> bool:
    return _some_wait(grading) and bool(grading.state and len(grading.state.counts) > 1)


ACTIONS: list[MenuEntry[GradingController]] = [
    Action(
        "import_features",
        "Import features…",
        "Make the queue of your own footprints, parcels or points, most changed first",
        run=GradingController.ask_file,
        when=can_measure,
        key="Ctrl+I",
    ),
    Action(
        "grade_sample",
        "Grade a sample",
        f"List {SAMPLE_SIZE} of your features, from the most changed to the least, so that the rest can be predicted",
        run=GradingController.list_sample,
        when=_some_wait,
        shown=_has_features,
        key="Shift+G",
    ),
    Action(
        "accept_grades",
        "Accept all predicted grades…",
        "Give each waiting feature its predicted grade, without looking at it",
        run=GradingController.ask_to_accept,
        when=_some_are_predicted,
        shown=_has_features,
    ),
]
