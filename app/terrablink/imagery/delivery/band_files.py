"""Uniting the files that are the bands of one product, by their names, times and footprints."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery import band_roles, dates
from terrablink.imagery.acquisitions import Acquisition, Band, natural_key
from terrablink.imagery.delivery.ancillary import is_map
from terrablink.imagery.delivery.products import Product, Reason, Record
from terrablink.imagery.footprints import Footprints, mutual_share, share_within
from terrablink.imagery.masks import NODATA
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.shift import Shift
from terrablink.imagery.sources import file_names
from terrablink.imagery.sources.cubes import best_masks

_VIEW_PX = 256
_MAX_DIFFERENCE = 0.05  # standard deviations; rounding to 8 bits stays below it, and a sensor's noise does not


class Likeness(NamedTuple):
    new_share: float
    """Of the acquisition's values, the share that lie where none of the others has any."""
    same_values: bool
    """Whether one of the others has the same values, but for gain and offset."""


def compare(acquisition: Acquisition, others: Sequence[Acquisition]) -> Likeness:
    grid = acquisition.granules[0].grid
    grid = grid.coarser(max(1, max(grid.box.shape) // _VIEW_PX))
    name = next(filter(band_roles.sees_ground, acquisition.band_names), acquisition.band_names[0])
    with Stack(grid, use_quality=False) as stack:

        def view(one: Acquisition) -> tuple[Array, Array]:
            band = one.band_names.index(name) if name in one.band_names else 0
            pixels = stack.read(msgspec.structs.replace(one, shift=Shift()), grid.box, [band])
            return pixels.values[0], pixels.state != NODATA

        own, present = view(acquisition)
        views = [view(other) for other in others]
    new = present & ~np.any([seen for _, seen in views], axis=0)
    same = any(_same(own[present & seen], values[present & seen]) for values, seen in views)
    return Likeness(float(new.sum() / max(present.sum(), 1)), same)


def _same(values: Array, others: Array) -> bool:
    if not values.size or not (values.std() and others.std()):
        return False
    difference = (values - values.mean()) / values.std() - (others - others.mean()) / others.std()
    return bool(abs(difference).max() < _MAX_DIFFERENCE)


_MAX_SHARED = 0.5  # by tiles of one date
_ABUTTING = 0.2  # files that share less cannot be dates of one place, so they are tiles even if no other date is there
_MIN_TILES_ALONE = 3  # two files that do not overlap are more likely a mistake
_KIND_WORDS = (
    file_names.RENDERED | file_names.PANCHROMATIC | file_names.DERIVED | file_names.COPY | {"ms", "mul", "analytic"}
)


def groups_of(products: Sequence[Product], record: Record, *, must_differ: bool) -> list[list[Product]]:
    """The tiles of each date."""
    products = _without_lesser(products, record, must_differ=must_differ)
    may_be_one = len(products) >= _MIN_TILES_ALONE or not must_differ
    if len(products) < 2 or (may_be_one and _are_tiles(products, _ABUTTING)):
        return [list(products)] if products else []
    return _split(products)


def _without_lesser(products: Sequence[Product], record: Record, *, must_differ: bool) -> list[Product]:
    """Of `before.tif`, `before_rgb.tif` and `before.png`, only the best."""
    namesakes = defaultdict(list)
    for product in products:
        namesakes[product.file.path.parent, _plain_name(product)].append(product)
    if must_differ and len(namesakes) < 2:
        return list(products)
    lesser = set()
    for group in namesakes.values():
        best = max(group, key=Product.merit)
        lesser |= {one for one in group if one.file.path != best.file.path and _is_lesser(one, best)}
    for product in filter(lesser.__contains__, products):
        record.leave_out(product.addresses(), Reason.VARIANT)
    return [product for product in products if product not in lesser]


def _plain_name(product: Product) -> str:
    """Without the words that tell its kind. Bands that have no other name than their folder's have none."""
    name = product.acquisition.name if product.bundled else product.file.stem
    if product.bundled and name == product.file.folder.name:
        return ""
    return file_names.without(re.sub(r"\(\d+\)$", "", name), _KIND_WORDS)


def _is_lesser(product: Product, best: Product) -> bool:
    marked = product.secondary or product.marked_as_copy or product.file.stem == best.file.stem
    return marked and share_within(best.grid, product.grid) > _MAX_SHARED


def _are_tiles(products: Sequence[Product], most_shared: float) -> bool:
    if len(products) == 1:
        return True
    kinds = {(product.acquisition.band_names, product.acquisition.sensor) for product in products}
    if len(kinds) > 1 or not all(product.grid.placed for product in products):
        return False
    # Dates of one place show at once, which spares a long series the index.
    if any(share_within(one.grid, other.grid) > most_shared for one, other in pairwise(products[:_MIN_TILES_ALONE])):
        return False
    footprints = Footprints([product.grid for product in products])
    return not any(footprints.overlapping(at, most_shared) for at in range(len(products)))


def _split(products: Sequence[Product]) -> list[list[Product]]:
    """By the word of the path that leaves the fewest dates, none of which overlaps itself."""
    splits = _splits_by_word(products)
    for groups in sorted(splits, key=len):
        if len(groups) < len(products) and all(_are_tiles(group, _MAX_SHARED) for group in groups):
            return groups
    if not splits:
        return [[product] for product in products]
    return [date for group in splits[0] for date in ([group] if _are_tiles(group, _MAX_SHARED) else _split(group))]


def _splits_by_word(products: Sequence[Product]) -> list[list[list[Product]]]:
    """The ways to part them by their folder, by a folder above it, or by a word at one place in their names."""
    depth = max(len(product.file.path.parts) for product in products)
    keys = [
        [*(product.file.path.parent.parts + ("",) * depth)[:depth], *re.findall(r"[^\W_]+", product.file.stem)]
        for product in products
    ]
    splits = []
    for place in range(max(map(len, keys))):
        groups = defaultdict(list)
        for product, key in zip(products, keys, strict=True):
            groups[tuple(key[place : place + 1])].append(product)
        if len(groups) > 1:
            splits.append(list(groups.values()))
    return splits


_ONE_FOOTPRINT = 0.8  # coarse bands of a small clip end a little apart from fine ones
_MIN_SHARED_VALUES = 0.6  # with less, files of one extent are the halves of a split product
_MIN_ROUGHNESS = 0.02  # the bend between neighbouring pixels, over the image's spread; an angle has almost none
_SERIAL_NUMBER = re.compile(r"\d{6,}")
_ORDER = {name: at for at, name in enumerate((*band_roles.ROLES, *band_roles.POLARISATIONS))}


class _Key(NamedTuple):
    """What the bands of one product share."""

    folder: PurePath
    name: str


def by_name(products: Sequence[Product], record: Record) -> list[Product]:
    """Single bands of one provider's scene, or whose names differ only in a word such as B04, red or VV."""
    options = {product: list(_readings(product)) for product in products}
    labels = defaultdict(set)
    for key, label in (reading for readings in options.values() for reading in readings):
        labels[key].add(label)
    groups: dict[_Key | Product, list[Product]] = defaultdict(list)
    for product, readings in options.items():
        if readings:
            # In red_river_B04.tif the band is the word in which the neighbours differ.
            key, label = max(readings, key=lambda reading: len(labels[reading[0]]))
            groups[key].append(replace(product, label=label))
        else:
            groups[product].append(product)
    bundles = (_bundle(key, group, record) if isinstance(key, _Key) else group for key, group in groups.items())
    return [product for bundle in bundles for product in bundle]


def _readings(product: Product) -> Iterator[tuple[_Key, str]]:
    """Each way to read its path as the name of a product and that of a band."""
    file, folder = product.file, product.file.path.parent
    if not product.single:
        return
    if product.scene and product.claimed_bands:
        yield _Key(*product.scene), product.acquisition.band_names[0]
        return
    for label, rest in file_names.band_words(file.stem):
        yield _Key(folder, rest or folder.name), label
    for label, rest in file_names.band_words(folder.name) if product.when or not file.named else ():
        if not rest:
            yield _Key(folder.parent, file.stem), label


def _bundle(key: _Key, group: list[Product], record: Record) -> list[Product]:
    first = group[0]
    if len({one.label for one in group}) < 2:
        return [one if _keeps_its_label(one) else replace(one, label="") for one in group]
    by_footprint = first.grid.placed and not first.claimed_bands
    if by_footprint and any(mutual_share(first.grid, one.grid) < _ONE_FOOTPRINT for one in group):
        return [replace(one, label="") for one in group]  # map sheets B1, B2 and so on
    finest: dict[str, Product] = {}
    for one in sorted(group, key=lambda one: -one.grid.width):
        if finest.setdefault(one.label, one) is not one:
            record.leave_out([one.file.address], Reason.VARIANT)
    return [_united(list(finest.values()), key.name)]


def _keeps_its_label(product: Product) -> bool:
    """A word that all files of the day have is the name of a place, as in green_bay_XS1.tif."""
    is_telling = product.label in band_roles.POLARISATIONS or product.claimed_bands
    return is_telling or not product.hints.isdisjoint(file_names.split_words(product.label))


def _bands(product: Product) -> list[Band]:
    if not product.label:
        return list(product.granule.bands)
    if product.single:
        return [msgspec.structs.replace(product.granule.bands[0], name=product.label)]
    return [msgspec.structs.replace(band, name=f"{product.label} {band.name}") for band in product.granule.bands]


def _united(members: Sequence[Product], name: str) -> Product:
    """On the grid of its finest band that sees the ground."""
    first = max(members, key=lambda one: one.when is not None)
    bands = [band for member in members for band in _bands(member)]
    in_order_of_roles = bool(first.claim) or all(band.name in band_roles.POLARISATIONS for band in bands)
    bands.sort(key=lambda band: (_ORDER.get(band.name, 0) if in_order_of_roles else 0, natural_key(band.name)))
    finest = max(
        members, key=lambda one: (any(band_roles.sees_ground(band.name) for band in _bands(one)), one.grid.width)
    )
    granule = msgspec.structs.replace(finest.granule, bands=tuple(bands), alpha_index=None)
    granule = granule.with_masks(best_masks([mask for member in members for mask in member.granule.masks]))
    return replace(first, label="", bundled=True).with_acquisition(name=name, granules=(granule,))


def by_time(products: Sequence[Product]) -> list[Product]:
    """Files of one time and footprint whose bands complement each other, however they are named."""
    groups = list(_of_one_time_and_footprint(products))
    labels = [_labels_by_difference(group) for group in groups]
    patterns = Counter(frozenset(found.values()) for found in labels)
    united: dict[Product, Product] = {}
    for group, found in zip(groups, labels, strict=True):
        members = _members(group, list(found), recurring=patterns[frozenset(found.values())] > 1)
        if len(ranges := _spectral_ranges(group)) > max(len(members), 1):
            members, found = list(ranges), ranges
        if len(members) > 1:
            labelled = [replace(one, label=found.get(one, one.label)) for one in members]
            united |= dict.fromkeys(members, _united(labelled, _shared_name(members)))
    return [_with_roles(product) for product in dict.fromkeys(united.get(one, one) for one in products)]


def _members(group: Sequence[Product], unknown: Sequence[Product], *, recurring: bool) -> list[Product]:
    """The files of one time and footprint that make one product.

    The `unknown` single bands could be two looks of one day. They are taken for bands beside known bands, where the
    names give the time to the second, or where their words are `recurring` on another date.
    """
    known = _complementary(group)
    if len(known) == 1 and not known[0].of_single_bands:
        known = []
    when = group[0].when
    may_be_bands = known or recurring or (when and dates.has_clock(when))
    if not (unknown and may_be_bands and all(one.of_single_bands for one in known)):
        return known
    textured = [one for one in unknown if _has_texture(one)]
    dtypes = Counter(one.file.header.dtype for one in known or textured)
    stored_alike = [one for one in textured if one.file.header.dtype == dtypes.most_common(1)[0][0]]
    candidates = [*known, *stored_alike]
    return [one for one in candidates if one in known or _shares_values(one, candidates[0])]


def _spectral_ranges(group: Sequence[Product]) -> dict[Product, str]:
    """Stacks whose bands have no names, and whose own names say which part of the spectrum they hold."""
    stacks = [one for one in group if not (one.of_single_bands or _vocabulary(one) or one.granule.alpha_index)]
    by_range = {word: one for one in stacks for word in sorted(one.hints & file_names.SPECTRAL_RANGES)[:1]}
    return {one: word.upper() for word, one in by_range.items()}


def _of_one_time_and_footprint(products: Sequence[Product]) -> Iterator[list[Product]]:
    by_moment = defaultdict(list)
    for product in products:
        if product.when and product.file.header.granule:
            by_moment[product.when, product.acquisition.sensor].append(product)
    for together in by_moment.values():
        if len(together) > 1:
            groups = Footprints([product.grid for product in together]).groups(_ONE_FOOTPRINT)
            yield from ([together[at] for at in group] for group in groups if len(group) > 1)


def _vocabulary(product: Product) -> str:
    """Names of one vocabulary can be told to differ. It is empty for bands that have only their places in a file."""
    names = [band.name for band in _bands(product) if not band.name.startswith("quality")]
    if all(name in band_roles.POLARISATIONS for name in names):
        return "polarisations"
    if all(band_roles.roles_from_names([name])[0] for name in names):
        return "roles"
    return "codes" if all(file_names.band_words(name) and " " not in name for name in names) else ""


def _complementary(group: Sequence[Product]) -> list[Product]:
    """The best of those whose bands are named, and the others that add bands to it."""
    named = [
        one for one in group if _vocabulary(one) and not (one.granule.alpha_index or one.panchromatic or one.derived)
    ]
    members: list[Product] = []
    taken: set[str] = set()
    for one in sorted(named, key=Product.merit, reverse=True):
        names = {band_roles.roles_from_names([band.name])[0] or band.name.upper() for band in _bands(one)} - {"quality"}
        alike = not members or (_vocabulary(one), one.deep) == (_vocabulary(members[0]), members[0].deep)
        if alike and taken.isdisjoint(names) and not (one.claim and one.rendered):
            members.append(one)
            taken |= names
    return members


def _labels_by_difference(group: Sequence[Product]) -> dict[Product, str]:
    """The single bands that no known word names, each with the words that tell it from the others."""
    singles = [one for one in group if one.of_single_bands]
    if len(singles) < 2:
        return {}
    shared = set.intersection(*(set(file_names.split_words(one.file.stem)) for one in singles))
    unknown = [one for one in singles if one.single and not (_vocabulary(one) or one.secondary or one.marked_as_copy)]
    labels = {one: label for one in unknown if not band_roles.names_quality(label := _own_words(one, shared))}
    if all(map(file_names.tells_the_time, labels.values())):
        return {}
    are_versions = len({file_names.version_in(one.file.stem) for one in unknown}) > 1
    are_distinct = len(set(labels.values()) - {""}) == len(labels)
    return labels if are_distinct and not are_versions else {}


def _own_words(product: Product, shared: set[str]) -> str:
    """Whole words, as XS1, although the XS is shared."""
    found = re.findall(r"[^\W_]+", product.file.stem)
    own = [
        word
        for word in found
        if not shared.issuperset(file_names.split_words(word)) and not _SERIAL_NUMBER.search(word)
    ]
    return "_".join(own) or next((word for word in reversed(found) if not _SERIAL_NUMBER.search(word)), "")


def _has_texture(product: Product) -> bool:
    """Ground has, while a map of classes or a field of angles has not."""
    if is_map(product):
        return False
    sample, middle = (np.nan_to_num(values.astype(float)) for values in (product.file.sample, product.file.middle))
    bends = abs(np.diff(middle, 2, axis=1))[middle[:, 1:-1] != 0]
    return not bends.size or bool(bends.mean() >= _MIN_ROUGHNESS * sample[sample != 0].std())


def _shares_values(product: Product, other: Product) -> bool:
    return product is other or compare(product.acquisition, [other.acquisition]).new_share < 1 - _MIN_SHARED_VALUES


def _shared_name(members: Sequence[Product]) -> str:
    """The first one's name, without the words that the others lack."""
    names = [re.split(r"(?=[-_. ])", one.acquisition.name if one.bundled else one.file.stem) for one in members]
    shared = "".join(word for word in names[0] if all(word in name for name in names))
    return shared.strip("-_. ") or members[0].file.folder.name


def _with_roles(product: Product) -> Product:
    """Only now, since a number such as B4 has a role only by the set that it is in."""
    if product.label in band_roles.POLARISATIONS:
        bands = _bands(product)
    elif product.bundled:
        found = band_roles.roles_from_initials(product.acquisition.band_names) or band_roles.roles_from_names(
            product.acquisition.band_names
        )
        names = band_roles.distinct(
            [role or name for role, name in zip(found, product.acquisition.band_names, strict=True)]
        )
        bands = [msgspec.structs.replace(band, name=name) for band, name in zip(_bands(product), names, strict=True)]
    else:
        return product
    return product.with_acquisition(granules=(msgspec.structs.replace(product.granule, bands=tuple(bands)),))
