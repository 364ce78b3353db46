"""A group's reference samples and their verdicts, as the log holds them.

A sample has a *part* for each site, which keeps the strata, the dates and the population that it was drawn with, so
nothing done later can bias its estimate. Samples of one design are one *round*, and are pooled. A round may extend an
earlier one: to new sites, to later dates, or to ground that has been seen since. Such rounds form a *chain*, and their
estimates add up. No sample is ever removed.

A part lapses alone. The spots that are left in a stratum are still a random sample of the other sites' ground.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

from terrablink.mapping.area.accuracy import ReferenceSample, SampleUnit
from terrablink.mapping.area.stratified_sample import SiteStrata
from terrablink.project.log.event_log import Log, LogEntry
from terrablink.project.log.groups import Group
from terrablink.project.log.journal import Journal
from terrablink.project.maps.training_log import read_detail, read_values
from terrablink.project.storage.stored_events import CANNOT_TELL, CONFIRM, VERDICTS, Event, StoredSample

_PART_MARK = "/"


@dataclass(frozen=True)
class SampleSpot:
    """It does not say what the map has there, which would sway the analyst."""

    id: str
    site: str
    x: float
    y: float
    """In the CRS of its site."""
    verdict: bool | None
    cannot_tell: bool = False
    disputed: bool = False
    """Analysts gave opposite answers, and `verdict` is the later."""
    dates: tuple[int, int] = (0, 1)
    """The question is whether the ground first came to be in the group after the one image of its site, and by the
    other.
    """

    @property
    def answered(self) -> bool:
        return self.verdict is not None or self.cannot_tell


class SamplePart(NamedTuple):
    site: str
    stored: StoredSample
    dates: tuple[int, int]
    round_number: int = 0
    """Its round's place in a chain."""


PartsBySite = dict[str, list[SamplePart]]


class _Place(NamedTuple):
    part: int
    x: float
    y: float
    stratum: int


@dataclass(frozen=True)
class LoggedSample:
    key: str
    parts: tuple[SamplePart, ...]
    """Those that have not lapsed."""
    drawing: Event
    verdicts: dict[int, list[LogEntry]]
    """Those that stand, by the number of the spot."""

    @cached_property
    def places(self) -> dict[int, _Place]:
        """By the number of the spot, in order."""
        found: dict[int, _Place] = {}
        for at, part in enumerate(self.parts):
            turns = part.stored.turns or range(len(part.stored.spots))
            found |= {turn: _Place(at, *spot) for turn, spot in zip(turns, part.stored.spots, strict=True)}
        return dict(sorted(found.items()))

    @cached_property
    def answers(self) -> dict[int, list[LogEntry]]:
        """The verdicts on the spots of its parts."""
        return {number: entries for number, entries in sorted(self.verdicts.items()) if number in self.places}

    @property
    def round(self) -> str:
        return self.parts[0].stored.round

    @property
    def builds_on(self) -> str:
        return self.parts[0].stored.builds_on

    @property
    def training_digest(self) -> str:
        return self.parts[0].stored.lessons

    @property
    def spots(self) -> list[SampleSpot]:
        return list(map(self.get_spot, self.places))

    @property
    def is_census(self) -> bool:
        return len(self.places) == sum(part.stored.population_px for part in self.parts)

    def select(self, sites: Collection[str]) -> "LoggedSample":
        return replace(self, parts=tuple(part for part in self.parts if part.site in sites))

    def get_spot(self, number: int) -> SampleSpot:
        answers = [entry.value for entry in self.answers.get(number, ())]
        verdicts = [VERDICTS[str(answer)] for answer in answers if answer != CANNOT_TELL]
        place = self.places[number]
        part = self.parts[place.part]
        return SampleSpot(
            f"{self.key}-{number}",
            part.site,
            place.x,
            place.y,
            verdict=verdicts[-1] if verdicts else None,
            cannot_tell=bool(answers) and not verdicts,
            disputed=len(set(verdicts)) > 1,
            dates=part.dates,
        )

    def list_answer_times(self, analyst: str) -> list[datetime]:
        events = (entry.event for entries in self.answers.values() for entry in entries)
        return [event.time for event in events if event.analyst == analyst]

    def to_reference(self, is_mapped: Callable[[int], bool] = lambda _: False) -> ReferenceSample:
        """`is_mapped` takes the number of a spot."""
        units = []
        for number, entries in self.answers.items():
            spot, place = self.get_spot(number), self.places[number]
            decided = [entry for entry in entries if entry.value != CANNOT_TELL]
            confirmed = len(decided) > 1 or any(entry.event.action == CONFIRM for entry in decided)
            reference = None if spot.disputed else spot.verdict
            units.append(SampleUnit(place.stratum, reference, is_mapped(number), spot.id, confirmed, place.part))
        sites = [SiteStrata(part.stored.strata, part.stored.weight) for part in self.parts]
        return ReferenceSample(sites, units, population=self.round)


