import pytest

from terrablink import Error
from terrablink.change.settings import parse_band_list
from terrablink.imagery import band_roles


def test_band_numbers_count_only_where_the_sensor_is_plain():
    assert band_roles.roles_from_names(["B2", "B3", "B4", "B8"]) == ["blue", "green", "red", "nir"]
    assert band_roles.roles_from_names(["B1", "B2", "B3", "B4"]) == [None] * 4
    assert band_roles.roles_from_names([" Near-Infrared", "RED", "SCL"]) == ["nir", "red", "quality"]


def test_bands_are_matched_by_role_whatever_their_order():
    first, second = ["blue", "green", "red", "nir", "thermal"], ["coastal", "nir", "red", "green", "blue", "cirrus"]
    assert band_roles.choose_compared_bands([first, second]) == [(0, 1, 2, 3), (4, 3, 2, 1)]


@pytest.mark.parametrize("typed", ["red,nir", " Red; NIR ", "3-4", "3 4", "B04,B08", [3, 4], "red,nir,"])
def test_a_band_list_as_people_type_it(typed):
    assert band_roles.choose_compared_bands([["blue", "green", "red", "nir"]], parse_band_list(typed), ["a.tif"]) == [
        (2, 3)
    ]


def test_an_unknown_band_is_refused_with_the_choices():
    with pytest.raises(Error, match=r"a\.tif has no band 'swir1'.*red, nir"):
        band_roles.choose_compared_bands([["red", "nir"]], ["swir1"], ["a.tif"])
