"""The maps of all groups at one site, as of one moment."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.grid import Box
from terrablink.mapping import periods
from terrablink.mapping.area import patch_middles, preview
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.map_tiles import TILE_PX, MapTile
from terrablink.mapping.objects.records import NO_SEGMENTS, Segmentation
from terrablink.mapping.periods import Days, Period
from terrablink.mapping.training_samples import TrainingSamples
from terrablink.progress import Progress
from terrablink.project.log.groups import Group, clean_name
from terrablink.project.storage import fingerprints
from terrablink.units import Area

Location = str | os.PathLike[str]

_MAX_QUICK_CELLS = 70_000  # for each thread: four tiles of a large scene


def get_number(groups: Sequence[Group], name: str) -> int:
    """The value that one of the mapped groups has in a `MapTile`."""
    names = [one.name.casefold() for one in groups]
    if (folded := clean_name(name).casefold()) not in names:
        known = ", ".join(one.name for one in groups) or "none"
        raise Error(f"There is no mapped group {name!r}; ignored groups have no map. The mapped groups are: {known}.")
    return names.index(folded) + 1


@dataclass(frozen=True)
class SiteMaps:
    """The class map with its groups: tiles for the view, and what can be told quickly. `Maps` adds it up.

    It never changes and does not touch the project, so any thread may use it. Equal ones give equal answers.
    """

    site: str
    groups: tuple[Group, ...]
    """Those that are not ignored. In a `MapTile`, the first has the number 1."""
    survey: Survey = field(compare=False, repr=False)
    class_map: ClassMap = field(repr=False)
    images: fingerprints.Fingerprints = field(compare=False, repr=False)
    digest: str = field(compare=False)
    """Of the imagery, the settings and all that is taught. Copies of a project that share it give the same figures."""
    segments: Segmentation = field(default=NO_SEGMENTS, repr=False)

    @property
    def areas(self) -> PixelAreas:
        return self.class_map.areas

    @property
    def training(self) -> TrainingSamples:
        return self.class_map.training

    @property
    def is_empty(self) -> bool:
        """Whether nothing has been taught that could put ground in a group."""
        return self.training.is_empty

    def get_number(self, group: str) -> int:
        """The value that a group has in a `MapTile`."""
        return get_number(self.groups, group)

    # For the view: these read only a few tiles

    def tile(self, level: int, row: int, col: int, *, rough: bool = False) -> MapTile:
        """A 256 px tile of the grid made `2 ** level` times coarser. Below level 0, pixels are repeated."""
        return self.read(level, Box.of_pixel(row, col).scale(TILE_PX), rough=rough)

    def read(self, level: int, box: Box, *, rough: bool = False) -> MapTile:
        """Any box of such a grid. What lies beyond it is not seen. A `rough` one is a quick stand-in."""
        return self.class_map.read(level, box, rough=rough)

    def is_slow_to_draw(self, levels: Sequence[int], threads: int) -> bool:
        """Whether a view with a tile at each of these levels would keep an analyst waiting after a click."""
        cells = self.class_map.count_feature_tiles(levels) * (TILE_PX // self.class_map.features.cell_px) ** 2
        return cells > threads * _MAX_QUICK_CELLS

    def hold_features(self, levels: Sequence[int]) -> None:
        """Hold the features that the next click needs, for a view of tiles at these levels and for its areas.

        With no levels, nothing is held.
        """
        tile_count = preview.count_feature_tiles(self.class_map) if levels else 0
        if levels and not self.class_map.is_small:  # a small scene's areas take all of its tiles already
            tile_count += self.class_map.count_feature_tiles(levels)
        self.class_map.features.hold(tile_count)

    def quick_areas(self, without_px: shapely.Geometry | None = None) -> dict[str, Area]:
        """By group, and without some ground. They are exact if `quick_is_exact`, and otherwise estimated."""
        return self._name_areas(preview.estimate_areas(self.class_map, without_px))

    def quick_areas_by_date(self) -> list[dict[str, Area]]:
        """The same of what is present on each date."""
        return [self._name_areas(amounts) for amounts in preview.estimate_present_areas(self.class_map)]

    def _name_areas(self, amounts: Array) -> dict[str, Area]:
        pairs = zip(self.groups, amounts[1:], strict=True)
        return {group.name: Area.of(*amount, in_metres=self.areas.known) for group, amount in pairs}

    @property
    def quick_is_exact(self) -> bool:
        return self.class_map.is_small

    def find_least_sure(self, count: int = 1) -> list[tuple[float, float]]:
        """The x and y of up to `count` spots, well apart and least sure first. Each can be taught."""
        pixels = preview.find_least_sure(self.class_map, count)
        centres = (self.survey.grid.to_xy(col + 0.5, row + 0.5) for row, col in pixels)
        return [(float(x), float(y)) for x, y in centres]

    def locate_patches(self, progress: Progress) -> Array:
        """The middle, size, group and dates of patches all over the map. Unlike the rest here, it reads all of it."""
        return patch_middles.locate_patches(self.class_map, progress)

    def find_change_dates(self, row: int, col: int, dates: tuple[int, int] | None = None) -> tuple[int, int]:
        """The numbers of the first and last dates of a pixel's change, mapped or not, within some `dates`."""
        since, until = dates or (0, len(self.survey.acquisitions) - 1)
        if until == since + 1:
            return until, until
        pixel = self.class_map.read_pixel(row, col)
        mapped = np.c_[pixel.first[pixel.group != 0], pixel.last[pixel.group != 0]].tolist()
        episodes = sorted(self.class_map.features.find_episodes([(row, col)])[row, col], key=lambda one: -one.strength)
        spans = [*mapped, *((one.first, one.last) for one in episodes)]
        return next(((first, min(last, until)) for first, last in spans if since < first <= until), (until, until))

    # For work that reads every pixel

    def require_unchanged(self) -> None:
        """Refuse if an image is not the one that was scored."""
        fingerprints.require_unchanged(self.survey, self.images)

    def period(self, days: Days | None = None) -> Period:
        return periods.select_period(self.survey.acquisitions, days)
