"""A plug-in of each kind: a provider, a detector, a cue feature and an export format."""

import re
from functools import partial

import numpy as np

from terrablink.change.cues.features.group import FeatureGroup
from terrablink.change.detectors.detector import Detector
from terrablink.export import Format
from terrablink.imagery.sources.interface import Claim, meanings

NAME = re.compile(r"(?P<scene>ACME\d_\d{8}T\d{6})_(?P<layer>\w+)")


def claim(file):
    """`ACME1_20240612T101500_MS.tif`, with `_CLOUD` and `_SUN` beside it."""
    found = NAME.fullmatch(file.stem)
    if not found:
        return None
    if found["layer"] == "MS":
        return Claim(found["scene"], "Acme", meanings(["nir", "red", "green"], scale=1e-4, fill=0))
    if found["layer"] == "CLOUD":
        return Claim(found["scene"], "Acme", mask="flag")
    return Claim(found["scene"], extra=True)


def fit(samples, x_planes):
    return partial(score, samples.mean(axis=1), samples.std(axis=1) + 1e-6)


def score(mean, spread, both):
    """The greatest difference of standardised bands."""
    x, y = np.split(((both.T - mean) / spread).T, 2)
    return abs(y - x).max(axis=0)


def measure_glare(cues):
    """How far the brightest pixel around each peak stands above the later date's median."""
    brightest = cues.patches(1).max(axis=(2, 3)).T
    later = cues.dates[1]
    return ((brightest - later.median) / later.spread).mean(axis=1, keepdims=True)


def write_peaks(project, path):
    path.write_text("".join(f"{cue.x} {cue.y}\n" for cue in project.findings()))


DETECTOR = Detector.of_pixels(fit)
GLARE = FeatureGroup("glare", 1, lambda channels: ["glare"], measure_glare, weight=0.2)
PEAKS = Format("Peaks", (".xy",), write_peaks)
