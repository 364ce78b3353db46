"""Samples of a map, the verdicts on their spots, and the estimates that follow.

A sample keeps the strata, the dates and the ground that it was drawn with, so nothing done later can bias its
estimate. Samples that ask the same question are one *round*, and are pooled. A round may extend an earlier one, to
later dates or to ground that has been seen since, and then their estimates add up. No sample is ever removed.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.mapping.area import accuracy, stratified_sample
from terrablink.mapping.area.accuracy import Check, CheckedSample, Estimate
from terrablink.mapping.area.stratified_sample import Question, Stratum
from terrablink.progress import Progress, silent
from terrablink.project.log.event_log import LogEntry
from terrablink.project.log.groups import Group
from terrablink.project.log.journal import Journal
from terrablink.project.maps import periods, training_edits
from terrablink.project.maps.group_maps import Maps
from terrablink.project.maps.mapper import Mapper
from terrablink.project.storage.events import CANNOT_TELL, CONFIRM, VERDICTS, Edit, StoredSample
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


class _Drawn(NamedTuple):
    key: str
    sample: StoredSample
    dates: tuple[int, int]
    entry: LogEntry
    answers: dict[int, list[LogEntry]]
    """Those that stand, by the number of the spot."""

    def spot(self, place: int) -> SampleSpot:
        said = [entry.value for entry in self.answers.get(place, ())]
        verdicts = [VERDICTS[str(value)] for value in said if value != CANNOT_TELL]
        x, y, _ = self.sample.spots[place]
        verdict, disputed = verdicts[-1] if verdicts else None, len(set(verdicts)) > 1
        return SampleSpot(f"{self.key}-{place}", x, y, verdict, bool(said) and not verdicts, disputed, self.dates)

    @property
    def spots(self) -> list[SampleSpot]:
        return [self.spot(place) for place in range(len(self.sample.spots))]

    def answered_by(self, analyst: str) -> list[datetime]:
        return [one.event.time for entries in self.answers.values() for one in entries if one.event.analyst == analyst]

    def checked(self, is_mapped: Callable[[SampleSpot], bool] = lambda _: False) -> CheckedSample:
        checks = []
        for place, entries in sorted(self.answers.items()):
            spot = self.spot(place)
            agreeing = [entry for entry in entries if entry.value != CANNOT_TELL]
            confirmed = len(agreeing) > 1 or any(entry.event.action == CONFIRM for entry in agreeing)
            truly = None if spot.disputed else spot.verdict
            checks.append(Check(self.sample.spots[place][2], truly, is_mapped(spot), spot.id, confirmed))
        return CheckedSample(self.sample.strata, checks, self.sample.round)


_Chain = list[list[_Drawn]]
"""Rounds, of which each extends the one before."""


class _Plan(NamedTuple):
    """A round to check, and what a new sample of it asks."""

    round: str
    builds_on: str
    question: Question


class GroupCheck:
    """All that has been drawn and answered for one group, as of the journal's last refresh. It reads no imagery."""

    def __init__(self, journal: Journal, group: Group) -> None:
        self.group, self._journal = group, journal
        self.members = tuple(
            sorted(key for key in journal.log.registers["name"] if journal.groups.with_key(key) == group)
        )
        standing = training_edits.standing(journal.log, "sample", StoredSample)
        own = {key: sample for key, value, sample in standing if journal.groups.with_key(str(value)) == group}
        self.was_sampled = bool(own)
        self.rounds: dict[str, list[_Drawn]] = defaultdict(list)
        for drawn in self._valid(own):
            self.rounds[drawn.sample.round].append(drawn)

    def _valid(self, samples: dict[str, StoredSample]) -> Iterator[_Drawn]:
        """A sample lapses if its group is merged, or an image or some ground that it was drawn from is gone."""
        detection, log = self._journal.detection, self._journal.log
        survey, answers = detection.survey, defaultdict[str, dict[int, list[LogEntry]]](dict)
        index_of = survey.index_of
        images = {one.digest for prints in detection.fingerprints.values() for one in prints}
        for spot_id, entries in log.registers["verdict"].items():
            key, _, place = spot_id.partition("-")
            if said := [entry for entry in entries if entry.value]:
                answers[key][int(place)] = said
        for key, sample in samples.items():
            dated = sample.since in index_of and sample.until in index_of
            if dated and sample.members == self.members and images >= {*sample.images} and sample.lies_in(survey):
                dates = index_of[sample.since], index_of[sample.until]
                yield _Drawn(key, sample, dates, log.entries("sample", key)[-1], answers[key])

    def chain(self) -> _Chain:
        """The rounds that give the estimate: those that reach latest, with most answers."""
        usable = {name: [one for one in its if one.checked().usable] for name, its in self.rounds.items()}
        chains: dict[str, _Chain] = {"": []}
        for name, its in usable.items():
            if its and its[0].sample.builds_on in chains:
                chains[name] = [*chains[its[0].sample.builds_on], its]

        def merit(chain: _Chain) -> tuple[int, int]:
            dates = chain[-1][0].dates[1] - chain[0][0].dates[0] if chain else 0
            return dates, sum(len(one.answers) for its in chain for one in its)

        return max(chains.values(), key=merit)

    def working_round(self) -> str | None:
        """The one in which this analyst last drew or answered, or else the one that was drawn last."""
        analyst, everything = self._journal.analyst, [one for its in self.rounds.values() for one in its]

        def last_touched(one: _Drawn) -> tuple[bool, datetime]:
            times = one.answered_by(analyst) + [one.entry.event.time] * (one.entry.event.analyst == analyst)
            return bool(times), max(times, default=one.entry.event.time)

        return max(everything, key=last_touched).sample.round if everything else None

    def in_turn(self, name: str | None) -> list[_Drawn]:
        """Of a round: those that this analyst has begun, their newest, and those that colleagues have begun."""
        analyst, drawn = self._journal.analyst, self.rounds.get(name or "", [])
        begun = [one for one in drawn if one.answered_by(analyst)]
        newest = [one for one in drawn if one.entry.event.analyst == analyst][-1:]
        in_turn = {one.key: one for one in (*begun, *newest, *(one for one in drawn if one.answers))}
        return list(in_turn.values()) or drawn[-1:]

    def spots(self) -> list[SampleSpot]:
        """Those of the working round in the order of checking, and then the answered ones of the other rounds."""
        working = self.working_round()
        others = (one for name, its in self.rounds.items() if name != working for one in its)
        in_turn = [spot for one in self.in_turn(working) for spot in one.spots]
        return in_turn + [one.spot(place) for one in others for place in sorted(one.answers)]


