"""How many planted wrong labels the audit puts first.

python tests/benchmarks/audit.py FOLDER...

Each folder has before.tif, after.tif and truth.tif, in which 255 is unlabelled. The first 200 cues of its queue are
labelled with the truth's class at their peaks, and 7.5% of them, in each of ten draws, with another class instead.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import rasterio

import terrablink

CUES, WRONG_SHARE, DRAWS, MIN_CLASS_CUES = 200, 0.075, 10, 10
COLUMNS = "first tenth of all", "first tenth of each group", "marked", "of the marked, wrong", "marked if none wrong"


def read_true_classes(project, folder):
    """Of the queue's first cues, by id. Classes with too few cues are left out."""
    with warnings.catch_warnings(action="ignore"), rasterio.open(folder / "truth.tif") as file:
        truth = file.read(1)
    peaks = {cue.id: project.site().survey.grid.to_pixel(cue.x, cue.y) for cue in project.queue(CUES)}
    classes = {one: str(truth[int(row), int(col)]) for one, (col, row) in peaks.items()}
    counts = list(classes.values()).count
    return {one: name for one, name in classes.items() if name != "255" and counts(name) >= MIN_CLASS_CUES}


def label(project, classes):
    for name in set(classes.values()):
        project.label([one for one in classes if classes[one] == name], name)


def take_first_tenth(audited):
    return {one.cue_id for one in audited[: round(len(audited) / 10)]}


def measure(project, true, seed):
    rng, names = np.random.default_rng(seed), sorted(set(true.values()))
    wrong = set(rng.choice(sorted(true), round(WRONG_SHARE * len(true)), replace=False))
    label(project, true | {one: rng.choice([name for name in names if name != true[one]]) for one in sorted(wrong)})
    audited = project.audit()
    marked = {one.cue_id for one in audited if one.looks_like}
    by_group = set().union(*(take_first_tenth(project.audit(name)) for name in names))
    found = [len(wrong & some) / len(wrong) for some in (take_first_tenth(audited), by_group, marked)]
    return [*found, len(wrong & marked) / max(len(marked), 1)]


def main():
    rows = []
    print("Shares of the wrong labels; chance finds 10% in a tenth.", *COLUMNS, sep=" | ")
    for folder in map(Path, sys.argv[1:]):
        images = [folder / "before.tif", folder / "after.tif"]
        with tempfile.TemporaryDirectory() as scratch, terrablink.detect(images, f"{scratch}/p.blink") as project:
            true = read_true_classes(project, folder)
            if len(set(true.values())) < 2:
                print(f"{folder.name}: fewer than two classes")
                continue
            label(project, true)
            marked_unplanted = np.mean([bool(one.looks_like) for one in project.audit()])
            rows.append([*np.mean([measure(project, true, seed) for seed in range(DRAWS)], axis=0), marked_unplanted])
            print(f"{folder.name}, {len(set(true.values()))} classes:", *(f"{share:.0%}" for share in rows[-1]))
    print(f"mean of {len(rows)}:", *(f"{share:.0%}" for share in np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
