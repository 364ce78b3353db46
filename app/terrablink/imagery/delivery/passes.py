"""One pass is one date: its granules become a mosaic, also when they come late, and its copies are left out."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import closing
from datetime import datetime, timedelta
from enum import Enum, auto

import numpy as np
from msgspec.structs import replace
from rasterio.io import DatasetReader
from rasterio.windows import Window

from terrablink.imagery import band_roles, dates
from terrablink.imagery.acquisitions import Acquisition, Granule
from terrablink.imagery.delivery import band_files
from terrablink.imagery.delivery.products import Product, Reason, Record, listed
from terrablink.imagery.footprints import Footprints, mutual_share
from terrablink.imagery.raster.datasets import Datasets
from terrablink.imagery.raster.scene_sample import probes
from terrablink.imagery.raster.warp import white_pixels
from terrablink.imagery.shift import Shift
from terrablink.imagery.sources.interface import ONE_PASS

_MIN_SHARED_ROLES = 3


def shared_bands(acquisition: Acquisition, other: Acquisition) -> tuple[str, ...]:
    """The bands that a mosaic of the two would have. There are none if they are not products of one kind."""
    if set(acquisition.band_names) == set(other.band_names):
        return acquisition.band_names
    shared = tuple(name for name in acquisition.band_names if name in other.band_names and name in band_roles.ROLES)
    return shared if sum(map(band_roles.sees_ground, shared)) >= _MIN_SHARED_ROLES else ()


def joined(acquisitions: Sequence[Acquisition]) -> Acquisition:
    """Under the first one's name and time, with the bands that all have."""
    first = acquisitions[0]
    if len(acquisitions) == 1:
        return first
    everywhere = set.intersection(*(set(acquisition.band_names) for acquisition in acquisitions))
    names = [name for name in first.band_names if name in everywhere]
    granules = [_with_bands(granule, names) for acquisition in acquisitions for granule in acquisition.granules]
    with closing(Datasets()) as datasets:
        return replace(first, granules=tuple(_with_collar(granule, datasets) for granule in granules))


def _with_bands(granule: Granule, names: Sequence[str]) -> Granule:
    by_name = {band.name: band for band in granule.bands}
    return replace(granule, bands=tuple(by_name[name] for name in names))


def _with_collar(granule: Granule, datasets: Datasets) -> Granule:
    """A scanned or rotated sheet often has a white margin that is not declared, and that lies over its neighbour."""
    first = granule.bands[0]
    if first.fill is not None or first.white_collar or first.palette_channel is not None or granule.alpha_index:
        return granule
    with datasets.open(first.address) as dataset:
        indexes = [band.index for band in granule.bands if band.address == first.address]
        has_collar = dataset.dtypes[0] in ("uint8", "uint16") and _has_a_white_edge(dataset, indexes)
    return replace(granule, bands=tuple(replace(band, white_collar=has_collar) for band in granule.bands))


def _has_a_white_edge(dataset: DatasetReader, indexes: list[int]) -> bool:
    """Whether some stretch of the outermost pixels is all white."""
    edges = []
    for probe in probes(dataset):
        if probe.row_off in (0, dataset.height - probe.height):
            edges.append(Window(probe.col_off, probe.row_off and dataset.height - 1, probe.width, 1))
        if probe.col_off in (0, dataset.width - probe.width):
            edges.append(Window(probe.col_off and dataset.width - 1, probe.row_off, 1, probe.height))
    return any(np.all(white_pixels(dataset, dataset.read(indexes, window=edge))) for edge in edges)


MAX_SHARED = 0.6
"""Tiles share less of their ground than this."""

_ONE_STRIP = timedelta(seconds=20)  # the scenes of a strip are closer in time, and repeated looks from orbit further
_MAX_LOOKS_TRIED = 4  # a day of a time-lapse has hundreds, and each try reads pixels
_MIN_NEW_SHARE = 1e-3
_MISSION = re.compile(r"[^\W\d_]+(?:[-_ ]?\d)?")


class Relation(Enum):
    """Of a product to a date."""

    GRANULE = auto()
    COPY = auto()
    VARIANT = auto()
    OTHER_LOOK = auto()


REASONS = {Relation.COPY: Reason.COPY, Relation.VARIANT: Reason.VARIANT}


def mission(acquisition: Acquisition) -> str:
    """The same for "Sentinel-2 L1C" and "sentinel-2b"."""
    found = _MISSION.search(acquisition.sensor.lower())
    return re.sub(r"[-_ ]", "", found[0]) if found else ""


