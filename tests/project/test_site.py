"""Each site of a project has its own grid, files and cues."""

from pathlib import Path

import pytest

import regions
import scenes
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


def plain_sites(folder):
    """Their files have equal names, and no georeferencing to tell them apart by."""
    return {name: regions.save_site(folder / name, {}, regions.CLEARINGS[name]) for name in ("mexico", "zambia")}


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_moved_imagery_is_found_for_each_site_and_never_taken_from_another(tmp_path):
    with terrablink.detect(plain_sites(tmp_path / "old"), tmp_path / "p.blink") as project:
        moved = (tmp_path / "old").rename(tmp_path / "new")
        project.relink(moved / "zambia")
        assert [len(site.missing_imagery()) for site in project.sites()] == [2, 0]
        project.relink(moved)
        assert {site.name: {Path(file).parent for file in site.survey.files()} for site in project.sites()} == {
            name: {moved / name} for name in ("mexico", "zambia")
        }


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_pixel_size_goes_to_one_site_or_to_all_that_have_no_crs(tmp_path):
    images = plain_sites(tmp_path) | regions.save_countries(tmp_path, ["norway"])
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        project.set_pixel_size(2)
        project.set_pixel_size(5, site="zambia")
        assert [site.pixel_size for site in project.sites()] == [2, 5, None]
        with pytest.raises(terrablink.Error, match="has a CRS"):
            project.set_pixel_size(2, site="norway")


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_plain_images_of_new_days_continue_the_only_site_however_changed_it_looks(tmp_path):
    terrablink.detect(regions.save_site(tmp_path / "first", {}, []), tmp_path / "p.blink").close()
    turned = scenes.ground(regions.SIZE)[:, ::-1, ::-1]
    for day in ("2025-06-01", "2026-06-01"):
        scenes.write(
            tmp_path / "second" / f"{day}.tif", scenes.later(turned, int(day[3])), names=scenes.BANDS, place={}
        )
    with terrablink.add(tmp_path / "p.blink", tmp_path / "second") as project:
        assert len(project.site().survey.acquisitions) == 4
