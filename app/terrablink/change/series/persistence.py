"""Whether each change of a series lasted, and how much that speaks for it.

A change has lasted if the next two clear dates keep over a third of it, and it was no return to how the place usually
looks. Its cue's score is multiplied by a weight of up to 1, which is high if the next five clear dates differ from
nearly all earlier ones by more than the place used to vary. Cloud fails that test, and so does what the seasons have
brought before. The score maps keep each pair's own score, without the weight.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues.cue import GridCue
from terrablink.change.cues.features import persistence
from terrablink.change.preparation import Dates
from terrablink.change.series.traces import WINDOW, Traces, dates_of


@dataclass(frozen=True)
class PersistenceParams:
    kept_share: float = 0.35
    """Of a change, which must remain for it to have lasted. It is low since cuts regrow."""
    later_dates: int = 5
    """The clear dates after a change that give its weight."""
    sure_gap: float = 3.0
    """For the full weight, in standard deviations of the place's past."""
    min_variation: float = 0.05
    min_weight: float = 0.15
    """A ship is a change too, so what passes is moved down and not dropped."""
    min_seasonal_weight: float = 0.5
    """Such a cue lies between two composites, which is evidence already."""
    min_large_weight: float = 0.03
    recurring: int = 5
    """With so many large changes that pass, they are the series' weather. Two floods, coming and going, are fewer."""
    outdoing: float = 2.0
    """A large change must then be so many times as prominent to gain any weight."""


PARAMS = PersistenceParams()


def find_affected(dates: Dates, cues: Sequence[GridCue], indexes: Sequence[int]) -> list[GridCue]:
    """The cues whose verdict some new dates could alter."""
    order = dates.index_of
    return [cue for cue in cues if any(order[cue.before] - WINDOW < i < order[cue.after] + WINDOW for i in indexes)]


def judge_cues(dates: Dates, cues: Sequence[GridCue], traces: Traces) -> None:
    """Set each cue's `lasted` and `weight`."""
    with warnings.catch_warnings(action="ignore"):  # of places that were never clear
        was, became = _project_traces(dates, cues, traces)
        since = _next_clear(became[:, 1:])
        verdicts, evidence = _lasted(was, became[:, 0], since), _evidence(was, became[:, 0], since)
    # Tone counts here, since a season is much like a difference of tone and the measure is of what seasons bring.
    passing = sorted(
        cue.large.prominence_with_tone for cue, lasted in zip(cues, verdicts, strict=True) if cue.large and not lasted
    )
    usual_prominence = passing[-PARAMS.recurring] if len(passing) >= PARAMS.recurring else 0.0
    for cue, verdict, its_evidence in zip(cues, verdicts, evidence.tolist(), strict=True):
        cue.lasted = verdict
        least = _least_weight(cue)
        cue.weight = least + (1 - least) * its_evidence
        if cue.large:
            cue.weight = max(cue.weight, _large_weight(cue.large.prominence, usual_prominence))
        cue.features = persistence.set_persistence(cue.features, dates.layout, verdict)


def _least_weight(cue: GridCue) -> float:
    if cue.large:
        return PARAMS.min_large_weight
    return PARAMS.min_seasonal_weight if cue.seasonal and cue.lasted else PARAMS.min_weight


def _large_weight(prominence: float, usual: float) -> float:
    """A flood need not last. But where snow or haze keeps bringing large changes, one must far outdo those."""
    return float(np.clip(prominence / (PARAMS.outdoing * usual) - 1, 0, 1)) if usual else 1.0


def _project_traces(dates: Dates, cues: Sequence[GridCue], traces: Traces) -> tuple[Array, Array]:
    """(cues, WINDOW) traces that run back from each cue's first date and on from its second, along its own change."""
    before, after = dates_of(cues, dates)
    earlier, later = traces.on(before[:, None] - np.arange(WINDOW)), traces.on(after[:, None] + np.arange(WINDOW))
    jump = later[:, 0].astype(np.float32) - earlier[:, 0]
    direction = jump / np.linalg.norm(jump, axis=1, keepdims=True)
    return np.einsum("cts,cs->ct", earlier, direction), np.einsum("cts,cs->ct", later, direction)


def _next_clear(trace: Array) -> Array:
    clear_first = np.argsort(np.isnan(trace), axis=1, kind="stable")
    return np.take_along_axis(trace, clear_first[:, : PARAMS.later_dates], axis=1)


def _lasted(was: Array, became: Array, since: Array) -> list[bool | None]:
    """The next two clear dates keep a good part of it, and it was no return to the usual. None without such dates."""
    kept = np.fmin(since[:, 0], since[:, 1]) > (1 - PARAMS.kept_share) * was[:, 0] + PARAMS.kept_share * became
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
    variation = np.nanstd(was, axis=1) + PARAMS.min_variation
    evidence = np.nan_to_num(np.clip(gap / variation / PARAMS.sure_gap, 0, 1))
    return evidence * _sureness(dates_before, half_at=4, least=0) * _sureness(dates_since, half_at=2, least=0.4)


def _sureness(clear_dates: Array, *, half_at: int, least: float) -> Array:
    """Few dates are weak evidence, but only against what the rest of this series offers."""
    sureness = clear_dates / (clear_dates + half_at)
    return np.clip(sureness / max(np.quantile(sureness, 0.75), 1e-6), least, 1)


def _quantile(rows: Array, share: float) -> Array:
    """Of each row's known values. `np.nanquantile` loops over the rows in Python, which is slow."""
    ordered = np.sort(rows, axis=1)
    at = share * np.maximum(np.isfinite(rows).sum(axis=1) - 1, 0)
    low, high = (ordered[np.arange(len(rows)), pick(at).astype(int)] for pick in (np.floor, np.ceil))
    return low + (high - low) * (at % 1)
