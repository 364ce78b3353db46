"""The accuracy assessment of a group's map: drawing reference samples, logging verdicts, and estimating from them.

One sample serves all sites, and each step goes through them one after another. `logged_samples` explains the terms.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Protocol

import msgspec
import numpy as np

from terrablink.cache import Cache
from terrablink.errors import Error
from terrablink.mapping.area import accuracy
from terrablink.mapping.area.accuracy import Estimate, ReferenceSample
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.area.stratified_sample import (
    FIRST_MAPPED_STRATUM,
    Sampler,
    SiteStrata,
    Stratum,
    UnsampledGround,
    weigh_sites,
)
from terrablink.progress import Progress, silent
from terrablink.project.log.journal import Journal
from terrablink.project.maps import logged_samples, sample_plans
from terrablink.project.maps.group_maps import Maps
from terrablink.project.maps.logged_samples import Chain, GroupAssessment, LoggedSample, SamplePart, SampleSpot
from terrablink.project.maps.mapper import Mapper
from terrablink.project.maps.mosaic import walk_sites
from terrablink.project.maps.sample_plans import CheckedGround, Plan
from terrablink.project.storage import fingerprints
from terrablink.project.storage.records import Detection
from terrablink.project.storage.stored_events import CANNOT_TELL, CONFIRM, VERDICTS, Edit, StoredSample
from terrablink.units import Area

MAX_SPOTS = 10_000

_MIN_DRAWN = 500  # drawing takes a pass over the whole map, so spots are drawn ahead
_ID_BYTES = 6
_MAX_POPULATION_BYTES = 2 << 20  # of the masks that one sample puts in the log, which all of its sites share

_mapped_spots: Cache[bool] = Cache.counting(2 * MAX_SPOTS)
_unsampled_ground: Cache[list[UnsampledGround]] = Cache.counting(MAX_SPOTS)
"""What has been read from some maps, so that one more answer sends the estimate back to one site only."""


# Sampling


def draw_spots(
    mapper: Mapper, name: str, count: int, progress: Progress, *, fresh: bool, extend: bool
) -> list[SampleSpot]:
    """A sample that nobody has begun to check is drawn anew if the map has changed, which narrows the interval."""
    if not (isinstance(count, int | np.integer) and 0 < count <= MAX_SPOTS):
        raise Error(f"A sample cannot have {count} spots. Give a whole number from 1 to {MAX_SPOTS:,}.")
    journal, maps = mapper.journal, mapper.get_maps()
    assessment = GroupAssessment(journal, maps.groups[maps.get_number(name) - 1])
    plan = sample_plans.plan_round(maps, assessment, progress, extend=extend and not fresh)

    goes_on = not fresh and plan.round == assessment.find_working_round()
    samples = assessment.list_samples_to_check(plan.round) if goes_on else []
    is_begun = any(sample.answers for sample in samples)
    if not is_begun and any(sample.training_digest != maps.sites.training_digest for sample in samples):
        samples = []
    spot_count = sum(len(sample.places) for sample in samples)
    if spot_count < count and not any(sample.is_census for sample in samples):
        edits = _draw_sample(maps, assessment, plan, max(count - spot_count, _MIN_DRAWN), progress)
        journal.act("sample", lambda: [*edits, *(_withdraw_own_answers(journal, assessment) if fresh else ())])
        assessment = GroupAssessment(journal, assessment.group)
    return [spot for sample in assessment.list_samples_to_check(plan.round) for spot in sample.spots][:count]


def _draw_sample(maps: Maps, assessment: GroupAssessment, plan: Plan, count: int, progress: Progress) -> list[Edit]:
    """An edit for each site, whether or not a spot falls there."""
    detections, seed = maps.sites.detections, secrets.token_hex(_ID_BYTES)
    maps_digest, training_digest = maps.sites.class_digest, maps.sites.training_digest
    _require_unchanged(maps, plan.sites)
    weights = weigh_sites([_get_areas(detections[site]).middle_pixel_m2 for site in plan.sites])
    designs = {site: site_plan.design for site, site_plan in plan.sites.items()}
    sampler, populations = Sampler(count, int(seed, 16)), []
    for (site, site_progress), weight in zip(walk_sites(list(plan.sites), progress), weights, strict=True):
        design = sample_plans.share_ground(maps, site, designs, plan.earlier, site_progress)
        population = sampler.add_site(maps.at(site).class_map, design, weight, site_progress)
        populations.append(population.limit(_MAX_POPULATION_BYTES // len(plan.sites)))
    if not (pixels := sampler.list_pixels()):
        raise Error("No ground was seen on these dates, so there is nothing to check. Add a clearer date.")
    site_numbers, rows, cols, strata = np.array(pixels).T

    edits = []
    for number, (site, site_plan) in enumerate(plan.sites.items()):
        detection, period = detections[site], site_plan.design.period
        turns = np.flatnonzero(site_numbers == number)
        xs, ys = detection.survey.grid.to_xy(cols[turns] + 0.5, rows[turns] + 0.5)
        acquisitions = detection.survey.acquisitions[period.start - 1 : period.end + 1]
        stored = StoredSample(
            round=plan.round,
            builds_on=plan.builds_on,
            members=assessment.members,
            since=site_plan.since,
            until=site_plan.until,
            images=tuple(one.digest for date in acquisitions for one in detection.fingerprints.get(date.id, ())),
            area_wkt=detection.survey.area_wkt,
            ground=populations[number],
            sight=site_plan.sight,
            lessons=training_digest,
            strata=tuple(sampler.sites[number].strata),
            spots=tuple(zip(xs.tolist(), ys.tolist(), strata[turns].tolist(), strict=True)),
            turns=tuple(turns.tolist()),
            weight=weights[number],
            follows=site_plan.follows,
            maps=maps_digest,
        )
        key, detail = logged_samples.make_part_key(f"s{seed}", number), msgspec.json.encode(stored).decode()
        edits.append(Edit("sample", key, assessment.group.key, detail=detail, site=site))
    return edits


def _require_unchanged(maps: Maps, sites: Iterable[str]) -> None:
    for detection in maps.sites.select(sites).detections.values():
        fingerprints.require_unchanged(detection.survey, detection.fingerprints)


def _get_areas(detection: Detection) -> PixelAreas:
    return PixelAreas(detection.survey.grid, detection.pixel_size_m)


# Verdicts


def verify(journal: Journal, spot_id: str, verdict: bool | str | None) -> None:
    """An answer that is given a second time is confirmed."""
    if isinstance(verdict, bool | np.bool_):
        verdict = next(word for word, meaning in VERDICTS.items() if meaning == verdict)
    elif not (verdict is None or (isinstance(verdict, str) and verdict == CANNOT_TELL)):
        raise Error(f'A verdict is True, False or "{CANNOT_TELL}", or None to take one back; not {verdict!r}.')
    key, _, number = str(spot_id).partition("-")
    if not (
        number.isdecimal() and number == str(int(number)) and int(number) < logged_samples.count_spots(journal, key)
    ):
        raise Error(f"There is no spot {spot_id!r} in this project's samples. Take ids from `sample`.")
    again = verdict in VERDICTS and any(entry.value == verdict for entry in journal.log.entries("verdict", spot_id))
    journal.act(CONFIRM if again else "verify", lambda: [journal.log.edit("verdict", spot_id, verdict)])


def _withdraw_own_answers(journal: Journal, assessment: GroupAssessment) -> Iterator[Edit]:
    """Colleagues' answers stay, and so do those that another copy of the project holds."""
    for sample in assessment.samples:
        for number, entries in sample.answers.items():
            if own := tuple(entry.event.id for entry in entries if entry.event.analyst == journal.analyst):
                yield Edit("verdict", f"{sample.key}-{number}", None, own)


