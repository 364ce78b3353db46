"""The bar that says what is new since the last review, and calls out the findings that changed."""

from collections.abc import Mapping, Sequence
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QPushButton, QWidget

from terrablink.project import Project
from terrablink.ui.models.session import Session
from terrablink.ui.widgets import controls


def _callout(tooltip: str) -> QPushButton:
    button = controls.configured(QPushButton(), toolTip=tooltip, focusPolicy=Qt.FocusPolicy.NoFocus)
    button.setProperty("role", "compact")
    button.setMenu(QMenu(button))
    return button


def _finding_text(project: Project, cue_id: str) -> str:
    group = project.standing(cue_id).group
    cue = project.cue(cue_id)
    since = next(
        (acquisition.title for acquisition in project.survey.acquisitions if acquisition.id == cue.after_frame), ""
    )
    return f"{group.name if group else 'A finding'}, first seen {since}"


class NewsBar(QWidget):
    finding_chosen = Signal(str)
    """With the id of a finding that grew or did not last."""

    def __init__(self, session: Session, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._session = session
        self.message = controls.label(wrap=True)
        self.grew = _callout("Go to a finding that the new dates have made larger")
        self.faded = _callout("Go to a finding that the new dates show to have gone")
        self.switch = controls.button("", actions["only_new"].toolTip(), actions["only_new"].trigger)
        self.switch.setProperty("role", "compact")
        self.report = controls.action_button(actions["report_news"], "Report…")
        self.finish = controls.action_button(actions["finish_review"], "Finish review")
        buttons = controls.row(self.grew, self.faded, None, self.switch, self.report, self.finish)
        layout = controls.column(self.message, buttons)
        layout.setContentsMargins(10, 6, 6, 6)
        self.setLayout(layout)
        for button in (self.grew, self.faded):
            button.menu().aboutToShow.connect(self._fill_menus)
        session.changed.connect(self._follow)
        self.hide()

    def _follow(self) -> None:
        project = self._session.project
        news = project.news(refresh=False) if project else None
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
            menu.addAction(controls.menu_text(text), partial(self.finding_chosen.emit, cue_id))
