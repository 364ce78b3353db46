"""Joining the files that are the bands of one product: first by their names, then by their times and footprints."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

import msgspec
import numpy as np

from terrablink.imagery import band_roles, dates
from terrablink.imagery.acquisitions import Band, choose_masks, natural_key
from terrablink.imagery.delivery.ancillary import is_class_raster
from terrablink.imagery.delivery.ignored_files import IgnoreReason, IntakeReport
from terrablink.imagery.delivery.mosaics import compare_pixels
from terrablink.imagery.delivery.products import Product
from terrablink.imagery.footprints import FootprintIndex, mutual_share
from terrablink.imagery.sources import file_names

_MIN_SHARED_FOOTPRINT = 0.8  # coarse bands of a small clip end a little apart from fine ones
_MIN_SHARED_PIXELS = 0.6  # with less, files of one extent are the halves of a split product
_MIN_ROUGHNESS = 0.02  # the mean second difference over the standard deviation; a field of angles has almost none
_SERIAL_NUMBER = re.compile(r"\d{6,}")
_BAND_ORDER = {name: at for at, name in enumerate((*band_roles.ROLES, *band_roles.POLARISATIONS))}


class _ProductKey(NamedTuple):
    """The folder and name that the band files of one product share."""

    folder: PurePath
    name: str


def join_by_name(products: Sequence[Product], report: IntakeReport) -> list[Product]:
    """Join single bands of one provider's scene, or whose names differ only in a word such as B04, red or VV."""
    readings_of = {product: list(_parse_band_labels(product)) for product in products}
    labels_by_key = defaultdict(set)
    for readings in readings_of.values():
        for key, label in readings:
            labels_by_key[key].add(label)

    groups: dict[_ProductKey | Product, list[Product]] = defaultdict(list)
    for product, readings in readings_of.items():
        if readings:
            # In red_river_B04.tif the band is the word in which the neighbours differ.
            key, label = max(readings, key=lambda reading: len(labels_by_key[reading[0]]))
            groups[key].append(replace(product, band_label=label))
        else:
            groups[product].append(product)

    joined = []
    for group_key, group in groups.items():
        joined += _join_group(group_key, group, report) if isinstance(group_key, _ProductKey) else group
    return joined


def _parse_band_labels(product: Product) -> Iterator[tuple[_ProductKey, str]]:
    """Each way to read a product's path as the name of a product and the label of a band."""
    file = product.file
    folder = file.path.parent
    if not product.is_single_band:
        return
    if product.scene and product.has_claimed_bands:
        yield _ProductKey(*product.scene), product.acquisition.band_names[0]
        return
    for label, rest in file_names.find_band_words(file.stem):
        yield _ProductKey(folder, rest or folder.name), label
    if product.when or not file.given_by_name:
        for label, rest in file_names.find_band_words(folder.name):
            if not rest:  # a folder for each band, as in red/20220305.tif
                yield _ProductKey(folder.parent, file.stem), label


def _join_group(key: _ProductKey, group: list[Product], report: IntakeReport) -> list[Product]:
    """Join files of one key, keeping the finest of each band. They stay apart if they are not bands after all."""
    first = group[0]
    if len({one.band_label for one in group}) < 2:
        return [one if _keeps_its_label(one) else replace(one, band_label="") for one in group]
    by_footprint = first.grid.is_georeferenced and not first.has_claimed_bands
    if by_footprint and any(mutual_share(first.grid, one.grid) < _MIN_SHARED_FOOTPRINT for one in group):
        return [replace(one, band_label="") for one in group]  # map sheets B1, B2 and so on
    finest: dict[str, Product] = {}
    for one in sorted(group, key=lambda one: -one.grid.width):
        if finest.setdefault(one.band_label, one) is not one:
            report.ignore([one.file.address], IgnoreReason.VARIANT)
    return [_join_bands(list(finest.values()), key.name)]


def _keeps_its_label(product: Product) -> bool:
    """Whether a lone label names a band. A word that all files of the day have is a place, as in green_bay_XS1.tif."""
    is_certain = product.band_label in band_roles.POLARISATIONS or product.has_claimed_bands
    return is_certain or not product.distinctive_words.isdisjoint(file_names.split_words(product.band_label))