# Estimates


class Estimator(Protocol):
    """It reads the maps, and does not touch the project, so any thread may call it."""

    def __call__(self, progress: Progress = silent) -> Estimate: ...


def make_estimator(mapper: Mapper, name: str) -> Estimator:
    journal, maps = mapper.journal, mapper.get_maps()
    group = maps.get_number(name)
    assessment = GroupAssessment(journal, maps.groups[group - 1])
    if not assessment.rounds:
        lapsed = "has lapsed, since its images, its area or its group have changed"
        problem = lapsed if assessment.was_sampled else "has not been drawn"
        raise Error(f"The sample of {assessment.group.name!r} {problem}. Draw one and check its spots.")
    if not (chain := assessment.find_chain()):
        samples = assessment.list_samples_to_check(assessment.find_working_round())
        accuracy.refuse_too_few([sample.to_reference() for sample in samples])
    taught_since = any(sample.training_digest != maps.sites.training_digest for samples in chain for sample in samples)
    return lambda progress=silent: replace(_estimate(maps, group, chain, progress), taught_since=taught_since)


def _estimate(maps: Maps, group: int, chain: Chain, progress: Progress) -> Estimate:
    checked, samples = CheckedGround(maps, group, chain), [sample for one in chain for sample in one]
    _require_unchanged(maps, checked.parts)
    answered = defaultdict(list)
    for sample in samples:
        for number in sample.answers:
            answered[sample.parts[sample.places[number].part].site].append((sample, number))
    digest, mapped, unsampled = maps.sites.class_digest, dict[tuple[str, int], bool](), list[UnsampledGround]()
    for site, site_progress in walk_sites(list(checked.parts), progress):
        site_progress("Estimating", 0)
        mapped |= {(sample.key, at): _is_mapped(checked, digest, sample, at) for sample, at in answered[site]}
        unsampled += _find_unsampled(checked, digest, site, site_progress)
    references = [_make_reference(sample, mapped, maps.sites.detections) for sample in samples]
    return _add_coverage(_add_unsampled(accuracy.estimate(references), unsampled), checked)


