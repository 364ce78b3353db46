"""Reading a group's patches with their imagery, window by window, to find the things in them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import shapely
from rasterio.features import rasterize

from terrablink.cores import worker_threads
from terrablink.imagery.grid import Box
from terrablink.imagery.pixels import Pixels
from terrablink.mapping.area.patches import TracedPatch
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.objects.records import TracedObject, list_shapes
from terrablink.mapping.objects.things import Typical, Window, find_things
from terrablink.mapping.training_samples import EpisodeMatcher
from terrablink.progress import Progress

_SQUARE_PX, _SPARSE_SQUARE_PX = 512, 64  # the patches whose middles lie in one share a window
_WINDOW_COST_PX = 12_000  # one more window takes as long as so many more pixels
_HALO_RADII, _MAX_HALO_PX = 4, 256
_MAX_PATCH_BOX_PX = 2048**2  # a larger patch is no thing, and is left as it is


def propose(patch: TracedPatch, confidence: float) -> TracedObject:
    return TracedObject(*patch, origin="proposed", confidence=confidence)


class Outliner:
    """For the patches of one group or family. A window holds its own whole, so no thing is cut, and those near."""

    def __init__(
        self, class_map: ClassMap, groups: Iterable[int], patches: Sequence[TracedPatch], typical: Typical
    ) -> None:
        self._class_map, self._patches, self._typical = class_map, patches, typical
        self._shapes, self._matcher = list_shapes(patches), EpisodeMatcher(class_map.times)
        self._tree, self._bounds = shapely.STRtree(self._shapes), shapely.bounds(self._shapes).reshape(-1, 4)
        spots = class_map.training.spot_table
        self._spots_row_col = spots[np.isin(spots[:, 2], list(groups)), :2]

    def outline_all(self, progress: Progress) -> Iterator[TracedObject]:
        left, top, right, bottom = self._bounds.T
        is_vast = (right - left) * (bottom - top) > _MAX_PATCH_BOX_PX
        yield from (propose(self._patches[at], confidence=0) for at in np.flatnonzero(is_vast).tolist())
        may_be_things = shapely.area(self._shapes) >= self._typical.min_patch_px
        may_be_things[self._tree.query(shapely.points(self._spots_row_col[:, ::-1] + 0.5), "intersects")[1]] = True
        squares = self._divide(np.flatnonzero(may_be_things & ~is_vast).tolist(), _SQUARE_PX)
        batches = [batch for square in squares for batch in self._thin_out(square)]
        with worker_threads() as pool:
            for done, found in enumerate(pool.map(self._outline, batches), 1):
                progress("Outlining objects", done / len(batches))
                yield from found

    def _divide(self, numbers: Iterable[int], side_px: int) -> list[list[int]]:
        """Some patches, by their dates and by the squares in which their middles lie."""
        batches = defaultdict(list)
        for at in numbers:
            left, top, right, bottom = self._bounds[at].tolist()
            patch = self._patches[at]
            batches[(left + right) // (2 * side_px), (top + bottom) // (2 * side_px), patch.first, patch.last].append(
                at
            )
        return [batches[key] for key in sorted(batches)]

    def _thin_out(self, batch: list[int]) -> list[list[int]]:
        """Patches that lie far apart are quicker in small windows of their own."""

        def cost(batches: list[list[int]]) -> int:
            return sum(int(np.prod(self._enclose(one).shape)) + _WINDOW_COST_PX for one in batches)

        return min([batch], self._divide(batch, _SPARSE_SQUARE_PX), key=cost)

    def _enclose(self, own: list[int]) -> Box:
        halo_px = min(round(_HALO_RADII * self._typical.radius_px), _MAX_HALO_PX)
        around = Box.around(shapely.box(*self._bounds[own, :2].min(axis=0), *self._bounds[own, 2:].max(axis=0)))
        return around.grow(halo_px).intersect(self._class_map.grid.box)

    def _outline(self, own: list[int]) -> list[TracedObject]:
        """Of some patches of one first and last date."""
        patch, box = self._patches[own[0]], self._enclose(own)
        shapes, confidences = find_things(self._read_window(own, box), self._typical)
        shapes = shapely.transform(shapes, lambda points: points + np.array([box.left, box.top]))
        on_the_grid = shapely.box(*self._class_map.grid.box.bounds)
        beyond = ~shapely.covers(on_the_grid, shapes)
        shapes[beyond] = shapely.buffer(shapely.intersection(shapes[beyond], on_the_grid), 0)
        pairs = zip(shapes, confidences.tolist(), strict=True)
        return [propose(patch._replace(shape_px=shape), confidence) for shape, confidence in pairs if shape.area]

    def _read_window(self, own: list[int], box: Box) -> Window:
        patches, patch = self._patches, self._patches[own[0]]
        near = set(self._tree.query(shapely.box(*box.bounds)).tolist()) - set(own)
        others = [at for at in near if (patches[at].first, patches[at].last) == (patch.first, patch.last)]
        numbered = [*((shape, 1) for shape in self._shapes[others]), *((shape, 2) for shape in self._shapes[own])]
        painted = rasterize(numbered, box.shape, transform=box.to_grid(), dtype="uint8")

        row_col = self._spots_row_col - (box.top, box.left)
        taught = np.zeros(box.shape, bool)
        taught[*row_col[((row_col >= 0) & (row_col < box.shape)).all(axis=1)].T] = True
        dates = self._read_dates(patch, box) if self._typical.is_resolved else ()
        return Window(own=painted == 2, mapped=painted > 0, taught=taught, dates=dates)

    def _read_dates(self, patch: TracedPatch, box: Box) -> tuple[Pixels, Pixels]:
        """Before and after. In a long series a thing may be half built at first, so a later date serves if as clear."""
        read = self._class_map.features.imagery.read
        finished = min(self._matcher.widen(patch.first, patch.first)[1], patch.last)
        afters = (read(date, box, 0) for date in sorted({finished, patch.first}, reverse=True))
        return read(patch.first - 1, box, 0), max(afters, key=lambda pixels: np.count_nonzero(pixels.clear))
