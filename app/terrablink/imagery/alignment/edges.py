"""What two dates are matched by."""

from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.imagery.pixels import Pixels

MOST_BANDS = 6
MARGIN_PX = 3
"""So near a mask, the filters would find the mask's own edge."""

_BAND_PASS_PX = (13, 13)


class Edges(NamedTuple):
    """Band-passed edge strength, which seasons and sensors agree on better than on brightness."""

    strength: Array
    """0 where it is not usable."""
    usable: Array
    """1.0 or 0.0."""

    @property
    def nbytes(self) -> int:
        return self.strength.nbytes + self.usable.nbytes

    def part(self, box: Box) -> "Edges":
        inside = np.s_[box.top : box.bottom, box.left : box.right]
        return Edges(self.strength[inside], self.usable[inside])


def edges_of(pixels: Pixels) -> Edges:
    clear = pixels.clear
    energy = np.zeros(clear.shape, np.float32)
    mask = None if clear.all() else clear.view(np.uint8)
    for plane in pixels.values[:: -(-len(pixels.values) // MOST_BANDS)]:
        if (spread := cv2.meanStdDev(plane, mask=mask)[1].item()) > 0:
            smooth = cv2.GaussianBlur(plane, (5, 5), 0.7)
            for across, down in ((1, 0), (0, 1)):
                cv2.accumulateSquare(cv2.Sobel(smooth, -1, across, down, ksize=1, scale=1 / spread), energy)
    strength = cv2.sqrt(cv2.sqrt(energy))
    if mask is None:
        return Edges(strength - cv2.blur(strength, _BAND_PASS_PX), np.ones_like(strength))
    usable = cv2.erode(mask, np.ones((2 * MARGIN_PX + 1,) * 2, np.uint8)).astype(np.float32)
    local = cv2.blur(strength * usable, _BAND_PASS_PX) / np.maximum(cv2.blur(usable, _BAND_PASS_PX), 1e-3)
    return Edges((strength - local) * usable, usable)
