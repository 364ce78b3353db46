"""The inner loops of detection and of maps. The `plain` files define them, and the C does each in one pass.

The C is built at install time where there is a compiler. Without it the results are the same to rounding.

A kernel takes its arguments by position, and most fill their last arrays. Values are float32 and indexes int64, and the
last axis of every array is contiguous.
"""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar

from terrablink.kernels import plain, plain_cutting, plain_outlines, plain_resampling, plain_sums

_COMPILED = f"{__name__}._compiled"
COMPILED = find_spec(_COMPILED) is not None

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

_compiled = import_module(_COMPILED) if COMPILED else None


def _quickest(definition: Kernel) -> Kernel:
    return getattr(_compiled, definition.__name__) if _compiled else definition


cell_variance = _quickest(plain.cell_variance)
cheapest_merges = _quickest(plain_sums.cheapest_merges)
correlate = _quickest(plain_sums.correlate)
departures = _quickest(plain_cutting.departures)
draw_in = _quickest(plain.draw_in)
flood = _quickest(plain_cutting.flood)
keep_parts = _quickest(plain_cutting.keep_parts)
less_enlarged = _quickest(plain.less_enlarged)
logarithm = _quickest(plain.logarithm)
mean_products = _quickest(plain_sums.mean_products)
mix = _quickest(plain.mix)
outlines = _quickest(plain_outlines.outlines)
ratio = _quickest(plain.ratio)
resample = _quickest(plain_resampling.resample)
squares = _quickest(plain_cutting.squares)
sum_logs = _quickest(plain_sums.sum_logs)

five_views: Callable[..., None] | None = _compiled.five_views if _compiled else None
"""The default detector in one pass. Its definition is that detector, which without it goes view by view."""
