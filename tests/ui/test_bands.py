"""Natural colour, indexes, formulas, differences and plots, in the real window."""

import csv
import json

import cv2
import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLineEdit

import scenes
import terrablink
from terrablink.export.pictures import PictureFrame, open_pictures
from terrablink.imagery.grid import Box
from terrablink.imagery.own_exports import EXPORT_TAG
from terrablink.ui.widgets import axes
from terrablink.view.index_colours import NO_VALUE_COLOUR

SIX = "blue", "green", "red", "nir", "swir1", "swir2"
FOREST, BURN, SOIL = (
    (250, 450, 280, 3500, 1500, 600),
    (400, 500, 600, 1200, 2200, 2400),
    (900, 1200, 1500, 2400, 3000, 2500),
)
BURNT_AT, HIDDEN_AT, QUIET_AT = (40, 60), (75, 25), (15, 20)
SIDE = 96


def forest():
    shade = np.random.default_rng(0).uniform(0.7, 1.3, (SIDE, SIDE))
    return np.reshape(FOREST, (-1, 1, 1)) * cv2.blur(shade, (2, 2))


def colour_at(analyst, place):
    analyst.settle()
    return analyst.screen()[tuple(analyst.screen_of(*place).astype(int)[::-1])]


def open_detected(analyst, images):
    terrablink.detect(images, path := images[0].parent / "p.blink").close()
    analyst.open(path)
    analyst.context.display.set(date=1, other=0, mode="single", outlines=False)
    analyst.viewport.navigator.fit()
    analyst.settle()
    return analyst


def list_legend(analyst):
    analyst.settle()
    return analyst.canvas.decorations.list_legend()


def pick(box, data):
    assert box.findData(data) >= 0
    box.activated.emit(box.findData(data))


def read_status(analyst, place, start):
    analyst.canvas.hovered.emit(np.array(place[::-1]) + 0.5)
    status = analyst.context.viewer.status_bar.values
    analyst.until(lambda: start in status.text())
    return status.text()


@pytest.fixture
def burnt(analyst, tmp_path):
    """A pair, of which the later has a burn and a hole."""
    after = scenes.planted(scenes.planted(forest(), BURNT_AT, BURN, 15), HIDDEN_AT, (0,) * 6, 11)
    return open_detected(analyst, scenes.save(tmp_path, forest(), after, names=SIX, nodata=0))


def test_a_photograph_keeps_its_colours_in_the_view_the_chips_and_the_report(analyst, tmp_path):
    green, tan = (30, 60, 35), (215, 190, 150)
    before = np.empty((3, SIDE, SIDE))
    before[:] = np.reshape(green, (3, 1, 1))
    before[:, 60:] = np.random.default_rng(0).integers(0, 256, (36, SIDE))
    open_detected(analyst, scenes.save(tmp_path, before, scenes.planted(before, (30, 50), tan, 9), dtype="uint8"))
    assert (tuple(colour_at(analyst, QUIET_AT)), tuple(colour_at(analyst, (30, 50)))) == (green, tan)
    project = analyst.session.project
    chips = cv2.imdecode(np.frombuffer(project.chips(scenes.cue_on(project, (30, 50)).id), np.uint8), cv2.IMREAD_COLOR)
    assert chips[3, 3, ::-1].tolist() == pytest.approx(green, abs=3)
    site = project.sites()[0]
    with open_pictures(site) as pictures:
        picture = pictures.render(
            site.survey.acquisitions[1], PictureFrame.of(site.survey.grid, Box(0, 0, SIDE, SIDE), SIDE)
        )
    assert (tuple(picture[QUIET_AT]), tuple(picture[30, 50])) == (green, tan)
    analyst.press("Ctrl+2")
    analyst.context.bands.panel.enhanced.click()
    assert tuple(colour_at(analyst, QUIET_AT)) != green


def test_forest_is_green_and_soil_is_brown_through_haze(analyst, tmp_path):
    haze = np.reshape((700, 450, 250, 0, 0, 0), (-1, 1, 1))
    dates = forest() + haze, scenes.planted(forest(), BURNT_AT, np.multiply(SOIL, 0.5), 15) + haze
    open_detected(analyst, scenes.save(tmp_path, *dates, names=SIX))
    red, green, blue = colour_at(analyst, QUIET_AT)
    assert green > 1.15 * max(red, blue)
    red, green, blue = colour_at(analyst, BURNT_AT)
    assert red >= green > blue


