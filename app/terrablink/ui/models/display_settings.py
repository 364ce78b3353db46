"""The analyst's choices of what the view shows, and of the dates that it plays."""

from bisect import bisect_right
from typing import Literal, NamedTuple

import msgspec

from terrablink.ui.models.view_source import USUAL_THRESHOLD
from terrablink.view.style import Style

CompareMode = Literal["single", "flicker", "swipe", "blend", "side", "two-colour", "difference"]


class DisplaySettings(msgspec.Struct, frozen=True, rename={"suspected_cloud": "suspicion"}):
    """The analyst's choices. They are stored with the project, so that reopening returns to them."""

    date: int = 0
    other: int = 0
    """The date that `date` is compared with."""
    mode: CompareMode = "single"
    cue_mode: CompareMode = "flicker"
    """How a newly selected cue is shown: as the analyst last chose to compare."""
    style: Style = Style()
    heat: bool = False
    threshold: float = USUAL_THRESHOLD
    overlays: bool = True
    outlines: bool = True
    """Whether cues and objects are outlined. Only a film or a figure turns it off."""
    cloud_mask: bool = True
    suspected_cloud: bool = True
    coverage: bool = False
    map: bool = False
    map_opacity: float = 0.6
    hill_shading: bool = False
    exaggeration: float = 1.0
    divider: float = 0.5
    loop: bool = True
    clear_only: bool = True
    """Whether playback skips the dates on which cloud hides the view."""
    rate: float = 2.0
    """Dates a second, in playback and flicker."""


class Playlist(NamedTuple):
    """The dates that playback goes through, in order."""

    dates: tuple[int, ...] = ()
    unjudged: frozenset[int] = frozenset()
    """They may yet prove cloudy, so playback waits before them."""

    def find_next(self, date: int, ahead: int = 1) -> int:
        """After the last comes the first."""
        return self.dates[(bisect_right(self.dates, date) + ahead - 1) % len(self.dates)]
