import pytest

import scenes
from terrablink.project import creation
from terrablink.ui.models.display import Display
from terrablink.ui.models.display_settings import DisplaySettings


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dates")
    scenes.save(folder, *(scenes.later(scenes.ground(32), seed) for seed in range(4)))
    return creation.read_sites([str(folder)])


@pytest.fixture
def display(owner, survey):
    display = Display(owner)
    display.preview(survey, None)
    return display


def dates_on_screen(display):
    on_screen, _ = display.layers()
    return [display.survey.acquisitions.index(layer.acquisition) for layer in on_screen]


def test_a_date_is_never_compared_with_itself(display):
    for date in range(display.count):
        display.set(date=date, other=date, mode="swipe")
        earlier, later = dates_on_screen(display)
        assert earlier < later
        assert date in (earlier, later)


def test_a_flicker_alternates_until_a_date_is_chosen(display):
    display.show_pair(1, 3)
    seen = []
    for _ in range(4):
        seen += dates_on_screen(display)
        display.tick()
    assert seen == [3, 1, 3, 1]
    display.go_to(2)
    assert (dates_on_screen(display), display.animated) == ([2], False)


@pytest.mark.parametrize(("loop", "dates"), [(True, [1, 2, 3, 0, 1]), (False, [1, 2, 3, 3, 3])])
def test_playback_loops_or_stops_at_the_last_date(display, loop, dates):
    display.set(loop=loop)
    display.playing = True
    seen = []
    for _ in dates:
        display.tick()
        seen += dates_on_screen(display)
    assert (seen, display.playing) == (dates, loop)


def test_saved_dates_beyond_the_survey_are_brought_within_it(display, survey):
    display.preview(survey, None, DisplaySettings(date=9, other=7, mode="side"))
    assert dates_on_screen(display) == [2, 3]
