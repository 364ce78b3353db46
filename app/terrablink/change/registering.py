"""Choosing the reference date, and measuring every other date's shift from it."""

from functools import partial

from msgspec.structs import replace

from terrablink.change.preparation import Dates
from terrablink.imagery.coregistration import registration
from terrablink.imagery.coregistration.tie_points import KnownEdges
from terrablink.imagery.shift import Shift
from terrablink.progress import Progress

_CLEAR_ENOUGH = 0.7  # no later date could be so much clearer that it would be chosen instead
_RADAR_WORTH = 0.1  # beside optical dates: radar looks sideways, so it misplaces whatever stands high


def register(dates: Dates, progress: Progress) -> None:
    """Choose the reference. Every other date that has no shift yet gets one when it is first read.

    So a date of a series is decoded once, for its shift and for its scores.
    """
    reference = _reference(dates, progress)
    if (shift := dates.acquisitions[reference].acquisition.shift).status == "pending":
        dates.set_shift(reference, replace(shift, status="reference"))
    dates.measure_shift = partial(_measured, dates, reference, KnownEdges())


def _measured(dates: Dates, reference: int, known: KnownEdges, index: int) -> Shift:
    """A date that has little in common with the reference may have more with the nearest that is aligned."""
    if not dates.clear_share(index):
        return replace(dates.acquisitions[index].acquisition.shift, status="unmeasurable")
    aligned = [at for at, date in enumerate(dates.acquisitions) if date.acquisition.shift.status == "measured"]
    nearest = sorted(aligned, key=lambda at: abs(at - index))[:1]
    for fixed in (reference, *nearest):
        shift = registration.measure_shift(
            dates.stack, dates.acquisitions[fixed], dates.acquisitions[index], dates.pool, known
        )
        if shift.status == "measured":
            break
    return shift


def _reference(dates: Dates, progress: Progress) -> int:
    statuses = [acquisition.shift.status for acquisition in dates.survey.acquisitions]
    if "reference" in statuses:
        return statuses.index("reference")
    shares, mixed = [], not all(map(dates.is_radar, range(len(dates))))
    for index in range(len(dates)):
        progress("Reading masks", index / len(dates))
        shares.append(dates.clear_share(index) * (_RADAR_WORTH if mixed and dates.is_radar(index) else 1))
        if shares[-1] > _CLEAR_ENOUGH:
            break
    return registration.choose_reference(shares)
