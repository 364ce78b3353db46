"""A segmenting model's objects, on simulated roofs that are planted on real ground.

Most tests use a stand-in that floods by colour, in pictures of 512 px.
"""

import os
import shutil
from itertools import combinations

import numpy as np
import pytest
import shapely
from shapely import affinity

import image_models
import scenes
import terrablink
from terrablink.embeddings import model as models
from terrablink.embeddings import model_lookup
from terrablink.errors import Cancelled
from terrablink.imagery.grid import Box
from terrablink.mapping.map_tiles import rasterize_mask
from terrablink.mapping.segmenting.shadows import ShadowTrimmer
from terrablink.project.objects import segmenting

pytestmark = image_models.needs_extra

box = shapely.box
RED, WHITE, BLUE = (500, 600, 5200, 3100), (5200, 5200, 5200, 3100), (5200, 700, 500, 900)
HOUSES = [box(left, top, left + 36, top + 28) for top in (24, 104) for left in (24, 104, 184)]
TERRACE = {box(24, 184, 56, 216): RED, box(56, 184, 88, 216): WHITE}
SHEDS = [box(140, 184, 172, 216), box(200, 184, 232, 216)]
BARE = [(80, 12), (160, 80), (12, 160), (112, 240), (240, 160)]
TRANSFORM = image_models.FINE["transform"]


def plant(image, spectra):
    image = image.copy()
    for shape, spectrum in spectra.items():
        image[:, rasterize_mask(shape, Box(0, 0, *image.shape[1:]))] = np.c_[list(spectrum)]
    return image


def red(shapes):
    return dict.fromkeys(shapes, RED)


def to_map(shape_px):
    return affinity.affine_transform(shape_px, TRANSFORM.to_shapely())


def teach(project, shapes, group="house", **options):
    for shape in shapes:
        project.teach(*to_map(shape).centroid.coords[0], group, **options)


def save(folder, *dates, size=256, place=image_models.FINE):
    """Each date is given as what is planted on it."""
    ground = scenes.ground(size) // 4 + 600
    images = [scenes.later(plant(ground, spectra), seed) for seed, spectra in enumerate(dates)]
    return scenes.save(folder, *images, place=place)


def detect(folder, *dates, taught, size=256):
    project = terrablink.detect(save(folder, *dates, size=size), folder / "p.blink", analyst="ana")
    teach(project, taught)
    teach(project, map(shapely.Point, BARE), None)
    return project


def match(objects, shapes, least=0.8):
    """The one object of each shape, of which there must be no others."""

    def overlap(one, shape):
        return (one.outline & to_map(shape)).area / (one.outline | to_map(shape)).area

    found = [max(objects, key=lambda one, shape=shape: overlap(one, shape)) for shape in shapes]
    assert min(map(overlap, found, shapes)) >= least
    assert len(objects) == len(shapes)
    return found


def origins(objects):
    return {one.origin for one in objects}


def count(project):
    return project.maps().totals(groups="house").overall[0].count


def steps(project):
    return [event.action for sitting in project.sittings() for event in sitting.events].count("segment")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return image_models.tiny_segmenter(tmp_path_factory.mktemp("models") / "sam")


@pytest.fixture
def network(monkeypatch):
    return image_models.colour_segmenter(monkeypatch)


@pytest.fixture(scope="module")
def street_path(tmp_path_factory):
    built = red(HOUSES) | TERRACE | dict.fromkeys(SHEDS, BLUE)
    with detect(tmp_path_factory.mktemp("street"), {}, built, taught=[*HOUSES[:2], *TERRACE]) as project:
        teach(project, SHEDS[:1], None)
    return project.path


@pytest.fixture
def street(street_path, tmp_path):
    with terrablink.open(shutil.copytree(street_path, tmp_path / "p.blink"), analyst="ana") as project:
        yield project


@pytest.fixture
def outlined(street, network, model):
    street.objects("house", model=model)
    return street


def test_each_house_gets_the_models_outline_and_a_terrace_is_split(street, network, model):
    found = match(street.objects("house", model=model), [*HOUSES, *TERRACE])
    assert origins(found) == {"segmented"}
    assert max(len(one.outline.exterior.coords) - 1 for one in found) <= 6
    assert count(street) == len(found)
    assert not list(street.path.rglob("*.npz"))


def test_a_run_is_one_step_that_changes_the_digest_and_not_the_class_map(street, network, model):
    plain, before = street.objects("house"), street.maps()
    class_map = before.at().class_map
    outlined = street.objects("house", model=model)
    assert street.maps().digest != before.digest
    assert street.maps().at().class_map is class_map
    street.undo()
    assert street.maps().digest == before.digest
    assert [one.outline for one in street.objects("house")] == [one.outline for one in plain]
    street.redo()
    assert [one.outline for one in street.objects("house")] == [one.outline for one in outlined]


