"""A feature means the same band on every date."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scenes
import terrablink
from terrablink.change.channels import Channels
from terrablink.change.cues import feature_spaces
from terrablink.imagery.band_roles import ROLES

FIRST, SECOND = (40, 40), (110, 120)


def log_change(project, at):
    (cue, *_) = (cue for cue in [*project.findings(), *project.queue()] if scenes.near(cue, at))
    measured = project.features([cue.id])
    return dict(zip(measured.layout.channels, measured["log_change"][0], strict=True))


def three_dates():
    """Red rises at one place on the second date, and at another on the third."""
    dates = [scenes.ground(160)]
    for row, col in (FIRST, SECOND):
        dates.append(dates[-1].copy())
        dates[-1][2, row - 2 : row + 3, col - 2 : col + 3] += 3000
    return [scenes.later(date, seed) for seed, date in enumerate(dates)]


def strongest(changes):
    return max(changes, key=changes.get)


def test_a_date_that_lacks_blue_moves_no_band(tmp_path):
    *known, new = three_dates()
    with terrablink.detect(scenes.save(tmp_path, *known), tmp_path / "p.blink") as project:
        project.label(project.queue(1)[0].id, "red roof", "important")
    added = scenes.write(tmp_path / "2024-03-15.tif", new[1:], names=scenes.BANDS[1:])
    with terrablink.add(tmp_path / "p.blink", added) as project:
        assert strongest(log_change(project, FIRST)) == strongest(log_change(project, SECOND)) == "red"
        assert len(project.findings()) == 1


@pytest.mark.parametrize("lost", ["the last band", "the first band's values"])
def test_unnamed_bands_keep_their_numbers(tmp_path, lost):
    *known, new = three_dates()
    new = new[:3] if lost == "the last band" else np.r_[new[:1] * np.nan, new[1:]]
    *files, added = scenes.save(tmp_path, *known, new, names=None, dtype="float32")
    terrablink.detect(files, tmp_path / "p.blink").close()
    with terrablink.add(tmp_path / "p.blink", added) as project:
        first, second = log_change(project, FIRST), log_change(project, SECOND)
    assert strongest(first) == strongest(second) == "band 3"
    assert second["band 4" if lost == "the last band" else "band 1"] == 0


def test_an_all_zero_first_band_does_not_push_out_the_last(tmp_path):
    before = scenes.ground(160)
    after = scenes.later(before)
    after[3, 38:43, 38:43] += 4000
    before[0] = after[0] = 0
    with terrablink.detect(scenes.save(tmp_path, before, after), tmp_path / "p.blink") as project:
        cues = project.all_cues()
        kind = feature_spaces.FeatureSpaces.of(project.features(cues)).kind[cues.position(project.queue(1)[0].id)]
        assert strongest(log_change(project, FIRST)) == "nir"
    assert kind[:4] == pytest.approx([0, 0, 0, 1], abs=0.1)


@given(st.lists(st.sampled_from(list(ROLES)), min_size=1, max_size=8, unique=True).flatmap(
    lambda bands: st.tuples(st.just(bands), st.lists(st.sampled_from(bands), min_size=1, unique=True))
))  # fmt: skip
def test_a_named_band_lands_in_its_own_channel_in_any_order(both):
    bands, some = both
    channels = Channels([bands, some])
    assert channels.weights(some).tolist() == [[float(name == band) for band in some] for name in channels.names]
