"""Asking what a report is to say and to cover."""

from collections.abc import Callable, Sequence
from datetime import date

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QPlainTextEdit,
    QWidget,
)

from terrablink.export import FORMATS, Format
from terrablink.export.report import ReportWording, Wishes, choose_sites, remembered
from terrablink.project import Days, Group, Project, Site
from terrablink.ui.widgets import controls

_WIDTH_PX = 520
_SUMMARY_PX = 110
_MAX_GROUP_LINES = 6


def _make_group_list(groups: Sequence[Group]) -> QListWidget:
    widget = QListWidget()
    for group in groups:
        QListWidgetItem(controls.make_swatch(group.colour), group.name, widget).setCheckState(Qt.CheckState.Checked)
    widget.setFixedHeight(max(widget.sizeHintForRow(0), 0) * min(len(groups), _MAX_GROUP_LINES) + 4)
    return widget


def _make_site_box(project: Project, on_view: Site) -> QComboBox:
    """All of them, then the one on view, then each of the others."""
    names = sorted((site.name for site in project.sites()), key=lambda name: (name != on_view.name, name.casefold()))
    box = QComboBox()
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.addItem(f"All {len(names):,} sites")
    for name in names:
        box.addItem(name, name)
    return box


class ReportDialog(QDialog):
    """Asks for a report's title, summary, groups, sites, period and format."""

    def __init__(
        self,
        parent: QWidget,
        project: Project,
        on_view: Site,
        offered: Format,
        chosen: Callable[[Format, Wishes], object],
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Report")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(_WIDTH_PX)
        self._project = project
        self._recalled = ReportWording("", "")
        self.title = controls.configure(QLineEdit(), placeholderText=project.path.stem)
        self.summary = QPlainTextEdit(placeholderText="What you found, in your own words", tabChangesFocus=True)
        self.summary.setMinimumHeight(_SUMMARY_PX)
        self.groups = _make_group_list([group for group in project.groups(refresh=False) if group.interest != "ignore"])
        self.sites = _make_site_box(project, on_view)
        self._days: list[date] = []
        self.first, self.last = QComboBox(), QComboBox()
        formats = [known for known in FORMATS.values() if known.takes_wishes]
        self.format = QComboBox()
        self.format.addItems([known.suffixes[0][1:].upper() for known in formats])
        self.format.setCurrentIndex(formats.index(offered))
        self.problem = controls.make_label(role="problem", wrap=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.start = buttons.addButton("Write…", QDialogButtonBox.ButtonRole.AcceptRole)
        self.start.setDefault(True)
        self._form = QFormLayout(self)
        self._period = controls.make_row(self.first, controls.make_label("to"), self.last, None)
        self._lay_out(buttons)
        self.sites.currentIndexChanged.connect(self._list_days)
        for changed in (self.groups.itemChanged, self.first.currentIndexChanged, self.last.currentIndexChanged):
            changed.connect(self._check)
        self._list_days()
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.accepted.connect(lambda: chosen(formats[self.format.currentIndex()], self.wishes()))

    def _lay_out(self, buttons: QDialogButtonBox) -> None:
        form = self._form
        form.addRow("Title", self.title)
        form.addRow("Summary", self.summary)
        form.addRow("Groups", self.groups)
        form.addRow("Sites", self.sites)
        form.addRow("First present", self._period)
        form.addRow("Format", controls.make_row(self.format, None))
        form.addRow(self.problem)
        form.addRow(buttons)
        form.setRowVisible(self.groups, self.groups.count() > 1)
        form.setRowVisible(self.sites, len(self._project.sites()) > 1)

    def _chosen_sites(self) -> tuple[str, ...] | None:
        name = self.sites.currentData()
        return None if name is None else (name,)

    def _list_days(self) -> None:
        """Offer the days on which a change can be first present at any of the chosen sites."""
        surveys = (site.survey for site in choose_sites(self._project, self._chosen_sites()))
        self._days = sorted({one.when.date() for survey in surveys for one in survey.acquisitions[1:] if one.when})
        for box, position in ((self.first, 0), (self.last, len(self._days) - 1)):
            with QSignalBlocker(box):
                box.clear()
                box.addItems([day.isoformat() for day in self._days])
                box.setCurrentIndex(position)
        self._form.setRowVisible(self._period, len(self._days) > 1)
        self._check()

    def _ticked(self) -> tuple[str, ...]:
        items = map(self.groups.item, range(self.groups.count()))
        return tuple(item.text() for item in items if item.checkState() == Qt.CheckState.Checked)

    def _check(self) -> None:
        problem = ""
        if self.groups.count() and not self._ticked():
            problem = "Tick at least one group."
        elif self.first.currentIndex() > self.last.currentIndex():
            problem = "The period must start before it ends."
        self.problem.setText(problem)
        self.start.setEnabled(not problem)
        if not problem:
            self._recall()

    def _recall(self) -> None:
        """Fill in the words of the last report on these groups and dates, unless they have been edited."""
        recalled = remembered(self._project, self.wishes())
        if self.title.text() == self._recalled.title:
            self.title.setText(recalled.title)
        if self.summary.toPlainText() == self._recalled.summary:
            self.summary.setPlainText(recalled.summary)
        self._recalled = recalled

    def wishes(self) -> Wishes:
        first, last = self.first.currentIndex(), self.last.currentIndex()
        all_days = last - first + 1 >= len(self._days)
        all_groups = len(self._ticked()) == self.groups.count()
        return Wishes(
            title=self.title.text(),
            summary=self.summary.toPlainText(),
            groups=None if all_groups else self._ticked(),
            period=None if all_days else Days(self._days[first], self._days[last]),
            sites=self._chosen_sites(),
        )
