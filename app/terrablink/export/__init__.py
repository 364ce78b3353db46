"""A project as files that other people and programs read.

The names in `__init__.pyi` are loaded on first use, so that importing this package is quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
