"""The accuracy assessment of a group's map: drawing reference samples, logging verdicts, and estimating from them.

A sample keeps the strata, the dates and the population that it was drawn with, so nothing done later can bias its
estimate. Samples of one design are one *round*, and are pooled. A round may extend an earlier one, to later dates or to
ground that has been seen since. Such rounds form a *chain*, and their estimates add up. No sample is ever removed.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

import msgspec
import numpy as np

from terrablink.errors import Error
from terrablink.mapping.area import accuracy, stratified_sample
from terrablink.mapping.area.accuracy import Estimate, ReferenceSample, SampleUnit
from terrablink.mapping.area.stratified_sample import SampleDesign, Stratum, UnsampledGround
from terrablink.mapping.periods import Period
from terrablink.progress import Progress, silent
from terrablink.project.log.event_log import LogEntry
from terrablink.project.log.groups import Group
from terrablink.project.log.journal import Journal
from terrablink.project.maps.mapper import Mapper, SiteMapper
from terrablink.project.maps.site_maps import SiteMaps
from terrablink.project.maps.training_log import read_detail, read_values
from terrablink.project.storage.stored_events import CANNOT_TELL, CONFIRM, VERDICTS, Edit, Event, StoredSample
from terrablink.units import Area

MAX_SPOTS = 10_000

_MIN_DRAWN = 500  # drawing takes a pass over the whole map, so spots are drawn ahead
_ID_BYTES = 6


@dataclass(frozen=True)
class SampleSpot:
    """It does not say what the map has there, which would sway the analyst."""

    id: str
    x: float
    y: float
    verdict: bool | None
    cannot_tell: bool = False
    disputed: bool = False
    """Analysts gave opposite answers, and `verdict` is the later."""
    dates: tuple[int, int] = (0, 1)
    """The question is whether the ground first came to be in the group after the one image, and by the other."""

    @property
    def answered(self) -> bool:
        return self.verdict is not None or self.cannot_tell


class _LoggedSample(NamedTuple):
    key: str
    stored: StoredSample
    dates: tuple[int, int]
    drawing: Event
    answers: dict[int, list[LogEntry]]
    """Those that stand, by the number of the spot."""

    @property
    def spots(self) -> list[SampleSpot]:
        return [self.get_spot(number) for number in range(len(self.stored.spots))]

    @property
    def population_px(self) -> int:
        return sum(stratum.area_px for stratum in self.stored.strata)

    def get_spot(self, number: int) -> SampleSpot:
        answers = [entry.value for entry in self.answers.get(number, ())]
        verdicts = [VERDICTS[str(answer)] for answer in answers if answer != CANNOT_TELL]
        x, y, _ = self.stored.spots[number]
        return SampleSpot(
            f"{self.key}-{number}",
            x,
            y,
            verdict=verdicts[-1] if verdicts else None,
            cannot_tell=bool(answers) and not verdicts,
            disputed=len(set(verdicts)) > 1,
            dates=self.dates,
        )

    def list_answer_times(self, analyst: str) -> list[datetime]:
        events = (entry.event for entries in self.answers.values() for entry in entries)
        return [event.time for event in events if event.analyst == analyst]

    def to_reference(self, is_mapped: Callable[[SampleSpot], bool] = lambda _: False) -> ReferenceSample:
        units = []
        for number, entries in sorted(self.answers.items()):
            spot, stratum = self.get_spot(number), self.stored.spots[number][2]
            decided = [entry for entry in entries if entry.value != CANNOT_TELL]
            confirmed = len(decided) > 1 or any(entry.event.action == CONFIRM for entry in decided)
            units.append(
                SampleUnit(stratum, None if spot.disputed else spot.verdict, is_mapped(spot), spot.id, confirmed)
            )
        return ReferenceSample(self.stored.strata, units, population=self.stored.round)


_Round = list[_LoggedSample]
"""Its samples share their dates and their design, so the first speaks for all."""

_Chain = list[_Round]


class GroupAssessment:
    """All that has been drawn and answered for one group, as of the journal's last refresh. It reads no imagery."""

    def __init__(self, journal: Journal, group: Group) -> None:
        self.group, self._journal = group, journal
        log, groups = journal.log, journal.groups
        self.members = tuple(sorted(key for key in log.registers["name"] if groups.with_key(key) == group))
        """The keys of the group, and of those that have been merged into it."""
        keys = [key for key, value in read_values(log, "sample") if groups.with_key(str(value)) == group]
        self.was_sampled = bool(keys)
        self.rounds: dict[str, _Round] = defaultdict(list)
        for sample in self._read_valid_samples(keys):
            self.rounds[sample.stored.round].append(sample)

    def _read_valid_samples(self, keys: list[str]) -> Iterator[_LoggedSample]:
        """A sample lapses if its group is merged, or an image or some ground that it was drawn from is gone."""
        detection, log = self._journal.get_detection(), self._journal.log
        index_of = detection.survey.index_of
        images = {one.digest for fingerprints in detection.fingerprints.values() for one in fingerprints}
        answers = defaultdict[str, dict[int, list[LogEntry]]](dict)
        for spot_id, entries in log.registers["verdict"].items():
            key, _, number = spot_id.partition("-")
            if standing := [entry for entry in entries if entry.value]:
                answers[key][int(number)] = standing
        for key in keys:
            stored: StoredSample = read_detail(log, "sample", key, StoredSample)
            has_images = stored.since in index_of and stored.until in index_of and images.issuperset(stored.images)
            if has_images and stored.members == self.members and stored.lies_in(detection.survey):
                dates = index_of[stored.since], index_of[stored.until]
                yield _LoggedSample(key, stored, dates, log.entries("sample", key)[-1].event, answers[key])

    @property
    def samples(self) -> list[_LoggedSample]:
        return [sample for samples in self.rounds.values() for sample in samples]

    def find_chain(self) -> _Chain:
        """The rounds that give the estimate: those that span most dates, and then have most answers."""
        chains: dict[str, _Chain] = {"": []}
        for name, samples in self.rounds.items():
            usable = [sample for sample in samples if sample.to_reference().is_usable]
            if usable and usable[0].stored.builds_on in chains:
                chains[name] = [*chains[usable[0].stored.builds_on], usable]

        def merit(chain: _Chain) -> tuple[int, int]:
            date_count = chain[-1][0].dates[1] - chain[0][0].dates[0] if chain else 0
            return date_count, sum(len(sample.answers) for samples in chain for sample in samples)

        return max(chains.values(), key=merit)

    def find_working_round(self) -> str | None:
        """The one in which this analyst last drew or answered, or else the one that was drawn last."""
        analyst = self._journal.analyst

        def last_touched(sample: _LoggedSample) -> tuple[bool, datetime]:
            times = sample.list_answer_times(analyst)
            if sample.drawing.analyst == analyst:
                times.append(sample.drawing.time)
            return bool(times), max(times, default=sample.drawing.time)

        return max(self.samples, key=last_touched).stored.round if self.samples else None

    def list_samples_to_check(self, round_name: str | None) -> list[_LoggedSample]:
        """In order: those that this analyst has begun, their newest, and those that colleagues have begun."""
        analyst, samples = self._journal.analyst, self.rounds.get(round_name or "", [])
        own_begun = [sample for sample in samples if sample.list_answer_times(analyst)]
        own_newest = [sample for sample in samples if sample.drawing.analyst == analyst][-1:]
        begun = [sample for sample in samples if sample.answers]
        return list({sample.key: sample for sample in (*own_begun, *own_newest, *begun)}.values()) or samples[-1:]

    def list_spots(self) -> list[SampleSpot]:
        """Those of the working round in the order of checking, and then the answered ones of the other rounds."""
        working = self.find_working_round()
        to_check = [spot for sample in self.list_samples_to_check(working) for spot in sample.spots]
        others = (sample for sample in self.samples if sample.stored.round != working)
        return to_check + [sample.get_spot(number) for sample in others for number in sorted(sample.answers)]


