"""The review's controller: its panels, labelling from the keyboard, the pinned pixel and the tour."""

from collections.abc import Callable

import shapely
from PySide6.QtCore import QObject, Signal

from terrablink.arrays import Array
from terrablink.project import clean_name
from terrablink.ui.bands.choices import BandChoices
from terrablink.ui.canvas.sketch import LassoTool
from terrablink.ui.models.session import SLOW
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.review.evidence_panel import EvidencePanel
from terrablink.ui.review.group_board import GroupBoard
from terrablink.ui.review.group_menus import GroupMenus
from terrablink.ui.review.news import NewsBar, NewsReview
from terrablink.ui.review.queue_panel import QueuePanel
from terrablink.ui.viewer.controller import ClearDateFinder
from terrablink.ui.widgets import dialogs
from terrablink.ui.workers import make_timer
from terrablink.ui.workspace import Controller, Workspace
from terrablink.units import format_count

_STAY_MS = 3200  # on each cue of a tour


class ReviewController(Controller):
    """Holds the review's panels, and labels whatever is selected."""

    news_report_wanted = Signal()
    taught_group_chosen = Signal(str)
    """While the map is taught, a group's number chooses what the clicks teach. This has its name."""
    taught_group_wanted = Signal()
    """And G asks for a new one."""

    def __init__(self, workspace: Workspace, clear_date: ClearDateFinder, band_choices: BandChoices) -> None:
        super().__init__(workspace)
        self.news_bar = NewsBar(self.session, workspace.actions)
        self.queue = QueuePanel(self.session, self.viewport, workspace.actions)
        self.evidence = EvidencePanel(self.session, self.viewport, band_choices, workspace.actions)
        self.group_menus = GroupMenus(self.window, self.session)
        self.board = GroupBoard(self.session, self.group_menus)
        self.may_label: Callable[[], bool] = lambda: True
        """Another feature's veto of a label key."""
        self.tour = Tour(self.viewport)
        self.news = NewsReview(self.viewport, clear_date)

        hint = "Drag round the rings to select their cues. Esc cancels."
        self.canvas.add_tool(LassoTool("lasso", hint, self.canvas.use_once(self._pick_lassoed)))
        self.canvas.pixel_clicked.connect(self.pin_pixel)
        self.session.selection_changed.connect(self.remove_pin)
        self.session.picks.changed.connect(self.remove_pin)
        self.display.crossed.connect(self.remove_pin)
        self.tour.changed.connect(self.changed)
        self.news_bar.finding_chosen.connect(self.news.show_finding)

    @property
    def busy(self) -> bool:
        return self.evidence.busy

    def close(self) -> None:
        self.tour.stop()

    # The pinned pixel

    def pin_pixel(self, pixel: Array | None) -> None:
        """Show the evidence of a (column, row) instead of the selected cue's."""
        survey = self.display.survey
        self.canvas.pin = pixel if pixel is not None and survey and survey.grid.holds(*pixel) else None
        self.canvas.update()
        self.evidence.show_pixel(self.canvas.pin)
        if pixel is not None:
            self.changed.emit()

    def remove_pin(self) -> None:
        self.pin_pixel(None)

    # Labelling acts on what the evidence panel shows: many selected cues, or one

    def label(self, group: str, interest: str | None = None) -> None:
        if ids := self._ids_to_label():
            self.session.label(ids, group, interest)

    def label_by_number(self, number: int) -> None:
        if not (group := self.session.keys.groups.get(number)):
            return
        if (tool := self.canvas.in_hand) and tool.takes_group:
            tool.take_group(group.name)
        elif self._is_mapping:
            self.taught_group_chosen.emit(group.name)
        else:
            self.label(group.name)

    def undo(self) -> None:
        """The tool in hand may have a step of its own to take back."""
        if self.canvas.in_hand and self.canvas.in_hand.undo():
            self.canvas.follow_tool()
        else:
            self.session.undo()

    def redo(self) -> None:
        """A tool's own steps cannot be done again, and another's would come unasked."""
        if not self.canvas.has_work:
            self.session.redo()

    @property
    def _is_mapping(self) -> bool:
        """Then a number or G chooses the group to teach, and the view stays where it is."""
        return self.display.teaching or (self.display.map_visible and not self.session.chosen)

    def confirm(self) -> None:
        session = self.session
        if not (ids := self._ids_to_label()):
            return
        if group := session.predicted(ids):
            session.label(ids, group.name)
        elif proposed := session.keep_proposed(ids):
            said = f"Confirmed {format_count(len(proposed), 'object')}"
            session.act_and_advance(ids, lambda project: project.confirm(proposed), said)
        elif session.listing:
            session.listing.advance()

    def new_group(self) -> None:
        if (tool := self.canvas.in_hand) and tool.takes_group:
            prompt = "Name the kind of thing that you are marking:"
            dialogs.ask_text(self.window, "New group", prompt, lambda name, _: tool.take_group(clean_name(name)))
        elif self._is_mapping:
            self.taught_group_wanted.emit()
        elif ids := self._ids_to_label():
            self.group_menus.new_group(ids)

    def set_aside(self) -> None:
        if ids := self._ids_to_label():
            self.session.set_aside(ids)

    def unlabel(self) -> None:
        if ids := self._ids_to_label():
            self.group_menus.assign(ids, None)

    def show_confident(self) -> None:
        session = self.session
        shown = session.project.standing(session.selected).group if session.project and session.selected else None
        self.group_menus.show_confident(shown or session.last_group)

    def _ids_to_label(self) -> list[str]:
        """The cues that a label key acts on. With none selected, the key only brings up the first."""
        session = self.session
        if not (self.canvas.check_selection_shows() and self.may_label()):
            return []
        ids = session.chosen
        if not (ids or self.canvas.in_hand or self.display.checking):
            session.step(1)
        return ids

    def _pick_lassoed(self, loop_px: shapely.Geometry) -> None:
        """Those that are listed or, if none is, the labelled ones."""
        session = self.session
        ids = self.canvas.marks.within(loop_px) if self.display.shown.overlays else []
        if ids:
            session.pick([*session.picks, *((session.listed and session.listed.only(ids)) or ids)])
            session.announced.emit(f"{session.count_cues(list(session.picks))} selected")


class Tour(QObject):
    """Flies through the queue hands-free."""

    changed = Signal()

    def __init__(self, viewport: Viewport) -> None:
        super().__init__(viewport)
        self._viewport = viewport
        self._session = viewport.session
        self._stay = make_timer(self, self._advance, _STAY_MS)
        viewport.navigator.moved_by_hand.connect(self.stop)
        self._session.selection_changed.connect(self._restart_stay)

    @property
    def running(self) -> bool:
        return self._stay.isActive()

    def toggle(self) -> None:
        if self.running:
            self.stop()
            return
        self._stay.start()
        self.changed.emit()
        if self._session.position is None:
            self._session.step(1, SLOW)
        else:
            self._session.select(self._session.selected)

    def stop(self) -> None:
        if self.running:
            self._stay.stop()
            self.changed.emit()

    def _restart_stay(self) -> None:
        """A label in mid-tour moves on by itself, and the next cue still gets its full time."""
        if self.running:
            self._stay.start()

    def _advance(self) -> None:
        if self._viewport.sharp and not self._session.step(1, SLOW):
            self.stop()
