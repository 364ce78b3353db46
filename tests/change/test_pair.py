"""What is done to a pair of dates before it is scored."""

import numpy as np

from terrablink.change import pair
from terrablink.change.channels import Channels
from terrablink.imagery.filters import fill_masked
from terrablink.imagery.masks import CLOUD
from terrablink.imagery.pixels import Pixels


def test_masked_pixels_are_filled_part_by_part_as_if_at_once():
    values = np.random.default_rng(0).uniform(100, 900, (2, 420, 500)).astype(np.float32)
    state = np.zeros((420, 500), np.uint8)
    state[0], state[:, -2:], state[170:230, 40:90], state[300, 250] = CLOUD, CLOUD, CLOUD, CLOUD
    date = pair.Radiometry.of(values.reshape(2, -1), ["red", "nir"], Channels([["red", "nir"]]))
    both = pair.prepare_pair(Pixels(values, state), Pixels(values[::-1], 0 * state), (date, date))
    for filled, given in ((both.x, values), (both.y, values[::-1])):
        np.testing.assert_allclose(filled, fill_masked(given, state == 0, 3, prior=date.median), rtol=1e-5)


def test_log_brightness_is_flat_below_the_haze_and_turns_shade_into_an_offset():
    values = np.array([0, 100, 500, 4000], np.uint16)
    np.testing.assert_allclose(pair.log_brightness(values, 100, 50), np.log([50, 50, 450, 3950]), rtol=1e-6)
    lit, shaded = (pair.log_brightness(100 + light * values[2:], 100, 0) for light in (1.0, 0.5))
    np.testing.assert_allclose(lit - shaded, np.log(2), rtol=1e-5)
