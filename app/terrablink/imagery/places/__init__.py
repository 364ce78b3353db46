"""Sorting imagery into the separate places that it shows, each of which becomes a site."""

from terrablink.imagery.places.place import Place, find_places, sort_found, sort_into_sites

__all__ = ["Place", "find_places", "sort_found", "sort_into_sites"]
