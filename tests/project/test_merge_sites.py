"""Merging projects of several simulated sites."""

import dataclasses
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import regions
import scenes
import stac_server
import terrablink
from regions import CLEARINGS, PLACES
from terrablink import Error, Search
from terrablink.errors import WouldAddSites, WouldConnect
from terrablink.project.storage import heads, site_copies


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return regions.save_countries(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="module")
def originals(images, tmp_path_factory):
    """Each has one site that the other lacks, under the name "a". Their names for Zambia differ."""
    folder = tmp_path_factory.mktemp("originals")
    terrablink.detect({"a": images["mexico"], "zambia": images["zambia"]}, folder / "ana.blink").close()
    terrablink.detect({"south": images["zambia"], "a": images["norway"]}, folder / "ben.blink").close()
    return folder


def open_copy(originals, analyst, folder):
    return terrablink.open(
        shutil.copytree(originals / f"{analyst}.blink", folder / f"{analyst}.blink"), analyst=analyst
    )


@pytest.fixture
def ours(originals, tmp_path):
    with open_copy(originals, "ana", tmp_path) as project:
        yield project


@pytest.fixture
def theirs(originals, tmp_path):
    with open_copy(originals, "ben", tmp_path) as project:
        yield project


def best_at(project, site):
    return max((cue for cue in project.queue() if cue.site == site), key=lambda cue: cue.score)


def names(project):
    return [site.name for site in project.sites()]


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file() and file.suffix != ".lock"}


def labels_by_ground(project, tell_site=lambda site: site.crs.to_string()):
    cues = {project.cue(cue_id): group for cue_id, group in project.labels().items()}
    return {(tell_site(project.site(cue.site)), cue.x, cue.y): group for cue, group in cues.items()}


def test_sites_that_we_lack_are_named_and_nothing_changes(ours, theirs):
    theirs.label(best_at(theirs, "south").id, "cleared")
    before = contents(ours.path)
    with pytest.raises(WouldAddSites, match=r"another place than ana.blink: a\. .*--new-sites"):
        ours.merge(theirs.path)
    assert contents(ours.path) == before


def test_sites_are_matched_by_ground_and_new_ones_are_taken_whole(ours, theirs):
    theirs.label([best_at(theirs, site).id for site in ("south", "a")], "cleared", "important")
    for site, country in (("south", "zambia"), ("a", "norway")):
        theirs.teach(*regions.xy(country, CLEARINGS[country][0]), "cleared", site=site)
        theirs.teach(*regions.xy(country, regions.UNCHANGED), None, site=site)
    date = theirs.site("a").survey.acquisitions[1].id
    coverage = theirs.site("a").coverage()
    coverage.add(date, np.array([2]), np.array([3]))
    coverage.save()
    untouched = contents(theirs.path)

    assert ours.merge(theirs.path, new_sites=True) == 5
    assert contents(theirs.path) == untouched
    assert names(ours) == ["a", "zambia", "a 2"]
    assert labels_by_ground(ours) == labels_by_ground(theirs)
    assert ours.site("a 2").coverage().cells(date) == {(2, 3)}
    assert ours.site("a 2").score_maps()[date].read_bytes() == theirs.site("a").score_maps()[date].read_bytes()
    assert {cue.id for cue in ours.queue() if cue.site == "a 2"} == {c.id for c in theirs.queue() if c.site == "a"}
    for site, clearings in (("zambia", 2), ("a 2", 1)):
        assert ours.map("cleared", site=site).area_m2 == pytest.approx(clearings * regions.CLEARING_M2, rel=0.1)
    assert (ours.merge(theirs.path), ours.merge(theirs.path, new_sites=True), len(ours.sites())) == (0, 0, 3)


@settings(max_examples=6, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    steps=st.lists(
        st.tuples(st.booleans(), st.sampled_from(["merge", "roof", "pond", "undo"]), st.integers(0, 5)), max_size=8
    )
)
def test_copies_agree_after_merging_both_ways_whatever_came_before(originals, steps):
    with (
        tempfile.TemporaryDirectory() as folder,
        open_copy(originals, "ana", Path(folder)) as ana,
        open_copy(originals, "ben", Path(folder)) as ben,
    ):
        for is_ana, action, number in steps:
            one, other = (ana, ben) if is_ana else (ben, ana)
            if action == "merge":
                one.merge(other.path, new_sites=True)
            elif action == "undo" and one.labels():
                one.unlabel(sorted(one.labels())[0])
            else:
                one.label(one.queue(number + 1)[-1].id, action)
        ana.merge(ben.path, new_sites=True)
        ben.merge(ana.path, new_sites=True)
        assert labels_by_ground(ana) == labels_by_ground(ben)
        assert len(ana.sites()) == len(ben.sites()) == 3
        assert ana.merge(ben.path) == ben.merge(ana.path) == 0


def test_labels_on_cues_beyond_a_sites_head_are_merged(originals, tmp_path, monkeypatch):
    monkeypatch.setattr(heads, "PARAMS", dataclasses.replace(heads.PARAMS, budget=0, min_depth=2))
    with open_copy(originals, "ana", tmp_path) as ours, open_copy(originals, "ben", tmp_path) as theirs:
        last = {cue.site: cue.id for cue in theirs.queue()}
        theirs.label(last.values(), "faint")
        cue_count = len(ours.queue()) + sum(cue.site == "a" for cue in theirs.queue())
        ours.merge(theirs.path, new_sites=True)
        assert (labels_by_ground(ours), len(ours.queue())) == (labels_by_ground(theirs), cue_count - 1)


