"""How far the review of each site has come. It is counted without reading the cues that are not in memory."""

from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.acquisitions import Survey
from terrablink.project.log.journal import Journal
from terrablink.project.queue.coverage import Coverage

_LOOKING_ACTIONS = ("label", "later", "mark")  # accepted predictions and imported labels take no looks


class SiteProgress(NamedTuple):
    cues: int
    """Those that wait and those that are labelled."""
    waiting: int
    labelled: int
    findings: int
    looked_at: float
    """The share of its ground that has been seen from close by on any date, from 0 to 1."""


def measure_progress(journal: Journal) -> dict[str, SiteProgress]:
    """By site."""
    verdicts = journal.cue_labels
    labelled = verdicts.shown & (verdicts.group >= 0)
    of_interest = [at for at, group in enumerate(journal.groups.all) if group.interest != "ignore"]
    counts = zip(
        count_waiting(journal).tolist(),
        _count_by_site(journal, labelled).tolist(),
        _count_by_site(journal, labelled & np.isin(verdicts.group, of_interest)).tolist(),
        strict=True,
    )
    cells = journal.store.count_covered_cells()
    return {
        site: SiteProgress(waiting + done, waiting, done, findings, _measure_share(cells.get(site, 0), one.survey))
        for (site, one), (waiting, done, findings) in zip(journal.detections.items(), counts, strict=True)
    }


def count_waiting(journal: Journal) -> Array:
    """The listed cues that have no label, at each site in turn."""
    verdicts = journal.cue_labels
    unread = np.array(list(journal.cue_counts.values()), int) - _count_by_site(journal, verdicts.detected)
    return unread + _count_by_site(journal, verdicts.shown & (verdicts.group < 0))


def count_looks(journal: Journal) -> int:
    """The cues that this analyst has labelled, marked or set aside, less what was undone. Each time counts."""
    log = journal.log
    own = (event for event in log.events if event.analyst == journal.analyst and event.id not in log.undone)
    edits = (edit for event in own if event.action in _LOOKING_ACTIONS for edit in event.edits)
    return sum(edit.field in ("label", "later") and bool(edit.value) for edit in edits)


def _count_by_site(journal: Journal, mask: Array) -> Array:
    return np.bincount(journal.table.site_number[mask], minlength=len(journal.detections))


def _measure_share(cells: int, survey: Survey) -> float:
    if not cells:
        return 0.0
    return min(cells * Coverage.CELL_PX**2 / survey.count_pixels(), 1.0)
