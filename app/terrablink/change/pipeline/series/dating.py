"""The first and last dates of cues, from their traces."""

import warnings
from collections.abc import Sequence

import numpy as np

from terrablink.arrays import Array
from terrablink.change import dating
from terrablink.change.cues import spaces
from terrablink.change.cues.cue import GridCue
from terrablink.change.cues.features.layout import Features
from terrablink.change.pipeline.dates import Dates
from terrablink.change.pipeline.series.traces import Traces, dates_of

_LEVEL_DATES = 3  # beside each end of a comparison of seasons, whose median is the place's level then
_CUES_AT_ONCE = 2048


def date_cues(dates: Dates, cues: Sequence[GridCue], traces: Traces, undated: Array) -> None:
    """Give each its `last`. The `undated` were found between two years, and are narrowed to two clear dates."""
    times, ids = [frame.when for frame in dates.survey.frames], [frame.id for frame in dates.survey.frames]
    days = np.array([time.toordinal() for time in times if time]) if dating.is_long(times) else None
    befores, afters = dates_of(cues, dates)
    directions = spaces.directions(Features.unpacked(dates.layout, (cue.features for cue in cues)))
    for start in range(0, len(cues), _CUES_AT_ONCE):
        some = np.arange(start, min(start + _CUES_AT_ONCE, len(cues)))
        trace = np.einsum(
            "ctp,cp->tc", traces.on(np.arange(len(dates))[None], some).astype(np.float32), directions[some]
        )
        reach = _LEVEL_DATES * undated[some]
        presence = _presence(trace, befores[some], afters[some], reach)
        span = dating.date_changes(presence, afters[some] - reach, afters[some] + reach, days)
        for at, first, last, its in zip(
            some.tolist(), span.first.tolist(), span.last.tolist(), presence.T, strict=True
        ):
            cue = cues[at]
            cue.last = ids[last] if 0 <= last < dating.STILL else ""
            if undated[at] and first > 0 and len(earlier := np.flatnonzero(np.isfinite(its[:first]))):
                cue.before, cue.after = ids[earlier[-1]], ids[first]


def _presence(trace: Array, befores: Array, afters: Array, reach: Array) -> Array:
    """(dates, cues). The two levels are the medians of the dates within `reach` before the one and after the other."""
    date = np.arange(len(trace))[:, None]
    with warnings.catch_warnings(action="ignore"):  # of places that were hidden
        low, high = (
            np.nanmedian(np.where((date >= start) & (date <= stop), trace, np.nan), axis=0)
            for start, stop in ((befores - reach, befores), (afters, afters + reach))
        )
    in_view = ((date >= befores - reach) & (date <= afters + reach)) | (reach == 0)
    return np.where(in_view & (high > low), (trace - low) / np.where(high > low, high - low, 1), np.nan)
