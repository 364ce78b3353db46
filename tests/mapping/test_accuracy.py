import numpy as np
import pytest

import simulated_checks
from terrablink.errors import Error
from terrablink.mapping.area.accuracy import IntervalParams, ReferenceSample, SampleUnit, estimate
from terrablink.mapping.area.stratified_sample import SiteStrata, Stratum
from terrablink.units import format_share_range

QUICK = IntervalParams(draws=1000)


def one_site(strata, units):
    return ReferenceSample([SiteStrata(strata)], units)


def olofssons_example():
    sizes, hits, spots = (200_000, 150_000, 3_200_000, 6_450_000), (66, 0, 1, 2), (75, 75, 165, 325)
    units = [SampleUnit(at, n < hits[at], at == 0) for at in range(4) for n in range(spots[at])]
    return one_site([Stratum(size, 900.0 * size) for size in sizes], units)


def test_the_estimate_is_that_of_olofssons_example():
    found = estimate([olofssons_example()])
    assert found.area_m2 / 1e4 == pytest.approx(21_158, abs=1)
    assert 1.96 * found.standard_error_px * 0.09 == pytest.approx(6158, abs=2)
    assert (found.users_accuracy, found.producers_accuracy) == pytest.approx((0.88, 0.75), abs=0.005)
    low, high = np.divide(found.interval_m2, 1e4)
    assert low < 21_158 < high
    assert high - low == pytest.approx(2 * 6158, rel=0.15)


def test_two_samples_pool_to_a_narrower_interval():
    one, two = estimate([olofssons_example()]), estimate([olofssons_example()] * 2)
    assert two.area_px == pytest.approx(one.area_px)
    assert two.standard_error_px == pytest.approx(one.standard_error_px / np.sqrt(2))


def test_spots_that_all_agree_leave_doubt_unless_every_pixel_was_checked():
    units = [SampleUnit(0, False, False)] * 10
    assert estimate([one_site([Stratum(1000, 0)], units)]).interval_px[1] > 50
    assert estimate([one_site([Stratum(10, 0)], units)]).interval_px == (0, 0)


def test_an_unchecked_stratum_gives_no_estimate():
    with pytest.raises(Error, match="at least 2 more"):
        estimate([one_site([Stratum(50, 0)] * 2, [SampleUnit(0, True, True)] * 9)])


@pytest.mark.parametrize("spots", [30, 200])
@pytest.mark.parametrize("share", [0.001, 0.01, 0.1, 0.5])
def test_the_interval_holds_the_truth_at_any_share(share, spots):
    assert np.mean([simulated_checks.coverage(share, missed, spots, 40, QUICK) for missed in (0, 0.15, 0.5)]) >= 0.92


def test_a_huge_stratum_with_no_yes_does_not_lift_the_lower_end():
    units = [SampleUnit(0, False, False)] * 24 + [SampleUnit(1, True, True)] * 6
    low, high = estimate([one_site([Stratum(250_000, 0), Stratum(250, 0)], units)]).interval_px
    assert 100 < low < 250 < high


def test_the_interval_allows_for_either_answer_where_nobody_can_tell():
    def found(answer):
        units = [SampleUnit(0, at < 50, True) for at in range(100)] + [SampleUnit(0, answer, True)] * 20
        return estimate([one_site([Stratum(10**6, 0)], units)])

    unsure = found(None)
    assert (unsure.area_px, unsure.undecided, unsure.checked) == (500_000, 20, 120)
    assert unsure.interval_px == pytest.approx((found(False).interval_px[0], found(True).interval_px[1]), rel=0.01)


def test_one_yes_that_carries_the_estimate_must_be_confirmed_and_until_then_may_be_a_slip():
    def found(**heavy):
        units = (
            [SampleUnit(0, False, False)] * 150
            + [SampleUnit(0, True, False, "heavy", **heavy)]
            + [SampleUnit(1, True, True)] * 49
        )
        return estimate([one_site([Stratum(10**6, 0), Stratum(1000, 0)], units)])

    assert (found().to_confirm, found(confirmed=True).to_confirm) == (("heavy",), ())
    assert found().interval_px[0] < 1000 < found(confirmed=True).interval_px[0]


def test_thirteen_right_spots_leave_the_accuracies_in_doubt():
    units = [SampleUnit(0, False, False)] * 8 + [SampleUnit(1, True, True)] * 5
    found = estimate([one_site([Stratum(50_000, 0), Stratum(5000, 0)], units)])
    assert (found.users_accuracy, found.users_interval[1]) == (1, 1)
    assert found.users_interval[0] == pytest.approx(0.025 ** (1 / 5), abs=0.1)  # Clopper and Pearson's
    assert found.producers_interval[0] < 0.4
    assert format_share_range(*found.users_interval).startswith("at least 5")


@pytest.mark.parametrize("by_pixel", [False, True])
@pytest.mark.parametrize("count", [4, 100])
def test_one_interval_holds_the_truth_of_unequal_sites(count, by_pixel):
    sites = simulated_checks.unequal_sites(count, 0.05)
    true_px, true_m2, found = simulated_checks.check(sites, 200, 40, QUICK, by_pixel=by_pixel)
    assert simulated_checks.held(true_m2, [one.interval_m2 for one in found]) >= 0.9
    assert simulated_checks.held(true_px, [one.interval_px for one in found]) >= 0.9
    areas_m2 = [one.area_m2 for one in found]
    assert np.mean(areas_m2) == pytest.approx(true_m2, abs=3 * np.std(areas_m2) / np.sqrt(len(found)))


def test_a_census_of_large_and_small_pixels_gives_the_true_area():
    sites = [SiteStrata([Stratum(10, 10.0)]), SiteStrata([Stratum(10, 1000.0)], weight=100)]
    units = [
        SampleUnit(0, at < yes, True, confirmed=True, site=site) for site, yes in enumerate((9, 2)) for at in range(10)
    ]
    found = estimate([ReferenceSample(sites, units)])
    assert (found.area_px, found.area_m2, *found.interval_m2) == pytest.approx((11, 209, 209, 209))