def sample(mapper: Mapper, name: str, count: int, progress: Progress, *, fresh: bool, extend: bool) -> list[SampleSpot]:
    """A sample that nobody has begun to check is drawn anew if the map has changed, which narrows the interval."""
    if not (isinstance(count, int | np.integer) and 0 < count <= MAX_SPOTS):
        raise Error(f"A sample cannot have {count} spots. Give a whole number from 1 to {MAX_SPOTS:,}.")
    journal, maps = mapper.journal, mapper.maps()
    check = GroupCheck(journal, maps.groups[maps.number_of(name) - 1])
    plan = _plan(mapper, check, progress, extend=extend and not fresh)
    drawn = [] if fresh or plan.round != check.working_round() else check.in_turn(plan.round)
    suits = any(one.answers for one in drawn) or all(one.sample.lessons == mapper.digest() for one in drawn)
    kept = drawn if suits else []
    spot_count = sum(len(one.sample.spots) for one in kept)
    every_pixel = any(len(one.sample.spots) == sum(stratum.area_px for stratum in one.sample.strata) for one in kept)
    if spot_count < count and not every_pixel:
        new = _draw(mapper, check, plan, max(count - spot_count, _MIN_DRAWN), progress)
        journal.act("sample", lambda: [new, *(_own_answers_taken_back(journal, check) if fresh else ())])
        check = GroupCheck(journal, check.group)
    return [spot for one in check.in_turn(plan.round) for spot in one.spots][:count]


