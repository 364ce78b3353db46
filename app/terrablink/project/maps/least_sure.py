"""Which site needs a click most, and where.

A site's *need* is its uncertain ground. Measuring it means drawing the site's map, so each search measures only a few
sites: in turn, one that was neediest when last measured, and one that never has been.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple, Protocol

from terrablink.errors import Cancelled, Error
from terrablink.mapping.area import preview
from terrablink.progress import Progress
from terrablink.project.maps.site_maps import SiteMaps

_MIN_MEASURED_SITES, _MAX_MEASURED_SITES = 2, 12
_MAX_MEASURED_PIXELS = 2_000_000  # over all dates
_STAGE = "Looking for where the map is least sure"


class UnsureSpot(NamedTuple):
    site: str
    x: float
    y: float


class _Sites(Protocol):
    def __getitem__(self, site: str, /) -> SiteMaps: ...

    def digest_at(self, site: str) -> str: ...


class _Need(NamedTuple):
    digest: str
    """Of the map that was measured."""
    unsure_px: float
    spot_count: int

    def weigh(self, offered: int = 0) -> float:
        """Each click that a site has had, or has been offered, leaves less to gain from the next."""
        return self.unsure_px / (1 + self.spot_count + offered)


class LeastSureSearch:
    """It remembers each site's need from one search to the next."""

    def __init__(self) -> None:
        self._needs: dict[str, _Need] = {}

    def find(self, sites: _Sites, names: Sequence[str], count: int, progress: Progress) -> list[UnsureSpot]:
        """Up to `count` spots at the named sites, least sure first. A site that cannot be mapped is passed over."""
        needs = self._measure_some(sites, names, progress)
        turns = sorted(
            ((need.weigh(offered), site) for site, need in needs.items() for offered in range(count)), reverse=True
        )
        order = [site for _, site in turns[:count]]
        places = {site: iter(sites[site].find_least_sure(order.count(site))) for site in dict.fromkeys(order)}
        return [UnsureSpot(site, *place) for site in order if (place := next(places[site], None))]

    def _measure_some(self, sites: _Sites, names: Sequence[str], progress: Progress) -> dict[str, _Need]:
        """The needs that are up to date."""
        known = {site: self._needs[site] for site in names if site in self._needs}
        fresh = {site: need for site, need in known.items() if need.digest == sites.digest_at(site)}
        stale = sorted(known.keys() - fresh.keys(), key=lambda site: (known[site].weigh(), site), reverse=True)
        failures, measured, pixels = [], 0, 0
        for site in _alternate(stale, [site for site in names if site not in known]):
            by_size = min(pixels / _MAX_MEASURED_PIXELS, measured / _MIN_MEASURED_SITES)
            if (done := max(by_size, measured / _MAX_MEASURED_SITES)) >= 1:
                break
            progress(_STAGE, done)
            try:
                maps = sites[site]
                need = _Need(maps.digest, preview.measure_unsure_px(maps.class_map), len(maps.training.spots))
            except Cancelled:
                raise
            except Error as error:
                failures.append(error)
                continue
            fresh[site] = self._needs[site] = need
            measured += 1
            pixels += maps.survey.grid.width * maps.survey.grid.height * len(maps.survey.acquisitions)
        if failures and not fresh:
            raise failures[0]
        return fresh


def _alternate(first: Sequence[str], second: Sequence[str]) -> Iterator[str]:
    return (site for site in chain.from_iterable(zip_longest(first, second)) if site is not None)