def _join_bands(members: Sequence[Product], name: str) -> Product:
    """One product of the members' bands, on the grid of the finest that sees the ground."""
    first = max(members, key=lambda one: one.when is not None)
    bands = [band for member in members for band in _labelled_bands(member)]
    in_order_of_roles = bool(first.claim) or all(band.name in band_roles.POLARISATIONS for band in bands)
    bands.sort(key=lambda band: (_BAND_ORDER.get(band.name, 0) if in_order_of_roles else 0, natural_key(band.name)))
    of_ground = [one for one in members if any(band_roles.sees_ground(band.name) for band in _labelled_bands(one))]
    finest = max(of_ground or members, key=lambda one: one.grid.width)
    granule = msgspec.structs.replace(finest.granule, bands=tuple(bands), alpha_index=None)
    granule = granule.with_masks(choose_masks([mask for member in members for mask in member.granule.masks]))
    return replace(first, band_label="", from_band_files=True).with_acquisition(name=name, granules=(granule,))


def _labelled_bands(product: Product) -> list[Band]:
    if not product.band_label:
        return list(product.granule.bands)
    if product.is_single_band:
        return [msgspec.structs.replace(product.granule.bands[0], name=product.band_label)]
    return [msgspec.structs.replace(band, name=f"{product.band_label} {band.name}") for band in product.granule.bands]


def join_by_time(products: Sequence[Product]) -> list[Product]:
    """Join files of one time and footprint whose bands complement each other, however they are named."""
    groups = list(_group_by_time_and_footprint(products))
    labels = [_label_unknown_bands(group) for group in groups]
    label_set_counts = Counter(frozenset(found.values()) for found in labels)
    joined: dict[Product, Product] = {}
    for group, found in zip(groups, labels, strict=True):
        members = _choose_members(group, list(found), recurring=label_set_counts[frozenset(found.values())] > 1)
        if len(ranges := _label_spectral_ranges(group)) > max(len(members), 1):
            members, found = list(ranges), ranges
        if len(members) > 1:
            labelled = [replace(one, band_label=found.get(one, one.band_label)) for one in members]
            joined |= dict.fromkeys(members, _join_bands(labelled, _shared_name(members)))
    return [_assign_roles(product) for product in dict.fromkeys(joined.get(one, one) for one in products)]


def _group_by_time_and_footprint(products: Sequence[Product]) -> Iterator[list[Product]]:
    by_time = defaultdict(list)
    for product in products:
        if product.when and product.file.header.granule:
            by_time[product.when, product.acquisition.sensor].append(product)
    for together in by_time.values():
        if len(together) > 1:
            groups = FootprintIndex([product.grid for product in together]).group_coincident(_MIN_SHARED_FOOTPRINT)
            yield from ([together[at] for at in group] for group in groups if len(group) > 1)


def _label_unknown_bands(group: Sequence[Product]) -> dict[Product, str]:
    """Label each single band that no known word names by the words that tell its file from the others."""
    singles = [one for one in group if one.has_single_band_files]
    if len(singles) < 2:
        return {}
    shared = set.intersection(*(set(file_names.split_words(one.file.stem)) for one in singles))
    unknown = [
        one
        for one in singles
        if one.is_single_band and not (_naming_scheme(one) or one.is_secondary or one.is_named_as_copy)
    ]
    labels = {one: label for one in unknown if not band_roles.is_quality_name(label := _own_words(one, shared))}
    if all(map(file_names.is_time_of_day, labels.values())):
        return {}
    are_versions = len({file_names.parse_version(one.file.stem) for one in unknown}) > 1
    are_distinct = len(set(labels.values()) - {""}) == len(labels)
    return labels if are_distinct and not are_versions else {}


def _naming_scheme(product: Product) -> str:
    """How its bands are named, or "" if only by position. Only names of one scheme can be compared."""
    names = [band.name for band in _labelled_bands(product) if not band.name.startswith("quality")]
    if all(name in band_roles.POLARISATIONS for name in names):
        return "polarisations"
    if all(band_roles.role_of(name) for name in names):
        return "roles"
    return "codes" if all(file_names.find_band_words(name) and " " not in name for name in names) else ""


def _own_words(product: Product, shared: set[str]) -> str:
    """The words of its name that are not shared. XS1 is kept whole, although XS is shared."""
    found = re.findall(r"[^\W_]+", product.file.stem)
    own = [
        word
        for word in found
        if not shared.issuperset(file_names.split_words(word)) and not _SERIAL_NUMBER.search(word)
    ]
    return "_".join(own) or next((word for word in reversed(found) if not _SERIAL_NUMBER.search(word)), "")


