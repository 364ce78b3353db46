"""Which sites teach the others. A *teacher* is a taught site of the project, or one that came with saved groups.

Only a few teach, so that a click costs the same however many sites have been taught. Every site keeps its own lessons.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from terrablink.cache import Cache
from terrablink.errors import Cancelled, Error
from terrablink.mapping.families import Family
from terrablink.mapping.map_tiles import NO_GROUP
from terrablink.mapping.shared_classifier import SharedClassifier, SiteRows
from terrablink.mapping.training_samples import TrainingSamples

MAX_SAVED_TEACHERS = 32
"""Of those that came with saved groups, the latest so many teach."""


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
    is_at_hand: Callable[[], bool]
    """Whether its rows or its imagery are. It looks once, and only when asked. One that is not is *lost*."""

    def read_rows(self) -> SiteRows:
        """A failure is refused, since a map without these rows would be another map under the same digest."""
        try:
            return self.load()
        except Cancelled:
            raise
        except Error as error:
            raise Error(f"What was taught at {self.site} cannot be read. {error}") from error


def choose_sites(taught: Sequence[tuple[str, TrainingSamples]]) -> list[str]:
    """The sites that teach: those with most spots, and then those with most findings. Ties keep their order."""

    def count_samples(samples: TrainingSamples) -> tuple[int, int, int]:
        cues = samples.teaching_cues.all
        return len(samples.spots), sum(cue.group != NO_GROUP for cue in cues), len(cues)

    chosen: list[str] = []
    covered: set[int] = set()
    without_spots = 0
    for site, samples in sorted(taught, key=lambda one: count_samples(one[1]), reverse=True):
        groups = set(samples.taught_groups.tolist())
        fits_without_spots = samples.teaching_cues.all and without_spots < PARAMS.max_sites_without_spots
        if groups - covered or (len(chosen) < PARAMS.max_sites and (samples.spots or fits_without_spots)):
            chosen.append(site)
            covered |= groups
            without_spots += not samples.spots
    return chosen


class Teachers:
    """Those of all the sites whose bands can be compared. Any thread may use it."""

    def __init__(self, teachers: Sequence[Teacher], families: Sequence[Family]) -> None:
        self._families = families
        # The order sways the fit a little, and a digest differs between projects that had the same clicks.
        self._chosen = sorted(teachers, key=lambda teacher: (teacher.source, teacher.digest))
        self._classifier: Cache[SharedClassifier | None] = Cache.counting(1)

    @cached_property
    def all(self) -> list[Teacher]:
        """A lost one stops no site's map. It is left out, of the digests too."""
        return [teacher for teacher in self._chosen if teacher.is_at_hand()]

    @cached_property
    def digests(self) -> list[str]:
        return [teacher.digest for teacher in self.all]

    @property
    def lost_sites(self) -> list[str]:
        return [teacher.site for teacher in self._chosen if teacher.site and not teacher.is_at_hand()]

    def list_groups_for(self, site: str) -> frozenset[int]:
        """Those that some other teacher than this site has been taught."""
        others = (teacher for teacher in self._chosen if teacher.site != site)
        return frozenset().union(*(teacher.groups for teacher in others if teacher.is_at_hand()))

    def list_lost_for(self, site: str) -> list[str]:
        """The other sites whose rows this site's map would have, if they were not lost."""
        would_learn = any(teacher.groups for teacher in self._chosen if teacher.site != site)
        return [lost for lost in self.lost_sites if lost != site] if would_learn else []

    def fit(self) -> SharedClassifier | None:
        """Once. None if no teacher has rows of a group."""
        return self._classifier.get(None, self._fit)

    def _fit(self) -> SharedClassifier | None:
        sites = [teacher.read_rows() for teacher in self.all]
        has_rows = any(part.group != NO_GROUP and len(part.features) for site in sites for part in site)
        return SharedClassifier(sites, self._families) if has_rows else None
