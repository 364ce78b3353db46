"""What heads the list of objects: its group, the place in it, each group's count, and the ways to finish."""

import html
from collections.abc import Mapping

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QCheckBox, QWidget

from terrablink.project import Filter
from terrablink.ui.models.session import Session
from terrablink.ui.objects.object_list import GroupCount, ObjectList
from terrablink.ui.review.evidence_panel import format_key_cap
from terrablink.ui.widgets import controls
from terrablink.ui.widgets.theme import QUIET
from terrablink.units import format_count

_KEYS = "Enter confirms, a number or G regrades, X rejects, L leaves it for later."
_MAX_NAME_LETTERS = 18


class ObjectsHeading(QWidget):
    """It shows only while objects are listed."""

    chosen = Signal(object)
    """Another group or order is wanted. It has the group's key, or None for all."""
    left = Signal()

    def __init__(self, session: Session, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._session = session
        self._choices: object = None
        self.group = controls.make_combo_box(
            "Whose objects are listed", lambda at: self.chosen.emit(self.group.itemData(at))
        )
        self.least_sure_first = controls.configure(
            QCheckBox("Least sure first"),
            toolTip="Judge the doubtful ones, and then confirm the rest. Otherwise the list goes along the ground",
            focusPolicy=Qt.FocusPolicy.NoFocus,
        )
        self.least_sure_first.clicked.connect(lambda: self.chosen.emit(self.group.currentData()))
        self.place = controls.make_label(role="title", wrap=True)
        self.counts = controls.make_label(wrap=True)
        self.counts.setTextFormat(Qt.TextFormat.RichText)
        self.back = controls.make_button("Back", "Go back to the queue (Esc)", self.left.emit)
        self.back.setProperty("role", "compact")
        tools = [controls.make_tool_button(actions[name]) for name in ("lasso", "update_objects", "filter")]
        finishing = controls.make_row(
            controls.make_action_button(actions["confirm_rest"], "Confirm the rest…"), self.back
        )
        keys = controls.make_label(_KEYS, role="quiet", wrap=True)
        choosing = controls.make_row(self.group, *tools)
        layout = controls.make_column(self.place, choosing, self.least_sure_first, self.counts, keys, finishing)
        layout.setSpacing(7)
        layout.setContentsMargins(5, 0, 5, 0)
        self.setLayout(layout)
        self.hide()
        session.changed.connect(self._show)
        session.selection_changed.connect(self._show_place)
        session.picks.changed.connect(self._show_place)

    def _show(self) -> None:
        listing = self._session.listing
        self.setVisible(isinstance(listing, ObjectList))
        if isinstance(listing, ObjectList):
            self._show_choices(listing)
            self._show_place()
            rows = "".join(map(self._format_row, listing.count_by_group()))
            self.counts.setText(f'<table width="100%">{rows}</table>')

    def _show_choices(self, listing: ObjectList) -> None:
        groups = self._session.mapped_groups
        if groups != self._choices:
            self._choices = groups
            self.group.clear()
            self.group.addItem("All groups")
            for group in groups:
                self.group.addItem(controls.make_swatch(group.colour), group.name, group.key)
        self.group.setCurrentIndex(max(self.group.findData(listing.group_key), 0))

    def _format_row(self, count: GroupCount) -> str:
        """The group's number key and name, and its objects."""
        group, confirmed, proposed = count
        if group.interest == "ignore":
            return (
                f'<tr style="color:{QUIET.name()}"><td></td><td>Rejected</td><td align="right">{confirmed:,}</td></tr>'
            )
        name = html.escape(group.name[:_MAX_NAME_LETTERS]).replace(" ", "&nbsp;")
        number = self._session.keys.number_of(group)
        return (
            f"<tr><td>{format_key_cap(number) if number else ''}</td>"
            f'<td style="color:{group.colour}">{name}</td><td align="right">{confirmed + proposed:,}</td>'
            f'<td align="right" style="color:{QUIET.name()}">{confirmed:,}&nbsp;confirmed</td></tr>'
        )

    def _show_place(self) -> None:
        session = self._session
        if not isinstance(listing := session.listing, ObjectList):
            return
        if not listing.is_filled:
            text = "Finding the objects…"
        elif session.picks:
            text = f"{format_count(len(session.picks), 'object')} selected"
        else:
            at = session.position
            text = format_count(session.count, "object") if at is None else f"{at + 1:,} of {session.count:,}"
            text += " · filtered" * (session.filter != Filter())
            text += f" · {len(listing.list_waiting()):,} to go"
        self.place.setText(text)

    def show_progress(self, _: str, fraction: float) -> None:
        """Only of the first search. Later ones are not waited for."""
        if isinstance(listing := self._session.listing, ObjectList) and not listing.is_filled:
            self.place.setText(f"Finding the objects… {fraction:.0%}")
