"""Running work in parallel: tiles on this machine's cores, tiles or sites on dask, and dates ahead of their use."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, TypeVar

from terrablink.cores import background_thread, core_count, limit_cores, release_freed_memory
from terrablink.errors import Error
from terrablink.files import writing
from terrablink.imagery import addresses
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.reader import Reader

Result = TypeVar("Result")
TileJob = Callable[[Reader, Box], Result]
"""It pickles, to reach a cluster. There the reader knows only the grid, so the job brings its own observations."""

_CONNECT_S = 10
_POLL_S = 0.05

_one_at_a_time = threading.Lock()


class Runner(Protocol):
    def run(self, job: TileJob[Result], boxes: Sequence[Box]) -> Iterator[tuple[Box, Result]]:
        """What a job makes of each box, in order. Only a few results wait at a time."""


@contextmanager
def open_runner(reader: Reader, pool: Executor, scheduler: str | None) -> Iterator[Runner]:
    """On the dask scheduler at an address, or else in the pool."""
    if not scheduler:
        yield LocalRunner(reader, pool)
        return
    with open_cluster(scheduler) as cluster:
        yield _ClusterRunner(reader, cluster)


@dataclass(frozen=True)
class LocalRunner:
    reader: Reader
    pool: Executor

    def run(self, job: TileJob[Result], boxes: Sequence[Box]) -> Iterator[tuple[Box, Result]]:
        return _run_in_order(lambda box: self.pool.submit(job, self.reader, box), boxes, 2 * core_count())


@dataclass(frozen=True)
class _ClusterRunner:
    """Workers must see the imagery under the same paths. Dask reruns the tiles of a worker that is lost."""

    reader: Reader
    cluster: "Cluster"

    def run(self, job: TileJob[Result], boxes: Sequence[Box]) -> Iterator[tuple[Box, Result]]:
        stack, client = self.reader.stack, self.cluster.client
        task = partial(_run_on_worker, client.id, stack.grid, stack.use_quality, addresses.pack_tokens(), job)
        with self.cluster.explain_failures("one tile"):
            yield from _run_in_order(partial(client.submit, task, pure=False), boxes, 8 + 3 * self.cluster.threads)


class ClusterLost(Error):
    """The scheduler is gone, so no more work can be done on it."""


@dataclass(frozen=True)
class Cluster:
    """A connection to a dask scheduler, with the number of threads that its workers had at first."""

    client: Any
    address: str
    threads: int

    def count_workers(self) -> int:
        """At least one, which may be on its way back."""
        with self.explain_failures("it"):
            return max(len(self.client.nthreads()), 1)

    def start(self, work: Callable[[Path], object]) -> Any:
        """Start work that takes all of a worker's cores, such as a whole site. Returns its future.

        The work is given a temporary folder, which dask clears away even if the worker is killed.
        """
        with self.explain_failures("it"):
            return self.client.submit(partial(_run_alone, addresses.pack_tokens(), work), pure=False)

    def wait_for(self, future: Any, meanwhile: Callable[[], None]) -> Any:
        """The result of work that was started. `meanwhile` is called now and then, and may cancel by raising."""
        meanwhile()
        while not future.done():  # a time limit on its result would cut short the transfer too
            time.sleep(_POLL_S)
            meanwhile()
        with self.explain_failures("it"):
            outcome = future.result()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    @contextmanager
    def explain_failures(self, work: str) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.client import ClosedClientError

        try:
            yield
        except KilledWorker as error:
            raise Error(f"The workers of {self.address} keep dying on {work}. Give them more memory.") from error
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, CancelledError | ClosedClientError | OSError):
                raise
            raise ClusterLost(f"The dask scheduler at {self.address} was lost. Start it again.") from error


@contextmanager
def open_cluster(address: str) -> Iterator[Cluster]:
    with _connect(address) as client:
        if not (threads := sum(client.nthreads().values())):
            raise Error(f"The scheduler at {address} has no workers. Start some with `dask worker {address}`.")
        yield Cluster(client, address, threads)


def _run_alone(signed: addresses.PackedTokens, work: Callable[[Path], Result]) -> Result | Exception:
    """Work has thread pools of its own, so a worker does one at a time, on as many cores as dask has given it.

    A failure is returned, so that it is not taken for one of the cluster.
    """
    from distributed import get_worker

    signed.unpack()
    worker = get_worker()
    with _one_at_a_time, limit_cores(worker.state.nthreads):
        try:
            with writing(Path(worker.local_directory)), TemporaryDirectory(dir=worker.local_directory) as scratch:
                return work(Path(scratch))
        except Exception as error:
            return error.with_traceback(None)
        finally:
            release_freed_memory()


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise Error("--scheduler needs dask. Install Terrablink with its `cluster` extra.") from error
    try:
        return Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Error(f"No dask scheduler answers at {address}. Start one, or check the address.") from error


def _run_on_worker(
    client_id: str, grid: Grid, use_quality: bool, signed: addresses.PackedTokens, job: TileJob[Result], box: Box
) -> Result:
    signed.unpack()
    return job(_open_worker_reader(client_id, grid, use_quality), box)


@lru_cache(maxsize=1)
def _open_worker_reader(client_id: str, grid: Grid, use_quality: bool) -> Reader:
    """One for each detection, since the files may have changed between two."""
    return Reader(Survey((), grid), use_quality=use_quality)


def _run_in_order(submit: Callable[[Box], Any], boxes: Sequence[Box], ahead: int) -> Iterator[tuple[Box, Any]]:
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


class Lookahead(Protocol):
    def __call__(self, items: Iterator[Result], /) -> Iterator[Result]: ...


@contextmanager
def lookahead(*, enabled: bool) -> Iterator[Lookahead]:
    """Gives a function that makes an iterator work out its next item in a thread, while the present one is in use.

    Unless `enabled`, the function leaves iterators as they are.
    """
    with ExitStack() as threads:

        def ahead(items: Iterator[Result]) -> Iterator[Result]:
            return _prefetch(items, threads.enter_context(background_thread())) if enabled else items

        yield ahead


def _prefetch(items: Iterator[Result], thread: Executor) -> Iterator[Result]:
    def take_one() -> list[Result]:
        return list(islice(items, 1))

    coming = thread.submit(take_one)
    while True:
        following = thread.submit(take_one)
        if not (taken := coming.result()):
            return
        yield taken.pop()
        coming = following
