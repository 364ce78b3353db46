"""Which cues stand out, and the estimate of the findings that are left, on simulated pairs."""

import numpy as np
import pytest
from click.testing import CliRunner

import regions
import scenes
import terrablink
from terrablink.cli import detection, watch
from terrablink.project import Filter
from terrablink.project.storage import heads
from terrablink.project.storage.store import Store
from terrablink.project.watch import arrivals


def list_standing_out(project):
    return [project.cue(one) for one in project.shortlist().cues]


def run(command, *words):
    result = CliRunner().invoke(command, list(map(str, words)))
    assert result.exit_code == 0, result.output
    return result.output


def test_a_planted_change_stands_out_alone_and_then_no_more_do(tmp_path):
    with terrablink.detect(scenes.save(tmp_path, *scenes.pair()), tmp_path / "site.blink") as project:
        [cue] = list_standing_out(project)
        assert scenes.near(cue)
        assert str(project.shortlist()) == "1 cue stands out."
        project.label(cue.id, "Ignore", "ignore")
        assert project.count_waiting() > 20
        assert str(project.shortlist()) == "No more cues stand out."


def test_detect_and_update_say_when_nothing_stands_out_and_when_something_does(tmp_path, monkeypatch):
    monkeypatch.setattr(arrivals, "QUIET_S", 0)
    monkeypatch.setattr("terrablink.cli.terminal.gc.set_threshold", lambda _: None)
    monkeypatch.setattr("terrablink.cores.keep_freed_memory", lambda: None)
    drop, site = tmp_path / "drop", tmp_path / "site.blink"

    def arrive(month, ground):
        noise = np.random.default_rng(month).normal(0, 100, ground.shape)
        scenes.write(drop / f"2024-{month:02}-15.tif", (ground + noise).clip(1), names=scenes.BANDS)

    for month in (1, 2, 3):
        arrive(month, scenes.ground(128))
    assert run(detection.detect, drop, "-o", site).endswith("No cue stands out.\n")
    arrive(4, scenes.ground(128))
    said = run(watch.update, site, "--reviewed")
    assert "No new cue stands out." in said
    assert "score" not in said
    arrive(5, scenes.planted(scenes.ground(128), (60, 100)))
    said = run(watch.update, site)
    assert "1 new cue stands out." in said
    with terrablink.open(site) as project:
        [cue] = map(project.cue, project.news().shortlist.cues)
    assert scenes.near(cue, (60, 100), 3)
    assert cue.id in said


def test_ignoring_sinks_a_kind_and_a_finding_lifts_its_like(project):
    at_first = set(project.shortlist().cues)
    shadow = next(cue for cue in list_standing_out(project) if scenes.is_shadow(cue))
    project.label(shadow.id, "Shadow", "ignore")
    assert sum(map(scenes.is_shadow, list_standing_out(project))) < len(scenes.SHADOWS) / 4
    assert all(scenes.cue_on(project, at).id in set(project.shortlist().cues) for at in scenes.RARE)
    project.undo()
    assert set(project.shortlist().cues) == at_first

    folded = [one for one in project.listed() if one not in at_first]
    project.label(folded[:8], "Faint", "important")
    assert set(project.shortlist().cues) & set(folded[8:])


def test_many_sites_are_judged_by_their_heads_alone(countries, monkeypatch):
    whole = countries.shortlist()
    assert {regions.find_clearing(countries, site).id for site in regions.PLACES} <= set(whole.cues)
    assert not whole.is_partial
    monkeypatch.setattr(heads, "PARAMS", heads.HeadParams(budget=0, min_depth=1))
    with terrablink.open(countries.path) as project:
        with monkeypatch.context() as unread:
            unread.setattr(Store, "rows", None)
            assert str(project.shortlist()) == "At least 3 cues stand out."
        at_one = project.shortlist(Filter(site="zambia"))
        assert set(at_one.cues) >= {regions.find_clearing(project, "zambia", at).id for at in (0, 1)}
        assert not at_one.is_partial


@pytest.mark.parametrize("interest", ["important", "neutral"])
def test_the_estimate_waits_for_labels_holds_the_truth_and_falls(project, interest):
    def review(looks):
        for _ in range(looks):
            [cue] = project.queue(1)
            project.label(cue.id, *(("Shadow", interest) if scenes.is_shadow(cue) else ("Other", "ignore")))
        return project.estimate_findings_left()

    assert review(19) is None
    early = review(1)
    assert early.low <= sum(map(scenes.is_shadow, project.queue())) <= early.high
    assert str(early) == f"About {early.likely} findings left ({early.low} to {early.high})"
    late = review(60)
    assert late.low <= sum(map(scenes.is_shadow, project.queue())) <= late.high
    assert late.likely < early.likely / 3
    project.label([cue.id for cue in project.queue()], "Other")
    assert project.estimate_findings_left() is None
