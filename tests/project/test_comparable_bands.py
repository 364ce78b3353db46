"""Simulated sites whose bands differ, and can be compared all the same."""

import numpy as np
import pytest
from affine import Affine

import scenes
import terrablink
from regions import PLACES, SIDE, SIZE, UNCHANGED
from terrablink.change.channels import SharedBands
from terrablink.project import Filter

SENTINEL_2 = ("B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B09", "B10", "B11", "B12")
LANDSAT = ("blue", "green", "red", "nir08", "swir1", "swir2")
SHUFFLED = ("nir", "red", "height", "blue", "green")
COMPARABLE = {"four": scenes.BANDS, "sentinel": SENTINEL_2, "landsat": LANDSAT, "shuffled": SHUFFLED}
CLEARING, POND = (90, 40), (30, 95)

_BLUE, _GREEN, _RED, _NIR = np.eye(4)
_SWIR_1, _SWIR_2 = 1.2 * _RED + 0.3 * _NIR, 1.3 * _RED
MIXES = {
    "blue": _BLUE, "green": _GREEN, "red": _RED, "nir": _NIR, "nir08": _NIR, "swir1": _SWIR_1, "swir2": _SWIR_2,
    "B01": _BLUE, "B02": _BLUE, "B03": _GREEN, "B04": _RED, "B05": 0.7 * _RED + 0.3 * _NIR,
    "B06": 0.3 * _RED + 0.7 * _NIR, "B07": 0.1 * _RED + 0.9 * _NIR, "B08": _NIR, "B8A": _NIR, "B09": _NIR,
    "B10": _BLUE, "B11": _SWIR_1, "B12": _SWIR_2, "height": _GREEN, "VV": _RED, "VH": _NIR,
}  # fmt: skip


def save_site(folder, dates, bands, named=True):
    """Each band is a mix of the four of `dates`. No two sites share any ground."""
    east_m = 10_000 * len(list(folder.parent.glob("*")))
    place = PLACES["mexico"] | {"transform": Affine.translation(east_m, 0) @ PLACES["mexico"]["transform"]}
    mixed = [np.tensordot([MIXES[band] for band in bands], date, 1) for date in dates]
    return scenes.save(folder, *mixed, names=bands if named else None, place=place)


def detect(folder, dates, bands_by_site):
    sites = {name: save_site(folder / name, dates, bands) for name, bands in bands_by_site.items()}
    return terrablink.detect(sites, folder / "sites.blink")


