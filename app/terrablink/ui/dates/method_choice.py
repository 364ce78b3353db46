"""Choosing how changes are scored: the detector, and whether an image model runs."""

from contextlib import suppress

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from terrablink.catalogue import size_text
from terrablink.change.detectors import DETECTORS
from terrablink.embeddings.model import ModelPin
from terrablink.errors import Error
from terrablink.imagery.acquisitions import Survey
from terrablink.project import Site, image_models
from terrablink.ui.models.session import Session
from terrablink.ui.widgets import controls, dialogs
from terrablink.ui.widgets.controls import HintBar
from terrablink.ui.workers import Worker

_LETTERS = 30

_MODEL_PURPOSE = "An image model can tell a new building from a ploughed field"
_SEGMENTER_PURPOSE = "segmenting model outlines a thing with one click"
_DECLINED_MEMO = "model declined:{analyst}"


class MethodChoice(QWidget):
    """The registered detectors by their titles, with a line about the chosen one."""

    def __init__(self) -> None:
        super().__init__()
        self.box = controls.make_combo_box("How changes are scored", lambda _: None, _LETTERS)
        self.explanation = controls.make_label(role="quiet", wrap=True)
        for at, (method, detector) in enumerate(DETECTORS.items()):
            self.box.addItem(f"{detector.title} ({method})" if detector.title else method, method)
            self.box.setItemData(at, detector.description, Qt.ItemDataRole.ToolTipRole)
        self.box.currentIndexChanged.connect(self._explain)
        layout = controls.make_row(self.box, self.explanation)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self._explain()

    @property
    def chosen(self) -> str:
        return str(self.box.currentData())

    def choose(self, method: str) -> None:
        self.box.setCurrentIndex(self.box.findData(method))

    def _explain(self) -> None:
        self.explanation.setText(self.box.currentData(Qt.ItemDataRole.ToolTipRole))


class ModelChoice(QWidget):
    """A tick box for an image model, with its cost. It shows for fine imagery, and for a project that has a model."""

    def __init__(self) -> None:
        super().__init__()
        self.box = QCheckBox("Image model")
        self.explanation = controls.make_label(role="quiet", wrap=True)
        self.offer: image_models.Offer | None = None
        self._own = ""
        self._pin: ModelPin | None = None
        layout = controls.make_row(self.box, self.explanation)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.hide()

    @property
    def chosen(self) -> str:
        return self.offer.model if self.offer and self.box.isChecked() else ""

    def begin(self, own_model: str, pin: ModelPin | None) -> None:
        self._own, self._pin = own_model, pin
        self.box.setChecked(bool(own_model))

    def describe(self, survey: Survey) -> None:
        self.offer = (
            image_models.offer(survey, self._own, self._pin) if self._own or image_models.suits(survey) else None
        )
        self.setVisible(self.offer is not None)
        if self.offer:
            self.explanation.setText(describe_offer(self.offer))
            self.box.setEnabled(self.box.isChecked() or not self.offer.obstacle)


class ModelHint(HintBar):
    """Offers an image model, and with it a segmenting one, to an open project of fine imagery that has none."""

    accepted = Signal(object)
    """With the `Offer`."""

    def __init__(self, session: Session, loading: Worker) -> None:
        super().__init__("", "Use the model")
        self._session = session
        self._loading = loading
        self.followed.connect(self._accept)
        self.dismissed.connect(self._decline)
        session.loaded.connect(self.refresh)
        session.site_changed.connect(self.refresh)
        loading.busy_changed.connect(self.refresh)

    @property
    def site(self) -> Site | None:
        """The site on view, if a model would suit it."""
        site = self._session.site
        return site if site and not site.settings.model and image_models.suits(site.survey, site.pixel_size) else None

    def ask(self) -> None:
        """Make the offer in a dialog, even if the hint was declined."""
        if site := self.site:
            offer = image_models.offer(site.survey)
            if offer.obstacle:
                raise Error(offer.obstacle)
            dialogs.confirm(self.window(), _offer_text(offer), _verb(offer), self._accept)

    def refresh(self) -> None:
        project, site = self._session.project, self.site
        if not (project and site) or self._loading.busy or project.memo(_DECLINED_MEMO.format(analyst=project.analyst)):
            self.hide()
            return
        offer = image_models.offer(site.survey)
        self.message.setText(_summarise_offer(offer))
        self.setToolTip(controls.escape_tooltip(_offer_text(offer)))
        self.button.setText("How…" if offer.obstacle else _verb(offer))
        self.setVisible(not site.missing_imagery())

    def _accept(self) -> None:
        if not (site := self.site):
            return
        offer = image_models.offer(site.survey)
        if offer.obstacle:
            dialogs.inform(self.window(), _offer_text(offer))
        else:
            self.accepted.emit(offer)

    def _decline(self) -> None:
        if project := self._session.project:
            with suppress(Error):  # a project that is read-only asks again
                project.set_memo(_DECLINED_MEMO.format(analyst=project.analyst), b"1")


def describe_offer(offer: image_models.Offer) -> str:
    """What its models are for, and what they cost."""
    if not offer.model:
        return f"A {_SEGMENTER_PURPOSE}. {offer.text}"
    return _MODEL_PURPOSE + (f", and a {_SEGMENTER_PURPOSE}" if offer.segmenter else "") + f". {offer.text}"


def _summarise_offer(offer: image_models.Offer) -> str:
    """In one line, which gives the size of any download."""
    is_downloaded = offer.download_bytes and not offer.obstacle
    download = f" ({size_text(offer.download_bytes)} from Hugging Face)" if is_downloaded else ""
    return f"An image model tells buildings from fields{download}."


def _offer_text(offer: image_models.Offer) -> str:
    return describe_offer(offer) + ("" if offer.obstacle else " The labels stay.")


def _verb(offer: image_models.Offer) -> str:
    return "Use both models" if offer.segmenter else "Use the model"
