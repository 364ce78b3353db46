"""Redraw Figures 5 and 8 of the rare-category paper.

python tests/benchmarks/discovery_figures.py FOLDER_WITH_TABLES OUT.png

The folder holds the UCI tables shuttle.csv and abalone.csv, each with a header and the class last.
"""

import csv
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import terrablink
from terrablink.learning.discovery import METHODS

RUNS = 5


def mixture(rng):
    """99% background, and nine tight categories on its flanks."""
    angle, radius = rng.uniform(0, 2 * np.pi, 9), rng.uniform(1.8, 3.5, 9)
    rare = rng.normal(np.repeat(np.c_[radius * np.cos(angle), radius * np.sin(angle)], 11, axis=0), 0.02)
    return np.r_[rng.normal(size=(9901, 2)), rare], np.repeat(np.arange(10), [9901] + [11] * 9)


def table(path, first_column):
    with path.open() as file:
        cells = np.array(list(csv.reader(file))[1:])
    return cells[:, first_column:-1].astype(float), cells[:, -1]


def main(folder, out):
    rng, figure = np.random.default_rng(0), Figure((11, 7.5), layout="constrained")
    every, *panels = figure.subplots(2, 2).ravel()
    shuttle, abalone = table(Path(folder, "shuttle.csv"), 0), table(Path(folder, "abalone.csv"), 1)
    sets = {"Figure 5, right: mixture": [mixture(rng) for _ in range(RUNS)]}
    sets |= {"Figure 8, left: Shuttle": [shuttle] * 3, "Figure 8, right: Abalone": [abalone] * RUNS}
    for panel, (title, runs) in zip(panels, sets.items(), strict=True):
        for method in METHODS:
            shown = []
            for rows, classes in runs:
                order = rng.permutation(len(rows))
                shown.append(classes[order][terrablink.discover(rows[order], method)])
            firsts = np.median([np.sort(np.unique(seen, return_index=True)[1]) + 1 for seen in shown], axis=0)
            style = {"label": method, "linewidth": 2.5 if method == "auto" else 1.2, "where": "post"}
            panel.step(firsts, np.arange(len(firsts)) + 1, **style)
            line = f"{title}, {method}: {firsts[-1]:.0f} rows to see every class"
            if panel is panels[0]:
                rare = np.median([np.flatnonzero(seen) + 1 for seen in shown], axis=0)
                every.step(rare, np.arange(1, len(rare) + 1) / len(rare), **style)
                line += f", {rare[-1]:.0f} to see every rare row"
            print(line, flush=True)
        panel.set(title=title, xscale="log", xlabel="Rows shown", ylabel="Classes seen")
    every.set(title="Figure 5, left: mixture", xscale="log", xlabel="Rows shown", ylabel="Share of rare rows seen")
    every.legend(fontsize="small")
    figure.savefig(out, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
