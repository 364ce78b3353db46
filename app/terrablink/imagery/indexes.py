"""Spectral indexes and typed formulas on a date's own bands: what their names mean there, and their values."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery import band_roles, formula
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.formula import Expression
from terrablink.imagery.radar import POLARISATION
from terrablink.imagery.reader import Reader
from terrablink.imagery.sources import landsat
from terrablink.imagery.stretch import is_eight_bit


class Index(NamedTuple):
    """A formula that has a name."""

    formula: str
    subject: str
    """What it shows, in a word or two."""
    limits: tuple[float, float] | None = (-1, 1)
    """The values that its colours span. None fits them to the scene."""

    @property
    def needs_reflectance(self) -> bool:
        return "reflectance" in self.formula


INDEXES = {
    "NDVI": Index("(nir - red) / (nir + red)", "vegetation"),
    "EVI": Index("2.5 * reflectance(nir - red) / (reflectance(nir + 6*red - 7.5*blue) + 1)", "vegetation"),
    "SAVI": Index("1.5 * reflectance(nir - red) / (reflectance(nir + red) + 0.5)", "vegetation"),
    "NDRE": Index("(nir - rededge1) / (nir + rededge1)", "vegetation"),
    "GLI": Index("(2*green - red - blue) / (2*green + red + blue)", "greenness", (-0.4, 0.4)),
    "NDMI": Index("(nir - swir1) / (nir + swir1)", "moisture"),
    "NDWI": Index("(green - nir) / (green + nir)", "water"),
    "MNDWI": Index("(green - swir1) / (green + swir1)", "water"),
    "NBR": Index("(nir - swir2) / (nir + swir2)", "burns"),
    "NDBI": Index("(swir1 - nir) / (swir1 + nir)", "built-up land"),
    "NDSI": Index("(green - swir1) / (green + swir1)", "snow"),
    "Cross ratio": Index("10 * log10(linear(crosspol) / linear(copol))", "radar, in dB", None),
    "RVI": Index("4 * linear(crosspol) / (linear(copol) + linear(crosspol))", "radar vegetation", None),
}

_INDEX_OF_WORD = {band_roles.normalise_word(name): index for name, index in INDEXES.items()}
_STAND_INS = {"nir": ("nir08",), "copol": ("vv", "hh"), "crosspol": ("vh", "hv")}
_BAND_NUMBER = re.compile(r"b(?:and)?([0-9]{1,4}|8a)")
_LANDSAT = re.compile(r"Landsat ([4-9])")
_MAX_LISTED_BANDS = 13

_MAX_REFLECTANCE = 2.0  # glint and cloud pass 1
_STORED_WHITE = 10_000.0
_MAX_STORED_DARK = 5000  # Landsat's counts start here, and no scene's darkest ground reflects half of the light


class BandFormula(NamedTuple):
    """A formula as it applies to one date."""

    expression: Expression
    """Its names are those of the date's bands."""
    acquisition: Acquisition
    bands: tuple[int, ...]
    """The positions of the bands that it uses."""

    def compute(self, reader: Reader, values: Array) -> Array:
        """From (bands, ...) values of its `bands`. It is NaN where it is undefined.

        Raises `Error` if it asks for units that the date does not have, which may take reading a sample to find out.
        """
        arrays = {self.acquisition.band_names[band]: plane for band, plane in zip(self.bands, values, strict=True)}
        conversions = {
            "reflectance": partial(_to_reflectance, reader, self.acquisition),
            "linear": partial(_to_linear_power, reader, self.acquisition),
        }
        return formula.evaluate(self.expression, arrays, conversions)

    def check_units(self, reader: Reader) -> None:
        self.compute(reader, np.ones((len(self.bands), 1), np.float32))


def bind(text: str, acquisition: Acquisition) -> BandFormula:
    """An index's name or a formula, on a date. Raises `Error` if it is no formula, or the date lacks a band."""
    expression, bands = _bind(text, acquisition.band_names, acquisition.sensor)
    return BandFormula(expression, acquisition, bands)


@lru_cache(256)
def _bind(text: str, names: tuple[str, ...], sensor: str) -> tuple[Expression, tuple[int, ...]]:
    expression = _expand(formula.parse(text), names, sensor)
    bands = tuple(map(names.index, formula.list_names(expression)))
    if not bands:
        raise Error(f"The formula uses no band. {_list_bands(names)}")
    return expression, bands


def _expand(expression: Expression, names: Sequence[str], sensor: str) -> Expression:
    """With bands under their own names, and indexes written out."""
    words = formula.list_names(expression)
    meanings: dict[str, Expression] = {**_find_bands(words, names, sensor)}
    for word in (word for word in words if word not in meanings):
        if not (index := _INDEX_OF_WORD.get(band_roles.normalise_word(word))):
            raise Error(f"There is no band {word}. {_list_bands(names)}")
        meanings[word] = _expand(formula.parse(index.formula), names, sensor)
    return formula.substitute(expression, meanings)