def test_a_merge_that_fails_at_its_end_leaves_nothing(ours, theirs, monkeypatch):
    theirs.label(best_at(theirs, "a").id, "cleared")
    before, reveal = contents(ours.path), site_copies.SiteFiles.reveal

    def reveal_and_fail(files):
        reveal(files)
        raise Error("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(site_copies.SiteFiles, "reveal", reveal_and_fail)
        with pytest.raises(Error, match="disk is full"):
            ours.merge(theirs.path, new_sites=True)
    assert (contents(ours.path), names(ours), ours.labels()) == (before, ["a", "zambia"], {})
    assert ours.merge(theirs.path, new_sites=True) == 1
    assert names(ours)[-1] == "a 2"


def test_overlapping_neighbours_go_by_their_ground_and_twins_by_their_names(tmp_path):
    west = PLACES["mexico"]
    east = west | {"transform": west["transform"] @ Affine.translation(40, 0)}
    tiles = [regions.save_site(tmp_path / name, place, [(30, 95)]) for name, place in (("w", west), ("e", east))]
    twin = regions.save_site(tmp_path / "twin", west, [(90, 40)], days=("2020-01-01", "2021-01-01"))
    with (
        terrablink.detect({"1": tiles[0], "2": tiles[1], "twin": twin}, tmp_path / "ours.blink") as ours,
        terrablink.detect({"twin": tiles[0], "1": tiles[1]}, tmp_path / "theirs.blink") as theirs,
    ):
        for site in ("twin", "1"):
            theirs.label(best_at(theirs, site).id, f"at {site}")
        ours.merge(theirs.path)
        assert {group: ours.cue(one).site for one, group in ours.labels().items()} == {"at twin": "twin", "at 1": "2"}


def test_places_without_a_crs_keep_their_labels_apart_though_their_cues_have_the_same_ids(tmp_path):
    def detect(name, ground, **options):
        pair = ground, scenes.later(scenes.planted(ground, (60, 60), side=1))
        files = [
            scenes.write(tmp_path / name / f"{day}.tif", image, place={})
            for day, image in zip(regions.DAYS, pair, strict=True)
        ]
        return terrablink.detect(files, tmp_path / f"{name}.blink", analyst=name, **options)

    ground = scenes.ground(128)
    with detect("ana", ground) as ana, detect("ben", ground[:, ::-1, ::-1]) as ben:
        (clashing,) = {ana.queue(1)[0].id, ben.queue(1)[0].id}
        ana.label(clashing, "roof")
        ben.label(clashing, "pond")
        cue_count = len(ana.queue()) + len(ben.queue())
        with pytest.raises(WouldAddSites):
            ana.merge(ben.path)
        ana.merge(ben.path, new_sites=True)
        ben.note(clashing, "deep")
        ben.merge(ana.path, new_sites=True)
        for _ in range(2):
            ana.merge(ben.path)
            ben.merge(ana.path)
        for project in (ana, ben):
            found = {project.cue(one).site: (group, project.note_of(one)) for one, group in project.labels().items()}
            assert found == {"ana": ("roof", ""), "ben": ("pond", "deep")}
            assert (len(project.queue()), project.disagreements()) == (cue_count, [])


def test_a_colleagues_names_lead_to_no_file_outside_either_project(ours, theirs, tmp_path):
    (private := tmp_path / "private.tif").write_text("private")
    detection = theirs._journal.detections["a"]
    first, *_ = detection.score_maps
    (fetched := theirs.path / "fetched").mkdir()
    (fetched / "link.tif").symlink_to(private)
    theirs._journal.store.put_detection(replace(detection, subfolder="../..", score_maps={first: str(private)}))
    outside = {file for file in tmp_path.rglob("*") if ours.path not in file.parents}
    ours.merge(theirs.path, new_sites=True)
    assert names(ours)[-1] == "a 2"
    assert outside == {file for file in tmp_path.rglob("*") if ours.path not in file.parents}
    assert b"private" not in contents(ours.path).values()


def test_a_searched_site_brings_its_scenes_and_no_leave_to_connect(ours, server, tmp_path, monkeypatch):
    for month in (1, 2):
        server.publish(month, changed=month == 2)
    found = terrablink.find(Search.of(server.address, stac_server.COLLECTION, stac_server.AREA))
    terrablink.start(found, searched := tmp_path / "searched.blink").close()
    monkeypatch.setenv("TERRABLINK_HOME", str(tmp_path / "another home"))
    server.publish(3, changed=True)
    server.requests.clear()
    ours.merge(searched, new_sites=True)
    shutil.rmtree(searched)
    assert not ours.missing_imagery()
    with pytest.raises(WouldConnect):
        terrablink.update(ours.path)
    assert not server.requests
    assert list(terrablink.update(ours.path, connect=True).sites) == names(ours)[-1:]


def test_a_taken_site_has_its_embeddings(ours, images, tiny_model, tmp_path):
    terrablink.detect(images["norway"], tmp_path / "model.blink", model=tiny_model).close()
    ours.merge(tmp_path / "model.blink", new_sites=True)
    shutil.rmtree(tmp_path / "model.blink")
    site = ours.sites()[-1]
    assert site.model
    assert not any("embeddings" in notice for notice in site.notices())


def test_the_command_takes_new_sites_when_asked(ours, theirs):
    refused = scenes.command("merge", ours.path, theirs.path)
    assert "--new-sites" in refused.stderr
    assert "1 new site" in scenes.command("merge", ours.path, theirs.path, "--new-sites").stdout