def test_indexes_are_offered_where_the_bands_and_their_units_allow(burnt, tmp_path):
    def offered():
        burnt.settle()
        return {entry.text().split(" (")[0] for entry in burnt.submenu("Bands").actions()}

    assert {"NBR", "NDBI", "NDSI", "NDVI", "EVI", "Short-wave infrared"} <= offered()
    assert not {"NDRE", "Cross ratio"} & offered()
    burnt.open(*scenes.save(tmp_path / "bytes", *[forest()[:4] / 20] * 2, dtype="uint8"))
    assert {"NDVI", "EVI", "SAVI", "NBR"} & offered() == {"NDVI"}


def test_dnbr_is_positive_and_red_on_a_burn_and_grey_where_a_date_is_hidden(burnt):
    burnt.press("Ctrl+2")
    panel = burnt.context.bands.panel
    pick(panel.preset, "NBR")
    panel.difference.click()
    red, green, blue = colour_at(burnt, BURNT_AT)
    assert red > 3 * max(green, blue)
    assert np.ptp(colour_at(burnt, QUIET_AT)) < 12
    assert tuple(colour_at(burnt, HIDDEN_AT)) == NO_VALUE_COLOUR
    ramp = list_legend(burnt)[0]
    assert (ramp.title, ramp.middle, ramp.high) == ("dNBR (earlier \N{MINUS SIGN} later)", "0", "+0.6")
    assert read_status(burnt, BURNT_AT, "dNBR").startswith(f"dNBR +{2900 / 4100 + 1 / 3:.3f}")
    burnt.drag((panel.histogram.width() * 0.75, 30), (panel.histogram.width() - 1, 30), panel.histogram)
    ramp = list_legend(burnt)[0]
    assert (ramp.middle, float(ramp.high)) == ("0", pytest.approx(1.2, abs=0.03))
    burnt.press("Shift+V")
    assert list_legend(burnt)[0].title == "NBR"


def test_the_difference_of_one_band_is_later_minus_earlier(burnt):
    burnt.press("Ctrl+2", "Shift+V")
    assert list_legend(burnt)[0].title.startswith("Change in brightness")
    panel = burnt.context.bands.panel
    pick(panel.preset, "One band")
    panel.band.activated.emit(panel.band.findText("swir2"))
    assert colour_at(burnt, BURNT_AT).argmax() == 2
    rise = BURN[5] - round(forest()[5][BURNT_AT])
    assert read_status(burnt, BURNT_AT, "swir2 +").startswith(f"Change in swir2 +{rise} ")


def test_a_typed_formula_is_checked_at_each_key_and_then_shown(burnt):
    burnt.press("Shift+B")
    box, display = burnt.context.bands.panel.formula, burnt.context.display
    burnt.until(box.line.hasFocus)
    QTest.keyClicks(box.line, "b6 / (nirr")
    assert box.problem.text() == "A bracket is not closed."
    QTest.keyClicks(box.line, ")")
    assert box.problem.text().startswith("There is no band nirr.")
    QTest.keyClick(box.line, Qt.Key.Key_Return)
    assert (display.shown.style.index, box.line.hasFocus()) == ("", True)
    box.line.clear()
    QTest.keyClicks(box.line, "b6 / (nir - 1200)")
    assert (box.problem.text(), box.meaning.text()) == ("", "b6 is swir2.")
    burnt.press("Return")
    assert not box.line.hasFocus()
    assert tuple(colour_at(burnt, BURNT_AT)) == NO_VALUE_COLOUR
    assert list_legend(burnt)[0].title == "b6 / (nir - 1200)"
    swir2, nir = forest()[[5, 3], *QUIET_AT].round()
    assert f"1200) {swir2 / (nir - 1200):.3f}" in read_status(burnt, QUIET_AT, "1200)")
    burnt.press("Shift+V")
    assert list_legend(burnt)[0].title == "Later \N{MINUS SIGN} earlier: b6 / (nir - 1200)"


def test_a_date_that_lacks_an_indexs_band_is_grey(analyst, tmp_path):
    four = scenes.write(tmp_path / "2024-01-15.tif", forest()[:4], names=SIX[:4])
    open_detected(analyst, [four, scenes.write(tmp_path / "2024-02-15.tif", forest(), names=SIX)])
    analyst.context.bands.choices.choose("NBR")
    assert colour_at(analyst, QUIET_AT).argmax() == 1
    analyst.press("Left")
    assert tuple(colour_at(analyst, QUIET_AT)) == NO_VALUE_COLOUR


