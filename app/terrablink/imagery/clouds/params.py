"""Every tuned number of the cloud screen. docs/results.md gives what the main rules are worth."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CloudParams:
    """All brightness is relative to the scene's own ground, so no scale of values is assumed."""

    # The ground

    ground_percentile: float = 45
    """Pixels darker than this in blue are ground. Their median is ground even when 3/4 of a scene is cloud."""
    step_in_spreads: float = 3.0
    step_in_brightness: float = 0.2
    """A *step* is the least rise in blue that stands out: the larger of so many standard deviations of the ground, and
    this share of its brightest band. The latter is 0.06 in reflectance over plants."""
    biasing_cover: tuple[float, float] = (0.4, 0.97)
    """Between these shares of cloud, the ground's statistics are tainted and can be taken again without it."""
    satellite_pixel_m: float = 10.0
    aerial_pixel_m: float = 2.0
    """Assumed for an unknown pixel size, with and without near infrared. Too small a guess only suspects less."""

    # Patches that may be cloud

    levels: tuple[float, ...] = (1, 2, 4, 8)
    """In steps. At a low level a cloud may merge with a town or a beach, and at a high one thin cloud is lost."""
    white_rise: tuple[float, float] = (0.6, 1.6)
    """Cloud raises green and red by between these multiples of blue's rise."""
    max_red_over_blue: float = 1.25
    """Sand and bare soil are redder than this. Cloud is not, even over a desert."""
    max_likeness: float = 0.4
    """The cosine between two dates' gradients is above this where both show the ground."""

    # Patches that are cloud by their shape

    soft_area_m2: float = 30_000.0
    """Soft white patches of ground measure up to 1.7 ha."""
    soft_edge_m: float = 30.0
    soft_edge_px: tuple[float, float] = (2.9, 4.0)
    """The least softness, held within this range. Roofs measure 1 to 1.5, and a dirt road in fine imagery over 3."""
    vast_area_m2: float = 1_000_000.0
    vast_edge_px: float = 1.8
    coarse_pixel_m: float = 20.0
    """At a pixel this coarse cloud is crisper, but little else that is white and new is so vast."""
    vast_nir_over_blue: float = 2.0
    """Thick cloud is below this. Green land, which stands out as bright beside a large flood, is above."""
    lesser_area_m2: float = 10_000.0
    lesser_edge_px: float = 2.0
    """Enough, once a scene is known to have cloud. They still spare a roof in its yard."""

    # Patches that are cloud by their shadows

    shadow_reach_m: float = 5000.0
    """Cumulus at 3 km, under a sun 30 degrees high, casts its shadow this far."""
    min_offset_m: float = 120.0
    """Buildings cast shorter shadows than this, and clouds longer ones."""
    trend_sigma_px: float = 12.0
    """A match falls off within a cloud's width. Anything broader is the lie of the land, such as a town by the sea."""
    min_match_sigmas: float = 7.0
    """How far the best offset must stand out from the rest. Cloudy scenes measure 8 to 56."""
    proving_evidence: float = 12.0
    """For a match to prove cloud by itself. Chance gives about the logarithm of the offsets tried, 10 or 11."""
    min_shaded_share: float = 0.3
    """Of the place where a patch's shadow should fall. Clouds differ in height, so few shadows fit whole."""

    # A deck over the whole scene

    deck_red_over_blue: tuple[float, float] = (0.78, 1.15)
    deck_nir_over_blue: tuple[float, float] = (0.75, 1.7)
    """Plants are brighter in near infrared, water is darker, and deserts are redder."""
    deck_smoothness: float = 3.3
    """Decks measure from this up to 8. Towns, which are grey too, measure under 2.5, and noise 1."""

    # Haze around cloud

    haze_in_brightness: float = 0.055
    """Haze exceeds clear ground by this share of the ground's brightness, or 0.03 in reflectance over plants."""
    haze_nir_over_blue: float = 0.65
    """Water is bluer than land and would pass for haze, but is darker than this in near infrared."""
    fringe_m: float = 300.0
    min_cloud_around: float = 0.1
    """Haze is followed only where this share of the ground within that reach is cloud, or it runs on through towns."""
    wisp_edge_px: float = 1.5
    """Haze that is not joined to the cloud must be softer than this, which roofs are not."""
    margin_m: float = 20.0
    """Cloud and shadow are grown by this much, or one pixel, to take in the faint rim that no threshold finds."""

    # Shadow

    path_radiance: float = 0.5
    """The share of a scene's darkest value that is light scattered by the air, which shadow does not take away."""
    max_light: float = 0.75
    """Full shadow leaves 0.2 to 0.5 of the light, so this is about the middle of its edge."""
    water_nir_over_red: float = 0.8
    """Water is darker than this. Shaded land is not, even where it is bare."""
    heights: tuple[float, ...] = (0.7, 0.85, 1.0, 1.15, 1.3)
    """The heights of a scene's clouds and of their tops, as multiples of the usual one."""
    shadow_edge_px: float = 2.2
    """A shore or a clearing has a softness of 1 to 2, and the penumbra of a soft cloud more."""
    max_shadow_in_clouds: float = 2.0
    """A dark patch with more than this many times the area of all the cloud is likelier a flood or a burn."""


PARAMS = CloudParams()
