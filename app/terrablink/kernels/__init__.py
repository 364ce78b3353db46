"""The inner loops of detection. `plain.py` defines them, and `compiled.c` does the same in one pass over memory.

The C is built at install time where there is a compiler. Without it the results are the same to rounding.
"""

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
flood = _chosen.flood
less_enlarged = _chosen.less_enlarged
logarithm = _chosen.logarithm
ratio = _chosen.ratio
shift = _chosen.shift
squares = _chosen.squares
