"""Asking what a report is to say and to cover."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFormLayout,
    QLabel,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QPlainTextEdit,
    QPushButton,
    QWidget,
)

from terrablink.errors import Error
from terrablink.export import FORMATS
from terrablink.export.report import ReportWording, Wishes, choose_sites, remembered
from terrablink.export.report.logo import choose_logo
from terrablink.project import Group, Project, Site
from terrablink.ui.exports.pickers import FeaturesPicker, PeriodPicker
from terrablink.ui.widgets import controls, dialogs

_SUMMARY_PX = 70
_MAX_GROUP_LINES = 4
_PREVIEW_PX = QSize(150, 30)
_LOGO_FILES = "Pictures (*.png *.jpg *.jpeg *.svg)"


class LogoPicker(QWidget):
    """The logo as it will be printed, beginning with the remembered one."""

    changed = Signal()
    refused = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.wanted: Path | str | None = None
        """As `Wishes.logo`."""
        self.preview = controls.configure(QLabel(), styleSheet="background: white", margin=3)
        self.none = controls.make_label("None", role="quiet")
        self.remove = controls.configure(QPushButton("Remove"), autoDefault=False)
        self.choose = controls.configure(QPushButton("Choose…"), autoDefault=False)
        self.setLayout(controls.make_row(self.preview, self.none, None, self.remove, self.choose))
        self.remove.clicked.connect(lambda: self.set_logo(""))
        self.choose.clicked.connect(lambda: dialogs.ask_file(self.window(), "Your logo", _LOGO_FILES, self.set_logo))
        self.set_logo(None)

    def set_logo(self, wanted: Path | str | None) -> None:
        try:
            png = choose_logo(wanted)
        except Error as error:
            self.refused.emit(str(error))
            return
        self.wanted = wanted
        if (picture := QPixmap()).loadFromData(png):
            ratio, smoothly = self.devicePixelRatio(), Qt.TransformationMode.SmoothTransformation
            picture = picture.scaled(_PREVIEW_PX * ratio, Qt.AspectRatioMode.KeepAspectRatio, smoothly)
            picture.setDevicePixelRatio(ratio)
            self.preview.setPixmap(picture)
        self.preview.setVisible(bool(png))
        self.remove.setVisible(bool(png))
        self.none.setVisible(not png)
        self.changed.emit()


class ReportForm(QWidget):
    """A report's title, summary, logo, groups, sites, period and features. A row with no choice in it is hidden."""

    changed = Signal()
    """`problem` may have changed."""

    def __init__(self, project: Project, on_view: Site) -> None:
        super().__init__()
        self._project = project
        self._recalled = ReportWording("", "")
        self.title = controls.configure(QLineEdit(), placeholderText="Optional")
        self.summary = QPlainTextEdit(placeholderText="What you found, in your own words", tabChangesFocus=True)
        self.summary.setMinimumHeight(_SUMMARY_PX)
        self.logo = LogoPicker()
        self.groups = _make_group_list([group for group in project.groups(refresh=False) if group.interest != "ignore"])
        self.sites = _make_site_box(project, on_view)
        self.period = PeriodPicker()
        self.features = FeaturesPicker("Say which of your buildings, roads or wells are affected.")
        self.news = QCheckBox("Begin with what is new")
        self.format = _make_format_box()
        self.refusal = controls.make_label(role="problem", wrap=True)
        """Why a file that was just chosen was not taken."""
        self._form = QFormLayout(self)
        self._lay_out()
        self.sites.currentIndexChanged.connect(self._list_days)
        for changed in (self.groups.itemChanged, self.period.changed, self.features.changed, self.logo.changed):
            changed.connect(self._check)
        for picker in (self.features, self.logo):
            picker.refused.connect(self._show_refusal)
        self._list_days()

    @property
    def problem(self) -> str:
        """What keeps the report from being written, if anything does."""
        return "Tick at least one group." if self.groups.count() and not self._list_ticked() else ""

    @property
    def suffix(self) -> str:
        return str(self.format.currentData())

    def wishes(self) -> Wishes:
        all_groups = len(self._list_ticked()) == self.groups.count()
        return Wishes(
            title=self.title.text(),
            summary=self.summary.toPlainText(),
            groups=None if all_groups else self._list_ticked(),
            period=self.period.period,
            news=self.news.isChecked(),
            sites=self._list_sites(),
            features=self.features.file,
            layer=self.features.layer,
            logo=self.logo.wanted,
        )

    def _lay_out(self) -> None:
        form = self._form
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("Title", self.title)
        form.addRow("Summary", self.summary)
        form.addRow("Logo", self.logo)
        form.addRow("Groups", self.groups)
        form.addRow("Sites", self.sites)
        form.addRow("First present", self.period)
        form.addRow("Your features", self.features)
        form.addRow("Format", controls.make_row(self.format, None))
        form.addRow("", self.news)
        form.addRow(self.refusal)
        form.setRowVisible(self.groups, self.groups.count() > 1)
        form.setRowVisible(self.features, self.groups.count() > 0)
        form.setRowVisible(self.sites, len(self._project.sites()) > 1)
        form.setRowVisible(self.news, bool(self._project.news(refresh=False)))

    def _list_sites(self) -> tuple[str, ...] | None:
        name = self.sites.currentData()
        return None if name is None else (name,)

    def _list_days(self) -> None:
        self.period.offer(choose_sites(self._project, self._list_sites()))
        self._form.setRowVisible(self.period, len(self.period.days) > 1)
        self._check()

    def _list_ticked(self) -> tuple[str, ...]:
        items = map(self.groups.item, range(self.groups.count()))
        return tuple(item.text() for item in items if item.checkState() == Qt.CheckState.Checked)

    def _check(self) -> None:
        self._show_refusal("")
        if not self.problem:
            self._recall()
        self.changed.emit()

    def _show_refusal(self, reason: str) -> None:
        self.refusal.setText(reason)
        self._form.setRowVisible(self.refusal, bool(reason))

    def _recall(self) -> None:
        """Fill in the words of the last report on these groups and dates, unless they have been edited."""
        recalled = remembered(self._project, self.wishes())
        if self.title.text() == self._recalled.title:
            self.title.setText(recalled.title)
        if self.summary.toPlainText() == self._recalled.summary:
            self.summary.setPlainText(recalled.summary)
        self._recalled = recalled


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


def _make_format_box() -> QComboBox:
    """PDF comes first."""
    suffixes = [known.suffixes[0] for known in FORMATS.values() if known.takes_wishes]
    box = QComboBox()
    for suffix in sorted(suffixes, key=lambda suffix: suffix != ".pdf"):
        box.addItem(suffix[1:].upper(), suffix)
    return box
