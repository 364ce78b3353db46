"""Passing messages, and the keys beside a cue."""

from PySide6.QtGui import QTextDocumentFragment
from PySide6.QtWidgets import QLabel


def test_a_toast_goes_when_a_tool_is_taken(reviewing):
    reviewing.press("Esc")
    reviewing.settle()
    reviewing.canvas.toast("Labelled it")
    reviewing.press("M")
    reviewing.settle()
    taken = reviewing.canvas.grab().toImage()
    reviewing.canvas.toast("")
    assert taken == reviewing.canvas.grab().toImage()


def test_a_groups_key_is_shown_with_its_name_as_typed(reviewing):
    reviewing.press("Down", "G")
    reviewing.answer("<b>A&B")
    reviewing.until(lambda: reviewing.session.groups and reviewing.session.selected)
    labels = reviewing.context.review.evidence.findChildren(QLabel)
    texts = [QTextDocumentFragment.fromHtml(label.text()).toPlainText() for label in labels if label.isVisible()]
    assert ["1", "<b>A&B"] in [text.split() for text in texts]


def test_locating_imagery_that_is_all_there_answers_in_a_dialog(reviewing):
    reviewing.choose("locate_imagery")
    assert reviewing.reply("OK") == "No imagery is missing."
