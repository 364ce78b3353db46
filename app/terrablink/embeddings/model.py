"""A model's files, and what they say of it. Nothing here loads the network."""

import hashlib
from importlib.util import find_spec
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from terrablink.errors import Error
from terrablink.imagery.acquisitions import Survey

CONFIG, PREPROCESSING, WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"
FILES = CONFIG, PREPROCESSING, WEIGHTS
"""No other file of a model is fetched or read, so neither its code nor a pickle can run."""

DEPTHS = (1 / 3, 2 / 3)
"""Of an image model's layers whose outputs are kept, as shares of all. The shallow ones tell best whether the ground
changed, and the deep ones what it is. The last third is not run."""
SHALLOW, DEEP = range(len(DEPTHS))

TOKEN_PX = 16
"""The side of what one token of a segmenting model stands for, in the picture that it sees."""

MAX_BYTES = 5_000_000_000
MAX_PIXELS = 10_000_000_000
"""Over all dates."""

_PACKAGES = ("torch", "transformers", "safetensors", "huggingface_hub")
_COLOURS = 3

_Triple = Annotated[tuple[float, ...], msgspec.Meta(min_length=_COLOURS, max_length=_COLOURS)]


class ModelPin(msgspec.Struct, frozen=True):
    """Which weights a name stood for."""

    name: str
    """On the hub, or the absolute path of a folder."""
    revision: str
    """The hub's commit. A folder has none."""
    digest: str
    size_bytes: int

    @property
    def title(self) -> str:
        """Without the path of a folder, which is nobody else's business."""
        return self.name if self.revision else PureWindowsPath(self.name).name  # it parts at either slash


class ModelShape(msgspec.Struct, frozen=True):
    """The part of an image model's `CONFIG` that Terrablink itself needs."""

    model_type: str
    patch_size: Annotated[int, msgspec.Meta(ge=8, le=32)]
    hidden_size: Annotated[int, msgspec.Meta(ge=4, le=4096)]
    num_hidden_layers: Annotated[int, msgspec.Meta(ge=1, le=64)]
    num_channels: Annotated[int, msgspec.Meta(ge=_COLOURS, le=_COLOURS)] = _COLOURS


class _Backbone(msgspec.Struct):
    model_type: Literal["sam2_hiera_det_model"] = "sam2_hiera_det_model"
    """Another could be a wrapper that loads the code or weights of some other library."""


class _Encoder(msgspec.Struct):
    model_type: Literal["", "sam_vision_model", "sam2_vision_model"] = ""
    backbone_config: _Backbone | None = None


class _PromptEncoder(msgspec.Struct):
    image_size: Annotated[int, msgspec.Meta(ge=64, le=2048, multiple_of=2 * TOKEN_PX)] = 1024
    patch_size: Literal[16] = 16


class _SegmenterShape(msgspec.Struct):
    vision_config: _Encoder
    prompt_encoder_config: _PromptEncoder


class Role(NamedTuple):
    """What a model is used for, and which models will do."""

    title: str
    """With its article."""
    architecture: str
    kinds: tuple[str, ...]
    """The values of `model_type`."""
    schema: type[msgspec.Struct]
    """What its `CONFIG` must fit."""
    suggested: str
    suggested_bytes: int


IMAGE_MODEL = Role(
    "an image model",
    "a plain vision transformer",
    ("dinov2", "dinov2_with_registers", "dinov3_vit", "vit", "deit"),
    ModelShape,
    "facebook/dinov2-small",
    88_249_960,
)
"""It describes the ground. Its output ends in one token for each patch, row by row."""

SEGMENTER = Role(
    "a segmenting model",
    "a Segment Anything model",
    ("sam", "sam2", "sam2_video"),
    _SegmenterShape,
    "facebook/sam2.1-hiera-tiny",
    155_908_064,
)
"""It outlines the thing at a point."""


class InputScaling(msgspec.Struct, frozen=True):
    """Of red, green and blue from 0 to 1."""

    image_mean: _Triple = (0.0, 0.0, 0.0)
    image_std: _Triple = (1.0, 1.0, 1.0)
    do_normalize: bool = True


