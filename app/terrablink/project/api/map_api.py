"""The calls that teach the maps, read them, and check them against a sample."""

from collections.abc import Iterable
from typing import Literal

import shapely

from terrablink.imagery.dates import DateSpan, select_acquisitions
from terrablink.mapping.area.accuracy import Estimate
from terrablink.mapping.periods import Days
from terrablink.progress import Progress, silent
from terrablink.project.api.cue_api import CueApi
from terrablink.project.log.groups import Group
from terrablink.project.maps import assessment, training_edits
from terrablink.project.maps.affected import Affected, find_affected
from terrablink.project.maps.group_maps import GroupMap, Maps
from terrablink.project.maps.logged_samples import GroupAssessment, SampleSpot
from terrablink.project.maps.site_maps import Location
from terrablink.units import Area


class MapApi(CueApi):
    """Places are in their site's CRS."""

    def teach(
        self, x: float, y: float, group: str | None, *, on: DateSpan | None = None, site: str | None = None
    ) -> None:
        """Teach the maps that the spot at x, y in its site's CRS is in a group or, with None, in no group.

        A new group is made. Where the ground changed more than once, `on` is a date that shows the change that is
        meant.
        """
        date = self._date_of(on, site)
        training_edits.teach_spot(self._mapper.at(site), x, y, group, date)

    def teach_stroke(
        self,
        path: Iterable[tuple[float, float]],
        group: str | None,
        *,
        on: DateSpan | None = None,
        site: str | None = None,
    ) -> None:
        """Teach spots along a path of x and y, as one undoable step."""
        date = self._date_of(on, site)
        training_edits.teach_stroke(self._mapper.at(site), path, group, date)

    def force(
        self, outline: shapely.Geometry, group: str | None, *, on: DateSpan | None = None, site: str | None = None
    ) -> None:
        """Put all ground that shows within a polygon in a group or, with None, in no group. It teaches nothing."""
        date = self._date_of(on, site)
        training_edits.force_polygon(self._mapper.at(site), outline, group, date)

    def _date_of(self, on: DateSpan | None, site: str | None) -> int | None:
        """The index of the last acquisition in a span. The first date shows no change, so it counts as none."""
        self.refresh()
        return None if on is None else select_acquisitions(on, self.site(site).survey.acquisitions)[-1] or None

    @property
    def least_patch(self) -> Area:
        """The minimum mapping unit. Its pixels are those in the middle of the grid."""
        return training_edits.get_min_patch(self._journal)

    def set_least_patch(self, area_px: float | None = None, *, area_m2: float | None = None) -> None:
        """Leave smaller patches out of every map."""
        training_edits.set_min_patch(self._journal, area_px, area_m2)

    def maps(self, *, refresh: bool = True) -> Maps:
        """All groups' maps as they are now. Nothing is computed until the result is asked for it."""
        if refresh:
            self.refresh()
        return self._mapper.get_maps()

    def map(self, group: str, *, site: str | None = None) -> GroupMap:
        """One group's map, over all sites or at one."""
        maps = self.maps() if site is None else self.maps().select([site])
        return GroupMap(maps, maps.groups[maps.get_number(group) - 1].name)

    def affected(
        self,
        group: str,
        features: Location,
        *,
        layer: str | None = None,
        period: Days | None = None,
        site: str | None = None,
        progress: Progress = silent,
    ) -> Affected:
        """How much of each feature of a vector file lies in a group's map. `str()` of the result is the answer."""
        maps = self.maps() if site is None else self.maps().select([site])
        return find_affected(maps, group, features, layer=layer, period=period, progress=progress)

    def sample(
        self, group: str, count: int, *, fresh: bool = False, extend: bool = False, progress: Progress = silent
    ) -> list[SampleSpot]:
        """The first spots of a group's stratified random sample, drawn if need be. Check them in this order.

        `fresh` draws a new sample, and sets aside this analyst's verdicts. `extend` asks only about the dates or the
        ground that the estimate does not cover yet.
        """
        self.refresh()
        return assessment.draw_spots(self._mapper, group, count, progress, fresh=fresh, extend=extend)

    def sampled(self, group: str) -> list[SampleSpot]:
        """The spots of the current sample in order, then the answered spots of other samples. It draws none."""
        return GroupAssessment(self._journal, self._journal.groups.require(group)).list_spots()

    def was_sampled(self, group: str) -> bool:
        """Whether a sample has been drawn for a group, even one that has lapsed."""
        return GroupAssessment(self._journal, self._journal.groups.require(group)).was_sampled

    def sampled_spot(self, spot_id: str) -> tuple[Group, SampleSpot] | None:
        """A sampled spot with its group. None if its sample has lapsed."""
        for group in self.groups(refresh=False):
            for spot in self.sampled(group.name):
                if spot.id == spot_id:
                    return group, spot
        return None

    def verify(self, spot_id: str, verdict: bool | Literal["cannot tell"] | None) -> None:
        """Say whether a sampled spot is truly in its group. None takes a verdict back; the same one confirms it."""
        self.refresh()
        assessment.verify(self._journal, spot_id, verdict)

    def estimate(self, group: str) -> Estimate:
        """The group's true area, and its map's accuracy, from the spots checked so far."""
        self.refresh()
        return self.estimator(group)()

    def estimator(self, group: str) -> assessment.Estimator:
        """The slow part of `estimate`, as of the last refresh, for any thread to call."""
        return assessment.make_estimator(self._mapper, group)