Round = list[LoggedSample]
"""Its samples share their sites, their dates and their design, so the first speaks for all."""

Chain = list[Round]


def split_by_site(chain: Chain) -> PartsBySite:
    """Each site's part in each round that has one, oldest first."""
    parts = defaultdict(list)
    for number, (sample, *_) in enumerate(chain):
        for part in sample.parts:
            parts[part.site].append(part._replace(round_number=number))
    return dict(parts)


def find_checked_dates(parts: list[SamplePart]) -> tuple[int, int]:
    """The numbers of the first and last images that one site's parts are about."""
    return parts[0].dates[0], max(part.dates[1] for part in parts)


def select_sites(chain: Chain, sites: Collection[str]) -> Chain:
    """What a chain can tell of some sites alone."""
    selected = Chain()
    for samples in chain:
        selected = _append_round(selected, [sample.select(sites) for sample in samples])
    return selected


def _extend_chain(chain: Chain, samples: Round) -> Chain:
    """With one more round. Its parts that begin a site anew take the place of that site's earlier ones."""
    restarted = {part.site for part in samples[0].parts if not part.stored.follows}
    return _append_round(select_sites(chain, split_by_site(chain).keys() - restarted), samples)


def _append_round(chain: Chain, samples: Round) -> Chain:
    """It leaves out the parts that add to one which the chain lacks, and the samples that then give no estimate."""
    latest = {site: parts[-1].stored.round for site, parts in split_by_site(chain).items()}
    sites = {part.site for part in samples[0].parts if part.stored.follows == latest.get(part.site, "")}
    selected = (sample.select(sites) for sample in samples)
    usable = [sample for sample in selected if sample.parts and sample.to_reference().is_usable]
    return [*chain, usable] if usable else chain


