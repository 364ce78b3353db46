"""The Layers tab: the analyst's own vectors and rasters."""

import json
import shutil

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from PySide6.QtCore import QMimeData, QModelIndex, QPointF, Qt, QUrl
from PySide6.QtGui import QColor, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel, QStyle, QStyleOptionViewItem

import regions
import scenes
import terrablink
from terrablink.imagery.vectors import to_map
from terrablink.view.vector_layer import COLOURS

RED, CYAN = (255, 0, 0), (78, 230, 230)
YELLOW = QColor(next(iter(COLOURS))).getRgb()[:3]
FIELDS = {"North <b>": (40, 100, 80, 140), "=1+1": (200, 100, 240, 140), "Étang": (200, 220, 240, 260)}
ROAD_ROW = 120


@pytest.fixture
def viewing(reviewing):
    """With the whole scene in view, and no cue's outline on it."""
    reviewing.session.select(None)
    reviewing.context.display.set(heat=False, outlines=False, mode="single")
    reviewing.viewport.navigator.fit(0)
    reviewing.layers = reviewing.context.layers
    reviewing.panel = reviewing.layers.panel
    reviewing.settle()
    return reviewing


@pytest.fixture
def fields(tmp_path):
    shapes = shapely.to_wkb([scenes.polygon(*box) for box in FIELDS.values()])
    columns = [np.array(list(FIELDS), object), np.array([30, 4, 100]), np.array(["rye", "oats", "rye"], object)]
    path = tmp_path / "fields.gpkg"
    pyogrio.raw.write(path, shapes, columns, ["name", "size", "crop"], geometry_type="Polygon", crs=scenes.UTM["crs"])
    return path


@pytest.fixture
def red_square(tmp_path):
    """It covers the scene's upper left quarter."""
    return scenes.write(tmp_path / "red.tif", np.broadcast_to(np.reshape(RED, (3, 1, 1)), (3, 180, 180)), "uint8")


def write_road(path, grid):
    line = to_map(shapely.LineString([(-20, ROAD_ROW + 0.5), (380, ROAD_ROW + 0.5)]), grid, "EPSG:4326")
    path.write_text(json.dumps(shapely.geometry.mapping(line)))
    return path


def add(analyst, path):
    count = len(analyst.context.layers.list.layers)
    analyst.choose("add_layer")
    analyst.answer(path)
    analyst.until(lambda: len(analyst.context.layers.list.layers) > count and analyst.context.settled)


def colour_at(analyst, row, col):
    analyst.settle()
    x, y = analyst.screen_of(row, col).astype(int)
    return analyst.screen()[y, x]


def count_like(analyst, colour, row, col, reach_px=6):
    """How many of the screen's pixels round a place have about this colour."""
    analyst.settle()
    x, y = analyst.screen_of(row, col).astype(int)
    near = analyst.screen()[y - reach_px : y + reach_px + 1, x - reach_px : x + reach_px + 1]
    return (abs(near - colour).max(axis=-1) < 90).sum()


def pick(box, text):
    box.setCurrentText(text)
    assert box.isVisible() and box.currentText() == text
    box.activated.emit(box.currentIndex())


def tick(analyst, row):
    view, option = analyst.panel.list, QStyleOptionViewItem()
    view.initViewItemOption(option)
    option.rect = view.visualItemRect(view.item(row))
    option.features |= QStyleOptionViewItem.ViewItemFeature.HasCheckIndicator
    box = view.style().subElementRect(QStyle.SubElement.SE_ItemViewItemCheckIndicator, option, view)
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=box.center())


def names(analyst):
    view = analyst.context.layers.panel.list
    return [view.item(row).text() for row in range(view.count())]


