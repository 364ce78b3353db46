"""Running the models. The only file that imports torch and transformers, which takes seconds."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from terrablink.arrays import Array
from terrablink.embeddings.model import CONFIG, DEPTHS, TOKEN_PX, WEIGHTS, Model, read_json
from terrablink.errors import Error
from terrablink.imagery.grid import Box

# These could name code, or other weights, for transformers to load.
_UNTRUSTED_KEY = re.compile(
    r"_|attn_implementation|experts_implementation|auto_map|quantization|transformers_|use_\w+_backbone|backbone(_kwargs)?$"
)


def best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _quickest_type(device: str) -> Any:
    """bfloat16 where the hardware has it. Emulated, it is several times slower than float32."""
    if device == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = device == "cpu" and torch.cpu._is_avx512_bf16_supported()  # noqa: SLF001
    return torch.bfloat16 if is_native else torch.float32


class _Loaded:
    """A model's module on the best device. Any thread may call it."""

    def __init__(self, model: Model, **changes: Any) -> None:
        """`changes` are to its configuration."""
        self._name, self._device = model.pin.name, best_device()
        self._mean = np.array(model.scaling.image_mean, np.float32)
        self._spread = np.array(model.scaling.image_std, np.float32)
        with self._running(inference=False):
            self._module = _build(model, changes).to(self._device).eval()

    def _to_batch(self, picture: Array) -> Any:
        """Of one (height, width, 3) uint8 picture."""
        normalised = (picture / np.float32(255) - self._mean) / self._spread
        return torch.from_numpy(normalised).permute(2, 0, 1)[None].to(self._device)

    def _to_array(self, tensor: Any) -> Array:
        values: Array = tensor.float().cpu().numpy()
        if not np.isfinite(values).all():
            raise Error(f"{self._name} gives values that are not numbers. Get the model again.")
        return values

    @contextmanager
    def _running(self, *, inference: bool = True) -> Iterator[None]:
        try:
            with torch.inference_mode(inference):
                yield
        except torch.OutOfMemoryError as error:
            raise Error(
                f"The GPU has too little free memory for {self._name}. Free some, or choose a smaller model."
            ) from error

    @contextmanager
    def limit_threads(self, count: int) -> Iterator[None]:
        """For a caller that shares the cores with other work."""
        before = torch.get_num_threads()
        torch.set_num_threads(count)
        try:
            yield
        finally:
            torch.set_num_threads(before)


