"""Films, through the Export dialog, judged by decoding them."""

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

import scenes
from terrablink.project import creation
from terrablink.ui.briefing import storyboard
from terrablink.ui.briefing.storyboard import FlightParams

RED, GREEN, MAGENTA = (255, 0, 0), (0, 255, 0), (255, 0, 255)
WIDTH, HEIGHT = 640, 360


@pytest.fixture
def short_flights(monkeypatch):
    quick = FlightParams(min_orbit_s=1, approach_s=0.75, hop_s=0.25, before_s=0.25, after_s=0.25, pause_s=0.25)
    monkeypatch.setattr(storyboard, "PARAMS", quick)


def open_film(analyst, kind="MP4", flight="None"):
    form = analyst.open_export("film", kind).form
    form.frame_size.setCurrentText(f"{WIDTH} × {HEIGHT}")
    form.flight.setCurrentText(flight)
    assert form.flight.currentText() == flight
    return form


def write(analyst, path):
    analyst.until(analyst.dialog().start.isEnabled)
    analyst.finish_export(path)
    analyst.until(lambda: path.exists() and not analyst.context.briefing.busy)
    with av.open(path) as film:
        return [frame.to_ndarray(format="rgb24") for frame in film.decode(video=0)]


def locate(mask):
    """From the middle of the frame, right and down."""
    return np.argwhere(mask).mean(axis=0)[::-1] + 0.5 - (WIDTH / 2, HEIGHT / 2)


def read_date(series, frame):
    col = locate(series.find(frame, RED))[0] * series.SIZE / HEIGHT + series.SIZE / 2
    return round((col - 16) / 16)


def label(analyst, at, group, colour):
    project = analyst.session.project
    analyst.session.act(lambda _: project.label(scenes.cue_on(project, at).id, group, "important"))
    analyst.session.act(lambda _: project.edit_group(group, colour="#" + bytes(colour).hex()))


def test_an_mp4_plays_the_clear_dates_in_a_form_that_every_player_takes(briefing, series, tmp_path):
    form = open_film(briefing)
    form.rate.setCurrentText("8 dates a second")
    frames = write(briefing, path := tmp_path / "film.mp4")
    assert [read_date(series, frame) for frame in frames] == np.repeat(series.CLEAR, 3).tolist()
    with av.open(path) as film:
        video = film.streams.video[0]
        assert (video.codec_context.name, video.pix_fmt, video.average_rate) == ("h264", "yuv420p", 24)
        assert (video.width, video.height, film.duration / 1e6) == (WIDTH, HEIGHT, pytest.approx(5 / 8, abs=0.01))
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


def test_a_gif_loops_over_the_timelines_range_with_the_map_growing_and_ending(briefing, series, tmp_path):
    label(briefing, series.CLEARING, "Cleared", GREEN)
    label(briefing, series.FLOOD, "Flooded", MAGENTA)
    briefing.context.display.set(map_opacity=1.0)
    briefing.context.briefing.playback.limit(1, 6)
    form = open_film(briefing, "GIF")
    form.map.setChecked(True)
    form.outlines.setChecked(False)
    frames = write(briefing, path := tmp_path / "film.gif")

    def shows(at, colour):
        x, y = ((np.array(at[::-1]) + 0.5 - series.SIZE / 2) * HEIGHT / series.SIZE + (WIDTH / 2, HEIGHT / 2)).astype(
            int
        )
        return [bool(series.find(frame, colour)[y, x]) for frame in frames]

    assert shows(series.CLEARING, GREEN) == [False, True, True, True]
    assert shows(series.FLOOD, MAGENTA) == [False, True, True, False]
    with Image.open(path) as film:
        assert film.info["loop"] == 0
        assert [frame.info["duration"] for frame in ImageSequence.Iterator(film)] == [500] * 4