def at_one_time(when: datetime, other: datetime, overpass: timedelta | None) -> bool:
    if dates.has_clock(when) and dates.has_clock(other):
        return abs(when - other) <= (overpass or ONE_PASS)
    return when.date() == other.date()


def acquisitions_of(products: Sequence[Product], record: Record, *, must_differ: bool) -> list[Acquisition]:
    """An acquisition for each date, in the order given.

    With `must_differ` the products are all that there is to compare, so that they are made one date only on evidence.
    """
    dated = [product for product in products if product.when]
    moments = _moments(dated)
    lone = must_differ and len(moments) == 1 and len(dated) == len(products)
    groups = [group for moment in moments for group in _dates_of(moment, record, lone=lone)]
    groups += band_files.groups_of(
        [product for product in products if not product.when], record, must_differ=must_differ
    )
    place = {product: at for at, product in enumerate(products)}
    in_order = sorted((sorted(group, key=place.__getitem__) for group in groups), key=lambda group: place[group[0]])
    return [joined([product.acquisition for product in group]) for group in in_order]


def _moments(products: Sequence[Product]) -> list[list[Product]]:
    """Those of one mission that may be of one pass by their times."""
    by_mission = defaultdict(list)
    known = {_time(one).date(): name for one in products if (name := mission(one.acquisition))}
    for product in sorted(products, key=_time):
        # A picture or an index that someone made of a product names no sensor.
        made_of = known.get(_time(product).date(), "") if product.secondary else ""
        by_mission[mission(product.acquisition) or made_of].append(product)
    return [moment for in_order in by_mission.values() for moment in _parted_by_time(in_order)]


def _parted_by_time(in_order: Sequence[Product]) -> list[list[Product]]:
    """One with no time of day goes with the first of its day."""
    moments: list[list[Product]] = []
    for product in (one for one in in_order if dates.has_clock(_time(one))):
        if not (moments and at_one_time(_time(moments[-1][0]), _time(product), product.overpass)):
            moments.append([])
        moments[-1].append(product)
    first_of_day = {_time(moment[0]).date(): moment for moment in reversed(moments)}
    for product in (one for one in in_order if not dates.has_clock(_time(one))):
        if (day := _time(product).date()) not in first_of_day:
            first_of_day[day] = []
            moments.append(first_of_day[day])
        first_of_day[day].append(product)
    return moments


def _time(product: Product) -> datetime:
    assert product.when
    return product.when


def _dates_of(moment: Sequence[Product], record: Record, *, lone: bool) -> list[list[Product]]:
    """Each product, the best first, joins the first date that it is not another look than."""
    if len(moment) == 1:
        return [list(moment)]
    ranked = sorted(moment, key=Product.merit, reverse=True)
    footprints = Footprints([product.grid for product in ranked])
    looks: list[dict[int, Product]] = []  # each has its best product first
    for at, product in enumerate(ranked):
        twins = footprints.twins(at, MAX_SHARED)
        for look in looks[-_MAX_LOOKS_TRIED:]:
            head = next(iter(look.values()))
            relation = _relation(product, head, [look[twin] for twin in twins if twin in look], lone=lone)
            if relation is Relation.GRANULE:
                look[at] = product
                break
            if relation in REASONS:
                record.leave_out(product.addresses(), REASONS[relation])
                break
        else:
            looks.append({at: product})
    groups = [list(look.values()) for look in looks]
    _remark_on_order([group[0] for group in groups], record)
    return groups


def _relation(product: Product, head: Product, twins: Sequence[Product], *, lone: bool) -> Relation:
    """`head` is the best product of the date, and `twins` are those of it that have this one's footprint."""
    apart = abs(_time(product) - _time(head))
    timed = dates.has_clock(_time(product)) and dates.has_clock(_time(head))
    close = timed and apart <= (_ONE_STRIP if product.grid.placed else timedelta())
    certain = bool(product.overpass) or (close and not lone)
    if product.secondary and not head.secondary:
        return Relation.VARIANT
    if product.deep != head.deep or not shared_bands(head.acquisition, product.acquisition):
        is_lesser = certain or product.secondary or (bool(twins) and not lone)
        return Relation.VARIANT if is_lesser else Relation.OTHER_LOOK
    marked = any(_marked_as_copies(product, twin) for twin in twins)
    acquisitions = [twin.acquisition for twin in twins] if product.grid.placed else [head.acquisition]
    return relation_by_pixels(product.acquisition, acquisitions, one_pass=certain or marked, may_be_equal=not lone)


