from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from terrablink import Error
from terrablink.imagery import dates
from terrablink.imagery.sources import file_names

MOMENTS = st.datetimes(datetime(1972, 1, 1), datetime(2090, 1, 1), timezones=st.just(UTC))  # noqa: DTZ001


@given(MOMENTS, st.sampled_from(["%Y%m%d", "%Y-%m-%d", "%Y_%m_%d", "%Y.%m.%d", "%d%b%Y", "%d %B %Y"]))
def test_a_day_is_found_in_a_name(when, spelling):
    assert dates.find_date(f"site_{when:{spelling}}_v2.tif") == when.replace(hour=0, minute=0, second=0, microsecond=0)


@given(MOMENTS, st.sampled_from(["%Y%m%dT%H%M%S", "%Y%m%d_%H%M%S", "%Y-%m-%dT%H-%M-%S", "%Y%m%d%H%M%S"]))
def test_the_time_of_day_is_kept(when, spelling):
    assert dates.find_date(f"T31UDQ_{when:{spelling}}_B02.jp2") == when.replace(microsecond=0)


SATELLITE_MOMENTS = st.datetimes(datetime(1972, 1, 1), datetime(2039, 1, 1), timezones=st.just(UTC))  # noqa: DTZ001
PLAIN_WORDS = st.lists(st.sampled_from(["site", "L2A", "K3", "ortho", "7", "Río"]), max_size=3)


@given(SATELLITE_MOMENTS, st.sampled_from(["%Y%j", "A%Y%j", "doy%Y%j", "%Y_doy%j", "%Y-%b-%d", "%B %d, %Y"]))
def test_days_of_the_year_and_named_months(when, spelling):
    assert dates.find_date(f"X.{when:{spelling}}.h09v05.tif").date() == when.date()


@given(SATELLITE_MOMENTS, st.sampled_from(["%Y%jT%H%M%S", "%y%b%d%H%M%S", "%Y%m%d%H%M%S7", "%Y-%jT%H:%M:%S"]))
def test_times_as_providers_pack_them(when, spelling):
    assert dates.find_date(f"P_{when:{spelling}}-M2AS".upper()) == when.replace(microsecond=0)


@given(st.text("0123456789-_.TAjundoy ", max_size=30))
def test_no_name_breaks_the_parsers(name):
    found = dates.find_date(name)
    assert found is None or found.tzinfo is UTC
    assert all(word.label for word in file_names.find_band_words(name))


@given(PLAIN_WORDS, PLAIN_WORDS, st.sampled_from("_-. "))
def test_bands_leave_the_same_name_wherever_they_stand(before, after, gap):
    found = [
        file_names.find_band_words(gap.join([*before, band, *after]))
        for band in ("B04", "nir", "VV", "swir16", "RedEdge")
    ]
    assert [word.label for (word,) in found] == ["B04", "nir", "VV", "swir16", "RedEdge"]
    assert len({word.rest for (word,) in found}) == 1


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("LC08_L2SP_008059_20191201_20200825_02_T1", "2019-12-01 00:00"),
        ("m_3807537_se_18_060_20210612_20220113.tif", "2021-06-12 00:00"),
        ("2022-10-05T13:56:49+02:00", "2022-10-05 11:56"),
        ("2024-03-31 10:45", "2024-03-31 10:45"),
        ("31.03.2024.tif", "2024-03-31 00:00"),
        ("03-31-2024.tif", "2024-03-31 00:00"),
        ("03-04-2024.tif", None),
        ("tile_20231399.tif", None),
        ("389225main.jpg", None),
        ("tile_2023366.tif", None),
        ("site_2019_001.tif", None),
        ("order_c2019123f.tif", None),
    ],
)
def test_names_as_providers_and_people_write_them(name, expected):
    found = dates.find_date(name)
    assert (found and f"{found:%Y-%m-%d %H:%M}") == expected


def test_metadata_beats_the_name_and_the_name_beats_the_tiff_tag():
    exported = {"TIFFTAG_DATETIME": "2025:01:01 09:00:00"}
    assert dates.find_acquisition_time({**exported, "ACQUISITION_DATE": "2020-02-02"}, "20210303.tif")[0].year == 2020
    assert dates.find_acquisition_time(exported, "20210303.tif")[0].year == 2021
    assert dates.find_acquisition_time(exported, "a.tif") == (datetime(2025, 1, 1, 9, tzinfo=UTC), "TIFF tag")


def test_a_typed_date_with_two_meanings_is_refused():
    with pytest.raises(Error, match="one meaning"):
        dates.parse_typed_date("01/02/2024")
