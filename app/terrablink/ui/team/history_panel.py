"""The History tab: how far analysts agree, their disagreements, and who did what and when."""

from collections.abc import Mapping

from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtGui import QAction, QHideEvent, QShowEvent
from PySide6.QtWidgets import (
    QHeaderView,
    QSizePolicy,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from terrablink.project import CUE_FIELDS, Agreement, Event, Group, Project, Sitting
from terrablink.ui.models.session import Session
from terrablink.ui.team.dispute_list import DisputeList
from terrablink.ui.team.settling import Settling
from terrablink.ui.widgets import controls
from terrablink.ui.widgets.theme import QUIET
from terrablink.units import format_count, format_percent

_MAX_SHOWN = 300
_MAX_LETTERS = 120  # of a line; its tooltip has the rest
_MAX_DETAILS = 6
_INDENT_PX = 14
_TEXT_MARGINS = QSize(10, 6)
_SCALE = "1 is full agreement, and 0 is what chance would give. Settling does not change these figures."


class HistoryPanel(QWidget):
    """It reads the project only while it shows."""

    def __init__(self, session: Session, settling: Settling, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._session, self._settling = session, settling
        self.agreement = AgreementSummary()
        self.disputes = DisputeList(session, settling)
        self.tree = SittingTree(session)
        self.analyst = controls.make_label(role="quiet", wrap=True)
        footer = controls.make_action_row(actions, {"analyst": "Rename…", "merge": "Merge…"})
        footer.insertWidget(0, self.analyst, 1)
        layout = controls.make_column(self.agreement, self.disputes, self.tree, footer)
        layout.setStretchFactor(self.disputes, 5)
        layout.setStretchFactor(self.tree, 2)
        layout.setContentsMargins(10, 8, 0, 8)
        layout.setSpacing(14)
        footer.setSpacing(6)
        self.setLayout(layout)
        self._pause = QTimer(self, interval=120, singleShot=True)
        self._pause.timeout.connect(self.refresh)
        session.revised.connect(self._refresh_soon)

    def _refresh_soon(self) -> None:
        if self.isVisible():
            self._pause.start()

    def showEvent(self, event: QShowEvent) -> None:
        self._settling.watch(True)
        self.refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        self._settling.watch(False)

    def refresh(self) -> None:
        project = self._session.project
        found = (project.agreement("label"), project.agreement("verdict")) if project else ()
        self.agreement.show_figures([one for one in found if one])
        self.analyst.setText(f"Labelling as {project.analyst}" if project else "")
        self.tree.refresh()


class AgreementSummary(QWidget):
    """It shows once two analysts have judged one thing independently."""

    def __init__(self) -> None:
        super().__init__()
        self.headline = controls.make_label(role="title")
        self.sentences = controls.make_label(role="quiet", wrap=True)
        self.sentences.setToolTip(_SCALE)
        self.details = controls.make_label(role="quiet", wrap=True)
        self.details.hide()
        self.more = controls.make_button(
            "Details", "By pair of analysts, and by group: of the cues that anyone put in it", self._toggle_details
        )
        controls.configure(self.more, checkable=True).setProperty("role", "compact")
        heading = controls.make_row(self.headline, None, self.more)
        self.setLayout(controls.make_column(heading, self.sentences, self.details))
        self.hide()

    def _toggle_details(self) -> None:
        self.details.setVisible(self.more.isChecked())

    def show_figures(self, agreements: list[Agreement]) -> None:
        """The first leads."""
        self.setVisible(bool(agreements))
        if agreements:
            self.headline.setText(f"{format_percent(agreements[0].share)} agreement")
            self.sentences.setText("\n".join(map(str, agreements)))
            self.details.setText("\n".join(_list_details(agreements[0])))


def _list_details(agreement: Agreement) -> list[str]:
    """The least agreed groups and, of more than two analysts, the least agreeing pairs."""
    groups = [f"{name}: agreed on {one.agreed:,} of {one.count:,}" for name, one in agreement.by_answer().items()]
    pairs = []
    for pair in sorted(agreement.by_pair(), key=lambda one: one.share) if len(agreement.analysts) > 2 else ():
        kappa = "" if pair.coefficient is None else f", kappa {pair.coefficient:z.2f}"
        pairs.append(f"{' and '.join(pair.analysts)}: {pair.agreed:,} of {pair.count:,}{kappa}")
    return [*groups[:_MAX_DETAILS], *pairs[:_MAX_DETAILS]]


class SittingTree(QTreeWidget):
    """Each sitting, the last to end first, with its actions. A click on one goes to its cue."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._sittings: list[Sitting] = []
        self._words: dict[str, str] = {}
        self._worded_for: tuple[Project | None, list[Group]] = None, []
        controls.configure(self, headerHidden=True, indentation=_INDENT_PX, focusPolicy=Qt.FocusPolicy.NoFocus)
        controls.configure(self, columnCount=2, wordWrap=True, minimumHeight=40)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        self.setVerticalScrollMode(QTreeWidget.ScrollMode.ScrollPerPixel)
        self.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self.setItemDelegateForColumn(0, _WrappingDelegate(self))
        self.viewport().setAutoFillBackground(False)
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.header().resizeSection(1, self.fontMetrics().horizontalAdvance("00:00") + _TEXT_MARGINS.width())
        self.header().sectionResized.connect(self.scheduleDelayedItemsLayout)
        self.itemClicked.connect(self._follow_click)
        self.itemExpanded.connect(self._fill_sitting)

    def refresh(self) -> None:
        project = self._session.project
        if self._worded_for != (project, self._session.groups):
            self._words, self._worded_for = {}, (project, self._session.groups)
        opened = {one.start for at, one in enumerate(self._sittings) if self.isExpanded(self.model().index(at, 0))}
        scrolled = self.verticalScrollBar().value()
        self.clear()
        self._sittings = sorted(project.sittings() if project else (), key=lambda one: one.events[-1].time)[::-1]
        for sitting in self._sittings:
            item = QTreeWidgetItem(self, [_describe_sitting(sitting)])
            item.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)
            item.setFirstColumnSpanned(True)
            item.setExpanded(sitting is self._sittings[0] or sitting.start in opened)
        if not self._sittings:
            _add_line(self.invisibleRootItem(), "Labels will be listed here.").setFirstColumnSpanned(True)
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scrolled)

    def _fill_sitting(self, parent: QTreeWidgetItem) -> None:
        if (project := self._session.project) and not parent.childCount():
            sitting = self._sittings[self.indexOfTopLevelItem(parent)]
            for event in sitting.events[: -_MAX_SHOWN - 1 : -1]:
                if event.id not in self._words:
                    self._words[event.id] = project.describe(event)
                self._add_event(parent, event, is_undone=event.id in sitting.undone)
            if (earlier := len(sitting.events) - _MAX_SHOWN) > 0:
                _add_line(parent, f"and {format_count(earlier, 'earlier action')}")

    def _add_event(self, parent: QTreeWidgetItem, event: Event, *, is_undone: bool) -> None:
        words, time = " ".join(self._words[event.id].split()), event.time.astimezone()
        item = _add_line(parent, words if len(words) <= _MAX_LETTERS else f"{words[:_MAX_LETTERS]}…")
        item.setText(1, f"{time:%H:%M}")
        item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        item.setToolTip(0, controls.escape_tooltip(f"{event.analyst}, {time:%H:%M:%S}: {words}"))
        item.setData(0, Qt.ItemDataRole.UserRole, next((one.key for one in event.edits if one.field in CUE_FIELDS), ""))
        font = item.font(0)
        font.setStrikeOut(is_undone)
        item.setFont(0, font)

    def _follow_click(self, item: QTreeWidgetItem) -> None:
        project, cue_id = self._session.project, item.data(0, Qt.ItemDataRole.UserRole)
        if project and cue_id and project.has_cue(cue_id) and project.standing(cue_id).shown:
            self._session.select(cue_id)


def _add_line(parent: QTreeWidgetItem, text: str) -> QTreeWidgetItem:
    item = QTreeWidgetItem(parent, [text])
    for column in (0, 1):
        item.setForeground(column, QUIET)
    return item


def _describe_sitting(sitting: Sitting) -> str:
    """It names the updates too, since a sitting shows its actions only when it is expanded."""
    lines = [f"{sitting.analyst}, {sitting.start.astimezone():%Y-%m-%d %H:%M}"]
    updates = sum(event.action == "update" for event in sitting.events)
    if updates < len(sitting.events):
        minutes = sitting.duration.total_seconds() / 60
        time = f"{minutes:.0f} min" if minutes >= 1 else f"{minutes * 60:.0f} s"
        lines.append(f"{format_count(sitting.looks, 'look')}, {format_count(sitting.findings, 'finding')}, {time}")
    if updates:
        lines.append(f"{format_count(updates, 'update')} with new dates")
    return "\n".join(lines)


class _WrappingDelegate(QStyledItemDelegate):
    """A tree does not tell its delegate how wide a row is, so by itself it never wraps."""

    def __init__(self, tree: QTreeWidget) -> None:
        super().__init__(tree)
        self._tree = tree

    def sizeHint(self, option: QStyleOptionViewItem, index: controls.ModelIndex) -> QSize:
        tree = self._tree
        width = tree.columnWidth(0) - 2 * _INDENT_PX if index.parent().isValid() else tree.viewport().width()
        room = 0, 0, width - _TEXT_MARGINS.width(), 0
        return tree.fontMetrics().boundingRect(*room, Qt.TextFlag.TextWordWrap, index.data()).size() + _TEXT_MARGINS
