"""The queue's heading, its fold, its orders, the budget of looks and the estimate under it."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import scenes
import terrablink
from terrablink.ui.review.queue_view import ROW_PX


def count_rows(analyst):
    return analyst.context.review.queue.view.model().rowCount()


def read_row(analyst, row):
    return analyst.context.review.queue.view.model().index(row).data(Qt.ItemDataRole.AccessibleTextRole)


def give_budget(analyst, text):
    box = analyst.context.review.queue.filters.budget
    box.selectAll()
    QTest.keyClicks(box, text)
    QTest.keyClick(box, Qt.Key.Key_Return)


def open_pair(analyst, folder, before, after):
    terrablink.detect(scenes.save(folder, before, after), folder / "site.blink").close()
    analyst.open(folder / "site.blink")
    return analyst.context.review.queue


def test_a_quiet_pair_says_so_and_one_click_shows_every_cue(analyst, tmp_path):
    noise = np.random.default_rng(0).normal(0, 100, (2, 4, 128, 128))
    queue = open_pair(analyst, tmp_path, *(scenes.ground(128) + noise).clip(1))
    waiting = analyst.session.project.count_waiting()
    assert (queue.heading.text(), queue.detail.isVisible()) == ("No cue stands out", True)
    assert (count_rows(analyst), read_row(analyst, 0)) == (1, f"Show {waiting} weaker cues")
    analyst.click((60, ROW_PX / 4), queue.view.viewport())
    assert (count_rows(analyst), analyst.session.selected) == (waiting, None)
    assert list(analyst.session.listed) == [cue.id for cue in analyst.session.project.queue()]


def test_going_on_or_selecting_all_unfolds_so_that_nothing_is_labelled_unseen(analyst, tmp_path):
    queue, session = open_pair(analyst, tmp_path, *scenes.pair()), analyst.session
    assert (queue.heading.text(), count_rows(analyst)) == ("1 cue stands out", 2)
    assert read_row(analyst, 1) == f"Show {session.count - 1} more cues"
    analyst.press("Down", "Down")
    assert (session.position, count_rows(analyst)) == (1, session.count)
    analyst.press("Up")
    assert count_rows(analyst) == 2
    analyst.press("X")
    assert (queue.heading.text(), count_rows(analyst)) == ("No more cues stand out", session.count)
    analyst.press("Ctrl+Z", "Ctrl+A")
    assert len(session.picks) == count_rows(analyst) == session.count


def test_three_orders_are_offered_and_the_others_lie_under_more(reviewing):
    queue = reviewing.context.review.queue
    entries = {action.text(): action for action in queue.order.menu().actions() if not action.isSeparator()}
    assert list(entries) == ["Best first", "Strongest first", "Rare kinds first", "More"]
    assert len(queue.order.choices) == 10
    entries["Strongest first"].trigger()
    assert queue.order.text().startswith("Strongest first")
    assert (np.diff(reviewing.session.listed.scores) <= 0).all()
    assert count_rows(reviewing) == reviewing.session.count
    entries["Best first"].trigger()
    assert count_rows(reviewing) < reviewing.session.count


def test_a_budget_counts_only_this_analysts_looks_from_when_it_is_given(reviewing, copy_of):
    session, detail = reviewing.session, reviewing.context.review.queue.detail
    session.label(list(session.listed)[-30:], "Ignore", "ignore")
    reviewing.press("Ctrl+F")
    give_budget(reviewing, "3")
    assert detail.text() == "3 looks left"
    reviewing.press("Down", "I", "L")
    assert detail.text() == "1 look left"
    with terrablink.open(session.project.path, analyst="another") as theirs:
        theirs.label(list(session.listed)[-10:-5], "Ignore")
    session.poll()
    assert detail.text() == "1 look left"
    reviewing.press("X")
    assert detail.text() == "The budget of looks is spent"
    reviewing.press("Ctrl+Z")
    assert detail.text() == "1 look left"
    reviewing.press("X")
    give_budget(reviewing, "3")
    assert detail.text() == "3 looks left"
    reviewing.press("Ctrl+Z")
    assert detail.text() == "3 looks left"
    session.load(terrablink.open(copy_of("other.blink")))
    assert "look" not in detail.text()


def test_the_plot_and_then_the_estimate_come_when_there_is_enough_to_go_on(reviewing):
    progress = reviewing.context.review.queue.progress
    reviewing.press("Down", "I")
    assert not progress.isVisible()
    reviewing.session.label(reviewing.session.upcoming(18), "Important")
    assert (progress.plot.isVisible(), progress.estimate.isVisible()) == (True, False)
    reviewing.press("X")
    assert progress.estimate.isVisible()
    assert progress.estimate.text() == str(reviewing.session.project.estimate_findings_left())


def test_a_key_that_can_do_nothing_says_nothing(reviewing):
    said = []
    reviewing.session.announced.connect(said.append)
    reviewing.press("Ctrl+Z", "Ctrl+Shift+Z")
    assert said == []


def test_the_list_of_sites_counts_what_stands_out_at_each(analyst, countries):
    analyst.open(countries.path)
    table = analyst.context.sites.list.table
    titles = [table.headerData(at, Qt.Orientation.Horizontal, Qt.ItemDataRole.DisplayRole) for at in range(5)]
    counts = [int(table.index(row, titles.index("Stand out")).data()) for row in range(3)]
    assert min(counts) > 0
    assert analyst.context.review.queue.heading.text() == f"{sum(counts)} cues stand out"
