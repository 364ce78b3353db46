"""The files of a delivery that are not dates: masks, the DEM, and logos, browse pictures and maps to ignore."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from terrablink.imagery import band_roles, dates
from terrablink.imagery.acquisitions import Acquisition, Granule, MaskKind, Quality
from terrablink.imagery.delivery.products import Product, Reason, Record, is_picture
from terrablink.imagery.footprints import Footprints
from terrablink.imagery.grid import crs_of
from terrablink.imagery.sources import file_names
from terrablink.imagery.sources.cubes import best_masks
from terrablink.imagery.sources.files import File

_MAX_CLASSES = 32
_MIN_SHARED = 0.6  # of the smaller footprint; neighbouring tiles share less
_MASK_WORDS = file_names.MAP | set(file_names.NAMED_MASKS)
_PROBABILITY = {"prob", "probability", "cldprb", "cloudprob"}
_MARKS_THE_CLEAR = {"free", "clear"}
_HIGHEST_CLOUD_CLASS = 5
_MAX_CLOUD_IN_A_SERIES = 0.95  # a class that covers more is the clear one


class Mask(NamedTuple):
    product: Product
    kind: MaskKind


def is_map(product: Product) -> bool:
    """Of a few classes, unlike an image that merely has "cloud" in its name."""
    sample = product.file.sample
    return len(np.unique(sample)) <= min(_MAX_CLASSES, sample.size / 2)


def split_masks(products: Sequence[Product], record: Record) -> tuple[list[Product], list[Mask]]:
    """The images and the masks. Masks that are all there is are shown as images."""
    kinds = {product: kind for product in products if (kind := _stated_kind(product))}
    maps = [product for product in products if product not in kinds and _is_named_map(product)]
    of_cloud = [product for product in maps if _words(product) & file_names.CLOUD]
    if of_cloud and (kind := _cloud_legend(of_cloud)):
        kinds |= dict.fromkeys(of_cloud, kind)
    plain = set(products).difference(kinds, maps)
    if not plain:
        return list(products), []
    times = {product.when for product in plain} - {None}
    # A map that was given by name is compared, unless it came with an image of its own time.
    unknown = [one for one in maps if one not in kinds and (one.when in times or not one.file.named)]
    record.leave_out((product.file.address for product in unknown), Reason.MAP)
    images = set(products).difference(kinds, unknown)
    return [one for one in products if one in images], [Mask(product, kind) for product, kind in kinds.items()]


def _words(product: Product) -> set[str]:
    return {*file_names.split_words(product.file.stem), band_roles.squeezed(product.file.folder.name)}


def _stated_kind(product: Product) -> MaskKind | None:
    if product.claim and (product.claim.mask or product.claim.bands):
        return product.claim.mask
    found = _words(product)
    kind = next((kind for word, kind in file_names.NAMED_MASKS.items() if word in found), None)
    if kind == "udm2" or (kind and product.single):
        return kind
    if product.single and found & file_names.CLOUD and found & _PROBABILITY and product.file.header.holds_integers:
        return "percent" if product.file.sample.max() <= 100 else None
    return None


def _is_named_map(product: Product) -> bool:
    return product.single and not product.claimed_bands and bool(_words(product) & file_names.MAP) and is_map(product)


def _cloud_legend(masks: Sequence[Product]) -> MaskKind | None:
    """Read from all dates together, since a clear one shows a single class. A bare "mask" could mean anything."""
    counts = Counter(np.concatenate([np.nan_to_num(mask.file.sample).ravel() for mask in masks]).tolist())
    commonest, pixels = counts.most_common(1)[0]
    is_two_valued = len(counts.keys() - {0}) <= 1
    if is_two_valued and _words(masks[0]) & _MARKS_THE_CLEAR:
        return "udm2"
    fills_every_date = len(masks) > 1 and pixels > _MAX_CLOUD_IN_A_SERIES * counts.total()
    if commonest == 0 or (is_two_valued and not fills_every_date):
        return "flag"
    return "one_is_clear" if commonest == 1 and max(counts) <= _HIGHEST_CLOUD_CLASS else None


def attach_masks(images: Sequence[Product], masks: Sequence[Mask], record: Record) -> list[Product]:
    """A mask goes with the images on its ground that share its scene, else its name, its time or its folder."""
    if not masks:
        return list(images)
    owners: dict[Hashable, set[int]] = defaultdict(set)
    for at, image in enumerate(images):
        for key in _keys(image):
            owners[key].add(at)
    for key in [key for key in owners if _is_folder(key) and len({images[at].when for at in owners[key]}) > 1]:
        del owners[key]
    found: dict[int, list[Quality]] = defaultdict(list)
    for key, claimants in _by_best_key(masks, owners).items():
        for mask, matched in zip(claimants, _on_their_ground(claimants, images, sorted(owners[key])), strict=True):
            for at in matched:
                found[at].append(Quality(mask.kind, mask.product.file.address))
    # Only those that end up unused are reported, each under the last reason given for it.
    record.leave_out((mask.product.file.address for mask in masks), Reason.UNMATCHED_MASK)
    record.leave_out((quality.address for qualities in found.values() for quality in qualities), Reason.EXTRA)
    return [_masked(image, found[at]) for at, image in enumerate(images)]


def _is_folder(key: Hashable) -> bool:
    return isinstance(key, tuple) and key[0] == "folder"


def _keys(product: Product, *, is_mask: bool = False) -> Iterator[Hashable]:
    """The most telling first."""
    folder = product.file.path.parent
    stem = file_names.without(product.acquisition.name if product.bundled else product.file.stem, _MASK_WORDS)
    if product.scene:
        yield "scene", product.scene
    if stem:
        yield "name in folder", folder, stem
        yield "name", stem, product.when
    if product.when:
        yield "time in folder", folder, product.when
        yield "time", product.when
        yield "day", product.when.date()
    if not (is_mask and product.when):
        yield "folder", folder


def _by_best_key(masks: Sequence[Mask], owners: dict[Hashable, set[int]]) -> dict[Hashable, list[Mask]]:
    found = defaultdict(list)
    for mask in masks:
        keys = _keys(mask.product, is_mask=True)
        if mask.product.claim and mask.product.claim.mask:  # a provider's mask is of its own scene or of none
            keys = iter([next(keys), ("time", mask.product.when)])
        if key := next((key for key in keys if key in owners), None):
            found[key].append(mask)
    return found


def _on_their_ground(masks: Sequence[Mask], images: Sequence[Product], candidates: list[int]) -> list[list[int]]:
    grids = [images[at].grid for at in candidates] + [mask.product.grid for mask in masks]
    footprints = Footprints(grids)
    return [
        [candidates[other] for other in footprints.overlapping(at, _MIN_SHARED) if other < len(candidates)]
        for at in range(len(candidates), len(grids))
    ]


def _masked(image: Product, qualities: Sequence[Quality]) -> Product:
    if not qualities:
        return image
    return image.with_acquisition(granules=(image.granule.with_masks(best_masks([*qualities, *image.granule.masks])),))


_TILE = re.compile(r"(?<![a-z])[ns]\d\d_?[ew]\d{3}(?!\d)", re.IGNORECASE)
_FOOT_M, _SURVEY_FOOT_M = 0.3048, 1200 / 3937
_METRES_IN = {
    "m": 1.0, "metre": 1.0, "meter": 1.0, "metres": 1.0, "meters": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001,
    "ft": _FOOT_M, "foot": _FOOT_M, "feet": _FOOT_M, "internationalfoot": _FOOT_M, "internationalfeet": _FOOT_M,
    "ftus": _SURVEY_FOOT_M, "usft": _SURVEY_FOOT_M, "footus": _SURVEY_FOOT_M, "ussurveyfoot": _SURVEY_FOOT_M,
    "ussurveyfeet": _SURVEY_FOOT_M,
}  # fmt: skip
_FEET_IN_A_NAME = re.compile(r"(?<![a-z\d])(ft|feet|ftus|usft)(?![a-z])", re.IGNORECASE)  # "3ft" is the pixel
_COVERED = 0.99


def split_dem(products: Sequence[Product]) -> tuple[list[Product], list[Product]]:
    """The images and the DEMs. If nothing but heights was given, they are what is compared."""
    images = [product for product in products if not _is_dem(product)]
    return (images, list(filter(_is_dem, products))) if images else (list(products), [])


def _is_dem(product: Product) -> bool:
    file = product.file
    if product.claim or len(product.granule.bands) > 1 or file.header.count > 1:
        return False
    by_word = not file_names.HEIGHTS.isdisjoint(
        [*file_names.split_words(file.stem), band_roles.squeezed(file.folder.name)]
    )
    by_tile = _TILE.search(file.stem) and dates.date_in(file.stem) is None
    return bool(by_word or by_tile or file.path.suffix.lower() == ".hgt")


def tiles_of(dems: Sequence[Product], record: Record) -> list[Acquisition]:
    """In metres, without those whose ground the earlier ones cover."""
    footprints = Footprints([dem.grid for dem in dems])
    tiles: dict[int, Acquisition] = {}
    for at, dem in enumerate(dems):
        if footprints.covered(at, [other for other in footprints.overlapping(at, 0) if other in tiles]) > _COVERED:
            record.leave_out([dem.file.address], Reason.SECOND_DEM)
        else:
            tiles[at] = replace(dem.acquisition, granules=(_in_metres(dem, record),))
    return list(tiles.values())


def _in_metres(dem: Product, record: Record) -> Granule:
    metres = _metres_in_unit(dem)
    across = crs_of(dem.grid.crs).axis_info if dem.grid.crs else []
    if metres is None and across and "foot" in across[0].unit_name.lower():
        remark = "The DEM's map is in feet, and its heights have no unit. They are taken as metres; if they are feet, "
        remark += "put _ft in its name."
        record.remarks += [remark] if remark not in record.remarks else []
    band, factor = dem.granule.bands[0], metres or 1.0
    return replace(dem.granule, bands=(replace(band, scale=band.scale * factor, offset=band.offset * factor),))


def _metres_in_unit(dem: Product) -> float | None:
    """From the band's unit, the vertical part of the CRS, or the name."""
    if stated := _METRES_IN.get(band_roles.squeezed(dem.file.header.unit)):
        return stated
    for axis in crs_of(dem.grid.crs).axis_info if dem.grid.crs else ():
        if axis.direction == "up":
            return axis.unit_conversion_factor
    in_name = _FEET_IN_A_NAME.search(dem.file.stem)
    return _METRES_IN[in_name[1].lower()] if in_name else None


