"""Which ground can be taught."""

from terrablink.mapping.describing.scenery import Scenery
from terrablink.mapping.periods import Period
from terrablink.project.maps.imagery import SurveyImagery


class Sight:
    def __init__(self, imagery: SurveyImagery, scenery: Scenery) -> None:
        self.grid, self.area_px = imagery.grid, imagery.area_px
        self._imagery, self._scenery = imagery, scenery

    def sees(self, row: int, col: int, *, screened: bool = True) -> bool:
        """Whether a pixel is clear on two dates. A click on a map that is showing reads no file."""
        dates = range(len(self._imagery.times))
        clear = (date for date in dates if self._imagery.is_clear(date, row, col, screened=screened))
        return self._scenery.known_to_be_seen((row, col)) or (next(clear, None), next(clear, None))[1] is not None

    def hidden_at_the_end(self, row: int, col: int, on: int | None) -> str:
        """The id of the frame `on`, or the last, if suspected cloud there is all that keeps a pixel from being seen."""
        imagery = self._imagery
        closing = range(Period.of(imagery.times).closing, len(imagery.times))
        date = closing[-1] if on is None else on
        if date not in closing or not imagery.is_suspected(date, row, col):
            return ""
        hidden = not any(imagery.is_clear(other, row, col) for other in closing)
        return imagery.frame_ids[date] if hidden and imagery.is_clear(date, row, col, screened=False) else ""
