"""The controller of the History tab and of the board's audit."""

from PySide6.QtCore import Signal

from terrablink.ui.review.group_board import GroupBoard
from terrablink.ui.team.history_panel import HistoryPanel
from terrablink.ui.team.settling import Settling
from terrablink.ui.workspace import Controller, Workspace


class TeamController(Controller):
    board_wanted = Signal()

    def __init__(self, workspace: Workspace, board: GroupBoard) -> None:
        super().__init__(workspace)
        self._board = board
        self.settling = Settling(self.canvas)
        self.history = HistoryPanel(self.session, self.settling, workspace.actions)
        self.canvas.ground_painters.append(self.history.disputes.paint_rival_outlines)
        self.settling.changed.connect(self.changed)

    def show_next_disagreement(self) -> None:
        self.panel_wanted.emit(self.history)
        self.settling.show_next()

    def audit(self) -> None:
        """That of the selected cue's group, or else of all groups."""
        project, selected = self.session.project, self.session.selected
        standing = project.standing(selected) if project and selected else None
        self.board_wanted.emit()
        self._board.show_audit(standing.group if standing and standing.labelled else None)
