"""What the window keeps from one task to the next, and what it must forget."""

import shutil

import numpy as np


def test_export_dialogs_remember_their_folder(reviewing, tmp_path):
    (folder := tmp_path / "handed on").mkdir()
    reviewing.choose("export_csv")
    reviewing.answer(folder / "cues.csv")
    reviewing.settle()
    reviewing.choose("save_view")
    assert folder.samefile(reviewing.dialog().directory().path())
    reviewing.dialog().reject()
    shutil.rmtree(folder)
    reviewing.choose("export_gpkg")
    assert reviewing.dialog().directory().exists()


def test_the_last_projects_position_leaves_the_status_bar(reviewing, copy_of):
    status = reviewing.context.viewer.status_bar
    reviewing.canvas.hovered.emit(np.array([50.0, 50.0]))
    reviewing.until(lambda: status.position.text() and status.values.text())
    reviewing.open(copy_of("other.blink"))
    assert (status.position.text(), status.values.text()) == ("", "")
