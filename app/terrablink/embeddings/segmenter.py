"""A segmenting model, which encodes a box of a date once and then answers prompts with masks.

Every position here is a column and a row of the grid, with a pixel's middle at a half.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
import shapely
import shapely.affinity
from affine import Affine

from terrablink.arrays import Array
from terrablink.embeddings import model_lookup
from terrablink.embeddings.model import SEGMENTER, TOKEN_PX, Model
from terrablink.embeddings.pictures import Picture, read_picture
from terrablink.imagery import polygons
from terrablink.imagery.grid import Box
from terrablink.imagery.reader import Reader
from terrablink.progress import Progress, silent

if TYPE_CHECKING:
    from terrablink.embeddings.network import EncoderOutput, PromptBatch

_LOGITS_PER_TOKEN = 4  # along a side
_BATCH_TOKENS = 4096  # a larger batch is slower for each prompt on a CPU
_NOT_SEEN_LOGIT = -32.0
_TRACED_CELLS = 256  # along a mask's longer side, at the least, so that its outline has no visible steps

_loading = threading.Lock()

ColRow = tuple[float, float]


class Mask(NamedTuple):
    """One answer to a prompt. It never holds ground that the picture did not show."""

    box: Box
    """The window in which the model looked."""
    logits: Array
    """Over that window, and positive on the thing."""
    score: float
    """The model's own guess of its IoU with the thing."""

    @property
    def cell_px(self) -> float:
        """The side of one of the logits."""
        return self.box.shape[0] / len(self.logits)

    @property
    def area_px(self) -> float:
        return float(np.count_nonzero(self.logits > 0)) * self.cell_px**2

    def move(self, right: int, down: int) -> "Mask":
        return self._replace(box=self.box.move(right, down))

    def resample(self, box: Box, step_px: float = 1) -> Array:
        """The logits over any box of the grid, or of one that is `step_px` times coarser."""
        half = Affine.translation(0.5, 0.5)  # OpenCV puts a pixel's middle at a whole number
        to_logits = ~half @ Affine.scale(1 / self.cell_px) @ ~self.box.to_grid() @ box.to_grid(step_px) @ half
        matrix, flags = np.reshape(to_logits[:6], (2, 3)), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        logits = cv2.warpAffine(self.logits, matrix, box.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
        rows, cols = box.centres(step_px)
        logits[(rows < self.box.top) | (rows > self.box.bottom)] = _NOT_SEEN_LOGIT
        logits[:, (cols < self.box.left) | (cols > self.box.right)] = _NOT_SEEN_LOGIT
        return logits

    def rasterise(self, box: Box, step_px: float = 1) -> Array:
        """True on the thing, over such a box."""
        return self.resample(box, step_px) > 0

    def trace(self) -> shapely.Geometry:
        """Its outline, with every part and hole, to a fraction of a logit. It may be empty."""
        left, top, width, height = cv2.boundingRect((self.logits > 0).view(np.uint8))
        if not width:
            return shapely.Polygon()
        fineness = max(_TRACED_CELLS // max(width, height), 1)
        step_px = self.cell_px / fineness
        cells = Box(top, left, top + height, left + width).grow(1).scale(fineness)
        at_origin = self.move(-self.box.left, -self.box.top)
        to_grid = self.box.to_grid() @ cells.to_grid(step_px)
        traced = polygons.trace_mask(at_origin.rasterise(cells, step_px), (0, 0)).simplify(1)
        return shapely.affinity.affine_transform(traced, to_grid.to_shapely())


class Prompt(NamedTuple):
    """What is known of one thing."""

    inside: Sequence[ColRow] = ()
    outside: Sequence[ColRow] = ()
    bounds: tuple[float, float, float, float] | None = None
    """Left, top, right and bottom of a box round it."""
    earlier: Mask | None = None
    """An answer that this one is to refine."""

    @property
    def points(self) -> Array:
        return np.reshape([*self.inside, *self.outside], (-1, 2))

    @property
    def middle_px(self) -> Array:
        known = np.reshape(self.bounds or self.inside, (-1, 2))
        return (known.min(axis=0) + known.max(axis=0)) / 2


class Encoding(NamedTuple):
    """A picture as the model has taken it in."""

    box: Box
    token_px: int
    """The side of a token, in the grid's pixels."""
    seen: Array
    """Of each logit of a mask."""
    output: "EncoderOutput"

    @property
    def nbytes(self) -> int:
        return self.output.nbytes + self.seen.nbytes

    def place_window(self, middle_px: Array, side_tokens: int) -> Box:
        """The tokens round a place, moved or cut to lie within the picture."""
        extent = np.array(self.box.shape) // self.token_px
        shape = np.minimum(extent, side_tokens)
        middle = (middle_px[::-1] - self.box[:2]) / self.token_px
        corner = np.clip(np.round(middle - shape / 2).astype(int), 0, extent - shape)
        return Box(*corner.tolist(), *(corner + shape).tolist())

    def to_grid(self, window: Box) -> Box:
        return window.scale(self.token_px).move(self.box.left, self.box.top)


class Segmenter:
    """Any thread may call it. Making one takes seconds, as does encoding a full picture."""

    def __init__(self, model: Model) -> None:
        from terrablink.embeddings.network import SegmentingNetwork

        self.pin = model.pin
        self._network = SegmentingNetwork(model)
        self.side_px = self._network.side_px
        """Of the picture that it was trained on. It takes smaller ones too, but outlines them less well."""

    def limit_threads(self, count: int) -> AbstractContextManager[None]:
        """Otherwise it uses every core."""
        return self._network.limit_threads(count)

    def encode(self, reader: Reader, date: int, box: Box, zoom: float = 1) -> Encoding:
        """Of a box of a date, enlarged by a power of two up to 16. The box is extended to whole pairs of tokens."""
        pair_px = round(2 * TOKEN_PX / zoom)
        rows, cols = (-(-side // pair_px) * pair_px for side in box.shape)
        return self.encode_picture(read_picture(reader, date, Box(0, 0, rows, cols).move(box.left, box.top), zoom))

    def encode_picture(self, picture: Picture) -> Encoding:
        """Its sides must be multiples of two tokens, and at most `side_px`."""
        stride = TOKEN_PX // _LOGITS_PER_TOKEN
        seen = picture.seen[stride // 2 :: stride, stride // 2 :: stride].copy()
        token_px = TOKEN_PX * picture.box.shape[0] // len(picture.rgb)
        return Encoding(picture.box, token_px, seen, self._network.encode(picture.rgb))

    def segment(
        self, encoding: Encoding, prompts: Sequence[Prompt], *, window_tokens: int | None = None, several: bool = True
    ) -> list[list[Mask]]:
        """For each prompt three masks, roughly of a part, a whole and more; or, without `several`, only one.

        One point may mean any of several things. A box, or more points, usually mean one. The model looks at a square
        of `window_tokens` a side round each prompt, or else at the whole picture. The time goes by that area.
        """
        side_tokens = window_tokens or self.side_px // TOKEN_PX
        by_form: dict[tuple[int, bool, bool], list[int]] = {}
        for at, prompt in enumerate(prompts):
            by_form.setdefault((len(prompt.points), not prompt.bounds, not prompt.earlier), []).append(at)
        answers: dict[int, list[Mask]] = {}
        count = max(_BATCH_TOKENS // side_tokens**2, 1)
        for indexes in by_form.values():
            for start in range(0, len(indexes), count):
                chosen = indexes[start : start + count]
                batch = _make_batch(encoding, [prompts[at] for at in chosen], side_tokens)
                answers.update(zip(chosen, self._decode(encoding, batch, several=several), strict=True))
        return [answers[at] for at in range(len(prompts))]

    def _decode(self, encoding: Encoding, batch: "PromptBatch", *, several: bool) -> Iterator[list[Mask]]:
        all_logits, all_scores = self._network.decode(encoding.output, batch, several=several)
        for window, logits, scores in zip(batch.windows, all_logits, all_scores, strict=True):
            top, left, bottom, right = window.scale(_LOGITS_PER_TOKEN)
            logits[:, ~encoding.seen[top:bottom, left:right]] = _NOT_SEEN_LOGIT
            yield [Mask(encoding.to_grid(window), one, float(score)) for one, score in zip(logits, scores, strict=True)]


def _make_batch(encoding: Encoding, prompts: Sequence[Prompt], side_tokens: int) -> "PromptBatch":
    """The prompts must be of one form."""
    from terrablink.embeddings.network import PromptBatch

    windows = [encoding.place_window(prompt.middle_px, side_tokens) for prompt in prompts]
    corners_px = np.array([encoding.to_grid(window).bounds[:2] for window in windows])
    zoom = TOKEN_PX / encoding.token_px
    points = (np.array([prompt.points for prompt in prompts]) - corners_px[:, None]) * zoom
    are_inside = np.array([np.arange(len(prompt.points)) < len(prompt.inside) for prompt in prompts])
    bounds = earlier = None
    if prompts[0].bounds:
        bounds = (np.array([prompt.bounds for prompt in prompts]) - np.tile(corners_px, 2)) * zoom
    if prompts[0].earlier:
        masks = [prompt.earlier.move(-encoding.box.left, -encoding.box.top) for prompt in prompts if prompt.earlier]
        cell_px = encoding.token_px / _LOGITS_PER_TOKEN
        cells = [window.scale(_LOGITS_PER_TOKEN) for window in windows]
        earlier = np.array([mask.resample(box, cell_px) for mask, box in zip(masks, cells, strict=True)])
    return PromptBatch(windows, points, are_inside, bounds, earlier)


def load_segmenter(name: str, *, may_fetch: bool, progress: Progress = silent) -> Segmenter:
    """By its `model_lookup.full_name`. The last one is kept, so a process loads it once."""
    model = model_lookup.find(name, may_fetch=may_fetch, role=SEGMENTER, progress=progress)
    progress("Loading the segmenting model", 0)
    with _loading:
        return _load(model)


_load = lru_cache(maxsize=1)(Segmenter)
