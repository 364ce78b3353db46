"""The controller of the Layers tab: it puts the layers on the view, flies to them, and reads them under a click."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import shapely
from PySide6.QtCore import QPoint

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery.grid import Grid
from terrablink.progress import Progress
from terrablink.ui.layers import legend
from terrablink.ui.layers.attributes import AttributeTable, LayerValues, read_values
from terrablink.ui.layers.basemap_choice import BasemapChoice
from terrablink.ui.layers.layer_list import Layer, LayerFile, LayerList
from terrablink.ui.layers.panel import LayersPanel
from terrablink.ui.workers import Worker
from terrablink.ui.workspace import Controller, Workspace
from terrablink.view.layer_overlay import LayerStack
from terrablink.view.raster_layer import RasterFile
from terrablink.view.terrain import measure_margin_px
from terrablink.view.vector_layer import VectorFile

_CLICK_REACH_PX = 6  # on the screen
_SPAN_PER_FEATURE = 2.0
_FRAMED_SIDES = 1  # of the scene, on each side of it: a layer that reaches further is framed only so far

_Found = tuple[str, shapely.Geometry]
"""A site's name, and a shape in its pixels."""


class LayersController(Controller):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.list = LayerList(self.display, self)
        self.basemap = BasemapChoice(self.display, self)
        self.panel = LayersPanel(self.list, self.basemap, workspace.actions)
        self.table: AttributeTable | None = None
        self._finder = Worker(self)
        self._finder.failed.connect(self.errors.report)
        self.list.refused.connect(self.errors.report)
        self.list.changed.connect(self._follow_list)
        self.list.added.connect(self._bring_forward)
        self.basemap.changed.connect(self._show)
        self.basemap.failed.connect(self.canvas.toast)
        self.viewport.changed.connect(lambda: self.basemap.follow_server(lambda: self.viewport.render_loop.complete))
        self.panel.list.chosen_changed.connect(self.changed)
        self.canvas.pixel_clicked.connect(self._read_values)
        self.display.survey_changed.connect(self.forget_values)
        self.session.selection_changed.connect(self.forget_values)
        self._values_shown = False
        self._show()

    @property
    def chosen(self) -> Layer | None:
        return self.panel.list.chosen

    @property
    def busy(self) -> bool:
        return self.list.worker.busy or self._finder.busy

    def close(self) -> None:
        self._finder.close()
        self.list.worker.close()
        self.basemap.close()
        if self.table:
            self.table.close()

    def _show(self) -> None:
        display, basemap = self.display, self.basemap
        display.layer_stack = LayerStack(self.list.list_shown(), basemap.shown, basemap.settings.over_imagery)
        visible = (layer for layer in self.list.layers if layer.settings.visible)
        display.layer_legend = tuple(entry for layer in visible for entry in legend.list_entries(layer))
        display.credit = basemap.settings.credit if basemap.shown else ""
        self.viewport.render_loop.refresh()
        self.changed.emit()

    def _follow_list(self) -> None:
        files = [layer.file for layer in self.list.layers]
        if self.table and self.table.file not in files:
            self.table.close()
        if len(self.list.list_shown()) < len(self.display.layer_stack.layers):
            self.forget_values()
        self._show()

    def _bring_forward(self) -> None:
        self.display.set(overlays=True)
        self.panel_wanted.emit(self.panel)

    # Flying to a layer or a feature

    def zoom_to(self, layer: Layer) -> None:
        """To its part at this site or, if it has none here, at the first site that has one."""
        if layer.file:
            self._finder.start(partial(_find_layer, layer.file, self._list_grids()), partial(self._visit, 1.1))

    def show_feature(self, file: VectorFile, position: int) -> None:
        def show(found: _Found) -> None:
            self._visit(_SPAN_PER_FEATURE, found, outlined=True)

        self._finder.start(partial(_find_feature, file, position, self._list_grids()), show)

    def _list_grids(self) -> dict[str, Grid]:
        """That of the site on view first."""
        grids = self.list.grids
        here = self.display.site.name if self.display.site else ""
        return {here: grids[here]} | grids if here in grids else grids

    def _visit(self, spans: float, found: _Found, *, outlined: bool = False) -> None:
        site, shape_px = found
        fly = partial(self.canvas.fly_to_feature, shape_px, spans, outlined=outlined)
        if self.display.site:
            self.viewport.visit(site, fly)
        else:
            fly()

    # Attributes

    def show_table(self, layer: Layer) -> None:
        if self.table:
            self.table.close()
        if isinstance(layer.file, VectorFile):
            self.table = table = AttributeTable(self.window, layer.name, layer.file)
            table.feature_chosen.connect(partial(self.show_feature, layer.file))
            table.finished.connect(self._forget_table)
            # In a corner, since the view flies each feature to its middle.
            table.move(self.window.mapToGlobal(QPoint(0, self.window.height() - table.height())))
            table.show()

    def _forget_table(self) -> None:
        self.table = None
        self.canvas.outline_feature(None)

    def _read_values(self, pixel: Array | None) -> None:
        self.forget_values()
        scene = self.viewport.scene
        files = [(layer.name, layer.file) for layer in self.list.layers if layer.file and layer.settings.visible]
        if scene and pixel is not None and files and self.viewport.render_loop.layer_stack.layers:
            reach_px = _CLICK_REACH_PX / self.viewport.camera.zoom(scene.terrain)
            self._values_shown = True
            self._finder.start(partial(read_values, files, scene.terrain.grid, pixel, reach_px), self._show_values)

    def _show_values(self, found: list[LayerValues]) -> None:
        """A click on a line or a point brings the tab forward. One inside a district may be meant for the pixel."""
        self.panel.values.show_values(found)
        if any(values.is_on_outline for values in found):
            self.panel_wanted.emit(self.panel)
        features = [values for values in found if values.shape_px]
        if features and self.panel.isVisible():
            self.canvas.outline_feature(max(features, key=lambda values: values.is_on_outline).shape_px)
        for values in features:
            if self.table and self.table.file is values.file:
                self.table.follow(values.position)

    def forget_values(self) -> None:
        if self._values_shown:
            self._values_shown = False
            self._finder.cancel()
            self.panel.values.show_values([])
            self.canvas.outline_feature(None)


def _find_layer(file: LayerFile, grids: Mapping[str, Grid], progress: Progress) -> _Found:
    for site, grid in grids.items():
        if isinstance(file, RasterFile):
            shapes = np.array([file.find_footprint(grid)])
        else:
            shapes = file.place(grid).shapes if file.features.reaches([grid]) else np.empty(0, object)
        if shapely.intersects(shapes, shapely.box(*grid.box.bounds)).any():
            framed = grid.box.grow(_FRAMED_SIDES * max(grid.box.shape))
            return site, shapely.box(*shapely.total_bounds(shapely.clip_by_rect(shapes, *framed.bounds)))
    raise Error("No part of this layer lies on the imagery.")


def _find_feature(file: VectorFile, position: int, grids: Mapping[str, Grid], progress: Progress) -> _Found:
    """At a site whose imagery it reaches, or else on the ground round one."""
    alone = replace(file.features, shapes=file.features.shapes[[position]])
    for is_beyond in (False, True):
        for site, grid in grids.items():
            for shape_px in alone.place(grid, is_beyond * measure_margin_px(grid)).shapes_px:
                return site, shape_px
    raise Error("This feature has no shape, or lies too far from the imagery to be shown.")
