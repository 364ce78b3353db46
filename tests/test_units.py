"""Areas and lengths as text."""

import pytest

from terrablink.units import Area, choose_scale_length, choose_unit, format_length


@pytest.mark.parametrize(
    ("largest_m2", "area_m2", "text"),
    [(0.01, 0.01, "100 cm²"), (5e4, 0.01, "0.00000100 ha"), (5e4, 0, "0 ha"), (2e9, 2e9, "200,000 ha")],
)
def test_no_area_reads_as_zero(largest_m2, area_m2, text):
    assert choose_unit(Area(1, largest_m2)).format(Area(area_m2 and 1, area_m2)) == text


@pytest.mark.parametrize(
    ("length", "unit", "text"),
    [
        (0, "m", "0 m"),
        (0.02, "m", "0.02 m"),
        (200, "m", "200 m"),
        (12.3456, "m", "12.35 m"),
        (1500, "m", "1.5 km"),
        (20_000, "px", "20,000 px"),
    ],
)
def test_a_length_has_no_exponent_and_no_idle_zeros(length, unit, text):
    assert format_length(length, unit) == text


def test_a_scale_bar_is_the_longest_round_length_that_fits():
    assert [choose_scale_length(room) for room in (0.3, 1, 199, 200, 999)] == pytest.approx([0.2, 1, 100, 200, 500])
