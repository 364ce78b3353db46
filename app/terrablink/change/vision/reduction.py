"""Tokens as a few bytes each: their principal components in one scene, rounded."""

import hashlib
from collections.abc import Sequence

import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.change.vision.model import DEPTHS

COMPONENTS = 32
"""At each depth."""

_STEPS_PER_SIGMA = 12  # of the first component. A byte then reaches ten sigmas, which a date's own mean may take up
_MOST_STEPS = 127


class Reduction(msgspec.Struct, frozen=True):
    """Little-endian arrays."""

    centres: bytes
    """(depths, width) float16."""
    directions: bytes
    """(depths, width, COMPONENTS) float16, of length 1; or 0, in a model that is narrower than that."""
    steps: tuple[float, ...]
    """What one count stands for, at each depth."""

    def __post_init__(self) -> None:
        whole = len(self.steps) == len(DEPTHS) and len(self.directions) == COMPONENTS * len(self.centres)
        if not (whole and self.centres and np.isfinite(self.axes).all()):
            raise ValueError("the components of its tokens do not fit together")

    @classmethod
    def of(cls, samples_by_date: Sequence[Array]) -> "Reduction":
        """From each date's (tokens, depths, width). What sets a whole date apart, such as its light, is left out."""
        means = [sample.mean(axis=0, dtype=np.float32) for sample in samples_by_date]
        centred = np.concatenate([sample - mean for sample, mean in zip(samples_by_date, means, strict=True)])
        fitted = [_principal_axes(centred[:, depth]) for depth in range(len(DEPTHS))]
        directions, sigmas = zip(*fitted, strict=True)
        steps = tuple(max(sigma, 1e-3) / _STEPS_PER_SIGMA for sigma in sigmas)
        return cls(np.mean(means, axis=0).astype("<f2").tobytes(), np.array(directions, "<f2").tobytes(), steps)

    @property
    def id(self) -> str:
        return hashlib.sha256(self.directions).hexdigest()[:8]

    @property
    def axes(self) -> Array:
        return np.frombuffer(self.directions, "<f2").astype(np.float32).reshape(len(DEPTHS), -1, COMPONENTS)

    def __call__(self, tokens: Array) -> Array:
        """(..., depths, COMPONENTS) int8 from (..., depths, width)."""
        centred = tokens - np.frombuffer(self.centres, "<f2").astype(np.float32).reshape(len(DEPTHS), -1)
        counts = [centred[..., depth, :] @ axes / self.steps[depth] for depth, axes in enumerate(self.axes)]
        return np.stack(counts, axis=-2).round().clip(-_MOST_STEPS, _MOST_STEPS).astype(np.int8)


def _principal_axes(centred: Array) -> tuple[Array, float]:
    """(width, COMPONENTS), strongest first, and the standard deviation along the first."""
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(float) / len(centred))
    strongest = axes[:, ::-1][:, :COMPONENTS]
    return np.pad(strongest, [(0, 0), (0, COMPONENTS - strongest.shape[1])]), float(np.sqrt(max(variances[-1], 0)))