def _marked_as_copies(product: Product, other: Product) -> bool:
    """By a word such as "copy", by their versions, or as one name in two formats."""
    if product.marked_as_copy or other.marked_as_copy or product.version != other.version:
        return True
    paths = product.file.path, other.file.path
    return paths[0] != paths[1] and paths[0].with_suffix("") == paths[1].with_suffix("")


def relation_by_pixels(
    acquisition: Acquisition, twins: Sequence[Acquisition], *, one_pass: bool, may_be_equal: bool
) -> Relation:
    """Of an acquisition to those of its time and bands. `one_pass` is whether their names say that they are one."""
    if not twins:
        return Relation.GRANULE
    found = band_files.compare(acquisition, twins)
    if acquisition.granules[0].grid.placed and found.new_share > 1 - MAX_SHARED:
        return Relation.GRANULE
    if one_pass or (found.same_values and may_be_equal):
        is_larger = acquisition.granules[0].grid.placed and found.new_share > _MIN_NEW_SHARE
        return Relation.GRANULE if is_larger else Relation.COPY
    return Relation.OTHER_LOOK


def _remark_on_order(looks: Sequence[Product], record: Record) -> None:
    if len(looks) > 1 and len({look.when for look in looks}) < len(looks):
        record.remarks.append(
            f"{listed([look.acquisition.name for look in looks])} have one date and differ, so they are separate "
            "looks, in the order given."
        )


def sorted_into(
    known: Sequence[Acquisition], products: Sequence[Product], record: Record
) -> tuple[list[Acquisition], list[Acquisition]]:
    """The known acquisitions, of which some may have gained granules, and the new ones."""
    acquisitions = list(known)
    by_day: dict[object, list[int]] = defaultdict(list)
    for at, acquisition in enumerate(acquisitions):
        if acquisition.when and acquisition.date_source != "TIFF tag":
            by_day[acquisition.when.date()].append(at)
    held = {
        mark for acquisition in known for granule in acquisition.granules for mark in _marks(granule, acquisition.when)
    }
    new = []
    for product in sorted(products, key=Product.merit, reverse=True):
        if not held.isdisjoint(_marks(product.granule, product.acquisition.when)):
            continue
        relations = (
            (at, _relation_to_date(product, acquisitions[at])) for at in by_day[product.when and product.when.date()]
        )
        at, relation = next(((at, one) for at, one in relations if one is not Relation.OTHER_LOOK), (0, None))
        if relation is None:
            new.append(product)
        elif relation is Relation.GRANULE:
            acquisitions[at] = _with_granule(acquisitions[at], product.acquisition)
        else:
            record.leave_out(product.addresses(), REASONS[relation])
    fresh = set(new)
    return acquisitions, acquisitions_of([one for one in products if one in fresh], record, must_differ=False)


def _marks(granule: Granule, when: datetime | None) -> list[Hashable]:
    """By these a granule is known again: by its file, or, after that was moved, by its name, time and place."""
    band = granule.bands[0]
    marks: list[Hashable] = [(one.address, one.index) for one in granule.bands]
    return [*marks, (band.address.path.name, band.index, when, granule.grid.coefficients)] if when else marks


def _relation_to_date(product: Product, acquisition: Acquisition) -> Relation:
    assert product.when
    assert acquisition.when
    same_mission = mission(product.acquisition) == mission(acquisition)
    if not (same_mission and at_one_time(product.when, acquisition.when, product.overpass)):
        return Relation.OTHER_LOOK
    certain = bool(product.overpass) or (dates.has_clock(acquisition.when) and product.when == acquisition.when)
    twins = [granule for granule in acquisition.granules if mutual_share(granule.grid, product.grid) >= MAX_SHARED]
    lacks_bands = len(shared_bands(acquisition, product.acquisition)) < len(acquisition.band_names)
    if not shared_bands(acquisition, product.acquisition) or (lacks_bands and product.secondary):
        return Relation.VARIANT if certain or product.secondary else Relation.OTHER_LOOK
    others = [replace(acquisition, granules=(granule,)) for granule in twins]
    one_pass = certain or product.marked_as_copy
    return relation_by_pixels(product.acquisition, others, one_pass=one_pass, may_be_equal=True)


def _with_granule(acquisition: Acquisition, late: Acquisition) -> Acquisition:
    """It keeps its id, so that its labels stay. The new ground may let its shift be measured."""
    whole = joined([acquisition, late])
    return (
        replace(whole, shift=Shift(nudge_px=acquisition.shift.nudge_px))
        if acquisition.shift.status == "unmeasurable"
        else whole
    )
