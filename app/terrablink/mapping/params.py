"""Every weight that was tuned, by simulated clicks on labelled imagery. docs/maps.md gives the results."""

from dataclasses import dataclass, replace

COMPONENTS = 4


@dataclass(frozen=True)
class MapParams:
    # How much each feature counts

    parts: tuple[float, float, float] = (0.88, 1.65, 0.72)
    """The before, the after and their difference."""
    components: tuple[float, ...] = (1.38, 1.0, 1.05, 0.76)
    scales_px: tuple[float, ...] = (1.0, 2.5, 6.0, 16.0)
    scales: tuple[float, ...] = (0.92, 0.86, 0.52, 0.45)
    roughness: tuple[float, ...] = (0.95, 0.62, 1.25, 0.82)
    """Of the before and of the after, each at two scales."""
    agreement: float = 0.95
    magnitude: tuple[float, float] = (1.4, 1.1)
    suddenness: float = 0.0
    """How unlike a passing change is to one between two years, beside all the others."""
    length: float = 1.0
    """The root mean square length of a cell's features. Likeness falls to a quarter at a distance of 1."""
    most_length: float = 2.5
    """Features are drawn in to less than this, or no two stark changes would be alike."""

    # The learner

    nearness: float = 0.23
    """Its weight, beside 1 for likeness."""
    reach: float = 0.047
    """The width of nearness, as a share of the scene's side."""
    prior_slope: float = 0.21
    """On the change's standardised magnitude."""
    prior_offset: float = -0.6
    prior_top: float = -0.1
    """Below 0, so that no change is mapped for its size alone."""
    outline: float = 0.8
    """Added to a group's margin within the outlines of its cues, and taken from it within those of other cues."""
    snapping_px: float = 3.7


FOR_IMAGES = MapParams()

FOR_MEANS = replace(
    FOR_IMAGES,
    parts=(0.6, 0.8, 1.4),
    scales_px=(0.0, 2.5, 6.0, 16.0),
    scales=(1.5, 0.4, 0.15, 0.1),
    roughness=(0.3, 0.3, 0.3, 0.3),
    agreement=0.4,
    magnitude=(1.4, 0.3),
    suddenness=1.0,
    snapping_px=0.0,
)
"""A year's mean has little noise, so single pixels and the difference can be trusted further."""


@dataclass(frozen=True)
class EmbeddingParams:
    """With an image model."""

    dimensions: int = 16
    length: float = 0.7
    """The root mean square length of a cell's embeddings."""
    other_features: float = 0.7
    """The factor on those above, so that all together keep a length of about 1."""


FOR_EMBEDDINGS = EmbeddingParams()
