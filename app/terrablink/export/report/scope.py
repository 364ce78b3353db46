"""The groups, sites, dates and findings that a report is about."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date

import shapely

from terrablink.export.cue_records import CueRecord, read_records
from terrablink.export.pictures import can_read_imagery
from terrablink.export.report import Wishes, choose_dates, choose_groups, choose_sites
from terrablink.export.site_layers import list_unsearched
from terrablink.imagery import vectors
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.grid import Box
from terrablink.project import Days, Filter, Group, Project, Site
from terrablink.units import PIXEL, Area, Unit, format_count

POSSIBLE_CHANGE = "Possible change"
_POSSIBLE_COLOUR = "#ff3d3d"  # unlike those of the first groups


@dataclass(frozen=True)
class SiteScope:
    """The dates and findings that a report has of one site."""

    site: Site
    period: Days | None
    """None if it leaves out no date."""
    firsts: dict[int, Acquisition]
    """The acquisitions in which a reported change may be first present, by their index in the survey."""
    findings: list[CueRecord]
    """In a screening, the cues that stand out."""
    has_imagery: bool

    @classmethod
    def of(
        cls, project: Project, site: Site, dates: Sequence[int], period: Days | None, findings: list[CueRecord]
    ) -> "SiteScope":
        acquisitions = site.survey.acquisitions
        firsts = {at: acquisitions[at] for at in dates}
        period = period if len(firsts) < len(acquisitions) - 1 else None
        if period:
            findings = _select_first_on(project, findings, firsts)
        return cls(site, period, firsts, findings, can_read_imagery(site))

    def narrow(self, project: Project, acquisitions: Sequence[Acquisition]) -> "SiteScope":
        """To those of some acquisitions that it has."""
        ids = {acquisition.id for acquisition in acquisitions}
        firsts = {at: acquisition for at, acquisition in self.firsts.items() if acquisition.id in ids}
        return replace(self, firsts=firsts, findings=_select_first_on(project, self.findings, firsts))

    def select_within(self, box: Box) -> list[CueRecord]:
        """The findings that show in a box of its grid."""
        ground = vectors.to_map(shapely.box(*box.bounds), self.site.survey.grid)
        return [record for record in self.findings if ground.intersects(record.outline)]

    @property
    def dates(self) -> tuple[int, int]:
        """The indexes of the first and last acquisitions that are compared."""
        return min(self.firsts) - 1, max(self.firsts)

    @property
    def acquisitions(self) -> tuple[Acquisition, ...]:
        """The `firsts`, and the one before them."""
        first, last = self.dates
        return self.site.survey.acquisitions[first : last + 1]

    @property
    def dated(self) -> bool:
        return all(acquisition.when for acquisition in self.acquisitions)

    @property
    def years(self) -> set[str]:
        return {f"{acquisition.when:%Y}" for acquisition in self.firsts.values() if acquisition.when}


@dataclass(frozen=True)
class Scope:
    """A report's options, resolved against its project."""

    groups: list[Group]
    period: Days | None
    """None if it leaves out no date of any site."""
    sites: list[SiteScope]
    """Those with the most findings come first, and among equals those with the largest."""
    out_of_period: list[Site]
    """Those that have no image which could show a change of the period."""
    unsearched: dict[str, str]
    """The sites that are not detected, each with the reason."""
    project_sites: int
    """How many sites the project has, whichever of them are reported."""

    @classmethod
    def of(cls, project: Project, wishes: Wishes) -> "Scope":
        groups, chosen = choose_groups(project, wishes.groups), choose_sites(project, wishes.sites)
        dates = choose_dates(chosen, wishes.period)
        records = _read_findings(project, groups)
        if not records and (not groups or project.maps().is_empty):  # an untaught map's "0 ha" would mislead
            groups, records = [], read_possible_changes(project, chosen)
        findings = defaultdict(list)
        for record in records:
            findings[record.fields.site].append(record)
        sites = [SiteScope.of(project, site, own, wishes.period, findings[site.name]) for site, own in dates.items()]
        sites.sort(key=_weigh_findings, reverse=True)
        out_of_period = [site for site in chosen if site not in dates]
        period = wishes.period if out_of_period or any(one.period for one in sites) else None
        unsearched = list_unsearched(project) if wishes.sites is None else {}
        return cls(groups, period, sites, out_of_period, unsearched, len(project.sites()))

    @property
    def is_screening(self) -> bool:
        """Whether nothing is found or mapped, so that it gives the cues that stand out in place of findings."""
        return not self.groups

    @property
    def noun(self) -> str:
        return POSSIBLE_CHANGE.lower() if self.is_screening else "finding"

    @property
    def heading(self) -> str:
        return f"{self.noun.capitalize()}s"

    @property
    def names(self) -> list[str]:
        return [group.name for group in self.groups]

    @property
    def site_count(self) -> int:
        return len(self.sites) + len(self.out_of_period) + len(self.unsearched)

    @property
    def has_several(self) -> bool:
        return self.site_count > 1

    @property
    def findings(self) -> list[CueRecord]:
        return [record for one in self.sites for record in one.findings]

    @property
    def dated(self) -> bool:
        return all(one.dated for one in self.sites)

    @property
    def acquisitions(self) -> list[Acquisition]:
        """Of all sites, in the order of time if they have dates."""
        compared = [acquisition for one in self.sites for acquisition in one.acquisitions]
        return sorted(compared, key=lambda one: one.when.timestamp() if one.when else 0) if self.dated else compared

    @property
    def years(self) -> list[str]:
        """Those in which a change may be first seen. Empty unless some site has several, and so can tell them apart."""
        by_site = [one.years for one in self.sites]
        return sorted(set().union(*by_site)) if self.dated and max(map(len, by_site)) > 1 else []


