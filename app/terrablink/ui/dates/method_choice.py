"""Choosing how changes are scored, by plain names."""

from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QWidget

from terrablink.change.detectors import DETECTORS
from terrablink.embeddings.model import ModelPin
from terrablink.imagery.acquisitions import Survey
from terrablink.project import image_models
from terrablink.ui.widgets import controls


class Wording(NamedTuple):
    title: str
    explanation: str


WORDINGS = {
    "multiview": Wording("Unusual change", "The usual choice. It weighs five views of the ground together."),
    "hacd": Wording("Unusual colour change", "Finds pairs of colours that seldom go together, pixel by pixel."),
    "ec-hacd": Wording("Unusual colour change, robust", "As unusual colour change, but less swayed by extreme pixels."),
    "learnt": Wording("Learnt from these images", "A small network learns which changes are usual here."),
    "chronochrome": Wording(
        "Departure from prediction", "Predicts the later date from the earlier, and scores the error."
    ),
    "rx": Wording("Unusual pixels", "Finds what is rare in the two dates together, even if it has not changed."),
    "cva": Wording("Plain difference", "Scores any large difference, whether it is usual or not."),
    "ir-mad": Wording("Difference from stable ground", "Matches the dates on unchanged ground, and scores the rest."),
}
_LETTERS = 30


class MethodChoice(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.box = controls.choice("How changes are scored", lambda _: None, _LETTERS)
        self.explanation = controls.label(role="quiet", wrap=True)
        for at, method in enumerate(DETECTORS):
            wording = WORDINGS.get(method, Wording(method, ""))
            self.box.addItem(f"{wording.title} ({method})", method)
            self.box.setItemData(at, wording.explanation, Qt.ItemDataRole.ToolTipRole)
        self.box.currentIndexChanged.connect(self._explain)
        layout = controls.row(self.box, self.explanation)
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


PURPOSE = "An image model can tell a new building from a ploughed field."


class ModelChoice(QWidget):
    """It shows only for fine imagery, and for a project that has a model."""

    def __init__(self) -> None:
        super().__init__()
        self.box = QCheckBox("Image model")
        self.explanation = controls.label(role="quiet", wrap=True)
        self.offer: image_models.Offer | None = None
        self._own = ""
        self._pin: ModelPin | None = None
        layout = controls.row(self.box, self.explanation)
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
            self.explanation.setText(f"{PURPOSE} {self.offer.text}")
            self.box.setEnabled(self.box.isChecked() or not self.offer.obstacle)
