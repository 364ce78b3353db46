"""The labelled cues as a training set."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from terrablink.change import features
from terrablink.errors import Error
from terrablink.project.project import Project
from terrablink.project.records import feature_rows


def write_training_set(project: Project, path: Path) -> None:
    """Plain arrays, which `numpy.load` reads without pickle."""
    records = project.store.records(project.labels())
    if not records:
        raise Error(f"{project.path.name} has no labels to train on. Label some cues first.")
    groups = [project.grouping.of_cue[record.id] for record in records]
    chips = np.stack([np.asarray(Image.open(io.BytesIO(record.chips), formats=["JPEG"])) for record in records])
    with path.open("wb") as file:
        np.savez_compressed(
            file,
            id=[record.id for record in records],
            group=[group.name for group in groups],
            interest=[group.interest for group in groups],
            features=feature_rows(records),
            feature_names=features.NAMES,
            feature_version=features.VERSION,
            before=chips[:, :, : features.PATCH],
            after=chips[:, :, features.PATCH :],
            chip_span_px=[record.chip_span_px for record in records],
        )
