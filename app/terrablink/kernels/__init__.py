"""The inner loops of detection. `plain.py` defines them, and `compiled.c` does the same in one pass over memory.

The C is built at install time where there is a compiler. Without it the results are the same to rounding.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING

COMPILED = find_spec("terrablink.kernels._compiled") is not None

if COMPILED and not TYPE_CHECKING:
    from terrablink.kernels._compiled import cell_variance, flood, less_enlarged, logarithm, ratio, shift, squares
else:
    from terrablink.kernels.plain import cell_variance, flood, less_enlarged, logarithm, ratio, shift, squares

__all__ = ["COMPILED", "cell_variance", "flood", "less_enlarged", "logarithm", "ratio", "shift", "squares"]
