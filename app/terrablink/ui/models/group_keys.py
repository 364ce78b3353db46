"""The number key of each group. It stays the same whatever happens to the other groups."""

from contextlib import suppress

import msgspec

from terrablink.errors import Error
from terrablink.project import Group, Project

NUMBERS = range(1, 10)
_MEMO = "number keys"


class GroupKeys:
    """A group that is gone keeps its number until another needs it, so that undoing brings both back."""

    def __init__(self, project: Project | None) -> None:
        self._project = project
        self._holders: dict[int, str] = {}
        if project and (memo := project.memo(_MEMO)):
            with suppress(msgspec.DecodeError):
                self._holders = msgspec.json.decode(memo, type=dict[int, str])
        self._stored = dict(self._holders)
        self.groups: dict[int, Group] = {}
        """By number, in that order."""

    def number_of(self, group: Group) -> int | None:
        return next((number for number, holder in self.groups.items() if holder.key == group.key), None)

    def follow(self, groups: list[Group]) -> None:
        living = {group.key: group for group in groups}
        keys_by_name = {group.name.casefold(): group.key for group in groups if group.key not in self._holders.values()}
        for number, group in self.groups.items():  # a merge can give a group the key of a colleague's namesake
            if group.key not in living:
                self._holders[number] = keys_by_name.get(group.name.casefold(), group.key)
        free = [number for number in NUMBERS if self._holders.get(number) not in living]
        unnumbered = [key for key in living if key not in self._holders.values()]
        self._holders.update(zip(free, unnumbered, strict=False))
        self.groups = {number: living[key] for number, key in sorted(self._holders.items()) if key in living}
        self._store()

    def _store(self) -> None:
        """If the project cannot be written just now, it is tried again at the next change."""
        if self._project and self._holders != self._stored and not self._project.is_busy():
            with suppress(Error):
                self._project.set_memo(_MEMO, msgspec.json.encode(self._holders))
                self._stored = dict(self._holders)
