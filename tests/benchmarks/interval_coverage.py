"""How often the 95% interval holds the true area, in seeded simulations.

python tests/benchmarks/interval_coverage.py [TRIALS]

Each figure is the worst of three maps, which miss none, a fifth and a half of the class. It takes about ten minutes.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
from simulated_checks import coverage

SHARES, MISSED = (0.001, 0.01, 0.1, 0.5), (0, 0.2, 0.5)

if __name__ == "__main__":
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    for spots in (30, 200):
        worst = (min(coverage(share, missed, spots, trials) for missed in MISSED) for share in SHARES)
        figures = (f"{held:.0%} at a share of {share:.1%}" for held, share in zip(worst, SHARES, strict=True))
        print(f"{spots} spots:", ", ".join(figures), flush=True)
