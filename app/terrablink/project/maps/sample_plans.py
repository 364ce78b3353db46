"""Planning a round of the accuracy check: what is still to be asked at each site, given what has been checked."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.grid import Box
from terrablink.mapping import periods
from terrablink.mapping.area import stratified_sample
from terrablink.mapping.area.neighbours import rank_grid
from terrablink.mapping.area.stratified_sample import SampleDesign, UnsampledGround
from terrablink.mapping.map_tiles import MapTile
from terrablink.mapping.periods import Period
from terrablink.progress import Progress
from terrablink.project.maps.group_maps import Maps
from terrablink.project.maps.logged_samples import (
    Chain,
    GroupAssessment,
    PartsBySite,
    SamplePart,
    find_checked_dates,
    select_sites,
    split_by_site,
)
from terrablink.project.maps.mosaic import walk_sites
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
    earlier: PartsBySite
    """What it adds to."""


def plan_round(maps: Maps, assessment: GroupAssessment, progress: Progress, *, extend: bool) -> Plan:
    """Go on with a round that still covers everything, or else extend the estimate's chain, or begin anew."""
    extended = assessment.find_chain() if extend else []
    working = assessment.rounds.get(assessment.find_working_round() or "")
    chain = extended or ([working] if working and not working[0].builds_on else [])
    checked = CheckedGround(maps, maps.get_number(assessment.group.name), chain)
    sites = list_sites_with_change(maps)
    plans = {site: checked.plan_remainder(site, part) for site, part in walk_sites(sites, progress)}
    if not (remaining := {site: plan for site, plan in plans.items() if plan}):
        latest = chain[-1][0]
        again = {part.site: checked.plan_again(part) for part in latest.parts}
        return Plan(latest.round, latest.builds_on, again, split_by_site(chain[:-1]))
    restarted = {site for site, plan in remaining.items() if not plan.follows}
    if kept := _keep_sites(extended, checked.parts.keys() - restarted):
        return _plan_new_round(chain[-1][0].round, remaining, kept)
    return _plan_new_round("", {site: checked.plan_whole(site) for site in sites}, {})


def list_sites_with_change(maps: Maps) -> list[str]:
    """Those that have the two dates which a map needs."""
    date_counts = {site: len(detection.survey.acquisitions) for site, detection in maps.sites.detections.items()}
    periods.require_two_dates(max(date_counts.values()))
    return [site for site, count in date_counts.items() if count > 1]


def _keep_sites(chain: Chain, sites: Collection[str]) -> PartsBySite:
    """Their parts. None at all if some round has too few checked spots at those sites to give an estimate."""
    kept = split_by_site(select_sites(chain, sites))
    wanted_count = sum(part.site in sites for sample, *_ in chain for part in sample.parts)
    return kept if sum(map(len, kept.values())) == wanted_count else {}


def _plan_new_round(builds_on: str, sites: dict[str, SitePlan], earlier: PartsBySite) -> Plan:
    """Its id leaves out the sites' names and their order, which may differ in a colleague's copy."""
    facts = sorted(f"{plan.since} {plan.until} {plan.sight}" for plan in sites.values())
    return Plan(StoredSample.round_of(*facts, builds_on), builds_on, sites, earlier)


class CheckedGround:
    """What a chain has asked about a group at each site, against the maps as they are now. Any thread may use it.

    It opens a site only to measure ground that may have been seen since.
    """

    def __init__(self, maps: Maps, group: int, chain: Chain) -> None:
        self.maps, self.group = maps, group
        self.rounds = tuple(sample.round for sample, *_ in chain)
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
        return SampleDesign(self.group, _make_period(self.maps, site, dates), first_checked=checked_since + 1)

    def _list_outdated_designs(self, site: str) -> list[SampleDesign]:
        """For the periods that may show more ground than when they were last sampled, without what was sampled."""
        parts, sights = self.parts[site], self.maps.sites.digest_visibility_at(site)
        latest = {part.dates: part for part in parts}.values()
        outdated = (part for part in latest if part.stored.sight != sights[part.dates[1]])
        return [_leave_out(self.get_design(part), parts) for part in outdated]

    # Ground that has been seen since

    def find_unsampled(self, site: str, progress: Progress) -> list[UnsampledGround]:
        return [self._measure_unsampled(site, design, progress) for design in self._list_outdated_designs(site)]

    def _measure_unsampled(self, site: str, design: SampleDesign, progress: Progress) -> UnsampledGround:
        """Where a part did not keep its population, only the amount that is new can be told."""
        own = share_ground(self.maps, site, {site: design}, self.parts, progress)
        ground = stratified_sample.measure_unsampled(self.maps.at(site).class_map, own, progress)
        unplaced = [part.stored for part in _select_parts(self.parts[site], design) if not part.stored.kept_ground]
        if not unplaced:
            return ground
        new_share = max(1 - sum(stored.population_px for stored in unplaced) / max(ground.seen[0], 1), 0)
        return UnsampledGround(seen=new_share * ground.seen, mapped=np.zeros(2))


def _make_period(maps: Maps, site: str, dates: tuple[int, int]) -> Period:
    """It looks no farther than its own end, so that dates which are added later do not change what it saw."""
    since, until = dates
    times = [acquisition.when for acquisition in maps.sites.detections[site].survey.acquisitions]
    return Period.of(times, since + 1, until)._replace(horizon=until)


def _leave_out(design: SampleDesign, parts: list[SamplePart]) -> SampleDesign:
    populations = (part.stored.kept_ground for part in _select_parts(parts, design))
    return design._replace(already_sampled=tuple(filter(None, populations)))


def _select_parts(parts: list[SamplePart], design: SampleDesign) -> list[SamplePart]:
    """Those of the design's dates."""
    return [part for part in parts if part.dates == (design.period.start - 1, design.period.end)]


# Shared ground


def share_ground(
    maps: Maps, site: str, designs: Mapping[str, SampleDesign], earlier: PartsBySite, progress: Progress
) -> SampleDesign:
    """A site's design, without the ground that is asked about at a neighbour. `designs` are those of one round.

    Ground stays with the site in whose population it has been. Other ground goes to the first site that saw it, and
    the sites of earlier rounds come first. That also settles it where a neighbour's population was not kept.
    """
    design, detections = designs[site], maps.sites.detections
    if not (neighbours := maps.neighbours.of(site)):
        return design
    grid = detections[site].survey.grid
    own = [ground for part in earlier.get(site, ()) if (ground := part.stored.kept_ground)]
    taken = [ground for other in neighbours for part in earlier.get(other, ()) if (ground := part.stored.kept_ground)]
    rivals = {other: designs[other].period for other in neighbours if other in designs}
    for other in neighbours:
        if not all(part.stored.kept_ground for part in earlier.get(other, ())):
            rivals[other] = _make_period(maps, other, find_checked_dates(earlier[other]))
    shared = maps.share_ground(site, progress) if rivals else None

    def rank(name: str) -> tuple[object, ...]:
        first_round = earlier[name][0].round_number if name in earlier else math.inf
        return first_round, rank_grid(detections[name].survey.grid), name

    all_periods, precedence = {site: design.period, **rivals}, sorted([site, *rivals], key=rank)

    def mask_own(box: Box, tile: MapTile) -> Array:
        mask = shared.mask_counted(box, tile, all_periods, precedence) if shared else np.ones(box.shape, bool)
        for population in taken:
            mask &= ~population.project(grid, box)
        for population in own:
            mask |= population.to_mask(grid, box)
        return mask

    return design._replace(mask_own=mask_own)
