import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from terrablink.change.cues.peaks import JOIN, REACH_CELLS, STRONG_SCORE, find_peaks
from terrablink.imagery.grid import Box

CORE = Box(0, 0, 15, 20).move(REACH_CELLS, REACH_CELLS)
MIDDLE = REACH_CELLS, REACH_CELLS


def part_in_the_middle(mask):
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    return labels == labels[MIDDLE]


def peaks_one_by_one(score, floor):
    for row, col in np.argwhere((score >= ndimage.maximum_filter(score, 3)) & (score >= floor)).tolist():
        if not (CORE.top <= row < CORE.bottom and CORE.left <= col < CORE.right):
            continue
        around = score[row - REACH_CELLS : row + REACH_CELLS + 1, col - REACH_CELLS : col + REACH_CELLS + 1]
        region = part_in_the_middle(around >= JOIN * around[MIDDLE])
        first_of_the_highest = tuple(np.argwhere(region & (around == around[region].max()))[0])
        if first_of_the_highest == MIDDLE:
            yield row, col, False, region.tolist()
        elif around[MIDDLE] >= STRONG_SCORE:
            yield row, col, True, part_in_the_middle(region & (around <= around[MIDDLE])).tolist()


@given(st.integers(0, 999), st.integers(2, 40), st.sampled_from([0.5, 9]))
def test_peaks_shoulders_and_regions_are_those_of_a_flood_from_each_summit_also_on_plateaus(seed, levels, floor):
    heights = np.random.default_rng(seed).random(CORE.grow(REACH_CELLS).shape) ** 3
    score = (np.ceil(levels * heights) * 3 / levels).astype(np.float32)
    peaks = find_peaks(score, CORE, floor)
    found = zip(*(column.tolist() for column in (peaks.rows, peaks.cols, peaks.shoulder, peaks.regions)), strict=True)
    assert list(found) == list(peaks_one_by_one(score, floor))
