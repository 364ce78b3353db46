"""Comparing two dates or periods of the analyst's choice."""

from datetime import UTC, datetime

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import scenes
import terrablink
from terrablink.imagery.acquisitions import Acquisition
from terrablink.ui.search.period_dialog import PeriodPair, period_presets


def test_two_periods_are_compared_and_their_changes_listed(analyst, tmp_path):
    ground = scenes.ground()
    dates = [scenes.later(scenes.planted(ground) if seed > 1 else ground, seed) for seed in range(4)]
    terrablink.detect(scenes.save(tmp_path, *dates), tmp_path / "p.blink").close()
    analyst.open(tmp_path / "p.blink")
    analyst.press("Ctrl+T")
    dialog = analyst.dialog()
    QTest.keyClick(dialog.before.last, Qt.Key.Key_End)
    assert not dialog.start.isEnabled()
    QTest.keyClick(dialog.preset, Qt.Key.Key_Up)
    assert dialog.preset.currentText() == "First half against second"
    dialog.start.click()
    analyst.until(lambda: analyst.session.filter.ids)
    queue = analyst.context.review.queue
    assert queue.heading.text().endswith("between 2024-01-15 to 2024-02-15 and 2024-03-15 to 2024-04-15")
    assert scenes.near(analyst.session.cue)
    before, after = analyst.context.display.pair
    assert before < 2 <= after
    analyst.click(queue.back.rect().center().toTuple(), queue.back)
    assert analyst.session.filter.ids is None
    assert queue.back.isHidden()


def test_presets_hold_the_months_that_both_years_saw():
    months = [(2019, 2), (2019, 6), (2019, 7), (2020, 6), (2020, 7), (2020, 7), (2020, 11), (2021, 1)]
    acquisitions = [Acquisition("", (), datetime(year, month, 1, tzinfo=UTC)) for year, month in months]
    by_year = {name: periods for name, periods in period_presets(acquisitions, (0, 1)).items() if "20" in name}
    assert by_year == {"Jun to Jul: 2019 against 2020": PeriodPair(range(1, 3), range(3, 6))}
