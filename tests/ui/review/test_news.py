"""Updating, and reviewing what is new, on simulated dates."""

import numpy as np
import pytest

import scenes
import terrablink
from scenes import GROWING, LATER, PASSING
from terrablink.project.watch import arrivals

CLOUDY_MONTH = 6


def arrive(folder, *months):
    for month in months:
        ground = scenes.watched_ground(month)
        if month == CLOUDY_MONTH:
            ground = np.full_like(ground, 8000)
        scenes.write(folder / f"2024-{month:02}-15.tif", scenes.later(ground, month), names=scenes.BANDS)


def cue_at(project, at):
    return next(one for one in project.all_cues() if scenes.near(project.cue(one), at, 3))


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Three dates with two findings. Its folder is `drop`, beside it."""
    monkeypatch.setattr(arrivals, "QUIET_S", 0)
    arrive(tmp_path / "drop", 1, 2, 3)
    with terrablink.detect(tmp_path / "drop", tmp_path / "site.blink") as project:
        project.label(cue_at(project, GROWING), "roof", "important")
        project.label(cue_at(project, PASSING), "tent")
    return tmp_path / "site.blink"


def cron(site, *months):
    arrive(site.parent / "drop", *months)
    terrablink.update(site, analyst="cron")


def test_the_button_adds_what_has_arrived_and_names_what_must_wait(analyst, site):
    analyst.open(site)
    said = []
    analyst.session.announced.connect(said.append)
    analyst.press("F5")
    assert not analyst.window.menus.actions["update"].isEnabled()
    analyst.until(lambda: "No new dates." in said)
    assert not analyst.context.review.news_bar.isVisible()
    arrive(site.parent / "drop", 4)
    (site.parent / "drop/2024-05-15.tif").write_bytes((site.parent / "drop/2024-04-15.tif").read_bytes()[:5000])
    analyst.press("Down", "F5")
    analyst.until(lambda: analyst.context.display.count == 4 and analyst.context.settled)
    assert "2024-05-15.tif" in analyst.context.projects.banner.message.text()
    assert (analyst.session.filter.new, analyst.context.display.shown.date) == (True, 3)
    assert cue_at(analyst.session.project, LATER) in list(analyst.session.listed)


def test_the_window_opens_on_what_is_new_until_the_review_is_finished(new_analyst, site, tmp_path):
    earlier = new_analyst()
    earlier.open(site)
    earlier.session.select(cue_at(earlier.session.project, PASSING))
    earlier.window.close()
    cron(site, 4, 5)
    cron(site, CLOUDY_MONTH)
    analyst = new_analyst()
    analyst.open(site)
    session, bar, display = analyst.session, analyst.context.review.news_bar, analyst.context.display
    project = session.project
    assert f"New since your last review: 3 dates, {session.count} cue" in bar.message.text()
    assert list(session.listed) == list(project.news().cues)
    assert (session.selected, display.shown.date, display.shown.mode) == (None, 4, "single")
    analyst.context.layout.show_tab(analyst.context.team.history)
    latest = analyst.context.team.history.tree.topLevelItem(0)
    assert "2 updates" in latest.text(0)
    assert "Added 1 date: 2024-06-15" in latest.child(0).text(0)

    for button, text, at in ((bar.grew, "1 grew", GROWING), (bar.faded, "1 did not last", PASSING)):
        assert (button.isVisible(), button.text()) == (True, text)
        button.menu().aboutToShow.emit()
        button.menu().actions()[0].trigger()
        analyst.settle()
        assert (session.selected, display.pair[1]) == (cue_at(project, at), 4)

    bar.switch.click()
    assert not session.filter.new
    bar.switch.click()
    assert session.filter.new
    bar.report.click()
    analyst.dialog().start.click()
    analyst.answer(tmp_path / "new.html")
    analyst.until(lambda: not analyst.context.tasks.busy)
    analyst.reply("Cancel")
    assert "tent, did not last" in (tmp_path / "new.html").read_text("utf-8")

    bar.finish.click()
    assert (bar.isVisible(), session.filter.new, session.count) == (False, False, len(project.listed()))
    analyst.press("Ctrl+Z")
    assert bar.isVisible()


def test_an_update_from_cron_is_noticed_and_moves_nothing_under_the_hand(analyst, site):
    analyst.open(site)
    roof = cue_at(analyst.session.project, GROWING)
    analyst.session.select(roof)
    cron(site, 4)
    analyst.until(analyst.context.review.news_bar.isVisible)
    assert (analyst.session.selected, analyst.session.filter.new) == (roof, False)
    analyst.press("Esc")
    cron(site, 5)
    analyst.until(lambda: analyst.session.filter.new and analyst.context.settled)
    assert analyst.context.display.shown.date == 4


def test_a_series_opens_on_a_clear_date(analyst, tmp_path):
    ground = scenes.ground(128)
    cloud = np.full_like(ground, 8000)
    dates = (scenes.later(image, seed) for seed, image in enumerate((ground, cloud, ground, ground, cloud)))
    terrablink.detect(scenes.save(tmp_path / "in", *dates), tmp_path / "p.blink").close()
    analyst.open(tmp_path / "p.blink")
    assert analyst.context.display.shown.date == 3
