"""The notice about the limit on cues. Each limit is lowered for the one step that applies it."""

import re

import pytest

import scenes
import terrablink
from terrablink.change import detect, fitting, scan
from terrablink.project import summary

SPOTS = [(row, col) for row in range(20, 250, 30) for col in range(20, 250, 30)]


def detect_spots(folder, dates):
    """The last date has more strong changes than any lowered limit. Gives the notices, and the scores."""
    images = [scenes.later(scenes.ground(), seed) for seed in range(dates)]
    for spot in SPOTS:
        images[-1] = scenes.planted(images[-1], spot, side=3)
    with terrablink.detect(scenes.save(folder, *images), folder / "p.blink") as project:
        notices = [notice for notice in project.notices() if "limit on cues" in notice]
        assert project.site().has_met_cue_limit() == bool(notices)
        return notices, project.all_cues().scores


@pytest.mark.parametrize("dates", [2, 3])
def test_nothing_is_said_if_no_limit_left_anything_out(tmp_path, dates):
    notices, scores = detect_spots(tmp_path, dates)
    assert not notices
    assert len(scores) >= len(SPOTS)


@pytest.mark.parametrize(
    ("dates", "module", "name", "words"),
    [
        (2, scan, "MAX_CUES_PER_DATE", "10,000 for a pair"),
        (2, detect, "MAX_CUES_PER_DATE", "10,000 for a pair"),
        (3, fitting, "MAX_CUES_PER_DATE", "10,000 for a date"),
        (3, detect, "MAX_CUES", "40,000 in all"),
    ],
)
def test_each_limit_is_named_with_the_score_that_it_left_out(tmp_path, monkeypatch, dates, module, name, words):
    monkeypatch.setattr(module, name, 45)
    monkeypatch.setattr(summary, "_NEAR_LIMIT", 0.003)
    if module is fitting:  # a share that is smaller still, as in a long series
        monkeypatch.setattr(fitting, "MAX_CUES", 80)
    (notice,), _ = detect_spots(tmp_path, dates)
    assert words in notice
    assert float(re.search(r"scored about (\d+\.\d\d)", notice)[1]) > 2  # as only a planted change does


def test_a_dropped_score_that_was_stored_far_below_every_limit_is_not_told(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "is_set_by_limit", lambda *_: True)  # as in the projects of format 2
    notices, scores = detect_spots(tmp_path, 3)
    assert len(scores) < 2000
    assert not notices
