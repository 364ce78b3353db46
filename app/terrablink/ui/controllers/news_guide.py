"""Leading through what is new since the analyst's last review."""

from terrablink.project import Filter, Project
from terrablink.ui.controllers.clear_date import ClearDate
from terrablink.ui.models.session import NO_FLIGHT
from terrablink.ui.models.stage import Stage


class NewsGuide:
    def __init__(self, stage: Stage, clear_date: ClearDate) -> None:
        self._stage = stage
        self._session = stage.session
        self._clear_date = clear_date
        self._project: Project | None = None
        self._announced: set[str] = set()
        """The ids of that project's new dates."""
        self.has_news = False
        self._session.changed.connect(self._follow)

    def _follow(self) -> None:
        session = self._session
        if session.project is not self._project:
            self._project = session.project
            self._announced = set()
        new_dates = (
            {acquisition.id for acquisition in session.project.news(refresh=False).dates} if session.project else set()
        )
        arrived = new_dates - self._announced
        self._announced |= new_dates
        self.has_news = bool(new_dates)
        if arrived and self._at_work:
            session.said.emit("New dates have arrived")
        elif arrived:
            self.show_new()
        elif session.filter.new and not new_dates:
            self.show_all()

    @property
    def _at_work(self) -> bool:
        """Then another program's update must move nothing under the analyst's hand."""
        display = self._stage.display
        return bool(self._session.selected) or display.teaching or display.blind or display.project is None

    def show_new(self) -> None:
        """The new cues, if any is waiting, on the latest clear date."""
        session = self._session
        if session.project and len(session.project.news(refresh=False).cues):
            session.select(None, NO_FLIGHT)
            session.filter = Filter()
            session.set_filter(new=True)
        self._stage.display.hold_still()
        self._stage.navigator.fit()
        self._clear_date.show(any_sun=True)

    def show_finding(self, cue_id: str) -> None:
        """Before it came, against the latest clear date. Its own pair of dates shows it only as it first was."""
        project = self._session.project
        if project and project.has_cue(cue_id):
            self._session.select(cue_id)
            self._clear_date.compare()

    def show_all(self) -> None:
        self._session.set_filter(new=False)

    def toggle(self) -> None:
        if self._session.filter.new:
            self.show_all()
        else:
            self.show_new()

    def finish(self) -> None:
        self._session.act(Project.finish_review, "Finished the review. Unlabelled cues stay in the queue")
