"""Reviews of labelled pairs by a simulated analyst who reads the truth, each recorded once.

A pair is a folder with `before.tif`, `after.tif` and `truth.tif` (1 is changed). A cue is a finding if its peak lies
within 2 px of a labelled change. The analyst labels the head of the queue, and asks for the next.
"""

import argparse
import pickle
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
from scipy import ndimage

import terrablink
from terrablink.project.queue import findings_left

LOOKS = 20, 50, 100, 200
JUDGING_SETS = "fresh", "buildings"
CHOOSING_SETS = "pairs", "submetre", "events", "radar", "mixed", "other_pairs"

warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)


class Checkpoint(NamedTuple):
    found: int
    evidence: np.ndarray
    is_finding: np.ndarray
    """For each waiting cue, as `evidence` has a row."""


class Review(NamedTuple):
    """Changes are numbered from 1, and a cue that is on none has 0."""

    change_count: int
    all_cues: np.ndarray
    standing_out: np.ndarray
    """The change of each cue that stood out before any label."""
    checkpoints: dict[int, Checkpoint]
    """By the number of looks."""
    by_queue: list[int]
    """The change at each look."""
    by_shortlist: list[int]
    """The same for an analyst who takes only cues that stand out, and stops when none does."""


def read(path):
    with rasterio.open(path) as source:
        return source.read().astype("float32")


def number_changes(project, truth):
    """The number of labelled changes, and that of the one under each cue, by its id."""
    changes, count = ndimage.label(read(truth)[0] == 1, np.ones((3, 3)))
    distance, nearest = ndimage.distance_transform_edt(changes == 0, return_indices=True)
    changes = np.where(distance <= 2, changes[tuple(nearest)], 0)
    cues = project.queue()
    xs, ys = np.array([(cue.x, cue.y) for cue in cues]).T
    with rasterio.open(truth) as source:
        if source.crs:
            xs, ys = map(np.array, rasterio.warp.transform(project.crs, source.crs, xs, ys))
        cols, rows = ~source.transform * (xs, ys)
    under = ndimage.map_coordinates(changes, [np.floor(rows), np.floor(cols)], order=0, mode="nearest")
    return count, dict(zip((cue.id for cue in cues), under, strict=True))


def review_pair(pair, interest):
    images = [pair / "before.tif", pair / "after.tif"]
    with tempfile.TemporaryDirectory() as folder, terrablink.detect(images, f"{folder}/p.blink") as project:
        count, change_of = number_changes(project, pair / "truth.tif")
        standing_out = np.array([change_of[one] for one in project.shortlist().cues], int)
        review = Review(count, np.array(list(change_of.values())), standing_out, {}, [], [])

        def judge(cue_id):
            project.label(cue_id, *(("change", interest) if change_of[cue_id] else ("no change", "ignore")))
            return change_of[cue_id]

        for looks in range(1, min(LOOKS[-1], len(change_of) - LOOKS[0]) + 1):
            review.by_queue.append(judge(project.queue(1)[0].id))
            if looks in LOOKS:
                order, verdicts = project._queue.update_order(), project._journal.cue_labels
                rows = findings_left.list_open_rows(order, verdicts)
                is_finding = np.array([change_of[order.table.ids[row]] > 0 for row in rows])
                evidence = findings_left.tabulate_evidence(order, verdicts, rows)
                review.checkpoints[looks] = Checkpoint(np.count_nonzero(review.by_queue), evidence, is_finding)
        project.unlabel(project.labels())
        while len(review.by_shortlist) < len(review.by_queue) and (cues := project.shortlist().cues):
            review.by_shortlist.append(judge(cues[0]))
    return review


def load_reviews(arguments, sets, interest="important"):
    """Those of every pair in some of the data's folders. A pair that has no record yet is reviewed first."""
    reviews = []
    arguments.records.mkdir(parents=True, exist_ok=True)
    for pair in list_pairs(arguments.data, sets):
        record = arguments.records / f"{pair.parent.name}-{pair.name}-{interest}.pickle"
        if not record.exists():
            record.write_bytes(pickle.dumps(review_pair(pair, interest)))
        reviews.append(pickle.loads(record.read_bytes()))
    return reviews


def list_pairs(data, sets):
    return [truth.parent for name in sets for truth in sorted(data.glob(f"{name}/*/truth.tif"))]


def make_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help=f"holds {', '.join(CHOOSING_SETS + JUDGING_SETS)}")
    parser.add_argument("records", type=Path, help="a folder for the records; empty it when the queue changes")
    return parser
