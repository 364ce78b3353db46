"""Preparing a date gives one value, whoever asks for it and in whatever order."""

import numpy as np
import pytest

import scenes
from terrablink.change import preparation
from terrablink.change.settings import Settings
from terrablink.imagery.survey import read_survey

DATES = 6


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    dates = [scenes.shifted(scenes.later(scenes.ground(), seed), 0.5 * seed, 0) for seed in range(DATES)]
    return read_survey(scenes.save(tmp_path_factory.mktemp("dates"), *dates))


def open_dates(survey):
    return preparation.open_dates(survey, Settings(), None, {}, unscreened=survey.index_of)


def test_a_prepared_date_has_its_shift_and_statistics(survey):
    with open_dates(survey) as dates:
        date = dates.prepare(4)
    assert abs(date.acquisition.shift.centre_px[1]) == pytest.approx(2, abs=0.1)
    assert (date.index, date.clear_share, date.ground_share, date.cloud_mask) == (4, 1, 1, None)
    np.testing.assert_allclose(date.radiometry.median, np.median(scenes.later(scenes.ground()), (1, 2)), rtol=0.02)


def test_jobs_in_the_pool_may_prepare_dates_in_any_order(survey):
    with open_dates(survey) as dates:
        in_order = [dates.prepare(index).acquisition for index in range(DATES)]
    with open_dates(survey) as dates:
        backwards = [date.acquisition for date in dates.pool.map(dates.prepare, reversed(range(DATES)), timeout=120)]
        assert list(dates.align_survey().acquisitions) == in_order
    assert backwards[::-1] == in_order


def test_the_reference_is_the_first_date_that_is_about_as_clear_as_any(tmp_path):
    mostly_missing = scenes.ground()
    mostly_missing[:, 60:] = 0
    survey = read_survey(scenes.save(tmp_path, mostly_missing, *scenes.pair(), nodata=0))
    with open_dates(survey) as dates:
        statuses = [acquisition.shift.status for acquisition in dates.align_survey().acquisitions]
    assert statuses == ["measured", "reference", "measured"]