def _find_bands(words: Sequence[str], names: Sequence[str], sensor: str) -> dict[str, str]:
    """The band that each word means, for those that mean one: by its name, its role, or a number."""
    sensor_roles = _choose_numbering(words, names, sensor)
    found = {word: _find_by_name(word, names) or _find_by_number(word, names, sensor_roles) for word in words}
    return {word: name for word, name in found.items() if name}


def _find_by_name(word: str, names: Sequence[str]) -> str | None:
    if word in names:
        return word
    by_word = {band_roles.normalise_word(name): name for name in reversed(names)}
    for name in names:
        if polarisation := POLARISATION.search(name):
            by_word.setdefault(polarisation[0].lower(), name)
    plain = band_roles.normalise_word(word)
    role = plain if _BAND_NUMBER.fullmatch(plain) else band_roles.role_of(word) or plain
    return next((by_word[one] for one in (plain, role, *_STAND_INS.get(role, ())) if one and one in by_word), None)


def _find_by_number(word: str, names: Sequence[str], sensor_roles: dict[str, str]) -> str | None:
    """b4 is the fourth band. B4 is the sensor's band 4 where its numbering is known, and else the fourth too."""
    if not (number := _read_band_number(word)):
        return None
    if sensor_roles and (word.startswith("B") or _is_sentinel_spelling(number)):
        role = sensor_roles.get(number.lstrip("0"))
        return role if role in names else None
    return names[int(number) - 1] if number.isdecimal() and 1 <= int(number) <= len(names) else None


def _choose_numbering(words: Sequence[str], names: Sequence[str], sensor: str) -> dict[str, str]:
    """Roles by the sensor's band numbers. It is empty if neither the imagery nor the formula tells the sensor."""
    if satellite := _LANDSAT.match(sensor):
        roles = landsat.OLI if int(satellite[1]) >= landsat.FIRST_WITH_OLI else landsat.TM
        return {str(number): role for number, role in roles.items()}
    numbers = [number for word in words if (number := _read_band_number(word))]
    is_sentinel = sensor.startswith("Sentinel-2") or "rededge3" in names
    is_meant = any(_is_sentinel_spelling(number) or int(number) > len(names) for number in numbers)
    if "red" in names and (is_sentinel or is_meant):
        return {name[1:].lstrip("0").lower(): role for name, role in band_roles.SENTINEL_2.items()}
    return {}


def _read_band_number(word: str) -> str:
    found = _BAND_NUMBER.fullmatch(band_roles.normalise_word(word))
    return found[1] if found else ""


def _is_sentinel_spelling(number: str) -> bool:
    return number == "8a" or number.startswith("0")


def _list_bands(names: Sequence[str]) -> str:
    numbers = f"b1 to b{len(names)}" if len(names) > 1 else "b1"
    return f"Use {numbers}." if len(names) > _MAX_LISTED_BANDS else f"Use {', '.join(names)}, or {numbers}."


def can_bind(text: str, acquisition: Acquisition) -> bool:
    try:
        bind(text, acquisition)
    except Error:
        return False
    return True


def list_meanings(text: str, acquisition: Acquisition) -> dict[str, str]:
    """The bands that a formula calls by other names than their own."""
    found = _find_bands(formula.list_names(formula.parse(text)), acquisition.band_names, acquisition.sensor)
    plain = band_roles.normalise_word
    return {word: name for word, name in found.items() if plain(word) != plain(name)}


def name_formula(text: str) -> str:
    """The name of an index, if a formula is just that name, and else the formula."""
    return next((name for name in INDEXES if name.casefold() == text.strip().casefold()), text.strip())


def quote_band(name: str) -> str:
    """A band's name as a formula."""
    return name if re.fullmatch(r"[^\W\d]\w*( \w+)*", name) else '"{}"'.format(name.replace('"', ""))


def bind_where_possible(text: str, acquisitions: Sequence[Acquisition]) -> list[BandFormula]:
    """On each date that has the bands. If none has, it raises the last date's `Error`."""
    able = [acquisition for acquisition in acquisitions if can_bind(text, acquisition)]
    return [bind(text, acquisition) for acquisition in able or acquisitions[-1:]]


def _to_reflectance(reader: Reader, acquisition: Acquisition, values: Array) -> Array:
    """Declared scales and offsets are already applied. What is left is told by the values: 0 to 1, or times 10,000."""
    sample = reader.sample(acquisition, band_roles.choose_colour_bands(acquisition.band_names)).values
    if not sample.size:
        return values * np.nan
    if np.median(sample[:, ::16]) < _MAX_REFLECTANCE:
        return values
    if is_eight_bit(sample) or sample.min() > _MAX_STORED_DARK:
        raise Error("This needs reflectance, and the imagery holds counts or 8-bit colours.")
    return values / _STORED_WHITE


def _to_linear_power(reader: Reader, acquisition: Acquisition, values: Array) -> Array:
    if not (radar := reader.observations[reader.survey.index_of[acquisition.id]].radar):
        raise Error(f"{acquisition.title} is not radar, so it has no linear power.")
    return np.square(radar.amplitude(values))
