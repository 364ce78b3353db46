"""Choosing whether a detection runs an image model, with what that costs."""

from PySide6.QtWidgets import QCheckBox, QWidget

from terrablink.embeddings.model import ModelPin
from terrablink.imagery.acquisitions import Survey
from terrablink.project import image_models
from terrablink.ui.widgets import controls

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
