"""Beginning the next dates of a series while one is finished."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import chain, pairwise
from typing import NamedTuple, TypeVar

from terrablink.change.pipeline import comparisons
from terrablink.change.pipeline.dates import Dates
from terrablink.change.pipeline.runners import Runner
from terrablink.change.pipeline.tiles import Target, TileResult
from terrablink.cores import lane
from terrablink.imagery.grid import Box

Result = TypeVar("Result")


class Work(NamedTuple):
    """A date that has been fitted, and the results of some of its tiles, which may have yet to come."""

    target: Target
    tiles: Iterable[tuple[Box, TileResult]]


def begun(
    dates: Dates, run: Runner, indexes: Sequence[int], boxes_of: Callable[[int], Sequence[Box]]
) -> Generator[Work | None, None, None]:
    """Each date's work, or None if nothing can be compared with it.

    Many steps of a small date keep only one core busy. So while the caller finishes one, the next is scored, and the
    one after that is aligned and fitted.
    """
    if len(indexes) < 2 or not dates.stay_decoded:
        for index in indexes:
            target = comparisons.target_for(dates, index)
            yield None if target is None else Work(target, run(target, boxes_of(index)))
        return

    def scored(fit: Future[Target | None], boxes: Sequence[Box]) -> Work | None:
        return None if (target := fit.result()) is None else Work(target, list(run(target, boxes)))

    with lane() as fitting, lane() as scoring:
        fits = _one_ahead(fitting.submit(comparisons.target_for, dates, index) for index in indexes)
        jobs = (scoring.submit(scored, fit, boxes_of(index)) for index, fit in zip(indexes, fits, strict=True))
        for job in _one_ahead(jobs):
            yield job.result()


def _one_ahead(jobs: Iterator[Future[Result]]) -> Iterator[Future[Result]]:
    """Each job, once the next has been started."""
    return (job for job, _ in pairwise(chain(jobs, [Future()])))
