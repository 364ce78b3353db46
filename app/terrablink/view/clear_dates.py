"""Choosing the dates on which changes are easiest to judge by eye."""

from itertools import product

import numpy as np

from terrablink.change.change_dates import STILL, is_long
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.imagery.clouds.screen import UNSUSPECTED
from terrablink.imagery.grid import Box, Grid
from terrablink.view.style import Style, bands_for
from terrablink.view.textures import Textures

_REACH_PX = 20
_NEAREST_DATES = 36  # on each side of the change, of which so many are read:
_MAX_READ = 12
_CLEAR_ENOUGH = 0.97  # of the clearest date's share of clear ground
_USUAL_LIGHT = 1.3  # a brighter date than this, against the others, has snow or haze
_HIGH_SUN = 0.85  # of the highest sun's height; a lower one throws long shadows
_YEAR_DAYS = 365.25
_TROPIC_DEGREES = 23.44
_JUNE_SOLSTICE_DAY = 172
# What each fault costs. Cloud on the spot outweighs all else; then come haze, snow and low sun.
_HIDDEN_SPOT_COST = 20.0
_HIDDEN_SHARE_COST = 5.0
_ODD_LOOK_COST = 4.0
_LOW_SUN_COST = 2.0
_OPPOSITE_SEASON_COST = 1.0
_YEAR_APART_COST = 0.1


def _spread(dates: range) -> list[int]:
    nearest = dates[:_NEAREST_DATES]
    return list(nearest[:: -(-len(nearest) // _MAX_READ)])


def _sun_height(acquisition: Acquisition, grid: Grid) -> float:
    """The sine of the sun's elevation at noon, or 1 if the day or the place is not known."""
    if not (acquisition.when and grid.on_earth):
        return 1.0
    _, latitude = grid.to_lon_lat(grid.width / 2, grid.height / 2)
    turn = 2 * np.pi * (acquisition.when.timetuple().tm_yday - _JUNE_SOLSTICE_DAY) / _YEAR_DAYS
    return float(np.nan_to_num(np.cos(np.radians(latitude - _TROPIC_DEGREES * np.cos(turn))), nan=1))


def _brightness(
    textures: Textures, acquisition: Acquisition, suspected_cloud: CloudMask | None, box: Box
) -> np.ma.MaskedArray:
    """Masked where the ground is hidden."""
    pixels = textures.read(acquisition, box, bands_for(acquisition, Style()), 0)
    hidden = ~pixels.clear
    if suspected_cloud:
        hidden |= suspected_cloud.on(box, 1) != UNSUSPECTED
    return np.ma.masked_array(pixels.values.mean(axis=0), hidden)


def _date_costs(
    textures: Textures, suspected_clouds: dict[str, CloudMask], spot: Box, dates: list[int]
) -> dict[int, float]:
    """For dates on one side of a change, which should look alike. One that does not has haze, snow or cloud."""
    grid = textures.survey.grid
    box = spot.grown(_REACH_PX).within(grid.box)
    acquisitions = [textures.survey.acquisitions[at] for at in dates]
    looks = [
        _brightness(textures, acquisition, suspected_clouds.get(acquisition.id), box) for acquisition in acquisitions
    ]
    usual = np.ma.median(np.ma.stack(looks), axis=0)  # type: ignore[no-untyped-call]
    costs = {}
    for at, acquisition, look in zip(dates, acquisitions, looks, strict=True):
        hidden = np.ma.getmaskarray(look)
        oddness = np.ma.minimum(abs(look / usual - 1), 1).filled(0).mean()
        costs[at] = float(
            _HIDDEN_SPOT_COST * hidden[spot.slices_in(box)].item()
            + _HIDDEN_SHARE_COST * hidden.mean()
            + _ODD_LOOK_COST * oddness
            + _LOW_SUN_COST * (1 - _sun_height(acquisition, grid))
        )
    return costs


def _gap_cost(before: Acquisition, after: Acquisition) -> float:
    if not (before.when and after.when):
        return 0.0
    years = (after.when - before.when).days / _YEAR_DAYS
    whole_years = max(round(years), 1)  # dates a few days apart would show only part of a change
    return _OPPOSITE_SEASON_COST * 2 * abs(years - whole_years) + _YEAR_APART_COST * years


def latest_clear_date(textures: Textures, *, any_sun: bool = False) -> int:
    """The last that is about as clear, and unless `any_sun` has about as high a sun, as any of the recent ones."""
    acquisitions = textures.survey.acquisitions
    recent = range(len(acquisitions) - 1, 0, -1)[:_NEAREST_DATES]
    looks = {at: textures.colourist.samples(acquisitions[at], Style().channels, None) for at in recent}
    clearest = max(share for _, share in looks.values())
    clear = {at: values for at, (values, share) in looks.items() if values.size and share >= _CLEAR_ENOUGH * clearest}
    lights = {at: float(np.median(values)) for at, values in clear.items()}
    usual = np.median(list(lights.values())) if lights else 0.0
    grid = textures.survey.grid
    suns = {at: _sun_height(acquisitions[at], grid) for at, light in lights.items() if light <= _USUAL_LIGHT * usual}
    return next((at for at, sun in suns.items() if any_sun or sun >= _HIGH_SUN * max(suns.values())), recent[0])


def clearest_pair(
    textures: Textures, suspected_clouds: dict[str, CloudMask], spot: Box, first: int, last: int = STILL
) -> tuple[int, int]:
    """A date before the one numbered `first`, and one from it to `last`: clear, well lit, and of one season.

    In a short series the later is `first` itself.
    """
    acquisitions = textures.survey.acquisitions
    if len(acquisitions) == 2:
        return 0, 1
    first = min(max(first, 1), len(acquisitions) - 1)
    befores = _spread(range(first - 1, -1, -1))
    afters = (
        _spread(range(first, min(last + 1, len(acquisitions))))
        if is_long([acquisition.when for acquisition in acquisitions])
        else [first]
    )
    costs = _date_costs(textures, suspected_clouds, spot, befores) | _date_costs(
        textures, suspected_clouds, spot, afters
    )

    def cost(pair: tuple[int, int]) -> float:
        before, after = pair
        return costs[before] + costs[after] + _gap_cost(acquisitions[before], acquisitions[after])

    return min(product(befores, afters), key=cost)
