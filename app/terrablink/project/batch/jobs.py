"""What a caller asks to have done at each site, and what came of it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from terrablink.change.settings import Settings
from terrablink.errors import Error
from terrablink.imagery.acquisitions import Acquisition, Survey
from terrablink.imagery.delivery.intake import Delivery
from terrablink.imagery.inputs import Input
from terrablink.progress import Progress
from terrablink.project.log.updates import RevisedTotal
from terrablink.project.storage.records import Detection
from terrablink.project.storage.unfinished_sites import Request
from terrablink.units import format_count

_MAX_NAMED_FAILURES = 30


class NewSurvey(NamedTuple):
    """Detect a new site, or a known one again. Its labels stay."""

    survey: Survey
    settings: Settings
    pixel_size_m: float | None = None
    """For imagery with no CRS. Without it, a known site keeps its own."""
    known_acquisitions: Collection[str] | None = None
    """If the survey was edited from the site's own, the ids of the dates that it had then."""


class NewDates(NamedTuple):
    """Add a delivery to a known site. Only its new dates are scored, unless they enlarge the grid."""

    delivery: Delivery
    seen_files: Collection[Path] = ()
    """Those that no later update need look at."""
    model: Input | None = None
    """The name or folder that the site's image model has on this machine."""


class SiteJob(NamedTuple):
    name: str | None
    """None for the only site of a project, which is named after its folder if it is new."""
    prepare: Callable[[Detection | None, Progress], NewSurvey | NewDates | None]
    """Fetches or reads the imagery, given what the project has of the site. None means that there is nothing to do.

    It is called under the project's lock, shortly before the site's turn.
    """
    source: str = ""
    """One of the site's files. If the site fails, the project forgets that once this file is gone."""
    request: Request = Request()


@dataclass
class Outcome:
    """What a run did at each site."""

    job_count: int
    stored: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    """The sites that were given a survey which the project already held."""
    added: dict[str, list[Acquisition]] = field(default_factory=dict)
    """The dates that are new or have grown, at the sites that were given `NewDates`."""
    revised: dict[str, tuple[RevisedTotal, ...]] = field(default_factory=dict)
    """The earlier totals that those dates changed."""
    failures: dict[str, Error] = field(default_factory=dict)

    def raise_failures(self) -> None:
        """Raise one `Error` that names each site that failed, if any did."""
        if not self.failures:
            return
        if self.job_count == 1:
            raise next(iter(self.failures.values()))
        sites = format_count(self.job_count, "site")
        if len(self.failures) == self.job_count:
            opening = f"All {sites} failed."
        else:
            opening = f"{len(self.failures):,} of {sites} failed, and the rest are done."
        lines = [f"{site}: {error}" for site, error in self.failures.items()]
        if (more := len(lines) - _MAX_NAMED_FAILURES) > 1:
            lines[_MAX_NAMED_FAILURES:] = [f"And {more:,} more, which `terrablink info` lists."]
        raise Error("\n".join([f"{opening} The same command tries them again.", *lines]))
