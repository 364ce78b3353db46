"""The window, with both packages of `tests/plugins/` installed. `test_plugins.py` runs this in a child process."""

import os

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPushButton

import scenes


def test_a_plugins_method_detects_and_its_format_exports(analyst, tmp_path):
    table = analyst.context.dates.table
    analyst.context.projects.open([os.environ["ACME_DELIVERY"]])
    analyst.until(table.isVisible)
    table.method.box.setCurrentText("greatest")
    table.start.click()
    analyst.until(lambda: analyst.session.project and analyst.context.settled)
    assert analyst.session.project.site().settings.method == "greatest"

    analyst.press("Down")
    best = analyst.session.cue
    assert scenes.near(best)
    analyst.press("I")
    analyst.choose("export")
    kinds = analyst.dialog().kinds
    kinds.setCurrentItem(*kinds.findItems("Peaks", Qt.MatchFlag.MatchExactly))
    analyst.finish_export(tmp_path / "peaks")
    analyst.settle()
    assert (tmp_path / "peaks.xy").read_text() == f"{best.x} {best.y}\n"


def test_skipped_plugins_of_every_kind_are_named_once(analyst):
    banner = analyst.context.plugin_banner
    assert banner.isVisible()
    said = banner.message.text() + banner.message.toolTip().replace("&#x27;", "'")
    for kind in ("provider", "method", "cue feature", "export format"):
        assert said.count(f"The {kind} 'absent' of the package terrablink-faulty was skipped") == 1
    banner.findChild(QPushButton).click()
    analyst.open(os.environ["ACME_DELIVERY"])
    assert not (banner.isVisible() or analyst.dialogs())