# Sampling


class _Plan(NamedTuple):
    """A round to check, and the design of a new sample in it."""

    round: str
    builds_on: str
    design: SampleDesign


def draw_spots(
    all_sites: Mapper, name: str, count: int, progress: Progress, *, fresh: bool, extend: bool
) -> list[SampleSpot]:
    """A sample that nobody has begun to check is drawn anew if the map has changed, which narrows the interval."""
    if not (isinstance(count, int | np.integer) and 0 < count <= MAX_SPOTS):
        raise Error(f"A sample cannot have {count} spots. Give a whole number from 1 to {MAX_SPOTS:,}.")
    mapper = all_sites.at()
    journal, maps = mapper.journal, mapper.get_maps()
    assessment = GroupAssessment(journal, maps.groups[maps.get_number(name) - 1])
    plan = _plan_round(mapper, assessment, progress, extend=extend and not fresh)

    goes_on = not fresh and plan.round == assessment.find_working_round()
    samples = assessment.list_samples_to_check(plan.round) if goes_on else []
    is_begun = any(sample.answers for sample in samples)
    if not is_begun and any(sample.stored.lessons != mapper.training_digest for sample in samples):
        samples = []
    spot_count = sum(len(sample.stored.spots) for sample in samples)
    is_census = any(len(sample.stored.spots) == sample.population_px for sample in samples)
    if spot_count < count and not is_census:
        edit = _draw_sample(mapper, assessment, plan, max(count - spot_count, _MIN_DRAWN), progress)
        journal.act("sample", lambda: [edit, *(_withdraw_own_answers(journal, assessment) if fresh else ())])
        assessment = GroupAssessment(journal, assessment.group)
    return [spot for sample in assessment.list_samples_to_check(plan.round) for spot in sample.spots][:count]