def test_an_older_projects_index_is_shown_again(burnt, new_analyst):
    project = burnt.session.project
    path, key = project.path, f"place:{project.analyst}"
    burnt.window.close()
    with terrablink.open(path) as reopened:
        view = json.loads(reopened.memo(key))
        view["shown"]["style"] = {"channels": ["green", "nir"], "index": "NDWI", "black": 0.25, "gamma": 1.4}
        reopened.set_memo(key, json.dumps(view).encode())
    later = new_analyst()
    later.open(path)
    ramp = list_legend(later)[0]
    assert (ramp.title, ramp.low, ramp.high) == ("NDWI", "\N{MINUS SIGN}0.5", "1")


def test_a_pair_has_a_spectrum_and_no_time_plot_and_its_chips_follow_the_view(burnt):
    burnt.session.select(scenes.cue_on(burnt.session.project, BURNT_AT).id)
    evidence = burnt.context.review.evidence
    burnt.context.bands.choices.choose("NBR")
    burnt.until(lambda: evidence.plots.values.text().startswith("NBR") and burnt.context.settled)
    shown = [part.isVisible() for part in (evidence.plots.spectrum, evidence.plots.through_time, evidence.strip)]
    assert shown == [True, False, False]
    assert not burnt.window.menus.actions["time_plot"].isEnabled()
    burnt.context.display.go_to(1)
    after = evidence.history.pair_chips[1]
    assert tuple(after[len(after) // 2, len(after) // 2]) == tuple(colour_at(burnt, BURNT_AT))


def test_one_band_has_no_spectrum(analyst, tmp_path):
    before = forest()[3]
    open_detected(analyst, scenes.save(tmp_path, before[None], scenes.planted(before[None], BURNT_AT, [900], 9)))
    analyst.context.review.pin_pixel(np.array(BURNT_AT[::-1]) + 0.5)
    plots = analyst.context.review.evidence.plots
    analyst.until(lambda: plots.values.text().endswith("→ 900"))
    assert (plots.spectrum.isVisible(), plots.through_time.isVisible()) == (False, False)


def test_the_time_plot_has_years_reads_out_turns_the_date_and_is_saved(analyst, tmp_path):
    names = *SIX[:5], "=1+1"
    dates = [
        forest(),
        forest(),
        scenes.planted(forest(), BURNT_AT, (0,) * 6, 21),
        scenes.planted(forest(), BURNT_AT, BURN, 15),
    ]
    images = [
        scenes.write(tmp_path / f"{2019 + at}-06-01.tif", one, names=names, nodata=0) for at, one in enumerate(dates)
    ]
    open_detected(analyst, images)
    analyst.context.review.pin_pixel(np.array(BURNT_AT[::-1]) + 0.5)
    plots = analyst.context.review.evidence.plots
    plot = plots.through_time
    analyst.until(lambda: plot.isVisible() and plot.lines and analyst.context.settled)
    assert [line.name for line in plot.lines] == ["green", "red", "nir", "swir1"]
    pick(plots.choice, "NDVI")
    analyst.until(lambda: len(plot.lines) == 1)
    assert (plot.lines[0].y[-1], len(plot.lines[0].y), len(plot.data.gaps)) == (pytest.approx(1 / 3), 3, 1)
    assert [tick.text for tick in axes.choose_time_ticks(*plot.data.xs[[0, -1]], 5)] == ["2020", "2021", "2022"]
    plot.grab()
    QTest.mouseClick(plot, Qt.MouseButton.LeftButton, pos=QPoint(plot.width() - 3, 60))
    assert [text for text, _ in plot.read_out()] == ["2022-06-01", "NDVI  0.333"]
    assert analyst.context.display.shown.date == 3

    analyst.choose("time_plot")
    large = analyst.dialog().findChild(type(plots))
    for button, path in ((large.save_picture, tmp_path / "plot.png"), (large.save_values, tmp_path / "plot.csv")):
        button.click()
        analyst.until(lambda: analyst.dialog().findChild(QLineEdit) and len(analyst.dialogs()) == 2)
        analyst.answer(path)
        analyst.until(lambda path=path: path.exists() and len(analyst.dialogs()) == 1)
    with Image.open(tmp_path / "plot.png") as picture:
        pixels = np.asarray(picture.convert("RGB")).astype(int)
        assert EXPORT_TAG in picture.info  # so that it is never taken for a date
    assert pixels.shape == (840, 1800, 3)
    assert (pixels[..., 1] > pixels[..., 0] + 40).any(axis=0).mean() > 0.8  # the green line runs right across
    heading, *rows = csv.reader((tmp_path / "plot.csv").read_text("utf-8-sig").splitlines())
    assert heading == ["date", "clear", *SIX[:5], "'=1+1", "NDVI"]
    assert rows[2] == ["2021-06-01", "0", *[""] * 7]
    assert [float(cell) for cell in rows[3][1:]] == pytest.approx([1, *BURN, 1 / 3])
