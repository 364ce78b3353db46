"""The queue's panel: how many cues stand out, their order and filter, their rows, and how far the review has come."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QMenu, QToolButton, QVBoxLayout, QWidget

from terrablink.project import Filter, Project
from terrablink.ui.models.queue_order import MAIN_ORDERS, MORE_ORDERS, OrderChoice
from terrablink.ui.models.session import Session
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.review.filter_panel import FilterPanel
from terrablink.ui.review.queue_view import QueueView
from terrablink.ui.widgets import controls
from terrablink.ui.widgets.plots import Plot, PlotLine
from terrablink.ui.widgets.theme import ACCENT, QUIET
from terrablink.units import format_count

_MIN_PLOTTED_LOOKS = 10
_INDENT_PX = 5  # of the text above and below the rows, to the edge of their chips
_QUIET_DETAIL = "Unchanged ground gives scores like these by chance."
_SHORTLIST_TIP = (
    "They score more than an unchanged scene of this size would by chance, or head the queue. "
    "Your labels lift cues that are like your findings, and sink those like what you ignore."
)


class QueuePanel(QWidget):
    def __init__(self, session: Session, viewport: Viewport, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._session = session
        self.heading = controls.make_label(role="title", wrap=True)
        self.detail = controls.make_label(role="quiet", wrap=True)
        self.order = OrderButton(session)
        self.filters = FilterPanel(session, viewport)
        self.back = controls.make_button("Back to the queue", "Leave these results (Esc)", session.leave_found)
        self.view = QueueView(session)
        self.cloud = _CloudCount(session, actions["bring_back_cloud"])
        self.progress = _ReviewProgress(session)

        buttons = [controls.make_tool_button(actions[name]) for name in ("lasso", "accept_confident", "filter")]
        tools = controls.make_row(self.order, None, *buttons)
        self._top = QWidget()
        self._top.setLayout(controls.make_column(self.heading, self.detail, tools))
        self._layout = layout = QVBoxLayout(self)
        layout.setContentsMargins(7, 10, 4, 6)
        layout.setSpacing(6)
        for widget in (self._top, self.filters, self.back, self.view, self.cloud, self.progress):
            layout.addWidget(widget, stretch=widget is self.view)
        for widget in (self.heading, self.detail, self.filters, self.cloud, self.progress):
            widget.setContentsMargins(_INDENT_PX, 0, _INDENT_PX, 0)
        for widget in (self.filters, self.back, self.cloud, self.progress):
            widget.hide()
        self.setMinimumWidth(250)
        session.changed.connect(self._show)
        session.picks.changed.connect(self._show)
        session.ordering.worker.busy_changed.connect(self._show)

    def add_heading(self, heading: QWidget) -> None:
        """Take in what heads the list of objects. The queue's own headings hide while objects are listed."""
        self._layout.insertWidget(0, heading)

    def _show(self) -> None:
        session = self._session
        self.back.setVisible(session.filter.ids is not None)
        self._top.setVisible(not session.listing)
        if session.listing:
            return
        title, detail, tooltip = _describe_list(session, session.project) if session.project else _Heading("")
        details = [line for line in (detail, _describe_budget(session)) if line]
        self.heading.setText(title)
        self.heading.setToolTip(tooltip)
        self.detail.setText("\n".join(details))
        self.detail.setVisible(bool(details))


class _Heading(NamedTuple):
    title: str
    detail: str = ""
    tooltip: str = ""


def _describe_list(session: Session, project: Project) -> _Heading:
    wanted = session.filter
    if session.picks:
        return _Heading(f"{session.count_cues(list(session.picks))} selected")
    if session.ordering.worker.busy:
        return _Heading("Ordering the cues…")
    if wanted.labelled:
        return _Heading(format_count(session.count, "labelled cue"))
    if wanted.ids is not None:
        return _Heading(f"{session.count:,} {session.found_as}")
    if wanted == Filter(imported=True):
        return _Heading(f"{format_count(session.count, 'feature')} waiting")
    if not len(project.all_cues()):
        one_date = all(len(site.survey.acquisitions) < 2 for site in project.sites())
        return _Heading("No cues", "One image has no changes. Add a date.") if one_date else _Heading("Nothing changed")
    return _describe_waiting(session, project.count_waiting())


