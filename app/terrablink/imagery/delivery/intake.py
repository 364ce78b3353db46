"""The steps from what the user gave to placed products, in their order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from terrablink.errors import Error
from terrablink.imagery.acquisitions import MAX_ACQUISITIONS, Acquisition, Granule
from terrablink.imagery.delivery import ancillary, band_files
from terrablink.imagery.delivery.products import (
    Product,
    Reason,
    Record,
    Scene,
    dated,
    is_picture,
    listed,
    scene_of,
    settled,
    with_hints,
)
from terrablink.imagery.footprints import share_within
from terrablink.imagery.grid import Grid, crs_of
from terrablink.imagery.inputs import Input, found_files, raster_files
from terrablink.imagery.raster.datasets import Datasets
from terrablink.imagery.sources import claim_of, general
from terrablink.imagery.sources.files import File
from terrablink.imagery.sources.interface import Claim
from terrablink.progress import Progress


def with_borrowed_crs(acquisitions: Sequence[Acquisition], others: Sequence[Grid], record: Record) -> list[Acquisition]:
    """An acquisition with coordinates and no CRS takes that of a grid on which those coordinates lie."""
    lenders = [grid for grid in dict.fromkeys(others) if grid.crs]
    lacking = [
        acquisition for acquisition in acquisitions if any(_lacks_crs(granule) for granule in acquisition.granules)
    ]
    if not (lenders and lacking):
        return list(acquisitions)
    borrowed = {acquisition: _borrowed(acquisition, lenders) for acquisition in lacking}
    names = {crs_of(crs).name for crs in borrowed.values()}
    record.remarks.append(
        f"{listed([acquisition.name for acquisition in lacking])} came with no CRS. The coordinates agree with "
        f"another date's, so {listed(sorted(names))} is used."
    )
    return [
        _with_crs(acquisition, borrowed[acquisition]) if acquisition in borrowed else acquisition
        for acquisition in acquisitions
    ]


def _lacks_crs(granule: Granule) -> bool:
    return granule.grid.placed and granule.grid.crs is None


def _overlap(grid: Grid, other: Grid) -> bool:
    return bool(share_within(grid, other) or share_within(other, grid))


def _borrowed(acquisition: Acquisition, lenders: Sequence[Grid]) -> str:
    own = [granule.grid for granule in acquisition.granules if _lacks_crs(granule)]
    if crs := next((lender.crs for lender in lenders if any(_overlap(grid, lender) for grid in own)), None):
        return crs
    raise Error(
        f"{acquisition.name} has no CRS, and its coordinates are not those of the other dates. "
        "Put its CRS in a .prj file of the same name."
    )


def _with_crs(acquisition: Acquisition, crs: str) -> Acquisition:
    granules = (
        replace(one, grid=replace(one.grid, crs=crs)) if _lacks_crs(one) else one for one in acquisition.granules
    )
    return replace(acquisition, granules=tuple(granules))


def on_terrain(acquisition: Acquisition, dem_tiles: Sequence[Granule]) -> Acquisition:
    """The acquisition, with the DEM tiles under each granule that RPCs place."""
    granules = (
        replace(granule, terrain=tuple(tile for tile in dem_tiles if _overlap(granule.grid, tile.grid)))
        if granule.by_rpcs
        else granule
        for granule in acquisition.granules
    )
    return replace(acquisition, granules=tuple(granules))


_MAX_IMAGES = 20 * MAX_ACQUISITIONS  # many files may be joined into one date

_Claimed = tuple[File, Claim | None]


@dataclass
class Delivery:
    products: list[Product]
    """With their bands and masks, in the order given. Several may be of one pass."""
    heights: list[Product]
    record: Record

    def files(self) -> set[str]:
        return {address.file for product in self.products for address in product.addresses()}


def read_delivery(inputs: Iterable[Input], progress: Progress, dem: Input | None = None) -> Delivery:
    """`dem` is no date, even if it lies among the images."""
    with _reading() as datasets:
        of_the_dem = {file.address for file in raster_files(datasets, [] if dem is None else [dem])}
        files = [file for file in raster_files(datasets, inputs) if file.address not in of_the_dem]
        return _delivery_of(files, progress)


def read_found(by_folder: Mapping[Path, Sequence[Path]], progress: Progress) -> Delivery:
    """Only these files of these folders. If all are Terrablink's own exports, it has no products."""
    with _reading() as datasets:
        files = found_files(datasets, by_folder)
        if not all(file.header.is_export for file in files) or not files:
            return _delivery_of(files, progress)
        (record := Record()).leave_out((file.address for file in files), Reason.EXPORT)
        return Delivery([], [], record)


