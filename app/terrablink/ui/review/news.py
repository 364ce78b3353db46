"""What is new since the analyst's last review: the bar that announces it, and the way through it."""

from collections.abc import Mapping, Sequence
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QPushButton, QWidget

from terrablink.project import Filter, Project
from terrablink.ui.models.session import NO_FLIGHT, Session
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.viewer.controller import ClearDateFinder
from terrablink.ui.widgets import controls


class NewsReview:
    """Narrows the queue to the new cues when dates arrive, and shows the findings that have changed."""

    def __init__(self, viewport: Viewport, clear_date: ClearDateFinder) -> None:
        self._viewport = viewport
        self._session = viewport.session
        self._clear_date = clear_date
        self._project: Project | None = None
        self._announced: set[tuple[str, str]] = set()
        """The sites and ids of that project's new dates."""
        self.has_news = False
        self._session.changed.connect(self._follow)

    def _follow(self) -> None:
        session = self._session
        if session.project is not self._project:
            self._project = session.project
            self._announced = set()
        by_site = session.project.news(refresh=False).sites if session.project and session.project.has_news else {}
        new_dates = {(site, acquisition.id) for site, dates in by_site.items() for acquisition in dates}
        arrived = new_dates - self._announced
        self._announced |= new_dates
        self.has_news = bool(new_dates)
        if arrived and not self._analyst_is_busy:
            self.show_new()
        elif session.filter.new and not new_dates:
            self.show_all()

    @property
    def _analyst_is_busy(self) -> bool:
        """If so, an update by another program must move neither the queue nor the view."""
        display = self._viewport.display
        return bool(self._session.selected) or display.teaching or display.checking or display.project is None

    def show_new(self) -> None:
        """List the new cues, if any is waiting, and show the latest clear date of a site that has news."""
        session = self._session
        news = session.project.news(refresh=False) if session.project else None
        if news and len(news.cues):
            session.select(None, NO_FLIGHT)
            session.filter = Filter()
            session.set_filter(new=True)
        if news and session.site and session.site.name not in news.sites:
            session.go_to_site(str(news.cues.sites[0]) if len(news.cues) else next(iter(news.sites)))
        self._viewport.display.pause()
        self._viewport.navigator.fit()
        self._clear_date.show(any_sun=True)

    def show_finding(self, cue_id: str) -> None:
        """Compare the date before a finding with the latest clear one. Its own dates show it only as it first was."""
        project = self._session.project
        if project and project.has_cue(cue_id):
            self._session.select(cue_id)
            self._viewport.visit(project.cue(cue_id).site, self._clear_date.compare)

    def show_all(self) -> None:
        self._session.set_filter(new=False)

    def toggle(self) -> None:
        if self._session.filter.new:
            self.show_all()
        else:
            self.show_new()

    def finish(self) -> None:
        self._session.act(Project.finish_review, "Finished the review. Unlabelled cues stay in the queue")


class NewsBar(QWidget):
    """Says what is new, and lists the findings that grew or did not last."""

    finding_chosen = Signal(str)
    """With the id of a finding that grew or did not last."""

    def __init__(self, session: Session, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._session = session
        self.message = controls.make_label(wrap=True)
        self.grew = _make_menu_button("Go to a finding that the new dates have made larger")
        self.faded = _make_menu_button("Go to a finding that the new dates show to have gone")
        self.switch = controls.make_button("", actions["only_new"].toolTip(), actions["only_new"].trigger)
        self.switch.setProperty("role", "compact")
        self.report = controls.make_action_button(actions["report_news"], "Report…")
        self.finish = controls.make_action_button(actions["finish_review"], "Finish review")
        buttons = controls.make_row(self.grew, self.faded, None, self.switch, self.report, self.finish)
        layout = controls.make_column(self.message, buttons)
        layout.setContentsMargins(10, 6, 6, 6)
        self.setLayout(layout)
        for button in (self.grew, self.faded):
            button.menu().aboutToShow.connect(self._fill_menus)
        session.changed.connect(self._follow)
        self.hide()

    def _follow(self) -> None:
        project = self._session.project
        news = project.news(refresh=False) if project and project.has_news else None
        self.setVisible(bool(news))
        if not news:
            return
        only_new = self._session.filter.new
        self.message.setText(str(news) if len(news.cues) else f"{news} No new cue is waiting.")
        self.switch.setText("Whole queue" if only_new else "Show the new")
        self.switch.setVisible(only_new or bool(len(news.cues)))
        for button, findings, what in ((self.grew, news.grew, "grew"), (self.faded, news.faded, "did not last")):
            button.setText(f"{len(findings):,} {what}")
            button.setVisible(bool(findings))

    def _fill_menus(self) -> None:
        if project := self._session.project:
            news = project.news(refresh=False)
            grew = [(one, f"{_finding_text(project, one)}: {factor:.1f} times as large") for one, factor in news.grew]
            self._fill(self.grew.menu(), grew)
            self._fill(self.faded.menu(), [(one, _finding_text(project, one)) for one in news.faded])

    def _fill(self, menu: QMenu, findings: Sequence[tuple[str, str]]) -> None:
        menu.clear()
        for cue_id, text in findings:
            menu.addAction(controls.escape_menu_text(text), partial(self.finding_chosen.emit, cue_id))


def _make_menu_button(tooltip: str) -> QPushButton:
    button = controls.configure(QPushButton(), toolTip=tooltip, focusPolicy=Qt.FocusPolicy.NoFocus)
    button.setProperty("role", "compact")
    button.setMenu(QMenu(button))
    return button


def _finding_text(project: Project, cue_id: str) -> str:
    group = project.standing(cue_id).group
    cue = project.cue(cue_id)
    acquisitions = project.site_of(cue_id).survey.acquisitions
    since = next((acquisition.title for acquisition in acquisitions if acquisition.id == cue.after_frame), "")
    where = f" at {cue.site}" if len(project.sites()) > 1 else ""
    return f"{group.name if group else 'A finding'}{where}, first seen {since}"
