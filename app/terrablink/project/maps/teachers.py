"""Which sites teach the others. A *teacher* is a taught site of the project, or one that came with saved groups.

Only a few teach, so that a click costs the same however many sites have been taught. Every site keeps its own lessons.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from terrablink.cache import Cache
from terrablink.errors import Cancelled, Error
from terrablink.mapping.map_tiles import NO_GROUP
from terrablink.mapping.shared_classifier import SharedClassifier, SiteRows
from terrablink.mapping.training_samples import TrainingSamples

MAX_SAVED_TEACHERS = 32
"""Of those that came with saved groups, the latest so many teach."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TeacherParams:
    max_sites: int = 16
    """More teach only if each has a group that those lack."""
    max_sites_without_spots: int = 4
    """Labels reach many sites in minutes, and each teacher's imagery has to be read once."""


PARAMS = TeacherParams()


class Teacher(NamedTuple):
    site: str | None
    """None if it came with saved groups."""
    source: str
    """The digest of its imagery."""
    digest: str
    """Of its rows."""
    groups: frozenset[int]
    load: Callable[[], SiteRows]
    """It may read the site's imagery."""

    def load_if_possible(self) -> SiteRows:
        """No rows if its imagery is missing or cannot be mapped, which must not stop the other sites."""
        try:
            return self.load()
        except Cancelled:
            raise
        except Error as error:
            _log.warning("What was taught at %s is left out. %s", self.site, error)
            return ()


def choose_sites(taught: Sequence[tuple[str, TrainingSamples]]) -> list[str]:
    """The sites that teach: those with most spots, and then those with most findings. Ties keep their order."""

    def count_samples(samples: TrainingSamples) -> tuple[int, int, int]:
        cues = samples.cues.all
        return len(samples.spots), sum(cue.group != NO_GROUP for cue in cues), len(cues)

    chosen: list[str] = []
    covered: set[int] = set()
    without_spots = 0
    for site, samples in sorted(taught, key=lambda one: count_samples(one[1]), reverse=True):
        groups = set(samples.taught_groups.tolist())
        fits_without_spots = samples.cues.all and without_spots < PARAMS.max_sites_without_spots
        if groups - covered or (len(chosen) < PARAMS.max_sites and (samples.spots or fits_without_spots)):
            chosen.append(site)
            covered |= groups
            without_spots += not samples.spots
    return chosen


class Teachers:
    """Those of all the sites that have the same bands. Any thread may use it."""

    def __init__(self, teachers: Sequence[Teacher]) -> None:
        self.all = sorted(teachers, key=lambda teacher: teacher.digest)
        self.digests = [teacher.digest for teacher in self.all]
        self._classifier: Cache[SharedClassifier | None] = Cache.counting(1)

    def list_groups_for(self, site: str) -> frozenset[int]:
        """Those that some other teacher than this site has been taught."""
        return frozenset().union(*(teacher.groups for teacher in self.all if teacher.site != site))

    def fit(self) -> SharedClassifier | None:
        """Once. None if no teacher has rows of a group."""
        return self._classifier.get(None, self._fit)

    def _fit(self) -> SharedClassifier | None:
        sites = [teacher.load_if_possible() for teacher in self.all]
        has_rows = any(part.group != NO_GROUP and len(part.features) for site in sites for part in site)
        return SharedClassifier(sites) if has_rows else None
