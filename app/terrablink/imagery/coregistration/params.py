"""The tuned numbers of co-registration, in the order of its steps."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MatchCriteria:
    """The least that a correlation must show to count as a match."""

    contrast: float
    """The peak's height, in standard deviations of the rest of the correlation surface."""
    lead: float
    """The peak's height over that of the next highest."""
    support: float
    """How widely the two windows agree, in standard deviations of chance."""


@dataclass(frozen=True)
class CoregistrationParams:
    # Edge strength

    edge_blur_px: float = 0.7
    band_pass_px: int = 13
    """The side of the square whose mean is taken off the edge strength."""
    min_clear_pixels: int = 600
    """A window with fewer is not matched."""

    # Accepting a match

    window_criteria: MatchCriteria = MatchCriteria(contrast=5.5, lead=1.2, support=4.0)
    """For a whole window, which may be the only evidence."""
    patch_criteria: MatchCriteria = MatchCriteria(contrast=3.5, lead=1.3, support=2.5)
    """For a small patch, which counts only if its neighbours agree."""
    peak_radius_px: int = 3
    """What lies nearer than this to a correlation peak is part of it."""
    vote_cell_px: int = 16
    """The side of the cells that each have one vote on a match."""
    chance_correlation: float = 0.125
    """The standard deviation of a cell's correlation between unrelated ground."""
    min_cells: int = 6
    max_object_cells: int = 32
    max_object_share: float = 0.25
    """So many cells, up to this share of all, may hold moving objects. Half a dozen boats and their wakes cover 32."""
    island_cells: int = 4
    island_share: float = 0.8
    """A square of so many cells a side, of which this share agree, is land and no boat."""

    # Windows and patches

    window_reach_px: int = 16
    patch_px: int = 64
    patch_reach_px: int = 8
    min_matched_share: float = 0.25
    """Of the sample windows. With fewer, the wide search is tried."""
    max_scatter_px: float = 1.5
    """The median residual of the windows' tie points, beyond which a shift is refused."""

    # Fitting a smooth shift to tie points

    negligible_shift_px: float = 0.08
    """Below this, resampling would blur more than it aligns."""
    ties_per_term: float = 2.5
    max_condition: float = 12
    """Of the design matrix. Tie points that crowd into a corner or onto a line say nothing of the rest of the scene."""
    max_scatter_share: float = 0.6
    min_scatter_gain_px: float = 0.1
    """A model of more terms must leave at most that share of the scatter, and lessen it by this much."""

    # The wide search

    search_shift_px: int = 144
    """Shifts of 128 px are to be found, and their peak must stand clear of the correlation surface's rim."""
    search_rotations_degrees: tuple[float, ...] = (0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5)
    search_scales: tuple[float, ...] = (1, 1.022, 0.978)
    search_min_overlap: float = 0.1
    """Of the most overlap that any shift gives."""
    search_criteria: MatchCriteria = MatchCriteria(contrast=6.0, lead=1.15, support=3.0)

    # Refinement

    min_patches: int = 3
    converged_px: float = 0.2
    """Refinement ends when no tie point's residual moves by more."""
    min_agreement_gain: float = 1.05
    """The factor by which a more elaborate shift must raise the correlation of the dates."""

    # Telling that there is a local warp

    min_warp_px: float = 0.6
    min_large_scene_warp_px: float = 1.5
    """From the mean residual. On a large scene, less is not worth reading all of it twice more."""
    alike_share: float = 0.8
    """A neighbour's residual is alike if it differs by less than this share of one's own."""
    min_warped_ties: int = 3
    min_warped_share: float = 0.08
    """So many tie points, and this share of all, must have a residual that a neighbour shares."""

    # Measuring it

    max_warp_px: float = 6
    """What lies further from the smooth shift is tall, or has moved."""
    warp_outlier_px: float = 1.0
    min_alike_nodes: int = 2
    """Of the eight around a node, without which its tie point is dropped."""
    warp_smoothing_px: float = 40
    min_warp_smoothing_nodes: float = 0.7
    warp_stiffness: float = 0.05
    """The density of tie points at which each round of smoothing takes up half of their residual."""
    explained_px: float = 1.0
    min_explained_share: float = 0.8
    """A warp must bring this share of the patches within that distance."""


PARAMS = CoregistrationParams()
