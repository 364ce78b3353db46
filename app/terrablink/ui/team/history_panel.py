"""Who labelled what and when, by sitting; and the disagreements that merging has left."""

from functools import partial

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem, QVBoxLayout, QWidget

from terrablink.project import CUE_FIELDS, Disagreement, Project, Sitting
from terrablink.ui.models.session import Session
from terrablink.ui.widgets import controls
from terrablink.units import format_count

_MAX_SHOWN = 300
_OF_A_CUE = {"label": "a cue", "outline": "the outline of an object"}


def _sitting_title(sitting: Sitting) -> str:
    """It names the updates too, since a sitting shows its actions only when it is expanded."""
    lines = [f"{sitting.analyst}, {sitting.start.astimezone():%Y-%m-%d %H:%M}"]
    updates = sum(event.action == "update" for event in sitting.events)
    if updates < len(sitting.events):
        minutes = sitting.duration.total_seconds() / 60
        time = f"{minutes:.0f} min" if minutes >= 1 else f"{minutes * 60:.0f} s"
        lines.append(f"{sitting.looks} looks, {sitting.findings} findings, {time}")
    if updates:
        lines.append(f"{format_count(updates, 'update')} with new dates")
    return "\n".join(lines)


class HistoryPanel(QWidget):
    spot_chosen = Signal(str)
    """With the id of a checked spot on which analysts disagree."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.tree = controls.configure(
            QTreeWidget(), headerHidden=True, indentation=12, focusPolicy=Qt.FocusPolicy.NoFocus
        )
        self.tree.itemClicked.connect(self._follow_click)
        self.tree.itemExpanded.connect(self._fill_sitting)
        self._sittings: list[Sitting] = []
        self._disputes = QWidget()
        self._shown_disputes: list[Disagreement] = []
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(4, 4, 4, 4)
        self._layout.addWidget(self._disputes)
        self._layout.addWidget(self.tree, 1)
        self._pause = QTimer(self, interval=120, singleShot=True)
        self._pause.timeout.connect(self.refresh)
        session.revised.connect(self._refresh_soon)

    def _refresh_soon(self) -> None:
        if self.isVisible():
            self._pause.start()

    def showEvent(self, _: object) -> None:
        self.refresh()

    def refresh(self) -> None:
        project = self._session.project
        self.tree.clear()
        self._sittings = project.sittings()[::-1] if project else []
        for sitting in self._sittings:
            item = QTreeWidgetItem(self.tree, [_sitting_title(sitting)])
            item.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)
        if latest := self.tree.topLevelItem(0):
            latest.setExpanded(True)
        else:
            QTreeWidgetItem(self.tree, ["Nothing has been labelled yet."])
        self._show_disputes(project.disagreements() if project else [])

    def _fill_sitting(self, parent: QTreeWidgetItem) -> None:
        if (project := self._session.project) and not parent.childCount():
            sitting = self._sittings[self.tree.indexOfTopLevelItem(parent)]
            events = sitting.events
            for event in events[: -_MAX_SHOWN - 1 : -1]:
                text = f"{event.time.astimezone():%H:%M:%S}  {project.describe(event)}"
                item = QTreeWidgetItem(parent, [" ".join(text.split("\n"))])
                item.setToolTip(0, controls.escape_tooltip(f"{event.analyst}: {text}"))
                item.setData(
                    0, Qt.ItemDataRole.UserRole, next((e.key for e in event.edits if e.field in CUE_FIELDS), None)
                )
                font = item.font(0)
                font.setStrikeOut(event.id in sitting.undone)
                item.setFont(0, font)
            if len(events) > _MAX_SHOWN:
                QTreeWidgetItem(parent, [f"and {len(events) - _MAX_SHOWN:,} earlier actions"])

    def _follow_click(self, item: QTreeWidgetItem) -> None:
        self._select(item.data(0, Qt.ItemDataRole.UserRole))

    def _select(self, cue_id: str | None) -> None:
        project = self._session.project
        if project and cue_id and project.has_cue(cue_id) and project.standing(cue_id).shown:
            self._session.select(cue_id)

    def _subject_of(self, dispute: Disagreement) -> str:
        if dispute.field != "verdict":
            return _OF_A_CUE.get(dispute.field, f"the interest of {dispute.subject}")
        found = self._session.project.sampled_spot(dispute.subject) if self._session.project else None
        return f"whether a checked spot is {found[0].name}" if found else "a checked spot"

    def _show_disputes(self, disputes: list[Disagreement]) -> None:
        """Show the first disagreement, with a button for each opinion."""
        if disputes == self._shown_disputes:  # a button must not be replaced while it is being pressed
            return
        self._shown_disputes = disputes
        old, self._disputes = self._disputes, QWidget()
        self._layout.replaceWidget(old, self._disputes)
        old.hide()
        old.deleteLater()
        layout = QVBoxLayout(self._disputes)
        layout.setContentsMargins(4, 0, 4, 0)
        for dispute in disputes[:1]:
            about = self._subject_of(dispute)
            layout.addWidget(
                controls.make_label(f"{len(disputes)} to decide. Analysts disagree on {about}:", "problem", wrap=True)
            )
            if dispute.field in _OF_A_CUE:
                layout.addWidget(
                    controls.make_button("Look at it", "Fly to the cue", partial(self._select, dispute.subject))
                )
            elif dispute.field == "verdict":
                look = partial(self.spot_chosen.emit, dispute.subject)
                layout.addWidget(controls.make_button("Look at it", "Fly to the spot", look))
            for analyst, value in dispute.opinions:
                decide = partial(
                    self._session.act,
                    partial(Project.decide, disagreement=dispute, choice=value),
                    f"Decided for {value}",
                )
                layout.addWidget(
                    controls.make_button(
                        controls.escape_menu_text(f"{value[:24]} ({analyst[:14]})"), "Decide for this", decide
                    )
                )
        self._disputes.show()  # Qt would wait for its next turn, and draw the panel once without it