class Model(NamedTuple):
    """A model whose files are on this machine."""

    pin: ModelPin
    folder: Path
    scaling: InputScaling

    def read_shape(self) -> ModelShape:
        """Of an image model."""
        return msgspec.convert(read_json(self.folder / CONFIG, self.pin.name), ModelShape)


def is_installed() -> bool:
    return all(find_spec(package) for package in _PACKAGES)


def require_extra(role: Role) -> None:
    if not is_installed():
        raise Error(
            f"Running {role.title} needs Terrablink's `vision` extra, which is not installed. In a checkout, run "
            "`make vision`; elsewhere, install Terrablink again with that extra."
        )


def read_model(folder: Path, name: str, role: Role, revision: str = "") -> Model:
    if (folder / CONFIG).is_file():
        check_config(folder / CONFIG, name, role)
    if missing := [file for file in FILES if not (folder / file).is_file()]:
        raise missing_file_error(name, role, missing[0])
    size_bytes = (folder / WEIGHTS).stat().st_size
    check_size(size_bytes, name, role)
    scaling = _read_scaling(folder / PREPROCESSING, name)
    return Model(ModelPin(name, revision, _digest(folder, name), size_bytes), folder, scaling)


def check_config(file: Path, name: str, role: Role) -> None:
    config = read_json(file, name)
    kind = config.get("model_type")
    for other in (IMAGE_MODEL, SEGMENTER):
        if other != role and kind in other.kinds:
            raise Error(f"{name} is {other.title}, and {role.title} is needed here. Try {role.suggested}.")
    if kind not in role.kinds:
        raise Error(
            f"{name} is not {role.architecture}: its type is {kind or 'not given'}, and Terrablink runs "
            f"{', '.join(role.kinds)}. Try {role.suggested}."
        )
    try:
        msgspec.convert(config, role.schema)
    except msgspec.ValidationError as error:
        raise Error(f"{name} has a shape that Terrablink cannot run ({error}). Try {role.suggested}.") from error


def read_json(file: Path, name: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(file.read_bytes(), type=dict[str, Any])
    except (OSError, msgspec.DecodeError) as error:
        raise Error(f"The {file.name} of {name} cannot be read ({error}). Get the model again.") from error


def missing_file_error(name: str, role: Role, file: str) -> Error:
    if file != WEIGHTS:
        return Error(f"{name} has no {file}. {role.title.capitalize()} needs {', '.join(FILES)}. Try {role.suggested}.")
    return Error(
        f"{name} has no {WEIGHTS}. Terrablink loads no pickles, which can run code, and no weights that are split "
        f"over several files. Convert the model to one safetensors file, or try {role.suggested}."
    )


def check_size(size_bytes: int, name: str, role: Role) -> None:
    if size_bytes > MAX_BYTES:
        raise Error(f"{name} is past the limit of {MAX_BYTES / 1e9:.0f} GB for a model. Try {role.suggested}.")


def check_load(survey: Survey) -> None:
    if (pixels := survey.grid.width * survey.grid.height * len(survey.acquisitions)) > MAX_PIXELS:
        raise Error(
            f"The dates hold {pixels:,} pixels in all, past the limit of {MAX_PIXELS:,} for an image model. "
            "Limit the area with --aoi, give fewer dates, or detect without a model."
        )


def _read_scaling(file: Path, name: str) -> InputScaling:
    try:
        found = msgspec.convert(read_json(file, name), InputScaling)
    except msgspec.ValidationError as error:
        raise Error(f"The {file.name} of {name} cannot be used ({error}). Get the model again.") from error
    return found if found.do_normalize else InputScaling()


def _digest(folder: Path, name: str) -> str:
    digest = hashlib.sha256()
    try:
        for file_name in FILES:
            with (folder / file_name).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    except OSError as error:
        raise Error(f"The files of {name} cannot be read: {error.strerror}.") from error
    return digest.hexdigest()
