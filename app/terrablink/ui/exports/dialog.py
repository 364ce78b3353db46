"""The one dialog that every file is written from: the kinds of export, and the form of the chosen one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QHBoxLayout,
    QListWidget,
    QListWidgetItem,
    QStackedWidget,
    QWidget,
)

from terrablink.ui.widgets import controls, theme
from terrablink.ui.workspace import Controller

C = TypeVar("C", bound=Controller)

_SIZE_PX = (740, 560)
_LIST_WIDTH_PX = 170
_MARGIN_PX = 16


@dataclass(frozen=True)
class ExportKind(Generic[C]):
    """A row of the dialog. Its functions are given the controller of exports."""

    name: str
    title: str
    about: str
    icon: str
    when: Callable[[C], bool]
    make_form: Callable[[C], Any]
    """Gives a widget with a `changed` signal, and a `problem` that is empty while the export can be written."""
    start: Callable[[C, Any], object]
    """It is given that form, asks where the file goes, and writes it. The form is deleted meanwhile."""


class ExportDialog(QDialog):
    """A kind's form is made when it is first chosen, and keeps its answers while others are looked at."""

    def __init__(self, exports: C, kinds: Sequence[ExportKind[C]], offered: str) -> None:
        super().__init__(exports.window)
        self.setWindowTitle("Export")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._exports = exports
        self._kinds: Sequence[ExportKind[Any]] = kinds
        self._forms: dict[str, QWidget] = {}
        self.kinds = self._make_list()
        self.title = controls.make_label(role="title")
        self.about = controls.make_label(role="quiet", wrap=True)
        self._pages = QStackedWidget()
        self.problem = controls.make_label(role="problem", wrap=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.start = buttons.addButton("Export…", QDialogButtonBox.ButtonRole.AcceptRole)
        self.start.setProperty("role", "primary")
        self.start.setDefault(True)
        self._lay_out(buttons)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.accepted.connect(lambda: self.kind.start(exports, self.form))
        self.kinds.currentRowChanged.connect(self._show_form)
        self.kinds.setCurrentRow([kind.name for kind in kinds].index(offered))

    @property
    def kind(self) -> ExportKind[Any]:
        return self._kinds[self.kinds.currentRow()]

    @property
    def form(self) -> Any:
        return self._forms[self.kind.name]

    def _make_list(self) -> QListWidget:
        kinds = QListWidget()
        kinds.setProperty("role", "roomy")
        kinds.ensurePolished()  # or the rows would be measured without their padding
        kinds.setFixedWidth(_LIST_WIDTH_PX)
        kinds.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        for kind in self._kinds:
            item = QListWidgetItem(theme.make_icon(kind.icon), kind.title, kinds)
            item.setToolTip(controls.escape_tooltip(kind.about))
            if not kind.when(self._exports):
                item.setFlags(Qt.ItemFlag.NoItemFlags)
        return kinds

    def _lay_out(self, buttons: QDialogButtonBox) -> None:
        page = controls.make_column(self.title, self.about, self._pages, self.problem, buttons)
        page.insertSpacing(2, _MARGIN_PX // 2)
        page.setStretchFactor(self._pages, 1)
        page.setContentsMargins(*[_MARGIN_PX] * 4)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self.kinds)
        layout.addLayout(page, 1)
        self.resize(*_SIZE_PX)

    def _show_form(self) -> None:
        kind = self.kind
        if kind.name not in self._forms:
            self._forms[kind.name] = kind.make_form(self._exports)
            self._pages.addWidget(self.form)
            self.form.changed.connect(self._follow_form)
        self._pages.setCurrentWidget(self.form)
        self.title.setText(kind.title)
        self.about.setText(kind.about)
        self._follow_form()

    def _follow_form(self) -> None:
        self.problem.setText(self.form.problem)
        self.problem.setVisible(bool(self.form.problem))
        self.start.setEnabled(not self.form.problem)