def test_a_dropped_line_is_thin_and_in_its_place_at_any_zoom_and_beyond_the_scene(viewing, tmp_path):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(write_road(tmp_path / "road.geojson", viewing.viewport.survey.grid))])
    modifiers, button = Qt.KeyboardModifier.NoModifier, Qt.MouseButton.LeftButton
    viewing.window.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, data, button, modifiers))
    viewing.until(lambda: names(viewing) == ["road"] and viewing.panel.isVisible())
    assert count_like(viewing, YELLOW, ROAD_ROW, -8) > 0

    viewing.viewport.navigator.go_to(200, ROAD_ROW, 16, seconds=0)  # a pixel is some 40 on the screen
    viewing.settle()
    with_line = viewing.screen()
    tick(viewing, 0)
    viewing.settle()
    rows = np.flatnonzero((abs(viewing.screen() - with_line).max(axis=-1) > 30).mean(axis=1) > 0.5)
    assert 1 <= len(rows) <= 6
    assert rows.mean() == pytest.approx(viewing.screen_of(ROAD_ROW, 200)[1], abs=2)

    tick(viewing, 0)
    assert count_like(viewing, YELLOW, ROAD_ROW, 200) > 0
    viewing.press("H")
    assert count_like(viewing, YELLOW, ROAD_ROW, 200) == 0


def test_order_colour_and_opacity_hold_between_rasters_and_vectors(viewing, fields, red_square):
    add(viewing, fields)
    bare = colour_at(viewing, 150, 50)
    pick(viewing.panel.style_form.colour, "Cyan")
    add(viewing, red_square)
    assert names(viewing) == ["fields", "red"]
    viewing.panel.style_form.opacity.setValue(50)
    assert colour_at(viewing, 150, 50) == pytest.approx((bare + RED) / 2, abs=3)
    viewing.panel.style_form.opacity.setValue(100)
    assert count_like(viewing, CYAN, 60, 100) > 0

    viewing.choose("raise_layer")
    assert names(viewing) == ["red", "fields"]
    assert count_like(viewing, CYAN, 60, 100) == 0 < count_like(viewing, CYAN, 220, 100)
    viewing.choose("lower_layer")
    assert count_like(viewing, CYAN, 60, 100) > 0
    viewing.panel.list.model().moveRow(QModelIndex(), 0, QModelIndex(), 2)  # as a drag ends
    assert names(viewing) == ["red", "fields"]
    assert count_like(viewing, CYAN, 60, 100) == 0

    viewing.choose("remove_layer")
    assert names(viewing) == ["fields"]
    assert (colour_at(viewing, 150, 50) == bare).all()
    inside = colour_at(viewing, 60, 120)
    viewing.panel.style_form.filled.click()
    assert colour_at(viewing, 60, 120) == pytest.approx(0.65 * inside + 0.35 * np.array(CYAN), abs=3)
    pick(viewing.panel.style_form.colour_field, "crop")
    assert count_like(viewing, YELLOW, 220, 220) > 0 == count_like(viewing, YELLOW, 220, 100)
    assert [entry.text for entry in viewing.context.display.layer_legend] == ["fields", "oats", "rye"]


def test_labels_show_a_field_and_never_overlap(viewing, tmp_path):
    places = np.random.default_rng(0).uniform(0, 360, (400, 2))
    rows = [f"{x},{y},Well {number}" for number, (x, y) in enumerate(map(scenes.xy, places))]
    (tmp_path / "wells.csv").write_text("\n".join(["x,y,name", *rows]))
    add(viewing, tmp_path / "wells.csv")
    bare = viewing.screen()
    pick(viewing.panel.style_form.labels, "name")
    viewing.settle()
    assert (viewing.screen() != bare).any(axis=-1).sum() > 2000

    labels = viewing.canvas._labels
    corners = viewing.viewport.camera.project(labels._points)[0] + labels._offsets
    sizes = [image.deviceIndependentSize().toTuple() for image in labels._images]
    boxes = shapely.box(*corners.T, *(corners + sizes).T)
    assert len(boxes) > 10
    assert shapely.union_all(boxes).area == pytest.approx(shapely.area(boxes).sum())
    pick(viewing.panel.style_form.labels, "None")
    viewing.settle()
    assert (viewing.screen() == bare).all()


