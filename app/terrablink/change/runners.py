"""Running tile jobs on this machine's cores, or on a dask cluster."""

import ctypes
import os
import platform
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import cv2
from threadpoolctl import threadpool_limits

from terrablink.change.tiles import Target, TileResult, score_tile
from terrablink.errors import Error
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.stack import Stack

Runner = Callable[[Target, Sequence[Box]], Iterator[tuple[Box, TileResult]]]


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def keep_freed_memory() -> None:
    """For a process that only detects. glibc would return each tile's arrays to the system, and fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        for option, value in ((trim_threshold, 1 << 30), (mmap_threshold, 32 << 20), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)


@contextmanager
def worker_threads() -> Iterator[ThreadPoolExecutor]:
    """A thread for each core. The libraries' own threads would only compete with them."""
    pool, before = ThreadPoolExecutor(core_count(), "detect"), cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(before)


def tile_boxes(grid: Grid, side: int) -> list[Box]:
    """Row by row within panels, each narrow enough for the chunks that rows share to stay cached."""
    boxes = [cell.within(grid.box) for cell in grid.box.cells(side)]
    panels = -(-grid.width // (12 * side))
    return sorted(boxes, key=lambda box: (box.left * panels // grid.width, box.top, box.left))


def _in_order(submit: Callable[[Box], Any], boxes: Sequence[Box], ahead: int) -> Iterator[tuple[Box, TileResult]]:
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
    def run(target: Target, boxes: Sequence[Box]) -> Iterator[tuple[Box, TileResult]]:
        return _in_order(lambda box: pool.submit(score_tile, stack, target, box), boxes, 2 * core_count())

    return run


@lru_cache(maxsize=1)
def _worker_stack(run: str, grid: Grid, use_quality: bool) -> Stack:
    return Stack(grid, use_quality=use_quality)


def _remote_tile(run: str, grid: Grid, use_quality: bool, target: Target, box: Box) -> TileResult:
    return score_tile(_worker_stack(run, grid, use_quality), target, box)


@contextmanager
def cluster_runner(stack: Stack, address: str) -> Iterator[Runner]:
    """Workers must see the imagery under the same paths. Dask reruns the tiles of a worker that is lost."""
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise Error("--scheduler needs dask. Install Terrablink with its `cluster` extra.") from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Error(f"No dask scheduler answers at {address}. Start one, or check the address.") from error

    def run(target: Target, boxes: Sequence[Box]) -> Iterator[tuple[Box, TileResult]]:
        job = partial(_remote_tile, client.id, stack.grid, stack.use_quality, target)
        try:
            yield from _in_order(
                partial(client.submit, job, pure=False), boxes, 8 + 3 * sum(client.nthreads().values())
            )
        except KilledWorker as error:
            raise Error(f"The workers of {address} keep dying on one tile. Give them more memory.") from error

    with client:
        if not client.nthreads():
            raise Error(f"The scheduler at {address} has no workers. Start some with `dask worker {address}`.")
        yield run