class GroupAssessment:
    """All that has been drawn and answered for one group, as of the journal's last refresh. It reads no imagery."""

    def __init__(self, journal: Journal, group: Group) -> None:
        self.group, self._journal = group, journal
        log, groups = journal.log, journal.groups
        self.members = tuple(sorted(key for key in log.registers["name"] if groups.with_key(key) == group))
        """The keys of the group, and of those that have been merged into it."""
        first_parts = [(key, value) for key, value in read_values(log, "sample") if _PART_MARK not in key]
        keys = [key for key, value in first_parts if groups.with_key(str(value)) == group]
        self.was_sampled = bool(keys)
        self.rounds: dict[str, Round] = defaultdict(list)
        for sample in self._read_valid_samples(keys):
            self.rounds[sample.round].append(sample)

    def _read_valid_samples(self, keys: list[str]) -> Iterator[LoggedSample]:
        """A sample lapses if its group is merged, or all of its parts have lapsed."""
        log = self._journal.log
        verdicts = defaultdict[str, dict[int, list[LogEntry]]](dict)
        for spot_id, entries in log.registers["verdict"].items():
            key, _, number = spot_id.partition("-")
            if standing := [entry for entry in entries if entry.value]:
                verdicts[key][int(number)] = standing
        for key in keys:
            parts = _read_parts(self._journal, key).valid
            if parts and parts[0].stored.members == self.members:
                yield LoggedSample(key, parts, log.entries("sample", key)[-1].event, verdicts[key])

    @property
    def samples(self) -> list[LoggedSample]:
        return [sample for samples in self.rounds.values() for sample in samples]

    def find_chain(self) -> Chain:
        """The rounds that give the estimate: those that span most dates of all sites, and then have most answers."""
        chains: dict[str, Chain] = {"": []}
        for name, samples in self.rounds.items():
            if usable := [sample for sample in samples if sample.to_reference().is_usable]:
                chains[name] = _extend_chain(chains.get(usable[0].builds_on, []), usable)

        def merit(chain: Chain) -> tuple[int, int]:
            date_count = sum(until - since for since, until in map(find_checked_dates, split_by_site(chain).values()))
            return date_count, sum(len(sample.answers) for samples in chain for sample in samples)

        return max(chains.values(), key=merit)

    def find_working_round(self) -> str | None:
        """The one in which this analyst last drew or answered, or else the one that was drawn last."""
        analyst = self._journal.analyst

        def last_touched(sample: LoggedSample) -> tuple[bool, datetime]:
            times = sample.list_answer_times(analyst)
            if sample.drawing.analyst == analyst:
                times.append(sample.drawing.time)
            return bool(times), max(times, default=sample.drawing.time)

        return max(self.samples, key=last_touched).round if self.samples else None

    def list_samples_to_check(self, round_name: str | None) -> list[LoggedSample]:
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
        others = (sample for sample in self.samples if sample.round != working)
        return to_check + [sample.get_spot(number) for sample in others for number in sample.answers]


# The parts in the log


class _Parts(NamedTuple):
    valid: tuple[SamplePart, ...]
    spot_count: int
    """Of those that have lapsed too."""


_parts_read: WeakKeyDictionary[Log, dict[str, _Parts]] = WeakKeyDictionary()
"""By the key of the sample. A journal starts a new log whenever a site changes."""


def make_part_key(sample_key: str, number: int) -> str:
    """The first part has the key of the sample itself."""
    return f"{sample_key}{_PART_MARK}{number}" if number else sample_key


def count_spots(journal: Journal, sample_key: str) -> int:
    """Lapsed ones included. 0 if there is no such sample."""
    is_sample = _PART_MARK not in sample_key and journal.log.value("sample", sample_key)
    return _read_parts(journal, sample_key).spot_count if is_sample else 0


def _read_parts(journal: Journal, sample_key: str) -> _Parts:
    log = journal.log
    known = _parts_read.setdefault(log, {})
    if sample_key not in known:
        drawing = next(entry.event for entry in log.entries("sample", sample_key) if entry.value)
        edits = [edit for edit in drawing.edits if edit.field == "sample" and edit.value]
        parts = [(edit.site, read_detail(log, "sample", edit.key, StoredSample)) for edit in edits]
        valid = tuple(filter(None, (_place_part(journal, *part) for part in parts)))
        known[sample_key] = _Parts(valid, sum(len(stored.spots) for _, stored in parts))
    return known[sample_key]


def _place_part(journal: Journal, site: str, stored: StoredSample) -> SamplePart | None:
    """None if it has lapsed, since an image or some ground that it was drawn from is gone."""
    if (detection := journal.detections.get(site)) is None:
        return None
    index_of = detection.survey.index_of
    images = {one.digest for fingerprints in detection.fingerprints.values() for one in fingerprints}
    has_images = stored.since in index_of and stored.until in index_of and images.issuperset(stored.images)
    if has_images and stored.lies_in(detection.survey):
        return SamplePart(site, stored, (index_of[stored.since], index_of[stored.until]))
    return None
