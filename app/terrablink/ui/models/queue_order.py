"""How the window lists the queue: in which order, where it is folded, and for how many looks."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QObject, Signal

from terrablink.arrays import Array
from terrablink.learning.discovery import discover
from terrablink.learning.pca import fit_whitening
from terrablink.progress import Progress
from terrablink.project import CueList, Filter, Project, Shortlist
from terrablink.ui.workers import Worker, make_subprocess_task


class OrderChoice(NamedTuple):
    """An order in which the queue can be listed."""

    method: str
    """A method of `discover`, "score", or nothing for the queue's own ranking."""
    name: str
    explanation: str


MAIN_ORDERS = (
    OrderChoice("", "Best first", "Learns from each label what you want."),
    OrderChoice("score", "Strongest first", "By score alone, whatever you label."),
    OrderChoice("auto", "Rare kinds first", "Shows each kind of change early."),
)
MORE_ORDERS = (
    OrderChoice("highpass-kernel", "Small clumps first", "A few alike, with few others near them."),
    OrderChoice("highpass-neighbours", "Close twins first", "Cues that have a handful of look-alikes."),
    OrderChoice("highpass-svm", "Dense spots first", "Where more are alike than chance gives."),
    OrderChoice("interleave", "One of each kind", "The oddest cue of each kind in turn."),
    OrderChoice("anomaly", "Oddest first", "The least like the average cue."),
    OrderChoice("anomaly-svm", "Loneliest first", "The least like any other cues."),
    OrderChoice("random", "Random", "A fair sample of all the cues."),
)


class LookBudget:
    """How many looks the analyst can afford, counted from when that was said."""

    def __init__(self) -> None:
        self.looks = 0
        """0 is no limit."""
        self._taken_before = 0

    def start(self, project: Project, looks: int) -> None:
        self.looks, self._taken_before = looks, project.count_looks()

    def count_left(self, project: Project) -> int | None:
        """None if there is no limit. Undoing a look gives it back, unless it was taken before the start."""
        if not self.looks:
            return None
        taken = project.count_looks()
        self._taken_before = min(self._taken_before, taken)
        return max(self.looks - (taken - self._taken_before), 0)


class Ordering(QObject):
    """Lists the queue in the chosen order. In its own order, the cues that stand out lead and the rest are folded."""

    arrived = Signal()
    """An order that took time to work out."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.worker = Worker(self)
        self.reset()

    def reset(self) -> None:
        self.worker.cancel()
        self.method = ""
        self.budget = LookBudget()
        self.shortlist: Shortlist | None = None
        """That of the last list. None if it was in another order, or was narrowed by more than a site or its news."""
        self.unfolded = False
        """Whether the analyst has asked for the folded cues, since the filter last changed."""
        self._wanted = Filter()
        self._ranked: CueList | None = None
        """The cues in the chosen order, if that is not the queue's own."""

    def list_cues(self, project: Project, wanted: Filter) -> CueList:
        if wanted != self._wanted:
            self._wanted, self.unfolded = wanted, False
        listed = project.listed(wanted, self._ranked)
        if self.method or wanted != Filter(site=wanted.site, new=wanted.new):
            self.shortlist = None
            return listed
        self.shortlist = project.shortlist(wanted)
        return self.shortlist.cues + listed.without(self.shortlist.cues)

    def find_fold(self, listed: CueList | None, chosen: Sequence[str]) -> int | None:
        """The position from which a list is folded away. None if it is not, as while a cue beyond it is chosen."""
        if self.unfolded or not (self.shortlist and listed):
            return None
        leading = self.shortlist.cues
        last = listed.position(leading[-1]) if leading else None  # cues that were passed over may stand above it
        fold = max(len(leading), 0 if last is None else last + 1)
        rest = listed.take(slice(fold, None))
        return fold if rest and not rest.only(chosen) else None

    def rank(self, project: Project, site: str | None) -> None:
        """Work out the chosen order. Until a slow one has `arrived`, the cues are listed in the queue's own."""

        def keep(order: Array) -> None:
            self._ranked = cues.take(order)
            self.arrived.emit()

        self.worker.cancel()
        if not self.method:
            return
        if site:
            project.all_cues(site)  # which brings all of that site's cues into memory
        if not (cues := project.all_cues()):
            return
        if self.method == "score":
            self._ranked = cues.take(np.argsort(-cues.scores, kind="stable"))
            return
        rows = project.grouping_space()
        if looks := self.budget.count_left(project):  # a plan for so few looks must not spend them on labelled cues
            waiting = ~np.isin(list(cues), list(project.listed(Filter(labelled=True))))
            cues, rows = cues.take(waiting), rows[waiting]
        if len(cues):
            task = partial(_order_by_discovery, rows, self.method, looks or None)
            self.worker.start(make_subprocess_task(task, "Ordering the cues"), keep)

    def forget_ranks(self) -> None:
        self._ranked = None


def _order_by_discovery(rows: Array, method: str, budget: int | None, progress: Progress) -> Array:
    return discover(rows @ fit_whitening(rows, 0.3, count=8), method, budget=budget)
