"""What tokens say of a change: how great it is, and how like another."""

import numpy as np

from terrablink.arrays import Array
from terrablink.change.vision.archive import Sides
from terrablink.change.vision.model import DEEP, SHALLOW
from terrablink.change.vision.token_file import GROUND, UNSEEN

_BEFORE_WEIGHT = 0.5  # what a place became says more of its kind than what it was


def unit(vectors: Array) -> Array:
    """Along the last axis. 0 stays 0."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-6))


def on_the_ground(sides: Sides) -> Array:
    return (sides.before.state == GROUND) & (sides.after.state == GROUND)


def distance(sides: Sides, depth: int = SHALLOW) -> Array:
    """(rows, columns): between the two dates' tokens. Unrelated ground is about 1.4 apart, and unseen 0."""
    gap = sides.after.values[..., depth, :] - sides.before.values[..., depth, :]
    return np.linalg.norm(gap, axis=-1) * ((sides.before.state != UNSEEN) & (sides.after.state != UNSEEN))


def signature(sides: Sides) -> Array:
    """(rows, columns, 2 * components) vectors of length 1, which lie close together for changes of one kind."""
    before, after = (unit(side.values[..., DEEP, :]) for side in (sides.before, sides.after))
    return unit(np.concatenate([_BEFORE_WEIGHT * before, after], axis=-1))
