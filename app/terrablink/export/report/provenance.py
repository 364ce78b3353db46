"""What a report rests on: the method, its limits and the sources. Each limit is stated here, and only here."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib import metadata
from itertools import pairwise

from terrablink.export.report.area_figures import AreaFigure, measure_hidden_share
from terrablink.export.report.scope import Scope, SiteScope, format_day, format_in
from terrablink.export.report.sections import Reading
from terrablink.export.report.site_map import measure_pixel_m
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.imagery.survey import has_borrowed_crs
from terrablink.project import Project, Totals, summary
from terrablink.units import Unit, format_count, format_length, format_percent

_MAX_SINGLE_SOURCES = 12


def list_exclusions(scope: Scope, reading: Reading) -> list[str]:
    """The ground that the headline figures leave out. These stand beside them, since they change what they mean."""
    unread = reading.totals.missing if reading.totals else [own.site.name for own in scope.sites if not own.has_imagery]
    if len(unread) == len(scope.sites):
        sentences = ["The source imagery was not available for this report, so it gives no area totals."]
    elif unread and reading.totals:
        sentences = [f"The areas leave out {join_names(unread)}, where the source imagery was not available."]
    else:
        sentences = []
    unmapped = [own.site.name for own in scope.sites if own.site.name in reading.untaught - set(unread)]
    if unmapped and scope.has_several:
        sentences.append(f"The areas leave out {join_names(unmapped)}, for which no map was made.")
    if idle := [site.name for site in scope.out_of_period]:
        sentences.append(f"The figures leave out {join_names(idle)}, of which there is no image in this period.")
    if scope.unsearched:
        sentences.append(f"This report does not cover {join_names(list(scope.unsearched))}.")
    return sentences


def describe_limits(
    project: Project, scope: Scope, reading: Reading, figures: Sequence[AreaFigure], unit: Unit
) -> list[str]:
    sentences = [*_describe_standing(project, scope, reading.totals, figures), *_describe_cover(reading.totals)]
    if scope.years and reading.by_year and (unseen := _list_unseen_years(reading.by_year)):
        sentences.append(f"The images of {join_names(unseen)} show none of the ground clearly enough to map it.")
    if reading.lacks_teachers:
        sentences.append("The maps were made without the examples from sites whose imagery was not available.")
    if all(len(own.acquisitions) == 2 for own in scope.sites):
        where = " at each site" if scope.has_several else ""
        sentences.append(f"Two images are compared{where}. Whatever came and went between them was not seen.")
    elif scope.dated:
        sentences.append(_describe_longest_gap(scope))
    if not scope.dated:
        some = "Not every image has a date" if any(one.when for one in scope.acquisitions) else "The images are undated"
        sentences.append(f"{some}, so the changes are not put in years.")
    elif len({(own.acquisitions[0].when, own.acquisitions[-1].when) for own in scope.sites}) > 1:
        sentences.append("The sites were seen on different dates, so each adds the changes of its own period.")
    return [
        *sentences,
        *_describe_cloud(project, scope.sites),
        *_describe_poor_images(scope),
        *_describe_site_limits(project, scope),
        _describe_resolution(project, scope, unit),
    ]


def _describe_standing(
    project: Project, scope: Scope, totals: Totals | None, figures: Sequence[AreaFigure]
) -> list[str]:
    """How far the areas and the list of findings can be relied on."""
    if scope.is_screening:
        return ["An automatic screening does not establish causes: weather, season and light also change an image."]
    sentences = []
    if unassessed := [figure.group for figure in figures if not figure.remarks]:
        which = f" of {join_names(unassessed)}" if len(unassessed) < len(figures) else ""
        sentences.append(
            f"The areas{which} are as mapped, without an accuracy assessment. The true areas may be larger or smaller."
        )
    found = {record.fields.group for record in scope.findings}
    if unmapped := [
        total.group for total in (totals.rows if totals else ()) if not total.area_px and total.group in found
    ]:
        sentences.append(f"The findings of {join_names(unmapped)} lie outside the map, which gives them no area.")
    progress = project.progress()
    if scope.findings and any(progress[own.site.name].waiting for own in scope.sites):
        sentences.append("The findings are a selection of the changes in the imagery, not a complete inventory.")
    return sentences


def _describe_cloud(project: Project, sites: Sequence[SiteScope]) -> list[str]:
    def count_suspect(own: SiteScope) -> int:
        return len(own.site.suspected_clouds().keys() & {acquisition.id for acquisition in own.acquisitions})

    if not (suspect := sum(map(count_suspect, sites))):
        return []
    treated = "was compared all the same" if project.cloud_brought_back else "was left out there"
    return [f"Cloud or shadow was suspected in {format_count(suspect, 'image')}. The ground under it {treated}."]


def _describe_poor_images(scope: Scope) -> list[str]:
    unscored, unaligned = [], []
    for own in scope.sites:
        scored, place = own.site.score_maps(), f" at {own.site.name}" if scope.has_several else ""
        for acquisition in own.firsts.values():
            if acquisition.id not in scored:
                unscored.append(format_day(acquisition) + place)
            elif acquisition.shift.status == "unmeasurable":
                unaligned.append(format_day(acquisition) + place)
    faults = {"Images with too little clear ground to compare": unscored, "Images aligned only as supplied": unaligned}
    return [f"{fault}: {join_names(images)}." for fault, images in faults.items() if images]


def _describe_site_limits(project: Project, scope: Scope) -> list[str]:
    """Each is said once, with the sites that it is of."""
    sites, unfinished = [own.site for own in scope.sites], project.unfinished_sites()
    limits = {
        "The search{} found more differences than it keeps, and left out the weakest.": [
            site.name for site in sites if site.has_met_cue_limit()
        ],
        "Not every image{} named its coordinate system, so that of another date was assumed.": [
            site.name for site in sites if has_borrowed_crs(site.survey)
        ],
        "The most recent search{} did not complete, so the results are those of the one before.": [
            site.name for site in sites if site.name in unfinished
        ],
    }
    return [
        limit.format(f" at {join_names(names)}" if scope.has_several else "")
        for limit, names in limits.items()
        if names
    ]


def _list_unseen_years(by_year: Totals) -> list[str]:
    return [year for year in by_year.parts if all(row.unknown for row in by_year.rows if row.part == year)]


def _describe_cover(totals: Totals | None) -> list[str]:
    if not (totals and totals.not_seen.px):
        return []
    share = format_percent(measure_hidden_share(totals.seen, totals.not_seen))
    return [
        f"{totals.not_seen} ({share} of the area) was hidden by cloud or lack of data at the start "
        "of the period, at its end, or throughout. It is in no total, and it may have changed."
    ]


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


def describe_method(project: Project, scope: Scope, figures: Sequence[AreaFigure]) -> list[str]:
    """Its paragraphs."""
    paragraphs = [_describe_search(project, scope)]
    if figures:
        paragraphs.append(_describe_mapping(scope, is_counted=any(figure.count for figure in figures)))
    if any(figure.remarks for figure in figures):
        paragraphs.append(
            "An estimate corrects the map's area by a stratified random sample of points (Olofsson and others, 2014). "
            "Its intervals allow for the chance of sampling and for inconclusive points, but not for mistakes in "
            "checking." + " One sample spans the sites, so no single site has an interval." * scope.has_several
        )
    return paragraphs


def _describe_search(project: Project, scope: Scope) -> str:
    images = "Each site's images" if scope.has_several else "The images"
    sentences = [f"{images} were laid on one grid and compared automatically, to find unusual change."]
    if project.model:
        sentences.append(f"The image model {project.model.title} helped to find the changes, to rank and to map them.")
    if scope.is_screening:
        sentences.append(
            "This report is an automatic screening: a possible change is one that stands well out from the usual "
            "differences between the images."
        )
    elif scope.findings:
        sentences.append("A finding is a change that an analyst then confirmed, with its own outline and area.")
    if analysts := list(dict.fromkeys(sitting.analyst for sitting in project.sittings())):
        sentences.append(f"The review was by {join_names(analysts)}.")
    return " ".join(sentences)


def _describe_mapping(scope: Scope, *, is_counted: bool) -> str:
    sentences = [
        "Each type of change was mapped over all the visible ground, by a classifier that learned from examples."
    ]
    if scope.project_sites > 1:
        sentences.append("The examples of one site also serve the other sites whose imagery is comparable.")
    if any(record.fields.origin == "imported" for record in scope.findings):
        sentences.append("A type that holds only features from existing records is mapped as those features.")
    if scope.findings:
        sentences.append("The areas come from that map, not from adding up the findings.")
    if is_counted:
        sentences.append(
            "Objects are the confirmed changes and the parts into which the rest of the map divides. Those parts may "
            "merge neighbours or split one thing, and a count has no interval."
        )
    return " ".join(sentences)


def describe_inputs(project: Project, scope: Scope, lessons: Mapping[str, int]) -> list[str]:
    """Enough to tell whether two reports rest on the same things, and to make this one again.

    `lessons` counts each kind that taught the map, and is empty if there is none.
    """
    method = join_names(list(dict.fromkeys(own.site.settings.method for own in scope.sites)))
    made = f"Made with Terrablink {metadata.version('terrablink')} and its {method} detector"
    if not scope.has_several:
        made += f", on a grid of {summary.describe_grid(scope.sites[0].site.survey.grid)}"
    if not lessons:
        return [f"{made}."]
    inputs = [format_count(sum(len(site.survey.acquisitions) for site in project.sites()), "image")]
    inputs += [format_count(count, kind) for kind, count in lessons.items() if count]
    if len(scope.sites) < scope.project_sites:
        inputs.append("the examples of other sites")
    digest = project.maps(refresh=False).digest
    return [f"{made}.", f"The map was made from {join_names(inputs)}. Its checksum is {digest}."]


def tabulate_sources(scope: Scope) -> list[list[str]]:
    """A table with its headings: a row for each image or, of many, for each year. Of several sites, one for each.

    A column that would be empty is left out.
    """
    table = _tabulate_sites(scope) if scope.has_several else _tabulate_images(scope.sites[0])
    return [list(row) for row in zip(*(column for column in zip(*table, strict=True) if any(column[1:])), strict=True)]


def _tabulate_sites(scope: Scope) -> list[list[str]]:
    rows = []
    for own in sorted(scope.sites, key=lambda own: own.site.name.casefold()):
        site, images = own.site, own.acquisitions
        named = " and ".join(map(_name_files, images)) if len(images) == 2 else format_count(len(images), "image")
        grid = summary.describe_grid(site.survey.grid)
        rows.append([site.name, _name_sensors(images), f"{named}; {grid}", site.checksum(images)])
    return [["Site", "Sensor", "Images and grid", "Checksum"], *rows]


def _tabulate_images(own: SiteScope) -> list[list[str]]:
    if len(own.acquisitions) <= _MAX_SINGLE_SOURCES or not own.dated:
        rows = [
            [format_day(one) if one.when else "", _name_sensors([one]), _name_files(one), own.site.checksum([one])]
            for one in own.acquisitions
        ]
        return [["Date", "Sensor", "Image", "Checksum"], *rows]
    years: dict[str, list[Acquisition]] = defaultdict(list)
    for acquisition in own.acquisitions:
        years[f"{acquisition.when:%Y}"].append(acquisition)
    rows = [
        [f"{year} ({len(its)})", _name_sensors(its), _name_days(its), own.site.checksum(its)]
        for year, its in years.items()
    ]
    return [["Year (images)", "Sensor", "Dates", "Checksum"], *rows]


def _name_sensors(acquisitions: Sequence[Acquisition]) -> str:
    names = (", ".join(filter(None, [one.sensor, "simulated" * one.simulated])) for one in acquisitions)
    return "; ".join(filter(None, dict.fromkeys(names)))


def _name_files(acquisition: Acquisition) -> str:
    return acquisition.name + (f" and {len(acquisition.granules) - 1} more" if len(acquisition.granules) > 1 else "")


def _name_days(acquisitions: list[Acquisition]) -> str:
    return ", ".join(
        f"{acquisition.when.day}\N{NO-BREAK SPACE}{acquisition.when:%b}"
        for acquisition in acquisitions
        if acquisition.when
    )
