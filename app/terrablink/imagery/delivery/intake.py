"""Reading a delivery: the steps from the files that the user gave to products with their bands and masks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from terrablink.errors import Error
from terrablink.imagery import archives
from terrablink.imagery.acquisitions import MAX_ACQUISITIONS
from terrablink.imagery.delivery import ancillary, band_files, ignored_files
from terrablink.imagery.delivery.ignored_files import IgnoreReason, IntakeReport
from terrablink.imagery.delivery.products import (
    Product,
    date_from_folders,
    find_distinctive_words,
    finish_dates,
    is_picture,
)
from terrablink.imagery.inputs import Input, expand_found, expand_inputs
from terrablink.imagery.raster.datasets import DatasetPool
from terrablink.imagery.sources import identify_file
from terrablink.imagery.sources.files import File
from terrablink.imagery.sources.generic import read_acquisitions
from terrablink.imagery.sources.interface import Claim
from terrablink.progress import Progress

_MAX_IMAGES = 20 * MAX_ACQUISITIONS  # many files may be joined into one date


@dataclass
class Delivery:
    """The products in some files, before they are grouped into dates."""

    products: list[Product]
    """In the order given. Several may be of one pass."""
    dems: list[Product]
    report: IntakeReport


def read_delivery(inputs: Iterable[Input], progress: Progress, dem: Input | None = None) -> Delivery:
    """Read files, product folders, archives and addresses. The files of `dem` are skipped if they lie among them."""
    with open_datasets() as datasets:
        return _sort_files(list_images(datasets, inputs, dem), progress)


def list_images(datasets: DatasetPool, inputs: Iterable[Input], dem: Input | None = None) -> list[File]:
    """The rasters of some inputs, unopened, without those of `dem`."""
    dem_addresses = {file.address for file in expand_inputs(datasets, [] if dem is None else [dem])}
    return [file for file in expand_inputs(datasets, inputs) if file.address not in dem_addresses]


def read_files(files: Sequence[File], progress: Progress) -> Delivery:
    """Read some of the files that `list_images` gave."""
    with open_datasets(files[0].datasets if files else None):
        return _sort_files(files, progress)


def read_found(by_folder: Mapping[Path, Sequence[Path]], progress: Progress) -> Delivery:
    """Read only these files of these folders. If all are Terrablink's own exports, there are no products."""
    with open_datasets() as datasets:
        files = expand_found(datasets, by_folder)
        if files and all(file.header.is_export for file in files):
            report = IntakeReport()
            report.ignore((file.address for file in files), IgnoreReason.EXPORT)
            return Delivery([], [], report)
        return _sort_files(files, progress)


def read_dem(dem: Input) -> list[Product]:
    """Read a file, or the tiles in a folder: only those that are named like heights, if any are."""
    with open_datasets() as datasets:
        files = ignored_files.drop_previews(expand_inputs(datasets, [dem]), IntakeReport())
        products = [Product(read_acquisitions(file)[0], file) for file in files]
    _, named_like_heights = ancillary.split_dem(products)
    return named_like_heights or products


def _sort_files(files: Sequence[File], progress: Progress) -> Delivery:
    """Each step returns what remains, and notes in `report` what it dropped."""
    report = IntakeReport()

    for file in files:
        archives.require_listed(file.address)
    files = ignored_files.drop_previews(files, report)
    claims = _ask_providers(files, progress)
    claims = ignored_files.drop_needless_files(claims, report)

    products = _open_products(claims, report, progress)
    products = date_from_folders(products)
    products, dems = ancillary.split_dem(products)
    products, masks = ancillary.split_masks(products, report)

    products = find_distinctive_words(products)
    products = band_files.join_by_name(products, report)
    products = band_files.join_by_time(products)
    products = ancillary.attach_masks(products, masks, report)

    products = ignored_files.drop_non_imagery(products, report)
    if not products:
        raise Error("No image was given, only masks or heights. Give image files, or the folder that holds them.")
    return Delivery(finish_dates(products), dems, report)


def _ask_providers(files: Sequence[File], progress: Progress) -> dict[File, Claim | None]:
    """Each file's claim, and those of the companions that providers bring along, such as masks."""
    claims: dict[File, Claim | None] = {}
    known = {file.address for file in files}
    for number, file in enumerate(files):
        progress("Reading metadata", number / len(files) / 2)
        claims[file] = claim = identify_file(file)
        for address in set(claim.companions if claim else ()) - known:
            known.add(address)
            companion = File(address, file.folder, file.datasets, file.found_in)
            claims[companion] = identify_file(companion)
    return claims


def _open_products(claims: Mapping[File, Claim | None], report: IntakeReport, progress: Progress) -> list[Product]:
    """A product for each date of each file. Own exports, and unreadable pictures beside other imagery, are ignored."""
    only_pictures = all(map(is_picture, claims))
    products: list[Product] = []
    exports: list[File] = []
    for number, (file, claim) in enumerate(claims.items()):
        progress("Reading metadata", (1 + number / len(claims)) / 2)
        try:
            header = file.header
        except Error:
            if file.given_by_name or only_pictures or not is_picture(file):
                raise
            report.ignore([file.address], IgnoreReason.UNREADABLE)
            continue
        if header.is_export:
            exports.append(file)
        else:
            products += [Product(acquisition, file, claim) for acquisition in read_acquisitions(file, claim)]
        if len(products) > _MAX_IMAGES:
            raise Error(f"There are more than {_MAX_IMAGES:,} images. Give fewer at a time.")
    if exports and not products:
        raise Error(f"{exports[0].address.name} is a file that Terrablink exported, not imagery. Give the images.")
    report.ignore((file.address for file in exports), IgnoreReason.EXPORT)
    return products


@contextmanager
def open_datasets(pool: DatasetPool | None = None) -> Iterator[DatasetPool]:
    """A pool, whose files are closed afterwards. It can be used again."""
    with closing(pool or DatasetPool()) as datasets:
        try:
            yield datasets
        except OSError as error:
            raise Error(f"{error.filename} cannot be read: {error.strerror}.") from error
