"""The report's form, with real key and mouse events."""

import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QLineEdit

from terrablink.export import export
from terrablink.ui.exports.report_form import ReportForm


@pytest.fixture
def open_form(qtbot, project):
    def open_one():
        form = ReportForm(project, project.sites()[0])
        qtbot.addWidget(form)
        form.show()
        return form

    return open_one


def pick_logo(qtbot, form, file):
    def list_dialogs():
        return [dialog for dialog in form.findChildren(QFileDialog) if dialog.isVisible()]

    QTest.mouseClick(form.logo.choose, Qt.MouseButton.LeftButton)
    qtbot.waitUntil(lambda: bool(list_dialogs()))
    line = list_dialogs()[0].findChild(QLineEdit)
    line.setText(str(file))
    QTest.keyClick(line, Qt.Key.Key_Return)
    qtbot.waitUntil(lambda: not list_dialogs())


def test_a_logo_is_chosen_remembered_and_removed(qtbot, open_form, project, tmp_path):
    Image.new("RGB", (90, 30), "red").save(tmp_path / "logo.png")
    (tmp_path / "notes.png").write_text("no picture")
    form = open_form()
    assert (form.suffix, form.logo.preview.isVisible(), form.news.isVisible()) == (".pdf", False, False)
    pick_logo(qtbot, form, tmp_path / "notes.png")
    assert ("notes.png is not a picture" in form.refusal.text(), form.refusal.isVisible()) == (True, True)
    assert (form.wishes().logo, form.problem) == (None, "")
    pick_logo(qtbot, form, tmp_path / "logo.png")
    assert (form.logo.preview.isVisible(), form.refusal.isVisible()) == (True, False)
    export(project, tmp_path / "first.html", wishes=form.wishes())
    (tmp_path / "logo.png").unlink()

    form = open_form()
    assert form.logo.preview.pixmap().toImage().pixelColor(5, 5).name() == "#ff0000"
    QTest.mouseClick(form.logo.remove, Qt.MouseButton.LeftButton)
    export(project, tmp_path / "second.html", wishes=form.wishes())
    assert not open_form().logo.preview.isVisible()
