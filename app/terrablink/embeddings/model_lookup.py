"""Finding a model's files by its name, which is a folder or a name on the Hugging Face hub."""

import os
import re
from pathlib import Path

from terrablink.embeddings import model
from terrablink.embeddings.model import IMAGE_MODEL, Model, ModelPin, Role
from terrablink.errors import Error
from terrablink.progress import Progress, silent

_HUB_NAME = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
_COMMIT = re.compile(r"[0-9a-f]{40}")


def full_name(given: str | os.PathLike[str] | None) -> str:
    """As a project keeps it. A folder becomes its absolute path, which no name on the hub can be."""
    if not (text := os.fspath(given or "")):
        return ""
    path = Path(text).expanduser().absolute()
    if path.is_file() and path.name in model.FILES:
        return str(path.parent)
    return text if isinstance(given, str) and is_hub_name(text) and not os.path.isdir(path) else str(path)  # noqa: PTH112


def is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name)) and "--" not in name and ".." not in name


def needs_download(name: str, pin: ModelPin | None = None) -> bool:
    """It uses no network."""
    if not (is_hub_name(name) and model.is_installed()):
        return is_hub_name(name)
    from terrablink.embeddings import hub

    return hub.find_cached(name, _revision(name, pin)) is None


def find(
    name: str, pin: ModelPin | None = None, *, may_fetch: bool, role: Role = IMAGE_MODEL, progress: Progress = silent
) -> Model:
    """A name on the hub is taken at the revision of `pin`, if that is of the same name."""
    model.require_extra(role)
    if not is_hub_name(name):
        if not os.path.isdir(name):  # noqa: PTH112  (unlike pathlib, it takes any text for no folder)
            raise Error(f"There is no model folder {name}. Give one with --model, or a name such as {role.suggested}.")
        return model.read_model(Path(name), name, role)
    from terrablink.embeddings import hub

    revision = _revision(name, pin)
    folder = hub.find_cached(name, revision)
    if folder is None and not may_fetch:
        raise Error(
            f"This project uses {role.title}, {name}, which is not on this machine, and which you did not name. "
            f"To download it, give --model {name}, or accept the window's offer of it."
        )
    folder = folder or hub.download_model(name, role, revision, progress)
    return model.read_model(folder, name, role, folder.name)


def require_same(found: Model, pin: ModelPin) -> None:
    if found.pin.digest != pin.digest:
        raise Error(
            f"{found.pin.name} does not hold the weights that described this project's dates. Give the model that "
            "did, or detect again so that all dates are described alike; the labels stay."
        )


def _revision(name: str, pin: ModelPin | None) -> str:
    return pin.revision if pin and pin.name == name and _COMMIT.fullmatch(pin.revision) else ""
