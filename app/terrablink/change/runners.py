"""Running tile jobs on this machine's cores, or on a dask cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar

from terrablink.change.tiles import Target, TileResult, score_tile
from terrablink.cores import core_count
from terrablink.errors import Error
from terrablink.imagery import addresses
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.raster.stack import Stack

Result = TypeVar("Result")
Job = Callable[[Stack, Box], Result]
"""It pickles, to reach a cluster."""

_CONNECT_S = 10


@dataclass(frozen=True)
class Runner:
    each: Callable[[Job[Any], Sequence[Box]], Iterator[tuple[Box, Any]]]
    """What a job makes of each box, in order."""
    remote: bool = False

    def __call__(self, target: Target, boxes: Sequence[Box]) -> Iterator[tuple[Box, TileResult]]:
        return self.each(partial(_score, target), boxes)


def _score(target: Target, stack: Stack, box: Box) -> TileResult:
    return score_tile(stack, target, box)


def _in_order(submit: Callable[[Box], Any], boxes: Sequence[Box], ahead: int) -> Iterator[tuple[Box, Any]]:
    waiting: deque[tuple[Box, Any]] = deque()
    try:
        for box in boxes:
            waiting.append((box, submit(box)))
            if len(waiting) > ahead:
                done, future = waiting.popleft()
                yield done, future.result()
        while waiting:
            done, future = waiting.popleft()
            yield done, future.result()
    finally:
        for _, future in waiting:
            future.cancel()


def local_runner(stack: Stack, pool: Executor) -> Runner:
    def each(job: Job[Result], boxes: Sequence[Box]) -> Iterator[tuple[Box, Result]]:
        return _in_order(lambda box: pool.submit(job, stack, box), boxes, 2 * core_count())

    return Runner(each)


@lru_cache(maxsize=1)
def _worker_stack(run: str, grid: Grid, use_quality: bool) -> Stack:
    return Stack(grid, use_quality=use_quality)


def _remote_tile(
    run: str, grid: Grid, use_quality: bool, signed: addresses.Parcel, job: Job[Result], box: Box
) -> Result:
    signed.unpack()
    return job(_worker_stack(run, grid, use_quality), box)


@contextmanager
def cluster_runner(stack: Stack, address: str) -> Iterator[Runner]:
    """Workers must see the imagery under the same paths. Dask reruns the tiles of a worker that is lost."""
    try:
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError
    except ImportError as error:
        raise Error("--scheduler needs dask. Install Terrablink with its `cluster` extra.") from error
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Error(f"No dask scheduler answers at {address}. Start one, or check the address.") from error

    def each(job: Job[Result], boxes: Sequence[Box]) -> Iterator[tuple[Box, Result]]:
        task = partial(_remote_tile, client.id, stack.grid, stack.use_quality, addresses.parcel(), job)
        try:
            yield from _in_order(partial(client.submit, task, pure=False), boxes, 8 + 3 * threads)
        except KilledWorker as error:
            raise Error(f"The workers of {address} keep dying on one tile. Give them more memory.") from error
        except (CancelledError, ClosedClientError, OSError) as error:
            raise Error(f"The dask scheduler at {address} was lost. Start it again.") from error

    with client:
        if not (threads := sum(client.nthreads().values())):
            raise Error(f"The scheduler at {address} has no workers. Start some with `dask worker {address}`.")
        yield Runner(each, remote=True)
