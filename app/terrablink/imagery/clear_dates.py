"""Choosing the clearest dates: for the window, the report, and detection."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery import band_roles
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.filters import median_through_time
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.reader import Reader

YEAR_DAYS = 365.25
_TROPIC_DEGREES = 23.44
_JUNE_SOLSTICE_DAY = 172


@dataclass(frozen=True)
class ClearDateParams:
    """What makes a date easy to judge by eye."""

    max_dates: int = 36
    """How far to look back from the end of a series, or each way from a change."""
    as_clear: float = 0.97
    """Of the clearest date's clear ground."""
    max_brightness: float = 1.3
    """Times that of the median clear date. A brighter one has snow or haze."""
    high_sun: float = 0.85
    """Of the highest sun's height. A lower one throws long shadows."""

    playable: float = 0.9
    """Of the clearest date's clear ground. Playback skips a date that has less."""

    # For one spot. Cloud on it outweighs all else; then come haze, snow and low sun.
    max_dates_read: int = 12
    max_read_px: int = 128
    surroundings_px: int = 20
    masked_spot_cost: float = 20.0
    missed_change_cost: float = 10.0
    masked_share_cost: float = 5.0
    odd_brightness_cost: float = 4.0
    low_sun_cost: float = 2.0
    opposite_season_cost: float = 1.0
    year_apart_cost: float = 0.1


PARAMS = ClearDateParams()


def select_clearest(clear_shares: Mapping[int, float], tolerance: float) -> list[int]:
    """The dates that have at least `tolerance` times the clearest one's share, in the order given."""
    least = tolerance * max(clear_shares.values())
    return [index for index, share in clear_shares.items() if share >= least]


