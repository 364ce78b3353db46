"""The fields of a user's own features, as columns beside Terrablink's."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from itertools import chain, count
from typing import Any

import numpy as np

from terrablink.imagery import vectors

_FORMATS_OWN_NAMES = ("fid", "geom", "wkt")
_INTEGERS = np.iinfo(np.int64)


def tabulate_own_fields(
    rows: Sequence[Mapping[str, Any]], taken: Iterable[str]
) -> tuple[dict[str, type], list[dict[str, Any]]]:
    """The type of each field that any row has, and the rows with a value or None for all of them.

    A field whose name is `taken`, in any case, gets a prefix: `id` becomes `own_id`.
    """
    names = _choose_free_names(list(dict.fromkeys(chain.from_iterable(rows))), taken)
    types = {name: _choose_type([row.get(name) for row in rows]) for name in names}
    converted = [{free: _convert(row.get(name), types[name]) for name, free in names.items()} for row in rows]
    return {names[name]: kind for name, kind in types.items()}, converted


def name_rows(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """What each feature is called, or "". A field that most of them share, such as their kind, names none."""
    columns = {name: [row.get(name) for row in rows] for name in dict.fromkeys(chain.from_iterable(rows))}
    telling = {name: values for name, values in columns.items() if 2 * len(set(values)) > sum(map(bool, values))}
    field = vectors.guess_name_field(vectors.VectorLayer("", np.empty(0), None, telling, {}, []))
    return [vectors.to_name(row.get(field)) for row in rows]


def _choose_free_names(names: Sequence[str], taken: Iterable[str]) -> dict[str, str]:
    """No field is renamed to what a later one is called."""
    used = {name.strip().casefold() for name in (*taken, *_FORMATS_OWN_NAMES, "")}
    given = {name.casefold() for name in names}
    chosen = {}
    for name in names:
        free = name
        if name.strip().casefold() in used:
            candidates = chain([f"own_{name}"], (f"own_{name}_{number}" for number in count(2)))
            free = next(one for one in candidates if one.casefold() not in used | given)
        used.add(free.strip().casefold())
        chosen[name] = free
    return chosen


def _choose_type(values: Sequence[Any]) -> type:
    """Text, unless all the values are truths, dates, whole numbers or numbers."""
    kinds = {type(value) for value in values if value is not None}
    if kinds == {int}:
        return int if all(value is None or _INTEGERS.min <= value <= _INTEGERS.max for value in values) else str
    if kinds in ({float}, {int, float}):
        return float
    return kinds.pop() if kinds in ({bool}, {date}) else str


def _convert(value: Any, kind: type) -> Any:
    return value if value is None or type(value) is kind else kind(value)