def _choose_members(group: Sequence[Product], unknown: Sequence[Product], *, recurring: bool) -> list[Product]:
    """Choose the files of one time and footprint that make one product.

    The `unknown` single bands could be separate acquisitions of one day. They count as bands if there are known bands
    beside them, if the names give the time of day, or if their labels are `recurring` on another date.
    """
    known = _choose_complementary(group)
    if len(known) == 1 and not known[0].has_single_band_files:
        known = []
    when = group[0].when
    may_be_bands = known or recurring or (when and dates.has_time_of_day(when))
    if not (unknown and may_be_bands and all(one.has_single_band_files for one in known)):
        return known
    textured = [one for one in unknown if _has_texture(one)]
    dtypes = Counter(one.file.header.dtype for one in known or textured)
    stored_alike = [one for one in textured if one.file.header.dtype == dtypes.most_common(1)[0][0]]
    candidates = [*known, *stored_alike]
    return [one for one in candidates if one in known or _covers_same_pixels(one, candidates[0])]


def _choose_complementary(group: Sequence[Product]) -> list[Product]:
    """The best product with named bands, and the others that add bands to it."""
    named = [
        one
        for one in group
        if _naming_scheme(one) and not (one.granule.alpha_index or one.is_panchromatic or one.is_derived)
    ]
    members: list[Product] = []
    taken: set[str] = set()
    for one in sorted(named, key=Product.rank, reverse=True):
        names = {band_roles.role_of(band.name) or band.name.upper() for band in _labelled_bands(one)} - {"quality"}
        best = members[0] if members else one
        alike = _naming_scheme(one) == _naming_scheme(best) and one.has_high_bit_depth == best.has_high_bit_depth
        if alike and taken.isdisjoint(names) and not (one.claim and one.is_rendered):
            members.append(one)
            taken |= names
    return members


def _has_texture(product: Product) -> bool:
    """Whether it varies from pixel to pixel as imagery does, and a class map or a field of angles does not."""
    if is_class_raster(product):
        return False
    sample = np.nan_to_num(product.file.sample.astype(float))
    centre = np.nan_to_num(product.file.centre_sample.astype(float))
    second_differences = abs(np.diff(centre, 2, axis=1))[centre[:, 1:-1] != 0]
    return not second_differences.size or bool(second_differences.mean() >= _MIN_ROUGHNESS * sample[sample != 0].std())


def _covers_same_pixels(product: Product, other: Product) -> bool:
    if product is other:
        return True
    return compare_pixels(product.acquisition, [other.acquisition]).new_share < 1 - _MIN_SHARED_PIXELS


def _label_spectral_ranges(group: Sequence[Product]) -> dict[Product, str]:
    """Label the stacks of unnamed bands whose file names give a part of the spectrum, such as VNIR or SWIR."""
    stacks = [one for one in group if not (one.has_single_band_files or _naming_scheme(one) or one.granule.alpha_index)]
    by_range = {word: one for one in stacks for word in sorted(one.distinctive_words & file_names.SPECTRAL_RANGES)[:1]}
    return {one: word.upper() for word, one in by_range.items()}


def _shared_name(members: Sequence[Product]) -> str:
    """The first one's name, without the words that the others lack."""
    names = [re.split(r"(?=[-_. ])", one.acquisition.name if one.from_band_files else one.file.stem) for one in members]
    shared = "".join(word for word in names[0] if all(word in name for name in names))
    return shared.strip("-_. ") or members[0].file.folder.name


def _assign_roles(product: Product) -> Product:
    """Name bands by their roles. This comes last, since a number such as B4 has a role only within its set."""
    granule = msgspec.structs.replace(product.granule, bands=tuple(_labelled_bands(product)))
    if product.band_label in band_roles.POLARISATIONS:
        return product.with_acquisition(granules=(granule,))
    if not product.from_band_files:
        return product
    labels = product.acquisition.band_names
    roles = band_roles.roles_from_initials(labels) or band_roles.roles_from_names(labels)
    names = band_roles.make_distinct([role or label for role, label in zip(roles, labels, strict=True)])
    return product.with_acquisition(granules=(granule.with_band_names(names),))
