"""The edits by which groups, and choices for the whole project, are changed."""

from terrablink.errors import Error
from terrablink.project.log.groups import checked_colour, checked_interest, clean_name
from terrablink.project.log.journal import Journal
from terrablink.project.storage.events import CLOUD_BROUGHT_BACK, Edit


def change_group(
    journal: Journal, group: str, name: str | None, colour: str | None, interest: str | None
) -> list[Edit]:
    key, log, edits = journal.groups.named(group).key, journal.log, []
    if name is not None:
        if (other := journal.groups.find(name)) and other.key != key:
            raise Error(f"There is already a group {other.name!r}. Merge the two, or choose another name.")
        edits.append(log.edit("name", key, clean_name(name)))
    if colour:
        edits.append(log.edit("colour", key, checked_colour(colour)))
    if interest:
        journal.groups.require_room(journal.groups.named(group), checked_interest(interest))
        edits.append(log.edit("interest", key, checked_interest(interest)))
    return edits


def merge_groups(journal: Journal, group: str, into: str) -> list[Edit]:
    source, target = journal.groups.named(group).key, journal.groups.named(into).key
    return [journal.log.edit("merged", source, target)] if source != target else []


def delete_group(journal: Journal, group: str) -> list[Edit]:
    """With every group that was merged into it, and what its map was taught."""
    groups, verdicts = journal.groups, journal.verdicts
    gone = groups.named(group)
    keys = [key for key in journal.log.registers["name"] if groups.with_key(key) == gone]
    members = verdicts.labelled[verdicts.group[verdicts.labelled] == groups.all.index(gone)]
    deletions = [journal.log.edit("deleted", key, True) for key in keys]
    lessons = [key for key in journal.log.registers["lesson"] if journal.log.value("lesson", key) in keys]
    deletions += [journal.log.edit("lesson", key, None) for key in lessons]
    return deletions + [journal.cue_edit("label", journal.table.ids[row], None) for row in members]


def bring_back_cloud(journal: Journal, back: bool) -> list[Edit]:
    already = back == journal.verdicts.cloud_brought_back
    return [] if already else [journal.log.edit("choice", CLOUD_BROUGHT_BACK, back)]
