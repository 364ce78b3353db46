"""The ancillary files of a delivery: cloud masks, which are matched to their images, and DEM tiles."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from terrablink.imagery import band_roles, dates
from terrablink.imagery.acquisitions import Acquisition, Granule, MaskKind, QualityMask, choose_masks
from terrablink.imagery.delivery.ignored_files import IgnoreReason, IntakeReport
from terrablink.imagery.delivery.products import Product
from terrablink.imagery.footprints import FootprintIndex
from terrablink.imagery.grid import parse_crs
from terrablink.imagery.sources import file_names

_MAX_CLASSES = 32
_MIN_SHARED = 0.6  # of the smaller footprint; neighbouring tiles share less
_MASK_WORDS = file_names.MAP | set(file_names.NAMED_MASKS)
_PROBABILITY = {"prob", "probability", "cldprb", "cloudprob"}
_MARKS_THE_CLEAR = {"free", "clear"}
_HIGHEST_CLOUD_CLASS = 5
_MAX_CLOUD_IN_A_SERIES = 0.95  # a class that covers more is the clear one

_DEM_TILE_NAME = re.compile(r"(?<![a-z])[ns]\d\d_?[ew]\d{3}(?!\d)", re.IGNORECASE)
_FOOT_M, _SURVEY_FOOT_M = 0.3048, 1200 / 3937
_METRES_IN = {
    "m": 1.0, "metre": 1.0, "meter": 1.0, "metres": 1.0, "meters": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001,
    "ft": _FOOT_M, "foot": _FOOT_M, "feet": _FOOT_M, "internationalfoot": _FOOT_M, "internationalfeet": _FOOT_M,
    "ftus": _SURVEY_FOOT_M, "usft": _SURVEY_FOOT_M, "footus": _SURVEY_FOOT_M, "ussurveyfoot": _SURVEY_FOOT_M,
    "ussurveyfeet": _SURVEY_FOOT_M,
}  # fmt: skip
_FEET_IN_A_NAME = re.compile(r"(?<![a-z\d])(ft|feet|ftus|usft)(?![a-z])", re.IGNORECASE)  # "3ft" is the pixel
_COVERED = 0.99


def split_masks(products: Sequence[Product], report: IntakeReport) -> tuple[list[Product], dict[Product, MaskKind]]:
    """Split products into images, and masks with their legends. If there are only masks, they count as images."""
    kinds = {product: kind for product in products if (kind := _stated_kind(product))}
    maps = [product for product in products if product not in kinds and _is_named_class_raster(product)]
    of_cloud = [product for product in maps if _words(product) & file_names.CLOUD]
    if of_cloud and (kind := _infer_cloud_legend(of_cloud)):
        kinds |= dict.fromkeys(of_cloud, kind)
    plain = set(products).difference(kinds, maps)
    if not plain:
        return list(products), {}
    times = {product.when for product in plain} - {None}
    # A map that was given by name is compared, unless it came with an image of its own time.
    unknown = [one for one in maps if one not in kinds and (one.when in times or not one.file.given_by_name)]
    report.ignore((product.file.address for product in unknown), IgnoreReason.MAP)
    images = set(products).difference(kinds, unknown)
    return [one for one in products if one in images], kinds


def _stated_kind(product: Product) -> MaskKind | None:
    """The mask's legend, if a provider or a well-known name gives it."""
    if product.claim and (product.claim.mask or product.claim.bands):
        return product.claim.mask
    found = _words(product)
    kind = next((kind for word, kind in file_names.NAMED_MASKS.items() if word in found), None)
    if kind == "udm2" or (kind and product.is_single_band):
        return kind
    is_cloud_probability = found & file_names.CLOUD and found & _PROBABILITY
    if is_cloud_probability and product.is_single_band and product.file.header.holds_integers:
        return "percent" if product.file.sample.max() <= 100 else None
    return None


def is_named_as_mask(product: Product) -> bool:
    """By its name and header alone, so it may yet prove to be an image."""
    found = _words(product)
    return not product.has_claimed_bands and ("udm2" in found or (product.is_single_band and bool(found & _MASK_WORDS)))


def _words(product: Product) -> set[str]:
    return {*file_names.split_words(product.file.stem), band_roles.normalise_word(product.file.folder.name)}


def _is_named_class_raster(product: Product) -> bool:
    return (
        product.is_single_band
        and not product.has_claimed_bands
        and bool(_words(product) & file_names.MAP)
        and is_class_raster(product)
    )


def _infer_cloud_legend(masks: Sequence[Product]) -> MaskKind | None:
    """Infer a legend from all dates together, since a clear date shows a single class."""
    counts = Counter(np.concatenate([np.nan_to_num(mask.file.sample).ravel() for mask in masks]).tolist())
    commonest, pixels = counts.most_common(1)[0]
    is_two_valued = len(counts.keys() - {0}) <= 1
    if is_two_valued and _words(masks[0]) & _MARKS_THE_CLEAR:
        return "udm2"
    fills_every_date = len(masks) > 1 and pixels > _MAX_CLOUD_IN_A_SERIES * counts.total()
    if commonest == 0 or (is_two_valued and not fills_every_date):
        return "flag"
    return "one_is_clear" if commonest == 1 and max(counts) <= _HIGHEST_CLOUD_CLASS else None


def is_class_raster(product: Product) -> bool:
    """Whether it holds only a few values, unlike an image that merely has "cloud" in its name."""
    sample = product.file.sample
    return len(np.unique(sample)) <= min(_MAX_CLASSES, sample.size / 2)


