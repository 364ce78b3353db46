"""Reading the edits that carry more than a value."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from terrablink.errors import Error
from terrablink.project.labels.log import Log
from terrablink.project.storage.events import Field, Value


class Detailed(NamedTuple):
    key: str
    value: Value
    detail: Any


def standing(log: Log, field: Field, kind: type) -> Iterator[Detailed]:
    """Those that have been neither undone nor cleared, oldest first, with their details read as `kind`."""
    for key in log.registers[field]:
        if value := log.value(field, key):
            yield Detailed(key, value, detail_of(log, field, key, kind))


def detail_of(log: Log, field: Field, key: str, kind: type) -> Any:
    """None unless it stands."""
    events = (entry.event for entry in log.entries(field, key) if entry.value)
    edits = (edit for event in events for edit in event.edits if (edit.field, edit.key) == (field, key))
    return next((_decoded(edit.detail, kind) for edit in edits), None)


@lru_cache(maxsize=256)
def _decoded(detail: str, kind: type) -> Any:
    try:
        return msgspec.json.decode(detail, type=kind)
    except msgspec.DecodeError as error:
        raise Error(f"The project's log is damaged ({error}). Restore it from a copy.") from error
