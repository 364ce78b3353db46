"""Narrowing the queue, and listing it in other orders."""

from dataclasses import dataclass

import numpy as np

from terrablink.arrays import Array
from terrablink.project.project import Project

UNCLAIMED = "\n"  # no group's key


@dataclass(frozen=True)
class Filter:
    """Every condition that is set must hold."""

    frames: frozenset[str] | None = None
    """The dates on which the change may first appear."""
    group: str | None = None
    """A group's key, or UNCLAIMED. It takes labelled and predicted cues."""
    least_area: float = 0.0
    most_area: float = np.inf
    """In square metres; in pixels where there is no CRS."""
    labelled: bool = False
    """List the labelled cues, latest first, instead of the waiting ones."""
    ids: tuple[str, ...] | None = None
    """Just these, in this order: a search's results."""


def listed(project: Project, wanted: Filter, rank: Array | None = None, in_view: Array | None = None) -> Array:
    """Rows of the cue table. `rank` orders them instead of their priority; `in_view` is a mask."""
    table, review = project.table, project.review
    if wanted.labelled:
        rows = np.array([table.row_of(one) for one in reversed(project.labels())], int)
    elif wanted.ids is not None:
        rows = np.array([table.row_of(one) for one in wanted.ids if one in table], int)
        rows = rows[review.shown[rows] & (review.label[rows] < 0) & ~review.later[rows]]
    else:
        rows = review.order
        rows = rows if rank is None else rows[np.argsort(rank[rows] + len(table) * review.later[rows], kind="stable")]
    keep = np.ones(len(table), bool) if in_view is None else in_view.copy()
    if wanted.frames is not None:
        keep &= np.isin(table.after_frame, list(wanted.frames))
    if wanted.group is not None:
        keys = [group.key for group in review.groups]
        keep &= review.predicted()[0] == (keys.index(wanted.group) if wanted.group in keys else -1)
    if wanted.least_area or np.isfinite(wanted.most_area):
        area = np.where(np.isnan(table.area_m2), table.area_px, table.area_m2)
        keep &= (area >= wanted.least_area) & (area <= wanted.most_area)
    return rows[keep[rows]]
