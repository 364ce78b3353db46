"""The check of a map: its question, and the estimate so far."""

from collections.abc import Mapping, Sequence

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from terrablink.imagery.acquisitions import Acquisition
from terrablink.project import Estimate, SampleSpot
from terrablink.ui.models.appraisal import AccuracyAssessment
from terrablink.ui.models.display import Display
from terrablink.ui.models.subject import ActiveGroup
from terrablink.ui.widgets import controls
from terrablink.units import share_range, unit_for

_INVITATION = "Answer yes or no at random spots, and get the true area with its 95% interval."
_GUIDE = (
    "Judge the framed pixel alone. Left and Right show other dates, and F flickers. "
    "Ctrl+Z takes an answer back. Esc stops, and you can go on later."
)
_LOOK_AGAIN = "One answer alone would carry much of the area. Look at its spot again, and the figure follows."
_TAUGHT_SINCE = "The map was taught after this sample was drawn. The area holds, but the accuracies may flatter it."


def _area_line(estimate: Estimate) -> str:
    unit = unit_for(*estimate.interval)
    low, high = map(unit.number, estimate.interval)
    return f"{unit.text(estimate.area)}  (95%: {low} to {high})"


def _accuracy_lines(estimate: Estimate) -> str:
    users, producers = (
        share_range(*interval) if interval else "not known yet"
        for interval in (estimate.users_interval, estimate.producers_interval)
    )
    undecided = f", {estimate.undecided:,} undecided" if estimate.undecided else ""
    return f"From {estimate.checked:,} spots{undecided}. User's accuracy {users}, producer's {producers}."


def _warning(estimate: Estimate, acquisitions: Sequence[Acquisition]) -> str:
    said = []
    if not estimate.all_dates:
        said.append(
            f"This is for {acquisitions[estimate.dates[0]].title} to {acquisitions[estimate.dates[1]].title} only."
        )
    if estimate.unchecked.px:
        said.append(f"{estimate.unchecked} have been seen since the sample was drawn, and widen the interval.")
    return " ".join(said or [_TAUGHT_SINCE] * estimate.taught_since)


def _question(spot: SampleSpot, number: int, group: str, acquisitions: Sequence[Acquisition]) -> str:
    opening = "Look again" if spot.answered else f"Spot {number:,}"
    since, until = (acquisitions[at].title for at in spot.dates)
    if spot.dates[0]:
        return f"{opening}: did it first become {group} after {since}, and by {until}?"
    if len(acquisitions) == 2:
        return f"{opening}: is it {group}?"
    return f"{opening}: did it become {group} at any time up to {until}?"


class CheckSection(QWidget):
    def __init__(
        self, display: Display, subject: ActiveGroup, appraisal: AccuracyAssessment, actions: Mapping[str, QAction]
    ) -> None:
        super().__init__()
        self._display = display
        self._subject = subject
        self._appraisal = appraisal
        self.question = controls.label(role="title", wrap=True)
        self.area = controls.label(role="heading", wrap=True)
        self.details = controls.label(role="quiet", wrap=True)
        self.details.setToolTip(
            "User's accuracy is the share of the mapped area that is truly the group.\n"
            "Producer's accuracy is the share of the true area that is mapped."
        )
        self.warning = controls.label(role="problem", wrap=True)
        self._asking = QWidget()
        answers = controls.action_row(
            actions, {"check_yes": "Yes (Y)", "check_no": "No (N)", "check_cannot_tell": "Cannot tell (Z)"}
        )
        self._asking.setLayout(controls.column(self.question, answers, controls.label(_GUIDE, role="quiet", wrap=True)))
        self.toggle = controls.action_button(actions["check"], "")
        self.extend = controls.action_button(actions["check_extend"], "Extend the check")
        heading = controls.row(controls.label("3  How sure", role="heading"), self.toggle)
        self.setLayout(controls.column(heading, self._asking, self.area, self.details, self.warning, self.extend))
        appraisal.asking.connect(self._show)
        for source in (display, subject, appraisal):
            source.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        appraisal = self._appraisal
        estimate = appraisal.estimate
        checking = self._display.blind
        acquisitions = self._display.project.survey.acquisitions if self._display.project else ()
        self._asking.setVisible(checking)
        if (spot := appraisal.asked) and acquisitions:
            self.question.setText(_question(spot, appraisal.checked + 1, self._subject.name, acquisitions))
        self.toggle.setText("Stop" if checking else "Go on checking" if appraisal.checked else "Check this map")
        given = estimate if estimate and not estimate.to_confirm and acquisitions else None
        self.area.setText(_area_line(given) if given else "")
        self.details.setText(
            _accuracy_lines(given) if given else _LOOK_AGAIN if estimate else appraisal.obstacle or _INVITATION
        )
        self.warning.setText(_warning(given, acquisitions) if given else "")
        self.extend.setVisible(bool(given and not given.whole and not checking))
        for label in (self.area, self.warning):
            label.setVisible(bool(label.text()))
