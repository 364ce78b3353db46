"""Round ticks of numbers and of time."""

from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from terrablink.ui.widgets.axes import choose_number_ticks, choose_time_ticks, to_seconds

NUMBERS = st.floats(allow_nan=False, allow_infinity=False, width=32)


@given(NUMBERS, NUMBERS, st.integers(0, 9))
def test_number_ticks_are_even_few_and_distinct_and_hold_the_values(one, other, steps):
    low, high = sorted([one, other])
    values, texts = zip(*choose_number_ticks(low, high, steps), strict=True)
    slack = 1e-9 * (values[-1] - values[0])
    assert values[0] - slack <= low <= high <= values[-1] + slack
    assert 2 <= len(values) <= max(steps, 2) + 3
    assert np.diff(values) == pytest.approx(values[1] - values[0], rel=1e-6)
    assert len(set(texts)) == len(texts)


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        ("2002-08-01", "2024-08-01", ["2005", "2010", "2015", "2020"]),
        ("2020-08-05", "2021-08-20", ["Oct", "2021", "Apr", "Jul"]),
        ("2021-02-10", "2021-06-20", ["Mar 2021", "Apr", "May", "Jun"]),
        ("2021-12-30", "2022-01-02", ["30 Dec 2021", "31 Dec", "1 Jan 2022", "2 Jan"]),
        ("2021-03-01T09:30", "2021-03-01T12:30", ["1 Mar 2021", "11:00", "12:00"]),
    ],
)
def test_time_ticks_are_round_and_tell_the_year(start, end, expected):
    ends = (to_seconds(datetime.fromisoformat(text).replace(tzinfo=UTC)) for text in (start, end))
    assert [tick.text for tick in choose_time_ticks(*ends, 5)] == expected
