"""Every declared action, in random order. TERRABLINK_TEST_SEEDS=0:50 runs more seeds."""

import os
import random
import shutil
from importlib import resources

import pytest
from PySide6.QtGui import QDesktopServices
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QLineEdit, QMessageBox

import terrablink
from terrablink.ui.command_list import CommandList
from terrablink.ui.exports.dialog import ExportDialog
from terrablink.ui.menus import ACTIONS

SEEDS = range(*map(int, os.environ.get("TERRABLINK_TEST_SEEDS", "0:1").split(":")))
TEXTS = ["", "roofs", "<b>&x</b>", "Important", "37.7, -75.65", "45.5 25.1", "x" * 300]
VERDICTS = ["confirm", "ignore", "group_1", "later", "delete", "undo"]
SAMPLES = resources.files("terrablink.samples")


@pytest.fixture(scope="module", params=["coast", "logging"])
def sample(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("sample") / f"{request.param}.blink"
    terrablink.detect(str(SAMPLES / request.param), path).close()
    return path


def respond(analyst, rng, folder):
    """Answer or dismiss each dialog. An answer may be refused, or lead to another question."""
    while dialogs := analyst.dialogs():
        dialog = dialogs[-1]
        if isinstance(dialog, QMessageBox):
            rng.choice(dialog.buttons()).click()
        elif rng.random() < 0.4 or not dialog.isModal():
            dialog.reject()
        elif isinstance(dialog, ExportDialog):
            dialog.done(dialog.start.isEnabled())
        elif isinstance(dialog, CommandList):
            dialog.reject()
        elif isinstance(dialog, QFileDialog):
            saving = dialog.acceptMode() == QFileDialog.AcceptMode.AcceptSave
            analyst.answer(folder / "out" if saving else rng.choice(sorted(folder.glob("[!.]*"))))
        elif dialog.findChild(QLineEdit):
            analyst.answer(rng.choice(TEXTS))


def fidget(analyst, rng):
    """What else a hand does between two actions."""
    canvas = analyst.canvas
    here, there = ((rng.uniform(1, canvas.width() - 1), rng.uniform(1, canvas.height() - 1)) for _ in range(2))
    draw = rng.random()
    if draw < 0.2:
        analyst.click(here)
    elif draw < 0.3:
        analyst.drag(here, there)
    elif draw < 0.45:
        analyst.window.menus.actions["next_cue"].trigger()
    elif draw < 0.55:
        menu = analyst.submenu(rng.choice(sorted(analyst.window.menus.submenus)))
        while menu and menu.actions():
            entry = rng.choice(menu.actions())
            if not (menu := entry.menu()):
                entry.trigger()
    elif draw < 0.75 and analyst.session.listing:
        analyst.window.menus.actions[rng.choice(VERDICTS)].trigger()


@pytest.mark.parametrize("seed", SEEDS)
def test_no_order_of_actions_raises(analyst, sample, seed, tmp_path, home, monkeypatch):
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda _: True)
    monkeypatch.setattr("terrablink.embeddings.model.is_installed", lambda: False)  # or a model would be downloaded
    rng = random.Random(f"{sample.stem} {seed}")
    path = shutil.copytree(sample, tmp_path / sample.name)
    shutil.copy(next((SAMPLES / "coast").glob("day 1*")), tmp_path / "2030-01-01.tif")
    (tmp_path / "nonsense.json").write_text("{]")
    analyst.open(path, dem=SAMPLES / "coast/dem.tif" if sample.stem == "coast" else None)
    actions = analyst.window.menus.actions
    waiting = [action.name for action in ACTIONS if action.name != "quit"]
    rng.shuffle(waiting)
    fired = []
    while waiting:
        name = next((name for name in waiting if actions[name].isEnabled()), None)
        if name is None:
            analyst.open(path)
            name = next((name for name in waiting if actions[name].isEnabled()), None)
        if name is None:  # the rest need another kind of project
            break
        waiting.remove(name)
        fired.append(name)
        actions[name].trigger()
        if name == "objects":  # its own actions come next, while there is a list
            analyst.until(lambda: not analyst.context.objects.busy)
            waiting.sort(key=lambda other: other not in ("update_objects", "confirm_rest"))
        respond(analyst, rng, tmp_path)
        fidget(analyst, rng)
        QTest.qWait(rng.choice([1, 1, 10, 60]))
        respond(analyst, rng, tmp_path)
        assert not (home / "terrablink.log").exists(), fired
    analyst.until(lambda: not analyst.context.tasks.busy)
    respond(analyst, rng, tmp_path)
    analyst.choose("quit")
    assert not analyst.window.isVisible()
