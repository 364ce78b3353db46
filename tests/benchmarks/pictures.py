"""Remake the pictures of the window in docs/, by working the real widgets. It needs poppler's pdftoppm.

python tests/benchmarks/pictures.py [FOLDER]
"""

import math
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely
from affine import Affine
from harness import idle, press, until, window_with_view
from PIL import Image, ImageQt
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QDialog, QLineEdit

import terrablink
from terrablink.export import export
from terrablink.export.report import Wishes
from terrablink.project import home
from terrablink.samples import COAST, LOGGING

sys.path.insert(0, str(Path(__file__).parents[1]))
import scenes

SIZE = 1366, 768
LARGE_SIZE = 1500, 860
BUILDING_SITE = 359, 701
README_TARGET = 386, 626
LAST_CLEAR_DATE = 14
CLEARINGS = {
    5: [(47, 28), (13, 40), (33, 85), (13, 74)],
    11: [(47, 70), (59, 59), (65, 46), (70, 56), (29, 52)],
    13: [(52, 81), (53, 93)],
    14: [(72, 66), (84, 65), (37, 78), (84, 88)],
}
"""Columns and rows in the logging sample, by the number of a date that shows them."""
NOT_CLEARED = [(88, 24), (92, 14), (3, 38), (97, 70), (10, 90), (70, 88), (20, 68), (55, 20)]
ROAD = [(14, 1), (99, 1), (99, 30), (72, 28), (68, 16), (38, 13), (24, 22), (15, 20)]
CHECKED_SPOTS = 24
CLEARED_BRIGHTENING = 1.6
SITE_ZONES = {"norway": (32632, 6800), "romania": (32635, 5100), "spain": (32630, 4400), "oman": (32640, 2500)}
SITE_ZONES |= {"ghana": (32630, 800), "zambia": (32735, 8300)}
"""The EPSG code of each simulated site, and its northing in kilometres."""


class Studio:
    """Works the window as an analyst would, and saves what it shows."""

    def __init__(self, folder):
        self.folder = folder
        self.window = window_with_view(*SIZE)
        self.window.resize(*SIZE)
        self.context = self.window.context
        self.session, self.display = self.context.session, self.context.display

    def settle(self):
        idle(0.3)
        until(lambda: self.context.settled)
        idle(0.3)

    def open(self, opening):
        earlier = self.session.project
        opening()
        until(lambda: self.session.project not in (None, earlier))
        self.settle()

    def press(self, *keys):
        for key in keys:
            press(self.window, key)
            self.settle()

    def push(self, text):
        buttons = self.window.findChildren(QAbstractButton)
        next(button for button in buttons if button.isVisible() and button.text() == text).click()
        self.settle()

    def dialog(self):
        return next(dialog for dialog in self.window.findChildren(QDialog) if dialog.isVisible())

    def answer(self, text):
        QTest.keyClicks(self.dialog().findChild(QLineEdit), text)
        QTest.keyClick(self.dialog().findChild(QLineEdit), Qt.Key.Key_Return)
        self.settle()

    def click(self, col, row, button=Qt.MouseButton.LeftButton):
        viewport = self.context.viewport
        x, y = viewport.camera.project(viewport.scene.terrain.to_world(col + 0.5, row + 0.5))[0]
        QTest.mouseClick(
            self.context.canvas, button, pos=QPoint(round(x + self.context.canvas.panes.lefts[-1]), round(y))
        )
        self.settle()

    def save(self, name, widget=None):
        self.settle()
        self.context.canvas.toast("")
        self.write(name, ImageQt.fromqpixmap((widget or self.window).grab()))

    def write(self, name, picture):
        picture.convert("RGB").save(self.folder / name, optimize=True, quality=85, subsampling=0)
        print(name)


# The coast sample


def show_coast(studio):
    """Follow the hints. It gives the ids of the planted changes, and of the shadows that stood out."""
    studio.open(lambda: studio.context.start.open_sample(COAST))
    studio.window.resize(*LARGE_SIZE)
    studio.press("Space", "Space")
    viewport, vista = studio.context.viewport, studio.context.viewport.camera
    stood_out = studio.session.project.shortlist().cues
    studio.press("Down")
    studio.push("Show me one")
    studio.press("X")
    studio.context.start.hints.close_button.click()
    project, grid = studio.session.project, studio.display.survey.grid
    changes = project.shortlist().cues
    building_site = grid.to_xy(*BUILDING_SITE)
    studio.session.select(min(map(project.cue, changes), key=lambda cue: math.dist((cue.x, cue.y), building_site)).id)
    studio.settle()
    studio.display.set(mode="single", date=COAST.vista.date)
    target = tuple(viewport.scene.terrain.to_world(*README_TARGET).tolist())
    viewport.navigator.move(replace(vista, target=target, distance=8000, heading=20, tilt=68))
    studio.save("screenshot.png")
    studio.window.resize(*SIZE)
    viewport.navigator.move(replace(vista, tilt=50, distance=9500))
    return list(changes), [cue for cue in stood_out if cue not in changes]