def _describe_waiting(session: Session, waiting: int) -> _Heading:
    wanted, shortlist = session.filter, session.ordering.shortlist
    if not waiting:
        return _Heading("Every cue is labelled")
    if wanted == Filter(site=wanted.site) and wanted.site:
        detail = f"At {wanted.site}"
    elif wanted == Filter() and session.count < waiting:
        detail = f"The best {session.count:,} of {waiting:,} are listed. One site's queue has all of its own."
    else:
        detail = ""
    if shortlist:
        if not (detail or shortlist.cues):
            detail = _QUIET_DETAIL if shortlist.is_quiet else "A faint change may still lie among the rest."
        return _Heading(shortlist.headline, detail, _SHORTLIST_TIP)
    if wanted == Filter(site=wanted.site):
        return _Heading(f"{format_count(session.count, 'cue')} waiting", detail)
    return _Heading(f"{session.count:,} of {format_count(waiting, 'cue')}")


def _describe_budget(session: Session) -> str:
    left = session.ordering.budget.count_left(session.project) if session.project else None
    if left is None:
        return ""
    return f"{format_count(left, 'look')} left" if left else "The budget of looks is spent"


class OrderButton(QToolButton):
    """Names the order of the queue, and opens a menu of the others."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.choices: dict[str, QAction] = {}
        """By method."""
        self._group = QActionGroup(self)
        menu = QMenu(self)
        self._add_choices(menu, MAIN_ORDERS)
        menu.addSeparator()
        self._add_choices(menu.addMenu("More"), MORE_ORDERS)
        self.setMenu(menu)
        self.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setStyleSheet("QToolButton::menu-indicator { image: none; }")
        session.changed.connect(self._show)
        self._show()

    def _add_choices(self, menu: QMenu, orders: tuple[OrderChoice, ...]) -> None:
        menu.setToolTipsVisible(True)
        for order in orders:
            action = menu.addAction(order.name, partial(self._session.set_order, order.method))
            action.setToolTip(order.explanation)
            action.setCheckable(True)
            self.choices[order.method] = self._group.addAction(action)

    def _show(self) -> None:
        chosen = self.choices[self._session.ordering.method]
        chosen.setChecked(True)
        self.setText(f"{chosen.text()} ▾")
        self.setToolTip(f"The order of the queue. {chosen.toolTip()}")


class _CloudCount(QWidget):
    """How many of the listed cues lie on suspected cloud, and the button that moves them."""

    def __init__(self, session: Session, action: QAction) -> None:
        super().__init__()
        self._session = session
        self.count = controls.make_label(role="quiet", wrap=True)
        self.button = controls.make_button("", action.toolTip(), action.trigger)
        self.button.setProperty("role", "compact")
        row = controls.make_row(self.count, self.button)
        row.setStretch(0, 1)
        self.setLayout(row)
        session.changed.connect(self._show)

    def _show(self) -> None:
        session = self._session
        in_queue = session.filter.ids is None and not (session.filter.labelled or session.listing)
        count = int(session.listed.suspected.sum()) if session.listed and in_queue else 0
        back = bool(session.project and session.project.cloud_brought_back)
        self.count.setText(f"{count:,} may be cloud")
        self.count.setToolTip("They rank like any other cue" if back else "They wait at the end of the queue")
        self.button.setText("Send to end" if back else "Bring back")
        self.setVisible(count > 0)


class _ReviewProgress(QWidget):
    """The plot of findings and kinds against looks, and the estimate of what is left."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.plot = Plot("", 84)
        self.plot.setToolTip("Findings and kinds against looks. When both have levelled off, little is left to find.")
        self.estimate = controls.make_label(wrap=True)
        self.estimate.setToolTip(
            "How many of the waiting cues you would label as findings, judged by your labels so far. "
            "The range holds four times in five. Changes that have no cue are not counted."
        )
        self.setLayout(controls.make_column(self.estimate, self.plot))
        self.estimate.setContentsMargins(0, 4, 0, 0)
        session.changed.connect(self._show)

    def _show(self) -> None:
        session = self._session
        project = None if session.listing or session.filter.imported else session.project
        findings, kinds = project.yield_curve() if project else ([0], [0])
        looks = range(len(findings))
        self.setVisible(looks[-1] >= _MIN_PLOTTED_LOOKS)
        if not project or self.isHidden():
            return
        lines = [
            PlotLine(format_count(findings[-1], "finding"), ACCENT.name(), looks, findings),
            PlotLine(format_count(kinds[-1], "kind"), QUIET.name(), looks, kinds),
        ]
        self.plot.plot(lines, [(0, "0"), (looks[-1], format_count(looks[-1], "look"))])
        left = project.estimate_findings_left()
        self.estimate.setText(str(left or ""))
        self.estimate.setVisible(left is not None)
