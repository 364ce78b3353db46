"""Terrablink: rank the anomalous changes between images, and learn from each label.

The public names are listed in `__init__.pyi`. Each is loaded on first use, so that `terrablink --help` and work on
tables do not pay for GDAL.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