def _plan(mapper: Mapper, check: GroupCheck, progress: Progress, *, extend: bool) -> _Plan:
    """To go on with a round that still covers everything, or else to extend the estimate's rounds, or to begin anew."""
    maps = mapper.maps()
    number, last_date = maps.number_of(check.group.name), len(maps.survey.acquisitions) - 1
    extended = check.chain() if extend else []
    working = check.rounds.get(check.working_round() or "")
    chain = extended or ([working] if working and not working[0].sample.builds_on else [])
    if chain and chain[0][0].dates[0] == 0:
        latest, checked_until = chain[-1][0].sample, max(its[0].dates[1] for its in chain)
        questions = _questions(maps, number, chain)
        in_doubt = _ground_in_doubt(mapper, chain, questions)
        new_ground = [one for one in in_doubt if _unsampled(maps, one, chain, progress)[0, 0]]
        if not new_ground and checked_until == last_date:
            return _Plan(latest.round, latest.builds_on, questions[-1])
        if extended and all(one.sampled for one in new_ground):
            asked = new_ground[0] if new_ground else _question(maps, number, (checked_until, last_date), 0)
            return _new_round(mapper, latest.round, asked)
    return _new_round(mapper, "", _question(maps, number, (0, last_date), 0))


def _new_round(mapper: Mapper, builds_on: str, question: Question) -> _Plan:
    acquisitions, period = mapper.maps().survey.acquisitions, question.period
    name = StoredSample.round_of(
        acquisitions[period.start - 1].id, acquisitions[period.end].id, mapper.sight(period.end), builds_on
    )
    return _Plan(name, builds_on, question)


def _question(maps: Maps, number: int, dates: tuple[int, int], first_checked: int) -> Question:
    period = periods.period_of(maps.survey.acquisitions, [dates[0] + 1, dates[1]])
    return Question(number, period.as_of_its_end(), first_checked + 1)


def _questions(maps: Maps, number: int, chain: _Chain) -> list[Question]:
    """That of each round."""
    questions = []
    for at, (drawn, *_) in enumerate(chain):
        earlier = (its[0].sample.ground for its in chain[:at] if its[0].dates == drawn.dates)
        asked = _question(maps, number, drawn.dates, chain[0][0].dates[0])
        questions.append(asked._replace(sampled=tuple(filter(None, earlier))))
    return questions


def _ground_in_doubt(mapper: Mapper, chain: _Chain, questions: list[Question]) -> list[Question]:
    """Of the periods that may show more ground than when they were last sampled, each with all that was sampled."""
    latest = {its[0].dates: (its[0].sample, question) for its, question in zip(chain, questions, strict=True)}
    return [
        question._replace(sampled=(*question.sampled, sample.ground)) if sample.ground else question
        for (_, until), (sample, question) in latest.items()
        if sample.sight != mapper.sight(until)
    ]


def _draw(mapper: Mapper, check: GroupCheck, plan: _Plan, count: int, progress: Progress) -> Edit:
    maps, seed, period = mapper.maps(), secrets.token_hex(_ID_BYTES), plan.question.period
    maps.require_unchanged()
    strata, pixels, ground = stratified_sample.draw_sample(maps.atlas, plan.question, count, int(seed, 16), progress)
    if not pixels:
        raise Error("No ground was seen on these dates, so there is nothing to check. Add a clearer date.")
    rows, cols, numbers = np.array(pixels).T
    xs, ys = maps.survey.grid.to_xy(cols + 0.5, rows + 0.5)
    acquisitions, prints = (
        maps.survey.acquisitions[period.start - 1 : period.end + 1],
        mapper.journal.detection.fingerprints,
    )
    drawn = StoredSample(
        round=plan.round,
        builds_on=plan.builds_on,
        members=check.members,
        since=acquisitions[0].id,
        until=acquisitions[-1].id,
        images=tuple(one.digest for acquisition in acquisitions for one in prints.get(acquisition.id, ())),
        area_wkt=maps.survey.area_wkt,
        ground=ground,
        sight=mapper.sight(period.end),
        lessons=mapper.digest(),
        strata=tuple(strata),
        spots=tuple(zip(xs.tolist(), ys.tolist(), numbers.tolist(), strict=True)),
    )
    return Edit("sample", f"s{seed}", check.group.key, detail=msgspec.json.encode(drawn).decode())


def _own_answers_taken_back(journal: Journal, check: GroupCheck) -> Iterator[Edit]:
    """Colleagues' answers stay, and so do those that another copy of the project holds."""
    for drawn in (one for its in check.rounds.values() for one in its):
        for place, entries in drawn.answers.items():
            if own := tuple(entry.event.id for entry in entries if entry.event.analyst == journal.analyst):
                yield Edit("verdict", f"{drawn.key}-{place}", None, own)


