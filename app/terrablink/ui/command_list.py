"""The searchable list of every command, with its key. It is the window's help too."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from PySide6.QtCore import QCoreApplication, Qt
from PySide6.QtGui import QAction, QKeyEvent
from PySide6.QtWidgets import QDialog, QLineEdit, QTreeWidget, QTreeWidgetItem, QVBoxLayout, QWidget

from terrablink.ui.widgets import controls, theme

_SIZE_PX = (880, 520)
_COLUMN_WIDTHS_PX = (250, 140)
_LIST_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)
_COMMAND = Qt.ItemDataRole.UserRole


class Command(NamedTuple):
    topic: str
    text: str
    key: str
    tip: str
    """An entry of a submenu has none, and is listed only when it is searched for."""
    action: QAction | None = None
    """A gesture of the mouse has none."""

    @property
    def can_run(self) -> bool:
        return self.action is not None and self.action.isEnabled()


def find_commands(commands: Sequence[Command], query: str) -> list[Command]:
    """Those that hold every word of the query: first the ones that it names, and of those the ones that can run."""
    phrase = " ".join(query.casefold().split())
    words = [word.removesuffix("s") or word for word in phrase.split()]  # a plural finds its singular

    def holds(*texts: str) -> bool:
        return all(word in " ".join(texts).casefold() for word in words)

    def rank(command: Command) -> tuple[bool, ...]:
        name = command.text.casefold().rstrip("…")
        return not holds(name), not command.can_run, name != phrase, not name.startswith(phrase)

    return sorted((one for one in commands if holds(one.text, one.key, one.tip, one.topic)), key=rank)


class CommandList(QDialog):
    """Typing narrows the list, Up and Down move in it, and Enter or a click runs a command."""

    def __init__(self, window: QWidget, commands: Sequence[Command]) -> None:
        super().__init__(window)
        self.setWindowTitle("Commands and keys")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._commands = commands
        self.search = controls.configure(QLineEdit(), placeholderText="Type a command, such as “export” or “cloud”")
        self.search.setProperty("role", "search")
        self.tree = controls.configure(QTreeWidget(), columnCount=3, headerHidden=True, indentation=0)
        self.tree.setProperty("role", "roomy")
        self.tree.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for column, width_px in enumerate(_COLUMN_WIDTHS_PX):
            self.tree.setColumnWidth(column, width_px)
        layout = QVBoxLayout(self)
        layout.addWidget(self.search)
        layout.addWidget(self.tree)
        self.resize(*_SIZE_PX)
        self.search.textChanged.connect(self._show_matches)
        self.search.returnPressed.connect(lambda: self._run(self.tree.currentItem()))
        self.tree.itemClicked.connect(self._run)
        self._show_matches("")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _LIST_KEYS:
            QCoreApplication.sendEvent(self.tree, event)
        else:
            super().keyPressEvent(event)

    def _show_matches(self, query: str) -> None:
        self.tree.clear()
        if not query.strip():
            for topic, commands in groupby(self._commands, key=lambda command: command.topic):
                self._add_heading(topic)
                for command in (one for one in commands if one.tip):
                    self._add_row(command)
        elif matches := find_commands(self._commands, query):
            best, *_ = [self._add_row(command) for command in matches]
            self.tree.setCurrentItem(best)
        else:
            self._add_heading("No command has those words")

    def _add_heading(self, text: str) -> None:
        heading = QTreeWidgetItem(self.tree, [text])
        heading.setForeground(0, theme.ACCENT)
        heading.setFlags(Qt.ItemFlag.NoItemFlags)
        heading.setFirstColumnSpanned(True)

    def _add_row(self, command: Command) -> QTreeWidgetItem:
        row = QTreeWidgetItem(self.tree, [command.text, command.key, command.tip])
        row.setData(0, _COMMAND, command.action)
        row.setToolTip(2, controls.escape_tooltip(command.tip))
        row.setForeground(2, theme.QUIET)
        row.setDisabled(command.action is not None and not command.can_run)
        return row

    def _run(self, row: QTreeWidgetItem | None) -> None:
        if row and (action := row.data(0, _COMMAND)) and action.isEnabled():
            self.accept()
            action.trigger()
