"""Finding imagery in a STAC catalogue, and fetching one area of it.

Only `find`, `Finder`, `collections`, `preview` and `fetch` use the network.
"""

from terrablink.catalogue.areas import area_around, area_of
from terrablink.catalogue.client import Finder, collections, preview
from terrablink.catalogue.download import fetch, require_consent
from terrablink.catalogue.items import Scene, size_text
from terrablink.catalogue.places import area_in_file
from terrablink.catalogue.query import CATALOGUES, Catalogue, Search
from terrablink.catalogue.results import Results
from terrablink.catalogue.site_search import find

__all__ = [
    "CATALOGUES",
    "Catalogue",
    "Finder",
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
