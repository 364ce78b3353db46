"""Dialogs and message boxes. None blocks the event loop: each calls back with its answer."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QLineEdit,
    QMessageBox,
    QRadioButton,
    QVBoxLayout,
    QWidget,
)

from terrablink.errors import Error
from terrablink.project import home
from terrablink.ui.widgets import controls

IMAGE_FILES = "Imagery (*.tif *.tiff *.TIF *.jp2 *.ntf *.nitf *.nc *.vrt *.png *.jpg *.jpeg *.img *.hdr *.zip *.tar)"
VECTOR_FILES = "Vector files (*.gpkg *.geojson *.json *.shp *.kml *.kmz *.gpx *.fgb)"
LAYER_FILES = VECTOR_FILES.replace("Vector files", "Vectors and rasters").replace(
    ")", " *.csv *.zip *.tif *.tiff *.TIF *.jp2 *.vrt *.png *.jpg *.img)"
)


def make_dialog(parent: QWidget, title: str, *contents: QWidget) -> QDialog:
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
    line = QLineEdit(text)
    picker = QWidget()
    problem = controls.make_label(role="problem", wrap=True)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
    dialog = make_dialog(parent, title, controls.make_label(prompt, wrap=True), line, picker, problem, buttons)
    options = [QRadioButton(choice.capitalize()) for choice in choices]
    picker.setLayout(controls.make_row(*options, None))
    for option in options[:1]:
        option.setChecked(True)
    picker.setVisible(bool(choices))
    for first, second in pairwise([line, *options, buttons]):
        QWidget.setTabOrder(first, second)
    problem.hide()
    line.selectAll()

    def submit() -> None:
        ticked = [choice for choice, option in zip(choices, options, strict=True) if option.isChecked()]
        try:
            answer(line.text(), ticked[0] if ticked else "")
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


def ask_choice(parent: QWidget, title: str, prompt: str, texts: Sequence[str], chosen: Callable[[int], object]) -> None:
    """`chosen` gets the number of one of the texts."""
    picker = QComboBox()
    picker.addItems(texts)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
    dialog = make_dialog(parent, title, controls.make_label(prompt, wrap=True), picker, buttons)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    dialog.accepted.connect(lambda: chosen(picker.currentIndex()))
    dialog.open()


def _make_message_box(parent: QWidget, icon: QMessageBox.Icon, text: str) -> QMessageBox:
    box = QMessageBox(icon, "Terrablink", "", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    box.setText(text)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return box


def inform(parent: QWidget, text: str) -> None:
    _make_message_box(parent, QMessageBox.Icon.Information, text).open()


def warn(parent: QWidget, text: str) -> QMessageBox:
    box = _make_message_box(parent, QMessageBox.Icon.Warning, text)
    box.open()
    return box


def confirm(parent: QWidget, text: str, verb: str, proceed: Callable[[], object], *, risky: bool = False) -> None:
    """If going on is `risky`, Enter cancels."""
    choose(parent, text, {verb: proceed}, risky=risky)


def choose(parent: QWidget, text: str, choices: Mapping[str, Callable[[], object]], *, risky: bool = False) -> None:
    """A button for each verb, and Cancel."""
    box = _make_message_box(parent, QMessageBox.Icon.Question, text)
    cancel = box.addButton(QMessageBox.StandardButton.Cancel)
    for verb, proceed in choices.items():
        box.addButton(verb, QMessageBox.ButtonRole.AcceptRole).clicked.connect(lambda _=False, go=proceed: go())
    if risky:
        box.setDefaultButton(cancel)
    box.open()


def _make_file_dialog(parent: QWidget, title: str, kinds: str, chosen: Callable[[list[Path]], object]) -> QFileDialog:
    dialog = QFileDialog(parent, title, "", kinds)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.accepted.connect(lambda: chosen([Path(name) for name in dialog.selectedFiles()]))
    return dialog


def ask_files(parent: QWidget, title: str, kinds: str, chosen: Callable[[list[Path]], object]) -> None:
    dialog = _make_file_dialog(parent, title, f"{kinds};;All files (*)", chosen)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
    dialog.open()


def ask_file(parent: QWidget, title: str, kinds: str, chosen: Callable[[Path], object]) -> None:
    dialog = _make_file_dialog(parent, title, f"{kinds};;All files (*)", lambda paths: chosen(paths[0]))
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.open()


def ask_folder(parent: QWidget, title: str, chosen: Callable[[Path], object]) -> None:
    dialog = _make_file_dialog(parent, title, "", lambda paths: chosen(paths[0]))
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.open()


def ask_save(parent: QWidget, title: str, kinds: str, name: str, chosen: Callable[[Path], object]) -> None:
    """A file to write. The question about replacing one is asked here, since native dialogs miss an added suffix."""

    def check(path: Path) -> None:
        if path.exists():
            confirm(parent, f"{path} already exists. Replace it?", "Replace", lambda: chosen(path), risky=True)
        else:
            chosen(path)

    ask_target(parent, title, kinds, name, check)


def ask_target(parent: QWidget, title: str, kinds: str, name: str, chosen: Callable[[Path], object]) -> None:
    """A path to write, for a caller that itself guards whatever is there. It starts in the last such folder."""

    def remember_and_go_on(paths: list[Path]) -> None:
        with suppress(Error, OSError):  # a forgotten folder is not worth a message
            home.remember_export(paths[0])
        chosen(paths[0])

    dialog = _make_file_dialog(parent, title, kinds, remember_and_go_on)
    if folder := home.export_folder():
        dialog.setDirectory(str(folder))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
    dialog.setDefaultSuffix(Path(name).suffix[1:])
    dialog.selectFile(name)
    dialog.open()
