"""The groups and dates that a report is about."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from terrablink.errors import Error
from terrablink.export.listing import CueRecord, entries
from terrablink.export.report.mapped_findings import as_mapped
from terrablink.export.report.wishes import Wishes, chosen_groups
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.raster.datasets import Datasets
from terrablink.project import Days, Group, Maps, Project, acquisitions_within


@dataclass(frozen=True)
class Scope:
    groups: list[Group]
    period: Days | None
    """None if it leaves out no date."""
    firsts: dict[int, Acquisition]
    """By their numbers, the dates on which a change may be first present."""
    acquisitions: tuple[Acquisition, ...]
    """Those, and the one before them."""
    findings: list[CueRecord]
    """With the outlines and areas that the map gives them, if there is one."""
    has_imagery: bool
    maps: Maps | None
    """None without the imagery, or with nothing to map."""

    @classmethod
    def of(cls, project: Project, wishes: Wishes) -> "Scope":
        acquisitions, groups = project.survey.acquisitions, chosen_groups(project, wishes.groups)
        firsts = {at: acquisitions[at] for at in acquisitions_within(acquisitions, wishes.period)}
        period = wishes.period if len(firsts) < len(acquisitions) - 1 else None
        names, acquisition_ids = {group.name for group in groups}, {acquisition.id for acquisition in firsts.values()}
        findings = [entry for entry in entries(project, findings_only=True) if entry.fields.group in names]
        if period:
            findings = [entry for entry in findings if project.cue(entry.fields.id).after_frame in acquisition_ids]
        has_imagery = not project.missing_imagery() and _servers_answer(acquisitions)
        maps = project.maps() if has_imagery and groups else None
        if maps:
            maps.require_unchanged()
            findings = as_mapped(project, maps, findings, period)
        return cls(groups, period, firsts, acquisitions[min(firsts) - 1 : max(firsts) + 1], findings, has_imagery, maps)

    @property
    def names(self) -> list[str]:
        return [group.name for group in self.groups]

    @property
    def dated(self) -> bool:
        return all(acquisition.when for acquisition in self.acquisitions)


def _servers_answer(acquisitions: Sequence[Acquisition]) -> bool:
    """An expired token must not keep the findings from being reported."""
    firsts = (next(acquisition.addresses()) for acquisition in acquisitions)
    try:
        with closing(Datasets()) as datasets:
            for address in (one for one in firsts if one.remote):
                with datasets.open(address):
                    pass
    except Error:
        return False
    return True
