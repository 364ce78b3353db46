"""Planning a round of the accuracy check: what is still to be asked at each site, given what has been checked."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from terrablink.imagery.acquisitions import Acquisition
from terrablink.mapping import periods
from terrablink.mapping.area import stratified_sample
from terrablink.mapping.area.stratified_sample import SampleDesign, UnsampledGround
from terrablink.mapping.periods import Period
from terrablink.progress import Progress, silent
from terrablink.project.maps.group_maps import Maps
from terrablink.project.maps.logged_samples import (
    Chain,
    GroupAssessment,
    SamplePart,
    find_checked_dates,
    select_sites,
    split_by_site,
)
from terrablink.project.storage.stored_events import StoredSample


class SitePlan(NamedTuple):
    """The design of a site's part in a sample, and what names it in every copy of the project."""

    design: SampleDesign
    since: str
    until: str
    sight: str
    follows: str
    """These four are as in `StoredSample`."""


class Plan(NamedTuple):
    """A round to check, and how to draw a new sample in it."""

    round: str
    builds_on: str
    sites: dict[str, SitePlan]


def plan_round(maps: Maps, assessment: GroupAssessment, progress: Progress, *, extend: bool) -> Plan:
    """Go on with a round that still covers everything, or else extend the estimate's chain, or begin anew."""
    extended = assessment.find_chain() if extend else []
    working = assessment.rounds.get(assessment.find_working_round() or "")
    chain = extended or ([working] if working and not working[0].builds_on else [])
    checked = CheckedGround(maps, maps.get_number(assessment.group.name), chain)
    sites = list_sites_with_change(maps)
    plans = {site: checked.plan_remainder(site, part) for site, part in share_progress(sites, progress)}
    if not (remaining := {site: plan for site, plan in plans.items() if plan}):
        latest = chain[-1][0]
        return Plan(latest.round, latest.builds_on, {part.site: checked.plan_again(part) for part in latest.parts})
    if extended and _can_build_on(extended, remaining):
        return _plan_new_round(chain[-1][0].round, remaining)
    return _plan_new_round("", {site: checked.plan_whole(site) for site in sites})


def list_sites_with_change(maps: Maps) -> list[str]:
    """Those that have the two dates which a map needs."""
    date_counts = {site: len(detection.survey.acquisitions) for site, detection in maps.sites.detections.items()}
    periods.require_two_dates(max(date_counts.values()))
    return [site for site, count in date_counts.items() if count > 1]


def _can_build_on(chain: Chain, plans: dict[str, SitePlan]) -> bool:
    """Whether some sites of a chain are not begun anew, and enough spots were checked at those to give an estimate."""
    restarted = {site for site, plan in plans.items() if not plan.follows}
    kept = {site: parts for site, parts in split_by_site(chain).items() if site not in restarted}
    return bool(kept) and split_by_site(select_sites(chain, kept)) == kept


def _plan_new_round(builds_on: str, sites: dict[str, SitePlan]) -> Plan:
    """Its id leaves out the sites' names and their order, which may differ in a colleague's copy."""
    facts = sorted(f"{plan.since} {plan.until} {plan.sight}{plan.follows}" for plan in sites.values())
    return Plan(StoredSample.round_of(*facts, builds_on), builds_on, sites)


