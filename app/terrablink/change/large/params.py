"""Every tuned number of the large-change pass. docs/results.md gives what the main rules are worth."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LargeChangeParams:
    """Lengths and areas are in pixels of the overview. A pair of numbers is the foot and the top of a linear ramp."""

    # Comparing the overviews

    blur_px: float = 1.5
    """At full resolution. It calms speckle and a pixel of misregistration."""
    coarse_blur_px: float = 0.8
    """For a coarser overview, whose pixels are means already."""
    detail_sigma_px: float = 2.0
    """Detail is what a further blur of this size removes: roads, field edges and roofs."""
    detail_window_px: int = 15
    """Detail is correlated over a square of this side, which holds a few dozen independent values."""

    # The radiometric fit

    lift: float = 0.15
    """Added before the logarithm, as a share of the mean, so that noise in black water is not a large ratio."""
    likeness_power: int = 6
    """A pixel votes for being unchanged with this power of the correlation of its detail on the two dates."""
    min_vote: float = 0.0005
    """The vote of ground without shared detail. It decides only if no ground has any."""
    implausible_log_gain: float = 0.7
    implausible_discount: float = 5.0
    """The divisor of a vote where the dates differ by a factor of two or more. So 40% of a scene outvotes 60% that
    dimmed but kept its detail."""
    unchanged_reach: float = 2.5
    """Ground is unchanged up to this many times the median departure of unchanged ground."""
    fit_rounds: int = 2
    """With more, the unchanged ground creeps into an event that covers most of the scene."""
    offset_correlation: tuple[float, float] = (0.8, 0.95)
    """How far an offset is fitted, by the dates' correlation. At a low one it cannot be told from noise."""
    haze_explains: float = 0.5
    """A slope across the scene is fitted only if it explains this share of the misfit. A weak one extrapolates ill."""
    clipped_within: float = 0.02
    """A value is clipped to black if it is above the least by no more than this share of the mean's height."""
    max_clipped: float = 0.75
    """Where more of the scene than this is at its least value, that value is the unchanged ground."""

    # Segmentation

    min_variation: float = 0.01
    """No two dates agree to better than 1%. Without this floor, rounding would stand out in equal images."""
    solid_px: int = 2
    """Only pixels this far inside unusual ground say what kinds of change there are. Speckle is thinner."""
    min_area_px: int = 150
    """Of an event's main patch. Smaller changes are left to the detectors."""
    min_part_area: float = 0.005
    min_part_level: float = 0.6
    """A patch joins an event only with these shares of the main patch's area and of its departure."""
    gap: float = 0.7
    """And only across a gap of up to this many times the side of a square of the event's area."""
    rim_px: int = 3
    """The width of the blurred rim around a change, which is neither changed nor unchanged."""

    # The edge at full resolution

    edge_doubt_px: int = 2
    """The overview's edge may be this far off, through its blur. Farther from it, the overview is believed."""
    edge_sigmas: float = 2.5
    """Pixels are blurred until the threshold is this many times their noise, so that under 1% are misclassed."""
    edge_blurs_px: tuple[float, float] = (0.5, 2.0)
    """At full resolution. A blur below the first is left out, and one above the second loses more than it mends."""

    # Prominence

    max_times_ordinary: float = 50.0
    """Beyond this, calm surroundings make a change no surer."""
    sharp_edge_step: tuple[float, float] = (0.1, 0.25)
    """Haze has no edge, and stays below this ramp. Real events step by 0.35 to 0.75."""
    land_texture: tuple[float, float] = (0.2, 0.5)
    featureless_weight: float = 0.35
    """Open water is below that ramp on both dates, and changes colour with wind, glint and silt. It still has this
    weight, since a new island is such a change."""
    leading_prominence: float = 0.5
    """From this prominence a change leads the queue."""
    listed_prominence: float = 0.21
    """Below this a change is the coming and going of fields, and gets no cue."""
    listed_clarity: float = 10.0
    """Unless it is this clear, and only a small share of a huge scene. Fields in season stay below about 5."""

    # Cues. These areas are in pixels of the grid.

    min_hole_px: int = 6
    """Smaller holes and parts of an outline are noise along its edge."""
    min_large_px: int = 400
    """A detector's cue holds a smaller change whole."""
    same_overlap: float = 0.4
    """Two outlines show one change if they share this much of the larger."""
    lesser_score: float = 0.5
    """A change that does not lead gets this share of the highest score within it."""
    max_fringe_area: float = 0.25
    min_cloudy_rim: float = 0.3
    """A cloud's fringe has at most that share of the cloud's area, and at least this share of its rim is cloud."""


PARAMS = LargeChangeParams()