def clear_and_flood(dates=2):
    ground = scenes.ground(SIZE)
    changed = scenes.planted(scenes.planted(ground, CLEARING, scenes.ROOF, SIDE), POND, scenes.WATER, SIDE // 2)
    return [ground, *(scenes.later(changed, seed) for seed in range(dates - 1))]


def teach_clearing(project, site):
    grid = project.site(site).survey.grid
    for (row, col), group in ((CLEARING, "cleared"), (UNCHANGED, None)):
        project.teach(*grid.to_xy(col + 0.5, row + 0.5), group, site=site)


def count_clearings(project):
    return {site.name: project.map("cleared", site=site.name).area_px / SIDE**2 for site in project.sites()}


def find_clearing(project, site):
    cues = project.listed(Filter(site=site))
    return cues[int(np.argmax(np.abs(cues.pixels - CLEARING[::-1]).max(axis=1) <= SIDE / 2))]


def list_shadows(project, site):
    """Those among its first twenty cues."""
    first = project.listed(Filter(site=site)).take(slice(20))
    return [one for one, (col, row) in zip(first, first.pixels, strict=True) if is_in_shadow(row, col)]


def is_in_shadow(row, col):
    return np.abs(np.subtract(scenes.SHADOWS, (row, col))).max(axis=1).min() <= 11


def test_radar_three_colours_and_unnamed_bands_learn_apart(tmp_path):
    dates = clear_and_flood()
    apart = {"colours": scenes.BANDS[:3], "radar": ("VV", "VH"), "swapped": ("VH", "VV")}
    sites = {name: save_site(tmp_path / name, dates, bands) for name, bands in (COMPARABLE | apart).items()}
    sites["unnamed"] = save_site(tmp_path / "unnamed", dates, LANDSAT, named=False)
    with terrablink.detect(sites, tmp_path / "p.blink") as project:
        assert project.band_groups() == [list(COMPARABLE), ["colours"], ["radar", "swapped"], ["unnamed"]]


@pytest.mark.parametrize("taught", ["four", "sentinel"])
def test_teaching_one_site_maps_all_that_have_the_four_roles(tmp_path, taught):
    sites = {name: save_site(tmp_path / name, clear_and_flood(), bands) for name, bands in COMPARABLE.items()}
    sites["series"] = save_site(tmp_path / "series", clear_and_flood(3), SENTINEL_2)
    with terrablink.detect(sites, tmp_path / "p.blink") as project:
        teach_clearing(project, taught)
        assert count_clearings(project) == pytest.approx(dict.fromkeys(sites, 1), abs=0.1)


@pytest.mark.parametrize("labelled", ["four", "sentinel"])
def test_one_label_sinks_a_kind_at_all_that_have_the_four_roles(tmp_path, labelled):
    with detect(tmp_path, scenes.shadowed_pair(), COMPARABLE) as project:
        assert all(len(list_shadows(project, site)) > 10 for site in COMPARABLE)
        project.label(list_shadows(project, labelled)[0], "shadow", "ignore")
        left = {site: len(list_shadows(project, site)) for site in COMPARABLE}
        assert max(left.values()) <= 4
        assert set(project.confident("shadow").sites) == set(COMPARABLE)


@pytest.mark.parametrize(("bands", "others"), [(scenes.BANDS, SHUFFLED), (("VV", "VH"), ("VH", "VV"))])
def test_the_same_bands_in_another_order_give_the_same_features(tmp_path, bands, others):
    with detect(tmp_path, clear_and_flood(), {"usual": bands, "other": others}) as project:
        features = project.features([find_clearing(project, site) for site in ("usual", "other")])
    assert features.layout.channels == bands
    assert features["log_change"][0] == pytest.approx(features["log_change"][1], abs=0.1)
    assert np.ptp(features["log_change"][0]) > 0.3


def test_sites_that_all_have_the_same_channels_keep_them(tmp_path):
    with detect(tmp_path, clear_and_flood(), {"one": LANDSAT, "other": LANDSAT}) as project:
        assert project.features(project.all_cues()).layout.channels == LANDSAT


@pytest.mark.parametrize(
    ("saved", "applied"), [(["four"], "sentinel"), (["sentinel"], "shuffled"), (["sentinel", "four"], "landsat")]
)
def test_saved_groups_carry_to_other_bands(tmp_path, saved, applied):
    shadowed = scenes.shadowed_pair()
    dates = shadowed[0], scenes.planted(shadowed[1], CLEARING, scenes.ROOF, SIDE)
    with detect(tmp_path / "saved", dates, {name: COMPARABLE[name] for name in saved}) as project:
        project.label(list_shadows(project, saved[0])[1], "shadow", "ignore")
        teach_clearing(project, saved[0])
        project.save_groups(tmp_path / "groups.json")
    with detect(tmp_path / "applied", dates, {applied: COMPARABLE[applied]}) as project:
        assert len(list_shadows(project, applied)) > 10
        project.apply_groups(tmp_path / "groups.json")
        assert len(list_shadows(project, applied)) <= 4
        assert count_clearings(project)[applied] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("bands_by_date", [[scenes.BANDS, SHUFFLED], [[*scenes.BANDS, *"abcdefghijklm"]], [["1", "2"]]])
def test_bands_that_cannot_be_picked_out_are_not_shared(bands_by_date):
    assert SharedBands.find(bands_by_date) is None
