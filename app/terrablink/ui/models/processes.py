"""Work in another process, where it cannot hold up the window."""

import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from terrablink.errors import Cancelled, Error
from terrablink.imagery import addresses
from terrablink.progress import Progress
from terrablink.ui import log
from terrablink.ui.models.jobs import Work

_POLL_S = 0.1
_GRACE_S = 2


class ChildError(Exception):
    """An unexpected exception in the other process. Its traceback is a note."""


class _Step(NamedTuple):
    stage: str
    fraction: float


class _Outcome(NamedTuple):
    result: Any = None
    error: Exception | None = None


def _cancel(*_: object) -> None:
    raise Cancelled


def _portable(error: Exception) -> Exception:
    """Not every exception survives pickling, and no traceback does."""
    if isinstance(error, Error):
        return Error(str(error))
    portable = ChildError(f"{type(error).__name__}: {error}")
    portable.add_note("".join(traceback.format_exception(error)))
    return portable


def _child(pipe: Connection, function: Callable[..., Any], signed: addresses.Parcel) -> None:
    def report(stage: str, fraction: float) -> None:
        try:
            pipe.send(_Step(stage, fraction))
        except OSError as error:  # the window is gone
            raise Cancelled from error

    with suppress(AttributeError, OSError):
        os.nice(19)  # the window comes first
    signed.unpack()
    signal.signal(signal.SIGTERM, _cancel)
    with suppress(BrokenPipeError, Cancelled):
        try:
            pipe.send(_Outcome(function(progress=report)))
        except Exception as error:
            pipe.send(_Outcome(error=_portable(error)))


def in_process(function: Callable[..., Any], stage: str) -> Work:
    """Work that calls `function(progress=...)`. Any kind of `Error` that it raises comes back as a plain one."""

    def work(progress: Progress) -> Any:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe(duplex=False)
        process = context.Process(target=_child, args=(theirs, function, addresses.parcel()), daemon=True)
        process.start()
        theirs.close()
        news: _Step | _Outcome = _Step(stage, 0.0)
        try:
            while isinstance(news, _Step):
                progress(*news)
                if ours.poll(_POLL_S):
                    news = ours.recv()
        except EOFError as error:
            process.join(_GRACE_S)
            log.write(f"{stage} ended with status {process.exitcode}.", error)
            text = f"{stage} stopped unexpectedly, perhaps for lack of memory. Try again, or limit the area."
            raise Error(text) from error
        finally:
            if isinstance(news, _Step):
                process.terminate()  # so that it clears its drafts away
                process.join(_GRACE_S)
            process.kill()  # whatever it writes is whole or absent at every moment
            process.join()
            ours.close()
        if news.error:
            raise news.error
        return news.result

    return work
