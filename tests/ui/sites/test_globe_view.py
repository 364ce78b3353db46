import pytest
import shapely
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from terrablink.ui.sites.globe_view import GlobeView, SiteMark
from terrablink.ui.widgets.theme import ACCENT, SKETCH

LEFT = Qt.MouseButton.LeftButton
MARKS = [
    SiteMark("<b>paris</b>", shapely.box(2.3, 48.8, 2.4, 48.9), 2),
    SiteMark("lusaka", shapely.box(28.2, -15.5, 28.3, -15.4), 0),
    SiteMark("scan", None, 0),
]


@pytest.fixture
def globe(qtbot):
    view = GlobeView()
    qtbot.addWidget(view)
    view.resize(600, 500)
    view.set_sites(MARKS)
    view.show()
    view.open_from("lusaka")
    qtbot.waitUntil(lambda: view.settled, timeout=60_000)
    return view


def test_all_sites_show_and_those_with_findings_stand_out(globe):
    picture = globe.grab().toImage()
    assert [picture.pixelColor(globe.locate(mark.name).toPoint()) for mark in MARKS[:2]] == [SKETCH, ACCENT]
    assert globe.locate("scan") is None


def test_a_click_flies_to_a_site_and_a_drag_only_turns_the_globe(globe, qtbot):
    start = globe.locate("lusaka").toPoint()
    QTest.mousePress(globe, LEFT, pos=start)
    QTest.mouseMove(globe, start + QPoint(40, 0))
    QTest.mouseRelease(globe, LEFT, pos=start + QPoint(40, 0))
    assert globe.settled
    assert globe.locate("lusaka").x() > start.x() + 20
    with qtbot.waitSignal(globe.site_chosen, timeout=60_000) as chosen:
        QTest.mouseClick(globe, LEFT, pos=globe.locate("lusaka").toPoint())
    assert chosen.args == ["lusaka"]
    assert globe.locate("lusaka").toPoint() == QPoint(300, 250)


def test_zooming_in_on_a_site_arrives_there(globe):
    chosen = []
    globe.site_chosen.connect(chosen.append)
    for _ in range(30):
        if not chosen:
            at, buttons, keys = globe.locate(MARKS[0].name), Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
            turn = QWheelEvent(
                at, QPointF(), QPoint(), QPoint(0, 120), buttons, keys, Qt.ScrollPhase.NoScrollPhase, False
            )
            QApplication.sendEvent(globe, turn)
    assert chosen == [MARKS[0].name]


def test_a_site_with_no_position_is_arrived_at_without_a_flight(globe, qtbot):
    with qtbot.waitSignal(globe.site_chosen, timeout=0) as chosen:
        globe.fly_to("scan")
    assert chosen.args == ["scan"]
