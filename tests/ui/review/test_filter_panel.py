"""The filter's controls, and who has the keyboard."""

import csv

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage
from PySide6.QtTest import QTest

import scenes
import terrablink
from terrablink import Error
from terrablink.ui.review.filter_panel import parse_area

EARLY, PASSING, LATE = (30, 30), (90, 40), (60, 100)


def type_in(analyst, box, text, *keys):
    analyst.window.activateWindow()
    QTest.qWaitForWindowActive(analyst.window)
    analyst.click((8, 8), box)
    box.setFocus()
    box.selectAll()
    QTest.keyClicks(box, text)
    analyst.press(*keys)


def click_first_cue(analyst):
    """Through the window, which is what moves the focus."""
    viewport = analyst.context.review.queue.view.viewport()
    at = viewport.mapTo(analyst.window, viewport.rect().topLeft()) + viewport.rect().center() / 8
    QTest.mouseClick(analyst.window.windowHandle(), Qt.MouseButton.LeftButton, pos=at)


def choose(box, text):
    box.setCurrentText(text)
    box.activated.emit(box.currentIndex())


@pytest.fixture
def filtering(reviewing):
    reviewing.press("Down", "I", "Ctrl+F")
    return reviewing


@pytest.mark.parametrize("ending", [("Return",), ("Down",), ()])
def test_a_filter_box_gives_the_keys_back(filtering, ending):
    type_in(filtering, filtering.context.review.queue.filters.budget, "3", *ending)
    if ending != ("Down",):
        click_first_cue(filtering)
    filtering.press("1")
    assert (filtering.session.ordering.budget.looks, len(filtering.session.project.labels())) == (3, 2)


def test_the_keys_come_back_after_a_note_and_a_file_dialog(filtering):
    filters = filtering.context.review.queue.filters
    filtering.press("Ctrl+E", "A", "Return", "1")
    type_in(filtering, filters.budget, "3")
    filtering.open_export("cues").start.click()
    filtering.dialog().reject()
    filtering.press("1", "Ctrl+E", "B")
    filtering.session.select(None)
    filtering.press("Down", "1")
    assert (filtering.session.ordering.budget.looks, filters.least.text(), len(filtering.session.project.labels())) == (
        3,
        "",
        4,
    )


def test_an_area_is_read_with_its_unit_or_refused_aloud(filtering):
    filters, session = filtering.context.review.queue.filters, filtering.session
    type_in(filtering, filters.least, "0.5 ha", "Return")
    assert set(session.listed) == {cue.id for cue in session.project.queue() if cue.area_m2 >= 5000}
    type_in(filtering, filters.least, "<b>big", "Return")
    assert "<b>big" in filters.problem.text()
    assert (filters.problem.isVisible(), filters.least.text(), session.filter.least_area) == (True, "0.5 ha", 5000)
    type_in(filtering, filters.least, "7", "Esc")
    assert session.filter.least_area == 5000


@pytest.mark.parametrize(
    "text", ["0,5ha", ".5 Hectares", "5,000", "5 000 m2", "5000 sq m", "5e3 m²", "0.005 km^2", "0,005 km²", "50 px"]
)
def test_half_a_hectare_in_other_words(text):
    assert parse_area(text, 100) == pytest.approx(5000)


@pytest.mark.parametrize(("text", "pixel_m2"), [("-1", 1), ("1.2.3", 1), ("ha", 1), ("5 kg", 1), ("5 ha", None)])
def test_what_is_no_area_is_refused(text, pixel_m2):
    with pytest.raises(Error, match=text):
        parse_area(text, pixel_m2)


def test_exports_follow_the_filter_only_when_asked(filtering, tmp_path):
    def exported(name, *, filtered=False):
        filtering.open_export("cues", "CSV").form.filtered.setChecked(filtered)
        filtering.finish_export(tmp_path / name)
        filtering.until(lambda: (tmp_path / name).exists() and not filtering.context.tasks.busy)
        return {row["id"] for row in csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines())}

    project = filtering.session.project
    filtering.context.review.queue.filters.labelled.click()
    assert exported("all.csv") == set(project.all_cues())
    assert exported("some.csv", filtered=True) == project.labels().keys()


@pytest.fixture
def series(analyst, tmp_path):
    """One change lasts from the second date, one shows on the third alone, and one comes with an added fourth."""
    early = scenes.planted(scenes.ground(128), EARLY)
    dates = (
        scenes.ground(128),
        early,
        scenes.planted(early, PASSING, (700, 4800, 900, 5200)),
        scenes.planted(early, LATE),
    )
    images = scenes.save(tmp_path, *(scenes.later(image, seed) for seed, image in enumerate(dates)))
    terrablink.detect(images[:3], tmp_path / "p.blink").close()
    terrablink.add(tmp_path / "p.blink", images[3]).close()
    analyst.open(tmp_path / "p.blink")
    analyst.session.clear_filter()
    return analyst


def listed_places(analyst):
    cues = list(map(analyst.session.project.cue, analyst.session.upcoming(5)))
    return {place for place in (EARLY, PASSING, LATE) if any(scenes.near(cue, place, 3) for cue in cues)}


def test_the_controls_for_lasted_and_new_set_the_filter_and_follow_it(series):
    filters = series.context.review.queue.filters
    series.session.select(None)
    series.session.set_filter(new=True)
    assert (filters.isVisible(), filters.new.isChecked(), listed_places(series)) == (True, True, {LATE})
    filters.new.click()
    choose(filters.lasted, "Yes")
    assert listed_places(series) == {EARLY}
    series.session.set_filter(lasted=False)
    assert (filters.lasted.currentText(), listed_places(series)) == ("No", {PASSING})


def test_new_cues_have_a_badge_in_the_queue_and_on_the_board(series):
    def badge_px(widget):
        image = widget.grab().toImage().convertToFormat(QImage.Format.Format_RGBX8888)
        return bytes(image.constBits()).count(bytes.fromhex("7be35bff"))

    session = series.session
    session.label([next(filter(session.project.is_new, session.listed))], "roof")
    session.set_filter(new=True)
    series.press("Down", "B")
    series.settle()
    widgets = series.context.review.queue.view, series.context.review.board
    assert min(map(badge_px, widgets)) > 100
    series.session.act(terrablink.Project.finish_review)
    assert max(map(badge_px, widgets)) == 0


def test_a_finding_is_drawn_from_the_date_when_it_appeared(series):
    session = series.session
    session.label([next(one for one in session.listed if scenes.near(session.project.cue(one), EARLY, 3))], "roof")
    session.act(lambda project: project.edit_group("roof", colour="#ff00ff"))
    session.set_filter(labelled=True)
    series.press("Esc", "Home")
    drawn = []
    for date in range(4):
        series.context.display.go_to(date)
        series.settle()
        drawn.append(bool((abs(series.screen() - (255, 0, 255)).max(axis=2) < 30).any()))
    assert drawn == [False, True, True, True]
