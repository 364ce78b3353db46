"""Finding imagery in a STAC catalogue, and fetching one area of it.

Only `find`, `collections`, `preview` and `fetch` use the network.
"""

from terrablink.catalogue.client import Results, collections, find, preview
from terrablink.catalogue.download import fetch, require_consent
from terrablink.catalogue.items import Scene, size_text
from terrablink.catalogue.query import CATALOGUES, Catalogue, Search, area_around, area_in_file, area_of

__all__ = [
    "CATALOGUES",
    "Catalogue",
    "Results",
    "Scene",
    "Search",
    "area_around",
    "area_in_file",
    "area_of",
    "collections",
    "fetch",
    "find",
    "preview",
    "require_consent",
    "size_text",
]
