"""Which image model a detection runs, and whether this user has allowed its download."""

from pathlib import Path

from msgspec.structs import replace

from terrablink.change.pipeline.settings import Settings
from terrablink.change.pipeline.tokenising import Vision
from terrablink.change.vision import finding
from terrablink.change.vision.archive import TokenRecord
from terrablink.errors import Error
from terrablink.imagery.address import Address
from terrablink.imagery.inputs import Input
from terrablink.progress import Progress
from terrablink.project import home
from terrablink.project.storage import folder


def named(model: Input | None) -> str:
    """The full name of a model that this user gave, which is their leave to fetch it."""
    if name := finding.full_name(model):
        home.allow_model(name)
    return name


def accept(name: str) -> None:
    """The user was shown a model's name and its download, and agreed. Only the hub's names need that."""
    if finding.on_hub(name):
        home.allow_model(name)


def renamed(settings: Settings, model: Input | None) -> Settings:
    """For adding dates, with the name by which the project's model goes on this machine."""
    if model and not settings.model:
        raise Error("This project has no image model, and its dates must all be described alike. Detect again with it.")
    return replace(settings, model=named(model)) if model else settings


def vision_for(
    settings: Settings, project: Path, known: TokenRecord | None, progress: Progress, *, same_weights: bool = False
) -> Vision | None:
    """With `same_weights`, it must be the model that made the `known` tokens, under any name."""
    if not (name := settings.model):
        return None
    allowed = home.allows_model(name)
    if Address(name).networked and not allowed:
        raise Error(f"This project's image model lies at {name}, which you did not give. Give it with --model.")
    model = finding.find(name, known.pin if known else None, may_fetch=allowed, progress=progress)
    if same_weights and known:
        finding.require_same(model, known.pin)
    return Vision(model, allowed, project / folder.TOKENS, known)
