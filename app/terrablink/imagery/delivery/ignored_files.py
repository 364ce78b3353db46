"""Ignored files: the rules that find previews, extras and logos, and the report that tells the user of them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum

from terrablink.imagery import band_roles
from terrablink.imagery.acquisitions import Acquisition, IgnoredFile
from terrablink.imagery.addresses import Address
from terrablink.imagery.delivery.products import Product, SceneKey, is_picture, scene_key
from terrablink.imagery.sources import file_names
from terrablink.imagery.sources.files import File
from terrablink.imagery.sources.interface import Claim
from terrablink.units import format_count

_MAX_NAMED = 3
_PAIR = 2
_MAX_ICON_SHARE = 0.1  # of the pixels of an image


class IgnoreReason(StrEnum):
    """Why a file is ignored, the most surprising first. Each value completes "it is ..."."""

    UNREADABLE = "a picture that cannot be read"
    UNDATED_BAND = "a single band with no date"
    UNPLACED = "a picture with no georeferencing"
    UNMATCHED_MASK = "a mask that matches no image"
    MAP = "a mask or map of unknown meaning"
    SECOND_DEM = "a second DEM"
    EXPORT = "a file that Terrablink exported"
    COPY = "a copy of a pass that is already there"
    VARIANT = "another product of a pass that is already there"
    PREVIEW = "a preview or logo"
    EXTRA = "an auxiliary file of a product"


class IntakeReport:
    """The files that were ignored while a delivery was sorted, and other remarks for the user."""

    def __init__(self) -> None:
        self.remarks: list[str] = []
        self._reasons: dict[Address, IgnoreReason] = {}

    def ignore(self, addresses: Iterable[Address], reason: IgnoreReason) -> None:
        """Record a reason, which replaces any earlier one for these files."""
        self._reasons.update(dict.fromkeys(addresses, reason))

    def ignored_files(self, acquisitions: Sequence[Acquisition]) -> list[IgnoredFile]:
        """The ignored files, less those that `acquisitions` use, such as a cube with one ignored date."""
        used = {address for acquisition in acquisitions for address in acquisition.addresses()}
        return [IgnoredFile(one.name, reason.value) for one, reason in self._reasons.items() if one not in used]

    def notes(self, acquisitions: Sequence[Acquisition]) -> list[str]:
        """A sentence for each remark and each reason, and one on what was grouped."""
        names = defaultdict(list)
        for one in self.ignored_files(acquisitions):
            names[one.reason].append(one.name)
        left_out = [_describe_ignored(names[reason], reason) for reason in IgnoreReason if reason in names]
        return [*self.remarks, *_describe_grouping(acquisitions), *left_out]


def _describe_ignored(names: Sequence[str], reason: IgnoreReason) -> str:
    if len(names) == 1:
        return f"{names[0]} is {reason}, and is left out."
    return f"{join_names(names)} are left out: each is {reason}."


def _describe_grouping(acquisitions: Sequence[Acquisition]) -> list[str]:
    """A sentence on how many files were joined as bands or tiles, if any were. Masks do not count."""
    counts = [
        len({band.address.path for granule in acquisition.granules for band in granule.bands})
        for acquisition in acquisitions
    ]
    grouped = [count for count in counts if count > 1]
    if not grouped:
        return []
    return [f"{sum(grouped):,} files are the bands or tiles of {format_count(len(grouped), 'date')}."]


def join_names(names: Sequence[str]) -> str:
    """ "a, b and c", or "a, b and 5 more"."""
    if len(names) > _MAX_NAMED:
        return f"{', '.join(names[: _MAX_NAMED - 1])} and {len(names) - _MAX_NAMED + 1:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def drop_previews(files: Sequence[File], report: IntakeReport) -> list[File]:
    previews = find_previews(files)
    report.ignore((file.address for file in files if file in previews), IgnoreReason.PREVIEW)
    return [file for file in files if file not in previews]


def find_previews(files: Sequence[File]) -> set[File]:
    """Previews and logos, by name alone. Those that the user gave to be compared do not count."""
    previews = set(filter(_is_named_as_preview, files))
    others = len(files) - len(previews)
    if others == 0:
        return set()
    return previews if others >= _PAIR else {file for file in previews if not file.given_by_name}


def _is_named_as_preview(file: File) -> bool:
    below_the_given = [band_roles.normalise_word(folder.name) for folder in file.folders[:-1]]
    return not file_names.PREVIEW.isdisjoint([*file_names.split_words(file.stem), *below_the_given])


def drop_needless_files(claims: Mapping[File, Claim | None], report: IntakeReport) -> dict[File, Claim | None]:
    """Drop, unopened, what providers know to be needless: extras, pictures beside bands, and lesser copies."""
    best_versions: dict[object, tuple[int, ...]] = defaultdict(tuple)
    scenes_with_bands: set[SceneKey] = set()
    for file, claim in claims.items():
        if claim and not claim.extra:
            content = _content_key(file, claim)
            best_versions[content] = max(best_versions[content], claim.version)
            if not (claim.mask or claim.rendered or [band.name for band in claim.bands] == ["pan"]):
                scenes_with_bands.add(scene_key(file, claim))
    if not best_versions:  # there are only extras, such as a series of indices that were named after their scenes
        return dict.fromkeys(claims)
    kept: dict[File, Claim | None] = {}
    for file, claim in claims.items():
        if claim and (claim.extra or claim.version < best_versions[_content_key(file, claim)]):
            report.ignore([file.address], IgnoreReason.EXTRA)
        elif claim and claim.rendered and scene_key(file, claim) in scenes_with_bands:
            report.ignore([file.address], IgnoreReason.VARIANT)
        else:
            kept[file] = claim
    return kept


def _content_key(file: File, claim: Claim) -> object:
    """The same for files that hold the same bands of the same scene."""
    return scene_key(file, claim), tuple(band.name for band in claim.bands), claim.mask, claim.rendered


def drop_non_imagery(products: Sequence[Product], report: IntakeReport) -> list[Product]:
    """Drop pictures and single bands that do not fit the rest of the delivery."""
    rules = (
        (_find_unplaced_pictures, IgnoreReason.UNPLACED),
        (_find_icons, IgnoreReason.PREVIEW),
        (_find_undated_bands, IgnoreReason.UNDATED_BAND),
    )
    for find, reason in rules:
        unwanted = set(find(products))
        report.ignore((product.file.address for product in products if product in unwanted), reason)
        products = [product for product in products if product not in unwanted]
    return list(products)


def _find_unplaced_pictures(products: Sequence[Product]) -> list[Product]:
    """Pictures with no georeferencing among imagery that has it, except dates that may have lost a world file."""
    placed = [product for product in products if product.grid.is_georeferenced]
    days = {product.when.date() for product in placed if product.when}
    stems = {product.file.path.with_suffix("") for product in placed}

    def is_unwanted(product: Product) -> bool:
        if product.file.path.with_suffix("") in stems or (product.when and product.when.date() in days):
            return True
        if product.when:
            return False
        if product.file.given_by_name:
            return len(days) >= _PAIR
        return bool(days) or len(placed) >= _PAIR

    unplaced = [product for product in products if not product.grid.is_georeferenced]
    return [
        product
        for product in unplaced
        if (is_picture(product.file) or not product.has_high_bit_depth) and is_unwanted(product)
    ]


def _find_icons(products: Sequence[Product]) -> list[Product]:
    """Pictures with no georeferencing that are far smaller than two other images."""
    pixels = {product: product.grid.width * product.grid.height for product in products}
    if len(products) <= _PAIR:
        return []
    max_pixels = _MAX_ICON_SHARE * sorted(pixels.values())[-_PAIR]
    return [
        one for one in products if is_picture(one.file) and not one.grid.is_georeferenced and pixels[one] < max_pixels
    ]


def _find_undated_bands(products: Sequence[Product]) -> list[Product]:
    """Undated single bands in a folder of dated multi-band images, which are usually maps."""
    unwanted = {one for one in products if len(one.granule.bands) == 1 and not (one.when or one.file.given_by_name)}
    rest = [product for product in products if product not in unwanted]
    if len(rest) < _PAIR or not all(product.acquisition.when and len(product.granule.bands) > 1 for product in rest):
        return []
    return list(unwanted)
