"""Questions and sheets. None blocks the event loop: each calls back with its answer."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QLineEdit,
    QMessageBox,
    QRadioButton,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from terrablink.errors import Error
from terrablink.ui import widgets


def sheet(parent: QWidget, title: str, *contents: QWidget) -> QDialog:
    dialog = QDialog(parent)
    dialog.setWindowTitle(title)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    layout = QVBoxLayout(dialog)
    for widget in contents:
        layout.addWidget(widget)
    return dialog


def ask_text(
    parent: QWidget,
    title: str,
    prompt: str,
    answer: Callable[[str, str], object],
    text: str = "",
    choices: Sequence[str] = (),
) -> None:
    """`answer` gets the text and the choice. If it raises Error, the dialog says why and stays open."""
    line, picker, problem = QLineEdit(text), QWidget(), widgets.label(role="problem", wrap=True)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
    dialog = sheet(parent, title, widgets.label(prompt, wrap=True), line, picker, problem, buttons)
    options = [QRadioButton(choice.capitalize()) for choice in choices]
    picker.setLayout(widgets.row(*options, None))
    for option in options[:1]:
        option.setChecked(True)
    picker.setVisible(bool(choices))
    for first, second in pairwise([line, *options, buttons]):
        QWidget.setTabOrder(first, second)
    problem.hide()
    line.selectAll()

    def submit() -> None:
        try:
            answer(
                line.text(),
                next((choice for choice, option in zip(choices, options, strict=True) if option.isChecked()), ""),
            )
        except Error as error:
            problem.setText(str(error))
            problem.show()
            dialog.adjustSize()
        else:
            dialog.accept()

    buttons.accepted.connect(submit)
    buttons.rejected.connect(dialog.reject)
    dialog.setMinimumWidth(420)
    dialog.open()


def confirm(parent: QWidget, text: str, verb: str, proceed: Callable[[], object]) -> None:
    box = QMessageBox(QMessageBox.Icon.Question, "Terrablink", "", QMessageBox.StandardButton.Cancel, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(text)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.addButton(verb, QMessageBox.ButtonRole.AcceptRole).clicked.connect(lambda: proceed())
    box.open()


def _file_dialog(parent: QWidget, title: str, kinds: str, chosen: Callable[[list[Path]], object]) -> QFileDialog:
    dialog = QFileDialog(parent, title, "", kinds)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.accepted.connect(lambda: chosen([Path(name) for name in dialog.selectedFiles()]))
    return dialog


def ask_files(parent: QWidget, title: str, kinds: str, chosen: Callable[[list[Path]], object]) -> None:
    dialog = _file_dialog(parent, title, f"{kinds};;All files (*)", chosen)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
    dialog.open()


def ask_folder(parent: QWidget, title: str, chosen: Callable[[Path], object]) -> None:
    dialog = _file_dialog(parent, title, "", lambda paths: chosen(paths[0]))
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.open()


def ask_save(parent: QWidget, title: str, kinds: str, name: str, chosen: Callable[[Path], object]) -> None:
    dialog = _file_dialog(parent, title, kinds, lambda paths: chosen(paths[0]))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(Path(name).suffix[1:])
    dialog.selectFile(name)
    dialog.open()


def show_help(parent: QWidget, sections: dict[str, list[tuple[str, str, str]]]) -> None:
    """`sections` holds (what, key, explanation) rows under each heading."""
    search, tree = (
        widgets.configured(QLineEdit(), placeholderText="Search"),
        widgets.configured(QTreeWidget(), rootIsDecorated=False, uniformRowHeights=True),
    )
    tree.setHeaderLabels(["Action", "Key", "What it does"])
    items = []
    for heading, rows in sections.items():
        parent_item = QTreeWidgetItem(tree, [heading])
        parent_item.setForeground(0, widgets.ACCENT)
        items += [QTreeWidgetItem(parent_item, list(row)) for row in rows]
    tree.expandAll()
    for column in (0, 1):
        tree.resizeColumnToContents(column)

    def narrow(text: str) -> None:
        for item in items:
            item.setHidden(text.casefold() not in " ".join(item.text(column) for column in range(3)).casefold())

    search.textChanged.connect(narrow)
    dialog = sheet(parent, "Terrablink help", search, tree)
    dialog.resize(920, 620)
    dialog.show()
