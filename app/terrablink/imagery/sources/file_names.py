"""The usual words in file names, for any provider: those of bands, masks, previews, heights, copies and versions."""

import re
from typing import NamedTuple

from terrablink.imagery import band_roles
from terrablink.imagery.acquisitions import MaskKind

PREVIEW = frozenset({
    "thumb", "thumbs", "thumbnail", "thumbnails", "preview", "previews", "browse", "quicklook", "quicklooks", "ql",
    "qkl", "logo", "logos", "icon", "icons", "legend", "layout", "colorbar", "colourbar", "watermark",
})  # fmt: skip
RENDERED = frozenset({"visual", "tci", "rgb", "truecolor", "truecolour", "falsecolor", "falsecolour", "overview"})
PANCHROMATIC = frozenset({"pan", "panchromatic"})
SPECTRAL_RANGES = frozenset({"vis", "vnir", "nir", "swir", "mwir", "tir"})
COPY = frozenset({"copy", "original", "orig", "backup", "bak", "duplicate", "uncropped", "reprocessed"})
HEIGHTS = frozenset({
    "dem", "dtm", "dsm", "elevation", "elev", "srtm", "nasadem", "terrain", "height", "heights", "relief",
})  # fmt: skip
CLOUD = frozenset({"cloud", "clouds", "cloudmask", "cloudmasks", "clm", "cld", "cmask", "cldprb", "cloudprob"})
MAP = CLOUD | {
    "mask", "masks", "msk", "udm", "qa", "qc", "bqa", "quality", "flag", "flags", "fmask", "truth", "label", "labels",
    "hillshade", "datamask",
}  # fmt: skip
"""Words that mark a mask or class map, if the file holds only a few values."""
DERIVED = MAP | {
    "angle", "angles", "zenith", "azimuth", "incidence", "inc", "lia", "sza", "saa", "vza", "vaa", "aot", "aod", "wvp",
    "aerosol", "confidence", "uncertainty", "error", "err", "std", "stddev", "count", "prob", "probability", "snow",
    "snw", "shadow", "saturation", "layover", "area", "ndvi", "ndwi", "ndmi", "ndsi", "nbr", "evi", "savi", "lai",
    "index", "slope", "aspect",
}  # fmt: skip
"""Words that mark a derived layer, if there is another file of the same time."""

NAMED_MASKS: dict[str, MaskKind] = {"scl": "scl", "udm2": "udm2", "qapixel": "qa_pixel", "qa60": "qa60"}
"""Masks whose legend is the same wherever they come from."""

_PHRASE = re.compile(r"qa.?pixel|(?:true|false).?colou?r|quick.?look|data.?mask")
_TOKEN = re.compile(r"udm2|qa60|[^\W\d_]+|\d+")
_ROLE = "|".join("[-_ ]?".join(re.findall(r"red|near|\d+|[a-z]+", word)) for word in band_roles.SPELLINGS)
_BAND = rf"b\d{{1,3}}a?|band[-_ ]?\d+a?|{'|'.join(band_roles.POLARISATIONS)}"
_BAND_WORD = re.compile(rf"(?<![a-z])(?:{_BAND})(?![a-z\d])", re.IGNORECASE)
_ROLE_WORD = re.compile(rf"(?<![a-z])(?:{_ROLE})(?![a-z\d])(?![-_ ]?(?:edge|\d(?![a-z\d])))", re.IGNORECASE)
_BARE_ROLE_WORD = re.compile(rf"(?<![a-z])(?:{_ROLE})(?![a-z\d])", re.IGNORECASE)
_RESOLUTION = re.compile(r"[-_. ]?(?<![a-z\d])r?\d+c?m(?![a-z\d])", re.IGNORECASE)
_VERSION = re.compile(r"(?<![a-z\d])(?:v|ver|version|rev)[-_ ]?(\d+(?:\.\d+)*)(?![a-z\d])", re.IGNORECASE)
_DOWNLOADED_AGAIN = re.compile(r"\(\d+\)$")
_TIME_OF_DAY = re.compile(
    r"t?[0-2]\d[h_]?(?:[0-5]\d)?(?:z|utc)?|\d*[ap]m|morning|noon|afternoon|evening|dawn|dusk|day|night"
    r"|asc(?:ending)?|desc(?:ending)?|before|after|pre|post|(?:frame|look|pass|flight|run)_?\d+",
    re.IGNORECASE,
)
_SEPARATORS = "-_. "


class BandWord(NamedTuple):
    """A word that may name a file's band."""

    label: str
    rest: str
    """The name without it, which the other bands of the product share."""


def split_words(text: str) -> list[str]:
    """The runs of letters and of digits, in lower case."""
    return _TOKEN.findall(_PHRASE.sub(lambda phrase: band_roles.normalise_word(phrase[0]), text.lower()))


def strip_words(text: str, words: frozenset[str]) -> str:
    """A name without those words, and without its punctuation."""
    return "".join(token for token in split_words(text) if token not in words)


def find_band_words(stem: str) -> list[BandWord]:
    """Each word that could name the file's band, the last one first."""
    roles_found = [*_ROLE_WORD.finditer(stem)] or [*_BARE_ROLE_WORD.finditer(stem)]
    found = sorted([*_BAND_WORD.finditer(stem), *roles_found], key=re.Match.start, reverse=True)
    return [BandWord(_normalise_label(word[0]), _remove_band_word(stem, word)) for word in found]


def _normalise_label(word: str) -> str:
    return word.upper() if word.upper() in band_roles.POLARISATIONS else word.replace(" ", "")


def _remove_band_word(stem: str, word: re.Match[str]) -> str:
    rest = stem[: word.start()].rstrip(_SEPARATORS) + stem[word.end() :]
    return _RESOLUTION.sub("", rest).strip(_SEPARATORS)


def parse_version(stem: str) -> tuple[int, ...]:
    """(2, 1) for `site_v2.1`."""
    found = _VERSION.search(stem)
    return tuple(map(int, found[1].split("."))) if found else ()


def is_time_of_day(word: str) -> bool:
    """Whether a word could tell two acquisitions of one day apart."""
    return bool(_TIME_OF_DAY.fullmatch(word))


def is_named_as_copy(stem: str) -> bool:
    return bool(COPY.intersection(split_words(stem)) or _DOWNLOADED_AGAIN.search(stem))
