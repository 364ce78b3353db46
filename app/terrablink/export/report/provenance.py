"""What a report rests on: what could not be seen, the method and the sources."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib import metadata
from itertools import pairwise

from terrablink.export.report.area_figures import measure_hidden_share
from terrablink.export.report.scope import Scope, SiteScope, format_day, format_in
from terrablink.export.report.site_map import measure_pixel_m
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.project import Project, Totals, summary
from terrablink.units import Unit, format_count, format_length, format_percent

_MAX_SINGLE_SOURCES = 12
_MAX_NOTICES = 12


def describe_limits(project: Project, scope: Scope, totals: Totals | None, unit: Unit) -> list[str]:
    sentences = [] if totals is None else [_describe_cover(totals)]
    if all(len(own.acquisitions) == 2 for own in scope.sites):
        where = " at each site" if scope.has_several else ""
        sentences.append(f"Two images are compared{where}. Whatever came and went between them was not seen.")
    elif scope.dated:
        sentences.append(_describe_longest_gap(scope))
    if not scope.dated:
        sentences.append("Not every image has a date, so the changes are not put in years.")
    elif len({(own.acquisitions[0].when, own.acquisitions[-1].when) for own in scope.sites}) > 1:
        sentences.append("The sites were seen on different dates, so each adds the changes of its own period.")
    sentences += _describe_cloud(project, scope.sites)
    sentences.append(_describe_resolution(project, scope, unit))
    progress = project.progress()
    if waiting := sum(progress[own.site.name].waiting for own in scope.sites):
        sentences.append(f"Possible changes that the detector raised and nobody has labelled: {waiting:,}.")
    return [*sentences, *_list_notices(project, scope)]


def describe_site_limits(project: Project, own: SiteScope) -> list[str]:
    return [*_describe_cloud(project, [own]), *own.site.notices()]


def _describe_cloud(project: Project, sites: Sequence[SiteScope]) -> list[str]:
    def count_suspect(own: SiteScope) -> int:
        return len(own.site.suspected_clouds().keys() & {acquisition.id for acquisition in own.acquisitions})

    if not (suspect := sum(map(count_suspect, sites))):
        return []
    treated = "was compared all the same" if project.cloud_brought_back else "was left out there"
    return [f"Cloud or shadow was suspected in {format_count(suspect, 'image')}. The ground under it {treated}."]


def _list_notices(project: Project, scope: Scope) -> list[str]:
    """One that several sites have is told once."""
    sites_by_notice, unfinished = defaultdict(list), project.unfinished_sites()
    for own in scope.sites:
        for notice in own.site.notices():
            sites_by_notice[notice].append(own.site.name)
        if (reason := unfinished.get(own.site.name)) is not None:
            sites_by_notice[f"Its latest detection has not finished. {reason}".strip()].append(own.site.name)
    if not scope.has_several:
        return list(sites_by_notice)
    notices = [f"{join_names(sites)}: {notice}" for notice, sites in sites_by_notice.items()]
    if (more := len(notices) - _MAX_NOTICES) > 0:
        notices[_MAX_NOTICES:] = [f"{format_count(more, 'more notice')}: see the layer of sites in a GeoPackage."]
    return notices


def _describe_cover(totals: Totals) -> str:
    seen, unseen = map(totals.unit.format, (totals.seen, totals.not_seen))
    if not totals.not_seen.px:
        return f"All of the area, {seen}, was seen from the start of the period to its end."
    share = format_percent(measure_hidden_share(totals.seen, totals.not_seen))
    return (
        f"{unseen} ({share} of the area) was hidden by cloud or lack of data at the start of the period, at its end, "
        f"or throughout. It is in no total, and it may have changed. The other {seen} was seen."
    )


def _describe_longest_gap(scope: Scope) -> str:
    gaps = [
        ((late.when - early.when).days, early, late, own.site.name)
        for own in scope.sites
        for early, late in pairwise(own.acquisitions)
        if early.when and late.when
    ]
    days, early, late, site = max(gaps, key=lambda gap: gap[0])
    gap = format_count(days, "day") + (f" at {site}" if scope.has_several else "")
    return (
        f"A change is dated by the first image that shows it. The longest gap in the images is {gap}, "
        f"from {format_day(early)} to {format_day(late)}, and cloud can make the wait longer."
    )


def _describe_resolution(project: Project, scope: Scope, unit: Unit) -> str:
    sizes_m = {own.site.name: measure_pixel_m(own.site) for own in scope.sites}
    known = sorted(filter(None, sizes_m.values()))
    sentences = []
    if known:
        side = " to ".join(dict.fromkeys(format_length(size, digits=3) for size in (known[0], known[-1])))
        sentences.append(f"A pixel is {side} across, and a change not much larger than that can be missed.")
    if unknown := [site for site, size in sizes_m.items() if size is None]:
        where = f" at {join_names(unknown)}" if known else ""
        sentences.append(f"The size of a pixel on the ground is not known{where}, so areas are in pixels.")
    if project.least_patch.px > 1:
        sentences.append(f"Patches under {format_in(unit, project.least_patch)} are left out of the map.")
    return " ".join(sentences)


def describe_method(project: Project, scope: Scope, *, mapped: bool, estimated: bool, counted: bool) -> list[str]:
    method = ", ".join(dict.fromkeys(own.site.settings.method for own in scope.sites))
    images = "Each site's images" if scope.has_several else "The images"
    sentences = [
        f"{images} were laid on one grid and searched for unusual change (detector: {method}). "
        "A finding is a change that was then labelled as one of the groups above."
    ]
    if project.model:
        sentences.append(
            f"The image model {project.model.title} helped to find the changes, to order them and to map them."
        )
    if mapped:
        sentences.append(
            "Each group's map was learned from those labels and from taught spots, and covers all the seen ground. "
            "Ground counts under each year in which a change of the group began on it, and once in the total. The "
            "totals come from the map, not from adding up the findings."
        )
    if mapped and any(record.fields.origin == "imported" for record in scope.findings):
        sentences.append(
            "A group that holds only the analyst's own features is not learned: its map is those features."
        )
    if counted:
        sentences.append(
            "A count is of objects: the findings, and the parts into which the rest of the map divides. Those parts "
            "are only proposed, and may merge neighbours or split one thing. A count has no interval."
        )
    if mapped and scope.project_sites > 1:
        sentences.append(
            "What is taught at one site also maps the other sites whose bands can be compared with its own."
        )
    if estimated:
        sentences.append(
            "An estimate corrects the map's area by a stratified random sample of spots (Olofsson and others, 2014). "
            "Its intervals allow for the chance of sampling and for undecided spots, but not for mistakes in "
            "checking." + " One sample spans the sites, so no single site has an interval." * scope.has_several
        )
    if sittings := project.sittings():
        analysts = ", ".join(dict.fromkeys(sitting.analyst for sitting in sittings))
        looks = format_count(sum(sitting.looks for sitting in sittings), "look")
        sentences.append(f"Reviewed by {analysts}: {looks} in {format_count(len(sittings), 'sitting')}.")
    return sentences


def describe_inputs(project: Project, scope: Scope, lessons: Mapping[str, int]) -> list[str]:
    """Enough to tell whether two reports rest on the same things, and to make this one again.

    `lessons` counts each kind that taught the map, and is empty if there is none.
    """
    made = f"Made by Terrablink {metadata.version('terrablink')} from the project {project.path.name}"
    if not scope.has_several:
        made += f", and compared on a grid of {summary.describe_grid(scope.sites[0].site.survey.grid)}"
    if not lessons:
        return [f"{made}."]
    checked = sum(spot.answered for name in scope.names for spot in project.sampled(name))
    work = ", ".join(format_count(count, kind) for kind, count in {**lessons, "checked spot": checked}.items())
    if len(scope.sites) < scope.project_sites:
        work += ", and on what was taught at the other sites"
    images = format_count(sum(len(site.survey.acquisitions) for site in project.sites()), "image")
    return [
        f"{made}.",
        f"The figures rest on all {images} of the project, and on {work}. The map's digest is "
        f"{project.maps(refresh=False).digest}; this version gives the same map wherever the digest is the same.",
    ]


def tabulate_sources(scope: Scope) -> list[list[str]]:
    """A table with its headings: a row for each image or, of many, for each year. Of several sites, one for each."""
    table = _tabulate_sites(scope) if scope.has_several else _tabulate_images(scope.sites[0])
    if any(acquisition.sensor or acquisition.simulated for acquisition in scope.acquisitions):
        return table
    return [[first, *rest] for first, _sensor, *rest in table]


def _tabulate_sites(scope: Scope) -> list[list[str]]:
    rows = []
    for own in sorted(scope.sites, key=lambda own: own.site.name.casefold()):
        site, images = own.site, own.acquisitions
        named = " and ".join(map(_name_files, images)) if len(images) == 2 else format_count(len(images), "image")
        grid = summary.describe_grid(site.survey.grid)
        rows.append([site.name, _name_sensors(images), site.checksum(images), f"{named}; {grid}"])
    return [["Site", "Sensor", "Checksum", "Images and grid"], *rows]


def _tabulate_images(own: SiteScope) -> list[list[str]]:
    if len(own.acquisitions) <= _MAX_SINGLE_SOURCES or not own.dated:
        rows = [
            [
                format_day(one) if one.when else "unknown",
                _name_sensors([one]),
                own.site.checksum([one]),
                _name_files(one),
            ]
            for one in own.acquisitions
        ]
        return [["Date", "Sensor", "Checksum", "Image"], *rows]
    years: dict[str, list[Acquisition]] = defaultdict(list)
    for acquisition in own.acquisitions:
        years[f"{acquisition.when:%Y}"].append(acquisition)
    rows = [
        [f"{year} ({len(its)})", _name_sensors(its), own.site.checksum(its), _name_days(its)]
        for year, its in years.items()
    ]
    return [["Year (images)", "Sensor", "Checksum", "Dates"], *rows]


def _name_sensors(acquisitions: Sequence[Acquisition]) -> str:
    return ", ".join(
        dict.fromkeys((one.sensor or "not stated") + " (simulated)" * one.simulated for one in acquisitions)
    )


def _name_files(acquisition: Acquisition) -> str:
    return acquisition.name + (f" and {len(acquisition.granules) - 1} more" if len(acquisition.granules) > 1 else "")


def _name_days(acquisitions: list[Acquisition]) -> str:
    return ", ".join(
        f"{acquisition.when.day}\N{NO-BREAK SPACE}{acquisition.when:%b}"
        for acquisition in acquisitions
        if acquisition.when
    )
