"""Screening each date for cloud, once, and only when it is needed."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from terrablink.change.channels import MAX_PLANES, mixing
from terrablink.change.source import Source
from terrablink.change.whole_scene import WholeScene
from terrablink.imagery.band_roles import ROLES
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.imagery.clouds.screen import NamedPixels, screen
from terrablink.imagery.clouds.spectral import find_bands
from terrablink.imagery.grid import Box

_NEIGHBOURS = (-1, 1, -2, 2, -3, 3)
_CLEAR_ENOUGH = 0.9
_SAMPLE_FACTOR = 2
_CLOUDY_WINDOWS = 2  # one may be a false alarm, and leaves too little cloud to bend the fit


class Screening:
    def __init__(
        self,
        source: Callable[[int], Source],
        clear_share: Callable[[int], float],
        count: int,
        whole_scene: WholeScene,
        strata: Sequence[Sequence[Box]],
    ) -> None:
        self._source, self._clear_share, self._count = source, clear_share, count
        self._whole_scene, self._windows = whole_scene, [boxes[0] for boxes in strata]
        grid = whole_scene.stack.grid
        self._pixel_size_m = grid.pixel_size if grid.geod else None
        self._suspected_clouds: dict[int, CloudMask | None] = {}
        self._holes: dict[int, CloudMask | None] = {}

    def adopt(self, known: Mapping[int, CloudMask | None]) -> None:
        self._suspected_clouds |= known
        self._holes |= known

    def holes(self, index: int) -> CloudMask | None:
        """What is kept out of the fit, and scored apart.

        A large scene is decoded an extra time for that only if its sample shows cloud. If not, what little there is
        comes to light on the overview that scoring leaves, and its cues are tagged then.
        """
        if index not in self._holes:
            worthwhile = self._has_colour(index) and (not self._whole_scene.costly or self._sample_is_cloudy(index))
            self._holes[index] = self.suspected_cloud(index) if worthwhile else None
        return self._holes[index]

    def suspected_cloud(self, index: int) -> CloudMask | None:
        if index not in self._suspected_clouds:
            self._suspected_clouds[index] = self._screened(index) if self._has_colour(index) else None
        return self._suspected_clouds[index]

    def _has_colour(self, index: int) -> bool:
        source = self._source(index)
        return source.radar is None and find_bands(_plane_names(source)) is not None and self._clear_share(index) > 0

    def _with_partner(self, index: int) -> list[Source]:
        """The date, and the nearest clear one if there is any: what is on both is no cloud."""
        nearby = [index + step for step in _NEIGHBOURS if 0 <= index + step < self._count]
        partners = []
        for other in filter(self._has_colour, nearby):
            partners.append(other)
            if self._clear_share(other) >= _CLEAR_ENOUGH:  # the rest need not be decoded yet
                break
        return [self._source(at) for at in (index, *sorted(partners, key=self._clear_share, reverse=True)[:1])]

    def _screened(self, index: int) -> CloudMask | None:
        scene = self._whole_scene
        dates = [NamedPixels(scene.overview(source), _plane_names(source)) for source in self._with_partner(index)]
        return CloudMask.of(screen(*dates, pixel_size_m=self._pixel_size_m, factor=scene.factor), scene.factor)

    def _sample_is_cloudy(self, index: int) -> bool:
        cloudy = self._whole_scene.pool.map(partial(self._window_is_cloudy, self._with_partner(index)), self._windows)
        return sum(cloudy) >= _CLOUDY_WINDOWS

    def _window_is_cloudy(self, sources: Sequence[Source], box: Box) -> bool:
        stack = self._whole_scene.stack
        dates = [
            NamedPixels(source.planes(stack, box).shrunk(_SAMPLE_FACTOR), _plane_names(source)) for source in sources
        ]
        return bool(screen(*dates, pixel_size_m=self._pixel_size_m, factor=_SAMPLE_FACTOR).any())


def _plane_names(source: Source) -> list[str]:
    """A run of hyperspectral bands is named for one of them that has a role."""
    names = source.date.names
    if len(names) <= MAX_PLANES:
        return names
    runs = mixing(len(names), MAX_PLANES)
    return [next((name for name, share in zip(names, run, strict=True) if share and name in ROLES), "") for run in runs]