def test_running_again_encodes_and_logs_nothing(outlined, network, model):
    encoded, objects = network.encoded, outlined.objects("house")
    assert outlined.objects(model=model) == objects
    assert (network.encoded, steps(outlined)) == (encoded, 1)


def test_a_colleague_gets_the_same_objects_without_the_model(outlined, street_path, model, tmp_path, monkeypatch):
    monkeypatch.setattr(models, "is_installed", lambda: False)
    with terrablink.open(shutil.copytree(street_path, tmp_path / "theirs.blink"), analyst="ben") as theirs:
        with pytest.raises(terrablink.Error, match="vision"):
            theirs.objects("house", model=model)
        theirs.merge(outlined.path)
        assert theirs.maps().digest == outlined.maps().digest
        own = [one.outline for one in outlined.objects("house")]
        assert [one.outline for one in theirs.objects("house", model=model)] == own


def test_two_analysts_runs_merge_into_one_object_for_each_thing(outlined, street_path, model, tmp_path):
    with terrablink.open(shutil.copytree(street_path, tmp_path / "theirs.blink"), analyst="ben") as theirs:
        theirs.objects("house", model=model)
    outlined.merge(theirs.path)
    assert steps(outlined) == 2
    match(outlined.objects("house"), [*HOUSES, *TERRACE])


def test_verdicts_hold_over_the_models_outlines(outlined):
    confirmed, rejected, deleted, *_ = match(outlined.objects("house"), [*HOUSES[2:], *HOUSES[:2], *TERRACE])
    outlined.confirm(confirmed.id)
    outlined.remove(deleted.id)
    after = match(outlined.objects("house"), [HOUSES[2], HOUSES[3], HOUSES[5], *HOUSES[:2], *TERRACE])
    assert (after[0].id, after[0].outline, after[0].confirmed) == (confirmed.id, confirmed.outline, True)
    outlined.label(rejected.id, "not a house", interest="ignore")
    assert not any(one.outline.intersects(rejected.outline.centroid) for one in outlined.objects("house"))


def test_an_outline_goes_when_teaching_takes_it_off_the_map(street, network, model):
    teach(street, SHEDS[:1])
    match(street.objects("house", model=model), [*HOUSES, *TERRACE, *SHEDS])
    for step_px in (-6, 0, 6):
        teach(street, [affinity.translate(SHEDS[0], step_px)], None)
    assert origins(match(street.objects("house"), [*HOUSES, *TERRACE])) == {"segmented"}


def test_newly_mapped_ground_has_plain_objects_until_the_next_run(outlined, model):
    earlier = outlined.objects("house")
    teach(outlined, SHEDS)
    everything = [*SHEDS, *HOUSES, *TERRACE]
    assert origins(match(outlined.objects("house"), everything, least=0.6)[:2]) == {"proposed"}
    found = match(outlined.objects("house", model=model), everything)
    assert origins(found) == {"segmented"}
    assert {(one.id, one.outline) for one in earlier} == {(one.id, one.outline) for one in found[2:]}


def test_another_model_replaces_the_outlines_and_a_copy_of_the_same_does_not(outlined, model, tmp_path):
    outlined.objects("house", model=shutil.copytree(model, tmp_path / "copy"))
    assert steps(outlined) == 1
    other = image_models.tiny_segmenter(tmp_path / "other", seed=1)
    match(outlined.objects("house", model=other), [*HOUSES, *TERRACE])
    assert steps(outlined) == 2
    assert len(outlined.maps().at().segments.outlined) == len(HOUSES) + len(TERRACE)


def test_groups_share_their_encodings_and_keep_their_own_things(street, network, model):
    teach(street, SHEDS, "shed")
    assert origins(street.objects(model=model)) == {"segmented"}
    assert network.encoded == 2
    match(street.objects("shed"), SHEDS)
    street.merge_groups("shed", "house")
    assert origins(match(street.objects("house"), [*HOUSES, *TERRACE, *SHEDS])) == {"segmented"}
    street.delete_group("house")
    teach(street, HOUSES[:2])
    assert origins(street.objects("house")) == {"proposed"}


def test_plain_objects_stay_where_the_model_finds_nothing(street, network, model, monkeypatch):
    decode = network.decode
    monkeypatch.setattr(network, "decode", lambda *args, **options: tuple(0 * x for x in decode(*args, **options)))
    plain = street.objects("house")
    assert street.objects("house", model=model) == plain
    street.objects("house", model=model)
    assert steps(street) == 1


def test_things_that_went_and_things_that_came_are_each_outlined_on_their_own_date(tmp_path, network, model):
    with detect(tmp_path, red(HOUSES[:2]), red(HOUSES[2:]), taught=HOUSES[1:3]) as project:
        assert origins(match(project.objects("house", model=model), HOUSES)) == {"segmented"}