def show_layers(studio, scratch):
    grid = studio.display.survey.grid
    scene = shapely.box(*grid.to_xy(40, 960), *grid.to_xy(820, 40))
    seeds = np.column_stack(grid.to_xy(*np.random.default_rng(3).uniform(60, 860, (2, 9))))
    districts = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seeds))), scene)
    districts = districts[~shapely.is_empty(districts)]
    numbers = range(len(districts))
    fields = {"name": [f"District {n + 1}" for n in numbers], "survey": [("done", "due")[n % 2] for n in numbers]}
    write_features(scratch / "Districts (simulated).gpkg", districts, fields, grid.crs)
    wells = shapely.points(np.column_stack(grid.to_xy(*np.random.default_rng(1).uniform(80, 520, (2, 12)))))
    write_features(scratch / "Wells (simulated).gpkg", wells, {"name": [f"W{n + 1}" for n in range(12)]}, grid.crs)

    layers = studio.context.layers.list
    studio.press("Esc", "Ctrl+6")
    for count, name in enumerate(("Wells", "Districts"), 1):
        layers.add([scratch / f"{name} (simulated).gpkg"])
        until(lambda count=count: len(layers.layers) == count)
    layers.restyle(layers.layers[0], label_field="name", colour_field="survey")
    studio.save("layers.jpg")
    for layer in list(layers.layers):
        layers.remove(layer)


def write_features(path, shapes, fields, crs):
    values = [np.array(column, object) for column in fields.values()]
    pyogrio.raw.write(path, shapely.to_wkb(shapes), values, list(fields), geometry_type=shapes[0].geom_type, crs=crs)


def show_team(studio, scratch, changes, shadows):
    """Two shifts label the same cues, and each makes a slip."""
    studio.press("Ctrl+Z")  # the shadow that the hints ignored
    copy = shutil.copytree(studio.session.project.path, scratch / "night shift.blink")
    with terrablink.open(copy, analyst="night shift") as night:
        night.label([*changes[:2], *changes[3:]], "New", "important")
        night.label([*shadows[:24], changes[2]], "Shadow", "ignore")
    studio.session.act(lambda project: project.label([*changes, shadows[3]], "New", "important"))
    studio.session.act(lambda project: project.label([*shadows[:3], *shadows[4:30]], "Shadow", "ignore"))
    studio.settle()
    studio.push("Not now")
    studio.context.viewport.navigator.north_up()
    studio.press("Esc", "Ctrl+1", "Ctrl+B", "Down", "V", "Up")
    studio.save("audit.jpg")
    studio.press("B")
    studio.session.act(lambda project: project.merge(copy))
    studio.press("Ctrl+Shift+D")
    studio.save("team.jpg")


# The logging sample


def show_first_label(studio):
    studio.open(lambda: studio.context.start.open_sample(LOGGING))
    studio.press("Ctrl+1", "Down", "V", "G")
    studio.answer("Cleared")
    studio.press("Down")
    studio.save("first-label.jpg")


def show_map(studio):
    studio.push("Show the map")
    for date, pixels in CLEARINGS.items():
        studio.display.set(date=date)
        studio.settle()
        for pixel in pixels:
            studio.click(*pixel)
    for pixel in NOT_CLEARED:
        studio.click(*pixel, Qt.MouseButton.RightButton)
    studio.press("Shift+X")
    for corner in ROAD:
        studio.click(*corner)
    studio.context.canvas.finish_tool()
    studio.press("Q")
    until(lambda: studio.context.map.area_totals.counted)
    studio.save("map.jpg")
    studio.press("Esc")


