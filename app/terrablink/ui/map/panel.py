"""The Map tab, and its four steps: teach, totals, the accuracy check and export."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QHideEvent, QShowEvent
from PySide6.QtWidgets import QSlider, QVBoxLayout, QWidget

from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.project import Estimate, Project, SampleSpot
from terrablink.ui.map.accuracy_check import AccuracyAssessment
from terrablink.ui.map.area_totals import AreaTotals
from terrablink.ui.map.teaching import ActiveGroup
from terrablink.ui.map.totals_section import TotalsSection
from terrablink.ui.models.display import Display
from terrablink.ui.models.session import Session
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.widgets import controls
from terrablink.units import choose_unit, format_share_range

_MIN_OPACITY_PERCENT = 10

_INVITATION = "Answer yes or no at random spots, and get the true area with its 95% interval."
_GUIDE = (
    "Judge the framed pixel alone. Left and Right show other dates, and F flickers. "
    "Ctrl+Z takes an answer back. Esc stops, and you can go on later."
)
_LOOK_AGAIN = "One answer alone would carry much of the area. Look at its spot again, and the figure follows."
_LEARN_APART = "This site's bands cannot be compared with those of {sites}, so they learn apart. Teach there too."
_TAUGHT_SINCE = "The map was taught after this sample was drawn. The area holds, but the accuracies may flatter it."


class MapPanel(QWidget):
    """The four sections. During a check the others are hidden, since they hint at the answers."""

    def __init__(
        self,
        viewport: Viewport,
        active_group: ActiveGroup,
        area_totals: AreaTotals,
        assessment: AccuracyAssessment,
        actions: Mapping[str, QAction],
    ) -> None:
        super().__init__()
        session, display = viewport.session, viewport.display
        self._display = display
        self._watchers = area_totals, assessment
        self.teaching = TeachSection(session, display, active_group, actions)
        self.totals = TotalsSection(session, active_group, area_totals, actions)
        self.check = CheckSection(display, active_group, assessment, actions)
        self._exporting = QWidget()
        exports = controls.make_action_row(actions, {"export_report": "Report…", "export": "Export…"})
        self._exporting.setLayout(controls.make_column(controls.make_label("4  Hand it on", role="heading"), exports))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(10, 10, 0, 6)
        layout.setSpacing(16)
        for section in (self.teaching, self.totals, self.check, self._exporting):
            layout.addWidget(section)
        layout.addStretch(1)
        display.changed.connect(self._follow_display)

    def _follow_display(self) -> None:
        for section in (self.teaching, self.totals, self._exporting):
            section.setVisible(not self._display.checking)

    def showEvent(self, event: QShowEvent) -> None:
        for model in self._watchers:
            model.watch(True)

    def hideEvent(self, event: QHideEvent) -> None:
        for model in self._watchers:
            model.watch(False)


class TeachSection(QWidget):
    """The group to teach, the tools that teach it, and the map's opacity."""

    def __init__(
        self, session: Session, display: Display, active_group: ActiveGroup, actions: Mapping[str, QAction]
    ) -> None:
        super().__init__()
        self._session = session
        self._display = display
        self._active_group = active_group
        self._listed: object = None
        self.group = controls.make_combo_box(
            "The group that is taught and checked", lambda at: active_group.choose(self.group.itemText(at))
        )
        self.group.setPlaceholderText("No group yet")
        self.opacity = controls.configure(
            QSlider(Qt.Orientation.Horizontal),
            minimum=_MIN_OPACITY_PERCENT,
            maximum=100,
            focusPolicy=Qt.FocusPolicy.NoFocus,
            toolTip="The map's opacity",
        )
        self._follow_display()
        self.opacity.valueChanged.connect(self._set_opacity)
        self.apart = controls.make_label(role="quiet", wrap=True)
        picking = controls.make_row(controls.make_label("1  Teach", role="heading"), self.group)
        picking.addWidget(controls.make_action_button(actions["new_map_group"], "New…"))
        picking.setStretchFactor(self.group, 1)
        self.setLayout(
            controls.make_column(
                picking,
                controls.make_action_row(actions, {"teach": "Teach (Q)", "least_sure": "Least sure (J)"}),
                controls.make_action_row(
                    actions, {"draw": "Draw (Y)", "force_out": "Force out", "least_patch": "Least patch…"}
                ),
                controls.make_row(controls.make_action_button(actions["map"], "Show map (W)"), self.opacity),
                self.apart,
            )
        )
        active_group.changed.connect(self._fill)
        display.changed.connect(self._follow_display)
        for signal in (session.loaded, session.site_changed):
            signal.connect(self._name_sites_apart)
        self._name_sites_apart()

    def _name_sites_apart(self) -> None:
        """Those that learn nothing from a click at the site on view."""
        site, project = self._session.site, self._session.project
        families = project.band_groups() if project else ()
        if apart := [name for family in families if site and site.name not in family for name in family]:
            self.apart.setText(_LEARN_APART.format(sites=join_names(apart)))
        self.apart.setVisible(bool(apart))

    def _fill(self) -> None:
        active_group = self._active_group
        listed = active_group.groups, active_group.name
        if listed == self._listed:
            return
        self._listed = listed
        self.group.clear()
        for group in active_group.groups:
            self.group.addItem(controls.make_swatch(group.colour), group.name)
        if active_group.name and not active_group.group:
            self.group.addItem(active_group.name)
        self.group.setCurrentIndex(self.group.findText(active_group.name))

    def _set_opacity(self, percent: int) -> None:
        if percent != round(100 * self._display.shown.map_opacity):
            self._display.set(map_opacity=percent / 100, map=True)

    def _follow_display(self) -> None:
        self.opacity.setValue(round(100 * self._display.shown.map_opacity))