def measure_clear_share(reader: Reader, acquisition: Acquisition, box: Box) -> float:
    """How much of a box has data that neither the provider's mask nor the cloud screen hides."""
    level = (max(box.shape) // PARAMS.max_read_px).bit_length()
    pixels = reader.read_bands(acquisition, _colour_bands(acquisition)[:1], box.coarsen(2**level), level)
    return float(pixels.clear.mean())


def select_playable(indexes: Sequence[int], clear_shares: Mapping[int, float]) -> list[int]:
    """Those of some dates that are about as clear as any date, or have no share. The clearest two always stay."""
    known = sorted(clear_shares[index] for index in indexes if index in clear_shares)
    if len(known) < 2:
        return list(indexes)
    least = min(PARAMS.playable * max(clear_shares.values()), known[-2])
    return [index for index in indexes if clear_shares.get(index, least) >= least]


def find_clear_dates(reader: Reader, indexes: Sequence[int], *, any_sun: bool = False) -> list[int]:
    """Those of the last of some dates that are about as clear as any, and have no snow or haze. Never empty.

    Unless `any_sun`, they also have about as high a sun as any, which passes over a winter's long shadows.
    """
    if len(indexes) == 1:
        return list(indexes)
    acquisitions = reader.survey.acquisitions
    samples = {
        index: reader.sample(acquisitions[index], _colour_bands(acquisitions[index]))
        for index in indexes[-PARAMS.max_dates :]
    }
    clear = select_clearest({index: sample.clear_share_of_scene for index, sample in samples.items()}, PARAMS.as_clear)
    brightness = {index: float(np.median(samples[index].values)) for index in clear if samples[index].values.size}
    if brightness:
        brightest = PARAMS.max_brightness * np.median(list(brightness.values()))
        clear = [index for index in brightness if brightness[index] <= brightest] or clear
    if any_sun:
        return clear
    heights = {index: max(_sun_height(acquisitions[index], reader.grid), 0) for index in clear}
    return select_clearest(heights, PARAMS.high_sun)


def find_latest_clear_date(reader: Reader, *, any_sun: bool = False) -> int:
    """Of a survey with two or more dates. It is never the first, which shows no change."""
    return find_clear_dates(reader, range(1, len(reader.times)), any_sun=any_sun)[-1]


def find_clearest_pair(reader: Reader, spot: Box, first: int, last: int) -> tuple[int, int]:
    """A date before `first`, and one from `first` to `last`, on which a pixel is clear, well lit and in one season."""
    acquisitions = reader.survey.acquisitions
    if len(acquisitions) == 2:
        return 0, 1
    first = min(max(first, 1), len(acquisitions) - 1)
    last = min(max(last, first), len(acquisitions) - 1)
    befores, afters = _thin(range(first - 1, -1, -1)), _thin(range(first, last + 1))
    return choose_clearest_pair(reader, spot, dict.fromkeys(befores, 0.0), dict.fromkeys(afters, 0.0))


def choose_clearest_pair(
    reader: Reader, spot: Box, befores: Mapping[int, float], afters: Mapping[int, float]
) -> tuple[int, int]:
    """One of each, in order, on which a box is clear. Each date comes with the share of the change that it misses."""
    acquisitions = reader.survey.acquisitions
    before_costs, after_costs = _date_costs(reader, spot, list(befores)), _date_costs(reader, spot, list(afters))

    def cost(pair: tuple[int, int]) -> float:
        before, after = pair
        missed = PARAMS.missed_change_cost * (befores[before] + afters[after])
        return before_costs[before] + after_costs[after] + _gap_cost(acquisitions[before], acquisitions[after]) + missed

    return min((pair for pair in product(befores, afters) if pair[0] < pair[1]), key=cost)


def _colour_bands(acquisition: Acquisition) -> tuple[int, ...]:
    return band_roles.choose_colour_bands(acquisition.band_names)


def _sun_height(acquisition: Acquisition, grid: Grid) -> float:
    """The sine of the sun's elevation at noon, or 1 if the day or the place is not known."""
    if not (acquisition.when and grid.on_earth):
        return 1.0
    _, latitude = grid.to_lon_lat(grid.width / 2, grid.height / 2)
    turn = 2 * np.pi * (acquisition.when.timetuple().tm_yday - _JUNE_SOLSTICE_DAY) / YEAR_DAYS
    return float(np.nan_to_num(np.cos(np.radians(latitude - _TROPIC_DEGREES * np.cos(turn))), nan=1))


def _thin(indexes: range) -> list[int]:
    """An even few of the nearest."""
    nearest = indexes[: PARAMS.max_dates]
    return list(nearest[:: -(-len(nearest) // PARAMS.max_dates_read)])


def _date_costs(reader: Reader, spot: Box, indexes: Sequence[int]) -> dict[int, float]:
    """For dates on one side of a change, which should look alike. One that does not has haze, snow or cloud."""
    level = (max(spot.shape) // PARAMS.max_read_px).bit_length()
    box = spot.grow(PARAMS.surroundings_px).intersect(reader.grid.box).coarsen(2**level)
    acquisitions = [reader.survey.acquisitions[index] for index in indexes]
    brightness = [_read_brightness(reader, acquisition, box, level) for acquisition in acquisitions]
    usual = median_through_time(brightness)
    costs = {}
    for index, acquisition, own in zip(indexes, acquisitions, brightness, strict=True):
        masked = np.isnan(own)
        ratio = np.divide(own, usual, out=np.ones_like(own), where=~masked & (usual != 0))
        costs[index] = float(
            PARAMS.masked_spot_cost * masked[spot.coarsen(2**level).slices_in(box)].mean()
            + PARAMS.masked_share_cost * masked.mean()
            + PARAMS.odd_brightness_cost * np.minimum(abs(ratio - 1), 1).mean()
            + PARAMS.low_sun_cost * (1 - _sun_height(acquisition, reader.grid))
        )
    return costs


def _read_brightness(reader: Reader, acquisition: Acquisition, box: Box, level: int) -> Array:
    """NaN where the ground is masked."""
    pixels = reader.read_bands(acquisition, _colour_bands(acquisition), box, level)
    return np.where(pixels.clear, pixels.values.mean(axis=0), np.float32(np.nan))


def _gap_cost(before: Acquisition, after: Acquisition) -> float:
    if not (before.when and after.when):
        return 0.0
    years = (after.when - before.when).days / YEAR_DAYS
    whole_years = max(round(years), 1)  # dates a few days apart would show only part of a change
    return PARAMS.opposite_season_cost * 2 * abs(years - whole_years) + PARAMS.year_apart_cost * years
