"""Each site of a project has its own grid, files and cues."""

import pytest

import regions
import terrablink


def test_each_site_has_its_own_crs_scores_and_cues(countries):
    assert {site.name: site.crs.to_string() for site in countries.sites()} == {
        name: place["crs"] for name, place in regions.PLACES.items()
    }
    for site in countries.sites():
        assert all(file.exists() for file in site.score_maps().values())
        cue = next(cue for cue in countries.queue() if cue.site == site.name)
        assert countries.site_of(cue.id) == site
        assert countries.outline(cue.id).area == pytest.approx(regions.CLEARING_M2, rel=0.2)


def test_a_site_must_be_named_only_among_several(countries):
    with pytest.raises(terrablink.Error, match=r"several sites.*mexico, zambia and norway"):
        countries.teach(*regions.xy("mexico", regions.UNCHANGED), None)
    with pytest.raises(terrablink.Error, match="no site 'peru'"):
        countries.site("peru")


def test_a_footprint_is_in_longitude_and_latitude(countries):
    middle = countries.site("zambia").footprint.centroid
    assert (middle.x, middle.y) == pytest.approx((27.94, -15.38), abs=0.01)
