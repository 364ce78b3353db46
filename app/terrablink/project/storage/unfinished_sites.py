"""The sites that a project was asked to detect and has not: those that failed, and those that still wait."""

import os
from collections.abc import Container, Iterator, Mapping

import msgspec

from terrablink.imagery.addresses import Address
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.project.storage.store import Store

_MEMO = "unfinished sites"


class Request(msgspec.Struct, frozen=True):
    """What the user gave for a site, so that an update can try it again in the same way."""

    inputs: tuple[str, ...] = ()
    """Empty for a site that was not given by name, which an update finds in its folder."""
    area_file: str | None = None
    pixel_size_m: float | None = None


class _Entry(msgspec.Struct, frozen=True, array_like=True):
    reason: str
    """Why the site failed. Empty while it waits."""
    source: str
    """One of its files, if it has any yet."""
    request: Request = Request()


class UnfinishedSites(msgspec.Struct):
    """It belongs to this copy of a project, so it is neither undone nor merged."""

    entries: dict[str, _Entry] = {}

    @classmethod
    def read(cls, store: Store) -> "UnfinishedSites":
        stored = store.memo(_MEMO)
        return msgspec.json.decode(stored, type=cls) if stored else cls()

    def write(self, store: Store) -> None:
        store.set_memo(_MEMO, msgspec.json.encode(self) if self.entries else None)

    @property
    def reasons(self) -> dict[str, str]:
        """By site. The reason is empty for one that only waits."""
        return {site: entry.reason for site, entry in self.entries.items()}

    def expect(self, sources: Mapping[str, tuple[str, Request]]) -> None:
        """Add some sites as waiting, and forget the others whose imagery the user has taken away."""
        kept = {site: entry for site, entry in self.entries.items() if not _is_gone(entry.source)}
        self.entries = kept | {site: _Entry("", *source) for site, source in sources.items()}

    def note_failure(self, site: str, reason: str, source: str, request: Request) -> None:
        self.entries[site] = _Entry(reason, source, request)

    def note_success(self, site: str, files: Container[str]) -> None:
        """Forget a site, and any failure of its files under another name."""
        self.entries = {
            name: entry
            for name, entry in self.entries.items()
            if name != site and not (entry.reason and entry.source in files)
        }

    def discard(self, site: str) -> bool:
        """Forget a site. True if it was there."""
        return self.entries.pop(site, None) is not None

    def list_notices(self) -> Iterator[str]:
        """A sentence for each site that failed, and one for those that wait."""
        yield from (f"{site} could not be detected. {reason}" for site, reason in self.reasons.items() if reason)
        if waiting := [site for site, reason in self.reasons.items() if not reason]:
            yield f"Not yet detected: {join_names(waiting)}. If the detection was stopped, run it again to resume it."


def _is_gone(file: str) -> bool:
    return bool(file) and not Address(file).is_networked and not os.path.exists(file)  # noqa: PTH110 (it never raises)
