"""Events in words: what was done, undone or redone, and to what."""

from collections import Counter
from collections.abc import Iterable

from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.project.log.event_log import EDIT_GROUP
from terrablink.project.log.journal import Journal
from terrablink.project.storage.stored_events import ACCEPT_GRADES, CONFIRM, CUE_FIELDS, UPDATE, Edit, EditValue, Event
from terrablink.units import format_count

_STEPS = {"undo": "Undid", "redo": "Redid"}
_MAP_STEPS = {
    "teach": "Taught a spot as",
    "stroke": "Taught a stroke as",
    "force": "Forced an area into",
    "sample": "Drew a sample of",
}
_AT_A_SITE = {"label", "accept", "unlabel", "later", "mark", "search", "compare", "teach", "stroke", "force", UPDATE}
_AT_A_SITE |= {"confirm objects", "reshape", "square", "split", "join", "remove", "segment", "note"}


def describe(journal: Journal, event: Event) -> str:
    """An event in a few words. Where there are several sites, it says at which."""
    if event.target:
        target = journal.log.find_event(event.target)
        words = describe(journal, target) if target else "an action that this copy lacks"
        return f"{_STEPS[event.action]}: {words[0].lower()}{words[1:]}"
    words = _Wording(journal, event).describe()
    if len(journal.detections) == 1 or event.action not in _AT_A_SITE:
        return words
    cue_ids = (edit.key for edit in event.edits if edit.field in CUE_FIELDS)
    sites = {journal.get_cue(one).site for one in cue_ids if journal.has_cue(one)}
    sites |= {edit.site for edit in event.edits if edit.site}
    return f"{words}, at {min(sites) if len(sites) == 1 else format_count(len(sites), 'site')}" if sites else words


class _Wording:
    """The words for one event that has edits. Groups are called by their present names."""

    def __init__(self, journal: Journal, event: Event) -> None:
        self._journal, self._event = journal, event
        self._labels = [edit for edit in event.edits if edit.field == "label"]

    def describe(self) -> str:
        action, edits = self._event.action, self._event.edits
        if action in ("label", "decide") and self._labels:
            return self._describe_labels()
        if action in (EDIT_GROUP, "label"):
            return ". ".join(map(self._describe_group_edit, edits))
        if action in ("verify", CONFIRM):
            return self._describe_verdict(edits[0])
        if action in _MAP_STEPS:
            taught = next(edit.value for edit in edits if edit.field in ("lesson", "sample"))
            return f"{_MAP_STEPS[action]} {self._name_groups([taught])}"
        return self._describe_other()

    def _describe_other(self) -> str:
        edits, cues = self._event.edits, self._count_cues()
        first, counts = edits[0], Counter(edit.field for edit in edits)
        groups = self._name_groups(edit.value for edit in self._labels)
        match self._event.action:
            case "mark" | "accept" | "confirm objects":
                verb = {"mark": "Marked", "accept": "Accepted"}.get(self._event.action, "Confirmed")
                return f"{verb} {cues} as {groups}"
            case "unlabel":
                return f"Unlabelled {cues} of {self._name_groups(self._list_replaced(self._labels))}"
            case "reshape":
                return f"{'Settled' if self._settles(first) else 'Changed'} the outline of {cues}"
            case "merge groups":
                return f"Merged {self._name_groups([first.key])} into {self._name_groups([first.value])}"
            case "delete group":
                return f"Deleted the group {self._journal.groups.with_key(first.key).name}"
            case "segment":
                return f"Outlined {self._name_groups(edit.value for edit in edits)} with a segmenting model"
        return {
            "cloud": "Brought suspected cloud back" if first.value else "Sent suspected cloud to the end",
            "later": f"Set {cues} aside",
            "note": f"Noted on {cues}: {first.value}" if first.value else f"Cleared the note of {cues}",
            "import": f"Imported a sheet's changes to {cues if counts.keys() & CUE_FIELDS else 'the groups'}",
            "apply groups": f"Applied saved groups with {cues}" if self._labels else "Applied saved groups",
            "least patch": f"Set the least patch to {first.value}",
            UPDATE: str(first.value),
            "reviewed": "Finished a review of the new dates",
            "import features": f"Imported {cues}",
            ACCEPT_GRADES: f"Accepted the predicted grades of {cues}",
            "square": f"Squared {format_count(counts['outline'], 'outline')}",
            "split": f"Split an object in {1 + counts['shown']}",
            "join": f"Joined {1 + counts['removed']} objects",
            "remove": f"Deleted {cues}",
            "search": f"Added {cues} by a search for similar changes",
            "compare": f"Added {cues} by comparing two dates or periods",
        }.get(self._event.action, self._event.action.capitalize())

    def _describe_labels(self) -> str:
        cues, group = self._count_cues(), self._name_groups([self._labels[0].value])
        if self._settles(self._labels[0]) and all(len(edit.replaces) > 1 for edit in self._labels):
            return f"Settled {cues} as {group}"
        earlier = set(self._list_replaced(self._labels)) - {self._labels[0].value}
        if earlier and all(edit.replaces for edit in self._labels):
            return f"Relabelled {cues} from {self._name_groups(sorted(map(str, earlier)))} to {group}"
        return f"Labelled {cues} as {group}"

    def _describe_group_edit(self, edit: Edit) -> str:
        name = self._name_groups([edit.key])
        match edit.field:
            case "name" if earlier := self._list_replaced([edit]):
                return f"Renamed {earlier[-1]} to {edit.value}"
            case "colour":
                return f"Changed the colour of {name}"
            case "counted":
                return f"{'Began' if edit.value == 'yes' else 'Stopped'} counting the objects of {name}"
        return f"{'Settled' if self._settles(edit) else 'Set'} the {edit.field} of {name} as {edit.value}"

    def _describe_verdict(self, edit: Edit) -> str:
        sample, _, _ = edit.key.partition("-")
        spot = f"a spot of {self._name_groups([self._journal.log.value('sample', sample)])}"
        if not edit.value:
            return f"Took back the check of {spot}"
        verb = "Settled" if self._settles(edit) else "Confirmed" if self._event.action == CONFIRM else "Checked"
        return f"{verb} {spot}: {edit.value}"

    def _count_cues(self) -> str:
        """Those that the event edits, under the noun of the first."""
        ids = dict.fromkeys(edit.key for edit in self._event.edits if edit.field in CUE_FIELDS)
        first, noun = next(iter(ids), ""), "cue"
        if first and self._journal.has_cue(first) and (cue := self._journal.get_cue(first)).is_object:
            noun = "feature" if cue.origin == "imported" else "object"
        return format_count(len(ids), noun)

    def _name_groups(self, keys: Iterable[EditValue]) -> str:
        names = [self._journal.groups.read_name(key) for key in dict.fromkeys(keys) if isinstance(key, str)]
        return join_names(list(dict.fromkeys(names))) if names else "no group"

    def _list_replaced(self, edits: list[Edit]) -> list[EditValue]:
        """The values that some edits took the place of. Cleared ones are left out."""
        wanted = {(event_id, edit.field, edit.key) for edit in edits for event_id in edit.replaces}
        events = map(self._journal.log.find_event, dict.fromkeys(one for edit in edits for one in edit.replaces))
        earlier = ((event.id, edit) for event in events if event for edit in event.edits)
        return [edit.value for event_id, edit in earlier if edit.value and (event_id, edit.field, edit.key) in wanted]

    def _settles(self, edit: Edit) -> bool:
        return len(edit.replaces) > 1 and len(set(self._list_replaced([edit]))) > 1
