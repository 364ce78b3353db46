"""Which dates are played, and the timeline that chooses them."""

from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

import scenes
from terrablink.imagery.clear_dates import select_playable
from terrablink.project import creation
from terrablink.ui.briefing.playback import RATES
from terrablink.ui.models.display_settings import Playlist


def play(analyst, steps):
    """The dates that Space goes on to."""
    display = analyst.context.display
    display.set(rate=RATES[-1])
    seen = [display.shown.date]

    def note():
        if display.shown.date != seen[-1]:
            seen.append(display.shown.date)

    display.changed.connect(note)
    analyst.press("Space")
    analyst.until(lambda: len(seen) > steps or not display.playing)
    display.changed.disconnect(note)
    display.pause()
    return seen[1 : steps + 1]


def test_cloudy_dates_are_skipped_until_that_is_turned_off_and_keys_reach_them(briefing):
    assert play(briefing, 6) == [1, 3, 4, 6, 0, 1]
    briefing.context.display.go_to(1)
    briefing.press("Right")
    assert briefing.context.display.shown.date == 2
    briefing.choose("clear_dates_only")
    assert play(briefing, 5) == [3, 4, 5, 6, 0]


def test_a_date_is_judged_by_the_ground_on_view(briefing):
    briefing.viewport.navigator.go_to(100, 64, 24, seconds=0)
    assert play(briefing, 5) == [1, 2, 3, 4, 6]
    briefing.press("Space")
    briefing.viewport.navigator.go_to(16, 64, 24, seconds=0)
    briefing.until(lambda: briefing.context.display.playlist == Playlist((0, 1, 3, 4, 6)))


def test_the_handles_choose_the_range_and_skipped_dates_are_dim(briefing):
    slider = briefing.context.briefing.timeline.slider
    ticks, (left, right) = slider.ticks(), slider.handles()
    briefing.drag((left, 15), (left + ticks[1] - ticks[0], 15), slider)
    briefing.drag((right, 15), (right + ticks[4] - ticks[6], 15), slider)
    assert play(briefing, 4) == [1, 3, 4, 1]

    briefing.context.display.go_to(0)
    briefing.settle()
    image = slider.grab().toImage()
    brightness = [image.pixelColor(round(x), 13).lightness() for x in ticks]
    assert max(brightness[date] for date in (2, 5, 6)) < min(brightness[date] for date in (1, 3, 4)) - 50

    QTest.mouseDClick(slider, Qt.MouseButton.LeftButton, pos=QPoint(round(slider.handles()[1]), 15))
    assert briefing.context.briefing.playback.span == range(7)


def test_commands_set_the_range_and_without_a_loop_playback_ends_with_it(briefing):
    display = briefing.context.display
    for at, command in ((3, "play_from_here"), (5, "play_to_here")):
        display.go_to(at)
        briefing.choose(command)
    briefing.choose("loop")
    display.go_to(0)
    assert play(briefing, 9) == [3, 4]
    assert play(briefing, 9) == [3, 4]
    briefing.choose("play_whole_series")
    assert play(briefing, 9) == [6]


def test_the_speed_stays_within_those_on_offer(briefing):
    for key, end in (("]", RATES[-1]), ("[", RATES[0])):
        briefing.press(*key * len(RATES))
        assert briefing.context.display.shown.rate == end


@pytest.mark.parametrize(
    ("count", "days_apart", "names"), [(2, 400, []), (8, 20, ["Jun 2010", "Jul"]), (60, 100, ["2012", "2014"])]
)
def test_the_timeline_names_years_or_months_where_they_begin(analyst, tmp_path, count, days_apart, names):
    days = [date(2010, 5, 1) + timedelta(days_apart * number) for number in range(count)]
    scenes.save_on(tmp_path, dict.fromkeys(days, scenes.ground(16)))
    analyst.context.display.preview(creation.read_sites([str(tmp_path)]), None)
    analyst.settle()
    slider = analyst.context.briefing.timeline.slider
    slider.setFixedWidth(600)
    analyst.until(lambda: slider.ticks()[-1] == 580)
    marks = slider.list_calendar_marks()
    assert [name for _, name in marks[:2]] == names
    assert bool(slider.handles()) == (count > 2)
    if count == 60:
        share = (date(2012, 1, 1) - days[0]) / (days[-1] - days[0])
        assert marks[0][0] == pytest.approx(20 + 560 * share, abs=0.5)


@given(st.lists(st.floats(0, 1), min_size=2, max_size=20))
def test_the_clearest_dates_are_played_and_always_two(shares):
    played = select_playable(range(len(shares)), dict(enumerate(shares)))
    skipped = np.delete(shares, played)
    assert len(played) >= 2
    assert skipped.max(initial=-1) < min(shares[one] for one in played)
    assert skipped.max(initial=-1) < 0.9 * max(shares)


def test_the_legend_gives_the_area_of_the_date_on_view(briefing, series):
    def read_legend(at):
        briefing.context.display.set(date=at, mode="single", map=True)
        briefing.settle()
        return [entry.text for entry in briefing.canvas.decorations.list_legend()]

    project = briefing.session.project
    for at in (series.CLEARING, series.FLOOD):
        briefing.session.act(lambda _, at=at: project.label(scenes.cue_on(project, at).id, "Lost", "important"))
    tile = briefing.session.maps.tile(0, 0, 0)
    areas = [((tile.group > 0) & (tile.first <= at) & (tile.last >= at)).sum() for at in (1, 3, 6)]
    assert areas[0] < areas[2] < areas[1]
    for at, area_px in ((3, areas[1]), (6, areas[2])):
        heading, group, _ = read_legend(at)
        assert heading == f"Present on {briefing.context.display.survey.acquisitions[at].title}"
        assert float(group.removeprefix("Lost: ").removesuffix(" ha")) == pytest.approx(area_px / 100, rel=0.01)
