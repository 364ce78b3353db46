"""Naming places after their folders, or else after their files or their coordinates."""

import re
from collections import Counter
from collections.abc import Sequence, Set
from pathlib import PurePath

from terrablink.imagery.places.grouping import SceneGroup

_TILE = re.compile(r"T?\d\d[C-X][A-Z]{2}|\d{6}")
"""A Sentinel-2 tile, or a Landsat path and row."""


def name_places(groups: Sequence[SceneGroup], in_use: Set[PurePath] = frozenset()) -> list[str]:
    """A name for each, from what sets it apart from the others. Names may repeat.

    The folders `in_use` hold a project's sites, and so set no new place apart.
    """
    folders = [_find_shared_folders(group, in_use) for group in groups]
    count = len(groups) + bool(in_use)
    places_in_folder = Counter(name for shared in folders for name in set(shared))
    places_with_path = Counter(map(tuple, folders))
    places_with_word = Counter(word for group in groups for word in group.words)
    places_with_parent = Counter(parent for group in groups for parent in _list_parents(group) if parent not in in_use)
    names = []
    for group, shared in zip(groups, folders, strict=True):
        own_folders = [name for name in shared if places_in_folder[name] == 1]
        telling_folders = [name for name in shared if places_in_folder[name] < count]
        words = [word for word in group.dated[0].words if word in group.words]
        tiles = [word for word in words if _TILE.fullmatch(word) and group.dated[0].is_claimed]
        telling_words = [word for word in words if places_with_word[word] < count]
        if own_folders:
            names.append(_restore_date(own_folders[-1], group))
        elif telling_folders and places_with_path[tuple(shared)] == 1:
            names.append(" ".join(telling_folders))
        elif tiles or (telling_words and not group.dated[0].is_claimed):
            names.append(" ".join(tiles[:1] or telling_words))
        elif len(parents := _list_parents(group)) == 1 and places_with_parent[parents[0]] == 1:
            names.append(parents[0].name)  # though it reads like a band or a year
        else:
            names.append(_describe_position(group) or " ".join(telling_words or shared[-1:]))
    return names


def _find_shared_folders(group: SceneGroup, in_use: Set[PurePath]) -> list[str]:
    """The names of the folders that all of its images lie in, outermost first."""
    first = group.dated[0]
    taken = {folder.name for folder in first.file.path.parents if folder in in_use}
    return [name for name in first.folders[1:] if name not in taken and all(name in own for own in group.folders)]


def _list_parents(group: SceneGroup) -> list[PurePath]:
    return list({scene.file.path.parent for scene in group.dated})


def _restore_date(folder: str, group: SceneGroup) -> str:
    """The whole name of a folder such as flood_2024-05-01, if all the images lie in that one."""
    shared = set.intersection(*(set(parent.parts) for parent in _list_parents(group)))
    return folder if folder in shared else min((name for name in shared if folder in name), key=len, default=folder)


def _describe_position(group: SceneGroup) -> str:
    """As "35.88N 106.32W". Empty unless it lies on the Earth."""
    if not (group.footprint and any(scene.grid and scene.grid.on_earth for scene in group.dated)):
        return ""
    middle = group.footprint.representative_point()
    return f"{abs(middle.y):.2f}{'NS'[middle.y < 0]} {abs(middle.x):.2f}{'EW'[middle.x < 0]}"