class CheckedGround:
    """What a chain has asked about a group at each site, against the maps as they are now. Any thread may use it.

    It opens a site only to measure ground that may have been seen since.
    """

    def __init__(self, maps: Maps, group: int, chain: Chain) -> None:
        self.maps, self.group = maps, group
        self.parts = split_by_site(chain)

    def plan_remainder(self, site: str, progress: Progress) -> SitePlan | None:
        """New ground first, and then later dates. None if all is covered, and all if its parts cannot be added to."""
        parts = self.parts.get(site)
        if not parts or parts[0].dates[0] != 0:
            return self.plan_whole(site)
        latest_round = parts[-1].stored.round
        for design in self._list_outdated_designs(site):
            if self._measure_unsampled(site, design, progress).seen[0]:
                is_known = all(part.stored.kept_ground for part in _select_parts(parts, design))
                return self._plan(site, design, latest_round) if is_known else self.plan_whole(site)
        (_, checked_until), last_date = find_checked_dates(parts), len(self._list_dates(site)) - 1
        if checked_until == last_date:
            return None
        return self._plan(site, self._make_design(site, (checked_until, last_date), 0), latest_round)

    def plan_whole(self, site: str) -> SitePlan:
        return self._plan(site, self._make_design(site, (0, len(self._list_dates(site)) - 1), 0), "")

    def plan_again(self, part: SamplePart) -> SitePlan:
        return self._plan(part.site, self.get_design(part), part.stored.follows)

    def _plan(self, site: str, design: SampleDesign, follows: str) -> SitePlan:
        dates, period = self._list_dates(site), design.period
        sight = self.maps.sites.digest_visibility_at(site)[period.end]
        return SitePlan(design, dates[period.start - 1].id, dates[period.end].id, sight, follows)

    def _list_dates(self, site: str) -> Sequence[Acquisition]:
        return self.maps.sites.detections[site].survey.acquisitions

    # Designs

    def get_design(self, part: SamplePart) -> SampleDesign:
        """That by which one of the chain's parts was drawn."""
        parts = self.parts[part.site]
        design = self._make_design(part.site, part.dates, checked_since=parts[0].dates[0])
        return _leave_out(design, list(takewhile(lambda earlier: earlier.stored.round != part.stored.round, parts)))

    def _make_design(self, site: str, dates: tuple[int, int], checked_since: int) -> SampleDesign:
        """Its period looks no farther than its own end, so dates that are added later do not change what it saw."""
        since, until = dates
        times = [acquisition.when for acquisition in self._list_dates(site)]
        period = Period.of(times, since + 1, until)._replace(horizon=until)
        return SampleDesign(self.group, period, first_checked=checked_since + 1)

    def _list_outdated_designs(self, site: str) -> list[SampleDesign]:
        """For the periods that may show more ground than when they were last sampled, without what was sampled."""
        parts, sights = self.parts[site], self.maps.sites.digest_visibility_at(site)
        latest = {part.dates: part for part in parts}.values()
        outdated = (part for part in latest if part.stored.sight != sights[part.dates[1]])
        return [_leave_out(self.get_design(part), parts) for part in outdated]

    # Ground that has been seen since

    def find_unsampled(self, site: str) -> list[UnsampledGround]:
        return [self._measure_unsampled(site, design, silent) for design in self._list_outdated_designs(site)]

    def _measure_unsampled(self, site: str, design: SampleDesign, progress: Progress) -> UnsampledGround:
        """Where a part did not keep its population, only the amount that is new can be told."""
        ground = stratified_sample.measure_unsampled(self.maps.at(site).class_map, design, progress)
        unplaced = [part.stored for part in _select_parts(self.parts[site], design) if not part.stored.kept_ground]
        if not unplaced:
            return ground
        new_share = max(1 - sum(stored.population_px for stored in unplaced) / max(ground.seen[0], 1), 0)
        return UnsampledGround(seen=new_share * ground.seen, mapped=np.zeros(2))


def _leave_out(design: SampleDesign, parts: list[SamplePart]) -> SampleDesign:
    populations = (part.stored.kept_ground for part in _select_parts(parts, design))
    return design._replace(already_sampled=tuple(filter(None, populations)))


def _select_parts(parts: list[SamplePart], design: SampleDesign) -> list[SamplePart]:
    """Those of the design's dates."""
    return [part for part in parts if part.dates == (design.period.start - 1, design.period.end)]


def share_progress(sites: Iterable[str], progress: Progress) -> Iterator[tuple[str, Progress]]:
    """Each site, with a callback that reports its work as its share of the whole."""
    sites = list(sites)
    for done, site in enumerate(sites):
        yield site, lambda stage, fraction, done=done: progress(stage, (done + fraction) / len(sites))
