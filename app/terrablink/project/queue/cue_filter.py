"""The conditions by which an analyst narrows the queue."""

from dataclasses import dataclass

import numpy as np

from terrablink.arrays import Array
from terrablink.project.storage.cue_list import CueList
from terrablink.project.storage.cue_table import CueTable, DateKey

UNCLAIMED = "\n"  # no group's key
ANY_GROUP = "\n\n"  # nor is this


@dataclass(frozen=True)
class Filter:
    """Every condition that is set must hold."""

    acquisitions: frozenset[DateKey] | None = None
    """The dates on which the change may first appear. An id holds at every site, and a (site, id) pair at one."""
    group: str | None = None
    """A group's key, or UNCLAIMED. It takes labelled and predicted cues."""
    least_area: float = 0.0
    most_area: float = np.inf
    """In square metres; in pixels where there is no CRS."""
    among: CueList | None = None
    """Only these, such as the cues in view."""
    labelled: bool = False
    """List the labelled cues, latest first, instead of the waiting ones."""
    ids: tuple[str, ...] | None = None
    """Just these, in this order: a search's results."""
    lasted: bool | None = None
    """Only those that lasted, or only those that did not. Either leaves out those that no later date shows."""
    new: bool = False
    """Only those that came with the dates added since this analyst's last review."""
    site: str | None = None
    """Only the cues of this site, and all of them. Without it, a list of many sites has the best cues of each."""
    imported: bool = False
    """Only the features that were imported from the analyst's own files."""
    proposed_as: str | None = None
    """A group's key, or ANY_GROUP. List its stored proposals that wait for a verdict, in place of the queue."""

    def mask(self, table: CueTable) -> Array:
        """A mask over the table, by the conditions that labels cannot alter."""
        keep = np.ones(len(table), bool)
        if self.among is not None:
            keep &= self.among.mask_in(table)
        if self.site is not None:
            keep &= table.mask_site(self.site)
        if self.acquisitions is not None:
            keep &= table.mask_dates(table.after_frame, self.acquisitions)
        if self.imported:
            keep &= table.imported
        if self.lasted is not None:
            keep &= table.lasted == self.lasted
        if self.least_area or np.isfinite(self.most_area):
            area = np.where(np.isnan(table.area_m2), table.area_px, table.area_m2)
            keep &= (area >= self.least_area) & (area <= self.most_area)
        return keep
