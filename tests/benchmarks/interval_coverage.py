"""How often the 95% interval holds the true area, in seeded simulations.

python tests/benchmarks/interval_coverage.py [TRIALS] [one | many]

At one site, each figure is the worst of three maps, which miss none, a fifth and a half of the class. Many sites differ
in their ground, their pixels, their share of the class and their maps. It all takes about half an hour.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1]))
from simulated_checks import check, coverage, held, unequal_sites

SHARES, MISSED, SPOTS = (0.001, 0.01, 0.1, 0.5), (0, 0.2, 0.5), (30, 200)


def measure_one_site(trials):
    for spots in SPOTS:
        worst = (min(coverage(share, missed, spots, trials) for missed in MISSED) for share in SHARES)
        figures = (f"{rate:.0%} at a share of {share:.1%}" for rate, share in zip(worst, SHARES, strict=True))
        print(f"{spots} spots:", ", ".join(figures), flush=True)


def measure_many_sites(trials):
    for count, spots, share in product((5, 100), SPOTS, SHARES[:-1]):
        true_px, true_m2, estimates = check(unequal_sites(count, share), spots, trials)
        in_metres = held(true_m2, [one.interval_m2 for one in estimates])
        in_pixels = held(true_px, [one.interval_px for one in estimates])
        ratios = np.array([one.area_m2 for one in estimates]) / true_m2
        print(
            f"{count} sites, {spots} spots, a share of {share:.1%}: {in_metres:.0%} in m², {in_pixels:.0%} in px.",
            f"The mean estimate is {ratios.mean():.2f} ± {ratios.std() / np.sqrt(trials):.2f} times the true area.",
            flush=True,
        )


if __name__ == "__main__":
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    if "many" not in sys.argv:
        measure_one_site(trials)
    if "one" not in sys.argv:
        measure_many_sites(trials)