_PAIR = 2
_MAX_ICON_SHARE = 0.1  # of the pixels of an image


def drop_previews(files: Sequence[File], record: Record) -> list[File]:
    """By name alone, so that they are never opened. Previews that were picked by hand to be compared are kept."""
    previews = set(filter(_named_like_a_preview, files))
    others = len(files) - len(previews)
    if others == 0:
        return list(files)
    if others < _PAIR:
        previews = {file for file in previews if not file.named}
    record.leave_out((file.address for file in files if file in previews), Reason.PREVIEW)
    return [file for file in files if file not in previews]


def _named_like_a_preview(file: File) -> bool:
    below_the_given = [band_roles.squeezed(folder.name) for folder in file.folders[:-1]]
    return not file_names.PREVIEW.isdisjoint([*file_names.split_words(file.stem), *below_the_given])


def drop_non_imagery(products: Sequence[Product], record: Record) -> list[Product]:
    rules = (_unplaced_pictures, Reason.UNPLACED), (_icons, Reason.PREVIEW), (_undated_bands, Reason.UNDATED_BAND)
    for find, reason in rules:
        strays = set(find(products))
        record.leave_out((product.file.address for product in products if product in strays), reason)
        products = [product for product in products if product not in strays]
    return list(products)


def _unplaced_pictures(products: Sequence[Product]) -> list[Product]:
    """A picture that cannot be put on the map, unless it may be a date that has lost its world file."""
    placed = [product for product in products if product.grid.placed]
    days = {product.when.date() for product in placed if product.when}
    stems = {product.file.path.with_suffix("") for product in placed}

    def is_stray(product: Product) -> bool:
        if product.file.path.with_suffix("") in stems or (product.when and product.when.date() in days):
            return True
        if product.when:
            return False
        if product.file.named:
            return len(days) >= _PAIR
        return bool(days) or len(placed) >= _PAIR

    unplaced = [product for product in products if not product.grid.placed]
    return [product for product in unplaced if (is_picture(product.file) or not product.deep) and is_stray(product)]


def _icons(products: Sequence[Product]) -> list[Product]:
    """Where nothing is georeferenced, a picture that is far smaller than two other images."""
    pixels = {product: product.grid.width * product.grid.height for product in products}
    if len(products) <= _PAIR:
        return []
    most = _MAX_ICON_SHARE * sorted(pixels.values())[-_PAIR]
    return [one for one in products if is_picture(one.file) and not one.grid.placed and pixels[one] < most]


def _undated_bands(products: Sequence[Product]) -> list[Product]:
    """An undated single band in a folder of dated multi-band images is some map."""
    strays = {one for one in products if len(one.granule.bands) == 1 and not (one.when or one.file.named)}
    rest = [product for product in products if product not in strays]
    if len(rest) < _PAIR or not all(product.acquisition.when and len(product.granule.bands) > 1 for product in rest):
        return []
    return list(strays)