def _plan_round(mapper: SiteMapper, assessment: GroupAssessment, progress: Progress, *, extend: bool) -> _Plan:
    """Go on with a round that still covers everything, or else extend the estimate's chain, or begin anew."""
    maps = mapper.get_maps()
    group, last_date = maps.get_number(assessment.group.name), len(maps.survey.acquisitions) - 1
    extended = assessment.find_chain() if extend else []
    working = assessment.rounds.get(assessment.find_working_round() or "")
    chain = extended or ([working] if working and not working[0].stored.builds_on else [])
    if chain and chain[0][0].dates[0] == 0:
        latest, checked_until = chain[-1][0].stored, max(samples[0].dates[1] for samples in chain)
        designs = _list_designs(maps, group, chain)
        outdated = _list_outdated_designs(mapper, chain, designs)
        with_new_ground = [one for one in outdated if _measure_unsampled(maps, one, chain, progress).seen[0]]
        if not with_new_ground and checked_until == last_date:
            return _Plan(latest.round, latest.builds_on, designs[-1])
        if extended and all(design.already_sampled for design in with_new_ground):
            design = with_new_ground[0] if with_new_ground else _make_design(maps, group, (checked_until, last_date), 0)
            return _plan_new_round(mapper, latest.round, design)
    return _plan_new_round(mapper, "", _make_design(maps, group, (0, last_date), 0))


def _plan_new_round(mapper: SiteMapper, builds_on: str, design: SampleDesign) -> _Plan:
    acquisitions, period = mapper.detection.survey.acquisitions, design.period
    since, until = acquisitions[period.start - 1].id, acquisitions[period.end].id
    name = StoredSample.round_of(since, until, mapper.visibility_digests[period.end], builds_on)
    return _Plan(name, builds_on, design)


def _make_design(maps: SiteMaps, group: int, dates: tuple[int, int], checked_since: int) -> SampleDesign:
    """Its period looks no farther than its own end, so that dates which are added later do not change what it saw."""
    since, until = dates
    period = Period.of(maps.class_map.times, since + 1, until)._replace(horizon=until)
    return SampleDesign(group, period, first_checked=checked_since + 1)


def _list_designs(maps: SiteMaps, group: int, chain: _Chain) -> list[SampleDesign]:
    """That of each round."""
    designs = []
    for at, (sample, *_) in enumerate(chain):
        populations = (earlier.stored.ground for earlier, *_ in chain[:at] if earlier.dates == sample.dates)
        design = _make_design(maps, group, sample.dates, checked_since=chain[0][0].dates[0])
        designs.append(design._replace(already_sampled=tuple(filter(None, populations))))
    return designs


def _list_outdated_designs(mapper: SiteMapper, chain: _Chain, designs: list[SampleDesign]) -> list[SampleDesign]:
    """For the periods that may show more ground than when they were last sampled. Each leaves out what was sampled."""
    latest = {sample.dates: (sample.stored, design) for (sample, *_), design in zip(chain, designs, strict=True)}
    return [
        design._replace(already_sampled=(*design.already_sampled, stored.ground)) if stored.ground else design
        for stored, design in latest.values()
        if stored.sight != mapper.visibility_digests[design.period.end]
    ]


def _measure_unsampled(maps: SiteMaps, design: SampleDesign, chain: _Chain, progress: Progress) -> UnsampledGround:
    """A sample of format 2 did not keep its population, so only the amount that is new can be told."""
    ground = stratified_sample.measure_unsampled(maps.class_map, design, progress)
    if design.already_sampled:
        return ground
    new_share = max(1 - chain[0][0].population_px / max(ground.seen[0], 1), 0)
    return UnsampledGround(seen=new_share * ground.seen, mapped=np.zeros(2))


