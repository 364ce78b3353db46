import io
import threading

from terrablink.errors import Error
from terrablink.ui.workers import Worker


def test_a_newer_task_replaces_an_older_whose_result_is_closed(owner, qtbot):
    worker, results, may_end, stale = Worker(owner), [], threading.Event(), io.StringIO()
    worker.start(lambda _: may_end.wait(60) and stale, results.append)
    worker.start(lambda _: "newer", results.append)
    may_end.set()
    qtbot.waitUntil(lambda: not worker.busy, timeout=60_000)
    assert (results, stale.closed) == (["newer"], True)


def test_added_tasks_run_in_turn_past_a_refusal_and_end_on_the_gui_thread(owner, qtbot):
    def refuse(_):
        raise Error("Refused.")

    worker, events = Worker(owner), []
    worker.failed.connect(events.append)
    for task in (lambda _: "first", refuse, lambda _: "last"):
        worker.add(task, lambda result: events.append((result, threading.current_thread().name)))
    qtbot.waitUntil(lambda: not worker.busy, timeout=60_000)
    assert events == [("first", "MainThread"), "Refused.", ("last", "MainThread")]