class Network(_Loaded):
    """An image model. The layers beyond the deepest that is wanted are neither loaded nor run."""

    def __init__(self, model: Model) -> None:
        shape = model.read_shape()
        self._patch_px = shape.patch_size
        self._layers = [max(1, round(depth * shape.num_hidden_layers)) for depth in DEPTHS]
        super().__init__(model, num_hidden_layers=max(self._layers))
        self._options = {"output_hidden_states": True}
        if "interpolate_pos_encoding" in signature(self._module.forward).parameters:
            self._options["interpolate_pos_encoding"] = True

    def __call__(self, picture: Array) -> Array:
        """(rows, columns, depths, width) standardised embeddings of a (height, width, 3) uint8 picture."""
        rows, cols = (side // self._patch_px for side in picture.shape[:2])
        with self._running():
            states = self._module(self._to_batch(picture), **self._options).hidden_states
            patches = torch.stack([states[layer][0, -rows * cols :] for layer in self._layers], dim=1)
            embeddings = self._to_array(torch.nn.functional.layer_norm(patches, patches.shape[-1:]))
        return embeddings.astype(np.float16).reshape(rows, cols, len(self._layers), -1)


class EncoderOutput(NamedTuple):
    """A segmenting model's (width, rows, columns) maps of a picture, on its device. The last has a cell for a token."""

    maps: list[Any]

    @property
    def nbytes(self) -> int:
        return sum(one.nbytes for one in self.maps)

    def read_features(self) -> Array:
        """(width, rows, columns), for each token."""
        features: Array = self.maps[-1].float().cpu().numpy()
        return features


class PromptBatch(NamedTuple):
    """Prompts of one form, each with a window of tokens of one shape. Positions are in pixels from its corner."""

    windows: Sequence[Box]
    points: Array
    """(prompts, points, 2)."""
    are_inside: Array
    """(prompts, points)."""
    bounds: Array | None
    """(prompts, 4)."""
    earlier: Array | None
    """(prompts, rows, columns) logits over the windows."""


class SegmentingNetwork(_Loaded):
    """SAM or SAM 2. Its parts are called one by one, since the whole takes only a full picture and decodes it all."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        module, self._type = self._module, _quickest_type(self._device)
        self._is_sam2 = module.config.model_type == "sam2"
        self.side_px: int = module.config.prompt_encoder_config.image_size
        # Positions are encoded in float32, since bfloat16 would move a click by several pixels.
        module.vision_encoder.to(self._type)
        module.mask_decoder.to(self._type)
        with self._running():
            self._positions = module.get_image_wide_positional_embeddings().to(self._type)

    def encode(self, picture: Array) -> EncoderOutput:
        """Of a (height, width, 3) uint8 picture whose sides are multiples of two tokens, and at most `side_px`."""
        height, width, _ = picture.shape
        rows, cols = height // TOKEN_PX, width // TOKEN_PX
        with self._running():
            batch = self._to_batch(picture).to(self._type)
            if self._is_sam2:
                flat = self._module.get_image_features(batch, return_dict=True).fpn_hidden_states
                flat[-1] = flat[-1] + self._module.no_memory_embedding.to(self._type)
                maps = [one[:, 0].T.unflatten(1, (rows * n, cols * n)) for one, n in zip(flat, (4, 2, 1), strict=True)]
            else:
                padded = torch.nn.functional.pad(batch, (0, self.side_px - width, 0, self.side_px - height))
                maps = [self._module.get_image_embeddings(padded)[0, :, :rows, :cols]]
            return EncoderOutput([one.contiguous() for one in maps])

    def decode(self, encoded: EncoderOutput, batch: PromptBatch, *, several: bool) -> tuple[Array, Array]:
        """(prompts, masks, rows, columns) logits over each window, and (prompts, masks) scores."""
        # The decoder knows only full pictures, so a window is passed off as the middle of one.
        rows, cols = batch.windows[0].shape
        top, left = ((self.side_px // TOKEN_PX - tokens) // 2 for tokens in (rows, cols))
        with self._running():
            *finer, tokens = (
                _crop(one, batch.windows, one.shape[1] // encoded.maps[-1].shape[1]) for one in encoded.maps
            )
            positions = self._positions[..., top : top + rows, left : left + cols].expand(len(tokens), -1, -1, -1)
            sparse, dense = self._embed_prompts(batch, np.array([left, top]) * TOKEN_PX)
            masks, scores, *_ = self._module.mask_decoder(
                image_embeddings=tokens,
                image_positional_embeddings=positions,
                sparse_prompt_embeddings=sparse.to(self._type),
                dense_prompt_embeddings=dense.to(self._type),
                multimask_output=several,
                **({"high_resolution_features": finer} if self._is_sam2 else {}),
            )
            return self._to_array(masks[:, 0]), self._to_array(scores[:, 0])

    def _embed_prompts(self, batch: PromptBatch, corner_px: Array) -> tuple[Any, Any]:
        def to_tensor(values: Array, kind: Any = torch.float32) -> Any:
            return torch.tensor(values[:, None], dtype=kind, device=self._device)

        encoder, shift_px = self._module.prompt_encoder, corner_px - 0.5  # it puts a pixel's middle at a whole number
        points = to_tensor(batch.points + shift_px) if batch.points.size else None
        bounds = None if batch.bounds is None else to_tensor(batch.bounds + np.tile(shift_px, 2))
        earlier = None if batch.earlier is None else to_tensor(batch.earlier)
        sparse, dense = encoder(points, to_tensor(batch.are_inside, torch.int64), bounds, earlier)
        return sparse, dense[..., :1, :1] if earlier is None else dense


def _crop(features: Any, windows: Sequence[Box], cells_per_token: int) -> Any:
    cells = [window.scale(cells_per_token) for window in windows]
    return torch.stack([features[:, top:bottom, left:right] for top, left, bottom, right in cells])


def _build(model: Model, changes: dict[str, Any]) -> Any:
    """From transformers' own code and the tensors of one file. It is given no path, so it can read nothing else."""
    name = model.pin.name
    options = _trusted(read_json(model.folder / CONFIG, name))
    if options["model_type"] == "sam2_video":  # the same network, with a memory of earlier frames that is not used
        options["model_type"] = "sam2"
    try:
        with _quietly():
            config = transformers.AutoConfig.for_model(**options)
            config.update(changes)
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


def _trusted(config: dict[str, Any]) -> dict[str, Any]:
    """Without the untrusted keys, at any depth."""
    kept = {key: value for key, value in config.items() if not _UNTRUSTED_KEY.match(key)}
    return {key: _trusted(value) if isinstance(value, dict) else value for key, value in kept.items()}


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
