"""The language of band formulas, and what their names mean on a date."""

import math
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scenes
from terrablink.errors import Error
from terrablink.imagery import formula, indexes
from terrablink.imagery.grid import Box
from terrablink.imagery.reader import Reader
from terrablink.imagery.survey import read_survey

VALUES = {"a": 3.0, "b": -2.0, "zero": 0.0, "red edge": 5.0, "लाल": 7.0, "a/b": 11.0}
SIX = {"blue": 0.04, "green": 0.07, "red": 0.05, "nir": 0.4, "swir1": 0.2, "swir2": 0.1}


def value_of(text):
    arrays = {name: np.array([value]) for name, value in VALUES.items()}
    return formula.evaluate(formula.parse(text), arrays, {}).item()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a + b * 4", -5),
        ("a - b - 1", 4),
        ("12 / a / 2", 2),
        ("-a^2", -9),
        ("2^a^2", 512),
        ("a**-1", 1 / 3),
        ("1e-1 + .5", 0.6),
        ("a \N{MINUS SIGN} b \N{MULTIPLICATION SIGN} 2", 7),
        ('red edge - लाल + "a/b"', 9),
        ("MAX(a, abs(b)) + min(a, b) + sqrt(4) + log10(100) + ln(exp(1))", 6),
        ("(a > 1) + (b >= 0) + (zero <= 0)", 2),
    ],
)
def test_arithmetic_follows_the_usual_rules(text, expected):
    assert value_of(text) == pytest.approx(expected)


@pytest.mark.parametrize(
    "text", ["a / zero", "1 / (a / zero)", "sqrt(b)", "ln(zero)", "9^9^9^9", "a / zero > 1", "1e999"]
)
def test_what_is_undefined_has_no_value(text):
    assert math.isnan(value_of(text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "missing at the start"),
        ("a +", "missing after +"),
        ("(a", "not closed"),
        ("a)", "not opened"),
        ("2 (a)", "operator"),
        ("0,5 * a", "written with a point"),
        ('"a', "quotation mark"),
        ("min(a)", "two values"),
        ("__import__(os)", "no function __import__"),
        ("a.real", ". cannot be used"),
        ("a; b", "; cannot be used"),
        ("(" * 100 + "a" + ")" * 100, "nested"),
        ("a+" * 300 + "a", "Shorten"),
    ],
)
def test_an_error_names_its_cause(text, cause):
    with pytest.raises(Error, match=re.escape(cause)):
        formula.parse(text)


def test_the_longest_chain_is_computed():
    assert value_of("a" + "+1" * 249) == 252


@given(st.text(max_size=40) | st.text('ab1.e+-*/^()<=", ', max_size=25))
def test_any_text_is_a_formula_or_a_clear_error(text):
    with suppress(Error):
        expression = formula.parse(text)
        arrays = {name: np.ones(2) for name in formula.list_names(expression)}
        assert not np.isinf(formula.evaluate(expression, arrays, {})).any()


def combine(left, sign, right):
    values = {"+": left[1] + right[1], "-": left[1] - right[1], "*": left[1] * right[1]}
    return f"({left[0]}) {sign} ({right[0]})", values[sign]


@given(
    st.recursive(
        st.sampled_from([("a", 3), ("b", -2), ("4", 4), ("-a", -3)]),
        lambda parts: st.builds(combine, parts, st.sampled_from("+-*"), parts),
        max_leaves=8,
    )
)
def test_a_formula_has_the_value_of_the_sum_that_it_was_written_from(written):
    text, value = written
    assert value_of(text) == value


def compute(folder, text, bands, dtype="float32", **profile):
    """On imagery whose first pixel has these values, and whose others are darker."""
    shades = np.linspace(1, 0.5, 16).reshape(4, 4)
    path = scenes.write(folder / "a.tif", [value * shades for value in bands.values()], dtype, list(bands), **profile)
    with Reader(read_survey([path])) as reader:
        bound = indexes.bind(text, reader.survey.acquisitions[0])
        return bound.compute(reader, reader.read_bands(bound.acquisition, bound.bands, Box(0, 0, 1, 1)).values).item()


@pytest.mark.parametrize("white", [1, 10_000])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("NDVI", 0.35 / 0.45),
        ("EVI", 2.5 * 0.35 / 1.4),
        ("SAVI", 1.5 * 0.35 / 0.95),
        ("NBR", 0.6),
        ("NDBI", -1 / 3),
        ("NDMI", 1 / 3),
        ("NDSI", -0.13 / 0.27),
        ("NDWI", -0.33 / 0.47),
        ("2 * nbr - ndmi", 1.2 - 1 / 3),
    ],
)
def test_indexes_have_their_published_values_in_either_unit(tmp_path, name, expected, white):
    assert compute(tmp_path, name, {band: white * value for band, value in SIX.items()}) == pytest.approx(
        expected, 1e-5
    )


def test_an_index_with_constants_refuses_eight_bit_counts(tmp_path):
    with pytest.raises(Error, match="needs reflectance"):
        compute(tmp_path, "EVI", {band: 600 * value for band, value in SIX.items()}, "uint8")


@pytest.mark.parametrize("bands", [{"VV": -8, "VH": -14}, {"Gamma0_HH": -8, "Gamma0_HV": -14}])
def test_the_cross_ratio_of_decibels_is_their_difference(tmp_path, bands):
    assert compute(tmp_path, "Cross ratio", bands) == pytest.approx(-6, abs=1e-4)


FOUR = {"B2": 1, "B3": 2, "B4": 3, "B8": 4}
TWELVE = {f"B{number}": at for at, number in enumerate([1, 2, 3, 4, 5, 6, 7, 8, "8A", 9, 11, 12], 1)}


@pytest.mark.parametrize(
    ("text", "bands", "expected"),
    [
        ("10 * B8 + B4", FOUR, 43),
        ("b4", FOUR, 4),
        ("NIR + Near Infrared", FOUR, 8),
        ("b04", FOUR, 3),
        ("B8A", TWELVE, 9),
        ("B9", TWELVE, 10),
        ("b9", TWELVE, 9),
        ("soil_moisture - ВЛАГА", {"Soil Moisture": 5, "влага": 2}, 3),
        ("NDVI", {"NDVI": 0.25, "other": 2}, 0.25),
        (indexes.quote_band("=1+1"), {"=1+1": 5, "other": 2}, 5),
    ],
)
def test_bands_go_by_name_role_or_number(tmp_path, text, bands, expected):
    assert compute(tmp_path, text, bands) == expected


@pytest.mark.parametrize(
    ("text", "cause"), [("NBR", "no band swir2. Use blue"), ("b0", "no band b0"), ("1", "no band")]
)
def test_a_missing_band_is_named_with_those_that_there_are(tmp_path, text, cause):
    with pytest.raises(Error, match=cause):
        compute(tmp_path, text, FOUR)
