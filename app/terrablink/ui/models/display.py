"""What the view shows: which dates, how they are compared, and how they are coloured."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import shapely
from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from terrablink.arrays import Array
from terrablink.imagery import positions
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.imagery.grid import Grid
from terrablink.project import Coverage, Cue, Project
from terrablink.units import format_area, format_length
from terrablink.view.style import Style
from terrablink.view.textures import LayerStyle

CompareMode = Literal["single", "flicker", "swipe", "blend", "side", "two-colour"]
RATES = (0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0)
"""The speeds on offer, in dates a second."""


class DisplaySettings(msgspec.Struct, frozen=True, rename={"suspected_cloud": "suspicion"}):
    """The analyst's choices. They are stored with the project, so that reopening returns to them."""

    date: int = 0
    other: int = 0
    """The date that `date` is compared with."""
    mode: CompareMode = "single"
    cue_mode: CompareMode = "flicker"
    """How a newly selected cue is shown: as the analyst last chose to compare."""
    style: Style = Style()
    heat: bool = True
    threshold: float = 3.0
    overlays: bool = True
    cloud_mask: bool = True
    suspected_cloud: bool = True
    coverage: bool = False
    map: bool = False
    map_opacity: float = 0.6
    hill_shading: bool = False
    exaggeration: float = 1.0
    divider: float = 0.5
    loop: bool = True
    rate: float = 2.0
    """Dates a second, in playback and flicker."""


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
    """The survey on view, the settings, and playback. It turns them into the layers that the view draws."""

    loaded = Signal()
    changed = Signal()

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.survey: Survey | None = None
        self.project: Project | None = None
        self.coverage: Coverage | None = None
        self.shown = DisplaySettings()
        self.playing = False
        self.teaching = False
        """A map tool is in hand, so the map shows the changes of every date."""
        self.checking = False
        """A map is being checked, so nothing shows that hints at its answer."""
        self.editing_dates = False
        """The table of dates is open, so the review waits."""
        self._score_maps: dict[str, Path] = {}
        self.suspected_clouds: dict[str, CloudMask] = {}
        self._blink = False

    def load(self, survey: Survey, project: Project | None, shown: DisplaySettings | None = None) -> None:
        """Show a survey. `project` is given only if the survey is its own."""
        self.survey = survey
        self.project = project
        self.playing = False
        self.coverage = project.site().coverage() if project else None
        self._score_maps = project.site().score_maps() if project else {}
        self.suspected_clouds = project.site().suspected_clouds() if project else {}
        shown = shown or self.shown
        last = len(survey.acquisitions) - 1
        date, other = (min(max(index, 0), last) for index in (shown.date, shown.other))
        self.shown = replace(shown, date=date, other=other)
        self.loaded.emit()
        self.set()

    @property
    def outdated(self) -> bool:
        """Whether the project has been detected again, or has found its imagery, since it was loaded."""
        project = self.project
        return project is not None and (project.site().survey, project.site().score_maps()) != (
            self.survey,
            self._score_maps,
        )

    @property
    def count(self) -> int:
        return len(self.survey.acquisitions) if self.survey else 0

    def set(self, **changes: Any) -> None:
        """Change some of the settings, keep the dates and the mode consistent, and tell the subscribers."""
        shown = replace(self.shown, **changes)
        if self.count < 2:
            shown = replace(shown, mode="single")
        elif shown.other == shown.date:
            shown = replace(shown, other=shown.date - 1 if shown.date else 1)
        self.shown = shown
        self.playing &= shown.mode == "single"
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

    def faster(self) -> None:
        self.set(rate=min((rate for rate in RATES if rate > self.shown.rate), default=RATES[-1]))

    def slower(self) -> None:
        self.set(rate=max((rate for rate in RATES if rate < self.shown.rate), default=RATES[0]))

    def pause(self) -> None:
        """Stop a flicker or playback."""
        self.go_to(self.shown.date)

    def dates_of(self, cue: Cue) -> tuple[int, int] | None:
        ids = [acquisition.id for acquisition in self.survey.acquisitions] if self.survey else []
        if cue.before_frame in ids and cue.after_frame in ids:
            return ids.index(cue.before_frame), ids.index(cue.after_frame)
        return None

    def compare(self, mode: CompareMode) -> None:
        """Turn a mode on, or off if it is on."""
        mode = "single" if mode == self.shown.mode else mode
        self.set(mode=mode, cue_mode="flicker" if mode == "single" else mode)

    def show_pair(self, before: int, after: int) -> None:
        self._blink = False
        self.playing = False
        self.set(date=after, other=before, mode=self.shown.cue_mode)

    def go_to(self, date: int) -> None:
        """Show a date at the analyst's request, which stops a flicker and playback."""
        self.playing = False
        self.set(date=date, mode="single" if self.shown.mode == "flicker" else self.shown.mode)

    def step(self, by: int) -> None:
        if self.count:
            date = self.shown.date + by
            self.go_to(date % self.count if self.shown.loop else min(max(date, 0), self.count - 1))

    def play(self) -> None:
        self.playing = not self.playing and self.count > 1
        at_end = self.playing and not self.shown.loop and self.shown.date == self.count - 1
        self.set(mode="single", date=0 if at_end else self.shown.date)

    @property
    def animated(self) -> bool:
        return self.playing or self.shown.mode == "flicker"

    def tick(self) -> None:
        """Advance playback or a flicker by one picture."""
        if self.playing:
            date = (self.shown.date + 1) % self.count
            self.playing = self.shown.loop or date < self.count - 1
            self.set(date=date)
        elif self.shown.mode == "flicker":
            self._blink = not self._blink
            self.changed.emit()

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
        displaced = shown.coverage or shown.map or self.teaching or self.checking
        return shown.heat and shown.overlays and shown.mode == "single" and not displaced

    @property
    def map_visible(self) -> bool:
        return self.shown.map and self.shown.overlays and not self.checking and self.project is not None

    @property
    def ruler(self) -> Ruler:
        assert self.survey
        return Ruler(self.survey.grid, self.project.site().pixel_size if self.project else None)

    def _hatched_masks(self, *dates: int | None) -> tuple[CloudMask, ...]:
        if not (self.survey and self.shown.suspected_cloud and self.shown.overlays):
            return ()
        ids = [self.survey.acquisitions[date].id for date in dates if date is not None]
        return tuple(self.suspected_clouds[one] for one in ids if one in self.suspected_clouds)

    @property
    def suspected_cloud_visible(self) -> bool:
        """Whether a date on display, or either of a flicker's, has suspected cloud hatched."""
        return bool(
            self._hatched_masks(self.shown.date) if self.shown.mode == "single" else self._hatched_masks(*self.pair)
        )

    def layer(
        self, date: int, *, scored: int | None = None, earlier: int | None = None, heat: bool = False
    ) -> LayerStyle:
        assert self.survey
        shown = self.shown
        acquisitions = self.survey.acquisitions
        scored_id = acquisitions[min(max(date, 1), self.count - 1) if scored is None else scored].id
        inspected = self.coverage.cells(scored_id) if self.coverage and shown.coverage and shown.overlays else None
        file = self._score_maps.get(scored_id) if heat or inspected is not None else None
        scores = str(file) if file and file.exists() else None
        return LayerStyle(
            acquisitions[date],
            shown.style,
            None if earlier is None else acquisitions[earlier],
            scores,
            shown.threshold if scores and heat else None,
            inspected,
            shown.cloud_mask and shown.overlays,
            shown.hill_shading,
            self._hatched_masks(date, earlier),
        )

    def pair_layers(self, before: int, after: int, mode: CompareMode) -> list[LayerStyle]:
        if mode == "two-colour":
            return [self.layer(after, earlier=before)]
        return [self.layer(date, scored=after) for date in (before, after)]

    def layers(self) -> tuple[list[LayerStyle], list[LayerStyle]]:
        """The layers that should be on screen now, and those that will be next."""
        shown = self.shown
        if shown.mode == "single":
            nearby = [(shown.date + by) % self.count for by in ((0, 1, 2, 3) if self.playing else (0, 1, -1))]
            layers = [self.layer(date, heat=self.heat_visible) for date in nearby]
            return layers[:1], layers[1:]
        layers = self.pair_layers(*self.pair, shown.mode)
        if shown.mode == "flicker":
            return [layers[not self._blink]], [layers[self._blink]]
        return layers, []