class CheckSection(QWidget):
    """The question of the check, and the estimate so far."""

    def __init__(
        self,
        display: Display,
        active_group: ActiveGroup,
        assessment: AccuracyAssessment,
        actions: Mapping[str, QAction],
    ) -> None:
        super().__init__()
        self._display = display
        self._active_group = active_group
        self._assessment = assessment
        self.question = controls.make_label(role="title", wrap=True)
        self.area = controls.make_label(role="heading", wrap=True)
        self.details = controls.make_label(role="quiet", wrap=True)
        self.details.setToolTip(
            "User's accuracy is the share of the mapped area that is truly the group.\n"
            "Producer's accuracy is the share of the true area that is mapped."
        )
        self.warning = controls.make_label(role="problem", wrap=True)
        self._asking = QWidget()
        answers = controls.make_action_row(
            actions, {"check_yes": "Yes (Y)", "check_no": "No (N)", "check_cannot_tell": "Cannot tell (Z)"}
        )
        self._asking.setLayout(
            controls.make_column(self.question, answers, controls.make_label(_GUIDE, role="quiet", wrap=True))
        )
        self.toggle = controls.make_action_button(actions["check"], "")
        self.extend = controls.make_action_button(actions["check_extend"], "Extend the check")
        heading = controls.make_row(controls.make_label("3  How sure", role="heading"), self.toggle)
        self.setLayout(controls.make_column(heading, self._asking, self.area, self.details, self.warning, self.extend))
        assessment.asking.connect(self._show)
        for source in (display, active_group, assessment):
            source.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        assessment = self._assessment
        estimate = assessment.estimate
        checking = self._display.checking
        project = self._display.project
        self._asking.setVisible(checking)
        if (spot := assessment.asked) and project:
            self.question.setText(_question_text(spot, assessment.checked + 1, self._active_group.name, project))
        self.toggle.setText("Stop" if checking else "Go on checking" if assessment.checked else "Check this map")
        given = estimate if estimate and not estimate.to_confirm and project else None
        self.area.setText(_area_line(given) if given else "")
        if given:
            self.details.setText(_accuracy_lines(given))
        elif estimate:
            self.details.setText(_LOOK_AGAIN)
        else:
            self.details.setText(assessment.obstacle or _INVITATION)
        self.warning.setText(_warning_text(given, project) if given and project else "")
        self.extend.setVisible(bool(given and not given.whole and not checking))
        for label in (self.area, self.warning):
            label.setVisible(bool(label.text()))


def _area_line(estimate: Estimate) -> str:
    unit = choose_unit(*estimate.interval)
    low, high = map(unit.format_number, estimate.interval)
    return f"{unit.format(estimate.area)}  (95%: {low} to {high})"


def _accuracy_lines(estimate: Estimate) -> str:
    users, producers = (
        format_share_range(*interval) if interval else "not known yet"
        for interval in (estimate.users_interval, estimate.producers_interval)
    )
    undecided = f", {estimate.undecided:,} undecided" if estimate.undecided else ""
    return f"From {estimate.checked:,} spots{undecided}. User's accuracy {users}, producer's {producers}."


def _warning_text(estimate: Estimate, project: Project) -> str:
    text = []
    if estimate.unchecked_sites:
        text.append(f"This leaves out {join_names(estimate.unchecked_sites)}.")
    if len(estimate.partly_checked_sites) > 1:
        text.append(f"This is for only some of the dates of {join_names(estimate.partly_checked_sites)}.")
    elif estimate.partly_checked_sites:
        (site,) = estimate.partly_checked_sites
        since, until = _title_dates(project, site, estimate.dates_by_site[site])
        opening = f"At {site} this" if len(project.sites()) > 1 else "This"
        text.append(f"{opening} is for {since} to {until} only.")
    if estimate.unchecked.px:
        text.append(f"{estimate.unchecked} have been seen since the sample was drawn, and widen the interval.")
    return " ".join(text or [_TAUGHT_SINCE] * estimate.taught_since)


def _title_dates(project: Project, site: str, dates: tuple[int, int]) -> list[str]:
    return [project.site(site).survey.acquisitions[at].title for at in dates]


def _question_text(spot: SampleSpot, number: int, group: str, project: Project) -> str:
    opening = "Look again" if spot.answered else f"Spot {number:,}"
    if len(project.sites()) > 1:
        opening += f", at {spot.site}"
    since, until = _title_dates(project, spot.site, spot.dates)
    if spot.dates[0]:
        return f"{opening}: did it first become {group} after {since}, and by {until}?"
    if len(project.site(spot.site).survey.acquisitions) == 2:
        return f"{opening}: is it {group}?"
    return f"{opening}: did it become {group} at any time up to {until}?"
