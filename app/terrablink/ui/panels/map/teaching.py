"""Choosing the group to teach, the tools that teach it, and how its map is shown."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QSlider, QWidget

from terrablink.ui.models.display import Display
from terrablink.ui.models.subject import ActiveGroup
from terrablink.ui.widgets import controls

_MIN_OPACITY_PERCENT = 10


class TeachSection(QWidget):
    def __init__(self, display: Display, subject: ActiveGroup, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._display = display
        self._subject = subject
        self._listed: object = None
        self.group = controls.choice(
            "The group that is taught and checked", lambda at: subject.choose(self.group.itemText(at))
        )
        self.group.setPlaceholderText("No group yet")
        self.opacity = controls.configured(
            QSlider(Qt.Orientation.Horizontal),
            minimum=_MIN_OPACITY_PERCENT,
            maximum=100,
            focusPolicy=Qt.FocusPolicy.NoFocus,
            toolTip="The map's opacity",
        )
        self._follow_display()
        self.opacity.valueChanged.connect(self._set_opacity)
        picking = controls.row(controls.label("1  Teach", role="heading"), self.group)
        picking.addWidget(controls.action_button(actions["new_map_group"], "New…"))
        picking.setStretchFactor(self.group, 1)
        self.setLayout(
            controls.column(
                picking,
                controls.action_row(actions, {"teach": "Teach (Q)", "least_sure": "Least sure (J)"}),
                controls.action_row(
                    actions, {"force_in": "Force in", "force_out": "Force out", "least_patch": "Least patch…"}
                ),
                controls.row(controls.action_button(actions["map"], "Show map (W)"), self.opacity),
            )
        )
        subject.changed.connect(self._fill)
        display.changed.connect(self._follow_display)

    def _fill(self) -> None:
        subject = self._subject
        listed = subject.groups, subject.name
        if listed == self._listed:
            return
        self._listed = listed
        self.group.clear()
        for group in subject.groups:
            self.group.addItem(controls.swatch(group.colour), group.name)
        if subject.name and not subject.group:
            self.group.addItem(subject.name)
        self.group.setCurrentIndex(self.group.findText(subject.name))

    def _set_opacity(self, percent: int) -> None:
        if percent != round(100 * self._display.shown.map_opacity):
            self._display.set(map_opacity=percent / 100, map=True)

    def _follow_display(self) -> None:
        self.opacity.setValue(round(100 * self._display.shown.map_opacity))