def _delivery_of(files: Sequence[File], progress: Progress) -> Delivery:
    record = Record()
    claimed = _worth_opening(_claims(ancillary.drop_previews(files, record), progress), record)
    products = dated(_opened(claimed, record, progress))
    products, dems = ancillary.split_dem(products)
    products, masks = ancillary.split_masks(products, record)
    products = band_files.by_time(band_files.by_name(with_hints(products), record))
    products = ancillary.drop_non_imagery(ancillary.attach_masks(products, masks, record), record)
    if not products:
        raise Error("No image was given, only masks or heights. Give image files, or the folder that holds them.")
    return Delivery(settled(products), dems, record)


def read_dem(dem: Input) -> list[Product]:
    """A file, or the tiles in a folder: those that are named like heights, if any are."""
    with _reading() as datasets:
        files = ancillary.drop_previews(raster_files(datasets, [dem]), Record())
        products = [Product(general.read_acquisitions(file)[0], file) for file in files]
    return ancillary.split_dem(products)[1] or products


@contextmanager
def _reading() -> Iterator[Datasets]:
    with closing(Datasets()) as datasets:
        try:
            yield datasets
        except OSError as error:
            raise Error(f"{error.filename} cannot be read: {error.strerror}.") from error


def _claims(files: Sequence[File], progress: Progress) -> list[_Claimed]:
    """With the masks that providers bring along."""
    claimed: list[_Claimed] = []
    known = {file.address for file in files}
    for number, file in enumerate(files):
        progress("Reading metadata", number / len(files) / 2)
        claim = claim_of(file)
        claimed.append((file, claim))
        for address in set(claim.companions if claim else ()) - known:
            known.add(address)
            companion = File(address, file.folder, file.datasets, file.found_in)
            claimed.append((companion, claim_of(companion)))
    return claimed


def _worth_opening(claimed: Sequence[_Claimed], record: Record) -> list[_Claimed]:
    """Without what a provider knows to be needless: extras, pictures beside bands, and lesser copies of a band."""
    best: dict[object, tuple[int, ...]] = defaultdict(tuple)
    with_bands: set[Scene] = set()
    for file, claim in claimed:
        if claim and not claim.extra:
            best[_content(file, claim)] = max(best[_content(file, claim)], claim.version)
            if not (claim.mask or claim.rendered or [band.name for band in claim.bands] == ["pan"]):
                with_bands.add(scene_of(file, claim))
    only_extras = not best  # such as a series of indices that were named after their scenes
    kept: list[_Claimed] = []
    for file, claim in claimed:
        if claim is None or only_extras:
            kept.append((file, None))
        elif claim.extra or claim.version < best[_content(file, claim)]:
            record.leave_out([file.address], Reason.EXTRA)
        elif claim.rendered and scene_of(file, claim) in with_bands:
            record.leave_out([file.address], Reason.VARIANT)
        else:
            kept.append((file, claim))
    return kept


def _content(file: File, claim: Claim) -> object:
    return scene_of(file, claim), tuple(band.name for band in claim.bands), claim.mask, claim.rendered


def _opened(claimed: Sequence[_Claimed], record: Record, progress: Progress) -> list[Product]:
    others_are_at_hand = not all(is_picture(file) for file, _ in claimed)
    products: list[Product] = []
    exports: list[File] = []
    for number, (file, claim) in enumerate(claimed):
        progress("Reading metadata", (1 + number / len(claimed)) / 2)
        try:
            header = file.header
        except Error:
            if file.named or not (is_picture(file) and others_are_at_hand):
                raise
            record.leave_out([file.address], Reason.UNREADABLE)
            continue
        if header.is_export:
            exports.append(file)
        else:
            products += [Product(acquisition, file, claim) for acquisition in general.read_acquisitions(file, claim)]
        if len(products) > _MAX_IMAGES:
            raise Error(f"There are more than {_MAX_IMAGES:,} images. Give fewer at a time.")
    if exports and not products:
        raise Error(f"{exports[0].address.name} is a file that Terrablink exported, not imagery. Give the images.")
    record.leave_out((file.address for file in exports), Reason.EXPORT)
    return products