def _draw_sample(mapper: SiteMapper, assessment: GroupAssessment, plan: _Plan, count: int, progress: Progress) -> Edit:
    maps, seed, period = mapper.get_maps(), secrets.token_hex(_ID_BYTES), plan.design.period
    maps.require_unchanged()
    sample = stratified_sample.draw_sample(maps.class_map, plan.design, count, int(seed, 16), progress)
    if not sample.pixels:
        raise Error("No ground was seen on these dates, so there is nothing to check. Add a clearer date.")
    rows, cols, strata = np.array(sample.pixels).T
    xs, ys = maps.survey.grid.to_xy(cols + 0.5, rows + 0.5)
    acquisitions = maps.survey.acquisitions[period.start - 1 : period.end + 1]
    fingerprints = mapper.detection.fingerprints
    stored = StoredSample(
        round=plan.round,
        builds_on=plan.builds_on,
        members=assessment.members,
        since=acquisitions[0].id,
        until=acquisitions[-1].id,
        images=tuple(one.digest for acquisition in acquisitions for one in fingerprints.get(acquisition.id, ())),
        area_wkt=maps.survey.area_wkt,
        ground=sample.population,
        sight=mapper.visibility_digests[period.end],
        lessons=mapper.training_digest,
        strata=tuple(sample.strata),
        spots=tuple(zip(xs.tolist(), ys.tolist(), strata.tolist(), strict=True)),
    )
    return Edit(
        "sample", f"s{seed}", assessment.group.key, detail=msgspec.json.encode(stored).decode(), site=mapper.site
    )


# Verdicts


def verify(journal: Journal, spot_id: str, verdict: bool | str | None) -> None:
    """An answer that is given a second time is confirmed."""
    if isinstance(verdict, bool | np.bool_):
        verdict = next(word for word, meaning in VERDICTS.items() if meaning == verdict)
    elif not (verdict is None or (isinstance(verdict, str) and verdict == CANNOT_TELL)):
        raise Error(f'A verdict is True, False or "{CANNOT_TELL}", or None to take one back; not {verdict!r}.')
    key, _, number = str(spot_id).partition("-")
    stored = read_detail(journal.log, "sample", key, StoredSample)
    if not (stored and number.isdecimal() and number == str(int(number)) and int(number) < len(stored.spots)):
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


def make_estimator(all_sites: Mapper, name: str) -> Callable[[], Estimate]:
    """What it returns reads the map, and does not touch the project, so any thread may call it."""
    mapper = all_sites.at()
    maps = mapper.get_maps()
    group, acquisitions = maps.get_number(name), maps.survey.acquisitions
    assessment = GroupAssessment(mapper.journal, maps.groups[group - 1])
    if not assessment.rounds:
        lapsed = "has lapsed, since its images, its area or its group have changed"
        problem = lapsed if assessment.was_sampled else "has not been drawn"
        raise Error(f"The sample of {assessment.group.name!r} {problem}. Draw one and check its spots.")
    if not (chain := assessment.find_chain()):
        samples = assessment.list_samples_to_check(assessment.find_working_round())
        accuracy.refuse_too_few([sample.to_reference() for sample in samples])
    designs = _list_designs(maps, group, chain)
    outdated = _list_outdated_designs(mapper, chain, designs)
    taught_since = any(sample.stored.lessons != mapper.training_digest for samples in chain for sample in samples)
    since, until = chain[0][0].dates[0], max(samples[0].dates[1] for samples in chain)

    def estimate() -> Estimate:
        maps.require_unchanged()
        rounds = zip(chain, designs, strict=True)
        references = [_compare_with_map(maps, sample, design) for samples, design in rounds for sample in samples]
        unsampled = [_measure_unsampled(maps, design, chain, silent) for design in outdated]
        return replace(
            _add_unsampled(accuracy.estimate(references), unsampled, in_metres=maps.areas.known),
            taught_since=taught_since,
            dates=(since, until),
            since=acquisitions[since].when,
            until=acquisitions[until].when,
            all_dates=(since, until) == (0, len(acquisitions) - 1),
        )

    return estimate


def _compare_with_map(maps: SiteMaps, sample: _LoggedSample, design: SampleDesign) -> ReferenceSample:
    def is_mapped(spot: SampleSpot) -> bool:
        col, row = map(int, maps.survey.grid.to_pixel(spot.x, spot.y))
        return bool(design.is_mapped(maps.class_map.read_pixel(row, col)).item())

    reference = sample.to_reference(is_mapped)
    if maps.survey.grid.geod:
        return reference
    pixel_m2 = maps.areas.middle_pixel_m2  # which may have been given after the sample was drawn
    return reference._replace(strata=[Stratum(area_px, area_px * pixel_m2) for area_px, _ in reference.strata])


def _add_unsampled(estimate: Estimate, unsampled: list[UnsampledGround], *, in_metres: bool) -> Estimate:
    """Such ground counts as it is mapped, and the interval takes in none to all of it."""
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
