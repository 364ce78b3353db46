"""What the view shows: which dates, how they are compared, and how they are coloured."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery import positions
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.imagery.grid import Grid
from terrablink.project import Coverage, Cue, Project, Site
from terrablink.ui.models.display_settings import CompareMode, DisplaySettings, Playlist
from terrablink.ui.models.legend import LegendEntry
from terrablink.ui.models.view_source import SiteMemory, SiteSettings, ViewSource, choose_first_settings
from terrablink.units import format_area, format_length
from terrablink.view.layer_overlay import LayerStack
from terrablink.view.style import Style
from terrablink.view.textures import LayerStyle


class Ruler(NamedTuple):
    """Measures lengths and areas on the ground, also on plain images that were given a pixel size."""

    grid: Grid
    pixel_size_m: float | None

    def measure(self, points_px: Array) -> tuple[float, float]:
        """The length of a path of (column, row) points and the area that it encloses, in metres if they are known."""
        if self.pixel_size_m is None:
            return positions.measure(self.grid, points_px)
        points_m = np.asarray(points_px) * self.pixel_size_m
        return shapely.LineString(points_m).length, shapely.Polygon(points_m).area if len(points_m) > 2 else 0.0

    def length_text(self, length: float) -> str:
        if self.pixel_size_m or self.grid.geod:
            return format_length(length)
        return format_length(length, "units" if self.grid.is_georeferenced else "px")

    def format_area(self, area: float) -> str:
        return format_area(area if self.grid.geod or self.pixel_size_m else None, area)


class Display(QObject):
    """The survey on view and the settings. It turns them into the layers that the view draws."""

    loaded = Signal()
    """Other imagery has been opened, or the same has been detected again."""
    crossed = Signal()
    """Another site of the same project is on view."""
    survey_changed = Signal()
    """After either of those."""
    changed = Signal()
    coverage_saved = Signal()

    def __init__(self, parent: QObject | None = None, *, offscreen: bool = False) -> None:
        super().__init__(parent)
        self.offscreen = offscreen
        """It is that of a film or a figure, so nothing is fetched ahead, and no ground counts as inspected."""
        self.source: ViewSource | None = None
        self.project: Project | None = None
        self.shown = DisplaySettings()
        self.playing = False
        self.playlist = Playlist()
        self.ticking = False
        """What `changed` tells of is a step of playback or of a flicker."""
        self.teaching = False
        """A map tool is in hand, so the map shows the changes of every date."""
        self.checking = False
        """A map is being checked, so nothing shows that hints at its answer."""
        self.judging_objects = False
        """Objects are listed, and no heat may hide them."""
        self._tracing = False
        self.editing_dates = False
        """The table of dates is open, so the review waits."""
        self.on_globe = False
        """The globe covers the view."""
        self.layer_stack = LayerStack()
        """The analyst's layers and the basemap."""
        self.layer_legend: tuple[LegendEntry, ...] = ()
        """Of the analyst's own layers that show."""
        self.credit = ""
        """The basemap's, while it shows."""
        self.sites = SiteMemory()
        self._unsaved_coverages: set[Coverage] = set()
        self._blink = False
        self.loaded.connect(self.survey_changed)
        self.crossed.connect(self.survey_changed)

    @property
    def survey(self) -> Survey | None:
        return self.source.survey if self.source else None

    @property
    def site(self) -> Site | None:
        return self.source.site if self.source else None

    @property
    def coverage(self) -> Coverage | None:
        return self.source.coverage if self.source else None

    def preview(self, survey: Survey, overview_file: Path | None, shown: DisplaySettings | None = None) -> None:
        """Show a survey that has not been detected as it is."""
        self._load(ViewSource(survey, overview_file), None, shown)

    def load(self, project: Project, site: Site, shown: DisplaySettings | None = None) -> None:
        """Show a site, read afresh from its project."""
        self._load(ViewSource.of(site), project, shown)

    def copy_from(self, other: "Display") -> None:
        """Show what another display shows."""
        assert other.source
        self.layer_stack = other.layer_stack
        self.layer_legend = other.layer_legend
        self.credit = other.credit
        self.checking = other.checking
        self._load(other.source, other.project, other.shown)

    def reload(self) -> None:
        """Open the same imagery again, since it or the access to it has changed."""
        if self.project and self.site:
            self.load(self.project, self.site)
        elif self.source:
            self.preview(self.source.survey, self.source.overview_file)

    def _load(self, source: ViewSource, project: Project | None, shown: DisplaySettings | None) -> None:
        self.sites.start_from(source)
        if project is not self.project:
            self._unsaved_coverages = set()
        self.project = project
        self._take(source, shown or self.shown)
        self.loaded.emit()
        self.set()

    def _take(self, source: ViewSource, shown: DisplaySettings) -> None:
        self.source = source
        self.playing = False
        self.playlist = Playlist(tuple(range(self.count)))
        date, other = (min(max(index, 0), self.count - 1) for index in (shown.date, shown.other))
        self.shown = replace(shown, date=date, other=other)

    # Other sites

    def cross_to(self, project: Project, site: Site) -> None:
        """Show another site as it was left, or as a first visit shows it."""
        shown = self.shown
        if self.source and project is self.project:
            own = SiteSettings(shown.date, shown.other, shown.threshold, shown.style.region)
            self.sites.remember(self.source, own, shown.style)
        self.project = project
        own = self.sites.settings.get(site.name) or choose_first_settings(project, site)
        source = self.sites.find_source(site)
        style = self._style_at(source)
        self._take(source, replace(shown, date=own.date, other=own.other, threshold=own.threshold, style=style))
        self.shown = self._make_consistent(self.shown)
        self.crossed.emit()
        self.changed.emit()

    def _style_at(self, source: ViewSource) -> Style:
        if source is self.source:
            return self.shown.style
        same_bands = self.source is not None and source.band_names == self.source.band_names
        return self.sites.choose_style(source, self.shown.style if same_bands else None)

    def add_coverage(self, rows: Array, cols: Array) -> bool:
        """Count some cells as inspected on the date whose scores show. True if any of them was new."""
        assert self.survey and self.coverage
        if self.offscreen:
            return False
        grew = self.coverage.add(self.survey.acquisitions[self.scored_date].id, rows, cols)
        if grew:
            self._unsaved_coverages.add(self.coverage)
        return grew

    def save_coverage(self) -> None:
        """Store the ground that has been inspected since the last call, at whichever sites."""
        with suppress(Error):  # the project may be read-only
            for coverage in list(self._unsaved_coverages):
                coverage.save()
                self._unsaved_coverages.remove(coverage)
                self.coverage_saved.emit()

    # The settings

    @property
    def count(self) -> int:
        return len(self.survey.acquisitions) if self.survey else 0

    def set(self, **changes: Any) -> None:
        """Change some of the settings, keep the dates and the mode consistent, and tell the subscribers."""
        self.shown = self._make_consistent(replace(self.shown, **changes))
        self.playing &= self.shown.mode == "single"
        self.changed.emit()

    def _make_consistent(self, shown: DisplaySettings) -> DisplaySettings:
        if self.count < 2:
            return replace(shown, mode="single")
        return replace(shown, other=shown.date - 1 if shown.date else 1) if shown.other == shown.date else shown

    def set_tracing(self, tracing: bool) -> None:
        """While edges are traced, no heat shows, and a view of one date stays so from cue to cue."""
        if tracing != self._tracing:
            self._tracing = tracing
            self.changed.emit()

    def toggle(self, switch: str) -> None:
        self.set(**{switch: not getattr(self.shown, switch)})

    def toggle_heat(self) -> None:
        if self.heat_visible:
            self.set(heat=False)
        else:
            self.set(heat=True, overlays=True, coverage=False, map=False, mode="single")

    def toggle_map(self) -> None:
        if self.map_visible:
            self.set(map=False)
        else:
            self.set(map=True, overlays=True)

    def pause(self) -> None:
        """Stop a flicker or playback."""
        self.go_to(self.shown.date)

    def dates_of(self, cue: Cue) -> tuple[int, int] | None:
        return self.source.dates_of(cue) if self.source else None

    def compare(self, mode: CompareMode) -> None:
        """Turn a mode on, or off if it is on."""
        mode = "single" if mode == self.shown.mode else mode
        self.set(mode=mode, cue_mode="flicker" if mode == "single" else mode)

    def show_pair(self, before: int, after: int) -> None:
        self._blink = False
        self.playing = False
        shown = self.shown
        if self.teaching and shown.mode == "side":
            self.set(date=after, other=before)
        elif not (self._tracing and shown.mode == "single"):
            self.set(date=after, other=before, mode=shown.cue_mode)
        elif shown.date < shown.other:
            self.set(date=before, other=after)
        else:
            self.set(date=after, other=before)

    def go_to(self, date: int) -> None:
        """Show a date at the analyst's request, which stops a flicker and playback."""
        self.playing = False
        self.set(date=date, mode="single" if self.shown.mode == "flicker" else self.shown.mode)

    @property
    def animated(self) -> bool:
        return self.playing or self.shown.mode == "flicker"

    def tick(self) -> None:
        """Advance playback or a flicker by one picture."""
        self.ticking = True
        try:
            if self.playing:
                self._play_next()
            elif self.shown.mode == "flicker":
                self._blink = not self._blink
                self.changed.emit()
        finally:
            self.ticking = False

    def _play_next(self) -> None:
        date = self.playlist.find_next(self.shown.date)
        if date in self.playlist.unjudged:
            return
        if not self.shown.loop and date <= self.shown.date:
            self.pause()
        else:
            self.playing = self.shown.loop or date < self.playlist.dates[-1]
            self.set(date=date)

    @property
    def pair(self) -> tuple[int, int]:
        """The compared dates, earlier first."""
        return min(self.shown.date, self.shown.other), max(self.shown.date, self.shown.other)

    @property
    def latest_date(self) -> int:
        """The date on show, or the later of the compared two."""
        return self.shown.date if self.shown.mode == "single" else self.pair[1]

    @property
    def scored_date(self) -> int:
        """The date whose scores and coverage show: the later of a pair, and the second for the first."""
        return min(max(self.latest_date, 1), self.count - 1)

    @property
    def heat_visible(self) -> bool:
        """Whether the heat map of the scores shows. It never does in a comparison, where it would hide the change."""
        shown = self.shown
        is_working = self.teaching or self.checking or self.judging_objects or self._tracing
        displaced = shown.coverage or shown.map or is_working
        return shown.heat and shown.overlays and shown.mode == "single" and not displaced

    @property
    def map_visible(self) -> bool:
        return self.shown.map and self.shown.overlays and not self.checking and self.project is not None

    @property
    def ruler(self) -> Ruler:
        assert self.survey
        return Ruler(self.survey.grid, self.site.pixel_size if self.site else None)

    # The layers

    def _hatched_masks(self, source: ViewSource, *dates: int | None) -> tuple[CloudMask, ...]:
        if not (self.shown.suspected_cloud and self.shown.overlays):
            return ()
        ids = [source.survey.acquisitions[date].id for date in dates if date is not None]
        return tuple(source.suspected_clouds[one] for one in ids if one in source.suspected_clouds)

    @property
    def suspected_cloud_visible(self) -> bool:
        """Whether a date on display, or either of a flicker's, has suspected cloud hatched."""
        return bool(self.source and self._hatched_masks(self.source, *self._shown_dates))

    @property
    def _shown_dates(self) -> tuple[int, ...]:
        return (self.shown.date,) if self.shown.mode == "single" else self.pair

    def list_shown_ids(self) -> list[str]:
        """Of the acquisitions on display, with both of a flicker's."""
        return [self.survey.acquisitions[date].id for date in self._shown_dates] if self.survey else []

    def _layer(
        self,
        source: ViewSource,
        date: int,
        *,
        scored: int | None = None,
        earlier: int | None = None,
        heat: bool = False,
    ) -> LayerStyle:
        shown = self.shown
        acquisitions = source.survey.acquisitions
        scored_id = acquisitions[min(max(date, 1), len(acquisitions) - 1) if scored is None else scored].id
        inspected = source.coverage.cells(scored_id) if source.coverage and shown.coverage and shown.overlays else None
        file = source.score_maps.get(scored_id) if heat or inspected is not None else None
        scores = str(file) if file and file.exists() else None
        return LayerStyle(
            acquisitions[date],
            self._style_at(source),
            None if earlier is None else acquisitions[earlier],
            scores,
            shown.threshold if scores and heat else None,
            inspected,
            shown.cloud_mask and shown.overlays,
            shown.hill_shading,
            self._hatched_masks(source, date, earlier),
        )

    def layer(self, date: int, *, heat: bool = False) -> LayerStyle:
        assert self.source
        return self._layer(self.source, date, heat=heat)

    def pair_layers(self, source: ViewSource, before: int, after: int, mode: CompareMode) -> list[LayerStyle]:
        """Of the site on view, or of another as it would be shown."""
        if mode in ("two-colour", "difference"):
            return [replace(self._layer(source, after, earlier=before), difference=mode == "difference")]
        return [self._layer(source, date, scored=after) for date in (before, after)]

    def _list_dates_ahead(self) -> list[int]:
        date = self.shown.date
        if self.playing:
            return [self.playlist.find_next(date, ahead) for ahead in (1, 2, 3)]
        return [] if self.offscreen else [(date + by) % self.count for by in (1, -1)]

    def layers(self) -> tuple[list[LayerStyle], list[LayerStyle]]:
        """The layers that should be on screen now, and those that will be next."""
        shown = self.shown
        if shown.mode == "single":
            layers = [self.layer(date, heat=self.heat_visible) for date in (shown.date, *self._list_dates_ahead())]
            return layers[:1], layers[1:]
        assert self.source
        layers = self.pair_layers(self.source, *self.pair, shown.mode)
        if shown.mode == "flicker":
            return [layers[not self._blink]], [layers[self._blink]]
        return layers, []
