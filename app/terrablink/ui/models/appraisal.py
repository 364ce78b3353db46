"""The sample of the chosen group, and what its checked spots say so far."""

from PySide6.QtCore import QObject, Signal

from terrablink.errors import Error
from terrablink.project import Estimate, SampleSpot
from terrablink.ui.models.jobs import Worker
from terrablink.ui.models.session import Session
from terrablink.ui.models.subject import ActiveGroup


class AccuracyAssessment(QObject):
    changed = Signal()
    asking = Signal()

    def __init__(self, session: Session, subject: ActiveGroup) -> None:
        super().__init__(session)
        self._session = session
        self._subject = subject
        self.spots: list[SampleSpot] = []
        self.estimate: Estimate | None = None
        self.obstacle = ""
        """Why there is no estimate, though a sample has been drawn."""
        self.asked: SampleSpot | None = None
        """The spot that a check has on screen."""
        self._watched = False
        self._known_for: tuple[object, int] = None, 0
        self._estimated_for: tuple[object, int] = self._known_for
        self.lane = Worker(self)
        self.lane.failed.connect(self._refused)
        subject.changed.connect(self._follow)

    @property
    def checked(self) -> int:
        return sum(spot.answered for spot in self.spots)

    @property
    def waiting(self) -> list[SampleSpot]:
        return [spot for spot in self.spots if not spot.answered]

    @property
    def to_confirm(self) -> list[SampleSpot]:
        """The spots that must be looked at again before the estimate is given."""
        ids = self.estimate.to_confirm if self.estimate else ()
        return [spot for spot in self.spots if spot.id in ids]

    @property
    def settled(self) -> bool:
        """Whether the estimate is that of the answers as they are now."""
        return self._estimated_for == self._known_for

    def watch(self, watched: bool) -> None:
        """Say whether a panel shows it. Unless one does, it follows only while it has spots."""
        self._watched = watched
        self._follow()

    def _follow(self) -> None:
        if self._watched or self.spots:
            self.refresh()

    def refresh(self) -> None:
        project = self._session.project
        group = self._subject.group
        topic = project, group
        state = topic, project.version if project else 0
        if state == self._known_for:
            return
        if topic != self._known_for[0]:
            self.estimate = None
        self._known_for = state
        self.lane.cancel()
        self.spots = project.sampled(group.name) if project and group else []
        if project and group and project.was_sampled(group.name):
            try:
                estimator = project.estimator(group.name)
                self.lane.start(lambda _: estimator(), self._take)
            except Error as error:
                self._refused(str(error))
        else:
            self._refused("")
        self.changed.emit()

    def _take(self, estimate: Estimate) -> None:
        self.estimate = estimate
        self._estimated_for = self._known_for
        self.obstacle = ""
        self.changed.emit()

    def _refused(self, reason: str) -> None:
        self.estimate = None
        self._estimated_for = self._known_for
        self.obstacle = reason
        self.changed.emit()
