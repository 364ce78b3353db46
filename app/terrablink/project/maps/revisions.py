"""The earlier totals that added dates have changed."""

from contextlib import closing

from terrablink.errors import Cancelled, Error
from terrablink.mapping.area.totals import Total
from terrablink.progress import Progress
from terrablink.project.log.journal import Journal
from terrablink.project.log.updates import Revision
from terrablink.project.maps.mapper import Mapper


def yearly_totals(journal: Journal, progress: Progress) -> tuple[Total, ...]:
    """None at all where there is no map, or it can give no figure."""
    journal.refresh()
    with closing(Mapper(journal)) as mapper:
        try:
            return () if mapper.maps().empty else mapper.maps().totals("year", progress=progress).rows
        except Cancelled:
            raise
        except Error:
            return ()


def revisions(before: tuple[Total, ...], after: tuple[Total, ...]) -> tuple[Revision, ...]:
    now = {(row.group, row.part): row.area for row in after}
    compared = (Revision(row.group, row.part, row.area, now.get((row.group, row.part), row.area)) for row in before)
    return tuple(one for one in compared if one.after.px != one.before.px)
