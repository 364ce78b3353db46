"""Offering an image model to an open project of fine imagery that has none."""

from contextlib import suppress

from PySide6.QtWidgets import QWidget

from terrablink.errors import Error
from terrablink.project import Project, image_models
from terrablink.ui.dates.method_choice import PURPOSE
from terrablink.ui.models.session import Session
from terrablink.ui.projects.controller import Projects
from terrablink.ui.widgets import dialogs
from terrablink.ui.widgets.controls import HintBar
from terrablink.ui.workers import Worker

_DECLINED = "model declined:{analyst}"


def _offer_text(made: image_models.Offer) -> str:
    return f"{PURPOSE} {made.text}" if made.obstacle else f"{PURPOSE} {made.text} The labels stay."


class ModelSuggestion:
    def __init__(self, window: QWidget, session: Session, projects: Projects, hint: HintBar, work: Worker) -> None:
        self._window = window
        self._session = session
        self._projects = projects
        self._hint = hint
        self._work = work
        hint.followed.connect(self._accept)
        hint.dismissed.connect(self._decline)
        session.loaded.connect(self._suggest)
        work.busy_changed.connect(self._suggest)
        projects.dates_wanted.connect(lambda wanted: hint.hide() if wanted else self._suggest())

    @property
    def project(self) -> Project | None:
        """The open one, if a model would suit it."""
        project = self._session.project
        suits = project and not project.settings.model and image_models.suits(project.survey, project.pixel_size)
        return project if suits else None

    def ask(self) -> None:
        if project := self.project:
            made = image_models.offer(project.survey)
            if made.obstacle:
                raise Error(made.obstacle)
            dialogs.confirm(self._window, _offer_text(made), "Use the model", self._accept)

    def _suggest(self, *_: object) -> None:
        project = self.project
        if not project or self._work.busy or project.memo(_DECLINED.format(analyst=project.analyst)):
            self._hint.hide()
            return
        made = image_models.offer(project.survey)
        self._hint.message.setText(_offer_text(made))
        self._hint.button.setVisible(not made.obstacle)
        self._hint.setVisible(not project.missing_imagery())

    def _accept(self) -> None:
        if project := self.project:
            self._projects.detect_with_model(image_models.offer(project.survey).model)

    def _decline(self) -> None:
        if project := self._session.project:
            with suppress(Error):  # a project that is read-only asks again
                project.set_memo(_DECLINED.format(analyst=project.analyst), b"1")
