"""The groups and dates that a report is about."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from terrablink.errors import Error
from terrablink.export.listing import Entry, entries
from terrablink.export.report.mapped_findings import as_mapped
from terrablink.export.report.wishes import Wishes, chosen_groups
from terrablink.imagery.frames import Frame
from terrablink.imagery.reading.datasets import Datasets
from terrablink.project import Days, Group, Maps, Project, frames_within


@dataclass(frozen=True)
class Scope:
    groups: list[Group]
    period: Days | None
    """None if it leaves out no date."""
    firsts: dict[int, Frame]
    """By their numbers, the dates on which a change may be first present."""
    frames: tuple[Frame, ...]
    """Those, and the one before them."""
    findings: list[Entry]
    """With the outlines and areas that the map gives them, if there is one."""
    has_imagery: bool
    maps: Maps | None
    """None without the imagery, or with nothing to map."""

    @classmethod
    def of(cls, project: Project, wishes: Wishes) -> "Scope":
        frames, groups = project.survey.frames, chosen_groups(project, wishes.groups)
        firsts = {at: frames[at] for at in frames_within(frames, wishes.period)}
        period = wishes.period if len(firsts) < len(frames) - 1 else None
        names, frame_ids = {group.name for group in groups}, {frame.id for frame in firsts.values()}
        findings = [entry for entry in entries(project, findings_only=True) if entry.fields.group in names]
        if period:
            findings = [entry for entry in findings if project.cue(entry.fields.id).after_frame in frame_ids]
        has_imagery = not project.missing_imagery() and _servers_answer(frames)
        maps = project.maps() if has_imagery and groups else None
        if maps:
            maps.require_unchanged()
            findings = as_mapped(project, maps, findings, period)
        return cls(groups, period, firsts, frames[min(firsts) - 1 : max(firsts) + 1], findings, has_imagery, maps)

    @property
    def names(self) -> list[str]:
        return [group.name for group in self.groups]

    @property
    def dated(self) -> bool:
        return all(frame.when for frame in self.frames)


def _servers_answer(frames: Sequence[Frame]) -> bool:
    """An expired token must not keep the findings from being reported."""
    firsts = (next(frame.addresses()) for frame in frames)
    try:
        with closing(Datasets()) as datasets:
            for address in (one for one in firsts if one.remote):
                with datasets.open(address):
                    pass
    except Error:
        return False
    return True
