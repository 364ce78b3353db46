"""Suspected cloud in the window and in exports."""

import csv

import numpy as np
import pytest
from PySide6.QtGui import QColor, QImage

import scenes
import terrablink
from terrablink import export
from terrablink.view.textures import SUSPECTED_CLOUD_COLOUR

CLOUD_AT = (70, 180)


@pytest.fixture
def cloudy(analyst, tmp_path):
    before, after = scenes.pair()
    cover = np.clip(1.6 - np.hypot(*(np.indices((256, 256)) - np.reshape(CLOUD_AT, (2, 1, 1)))) / 16, 0, 1)
    terrablink.detect(scenes.save(tmp_path, before, after + cover * (7000 - after)), tmp_path / "p.blink").close()
    analyst.open(tmp_path / "p.blink")
    return analyst


def has_tag(widget):
    image = widget.grab().toImage().convertToFormat(QImage.Format.Format_RGB32)
    return (np.frombuffer(image.constBits(), np.uint32) == QColor(*SUSPECTED_CLOUD_COLOUR).rgb()).sum() > 100


def test_it_is_hatched_on_its_own_date_until_turned_off(cloudy):
    def hatched(*keys):
        cloudy.press(*keys)
        cloudy.settle()
        x, y = cloudy.screen_of(*CLOUD_AT).astype(int)
        red, green, blue = np.moveaxis(cloudy.screen()[y - 15 : y + 15, x - 15 : x + 15], 2, 0)
        return bool(((red > 240) & (red - green > 30) & (green - blue > 50)).sum() > 20)

    assert [hatched(), hatched("Shift+K"), hatched("Shift+K"), hatched("Left")] == [True, False, True, False]


def test_its_cues_are_counted_tagged_and_brought_back_by_one_undoable_action(cloudy):
    session, cloud = cloudy.session, cloudy.context.review.queue.cloud
    waiting = [cue.id for cue in session.project.queue() if cue.suspected]
    assert cloud.count.text() == f"{len(waiting)} may be cloud"
    assert list(session.listed)[-len(waiting) :] == waiting
    cloudy.click(cloud.button.rect().center().toTuple(), cloud.button)
    assert set(list(session.listed)[:5]) & set(waiting)
    cloudy.press("Ctrl+Z")
    assert list(session.listed)[-len(waiting) :] == waiting
    cloudy.press("Ctrl+K")
    assert cloud.button.text() == "Send to end"
    assert not has_tag(cloudy.context.review.evidence)
    session.select(waiting[0])
    assert has_tag(cloudy.context.review.evidence)
    assert has_tag(cloudy.context.review.queue.view)


def test_a_sheet_says_which_cues_are_suspected_or_large_and_comes_back_unchanged(cloudy, tmp_path):
    project = cloudy.session.project
    export.export(project, sheet := tmp_path / "sheet.csv")
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        said = {row["id"]: (row["suspected"] or None, row["large"] == "yes") for row in csv.DictReader(file)}
    assert said == {cue.id: (cue.suspected, cue.large) for cue in project.queue()}
    assert str(project.import_labels(sheet)) == "Nothing changed."
