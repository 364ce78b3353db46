"""How each channel's log brightness changed at the peak, less how the whole scene's did.

Shade multiplies, so one kind of change has about the same values on any ground.
"""

from terrablink.arrays import Array
from terrablink.change.cues.features.group import ZONES, FeatureGroup, Surroundings
from terrablink.change.pair import weigh_shared_channels

_POINT = list(ZONES).index("point")


def _measure(cues: Surroundings) -> Array:
    before, after = (
        weights @ (date.log_brightness(means[..., _POINT]) - date.log_brightness(date.median)[:, None])
        for means, date, weights in zip(cues.zone_means, cues.dates, weigh_shared_channels(cues.dates), strict=True)
    )
    return (after - before).T


GROUP = FeatureGroup("log_change", 1, lambda channels: [f"log_change_{channel}" for channel in channels], _measure)
