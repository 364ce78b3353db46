"""Finding imagery in a STAC catalogue, and fetching one area of it.

Only `find`, `Finder`, `collections`, `preview` and `fetch` use the network.
"""

from terrablink.catalogue.areas import area_around, area_of
from terrablink.catalogue.client import Finder, collections, preview
from terrablink.catalogue.download import fetch, require_consent
from terrablink.catalogue.items import Scene, size_text
from terrablink.catalogue.places import Places, area_in_file, read_places
from terrablink.catalogue.query import CATALOGUES, Catalogue, Search
from terrablink.catalogue.results import SITE_COLUMNS, Results, describe_site
from terrablink.catalogue.site_search import find

__all__ = [
    "CATALOGUES",
    "SITE_COLUMNS",
    "Catalogue",
    "Finder",
    "Places",
    "Results",
    "Scene",
    "Search",
    "area_around",
    "area_in_file",
    "area_of",
    "collections",
    "describe_site",
    "fetch",
    "find",
    "preview",
    "read_places",
    "require_consent",
    "size_text",
]
