"""Running a vision transformer. The only file that imports torch and transformers, which takes seconds."""

from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from terrablink.arrays import Array
from terrablink.embeddings.model import CONFIG, DEPTHS, WEIGHTS, Model, read_json
from terrablink.errors import Error

# These could name code, or other weights, for transformers to load.
_UNTRUSTED_KEYS = ("_", "attn_implementation", "experts_implementation", "auto_map", "quantization", "transformers_")


def best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


class Network:
    """Any thread may call it. The layers beyond the deepest that is wanted are neither loaded nor run."""

    def __init__(self, model: Model) -> None:
        self._model, self._device = model, best_device()
        self._layers = [max(1, round(depth * model.shape.num_hidden_layers)) for depth in DEPTHS]
        self._module = _build(model, max(self._layers)).to(self._device).eval()
        self._options = {"output_hidden_states": True}
        if "interpolate_pos_encoding" in signature(self._module.forward).parameters:
            self._options["interpolate_pos_encoding"] = True
        self._mean = np.array(model.scaling.image_mean, np.float32)
        self._spread = np.array(model.scaling.image_std, np.float32)

    def __call__(self, picture: Array) -> Array:
        """(rows, columns, depths, width) standardised embeddings of a (height, width, 3) uint8 picture."""
        rows, cols = (side // self._model.shape.patch_size for side in picture.shape[:2])
        normalised = (picture / np.float32(255) - self._mean) / self._spread
        try:
            with torch.inference_mode():
                batch = torch.from_numpy(normalised).permute(2, 0, 1)[None].to(self._device)
                states = self._module(batch, **self._options).hidden_states
                patches = torch.stack([states[layer][0, -rows * cols :] for layer in self._layers], dim=1)
                embeddings = torch.nn.functional.layer_norm(patches, patches.shape[-1:]).cpu().numpy()
        except torch.OutOfMemoryError as error:
            raise Error(
                f"The GPU has too little free memory for {self._model.pin.name}. Free some, or choose a smaller model."
            ) from error
        if not np.isfinite(embeddings).all():
            raise Error(f"{self._model.pin.name} gives values that are not numbers. Get the model again.")
        return embeddings.astype(np.float16).reshape(rows, cols, len(self._layers), -1)

    @contextmanager
    def one_thread_each(self) -> Iterator[None]:
        """For tiles that already run on every core."""
        before = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def _build(model: Model, layers: int) -> Any:
    """From transformers' own code and the tensors of one file. It is given no path, so it can read nothing else."""
    name, stated = model.pin.name, read_json(model.folder / CONFIG, model.pin.name)
    options = {key: value for key, value in stated.items() if not key.startswith(_UNTRUSTED_KEYS)}
    try:
        with _quietly():
            config = transformers.AutoConfig.for_model(**options)
            config.num_hidden_layers = layers
            module, report = transformers.MODEL_MAPPING[type(config)].from_pretrained(
                None,
                config=config,
                state_dict=load_file(model.folder / WEIGHTS),
                dtype=torch.float32,
                attn_implementation="sdpa",
                output_loading_info=True,
            )
    except Exception as error:  # a damaged file or a strange configuration may raise anything
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise Error(f"{name} cannot be loaded ({cause}). Get the model again, or choose another.") from error
    # What is missing was filled in at random. The pooler is not used.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise Error(f"The weights of {name} do not fit its {CONFIG}: {missing[0]} is missing. Get the model again.")
    return module


@contextmanager
def _quietly() -> Iterator[None]:
    """transformers would draw a progress bar, and list each layer that was left out."""
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
