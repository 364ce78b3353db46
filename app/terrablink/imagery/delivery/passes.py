"""Grouping products by satellite pass, so that one pass is one acquisition.

The granules of a pass become a mosaic, also when they arrive late. Its copies and lesser products are ignored.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from datetime import datetime, timedelta
from enum import Enum, auto

from msgspec.structs import replace

from terrablink.imagery import dates
from terrablink.imagery.acquisitions import Acquisition, Granule
from terrablink.imagery.delivery import mosaics
from terrablink.imagery.delivery.ignored_files import IgnoreReason, IntakeReport, join_names
from terrablink.imagery.delivery.products import Product
from terrablink.imagery.footprints import FootprintIndex, mutual_share
from terrablink.imagery.shift import Shift
from terrablink.imagery.sources.interface import ONE_PASS

_SAME_FOOTPRINT = 0.6
"""Products that share this much of their ground have one footprint. Tiles share less."""

_ONE_STRIP = timedelta(seconds=20)  # the scenes of a strip are closer in time, and repeated passes further
_MAX_PASSES_TRIED = 4  # a day of a time-lapse has hundreds, and each try reads pixels
_MIN_NEW_SHARE = 1e-3
_MISSION = re.compile(r"[^\W\d_]+(?:[-_ ]?\d)?")


class _Relation(Enum):
    """What a product is to a pass: another granule of it, a copy, a lesser product, or not part of it."""

    GRANULE = auto()
    COPY = auto()
    VARIANT = auto()
    OTHER_PASS = auto()


_IGNORE_REASONS = {_Relation.COPY: IgnoreReason.COPY, _Relation.VARIANT: IgnoreReason.VARIANT}


def group_into_acquisitions(
    products: Sequence[Product], report: IntakeReport, *, must_differ: bool
) -> list[Acquisition]:
    """Make an acquisition of each pass, in the order given.

    `must_differ` says that these products are all that there is to compare. Joining them all would leave one date,
    so that then takes firmer evidence.
    """
    dated = [product for product in products if product.when]
    undated = [product for product in products if not product.when]
    time_groups = _group_by_mission_and_time(dated)
    only_date = must_differ and len(time_groups) == 1 and not undated
    passes = [members for group in time_groups for members in _group_by_pass(group, report, only_date=only_date)]
    passes += mosaics.group_undated(undated, report, must_differ=must_differ)

    position = {product: at for at, product in enumerate(products)}
    passes = [sorted(members, key=position.__getitem__) for members in passes]
    passes.sort(key=lambda members: position[members[0]])
    return [mosaics.make_mosaic([product.acquisition for product in members]) for members in passes]


def _group_by_mission_and_time(products: Sequence[Product]) -> list[list[Product]]:
    """Group the products that may be of one pass."""
    by_mission = defaultdict(list)
    known = {_time(one).date(): name for one in products if (name := _mission(one.acquisition))}
    for product in sorted(products, key=_time):
        # A picture or an index that someone made of a product names no sensor.
        made_of = known.get(_time(product).date(), "") if product.is_secondary else ""
        by_mission[_mission(product.acquisition) or made_of].append(product)
    return [group for in_order in by_mission.values() for group in _split_by_time(in_order)]


def _time(product: Product) -> datetime:
    assert product.when
    return product.when


def _mission(acquisition: Acquisition) -> str:
    """The same for "Sentinel-2 L1C" and "sentinel-2b"."""
    found = _MISSION.search(acquisition.sensor.lower())
    return re.sub(r"[-_ ]", "", found[0]) if found else ""


def _split_by_time(in_order: Sequence[Product]) -> list[list[Product]]:
    """Split products in time order at each gap. One with no time of day joins the first group of its day."""
    time_groups: list[list[Product]] = []
    for product in (one for one in in_order if dates.has_time_of_day(_time(one))):
        if not (time_groups and _are_simultaneous(_time(time_groups[-1][0]), _time(product), product.overpass)):
            time_groups.append([])
        time_groups[-1].append(product)
    first_of_day = {_time(group[0]).date(): group for group in reversed(time_groups)}
    for product in (one for one in in_order if not dates.has_time_of_day(_time(one))):
        if (day := _time(product).date()) not in first_of_day:
            first_of_day[day] = []
            time_groups.append(first_of_day[day])
        first_of_day[day].append(product)
    return time_groups


def _are_simultaneous(when: datetime, other: datetime, overpass: timedelta | None) -> bool:
    if dates.has_time_of_day(when) and dates.has_time_of_day(other):
        return abs(when - other) <= (overpass or ONE_PASS)
    return when.date() == other.date()


def _group_by_pass(group: Sequence[Product], report: IntakeReport, *, only_date: bool) -> list[list[Product]]:
    """Each product, the best first, joins the first pass that it belongs to, or starts one."""
    if len(group) == 1:
        return [list(group)]
    ranked = sorted(group, key=Product.rank, reverse=True)
    footprints = FootprintIndex([product.grid for product in ranked])
    passes: list[dict[int, Product]] = []  # each has its best product first
    for at, product in enumerate(ranked):
        twins = footprints.find_coincident(at, _SAME_FOOTPRINT)
        for members in passes[-_MAX_PASSES_TRIED:]:
            best = next(iter(members.values()))
            coincident = [members[twin] for twin in twins if twin in members]
            relation = _relate_to_pass(product, best, coincident, only_date=only_date)
            if relation is _Relation.GRANULE:
                members[at] = product
                break
            if relation in _IGNORE_REASONS:
                report.ignore(product.addresses(), _IGNORE_REASONS[relation])
                break
        else:
            passes.append({at: product})
    groups = [list(members.values()) for members in passes]
    _note_unknown_order([group[0] for group in groups], report)
    return groups


def _relate_to_pass(product: Product, best: Product, twins: Sequence[Product], *, only_date: bool) -> _Relation:
    """`best` is the pass's best product, and `twins` are its products with this one's footprint.

    `only_date` says that nothing of another time was given, so that the user probably means these to be compared.
    """
    apart = abs(_time(product) - _time(best))
    timed = dates.has_time_of_day(_time(product)) and dates.has_time_of_day(_time(best))
    close = timed and apart <= (_ONE_STRIP if product.grid.is_georeferenced else timedelta())
    certain = bool(product.overpass) or (close and not only_date)
    if product.is_secondary and not best.is_secondary:
        return _Relation.VARIANT
    same_depth = product.has_high_bit_depth == best.has_high_bit_depth
    if not (same_depth and mosaics.shared_bands(best.acquisition, product.acquisition)):
        is_lesser = certain or product.is_secondary or (bool(twins) and not only_date)
        return _Relation.VARIANT if is_lesser else _Relation.OTHER_PASS
    marked = any(_are_named_as_copies(product, twin) for twin in twins)
    acquisitions = [twin.acquisition for twin in twins] if product.grid.is_georeferenced else [best.acquisition]
    return _relate_by_pixels(product.acquisition, acquisitions, one_pass=certain or marked, may_be_equal=not only_date)


def _are_named_as_copies(product: Product, other: Product) -> bool:
    """By a word such as "copy", by their versions, or as one name in two formats."""
    if product.is_named_as_copy or other.is_named_as_copy or product.version != other.version:
        return True
    paths = product.file.path, other.file.path
    return paths[0] != paths[1] and paths[0].with_suffix("") == paths[1].with_suffix("")


def _relate_by_pixels(
    acquisition: Acquisition, twins: Sequence[Acquisition], *, one_pass: bool, may_be_equal: bool
) -> _Relation:
    """Compare with `twins` of the same time and bands. `one_pass` is whether their names say that they are one pass."""
    if not twins:
        return _Relation.GRANULE
    found = mosaics.compare_pixels(acquisition, twins)
    if acquisition.granules[0].grid.is_georeferenced and found.new_share > 1 - _SAME_FOOTPRINT:
        return _Relation.GRANULE
    if one_pass or (found.same_values and may_be_equal):
        is_larger = acquisition.granules[0].grid.is_georeferenced and found.new_share > _MIN_NEW_SHARE
        return _Relation.GRANULE if is_larger else _Relation.COPY
    return _Relation.OTHER_PASS


def _note_unknown_order(passes: Sequence[Product], report: IntakeReport) -> None:
    if len(passes) > 1 and len({one.when for one in passes}) < len(passes):
        report.remarks.append(
            f"{join_names([one.acquisition.name for one in passes])} have one date and differ, so they are separate "
            "looks, in the order given."
        )


def add_to_acquisitions(
    known: Sequence[Acquisition], products: Sequence[Product], report: IntakeReport
) -> tuple[list[Acquisition], list[Acquisition]]:
    """Give known acquisitions their late granules. Returns them, and the new acquisitions."""
    acquisitions = list(known)
    by_day: dict[object, list[int]] = defaultdict(list)
    for at, acquisition in enumerate(acquisitions):
        if acquisition.when and acquisition.date_source != "TIFF tag":
            by_day[acquisition.when.date()].append(at)
    known_keys = {key for one in known for granule in one.granules for key in _identity_keys(granule, one.when)}
    new = set()
    for product in sorted(products, key=Product.rank, reverse=True):
        if not known_keys.isdisjoint(_identity_keys(product.granule, product.acquisition.when)):
            continue
        for at in by_day[product.when.date()] if product.when else ():
            relation = _relate_to_acquisition(product, acquisitions[at])
            if relation is _Relation.GRANULE:
                acquisitions[at] = _add_granule(acquisitions[at], product.acquisition)
                break
            if relation in _IGNORE_REASONS:
                report.ignore(product.addresses(), _IGNORE_REASONS[relation])
                break
        else:
            new.add(product)
    return acquisitions, group_into_acquisitions([one for one in products if one in new], report, must_differ=False)


def _identity_keys(granule: Granule, when: datetime | None) -> list[Hashable]:
    """Keys that recognise a granule: its files or, if those have moved, its name, time and place."""
    band = granule.bands[0]
    keys: list[Hashable] = [(one.address, one.index) for one in granule.bands]
    return [*keys, (band.address.path.name, band.index, when, granule.grid.coefficients)] if when else keys


def _relate_to_acquisition(product: Product, acquisition: Acquisition) -> _Relation:
    assert product.when
    assert acquisition.when
    same_mission = _mission(product.acquisition) == _mission(acquisition)
    if not (same_mission and _are_simultaneous(product.when, acquisition.when, product.overpass)):
        return _Relation.OTHER_PASS
    certain = bool(product.overpass) or (dates.has_time_of_day(acquisition.when) and product.when == acquisition.when)
    twins = [granule for granule in acquisition.granules if mutual_share(granule.grid, product.grid) >= _SAME_FOOTPRINT]
    shared_bands = mosaics.shared_bands(acquisition, product.acquisition)
    lacks_bands = len(shared_bands) < len(acquisition.band_names)
    if not shared_bands or (lacks_bands and product.is_secondary):
        return _Relation.VARIANT if certain or product.is_secondary else _Relation.OTHER_PASS
    others = [replace(acquisition, granules=(granule,)) for granule in twins]
    one_pass = certain or product.is_named_as_copy
    return _relate_by_pixels(product.acquisition, others, one_pass=one_pass, may_be_equal=True)


def _add_granule(acquisition: Acquisition, late: Acquisition) -> Acquisition:
    """The acquisition keeps its id, and so its labels. The new ground may make its shift measurable."""
    whole = mosaics.make_mosaic([acquisition, late])
    if acquisition.shift.status == "unmeasurable":
        return replace(whole, shift=Shift(nudge_px=acquisition.shift.nudge_px))
    return whole
