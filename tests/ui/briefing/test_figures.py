"""Figures, through the Export dialog, judged by their pixels."""

import numpy as np
import pytest
from PIL import Image

import scenes
import terrablink
import web_tiles
from terrablink.project import creation
from terrablink.ui.canvas.decorations import Decorations
from terrablink.ui.models.legend import Swatch
from terrablink.ui.widgets.theme import ACCENT, PROBLEM, TEXT

RED, PINK = (255, 0, 0), (255, 0, 200)


def open_figure(analyst, size=None):
    form = analyst.open_export("figure").form
    if size:
        form.size_picker.width_box.setValue(size[0])
        form.size_picker.height_box.setValue(size[1])
    return form


def write(analyst, path):
    analyst.finish_export(path)
    analyst.until(lambda: path.exists() and not analyst.context.briefing.busy)
    with Image.open(path) as figure:
        return np.asarray(figure.convert("RGB"))


def find_middle(mask):
    return np.argwhere(mask).mean(axis=0) + 0.5


def test_a_flicker_becomes_a_before_and_after_and_the_view_stays_as_it_was(briefing, series, tmp_path):
    display = briefing.context.display
    display.show_pair(1, 4)
    shown, camera = display.shown, briefing.viewport.camera
    briefing.press("Ctrl+P")
    form = briefing.dialog().form
    briefing.until(lambda: not form.preview.picture.isNull())
    figure = write(briefing, tmp_path / "figure.png")
    assert figure.shape == (1200, 2400, 3)
    for date, pane in zip((1, 4), np.hsplit(figure, 2), strict=True):
        expected = (np.array(series.marker(date)) + 0.5) * 1200 / series.SIZE
        assert find_middle(series.find(pane, RED)) == pytest.approx(expected, abs=4)
    assert (display.shown, briefing.viewport.camera) == (shown, camera)
    display.go_to(3)
    briefing.settle()
    where = find_middle(series.find(briefing.screen(), RED))[::-1]
    assert where == pytest.approx(briefing.screen_of(*series.marker(3)), abs=3)


def test_a_figure_shows_detail_that_the_screen_cannot(analyst, tmp_path):
    """Stripes of one pixel are lost in the overview that the window draws."""
    stripes = np.broadcast_to(np.arange(2048) % 2 * 200 + 20, (3, 256, 2048))
    images = scenes.save(tmp_path, stripes, dtype="uint8")
    analyst.context.display.preview(creation.read_sites([str(images[0])]), None)
    analyst.until(lambda: analyst.context.briefing.can_record)
    open_figure(analyst, (4096, 512))
    row = write(analyst, tmp_path / "fine.png")[256, 2000:2400, 1].astype(int)
    assert np.count_nonzero(abs(np.diff(row)) > 50) == pytest.approx(200, abs=2)


def test_pieces_beyond_opengls_size_join_exactly(analyst, tmp_path, monkeypatch):
    hill = 300 * np.exp(-((np.indices((256, 256)) - 128) ** 2).sum(axis=0) / 3000)
    dem = scenes.write(tmp_path / "dem.tif", hill, "float32")
    analyst.open(*scenes.save(tmp_path / "images", *scenes.pair()), dem=dem)
    figures = []
    for limit_px in (1000, 500):
        monkeypatch.setattr("terrablink.view.renderer._MAX_WINDOW_PX", limit_px)
        open_figure(analyst, (901, 563))
        figures.append(write(analyst, tmp_path / f"{limit_px}.png").astype(int))
    assert figures[0].std() > 20
    assert (abs(figures[0] - figures[1]).max(axis=2) > 12).mean() < 0.005