@pytest.mark.usefixtures("short_flights")
def test_an_orbit_turns_once_evenly(briefing, series, tmp_path):
    form = open_film(briefing, "GIF", "Orbit")
    form.last.setCurrentIndex(0)
    places = np.array([locate(series.find(frame, RED)) for frame in write(briefing, tmp_path / "orbit.gif")])
    turns = np.diff(np.degrees(np.unwrap(np.arctan2(*places.T))))
    assert len(places) == 12
    assert turns == pytest.approx([30] * 11, abs=15)


@pytest.mark.usefixtures("short_flights")
def test_an_approach_closes_in_on_the_view_and_inspects_nothing(briefing, series, tmp_path, monkeypatch):
    monkeypatch.setattr(briefing.context.display, "add_coverage", lambda *_: False)  # as the window's own would
    coverage = briefing.context.display.coverage
    ids = [acquisition.id for acquisition in briefing.context.display.survey.acquisitions]
    inspected = [coverage.cells(one) for one in ids]
    briefing.viewport.navigator.go_to(*np.add(series.marker(0)[::-1], 0.5), 30, seconds=0)
    open_film(briefing, "GIF", "In from the whole scene").last.setCurrentIndex(0)
    masks = [series.find(frame, RED) for frame in write(briefing, tmp_path / "in.gif")]
    sizes = np.sqrt([mask.sum() for mask in masks])
    assert (np.diff(sizes) > -1.5).all()
    assert sizes[0] < 7 * HEIGHT / series.SIZE + 1
    assert sizes[-1] == pytest.approx(7 * HEIGHT / 30, rel=0.1)
    assert locate(masks[-1]) == pytest.approx((0, 0), abs=3)
    assert [coverage.cells(one) for one in ids] == inspected


@pytest.mark.usefixtures("short_flights")
def test_a_tour_shows_each_finding_before_and_after(briefing, series, tmp_path):
    label(briefing, series.marker(4), "Red", GREEN)
    open_film(briefing, "GIF", "Through the findings").outlines.setChecked(False)
    *_, before, after = (series.find(frame, RED) for frame in write(briefing, tmp_path / "tour.gif"))
    x, y = (locate(after) + np.array([WIDTH, HEIGHT]) / 2).astype(int)
    assert (before[y, x], after[y, x]) == (False, True)


def test_cancelling_keeps_the_old_file_and_leaves_no_draft(briefing, tmp_path):
    (folder := tmp_path / "films").mkdir()
    (path := folder / "film.mp4").write_text("old")
    open_film(briefing, flight="Orbit")
    briefing.until(briefing.dialog().start.isEnabled)
    briefing.finish_export(path)
    briefing.reply("Replace")
    briefing.until(lambda: list(folder.glob(".draft-*")))
    briefing.dialog().reject()
    briefing.until(lambda: list(folder.iterdir()) == [path])
    assert (path.read_text(), briefing.dialogs()) == ("old", [])


def test_a_film_that_cannot_be_written_says_why(briefing, tmp_path):
    form = open_film(briefing)
    form.first.setCurrentIndex(5)
    form.last.setCurrentIndex(2)
    assert form.problem == "The first date comes after the last."
    form.last.setCurrentIndex(6)
    write_film = form.make_writer()
    briefing.dialog().reject()
    write_film(tmp_path / "gone" / "film.mp4")
    briefing.until(lambda: not briefing.context.briefing.recorder.busy)
    assert "film.mp4 cannot be written" in briefing.reply("OK")


def test_a_pair_blinks_and_other_imagery_stops_the_export(briefing, tmp_path):
    form = open_film(briefing)
    form.last.setCurrentIndex(1)
    briefing.until(lambda: not form.problem)
    assert form.length.text() == "2 dates, 6 s"
    write_film = form.make_writer()
    briefing.context.display.preview(creation.read_sites(list(map(str, scenes.save(tmp_path, *scenes.pair())))), None)
    assert not briefing.dialog().start.isEnabled()
    briefing.dialog().reject()
    write_film(tmp_path / "film.mp4")
    assert "the imagery changed" in briefing.reply("OK")
