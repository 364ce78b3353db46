"""Which models are run, what they would cost, and whether this user has allowed their download."""

import math
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from terrablink.catalogue import size_text
from terrablink.change.embedder import EmbeddingJob
from terrablink.change.settings import Settings
from terrablink.cores import core_count
from terrablink.embeddings import model, model_lookup
from terrablink.embeddings.embedding_store import EmbeddingRecord
from terrablink.embeddings.model import IMAGE_MODEL, SEGMENTER, ModelPin, Role
from terrablink.errors import Error
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.addresses import Address
from terrablink.imagery.inputs import Input
from terrablink.progress import Progress
from terrablink.project import home
from terrablink.project.storage import folder

_COARSEST_PIXEL_M = 2.5  # such models are trained on photographs, in which an object spans many pixels
_COLOURS = {"red", "green", "blue"}
_CORE_S_PER_MEGAPIXEL = 8.0  # of the suggested model, as docs/results.md has it. Others go by their size
_STARTING_S = 10
_MINUTE_S, _HOUR_S = 60, 3600


class Offer(NamedTuple):
    """What the window says of an image model, a segmenting one or both, before they are run."""

    model: str
    segmenter: str
    """Either may be empty."""
    cost: str
    """What would be downloaded, and how long it would take."""
    obstacle: str = ""
    """Why it cannot be run here, and the way out."""
    unasked_download: bool = False
    """Whether it would fetch a model that someone else chose."""
    download_bytes: int = 0

    @property
    def text(self) -> str:
        return self.obstacle or self.cost


def allow_named(model: Input | None) -> str:
    """The full name of a model that this user gave. Naming one allows its download."""
    if name := model_lookup.full_name(model):
        home.allow_model(name)
    return name


def accept(name: str) -> None:
    """The user was shown a model's name and its download, and agreed. A folder needs no download."""
    if model_lookup.is_hub_name(name):
        home.allow_model(name)


def get_segmenter() -> str:
    """The segmenting model that this user has accepted or named, if any. No project has a say in it."""
    return home.preferences().segmenter or (SEGMENTER.suggested if home.allows_model(SEGMENTER.suggested) else "")


def fetch_segmenter(name: str, progress: Progress) -> None:
    """Check a segmenting model that this user has just named or accepted, and download it if need be."""
    model_lookup.find(name, may_fetch=True, role=SEGMENTER, progress=progress)


def rename_model(settings: Settings, model: Input | None) -> Settings:
    """The settings with the name that the project's model has on this machine, for adding dates."""
    if model and not settings.model:
        raise Error("This project has no image model, and its dates must all be described alike. Detect again with it.")
    return replace(settings, model=allow_named(model)) if model else settings


def make_job(
    settings: Settings, project: Path, known: EmbeddingRecord | None, progress: Progress, *, same_weights: bool = False
) -> EmbeddingJob | None:
    """Find the settings' model, if any, and download it if this user has allowed that.

    With `same_weights`, it must be the model that made the `known` embeddings, under any name.
    """
    if not (name := settings.model):
        return None
    allowed = home.allows_model(name)
    if Address(name).is_networked and not allowed:
        raise Error(f"This project's image model lies at {name}, which you did not give. Give it with --model.")
    found = model_lookup.find(name, known.pin if known else None, may_fetch=allowed, progress=progress)
    if same_weights and known:
        model_lookup.require_same(found, known.pin)
    return EmbeddingJob(found, allowed, project / folder.EMBEDDINGS, known)


def suits(survey: Survey, pixel_size_m: float | None = None) -> bool:
    """Whether the pixels are small enough for an image model. Colour pictures of unknown scale usually are."""
    if len(survey.acquisitions) < 2:
        return False
    if size_m := survey.grid.pixel_size if survey.grid.geod else pixel_size_m:
        return size_m <= _COARSEST_PIXEL_M
    return all(set(acquisition.band_names) == _COLOURS for acquisition in survey.acquisitions)


def offer(survey: Survey, name: str = "", pin: ModelPin | None = None) -> Offer:
    """Of a project's own image model; or else of the suggested one, with a segmenting model if the user has none."""
    segmenter = "" if name or get_segmenter() else SEGMENTER.suggested
    name = name or IMAGE_MODEL.suggested
    size_bytes = pin.size_bytes if pin and pin.name == name else IMAGE_MODEL.suggested_bytes
    sizes = {name: size_bytes} | ({segmenter: SEGMENTER.suggested_bytes} if segmenter else {})
    duration = _duration_text(_estimate_seconds(survey, size_bytes))
    cost = f"{_describe_download(sizes, pin)} It adds {duration} to the detection, or less with a GPU."
    download_bytes = sum(_find_missing(sizes, pin).values())
    unasked = model_lookup.needs_download(name, pin) and name != IMAGE_MODEL.suggested and not home.allows_model(name)
    return Offer(name, segmenter, cost, _find_obstacle(IMAGE_MODEL, survey), unasked, download_bytes)


def offer_segmenter() -> Offer:
    cost = _describe_download({SEGMENTER.suggested: SEGMENTER.suggested_bytes})
    return Offer("", SEGMENTER.suggested, cost, _find_obstacle(SEGMENTER))


def _find_missing(sizes_bytes: dict[str, int], pin: ModelPin | None) -> dict[str, int]:
    return {name: size for name, size in sizes_bytes.items() if model_lookup.needs_download(name, pin)}


def _describe_download(sizes_bytes: dict[str, int], pin: ModelPin | None = None) -> str:
    if not (missing := _find_missing(sizes_bytes, pin)):
        return f"Runs {' and '.join(sizes_bytes)}, with no download."
    return f"Downloads {' and '.join(missing)} ({size_text(sum(missing.values()))}) from Hugging Face, once."


def _find_obstacle(role: Role, survey: Survey | None = None) -> str:
    try:
        model.require_extra(role)
        if survey:
            model.check_load(survey)
    except Error as error:
        return str(error)
    return ""


def _estimate_seconds(survey: Survey, size_bytes: int) -> float:
    megapixels = survey.count_pixels() * len(survey.acquisitions) / 1e6
    return _STARTING_S + megapixels * _CORE_S_PER_MEGAPIXEL * size_bytes / IMAGE_MODEL.suggested_bytes / core_count()


def _duration_text(seconds: float) -> str:
    if seconds < _MINUTE_S:
        return "under a minute"
    if seconds < 2 * _HOUR_S:
        return f"about {max(math.ceil(seconds / _MINUTE_S), 2)} minutes"
    return f"about {round(seconds / _HOUR_S):,} hours"