def test_a_printed_size_is_kept_and_the_scale_bar_is_true_and_in_proportion(briefing, series, tmp_path):
    def measure_bar(figure):
        """The bright half of the bar is the longest bright run in the lower left corner."""
        corner = (figure[-len(figure) // 12 :, : len(figure) // 4] == TEXT.getRgb()[:3]).all(axis=2)
        edges = [np.flatnonzero(np.diff(row, prepend=False, append=False)) for row in corner]
        return 2 * max(np.diff(one)[::2].max(initial=0) for one in edges) / len(figure)

    picker = open_figure(briefing).size_picker
    picker.unit.setCurrentText("cm")
    picker.width_box.setValue(12.7)
    printed = write(briefing, tmp_path / "printed.png")
    with Image.open(tmp_path / "printed.png") as figure:
        assert (figure.size, figure.info["dpi"]) == ((1500, 1500), pytest.approx((300, 300), abs=0.1))
    open_figure(briefing, (750, 750))
    small = write(briefing, tmp_path / "small.png")
    assert [measure_bar(printed), measure_bar(small)] == pytest.approx([200 / (10 * series.SIZE)] * 2, rel=0.04)


def test_what_cannot_be_written_is_refused_in_the_form(briefing):
    form = open_figure(briefing)
    for size, words in (((30_000, 4000), "20,000"), ((10_000, 9000), "80 million"), ((9000, 300), "10 times")):
        form.size_picker.width_box.setValue(size[0])
        form.size_picker.height_box.setValue(size[1])
        assert words in briefing.dialog().problem.text()
        assert not briefing.dialog().start.isEnabled()
    form.mode.setCurrentText("Swipe")
    form.other.setCurrentIndex(form.date.currentIndex())
    assert form.problem == "Choose two different dates."


def test_every_comparison_shows_both_dates(briefing, series, tmp_path):
    def draw(mode):
        briefing.context.display.set(date=6, other=0, mode=mode)
        open_figure(briefing, (512, 512))
        return write(briefing, tmp_path / f"{mode}.png").astype(int)[2::4, 2::4]

    for mode in ("swipe", "blend"):
        red, green, _ = np.moveaxis(draw(mode), 2, 0)
        assert [(red - green)[series.marker(date)] > 80 for date in (0, 3, 6)] == [True, False, True]
    red, green, blue = draw("two-colour")[series.CLEARING]
    assert red + 50 < green == blue


def test_it_carries_its_title_legend_basemap_credit_and_the_simulated_mark(
    analyst, series, tmp_path, monkeypatch, bucket
):
    images = scenes.save(tmp_path / "images", *scenes.pair(), tags={"SIMULATED": "yes"})
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        project.label(project.queue(1)[0].id, "<b>Roads</b> & 道", "important")
    analyst.open(tmp_path / "p.blink")
    analyst.session.select(None)
    analyst.context.display.set(mode="single", map=False)
    legends, list_legend = [], Decorations.list_legend
    monkeypatch.setattr(Decorations, "list_legend", lambda self: legends.append(list_legend(self)) or legends[-1])
    open_figure(analyst, (840, 500))
    plain = write(analyst, tmp_path / "plain.png")
    assert any(Swatch("<b>Roads</b> & 道", analyst.session.groups[0].colour, "outline") in one for one in legends)
    assert series.find(plain[:40, :150], PROBLEM.getRgb()[:3]).sum() > 50

    web_tiles.save(bucket.folder / "tiles", analyst.viewport.survey.grid, [10], web_tiles.plain(PINK), margin=1)
    analyst.context.layers.basemap.give(f"{bucket.address}/tiles/{{z}}/{{x}}/{{y}}.png", "© Somebody's maps")
    open_figure(analyst, (840, 500))
    figure = write(analyst, tmp_path / "credited.png").astype(int)
    is_basemap = figure[..., 0] > figure[..., 1] + 100
    assert is_basemap[100:400, 720:].all()
    assert is_basemap[480:488, 790:824].mean() < 0.1  # the credit's plate

    open_figure(analyst, (840, 500)).title.setText("A title")
    band = write(analyst, tmp_path / "titled.png")[:40]
    assert (band[:, 200:] == band[0, 0]).all()
    assert series.find(band, TEXT.getRgb()[:3]).sum() > 100


def test_the_ring_of_a_cue_without_a_label_is_named_a_possible_change(briefing, tmp_path, monkeypatch):
    briefing.press("Down")
    briefing.settle()
    legends, list_legend = [], Decorations.list_legend
    monkeypatch.setattr(Decorations, "list_legend", lambda self: legends.append(list_legend(self)) or legends[-1])
    open_figure(briefing, (840, 500))
    write(briefing, tmp_path / "cue.png")
    assert any(Swatch("Possible change", ACCENT.name(), "outline") in one for one in legends)
