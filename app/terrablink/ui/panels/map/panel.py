"""The Map tab: from lessons to totals, a check and a report, in that order."""

from collections.abc import Mapping

from PySide6.QtGui import QAction, QHideEvent, QShowEvent
from PySide6.QtWidgets import QVBoxLayout, QWidget

from terrablink.ui.models.appraisal import AccuracyAssessment
from terrablink.ui.models.display import Display
from terrablink.ui.models.subject import ActiveGroup
from terrablink.ui.models.tallies import AreaTotals
from terrablink.ui.panels.map.checking import CheckSection
from terrablink.ui.panels.map.teaching import TeachSection
from terrablink.ui.panels.map.totals import TotalsSection
from terrablink.ui.widgets import controls


class MapPanel(QWidget):
    def __init__(
        self,
        display: Display,
        subject: ActiveGroup,
        tallies: AreaTotals,
        appraisal: AccuracyAssessment,
        actions: Mapping[str, QAction],
    ) -> None:
        super().__init__()
        self._display = display
        self._watchers = tallies, appraisal
        self.teaching = TeachSection(display, subject, actions)
        self.totals = TotalsSection(subject, tallies, actions)
        self.check = CheckSection(display, subject, appraisal, actions)
        self._handing_on = QWidget()
        exports = controls.action_row(
            actions, {"export_pdf": "Report…", "map_polygons": "Polygons…", "map_raster": "COG…"}
        )
        self._handing_on.setLayout(controls.column(controls.label("4  Hand it on", role="heading"), exports))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(8, 6, 8, 4)
        layout.setSpacing(8)
        for section in (self.teaching, self.totals, self.check, self._handing_on):
            layout.addWidget(section)
        layout.addStretch()
        display.changed.connect(self._follow_display)

    def _follow_display(self) -> None:
        for section in (self.teaching, self.totals, self._handing_on):
            section.setVisible(not self._display.blind)

    def showEvent(self, event: QShowEvent) -> None:
        for model in self._watchers:
            model.watch(True)

    def hideEvent(self, event: QHideEvent) -> None:
        for model in self._watchers:
            model.watch(False)
