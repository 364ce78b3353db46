"""The stored tokens of all of a project's dates. Reading them takes neither the model nor torch."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.change.vision.lattice import Lattice
from terrablink.change.vision.model import Pin
from terrablink.change.vision.reduction import Reduction
from terrablink.change.vision.token_file import GROUND, TokenFile, Tokens
from terrablink.imagery.frames import Survey
from terrablink.imagery.grid import Box

_MOST_DATES_TRIED = 6


class TokenRecord(msgspec.Struct, frozen=True):
    """What a project keeps of how its tokens were made."""

    pin: Pin
    patch_px: int
    reduction: Reduction
    files: dict[str, str]
    """By frame id, for the dates that show any ground."""

    def anonymous(self) -> "TokenRecord":
        """Enough to carry tokens to another project, without this one's paths and dates."""
        return TokenRecord(replace(self.pin, name="", revision=""), self.patch_px, self.reduction, {})


class Sides(NamedTuple):
    """A box of tokens before a change and after it."""

    before: Tokens
    after: Tokens
    before_index: Array
    """The date that each token of `before` is from."""


class Archive:
    """Dates go by their numbers. Any thread may read."""

    def __init__(self, record: TokenRecord, survey: Survey, folder: Path) -> None:
        self.record, self.lattice = record, Lattice(survey.grid.box, record.patch_px)
        self.index_of = survey.index_of
        paths = {self.index_of[one]: folder / Path(name).name for one, name in record.files.items()}
        self._files = {index: TokenFile(path) for index, path in paths.items() if path.is_file()}
        self.whole = len(self._files) == len(paths)
        """A copy of the project may have lost some."""

    def sides(self, before: int, after: int, box: Box, factor: int = 1) -> Sides:
        """Where either date shows no ground, the nearest one on its side of the change stands in."""
        earlier, before_index = self._first_ground(range(before, -1, -1), box, factor)
        later, _ = self._first_ground(range(after, len(self.index_of)), box, factor)
        return Sides(earlier, later, before_index)

    def arriving(self, index: int, box: Box) -> Sides:
        """One date as it is, after the last that showed each token's ground."""
        earlier, before_index = self._first_ground(range(index - 1, -1, -1), box, 1)
        return Sides(earlier, self._first_ground([index], box, 1)[0], before_index)

    def _first_ground(self, indexes: Iterable[int], box: Box, factor: int) -> tuple[Tokens, Array]:
        result, taken_from = Tokens.nothing(box.shape), np.zeros(box.shape, int)
        for index in islice((index for index in indexes if index in self._files), _MOST_DATES_TRIED):
            tokens = self._files[index].read(box, factor)
            clearer = tokens.state > result.state
            np.copyto(result.values, tokens.values, where=clearer[..., None, None])
            result.state[clearer], taken_from[clearer] = tokens.state[clearer], index
            if (result.state == GROUND).all():
                break
        return result, taken_from
