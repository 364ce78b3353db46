"""How well the queue, the large-change pass, the cloud screen and the maps serve an analyst.

All go through public calls, on the samples' real ground. Changes are either simulated with ragged edges and real
texture, or are the real clearings of the logging sample. Each floor is a little below the figure that the code has,
so that a bad weight fails; it sets no goal. After a deliberate change, `pytest -s` prints the figures.
"""

from importlib import resources

import numpy as np
import pytest
import rasterio
from rasterio.features import geometry_mask
from scipy import ndimage

import scenes
import terrablink

SAMPLES = resources.files("terrablink.samples")
SIDE = 400
PATH_RADIANCE = np.reshape([720, 450, 250, 130], (4, 1, 1))  # which no shadow takes away


def require(floors, **figures):
    print({name: round(float(figure), 3) for name, figure in figures.items()})
    assert {name: figure for name, figure in figures.items() if figure < floors[name]} == {}


def f1(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def pixel(project, cue):
    col, row = project.site().survey.grid.to_pixel(cue.x, cue.y)
    return int(row), int(col)


def outline_mask(project, cue):
    grid = project.site().survey.grid
    return geometry_mask([project.outline(cue.id)], grid.box.shape, grid.transform, invert=True)


def detect(folder, *dates, **options):
    return terrablink.detect(scenes.save(folder, *dates, **options), folder / "p.blink")


# Simulating


def land(side=SIDE):
    return scenes.ground(1000)[:, 450 : 450 + side, 100 : 100 + side]


def fractal(rng, scale_px, side=SIDE):
    """Noise with features of that size and smaller, and a standard deviation of 1."""
    sigmas = scale_px, scale_px / 3, scale_px / 8
    field = sum(sigma**1.6 * ndimage.gaussian_filter(rng.normal(size=(side, side)), sigma) for sigma in sigmas)
    return field / field.std()


def ragged_mask(rng, share, scale_px, side=SIDE):
    field = fractal(rng, scale_px, side)
    return field > np.quantile(field, 1 - share)


def spectrum(*values):
    return np.reshape(values, (-1, 1, 1))


def blend(image, cover, share):
    return image + ndimage.gaussian_filter(np.asarray(share, float), 0.5) * (cover - image)


def next_season(image, rng):
    """Plants grow unevenly, and the sensor adds a shift of part of a pixel, a gain and noise."""
    greenness = np.clip((image[3] - image[2]) / (image[3] + image[2]), 0, 1)
    growth = greenness * (0.5 + 0.3 * fractal(rng, 10, len(greenness)))
    grown = PATH_RADIANCE + (image - PATH_RADIANCE) * (1 + growth * spectrum(-0.2, 0.12, -0.4, 0.5))
    return 1.04 * ndimage.shift(grown, (0, 0.3, -0.4), order=1, mode="nearest") + rng.normal(0, 15, image.shape)


def shade(image, share):
    return image - 0.7 * share * np.maximum(image - PATH_RADIANCE, 0)


# The queue

KINDS = ("roof", "tint", "moved", "speck", "rough", "field")
"""Bare ground; a faint odd colour; other real ground; one bright pixel; new texture; and a wide faint colour."""
SPACING_PX = 25


def plant_small_changes(rng):
    """Two dates, and the kind of each planted change by its place. Shadows and harvested fields lie between them."""
    before = land()
    after, kinds = before.copy(), {}
    rows, cols = np.indices((SIDE, SIDE))
    rag = 0.25 * fractal(rng, 2)
    lattice = np.mgrid[25 : SIDE - 24 : SPACING_PX, 25 : SIDE - 24 : SPACING_PX].reshape(2, -1).T
    for number, (row, col) in enumerate(rng.permutation(lattice)[:150] + rng.integers(-4, 5, (150, 2))):
        window = np.s_[:, row - 12 : row + 13, col - 12 : col + 13]
        here, kind = after[window], (*KINDS, "shadow", "shadow", "harvest", "harvest")[number % 10]
        radius = {"shadow": 6, "harvest": 6, "speck": 0.6, "field": 8}.get(kind, 3) * rng.uniform(0.8, 1.3)
        inside = np.hypot(rows - row, cols - col)[window[1:]] / radius + rag[window[1:]] * (kind != "speck") < 1
        cover = {
            "roof": here + 0.3 * (spectrum(2600, 2700, 2900, 3200) - here),
            "tint": here * spectrum(1.13, 0.94, 1, 1),
            "moved": np.roll(before, rng.integers(40, 300, 2), (1, 2))[window],
            "speck": here + spectrum(1500, 900, 1700, 600),
            "rough": here + rng.normal(0, 330, here.shape[1:]),
            "field": here * spectrum(0.94, 1.13, 0.94, 1),
            "shadow": shade(here, 0.6),
            "harvest": here * spectrum(1.05, 1.08, 1.3, 0.8),
        }[kind]
        after[window] = blend(here, cover, inside)
        if kind in KINDS:
            kinds[row, col] = kind
    return before, next_season(after, rng), kinds


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The project, and the planted change that each cue shows, as its place and kind."""
    before, after, kinds = plant_small_changes(np.random.default_rng(0))
    places = np.array(list(kinds))
    with detect(tmp_path_factory.mktemp("site"), before, after.clip(1)) as project:
        shown = {}
        for cue in project.queue():
            distance = abs(places - pixel(project, cue)).max(axis=1)
            place = tuple(places[distance.argmin()])
            if distance.min() <= (8 if kinds[place] == "field" else 4):
                shown[cue.id] = place, kinds[place]
        yield project, shown


def earliness(cues, shown, kinds=KINDS, looks=150):
    """The share of the planted changes of some kinds that has been found, averaged over the first looks."""
    first_look = {}
    for look, cue in enumerate(cues[:looks]):
        if cue.id in shown and shown[cue.id][1] in kinds:
            first_look.setdefault(shown[cue.id], look)
    return sum(looks - look for look in first_look.values()) / (looks * 15 * len(kinds))


def review(project, interest_of, looks):
    """The cues in the order that an analyst meets them, who labels each. The labels are then taken back."""
    seen = []
    for _ in range(looks):
        seen += project.queue(1)
        interest = interest_of(seen[-1])
        project.label(seen[-1].id, interest, interest)
    project.unlabel([cue.id for cue in seen])
    return seen


def test_the_detector_scores_every_kind_of_change(site):
    project, shown = site
    by_score = sorted(project.queue(), key=lambda cue: -cue.score)
    floors = {"every": 0.5, "roof": 0.89, "tint": 0.37, "moved": 0.66, "speck": 0.37, "rough": 0.51, "field": 0.08}
    require(floors, every=earliness(by_score, shown), **{kind: earliness(by_score, shown, [kind]) for kind in KINDS})


def test_unaided_the_queue_brings_changes_before_shadows_and_harvests(site):
    project, shown = site
    cues = project.queue()
    floors = {"every": 0.48, "roof": 0.89, "tint": 0.39, "moved": 0.66, "speck": 0.21, "rough": 0.46, "field": 0.15}
    require(floors, every=earliness(cues, shown), **{kind: earliness(cues, shown, [kind]) for kind in KINDS})


@pytest.mark.parametrize(("wanted", "floor"), [("tint", 0.65), ("moved", 0.63), ("rough", 0.28)])
def test_labels_bring_the_wanted_kind_forward(site, wanted, floor):
    project, shown = site
    seen = review(project, lambda cue: "important" if wanted in shown.get(cue.id, ()) else "ignore", 50)
    require({wanted: floor}, **{wanted: earliness(seen, shown, [wanted], 50)})


# Row and column of each simulated change in the coast sample, as app/terrablink/samples/build.py plants them.
LASTING = [(854, 160), (550, 271), (603, 543), (803, 238), (501, 411), (698, 357)]
BOATS = [(870, 722), (351, 893)]


def test_the_changes_of_the_coast_come_early_among_115_shadows(tmp_path):
    def plant_at(cue):
        return next((at for at in LASTING + BOATS if abs(np.subtract(at, pixel(project, cue))).max() <= 7), None)

    with terrablink.detect(str(SAMPLES / "coast"), tmp_path / "coast.blink") as project:
        assert not any(cue.large for cue in project.queue(10))
        assert len({plant_at(cue) for cue in project.queue(20)} & {*LASTING}) >= 5
        seen = review(project, lambda cue: "important" if plant_at(cue) else "ignore", 15)
        assert {plant_at(cue) for cue in seen} >= {*LASTING, *BOATS}


def summer_red(year):
    reds = []
    for path in (SAMPLES / "logging").glob(f"{year}-0[6-9]-*.tif"):
        with rasterio.open(path) as file, rasterio.open(path.parent / "scl" / path.name) as classes:
            if np.isin(classes.read(), (4, 5)).mean() > 0.9:  # vegetation and soil
                reds.append(file.read(3).astype(float))
    red = np.median(reds, axis=0)
    return red - np.median(red)


def test_the_first_cues_of_the_logging_sample_lie_on_clearings(tmp_path):
    """The reference is computed, not labelled: cleared ground is redder than in the last clear summer."""
    rise = np.diff([summer_red(year) for year in (2016, 2017, 2019, 2020)], axis=0)  # 2018 has one summer date
    cleared = ndimage.binary_dilation((rise > 200).any(axis=0), iterations=2)
    with terrablink.detect(str(SAMPLES / "logging"), tmp_path / "logging.blink") as project:
        assert not any(cue.large and not cue.lasted for cue in project.queue(10)), "a season leads"
        hits = [cleared[pixel(project, cue)] for cue in project.queue(15)]
    assert cleared.mean() < 0.5
    assert sum(hits) >= 12


# Large changes

SMALL_SIDE = 200


def flood_most_of_the_scene(rng):
    truth, before = ragged_mask(rng, 0.6, 25, SMALL_SIDE), land(SMALL_SIDE)
    water = spectrum(*scenes.WATER) + 0.1 * (before - before.mean(axis=(1, 2), keepdims=True))
    return before, next_season(blend(before, water, truth), rng), truth


def bury_most_of_the_scene(rng):
    """The ash is about as bright as the land, so only its lack of detail tells which of the two has changed."""
    truth, before = ragged_mask(rng, 0.6, 25, SMALL_SIDE), land(SMALL_SIDE)
    ash = np.median(before, axis=(1, 2), keepdims=True) * spectrum(1.6, 1.7, 2, 0.7)
    return before, scenes.later(blend(before, ash, truth)), truth


def burn_under_sloping_haze(rng):
    truth, before = ragged_mask(rng, 0.2, 20, SMALL_SIDE), land(SMALL_SIDE)
    burnt = blend(before, before * spectrum(0.8, 0.65, 0.7, 0.3), truth)
    return before, scenes.later(burnt) + 4.0 * np.arange(SMALL_SIDE), truth


def flood_fields_in_radar(rng):
    """Dykes cut it into small fields, which are only four times darker than the land."""
    rows, cols = np.indices((SMALL_SIDE, SMALL_SIDE))
    truth = ragged_mask(rng, 0.35, 20, SMALL_SIDE) & (rows % 22 > 4) & (cols % 22 > 4)
    power = land(SMALL_SIDE)[1:2] ** 2
    before, after = (np.sqrt(date * rng.gamma(4, 1 / 4, power.shape)) for date in (power, power / (1 + 3 * truth)))
    return before, after, truth


@pytest.mark.parametrize(
    ("simulate", "floor"),
    [
        (flood_most_of_the_scene, 0.97),
        (bury_most_of_the_scene, 0.965),
        (burn_under_sloping_haze, 0.985),
        (flood_fields_in_radar, 0.93),
    ],
)
def test_a_ragged_event_is_the_first_cue_and_its_outline_holds_it(tmp_path, simulate, floor):
    before, after, truth = simulate(np.random.default_rng(0))
    with detect(tmp_path, before, after.clip(1)) as project:
        (first,) = project.queue(1)
        assert first.large
        require({"f1": floor}, f1=f1(outline_mask(project, first), truth))


def test_neither_a_season_nor_a_contrast_stretch_leads_the_queue(tmp_path):
    rng, before = np.random.default_rng(0), land(SMALL_SIDE)[2::-1]
    after = next_season(scenes.planted(land(SMALL_SIDE), side=7), rng)[2::-1]
    low, high = np.percentile(before, (2, 98), axis=(1, 2), keepdims=True)
    with detect(tmp_path, 1 + 254 * np.clip((before - low) / (high - low), 0, 1), after) as project:
        assert scenes.near(project.queue(1)[0], within=4)


# Cloud


def suspected_mask(project):
    assert project.site().suspected_clouds()
    (cloud_mask,) = project.site().suspected_clouds().values()
    return cloud_mask.read_box(project.site().survey.grid.box) > 0


@pytest.mark.parametrize(
    ("scale_px", "floors"),
    [(5, {"cloud": 0.67, "shadow": 0.74, "spared": 0.94}), (20, {"cloud": 0.95, "shadow": 0.95, "spared": 0.965})],
    ids=["cumulus", "banks"],
)
def test_simulated_cloud_and_its_shadow_are_suspected_and_the_ground_is_spared(tmp_path, scale_px, floors):
    rng = np.random.default_rng(0)
    field = fractal(rng, scale_px)
    opacity = np.clip(1.5 * (field - np.quantile(field, 0.88)), 0, 0.9)
    shadow = np.clip(2 * ndimage.shift(opacity, (-30, -22), order=0), 0, 1)
    shaded = shade(next_season(land(), rng), shadow)
    with detect(tmp_path, land(), blend(shaded, spectrum(7000, 6900, 7000, 7400), opacity)) as project:
        suspected = suspected_mask(project)
    clear = ~ndimage.binary_dilation(opacity + shadow > 0, iterations=3)
    cloud, shadow = suspected[opacity > 0.05].mean(), suspected[shadow > 0.6].mean()
    require(floors, cloud=cloud, shadow=shadow, spared=1 - suspected[clear].mean())


def test_under_real_cloud_with_no_mask_the_first_cues_lie_on_the_ground(tmp_path):
    images = [SAMPLES / f"logging/{day}.tif" for day in ("2018-08-15", "2019-09-14")]
    with rasterio.open(images[0]) as before, rasterio.open(images[1]) as after:
        dates = before.read(), after.read()
    cloud = dates[1][0] > 1200
    with detect(tmp_path, *dates) as project:
        on_ground = np.mean([not cloud[pixel(project, cue)] for cue in project.queue(10)])
        suspected = suspected_mask(project)
    floors = {"on_ground": 0.9, "cloud": 0.99, "spared": 0.43}
    require(floors, on_ground=on_ground, cloud=suspected[cloud].mean(), spared=1 - suspected.mean())


# Maps


def click_through(project, truth, clicks):
    """The map's F1 after each click of an analyst, who clicks deepest inside its largest error."""
    grid, mapped, scores = project.site().survey.grid, np.zeros(truth.shape, bool), []
    clicked = mapped.copy()
    for _ in range(clicks):
        errors = truth & ~mapped & ~clicked, mapped & ~truth & ~clicked
        depth = max((ndimage.distance_transform_edt(np.pad(error, 1))[1:-1, 1:-1] for error in errors), key=np.max)
        row, col = np.unravel_index(depth.argmax(), depth.shape)
        clicked[row, col] = True
        project.teach(*map(float, grid.to_xy(col + 0.5, row + 0.5)), "change" if truth[row, col] else None)
        mapped = project.maps().at().read(0, grid.box).group[0] > 0
        scores.append(f1(mapped, truth))
    return scores


def test_a_map_tells_faint_burns_from_shadows_and_harvests(tmp_path):
    rng, before = np.random.default_rng(0), land(SMALL_SIDE)
    burns, harvests = ragged_mask(rng, 0.12, 7, SMALL_SIDE), ragged_mask(rng, 0.15, 6, SMALL_SIDE)
    after = blend(before, before * spectrum(1.05, 1.08, 1.3, 0.7), harvests & ~burns)
    after = shade(
        blend(after, before * spectrum(0.95, 0.85, 0.95, 0.6), burns), np.clip(fractal(rng, 9, SMALL_SIDE) - 1, 0, 0.6)
    )
    with detect(tmp_path, before, next_season(after, rng)) as project:
        scores = click_through(project, burns, 10)
    require({"early": 0.28, "late": 0.66}, early=np.mean(scores[:3]), late=np.mean(scores[5:]))


def test_a_map_of_real_clearings_is_learnt_in_a_few_clicks(tmp_path):
    """The reference is computed, not labelled: it is where the summer's median red rose."""
    cleared = ndimage.binary_opening(summer_red(2019) - summer_red(2017) > 150)
    images = [SAMPLES / f"logging/{day}.tif" for day in ("2017-08-05", "2019-08-20")]
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        scores = click_through(project, cleared, 10)
    require({"early": 0.52, "late": 0.59}, early=np.mean(scores[:3]), late=np.mean(scores[5:]))
