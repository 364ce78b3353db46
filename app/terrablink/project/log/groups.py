"""The groups that cues are labelled into: their names, colours and interests, as the log sets them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from terrablink.errors import Error
from terrablink.mapping.map_tiles import MAX_GROUPS
from terrablink.project.log.colours import BRIGHT_COLOURS, choose_colour
from terrablink.project.log.event_log import EDIT_GROUP, Log
from terrablink.project.storage.stored_events import VERDICTS, Edit, GroupField

INTERESTS = {"important": 1, "neutral": 0, "ignore": -1}
MAX_NAME_LETTERS = 200
TOO_MANY_GROUPS = f"The limit is {MAX_GROUPS} groups that are not ignored. Merge, delete or ignore some."


@dataclass(frozen=True)
class Group:
    name: str
    colour: str
    interest: str
    key: str
    """Its id in the log. It is made from the first name, so that colleagues' groups of one name merge."""
    counted: bool | None = None
    """Whether its objects are counted, if an analyst has said. Otherwise that is judged from its map."""


def clean_name(name: str) -> str:
    cleaned = unicodedata.normalize("NFC", " ".join(str(name).split()))
    if not 0 < len(cleaned) <= MAX_NAME_LETTERS:
        raise Error(f"A group needs a name of 1 to {MAX_NAME_LETTERS} characters.")
    return cleaned


def check_interest(interest: str) -> str:
    if interest not in INTERESTS:
        raise Error(f"There is no interest {interest!r}. Choose from: {', '.join(INTERESTS)}.")
    return interest


def check_colour(colour: str) -> str:
    if not re.fullmatch(r"#[0-9a-fA-F]{6}", colour):
        raise Error(f"{colour!r} is not a colour. Write it as #rrggbb.")
    return colour.lower()


class Groups:
    """A project's groups, oldest first. Merged groups resolve to the one that they were merged into."""

    def __init__(self, log: Log, used: Sequence[str]) -> None:
        """`used` are the keys that labels and training samples name."""
        self._log = log
        self._by_key: dict[str, Group] = {}
        by_name: dict[str, Group] = {}
        for key in dict.fromkeys([*log.registers["name"], *used]):
            root = self._follow_merges(key)
            # A deleted group comes back if a colleague has labelled into it meanwhile.
            if key in used or not log.value("deleted", root):
                group = self._read_group(root)
                self._by_key[key] = by_name.setdefault(group.name.casefold(), group)
        self._by_name = by_name
        self.all = list(by_name.values())

    def _follow_merges(self, key: str) -> str:
        path = [key]
        while (into := self._log.value("merged", path[-1])) is not None:
            if into in path:  # two analysts merged two groups into each other
                return min(path[path.index(str(into)) :])
            path.append(str(into))
        return path[-1]

    def _read_group(self, key: str) -> Group:
        # While analysts disagree the higher interest holds, so that no finding drops out unseen.
        interests = [str(e.value) for e in self._log.entries("interest", key) if e.value in INTERESTS]
        interest = max(interests, key=INTERESTS.__getitem__, default="neutral")
        counted = VERDICTS.get(str(self._log.value("counted", key)))
        return Group(self.read_name(key), self._read_colour(key), interest, key, counted)

    def read_name(self, key: str) -> str:
        """A group's own, even if it has been merged into another, or deleted."""
        return self._read_choice("name", key) or key

    def _read_colour(self, key: str) -> str:
        colour = self._read_choice("colour", key)
        return colour if re.fullmatch(r"#[0-9a-f]{6}", colour) else BRIGHT_COLOURS[0]

    def _read_choice(self, field: GroupField, key: str) -> str:
        """What an analyst chose holds over what a colleague's group of the same key was made with."""
        entries = self._log.entries(field, key)
        chosen = [entry for entry in entries if entry.event.action == EDIT_GROUP] or entries
        return str((chosen[-1].value if chosen else self._log.made_with.get((field, key))) or "")

    def list_taken_colours(self) -> set[str]:
        """With every one that a group was made with, since an undo or a colleague's label can bring that back."""
        first = (str(colour) for (field, _), colour in self._log.made_with.items() if field == "colour")
        return {*first, *map(self._read_colour, self._log.registers["colour"]), *(group.colour for group in self.all)}

    def with_key(self, key: str) -> Group:
        return self._by_key.get(key) or self._read_group(self._follow_merges(key))

    def locate_mapped(self, key: str) -> int:
        """The position in `all` of the group that a key stands for. It is -1 if that is deleted or ignored."""
        group = self._by_key.get(key)
        return self.all.index(group) if group and group.interest != "ignore" else -1

    def of_cue(self, cue_id: str) -> Group | None:
        key = self._log.value("label", cue_id)
        return self.with_key(str(key)) if key else None

    def find(self, name: str) -> Group | None:
        return self._by_name.get(clean_name(name).casefold())

    def require(self, name: str) -> Group:
        """Like `find`, but it raises `Error` if there is no such group."""
        if (group := self.find(name)) is None:
            raise Error(f"There is no group {name!r}. The groups are: {', '.join(g.name for g in self.all) or 'none'}.")
        return group

    def require_room(self, group: Group | None, interest: str) -> None:
        """Refuse to give a group, or a new one, this interest if there would be too many maps."""
        gets_a_map = interest != "ignore" and (group is None or group.interest == "ignore")
        if gets_a_map and sum(one.interest != "ignore" for one in self.all) >= MAX_GROUPS:
            raise Error(TOO_MANY_GROUPS)

    def ensure(self, name: str, interest: str | None, colour: str | None = None) -> tuple[str, list[Edit]]:
        """Find or make the group of this name. Gives its key, and the edits that make it or change its interest.

        A new one gets the `colour` unless another group has that.
        """
        log = self._log
        name = clean_name(name)
        if group := self.find(name):
            changed = interest is not None and check_interest(interest) != group.interest
            self.require_room(group, interest or group.interest)
            return group.key, [log.edit("interest", group.key, interest)] if changed else []
        interest = check_interest(interest or "neutral")
        key = name.casefold()
        self.require_room(None, interest)
        while key in log.registers["name"] or key in self._by_key:
            key += "\n"  # no name holds one, so this cannot be another group's key
        wanted, before_undo = colour and check_colour(colour), log.made_with.get(("colour", key))
        colour = str(before_undo or choose_colour(self.list_taken_colours(), interest, wanted))
        edits = [log.edit("name", key, name), log.edit("colour", key, colour), log.edit("interest", key, interest)]
        made = Group(name, colour, interest, key)
        self._by_name[name.casefold()] = self._by_key[key] = made
        self.all.append(made)
        return key, edits

    def make_edits(
        self, group: str, name: str | None, colour: str | None, interest: str | None, counted: bool | None
    ) -> list[Edit]:
        """The edits that give a group another name, colour or interest, or say whether it is counted."""
        changed = self.require(group)
        edits = []
        if name is not None:
            if (other := self.find(name)) and other.key != changed.key:
                raise Error(f"There is already a group {other.name!r}. Merge the two, or choose another name.")
            edits.append(self._log.edit("name", changed.key, clean_name(name)))
        if colour:
            edits.append(self._log.edit("colour", changed.key, check_colour(colour)))
        if interest:
            self.require_room(changed, check_interest(interest))
            edits.append(self._log.edit("interest", changed.key, interest))
        if counted is not None:
            edits.append(self._log.edit("counted", changed.key, "yes" if counted else "no"))
        return edits

    def make_merge_edits(self, group: str, into: str) -> list[Edit]:
        source, target = self.require(group).key, self.require(into).key
        return [self._log.edit("merged", source, target)] if source != target else []