def verify(journal: Journal, spot_id: str, verdict: bool | str | None) -> None:
    """An answer that is given a second time is confirmed."""
    if isinstance(verdict, bool | np.bool_):
        verdict = next(word for word, meaning in VERDICTS.items() if meaning == verdict)
    elif not (verdict is None or (isinstance(verdict, str) and verdict == CANNOT_TELL)):
        raise Error(f'A verdict is True, False or "{CANNOT_TELL}", or None to take one back; not {verdict!r}.')
    key, _, place = str(spot_id).partition("-")
    drawn = training_edits.detail_of(journal.log, "sample", key, StoredSample)
    if not (drawn and place.isdecimal() and place == str(int(place)) and int(place) < len(drawn.spots)):
        raise Error(f"There is no spot {spot_id!r} in this project's samples. Take ids from `sample`.")
    again = verdict in VERDICTS and any(entry.value == verdict for entry in journal.log.entries("verdict", spot_id))
    journal.act(CONFIRM if again else "verify", lambda: [journal.log.edit("verdict", spot_id, verdict)])


def estimator(mapper: Mapper, name: str) -> Callable[[], Estimate]:
    """What it returns reads the map, and no longer touches the project."""
    maps = mapper.maps()
    number = maps.number_of(name)
    check = GroupCheck(mapper.journal, maps.groups[number - 1])
    if not check.rounds:
        lapsed = "has lapsed, since its images, its area or its group have changed"
        problem = lapsed if check.was_sampled else "has not been drawn"
        raise Error(f"The sample of {check.group.name!r} {problem}. Draw one and check its spots.")
    if not (chain := check.chain()):
        accuracy.refuse([one.checked() for one in check.in_turn(check.working_round())])
    questions, acquisitions = _questions(maps, number, chain), maps.survey.acquisitions
    in_doubt = _ground_in_doubt(mapper, chain, questions)
    taught_since = any(one.sample.lessons != mapper.digest() for its in chain for one in its)
    since, until = chain[0][0].dates[0], max(its[0].dates[1] for its in chain)

    def estimate() -> Estimate:
        maps.require_unchanged()
        pairs = zip(chain, questions, strict=True)
        found = accuracy.estimate([_checked(maps, one, question) for its, question in pairs for one in its])
        unchecked, mapped = sum((_unsampled(maps, one, chain, silent) for one in in_doubt), np.zeros((2, 2)))
        return replace(
            _with_unchecked(found, Area.of(*unchecked, in_metres=maps.areas.known), mapped),
            taught_since=taught_since,
            dates=(since, until),
            since=acquisitions[since].when,
            until=acquisitions[until].when,
            all_dates=(since, until) == (0, len(acquisitions) - 1),
        )

    return estimate


def _checked(maps: Maps, drawn: _Drawn, question: Question) -> CheckedSample:
    def is_mapped(spot: SampleSpot) -> bool:
        col, row = map(int, maps.survey.grid.to_pixel(spot.x, spot.y))
        return bool(question.mapped(maps.atlas.pixel(row, col)).item())

    checked = drawn.checked(is_mapped)
    if maps.survey.grid.geod:
        return checked
    pixel_m2 = maps.areas.middle_pixel_m2  # which may have been given since
    return checked._replace(strata=[Stratum(area_px, area_px * pixel_m2) for area_px, _ in checked.strata])


def _unsampled(maps: Maps, question: Question, chain: _Chain, progress: Progress) -> Array:
    """A sample of format 2 did not keep its ground, so only the amount that is new can be told."""
    amounts = stratified_sample.unsampled(maps.atlas, question, progress)
    if question.sampled:
        return amounts
    seen_px, sampled_px = amounts[0, 0], sum(stratum.area_px for stratum in chain[0][0].sample.strata)
    return amounts * [[max(1 - sampled_px / max(seen_px, 1), 0)], [0]]


def _with_unchecked(found: Estimate, unchecked: Area, mapped: Array) -> Estimate:
    (low_px, high_px), in_metres = found.interval_px, found.interval_m2
    return replace(
        found,
        area_px=found.area_px + float(mapped[0]),
        area_m2=None if found.area_m2 is None else found.area_m2 + float(mapped[1]),
        interval_px=(low_px, high_px + unchecked.px),
        interval_m2=in_metres and (in_metres[0], in_metres[1] + (unchecked.m2 or 0)),
        unchecked=unchecked,
    )
