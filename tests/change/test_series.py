"""Events in three dates and more: their dates, their stages, and their seasons."""

from datetime import date

import numpy as np
import pytest

import scenes
import terrablink
from scenes import ground, later, near, planted, save

WATER = (900, 800, 600, 350)
SIZE, AT = 160, (60, 90)


def months(folder, *sides):
    """An image a month, with an object of each side, or none for 0."""
    images = [planted(ground(SIZE), AT, side=side) if side else ground(SIZE) for side in sides]
    return save(folder, *(later(image, seed) for seed, image in enumerate(images)))


def at_the_object(cues, within=4):
    return [cue for cue in cues if near(cue, AT, within) and cue.score > 1]


@pytest.mark.parametrize("month", [2, 3, 5])
def test_an_object_on_one_date_only_is_dated_to_it_and_did_not_last(tmp_path, month):
    paths = months(tmp_path, *(5 * (number == month) for number in range(1, 7)))
    with terrablink.detect(paths, tmp_path / "p.blink") as project:
        (cue,) = at_the_object(project.queue())
    assert (cue.before.month, cue.after.month, cue.lasted) == (month - 1, month, False)


@pytest.mark.parametrize(("side_in_february", "dates"), [(5, (1, 2)), (0, (2, 3))])
def test_a_finding_is_redated_by_a_date_added_in_between(tmp_path, side_in_february, dates):
    january, february, march = months(tmp_path, 0, side_in_february, 5)
    with terrablink.detect([january, march], tmp_path / "p.blink") as project:
        project.label(first := project.queue(1)[0].id, "roof", "important")
    with terrablink.add(tmp_path / "p.blink", february) as project:
        (finding,) = project.findings()
        assert (finding.id, finding.before.month, finding.after.month) == (first, *dates)
        assert not at_the_object(project.queue())


@pytest.mark.parametrize("at_first", [6, 3])
def test_what_grows_is_one_cue_with_its_first_date_and_its_whole_outline(tmp_path, at_first):
    paths = months(tmp_path, 0, 0, 5, 9, 13, 13)
    terrablink.detect(paths[:at_first], tmp_path / "p.blink").close()
    if paths[at_first:]:
        terrablink.add(tmp_path / "p.blink", paths[at_first:]).close()
    with terrablink.open(tmp_path / "p.blink") as project:
        (cue,) = at_the_object(project.queue(), within=6.5)
        assert (cue.before.month, cue.after.month, cue.lasted) == (2, 3, True)
        assert cue.area_px == pytest.approx(13**2, rel=0.1)
        assert any(reason.startswith("Grew") for reason in project.why(cue.id))


def test_a_flood_that_recedes_leads_the_queue_once(tmp_path):
    flooded = planted(ground(SIZE), (80, 80), WATER, 80)
    paths = save(tmp_path, *(later(image, n) for n, image in enumerate([ground(SIZE), flooded, *[ground(SIZE)] * 2])))
    with terrablink.detect(paths, tmp_path / "p.blink") as project:
        first, *others = project.queue(10)
    assert (first.large, first.after.month, first.lasted) == (True, 2, False)
    assert not [cue for cue in others if cue.large and cue.area_px > first.area_px / 2]


@pytest.fixture(scope="module")
def two_years(tmp_path_factory):
    """Simulated. Something faint is built in the winter between two years, and spring looks unlike autumn."""
    folder, rng = tmp_path_factory.mktemp("years"), np.random.default_rng(0)
    spring = 1 + 0.5 * rng.random((1, SIZE // 4, SIZE // 4)).repeat(4, 1).repeat(4, 2)
    for seed, (year, month) in enumerate((year, month) for year in (2021, 2022) for month in (4, 6, 7, 8, 10)):
        image = ground(SIZE)
        if year == 2022:
            image = 0.8 * image + 0.2 * planted(image, AT)
        scenes.write(
            folder / f"{year}-{month:02}-15.tif", later(image * spring ** (month == 4), seed), names=scenes.BANDS
        )
    terrablink.detect(folder, folder / "p.blink").close()
    return folder / "p.blink"


def test_a_change_lost_between_two_seasons_is_found_between_two_years_and_dated(two_years):
    with terrablink.open(two_years) as project:
        first, *others = project.queue()
        assert near(first, AT, 3)
        assert first.before.date() == date(2021, 10, 15)
        assert first.after.year == 2022
        seasonal = "Found between the same season of two years, which the chips show"
        assert any(seasonal in project.why(cue.id) for cue in (first, *others[:50]))
        assert not at_the_object(others)


@pytest.mark.parametrize(
    ("before", "after"),
    [("2021-07", date(2022, 8, 15)), (("2021-06", "2021-10"), ("2022-6", "2022-10-15")), (2021, "2022")],
)
def test_any_two_dates_or_periods_are_compared(two_years, tmp_path, before, after):
    with terrablink.open(two_years) as project:
        project.save_as(tmp_path / "copy.blink")
    with terrablink.open(tmp_path / "copy.blink") as project:
        known = {cue.id for cue in project.queue()}
        assert near(project.compare(before, after)[0], AT, 3)
        project.undo()
        assert {cue.id for cue in project.queue()} == known


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (2022, 2021, "ends before"),
        (2021, ("2021-08", 2022), "ends before"),
        (2019, 2022, "no date in 2019"),
        ("July", 2022, "not a year, month or day"),
    ],
)
def test_periods_that_cannot_be_compared_are_refused(two_years, before, after, message):
    with terrablink.open(two_years) as project, pytest.raises(terrablink.Error, match=message):
        project.compare(before, after)
