"""Asking what a report is to say and to cover."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import Qt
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
from terrablink.project import Group, Project, Site
from terrablink.ui.exports.pickers import FeaturesPicker, PeriodPicker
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
    """Asks for a report's title, summary, groups, sites, period, features and format."""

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
        self.period = PeriodPicker()
        self.features = FeaturesPicker("None. With your buildings, roads or wells, it says which are affected.")
        formats = [known for known in FORMATS.values() if known.takes_wishes]
        self.format = QComboBox()
        self.format.addItems([known.suffixes[0][1:].upper() for known in formats])
        self.format.setCurrentIndex(formats.index(offered))
        self.problem = controls.make_label(role="problem", wrap=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.start = buttons.addButton("Write…", QDialogButtonBox.ButtonRole.AcceptRole)
        self.start.setDefault(True)
        self._form = QFormLayout(self)
        self._lay_out(buttons)
        self.sites.currentIndexChanged.connect(self._list_days)
        for changed in (self.groups.itemChanged, self.period.changed, self.features.changed):
            changed.connect(self._check)
        self.features.refused.connect(self.problem.setText)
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
        form.addRow("First present", self.period)
        form.addRow("Your features", self.features)
        form.addRow("Format", controls.make_row(self.format, None))
        form.addRow(self.problem)
        form.addRow(buttons)
        form.setRowVisible(self.groups, self.groups.count() > 1)
        form.setRowVisible(self.features, self.groups.count() > 0)
        form.setRowVisible(self.sites, len(self._project.sites()) > 1)

    def _chosen_sites(self) -> tuple[str, ...] | None:
        name = self.sites.currentData()
        return None if name is None else (name,)

    def _list_days(self) -> None:
        self.period.offer(choose_sites(self._project, self._chosen_sites()))
        self._form.setRowVisible(self.period, len(self.period.days) > 1)
        self._check()

    def _ticked(self) -> tuple[str, ...]:
        items = map(self.groups.item, range(self.groups.count()))
        return tuple(item.text() for item in items if item.checkState() == Qt.CheckState.Checked)

    def _check(self) -> None:
        problem = ""
        if self.groups.count() and not self._ticked():
            problem = "Tick at least one group."
        elif self.period.first.currentIndex() > self.period.last.currentIndex():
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
        all_groups = len(self._ticked()) == self.groups.count()
        return Wishes(
            title=self.title.text(),
            summary=self.summary.toPlainText(),
            groups=None if all_groups else self._ticked(),
            period=self.period.period,
            sites=self._chosen_sites(),
            features=self.features.file,
            layer=self.features.layer,
        )
