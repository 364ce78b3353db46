"""The earlier totals that added dates have changed, and the other sites at which they may have."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from terrablink.errors import Cancelled, Error
from terrablink.imagery.acquisitions import Acquisition
from terrablink.mapping.area.totals import Total
from terrablink.progress import Progress
from terrablink.project.log import updates
from terrablink.project.log.journal import Journal
from terrablink.project.log.updates import RevisedTotal
from terrablink.project.maps.mapper import Mapper


class Revisions:
    """Compares each extended site's totals by year, before a run and after it.

    The project is read once for each of the two, so that the map is fitted twice however many sites there are. Both
    have the same log, so that what an analyst teaches meanwhile is not put down to the new dates.
    """

    def __init__(self, path: Path, analyst: str) -> None:
        self._path, self._analyst = path, analyst
        self._opened = ExitStack()
        self._mapper: Mapper | None = None
        self._before: dict[str, tuple[Total, ...]] = {}
        self._event_ids: set[str] = set()

    def close(self) -> None:
        self._opened.close()
        self._mapper = None

    def note_totals(self, site: str, progress: Progress) -> None:
        """Take a site's totals before its new dates are stored."""
        if self._mapper is None:
            journal = self._opened.enter_context(closing(Journal(self._path, self._analyst)))
            self._mapper = self._opened.enter_context(closing(Mapper(journal)))
            self._event_ids = {event.id for event in journal.log.events}
        self._before[site] = _total_by_year(self._mapper, site, progress)

    def store(
        self, added: Mapping[str, Sequence[Acquisition]], progress: Progress
    ) -> dict[str, tuple[RevisedTotal, ...]]:
        """Take the totals of the sites to which dates were `added` again. Stores and returns those that differ."""
        self.close()
        revised: dict[str, tuple[RevisedTotal, ...]] = dict.fromkeys(added, ())
        if not (mapped := [site for site in added if self._before.get(site)]):
            return revised
        journal = Journal(self._path, self._analyst, only_events=self._event_ids)
        with closing(journal), closing(Mapper(journal)) as mapper:
            for site in mapped:
                found = _compare_totals(self._before[site], _total_by_year(mapper, site, progress))
                updates.store_revised_totals(journal, added[site], found, site)
                revised[site] = tuple(updates.name_revised_site(journal, site, found))
        return revised


def list_dependent_sites(path: Path, analyst: str, stored: Collection[str]) -> tuple[str, ...]:
    """The other sites whose earlier totals may have moved, now that some were `stored`. It maps no site."""
    if not stored:
        return ()
    with closing(Journal(path, analyst)) as journal, closing(Mapper(journal)) as mapper, suppress(Error):
        return tuple(mapper.sites.list_dependents(stored))
    return ()


def _total_by_year(mapper: Mapper, site: str, progress: Progress) -> tuple[Total, ...]:
    """None at all where there is no map, or it can give no figure."""
    try:
        maps = mapper.get_maps().select([site])
        return () if maps.is_empty else maps.totals("year", counts=False, progress=progress).rows
    except Cancelled:
        raise
    except Error:
        return ()


def _compare_totals(before: Sequence[Total], after: Sequence[Total]) -> list[RevisedTotal]:
    areas = {(row.group, row.part): row.area for row in after}
    compared = (
        RevisedTotal(row.group, row.part, row.area, areas.get((row.group, row.part), row.area)) for row in before
    )
    return [revision for revision in compared if revision.after.px != revision.before.px]
