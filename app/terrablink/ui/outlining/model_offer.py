"""Getting a segmenting model: the offer of one, the choice of another, and its download."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from terrablink.embeddings import model, model_lookup
from terrablink.embeddings.model import SEGMENTER
from terrablink.errors import Error
from terrablink.project import home, image_models
from terrablink.ui.dates.controller import DatesController
from terrablink.ui.dates.method_choice import describe_offer
from terrablink.ui.widgets import dialogs
from terrablink.ui.workspace import Workspace

Sequel = Callable[[str], object]
"""What is done once the model is on this machine. It is given the model's name."""


class SegmenterOffer(QObject):
    """The user's segmenting model. It is a preference of theirs, so no project can make the window download one."""

    chosen = Signal()
    """The user has named another model."""

    def __init__(self, workspace: Workspace, dates: DatesController) -> None:
        super().__init__(workspace.window)
        self._window = workspace.window
        self._tasks, self._loading = workspace.tasks, workspace.loading
        self._hint = dates.model_hint
        self._after_detection: Sequel | None = None
        dates.segmenter_accepted.connect(self._fetch)
        dates.built.connect(self._resume)
        self._loading.busy_changed.connect(lambda: QTimer.singleShot(0, self, self._forget_if_ended))

    def require(self, then: Sequel) -> None:
        """If the user has no model yet, offer one, together with an image model if that would suit the site."""
        model.require_extra(SEGMENTER)
        if name := image_models.get_segmenter():
            self._fetch(name, then)
            return
        alone = image_models.offer_segmenter()
        only_segmenter = partial(self._fetch, alone.segmenter, then)
        site = self._hint.site
        if site is None or self._loading.busy or (both := image_models.offer(site.survey)).obstacle:
            dialogs.confirm(self._window, describe_offer(alone), "Use the model", only_segmenter)
        else:
            choices = {"Use both models": partial(self._accept_both, both, then), "Only outline": only_segmenter}
            dialogs.choose(self._window, f"{describe_offer(both)} The labels stay.", choices)

    def ask_name(self) -> None:
        def choose(text: str, _: str) -> None:
            if not (name := model_lookup.full_name(text.strip())):
                raise Error(f"Give a name, such as {SEGMENTER.suggested}, or a folder.")
            self._tasks.add(partial(image_models.fetch_segmenter, name), lambda _: self._adopt(name))

        model.require_extra(SEGMENTER)
        prompt = "The segmenting model's name on Hugging Face, or its folder. If need be, it is downloaded now:"
        dialogs.ask_text(
            self._window, "Segmenting model", prompt, choose, image_models.get_segmenter() or SEGMENTER.suggested
        )

    def _adopt(self, name: str) -> None:
        """Only once it has proved to be a segmenting model, so that a slip loses nothing."""
        image_models.accept(name)
        home.choose_segmenter(name)
        self._hint.refresh()
        self.chosen.emit()

    def _fetch(self, name: str, then: Sequel = lambda _: None) -> None:
        image_models.accept(name)
        self._hint.refresh()
        if model_lookup.needs_download(name):
            self._tasks.add(partial(image_models.fetch_segmenter, name), lambda _: then(name))
        else:
            then(name)

    def _accept_both(self, offer: image_models.Offer, then: Sequel) -> None:
        """Detecting again replaces the open project, so the sequel waits for that."""
        self._hint.accepted.emit(offer)
        self._after_detection = then

    def _resume(self) -> None:
        then, self._after_detection = self._after_detection, None
        if then:
            self.require(then)

    def _forget_if_ended(self) -> None:
        if not self._loading.busy:
            self._after_detection = None