def _is_mapped(checked: CheckedGround, digest: str, sample: LoggedSample, number: int) -> bool:
    """The map's answer at a spot. While the maps are those that it was drawn from, its stratum tells."""
    place = sample.places[number]
    part = sample.parts[place.part]
    if part.stored.maps == digest:
        return place.stratum >= FIRST_MAPPED_STRATUM

    def read_pixel() -> bool:
        maps = checked.maps.at(part.site)
        col, row = map(int, maps.survey.grid.to_pixel(place.x, place.y))
        return bool(checked.get_design(part).is_mapped(maps.class_map.read_pixel(row, col)).item())

    return _mapped_spots.get((digest, checked.group, part.site, part.stored.round, place.x, place.y), read_pixel)


def _find_unsampled(checked: CheckedGround, digest: str, site: str, progress: Progress) -> list[UnsampledGround]:
    """The ground of one site that has been seen since its parts were drawn."""
    if all(part.stored.maps == digest for part in checked.parts[site]):
        return []
    return _unsampled_ground.get(
        (digest, checked.group, site, checked.rounds), partial(checked.find_unsampled, site, progress)
    )


def _make_reference(
    sample: LoggedSample, mapped: Mapping[tuple[str, int], bool], detections: Mapping[str, Detection]
) -> ReferenceSample:
    """A site with no CRS has the pixel size of today, which may have been given after the sample was drawn."""

    def measure(part: SamplePart, site: SiteStrata) -> SiteStrata:
        if (detection := detections[part.site]).survey.grid.geod:
            return site
        pixel_m2 = _get_areas(detection).middle_pixel_m2
        return site._replace(strata=[Stratum(area_px, area_px * pixel_m2) for area_px, _ in site.strata])

    reference = sample.to_reference(lambda number: mapped[sample.key, number])
    return reference._replace(sites=list(map(measure, sample.parts, reference.sites)))


def _add_unsampled(estimate: Estimate, unsampled: list[UnsampledGround]) -> Estimate:
    """Such ground counts as it is mapped, and the interval takes in none to all of it."""
    in_metres = estimate.area_m2 is not None
    seen = Area.of(*sum((ground.seen for ground in unsampled), np.zeros(2)), in_metres=in_metres)
    mapped_px, mapped_m2 = sum((ground.mapped for ground in unsampled), np.zeros(2)).tolist()
    interval_px, interval_m2 = estimate.interval_px, estimate.interval_m2
    return replace(
        estimate,
        area_px=estimate.area_px + mapped_px,
        area_m2=None if estimate.area_m2 is None else estimate.area_m2 + mapped_m2,
        interval_px=(interval_px[0], interval_px[1] + seen.px),
        interval_m2=interval_m2 and (interval_m2[0], interval_m2[1] + (seen.m2 or 0)),
        unchecked=seen,
    )


def _add_coverage(estimate: Estimate, checked: CheckedGround) -> Estimate:
    """Say which sites and dates it is of."""
    sites, parts = sample_plans.list_sites_with_change(checked.maps), checked.parts
    dates = {site: logged_samples.find_checked_dates(parts[site]) for site in sites if site in parts}
    acquisitions = {site: checked.maps.sites.detections[site].survey.acquisitions for site in dates}
    first_times = [acquisitions[site][since].when for site, (since, _) in dates.items()]
    last_times = [acquisitions[site][until].when for site, (_, until) in dates.items()]
    return replace(
        estimate,
        dates_by_site=dates,
        since=min(filter(None, first_times), default=None),
        until=max(filter(None, last_times), default=None),
        partly_checked_sites=tuple(site for site in dates if dates[site] != (0, len(acquisitions[site]) - 1)),
        unchecked_sites=tuple(site for site in sites if site not in parts),
    )