def test_a_shadow_that_the_map_leaves_out_is_taken_off_an_outline(tmp_path):
    house, shadow = box(24, 24, 60, 52), box(24, 52, 60, 64)
    with detect(tmp_path, {}, {house: WHITE, shadow: (100,) * 4}, taught=[house]) as project:
        reader, both = project.maps().at().class_map.features.imagery, house | shadow
        assert ShadowTrimmer(reader, np.array([house])).trim(both, 1).equals(house)
        assert ShadowTrimmer(reader, np.array([both])).trim(both, 1).equals(both)


def test_outlines_keep_their_dates_in_a_series_and_outlive_an_added_date(tmp_path, network, model):
    early, late = HOUSES[:3], HOUSES[3:]
    *images, added = save(tmp_path, {}, red(early), red(HOUSES), red(HOUSES))
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        teach(project, [early[0], late[0]])
        teach(project, map(shapely.Point, BARE), None)
        before = match(project.objects("house", model=model), HOUSES)
        days = [date.when for date in project.maps().at().survey.acquisitions]
    assert [one.first_present for one in before] == [days[1]] * 3 + [days[2]] * 3
    terrablink.add(project.path, [added])
    with terrablink.open(project.path) as project:
        after = match(project.objects("house"), HOUSES)
    assert [(one.outline, one.first_present) for one in after] == [(one.outline, one.first_present) for one in before]


def test_no_seam_cuts_or_doubles_a_thing_and_a_cancelled_run_resumes(tmp_path, network, model):
    on_seams = [box(304, top, 340, top + 28) for top in (24, 104)] + [box(500, 304, 536, 332)]
    hall = box(100, 360, 528, 440)
    things = [*HOUSES, *on_seams, hall]

    def cancel_midway(stage, fraction):
        if network.encoded >= 3:
            raise Cancelled

    with detect(tmp_path, {}, red(things), taught=HOUSES[:2], size=640) as project:
        with pytest.raises(Cancelled):
            project.objects("house", model=model, progress=cancel_midway)
        assert steps(project) == 0
        network.encoded = 0
        found = match(project.objects("house", model=model), things)
        resumed, network.encoded = network.encoded, 0
        project.undo()
        assert [one.outline for one in match(project.objects("house", model=model), things)] == [
            one.outline for one in found
        ]
    assert origins(found) == {"segmented"}
    assert resumed == network.encoded - 2
    assert not any((one.outline & other.outline).area > 1e-6 for one, other in combinations(found, 2))


def test_sites_are_outlined_one_by_one_or_together(tmp_path, network, model):
    far = {"crs": "EPSG:32735", "transform": TRANSFORM}
    sites = {"north": save(tmp_path / "n", {}, red(HOUSES)), "south": save(tmp_path / "s", {}, red(HOUSES), place=far)}
    with terrablink.detect(sites, tmp_path / "p.blink") as project:
        for site in sites:
            teach(project, HOUSES[:2], site=site)
            teach(project, map(shapely.Point, BARE), None, site=site)
        project.objects("house", site="south", model=model)
        assert {(one.site, one.origin) for one in project.objects()} == {("north", "proposed"), ("south", "segmented")}
        assert origins(project.objects(model=model)) == {"segmented"}
        assert count(project) == 2 * len(HOUSES)


def test_what_cannot_be_run_is_refused_before_any_encoding(street, network, model, monkeypatch, tmp_path):
    with pytest.raises(terrablink.Error, match="needs a name"):
        street.objects("house", model="")
    with pytest.raises(terrablink.Error, match="nowhere"):
        street.objects("house", model=tmp_path / "nowhere")
    with pytest.raises(terrablink.Error, match="no mapped group"):
        street.objects("barn", model=model)
    monkeypatch.setattr(segmenting, "MAX_WINDOWS", 0)
    with pytest.raises(terrablink.Error, match="limit"):
        street.objects("house", model=model)
    street.edit_group("house", counted=False)
    with pytest.raises(terrablink.Error, match="not counted"):
        street.objects("house", model=model)
    assert (network.encoded, steps(street)) == (0, 0)


def test_a_network_of_random_weights_loses_no_taught_house(street, model):
    found = street.objects("house", model=model)
    assert all(one.outline.is_valid for one in found)
    assert all(any(one.outline.intersects(to_map(house)) for one in found) for house in HOUSES[:2])


@pytest.mark.skipif(not os.environ.get("TERRABLINK_TEST_VISION"), reason="it takes the real model")
def test_the_suggested_model_outlines_each_house(street):
    if model_lookup.needs_download(models.SEGMENTER.suggested):
        pytest.skip("the model has not been downloaded")
    found = match(street.objects("house", model=models.SEGMENTER.suggested), [*HOUSES, *TERRACE], least=0.7)
    assert origins(found) == {"segmented"}


def test_a_regraded_house_leaves_the_others_their_outlines(outlined):
    earlier = match(outlined.objects("house"), [*HOUSES, *TERRACE])
    outlined.label(earlier[2].id, "ruin")
    found = match(outlined.objects(), [*HOUSES, *TERRACE])
    assert [(one.id, one.origin) for one in found] == [(one.id, "segmented") for one in earlier]