def test_the_table_goes_to_a_feature_and_a_click_shows_fields_and_values(viewing, fields, tmp_path):
    add(viewing, scenes.write(tmp_path / "depth.tif", np.arange(360 * 360).reshape(360, 360) // 3600, "float32"))
    add(viewing, fields)
    viewing.choose("layer_attributes")
    dialog = viewing.layers.table

    def column(number):
        return [dialog.features.index(row, number).data() for row in range(dialog.features.rowCount())]

    dialog.table.sortByColumn(2, Qt.SortOrder.DescendingOrder)
    assert column(2) == ["100", "30", "4"]
    QTest.keyClicks(dialog.search, "RYE")
    assert column(1) == ["Étang", "North <b>"]
    first = dialog.table.visualRect(dialog.features.index(0, 1)).center()
    QTest.mouseClick(dialog.table.viewport(), Qt.MouseButton.LeftButton, pos=first)
    viewing.until(lambda: viewing.canvas.chosen_feature and viewing.context.settled)
    assert viewing.screen_of(219.5, 239.5) == pytest.approx(np.divide(viewing.viewport.camera.size, 2), abs=1)

    viewing.choose("zoom_to_layer")
    viewing.until(lambda: not viewing.canvas.chosen_feature and viewing.context.settled)
    corners = np.array([viewing.screen_of(40, 100), viewing.screen_of(240, 260)])
    assert viewing.viewport.camera.sees(corners).all()
    assert np.ptp(corners[:, 1]) > 0.8 * min(viewing.viewport.camera.size)

    viewing.choose("show_evidence")
    viewing.click(viewing.screen_of(65, 100))
    viewing.until(viewing.panel.values.isVisible)
    texts = [label.text() for label in viewing.panel.values.findChildren(QLabel)]
    assert set(texts) == {"fields", "name", "North <b>", "size", "30", "crop", "rye", "depth", "Value", "6"}
    assert dialog.table.selectionModel().selectedRows()[0].row() == 1
    viewing.choose("escape")
    assert not (viewing.panel.values.isVisible() or viewing.canvas.chosen_feature)


def test_layers_come_back_with_a_moved_project_and_a_missing_file_can_be_found(viewing, new_analyst, fields, tmp_path):
    folder = tmp_path / "moved"
    add(viewing, write_road(tmp_path / "road.geojson", viewing.viewport.survey.grid))
    add(viewing, fields)
    pick(viewing.panel.style_form.labels, "name")
    viewing.window.close()
    folder.mkdir()
    for name in ("site.blink", "road.geojson"):
        shutil.move(tmp_path / name, folder)
    renamed = fields.rename(tmp_path / "renamed.gpkg")

    again = new_analyst()
    again.open(folder / "site.blink")
    again.choose("show_layers")
    form = again.context.layers.panel.style_form
    assert names(again) == ["fields", "road"]
    assert len(again.context.display.layer_stack.layers) == 1
    assert form.problem.text() == "fields.gpkg is no longer where it was."
    assert not again.dialogs()
    form.locate.click()
    again.answer(renamed)
    again.until(lambda: len(again.context.display.layer_stack.layers) == 2)
    assert form.labels.currentText() == "name"


def test_an_earlier_formats_overlays_come_back_and_a_colleagues_servers_are_not_contacted(
    analyst, copy_of, fields, bucket, tmp_path
):
    scenes.write_zones(fields, [(0, 0, 9, 9)], {"name": ["a"]}, layer="zones")
    remote = f"/vsicurl/{bucket.address}/fields.gpkg"
    source = f"<SrcDataSource>{remote}</SrcDataSource>"
    (tmp_path / "trap.gpkg").write_text(
        f"<OGRVRTDataSource><OGRVRTLayer name='a'>{source}</OGRVRTLayer></OGRVRTDataSource>"
    )
    source = f"<SimpleSource><SourceFilename>{remote}</SourceFilename></SimpleSource>"
    band = f"<VRTRasterBand dataType='Byte' band='1'>{source}</VRTRasterBand>"
    (tmp_path / "trap.vrt").write_text(f"<VRTDataset rasterXSize='9' rasterYSize='9'>{band}</VRTDataset>")
    theirs = [remote, f"{bucket.address}/fields.gpkg", f"/{fields}", tmp_path / "trap.gpkg", tmp_path / "trap.vrt"]
    with terrablink.open(copy_of("site.blink")) as project:
        view = {"overlays": list(map(str, [*theirs, fields]))}
        project.set_memo(f"place:{project.analyst}", json.dumps(view).encode())
    analyst.open(project.path)
    layers = analyst.context.layers.list.layers
    assert {layer.name for layer in layers if layer.file} == {"fields", "zones"}
    assert sum(bool(layer.problem) for layer in layers) == len(theirs)
    assert sum("on a network" in layer.problem for layer in layers) == 2
    assert not bucket.requests


def test_a_file_that_cannot_be_a_layer_is_refused_with_its_reason(viewing, tmp_path):
    (tmp_path / "notes.tif").write_text("no raster")
    scenes.write(tmp_path / "plain.tif", np.ones((9, 9)), place={})
    scenes.write(tmp_path / "far.tif", np.ones((9, 9)), place=scenes.UTM | {"crs": "EPSG:32633"})
    for name, reason in {"notes": "not an image", "plain": "no georeferencing", "far": "lies on the imagery"}.items():
        viewing.choose("add_layer")
        viewing.answer(tmp_path / f"{name}.tif")
        viewing.until(lambda: any(hasattr(dialog, "text") for dialog in viewing.dialogs()))
        assert reason in viewing.reply("OK")
    assert not names(viewing)


def test_exported_maps_and_findings_keep_their_colours(analyst, village, tmp_path):
    village.map("roof").write(tmp_path / "roofs.tif")
    terrablink.export.write_objects(village, tmp_path / "objects.gpkg")
    colour = next(group.colour for group in village.groups() if group.name == "roof")
    with rasterio.open(tmp_path / "roofs.tif") as file:
        is_mapped = file.read(1) == 1
    analyst.open(village.path)
    analyst.session.select(None)
    analyst.context.display.set(heat=False, outlines=False, map=False, mode="single")
    analyst.viewport.navigator.fit(0)
    bare = colour_at(analyst, 125, 10)
    add(analyst, tmp_path / "roofs.tif")
    analyst.context.layers.panel.style_form.opacity.setValue(100)
    assert is_mapped[25, 27] and not is_mapped[125, 10]
    assert colour_at(analyst, 25, 27) == pytest.approx(QColor(colour).getRgb()[:3], abs=2)
    assert colour_at(analyst, 125, 10) == pytest.approx(bare, abs=2)
    add(analyst, tmp_path / "objects.gpkg")
    swatches = [entry[:2] for entry in analyst.context.display.layer_legend if entry.colour]
    assert swatches == [("roof", colour)] * 2


def test_zooming_to_a_layer_goes_to_its_site(analyst, three_countries, tmp_path):
    analyst.open(shutil.copytree(three_countries, tmp_path / "region.blink"))
    analyst.context.sites.show_site("mexico")
    grid = analyst.session.project.site("norway").survey.grid
    place = {"crs": grid.crs, "transform": grid.transform}
    add(analyst, scenes.write(tmp_path / "mask.tif", np.ones(grid.box.shape), "uint8", place=place))
    analyst.context.layers.panel.style_form.opacity.setValue(100)
    analyst.choose("zoom_to_layer")
    analyst.until(lambda: analyst.session.site.name == "norway" and analyst.context.settled)
    assert count_like(analyst, YELLOW, *regions.UNCHANGED) > 100
