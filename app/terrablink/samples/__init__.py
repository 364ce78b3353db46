"""The bundled samples. README.md says where each is from."""

from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent


class Vista(NamedTuple):
    """The tilted view on which a sample opens."""

    col_row: tuple[float, float]
    distance_m: float
    heading: float
    tilt: float
    exaggeration: float
    date: int


class SampleScene(NamedTuple):
    name: str
    title: str
    about: str
    vista: Vista | None = None

    @property
    def folder(self) -> Path:
        return FOLDER / self.name

    @property
    def picture(self) -> Path:
        return FOLDER / f"{self.name}.jpg"


COAST = SampleScene(
    "coast",
    "Virginia coast",
    "Three dates in 3D. Two of them and the relief are simulated",
    Vista(col_row=(455, 480), distance_m=11_000, heading=302, tilt=66, exaggeration=4, date=2),
)
LOGGING = SampleScene("logging", "Logging in Romania", "Sixteen real Sentinel-2 dates, 2016 to 2020")
SAMPLES = COAST, LOGGING

COAST_SHADOW_XY = (440_065, 4_171_785)
"""In the coast's CRS: one of its simulated cloud shadows, which comes early in the queue."""