def attach_masks(images: Sequence[Product], masks: Mapping[Product, MaskKind], report: IntakeReport) -> list[Product]:
    """Give each mask to the images that it overlaps and that share its scene, else its name, its time or its folder."""
    if not masks:
        return list(images)
    images_by_key: dict[Hashable, set[int]] = defaultdict(set)
    for at, image in enumerate(images):
        for key in _matching_keys(image):
            images_by_key[key].add(at)
    # A folder of several dates does not tell which of them a mask belongs to.
    for key in [
        key for key in images_by_key if _is_folder_key(key) and len({images[at].when for at in images_by_key[key]}) > 1
    ]:
        del images_by_key[key]
    found: dict[int, list[QualityMask]] = defaultdict(list)
    for key, key_masks in _group_by_best_key(masks, images_by_key).items():
        matches = _find_overlapping_images(key_masks, images, sorted(images_by_key[key]))
        for mask, matched in zip(key_masks, matches, strict=True):
            for at in matched:
                found[at].append(QualityMask(masks[mask], mask.file.address))
    # Only those that end up unused are reported, each under the last reason given for it.
    report.ignore((mask.file.address for mask in masks), IgnoreReason.UNMATCHED_MASK)
    report.ignore((quality.address for qualities in found.values() for quality in qualities), IgnoreReason.EXTRA)
    return [_add_masks(image, found[at]) for at, image in enumerate(images)]


def _matching_keys(product: Product, *, is_mask: bool = False) -> Iterator[Hashable]:
    """The keys that a mask may share with its image, the most specific first."""
    folder = product.file.path.parent
    stem = file_names.strip_words(
        product.acquisition.name if product.from_band_files else product.file.stem, _MASK_WORDS
    )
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


def _is_folder_key(key: Hashable) -> bool:
    return isinstance(key, tuple) and key[0] == "folder"


def _group_by_best_key(
    masks: Iterable[Product], images_by_key: dict[Hashable, set[int]]
) -> dict[Hashable, list[Product]]:
    found = defaultdict(list)
    for mask in masks:
        keys = _matching_keys(mask, is_mask=True)
        if mask.claim and mask.claim.mask:  # a provider's mask is of its own scene or of none
            keys = iter([next(keys), ("time", mask.when)])
        if key := next((key for key in keys if key in images_by_key), None):
            found[key].append(mask)
    return found


def _find_overlapping_images(
    masks: Iterable[Product], images: Sequence[Product], candidates: list[int]
) -> list[list[int]]:
    grids = [images[at].grid for at in candidates] + [mask.grid for mask in masks]
    footprints = FootprintIndex(grids)
    return [
        [candidates[other] for other in footprints.find_overlapping(at, _MIN_SHARED) if other < len(candidates)]
        for at in range(len(candidates), len(grids))
    ]


def _add_masks(image: Product, qualities: Sequence[QualityMask]) -> Product:
    if not qualities:
        return image
    return image.with_acquisition(
        granules=(image.granule.with_masks(choose_masks([*qualities, *image.granule.masks])),)
    )


def split_dem(products: Sequence[Product]) -> tuple[list[Product], list[Product]]:
    """Split products into images and DEMs. If there are only heights, they count as images."""
    images = [product for product in products if not is_dem(product)]
    return (images, list(filter(is_dem, products))) if images else (list(products), [])


def is_dem(product: Product) -> bool:
    file = product.file
    if product.claim or len(product.granule.bands) > 1 or file.header.count > 1:
        return False
    by_word = not file_names.HEIGHTS.isdisjoint(
        [*file_names.split_words(file.stem), band_roles.normalise_word(file.folder.name)]
    )
    by_tile = _DEM_TILE_NAME.search(file.stem) and dates.find_date(file.stem) is None
    return bool(by_word or by_tile or file.path.suffix.lower() == ".hgt")


def make_dem_tiles(dems: Sequence[Product], report: IntakeReport) -> list[Acquisition]:
    """Scale the DEMs to metres, and drop those whose ground the earlier ones cover."""
    footprints = FootprintIndex([dem.grid for dem in dems])
    tiles: dict[int, Acquisition] = {}
    for at, dem in enumerate(dems):
        if (
            footprints.covered_share(at, [other for other in footprints.find_overlapping(at, 0) if other in tiles])
            > _COVERED
        ):
            report.ignore([dem.file.address], IgnoreReason.SECOND_DEM)
        else:
            tiles[at] = replace(dem.acquisition, granules=(_scale_to_metres(dem, report),))
    return list(tiles.values())


def _scale_to_metres(dem: Product, report: IntakeReport) -> Granule:
    metres = _metres_in_unit(dem)
    across = parse_crs(dem.grid.crs).axis_info if dem.grid.crs else []
    if metres is None and across and "foot" in across[0].unit_name.lower():
        remark = "The DEM's map is in feet, and its heights have no unit. They are taken as metres; if they are feet, "
        remark += "put _ft in its name."
        if remark not in report.remarks:
            report.remarks.append(remark)
    band = dem.granule.bands[0]
    factor = metres or 1.0
    return replace(dem.granule, bands=(replace(band, scale=band.scale * factor, offset=band.offset * factor),))


def _metres_in_unit(dem: Product) -> float | None:
    """The metres in one unit of height: from the band's unit, the vertical CRS, or the file's name."""
    if stated := _METRES_IN.get(band_roles.normalise_word(dem.file.header.unit)):
        return stated
    for axis in parse_crs(dem.grid.crs).axis_info if dem.grid.crs else ():
        if axis.direction == "up":
            return axis.unit_conversion_factor
    in_name = _FEET_IN_A_NAME.search(dem.file.stem)
    return _METRES_IN[in_name[1].lower()] if in_name else None