def show_report(studio, scratch):
    summary = "Small gaps were cut in the forest each year from 2017. The map was taught by scripted clicks."
    export(studio.session.project, scratch / "report.pdf", wishes=Wishes("Forest cleared, 2016 to 2020", summary))
    subprocess.run(["pdftoppm", "-singlefile", "-r", "90", scratch / "report.pdf", scratch / "page"], check=True)
    studio.write("report.jpg", Image.open(scratch / "page.ppm"))


def show_export(studio):
    studio.display.set(mode="side", other=0, date=LAST_CLEAR_DATE)
    studio.press("Home", "Ctrl+P")
    form = studio.dialog().form
    form.title.setText("Forest cleared, 2016 to 2020")
    idle(2)
    until(lambda: not form.preview.picture.isNull())
    studio.save("export.jpg", studio.dialog())
    studio.dialog().reject()


def show_check(studio):
    """Each spot is answered by a rule: whether it grew brighter in red, against the whole scene, off the road."""
    reds = []
    for path in sorted(LOGGING.folder.glob("*.tif")):
        with rasterio.open(path) as file:
            reds.append(file.read(3) / np.median(file.read(3)))
            to_pixel = ~file.transform
    studio.press("Ctrl+4", "Shift+C")
    until(lambda: studio.context.map.check.running)
    assessment = studio.context.map.assessment
    while True:
        studio.settle()
        col, row = map(int, to_pixel @ (assessment.asked.x, assessment.asked.y))
        before, after = (reds[date][row, col] for date in sorted(studio.display.pair))
        is_cleared = after > CLEARED_BRIGHTENING * before and not shapely.Polygon(ROAD).contains(
            shapely.Point(col, row)
        )
        if is_cleared and assessment.checked >= CHECKED_SPOTS and min(col, row, 99 - col, 99 - row) > 20:
            break  # on a clearing, away from the edge
        studio.push("Yes (Y)" if is_cleared else "No (N)")
    studio.save("check.jpg")
    studio.press("Esc")


def show_objects(studio):
    studio.press("Shift+O", *["Return"] * 3)
    studio.click(*CLEARINGS[11][1])
    studio.display.set(mode="single")
    studio.save("objects.jpg")
    studio.press("Esc")


def show_bands(studio):
    studio.press("Esc", "Ctrl+2", "Home")
    studio.context.bands.choices.choose("NDVI")
    studio.display.set(mode="difference", other=0, date=10, map=False, outlines=False)
    studio.save("bands.jpg")


# Other projects


def show_intake(studio, scratch):
    folder = shutil.copytree(LOGGING.folder, scratch / "forest")
    studio.context.projects.open([str(folder)])
    until(lambda: studio.display.editing_dates)
    studio.press("Ctrl+1")
    studio.display.set(date=LAST_CLEAR_DATE)
    studio.save("intake.jpg")
    studio.press("Esc")


def show_sites(studio, scratch):
    for seed, (name, (epsg, northing_km)) in enumerate(SITE_ZONES.items()):
        place = {"crs": f"EPSG:{epsg}", "transform": Affine(10, 0, 500_000, 0, -10, northing_km * 1000)}
        before = after = scenes.ground(128 * 7)[:, 128 * seed : 128 * (seed + 1), 128:256]
        for middle in [(30, 95), (90, 40), (30, 30)][: seed % 3 + 1]:
            after = scenes.planted(after, middle, scenes.ROOF, side=5 + seed)
        scenes.summers(scratch / "sites" / name.title(), before, after, place=place)
    with terrablink.detect([scratch / "sites"], scratch / "Six sites (simulated).blink") as project:
        project.label([cue.id for cue in project.queue(3)], "Roof", "important")
    studio.open(lambda: studio.context.projects.open([str(project.path)]))
    studio.window.resize(*LARGE_SIZE)
    studio.press("Ctrl+4", "Shift+Home")
    until(lambda: studio.context.map.area_totals.counted)
    studio.save("sites.jpg")


def show_start_page(studio):
    studio.context.start.show()
    studio.save("start.jpg")


def main(folder, scratch):
    home.save(home.Preferences(analyst="day shift"))
    studio = Studio(folder)
    changes, shadows = show_coast(studio)
    show_layers(studio, scratch)
    show_team(studio, scratch, changes, shadows)
    show_first_label(studio)
    show_map(studio)
    show_report(studio, scratch)
    show_export(studio)
    show_check(studio)
    show_objects(studio)
    show_bands(studio)
    show_start_page(studio)
    show_intake(studio, scratch)
    show_sites(studio, scratch)
    studio.window.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "docs", Path(temporary))
