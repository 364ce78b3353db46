"""Telling which sites of two projects are the same ground. Names differ between copies, so they only break ties."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product, starmap
from typing import NamedTuple

import shapely

from terrablink.errors import Error
from terrablink.imagery import footprints
from terrablink.project.storage import cue_matching, fingerprints, relocation
from terrablink.project.storage.records import Detection
from terrablink.project.storage.store import Store


@dataclass(frozen=True)
class SiteMatchingParams:
    min_mutual_share: float = 0.8
    """Of the larger of two footprints. Neighbouring tiles share far less."""
    share_digits: int = 2
    """Shares that agree to so many decimals are a tie."""


PARAMS = SiteMatchingParams()


class StoredSites(NamedTuple):
    """A project's sites, and the store that holds their cues."""

    store: Store
    detections: Mapping[str, Detection]

    @property
    def project_name(self) -> str:
        return self.store.file.parent.name


class _Pair(NamedTuple):
    theirs: Detection
    ours: Detection
    likeness: float = 0.0

    @property
    def rank(self) -> tuple[float, bool, int]:
        shared_dates = self.theirs.survey.index_of.keys() & self.ours.survey.index_of.keys()
        return self.likeness, self.theirs.site == self.ours.site, len(shared_dates)


def match_sites(theirs: StoredSites, ours: StoredSites, *, loosely: bool) -> dict[str, str]:
    """Our name for each of their sites that we have too. One to one.

    `loosely`, two projects of one site each match if their images do, even if their areas of interest lie apart.
    """
    matched: dict[str, str] = {}
    _take_best(_pair_by_footprints(theirs, ours), matched)
    _take_best(_pair_by_stored_chips(theirs, ours), matched)
    only_pair = len(theirs.detections) == len(ours.detections) == 1
    their_rest = _list_unsettled(theirs, matched, also_on_earth=only_pair and loosely)
    own_rest = _list_unsettled(ours, matched.values(), also_on_earth=only_pair and loosely)
    for pair in _sort_best_first(starmap(_Pair, product(their_rest, own_rest))):
        if _is_free(pair, matched) and _shows_same_imagery(pair, theirs, ours, only_pair=only_pair):
            matched[pair.theirs.site] = pair.ours.site
    return matched


def _list_unsettled(sites: StoredSites, matched: Iterable[str], *, also_on_earth: bool) -> list[Detection]:
    """Those for which only the imagery can tell."""
    settled = set(matched)
    unmatched = (detection for site, detection in sites.detections.items() if site not in settled)
    return [detection for detection in unmatched if also_on_earth or not detection.survey.grid.on_earth]


def _sort_best_first(pairs: Iterable[_Pair]) -> list[_Pair]:
    return sorted(pairs, key=lambda pair: pair.rank, reverse=True)


def _is_free(pair: _Pair, matched: Mapping[str, str]) -> bool:
    return pair.theirs.site not in matched and pair.ours.site not in matched.values()


def _take_best(pairs: Iterable[_Pair], matched: dict[str, str]) -> None:
    for pair in _sort_best_first(pairs):
        if _is_free(pair, matched):
            matched[pair.theirs.site] = pair.ours.site


def _pair_by_footprints(theirs: StoredSites, ours: StoredSites) -> Iterator[_Pair]:
    """Sites of one name need share less, since one copy's grid may have grown or been limited to an area."""
    own = [detection for detection in ours.detections.values() if detection.survey.grid.on_earth]
    index = shapely.STRtree([_outline(detection) for detection in own])
    for detection in theirs.detections.values():
        if not detection.survey.grid.on_earth:
            continue
        outline = _outline(detection)
        for at in index.query(outline, "intersects").tolist():
            shared = (outline & index.geometries[at]).area
            smaller, larger = sorted((outline.area, index.geometries[at].area))
            is_namesake = detection.site == own[at].site and shared >= cue_matching.PARAMS.min_shared * smaller
            if shared and (is_namesake or shared >= PARAMS.min_mutual_share * larger):
                yield _Pair(detection, own[at], round(shared / larger, PARAMS.share_digits))


def _outline(detection: Detection) -> shapely.Geometry:
    return shapely.make_valid(footprints.outline_on_earth(detection.survey))


def _pair_by_stored_chips(theirs: StoredSites, ours: StoredSites) -> Iterator[_Pair]:
    """Sites with no CRS that have the same files, or cues with the very same chips. It reads no imagery."""
    their_sites, own_sites = _list_without_crs(theirs), _list_without_crs(ours)
    if not (their_sites and own_sites):
        return
    holders: dict[int, list[str]] = {}
    for detection in own_sites:
        for mark in _hash_evidence(ours.store, detection):
            holders.setdefault(mark, []).append(detection.site)
    for detection in their_sites:
        shared = Counter(site for mark in _hash_evidence(theirs.store, detection) for site in holders.get(mark, ()))
        yield from (_Pair(detection, ours.detections[site], count) for site, count in shared.items())


def _list_without_crs(sites: StoredSites) -> Sequence[Detection]:
    return [detection for detection in sites.detections.values() if not detection.survey.grid.crs]


def _hash_evidence(store: Store, detection: Detection) -> set[int]:
    survey = detection.survey
    evidence = {hash((cue.x, cue.y, cue.chips)) for cue in store.cues_at(detection.site) if cue.outline}
    if checksum := fingerprints.checksum(survey.acquisitions, detection.fingerprints):
        evidence.add(hash((survey.grid, checksum)))
    return evidence


def _shows_same_imagery(pair: _Pair, theirs: StoredSites, ours: StoredSites, *, only_pair: bool) -> bool:
    """By the images' extents if both have a CRS, and otherwise by looking for one's chips in the other's imagery."""
    other, own = pair.theirs.survey, pair.ours.survey
    if own.grid.crs and other.grid.crs:
        return (only_pair or own.grid.crs == other.grid.crs) and cue_matching.on_the_same_ground(own, other)
    if own.grid.is_georeferenced != other.grid.is_georeferenced:
        return False
    if_no_chips = only_pair or pair.theirs.site == pair.ours.site
    if not relocation.list_missing(own):
        return cue_matching.shows_chips(own, theirs.store.cues_at(pair.theirs.site), other, if_no_chips=if_no_chips)
    if not relocation.list_missing(other):
        return cue_matching.shows_chips(other, ours.store.cues_at(pair.ours.site), own, if_no_chips=if_no_chips)
    raise Error(
        f"Only the imagery can tell whether {theirs.project_name} shows the place of {ours.project_name}, and it is "
        "not at hand. Use File > Locate missing imagery."
    )
