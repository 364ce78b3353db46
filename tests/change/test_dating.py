import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from terrablink.change.series.dating import STILL, date_changes


def dated(presence, on, step_days=None):
    days = None if step_days is None else step_days * np.arange(len(presence))
    first, last = date_changes(np.array(presence, float)[:, None], np.array([on]), np.array([on]), days)
    return first.item(), last.item()


@given(st.lists(st.sampled_from([0, 1, np.nan]), min_size=2, max_size=12), st.data())
def test_a_passing_change_is_the_unbroken_run_of_clear_dates_that_show_it(presence, data):
    on = data.draw(st.integers(0, len(presence) - 1))
    presence[on] = 1
    absent = [at for at, value in enumerate(presence) if value == 0]
    start, stop = max([at for at in absent if at < on], default=-1), min([at for at in absent if at > on], default=99)
    run = [at for at, value in enumerate(presence) if value == 1 and start < at < stop]
    assert dated(presence, on) == (run[0], STILL if stop == 99 else run[-1])


@pytest.mark.parametrize(
    ("presence", "on", "step_days", "span"),
    [
        ([0] * 6 + [1] * 7 + [0, 0, 0] + [1] * 7, 18, 30, (6, STILL)),
        ([0] * 6 + [1] * 7 + [0.3] * 14, 8, 30, (6, STILL)),
        ([0] * 6 + [1] * 14 + [0] * 14, 8, 30, (6, 19)),
        ([0] * 6 + [1, 1, 0, 1] + [0] * 14, 9, 30, (9, 9)),
        ([0, 0, 1, 1, 0, 1, 1, 0], 5, 365, (5, 6)),
    ],
    ids=["a winter hides it", "it fades", "it goes", "two floods", "a dry year"],
)
def test_in_a_long_series_only_what_lasts_outlives_a_lull(presence, on, step_days, span):
    assert dated(presence, on, step_days) == span
