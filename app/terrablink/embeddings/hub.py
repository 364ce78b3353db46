"""Models on the Hugging Face hub, and in its client's cache. It needs the `vision` extra."""

from pathlib import Path
from typing import Any

import huggingface_hub as client
from huggingface_hub import constants, errors
from huggingface_hub.utils.tqdm import tqdm

from terrablink.embeddings import model
from terrablink.embeddings.model import Role
from terrablink.errors import Error
from terrablink.progress import Progress, silent

_ANSWER_S = 10
_STAGE = "Downloading the model"

constants.HF_HUB_DISABLE_TELEMETRY = True


def find_cached(name: str, revision: str = "") -> Path | None:
    """The folder that holds all of a model's files, which is named for its commit. It uses no network."""
    found = [client.try_to_load_from_cache(name, file, revision=revision or None) for file in model.FILES]
    files = [Path(file) for file in found if isinstance(file, str)]
    return files[0].parent if len(files) == len(found) else None


def download_model(name: str, role: Role, revision: str, progress: Progress) -> Path:
    """The weights come last, so that a model of another kind is refused before they are downloaded."""
    progress(_STAGE, 0)
    _size_on_hub(name, role, model.CONFIG, revision)
    config = _download(name, role, model.CONFIG, revision, silent)
    model.check_config(config, name, role)
    commit = config.parent.name
    model.check_size(_size_on_hub(name, role, model.WEIGHTS, commit), name, role)
    _download(name, role, model.PREPROCESSING, commit, silent)
    _download(name, role, model.WEIGHTS, commit, progress)
    return config.parent


def _size_on_hub(name: str, role: Role, file: str, revision: str) -> int:
    """Unlike a download, this gives up soon on a hub that does not answer."""
    try:
        address = client.hf_hub_url(name, file, revision=revision or None)
        return client.get_hf_file_metadata(address, timeout=_ANSWER_S).size or 0
    except Exception as error:  # the client lets those of its HTTP library through, and has changed that library
        raise _explain(error, name, role, file) from error


def _download(name: str, role: Role, file: str, revision: str, progress: Progress) -> Path:
    try:
        return Path(
            client.hf_hub_download(name, file, revision=revision or None, tqdm_class=_progress_bar_class(progress))
        )
    except Error:
        raise
    except Exception as error:
        raise _explain(error, name, role, file) from error


def _progress_bar_class(progress: Progress) -> Any:
    """The client reports to a class of progress bar."""

    class Bar(tqdm):  # type: ignore[misc, unused-ignore]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **{**options, "disable": True})

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            progress(_STAGE, min(self.n / self.total, 1) if self.total else 0)

    return Bar


def _explain(error: Exception, name: str, role: Role, file: str) -> Error:
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return model.missing_file_error(name, role, file)
    if isinstance(error, errors.GatedRepoError):
        return Error(f"{name} is given only to those who accept its terms. Do so on the hub, and run `hf auth login`.")
    if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403, 404):
        return Error(f"{name} is no folder here, and the hub offers no such model. Check it, or try {role.suggested}.")
    cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return Error(
        f"{name} could not be downloaded from {constants.ENDPOINT} ({cause}). Check the connection and the free "
        "space, or give a folder that holds the model."
    )
