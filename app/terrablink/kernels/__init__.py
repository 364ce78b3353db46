"""The inner loops of detection and of maps. `plain.py` defines them, and the C does each in one pass.

The C is built at install time where there is a compiler. Without it the results are the same to rounding.
"""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from terrablink.kernels import plain

_COMPILED = f"{__name__}._compiled"
COMPILED = find_spec(_COMPILED) is not None

if TYPE_CHECKING:
    _chosen = plain
else:
    _chosen = import_module(_COMPILED) if COMPILED else plain

cell_variance = _chosen.cell_variance
draw_in = _chosen.draw_in
flood = _chosen.flood
less_enlarged = _chosen.less_enlarged
logarithm = _chosen.logarithm
mix = _chosen.mix
ratio = _chosen.ratio
shift = _chosen.shift
squares = _chosen.squares

five_views: Callable[..., None] | None = getattr(_chosen, "five_views", None)
"""The default detector in one pass. Its definition is that detector, which without it goes view by view."""
