"""Scoring dates tile by tile, with every finished step kept."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from terrablink.change import score_maps
from terrablink.change.cues import Change
from terrablink.change.planning import MOST_CUES, MOST_CUES_PER_DATE, Planner
from terrablink.change.runners import Runner, tile_boxes
from terrablink.change.tiles import Target, TileResult
from terrablink.imagery import overviews
from terrablink.imagery.grid import Box
from terrablink.progress import Progress
from terrablink.project.unfinished import Unfinished


def strongest(changes: Sequence[Change], count: int) -> list[Change]:
    return sorted(changes, key=lambda change: (-change.score, change.after, change.row, change.col))[:count]


@dataclass
class Scan:
    planner: Planner
    run: Runner
    unfinished: Unfinished
    coarse: overviews.Overviews
    progress: Progress
    tile_px: int
    maps: dict[str, Path] = field(default_factory=dict)
    """The score map of each date that could be scored, by frame id."""

    def dates(self, indexes: Sequence[int]) -> list[Change]:
        changes: list[Change] = []
        for number, index in enumerate(indexes):
            frame = self.planner.looks[index].frame
            path = self.unfinished.folder / f"{frame.id}.tif"
            self.progress("Scoring", number / len(indexes))
            if (found := self.unfinished.date_changes(frame.id)) is None or not path.exists():
                if (target := self.planner.target(index)) is None:
                    continue
                found = self._date(target, path, number / len(indexes), 1 / len(indexes))
            self.maps[frame.id] = path
            # Some room beyond the cap, since following them through time will reorder them.
            changes = strongest(changes + found, 5 * MOST_CUES // 4)
        return changes

    def _date(self, target: Target, path: Path, start: float, share: float) -> list[Change]:
        frame, grid = target.after.frame, self.planner.survey.grid
        most, changes, done = 5 * MOST_CUES_PER_DATE // 4, [], set()  # type: int, list[Change], set[Box]
        for box, found in self.unfinished.tile_changes(frame.id):
            done.add(box)
            changes = strongest(changes + found, most)
        boxes = tile_boxes(grid, self.tile_px)
        for box, result in self.run(target, [box for box in boxes if box not in done]):
            self.unfinished.add_tile(frame.id, box, result.levels, result.changes)
            self._keep_overviews(box, result)
            done.add(box)
            changes += result.changes
            changes = strongest(changes, most) if len(changes) > 2 * most else changes
            self.progress("Scoring", start + share * len(done) / len(boxes))
        score_maps.write_score_map(path, grid, self.unfinished.tile_levels(frame.id))
        changes = strongest(score_maps.finish_large(strongest(changes, most), path), MOST_CUES_PER_DATE)
        self.unfinished.finish_date(frame.id, changes)
        return changes

    def _keep_overviews(self, box: Box, result: TileResult) -> None:
        side = overviews.BLOCK
        if self.tile_px == side * overviews.FACTOR:
            top, left = box.top // overviews.FACTOR, box.left // overviews.FACTOR
            block = Box(top, left, top + side, left + side)
            for look, pixels in result.overviews:
                whole = pixels.nothing(len(look.bands), block.shape)
                whole.paste(pixels, Box(top, left, top + pixels.state.shape[0], left + pixels.state.shape[1]), block)
                self.coarse.put(look.frame, look.bands, block, whole)
