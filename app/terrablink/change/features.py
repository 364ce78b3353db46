"""What is measured of each cue, and the spaces in which cues are compared.

Bands are in robust standard deviations from their own date's median, so that features compare
between dates and between projects that have the same bands.
"""

from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change.pair import Radiometry, blur, mixing
from terrablink.learning.tables import neighbour_distances, standardised, whitener

VERSION = 1
PATCH = 40
SLOTS = 8
ZONES = ("point", "core", "ring", "far")

_DISTANCE = np.hypot(*(np.indices((PATCH, PATCH)) - PATCH // 2)).ravel()
_WEIGHTS = np.stack(
    [
        np.exp(-0.5 * (_DISTANCE / 1.2) ** 2) * (_DISTANCE < 5),
        np.exp(-0.5 * (_DISTANCE / 2.0) ** 2) * (_DISTANCE < 8),
        (_DISTANCE > 4) & (_DISTANCE < 7.5),
        (_DISTANCE > 8) & (_DISTANCE < 14),
    ],
    axis=1,
)
_WEIGHTS = (_WEIGHTS / _WEIGHTS.sum(axis=0)).astype(np.float32)

NAMES = [
    *(f"{date}_{zone}_{slot + 1}" for date in ("before", "after") for zone in ZONES for slot in range(SLOTS)),
    *(f"log_change_{slot + 1}" for slot in range(SLOTS)),
    *(f"{what}_{zone}" for what in ("before_texture", "after_texture", "likeness") for zone in ("core", "far")),
    "log_area",
    "elongation",
    "persistence",
]
_SPECTRA = slice(2 * len(ZONES) * SLOTS)
_LOG_CHANGE = slice(_SPECTRA.stop, _SPECTRA.stop + SLOTS)
_TEXTURE = slice(_LOG_CHANGE.stop, _LOG_CHANGE.stop + 6)
_SHAPE = slice(_TEXTURE.stop, _TEXTURE.stop + 2)
PERSISTENCE = NAMES.index("persistence")


def slot_mixing(planes: int, other_planes: int) -> Array:
    """(SLOTS, planes): both dates fill the same slots, and the unused ones stay 0."""
    used = min(SLOTS, max(planes, other_planes))
    return np.pad(mixing(planes, used), [(0, SLOTS - used), (0, 0)])


def measure(patches: tuple[Array, Array], dates: tuple[Radiometry, Radiometry], shapes: Array) -> Array:
    """(cues, len(NAMES)), from each date's (planes, cues, PATCH, PATCH) and (cues, 2) area and elongation."""
    count = len(shapes)
    spectra, logs, details = [], [], []
    for patch, date, other in zip(patches, dates, patches[::-1], strict=True):
        zones = patch.reshape(len(patch), count, -1) @ _WEIGHTS
        mix = slot_mixing(len(patch), len(other))
        scaled = (zones - date.median[:, None, None]) / date.spread[:, None, None]
        spectra.append(np.tensordot(mix, scaled, 1).transpose(1, 2, 0).reshape(count, -1))
        logs.append((mix @ (date.logarithm(zones[..., 0]) - date.logarithm(date.median)[:, None])).T)
        # The patches are filtered as one tall image; the zones stop short of where they meet.
        tall = patch[date.structure].reshape(-1, PATCH) / date.spread[date.structure]
        details.append((tall - blur(tall, 2)).reshape(count, -1))
    zones = np.c_[(_WEIGHTS[:, 1] + _WEIGHTS[:, 2]) / 2, _WEIGHTS[:, 3]]
    xx, yy, xy = ((a * b) @ zones for a, b in (details[:1] * 2, details[1:] * 2, details))
    texture = np.c_[np.log(xx + 1e-3), np.log(yy + 1e-3), xy / np.sqrt(xx * yy + 1e-9)]
    columns = *spectra, logs[1] - logs[0], texture, np.log(shapes[:, 0]), shapes[:, 1], np.zeros(count)
    return np.c_[columns].astype(np.float32)


def _spectra(features: Array) -> Array:
    """(date, zone, cues, used slots)."""
    spectra = features[:, _SPECTRA].reshape(len(features), 2, len(ZONES), SLOTS).transpose(1, 2, 0, 3)
    return spectra[..., : max(1, int(spectra.any(axis=(0, 1, 2)).sum()))]


def _unit(rows: Array) -> Array:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)


def directions(features: Array) -> Array:
    """Unit vectors: which way each cue's spectrum moved."""
    return _unit(features[:, _LOG_CHANGE])


def rarity(features: Array) -> Array:
    """How unlike the other cues each is: the distance to its 8th neighbour in what changed at the spot."""
    (x_point, _, x_ring, _), (y_point, _, y_ring, _) = _spectra(features).astype(float)
    change = (y_point - y_ring) - (x_point - x_ring)
    white = (change - change.mean(axis=0)) @ whitener(change, 1e-4, most=6)
    # Drawing in the far ones keeps the brightest of a common kind from passing as rare.
    squashed = _unit(white) * np.arcsinh(np.linalg.norm(white, axis=1, keepdims=True) / 3)
    return neighbour_distances(squashed, 8)[:, -1]


class Spaces(NamedTuple):
    appearance: Array
    """Everything about a cue, for learning what the analyst wants."""
    kind: Array
    """What happened, more than where: cues of one kind lie together on any ground."""
    promise: Array
    """What speaks for a cue beside its score, in units of log rank."""

    @property
    def grouping(self) -> Array:
        """What the tree is built on."""
        return np.c_[self.kind, 0.15 * self.appearance]


def spaces(features: Array) -> Spaces:
    (_, x_core, _, x_far), (y_point, y_core, _, y_far) = _spectra(features)

    def white(values: Array, ground: Array) -> Array:
        return np.arcsinh((values - ground.mean(axis=0)) @ whitener(ground, 0.02, most=4).astype(np.float32))

    change = (y_core - y_far) - (x_core - x_far)
    texture, shape = features[:, _TEXTURE], features[:, _SHAPE]
    blocks = [
        (0.7, np.c_[white(x_core, x_far), white(y_core, y_far)]),
        (0.5, np.c_[white(x_far, x_far), white(y_far, y_far)]),
        (0.3, _unit(change @ whitener(change, 0.05))),
        (0.5, np.arcsinh(np.c_[x_core, y_core])),
        (0.3, standardised(texture)),
        (0.3, standardised(shape)),
        (0.7, features[:, [PERSISTENCE]]),
    ]
    appearance = np.concatenate([weight * _unit_variance(block) for weight, block in blocks], axis=1)
    log_change = features[:, _LOG_CHANGE][:, : x_core.shape[1]]
    kind = np.c_[
        _unit(log_change),
        0.25 * np.log(np.linalg.norm(log_change, axis=1) / np.sqrt(x_core.shape[1]) + 0.1),
        0.08 * shape[:, 0],
        0.3 * texture[:, 4],
        0.2 * features[:, PERSISTENCE],
    ]
    oddness = np.log((white(y_point, y_far) ** 2).sum(axis=1) + 0.5)
    # Detail that differs where the surroundings' agrees; an unusual result; and size.
    promise = standardised(np.c_[texture[:, 4:], oddness, shape[:, 0]]) @ [-0.14, 0.15, 0.1, 0.2]
    return Spaces(appearance.astype(np.float32), kind.astype(np.float32), promise)


def _unit_variance(block: Array) -> Array:
    centred = block - block.mean(axis=0)
    return centred / (np.sqrt(centred.var(axis=0).sum()) + 1e-6)
