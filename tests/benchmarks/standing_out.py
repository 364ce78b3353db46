"""How many cues stand out before any label: on labelled pairs, and where nothing changed.

    python tests/benchmarks/standing_out.py DATA RECORDS

A simulated unchanged pair is one image twice, with other gains, a shift of up to 0.4 px, and noise of its own.
"""

import tempfile
from pathlib import Path

import numpy as np
import rasterio
from scipy import ndimage
from simulated_review import CHOOSING_SETS, JUDGING_SETS, list_pairs, load_reviews, make_parser, read

import terrablink

QUIET_SCENES = "series/s1_sanrafael", "series/s1_goleta_opera", "*/*_none"
_NOISE = 0.03, 0.3  # in standard deviations of the image


def report_pairs(title, reviews):
    def count_changes(field):
        return sum(len(set(getattr(review, field)) - {0}) for review in reviews)

    standing_out, cues = (
        np.concatenate([getattr(one, field) for one in reviews]) for field in ("standing_out", "all_cues")
    )
    folded_share = (np.count_nonzero(cues) - np.count_nonzero(standing_out)) / (len(cues) - len(standing_out))
    by_queue = sum(len(set(review.by_queue[: len(review.by_shortlist)]) - {0}) for review in reviews)
    silent = sum(bool(review.change_count) and not len(review.standing_out) for review in reviews)
    print(
        f"{title}: {len(standing_out):,} of {len(cues):,} cues stand out;",
        f"in {silent} of {len(reviews)} pairs none does, though something changed.",
        f"On a change are {np.mean(standing_out > 0):.0%} of those, and {folded_share:.0%} of the folded.",
        f"Of {sum(review.change_count for review in reviews):,} changes, {count_changes('all_cues'):,} have a cue",
        f"and {count_changes('standing_out'):,} one that stands out.",
        f"Until none stands out takes {sum(len(review.by_shortlist) for review in reviews):,} looks and finds",
        f"{count_changes('by_shortlist'):,}; as many looks down the whole queue find {by_queue:,}.",
        flush=True,
    )


def simulate_unchanged(image, folder, rng):
    before = read(image)[:4]
    shifted = ndimage.shift(before, (0, *rng.uniform(-0.4, 0.4, 2)), order=1, mode="nearest")
    noise = np.exp(rng.uniform(*np.log(_NOISE))) * before.std(axis=(1, 2), keepdims=True)
    for name, pixels in (("before", before), ("after", shifted * rng.uniform(0.85, 1.15, (len(before), 1, 1)))):
        count, height, width = pixels.shape
        with rasterio.open(folder / f"{name}.tif", "w", "GTiff", width, height, count, dtype="float32") as file:
            file.write((pixels + noise * rng.normal(size=pixels.shape)).clip(1e-3))
    return folder


def count_cues(scene):
    """Those that stand out, and all."""
    images = [scene / "before.tif", scene / "after.tif"] if (scene / "before.tif").exists() else [scene]
    with tempfile.TemporaryDirectory() as folder, terrablink.detect(images, f"{folder}/p.blink") as project:
        return len(project.shortlist().cues), project.count_waiting()


def report_simulated(title, pairs):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        counts = [count_cues(simulate_unchanged(pair / "before.tif", Path(folder), rng)) for pair in pairs]
    standing_out, cues = np.array(counts).T
    print(
        f"{title}: none stands out in {np.sum(standing_out == 0)} of {len(pairs)}, and at most {standing_out.max()};",
        f"{standing_out.sum():,} of {cues.sum():,} cues in all.",
    )


if __name__ == "__main__":
    arguments = make_parser(__doc__).parse_args()
    report_pairs("Untuned pairs", load_reviews(arguments, JUDGING_SETS))
    for name in CHOOSING_SETS:
        report_pairs(name, load_reviews(arguments, [name]))
    report_simulated("Simulated unchanged pairs, of untuned images", list_pairs(arguments.data, JUDGING_SETS))
    for scene in (scene for pattern in QUIET_SCENES for scene in sorted(arguments.data.glob(pattern))):
        print("{}: {:,} of {:,} cues stand out.".format(scene.name, *count_cues(scene)), flush=True)