def _read_findings(project: Project, groups: Sequence[Group]) -> list[CueRecord]:
    names = {group.name for group in groups}
    return [record for record in read_records(project, findings_only=True) if record.fields.group in names]


def read_possible_changes(project: Project, sites: Iterable[Site], *, new: bool = False) -> list[CueRecord]:
    """The cues that stand out and have no label, best first, under a name that says so."""
    ids = {cue_id for site in sites for cue_id in project.shortlist(Filter(site=site.name, new=new)).cues}
    return [
        replace(record, fields=replace(record.fields, group=POSSIBLE_CHANGE), colour=_POSSIBLE_COLOUR)
        for record in (read_records(project, only=ids) if ids else ())
    ]


def _select_first_on(project: Project, records: list[CueRecord], firsts: dict[int, Acquisition]) -> list[CueRecord]:
    ids = {acquisition.id for acquisition in firsts.values()}
    return [record for record in records if project.cue(record.fields.id).after_frame in ids]


def _weigh_findings(own: SiteScope) -> tuple[int, float]:
    return len(own.findings), sum(record.fields.area_m2 or record.fields.area_px for record in own.findings)


def format_day(acquisition: Acquisition) -> str:
    """As "1 June 2023". An image without a date goes by its name."""
    return spell_day(acquisition.when) if acquisition.when else acquisition.title


def spell_day(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def format_span(acquisitions: Sequence[Acquisition]) -> str:
    return f"{format_day(acquisitions[0])} to {format_day(acquisitions[-1])}"


def format_in(unit: Unit, area: Area) -> str:
    """In the report's unit, unless that is of another kind: only some sites' pixels may have a known size."""
    return unit.format(area) if (unit == PIXEL) == (area.m2 is None) else str(area)


def describe_dates(own: SiteScope) -> str:
    """As "1 June 2023 to 8 June 2024 · 2 images · around 48.82°N, 2.33°E"."""
    parts = [format_span(own.acquisitions) if own.dated else "", format_count(len(own.acquisitions), "image")]
    middle = format_middle(own.site)
    return " · ".join(filter(None, [*parts, middle and f"around {middle}"]))


def locate_middle(site: Site) -> tuple[float, float] | None:
    """The longitude and latitude of the middle of its grid, if it lies on the Earth."""
    grid = site.survey.grid
    if not grid.on_earth:
        return None
    lon, lat = grid.to_lon_lat(grid.width / 2, grid.height / 2)
    return float(lon), float(lat)


def format_middle(site: Site) -> str:
    """As "48.82°N, 2.33°E". Empty if it has no place on the Earth."""
    if (middle := locate_middle(site)) is None:
        return ""
    lon, lat = middle
    return f"{abs(lat):.2f}°{'NS'[lat < 0]}, {abs(lon):.2f}°{'EW'[lon < 0]}"
