"""Whether each change lasted, and how much that speaks for it."""

import warnings
from collections.abc import Sequence

import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues.cue import GridCue
from terrablink.change.cues.features import persistence
from terrablink.change.preparation import Dates
from terrablink.change.series.traces import WINDOW, Traces, dates_of

_LATER_DATES = 5
_KEPT_SHARE = 0.35  # of a change, which must remain for it to have lasted: cuts regrow
_SURE_GAP = 3.0  # in standard deviations of the place's past
_RECURRING = 5  # large changes that pass. Two floods, each coming and going, are fewer.
_OUTDOING = 2.0
_MIN_SEASONAL_WEIGHT = 0.5  # it is between two medians, which is evidence already
_MIN_LARGE_WEIGHT = 0.03
_MIN_VARIATION = 0.05
_MIN_WEIGHT = 0.15  # a ship is a change too, so what passes is moved down and not dropped


def affected_by(indexes: Sequence[int], cues: Sequence[GridCue], dates: Dates) -> list[GridCue]:
    """The cues whose verdict those dates could alter."""
    order = dates.index_of
    return [cue for cue in cues if any(order[cue.before] - WINDOW < i < order[cue.after] + WINDOW for i in indexes)]


def judge(dates: Dates, cues: Sequence[GridCue], traces: Traces) -> None:
    """Set each cue's `lasted` and `weight`."""
    with warnings.catch_warnings(action="ignore"):  # of places that were never clear
        was, became = _along_the_change(dates, cues, traces)
        since = _next_clear(became[:, 1:])
        verdicts, evidence = _lasted(was, became[:, 0], since), _evidence(was, became[:, 0], since)
    passing = sorted(
        cue.large.prominence for cue, lasted in zip(cues, verdicts, strict=True) if cue.large and not lasted
    )
    usual_prominence = passing[-_RECURRING] if len(passing) >= _RECURRING else 0.0
    for cue, verdict, its_evidence in zip(cues, verdicts, evidence.tolist(), strict=True):
        cue.lasted = verdict
        least = _least_weight(cue)
        cue.weight = least + (1 - least) * its_evidence
        if cue.large:
            cue.weight = max(cue.weight, _standing_out(cue.large.prominence, usual_prominence))
        cue.features = persistence.with_verdict(cue.features, dates.layout, verdict)


def _least_weight(cue: GridCue) -> float:
    if cue.large:
        return _MIN_LARGE_WEIGHT
    return _MIN_SEASONAL_WEIGHT if cue.seasonal and cue.lasted else _MIN_WEIGHT


def _standing_out(prominence: float, usual: float) -> float:
    """A flood need not last. But where snow or haze keeps bringing large changes, one must far outdo those."""
    return float(np.clip(prominence / (_OUTDOING * usual) - 1, 0, 1)) if usual else 1.0


def _along_the_change(dates: Dates, cues: Sequence[GridCue], traces: Traces) -> tuple[Array, Array]:
    """(cues, WINDOW) traces that run back from each cue's first date and on from its second, along its own change."""
    before, after = dates_of(cues, dates)
    earlier, later = traces.on(before[:, None] - np.arange(WINDOW)), traces.on(after[:, None] + np.arange(WINDOW))
    jump = later[:, 0].astype(np.float32) - earlier[:, 0]
    direction = jump / np.linalg.norm(jump, axis=1, keepdims=True)
    return np.einsum("cts,cs->ct", earlier, direction), np.einsum("cts,cs->ct", later, direction)


def _next_clear(trace: Array) -> Array:
    clear_first = np.argsort(np.isnan(trace), axis=1, kind="stable")
    return np.take_along_axis(trace, clear_first[:, :_LATER_DATES], axis=1)


def _lasted(was: Array, became: Array, since: Array) -> list[bool | None]:
    """The next two clear dates keep a good part of it, and it was no return to the usual. None without such dates."""
    kept = np.fmin(since[:, 0], since[:, 1]) > (1 - _KEPT_SHARE) * was[:, 0] + _KEPT_SHARE * became
    usual = np.where(np.isfinite(was[:, 1:]).any(axis=1), _quantile(was[:, 1:], 0.5), was[:, 0])
    unusual = usual < (was[:, 0] + became) / 2
    known = np.isfinite(since[:, 0])
    return [bool(lasted) if seen else None for lasted, seen in zip(kept & unusual, known, strict=True)]


def _evidence(was: Array, became: Array, since: Array) -> Array:
    """For a real event, from 0 to 1.

    It is the gap between the next few clear dates and nearly all earlier ones, against how much
    the place used to vary. Cloud leaves no gap, and neither does what the seasons have brought before.
    """
    dates_before, dates_since = np.isfinite(was).sum(axis=1), np.isfinite(since).sum(axis=1)
    gap = np.where(dates_since > 0, _quantile(since, 0.25), became) - _quantile(was, 0.85)
    variation = np.nanstd(was, axis=1) + _MIN_VARIATION
    evidence = np.nan_to_num(np.clip(gap / variation / _SURE_GAP, 0, 1))
    return evidence * _sureness(dates_before, half_at=4, least=0) * _sureness(dates_since, half_at=2, least=0.4)


def _sureness(clear_dates: Array, *, half_at: int, least: float) -> Array:
    """Few dates are weak evidence, but only against what the rest of this series offers."""
    sureness = clear_dates / (clear_dates + half_at)
    return np.clip(sureness / max(np.quantile(sureness, 0.75), 1e-6), least, 1)


def _quantile(rows: Array, share: float) -> Array:
    """Of each row's known values. numpy's own loops over the rows."""
    ordered = np.sort(rows, axis=1)
    at = share * np.maximum(np.isfinite(rows).sum(axis=1) - 1, 0)
    low, high = (ordered[np.arange(len(rows)), pick(at).astype(int)] for pick in (np.floor, np.ceil))
    return low + (high - low) * (at % 1)
