import shutil

import numpy as np
import pytest

import scenes
import terrablink

DAYS = ["2020-03-01", "2020-09-01", "2021-03-01", "2021-09-01", "2022-03-01", "2022-09-01", "2023-03-01"]


class Series:
    """Seven dates of grey ground. A red square tells the date by its column."""

    SIZE = 128
    HALF_CLOUDY, ALL_CLOUDY = 2, 5
    CLEAR = (0, 1, 3, 4, 6)
    CLEARING, FLOOD = (40, 90), (40, 112)
    """The clearing lasts from date 3, and the flood is there on dates 3 and 4."""

    @staticmethod
    def marker(date):
        return 80, 16 + 16 * date

    @staticmethod
    def find(pixels, colour):
        """A mask of the pixels that are near a colour."""
        return (abs(np.asarray(pixels)[..., :3].astype(int) - colour) < 70).all(axis=2)

    @classmethod
    def write(cls, folder):
        for date, day in enumerate(DAYS):
            image = scenes.later(np.repeat(scenes.ground(cls.SIZE)[1:2], 4, axis=0), date)
            image = scenes.planted(image, cls.marker(date), (100, 100, 9000, 100), 7)
            if date >= 3:
                image = scenes.planted(image, cls.CLEARING, (5000, 5000, 5000, 200), 11)
            if date in (3, 4):
                image = scenes.planted(image, cls.FLOOD, (50, 50, 50, 7000), 11)
            scenes.write(folder / f"{day}.tif", image, names=scenes.BANDS)
            cloud = np.full((cls.SIZE, cls.SIZE), date == cls.ALL_CLOUDY)
            cloud[:, :40] |= date == cls.HALF_CLOUDY
            scenes.write(folder / f"{day}_cloud.tif", cloud, "uint8")
        return folder


@pytest.fixture(scope="session")
def series_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("briefing")
    terrablink.detect(Series.write(folder / "images"), folder / "series.blink").close()
    return folder / "series.blink"


@pytest.fixture
def series():
    return Series


@pytest.fixture
def briefing(analyst, series_project, tmp_path):
    """On the first date, with the whole scene in view."""
    analyst.open(shutil.copytree(series_project, tmp_path / series_project.name))
    analyst.session.select(None)
    analyst.context.display.set(date=0, mode="single")
    analyst.viewport.navigator.fit(seconds=0)
    analyst.settle()
    return analyst
