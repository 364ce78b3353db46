"""Which ground can be taught."""

from terrablink.mapping.describing.scenery import Scenery
from terrablink.project.maps.imagery import SurveyImagery


class Sight:
    def __init__(self, imagery: SurveyImagery, scenery: Scenery) -> None:
        self.grid, self.area_px = imagery.grid, imagery.area_px
        self._imagery, self._scenery = imagery, scenery

    def sees(self, row: int, col: int, *, screened: bool = True) -> bool:
        """As the imagery's own `sees`. A click on a map that is showing reads no file."""
        point = self._scenery.kept_point(row, col)
        return bool(point and point.seen) or self._imagery.sees(row, col, screened=screened)
