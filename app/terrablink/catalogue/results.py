"""What a search found, for one area or for each of several sites."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from terrablink.catalogue import areas
from terrablink.catalogue.items import Scene, size_text
from terrablink.catalogue.query import Search
from terrablink.imagery.positions import format_position
from terrablink.units import format_count

SITE_COLUMNS = ("Site", "Position", "Size", "Scenes", "To fetch", "Dates")


@dataclass(frozen=True)
class Results:
    """The scenes that a search found, and the counts of those that it left out."""

    search: Search
    scenes: tuple[Scene, ...]
    """Oldest first. One that serves several sites is here once, with their sizes and covers added."""
    too_cloudy: int = 0
    unusable: int = 0
    """The count of items with no date, or with no GeoTIFF or JPEG 2000 on a server."""
    unticked: tuple[str, ...] = ()
    """The ids that `only` left out. An update does not fetch them either."""
    failure: str = ""
    """Why one of several sites could not be searched."""
    sites: Mapping[str, "Results"] = field(default_factory=dict)
    """Each site's own results, by name. Empty if the search makes one site."""

    @classmethod
    def of_sites(cls, search: Search, sites: Mapping[str, "Results"]) -> "Results":
        """The results of a whole search, from those of its sites."""
        sizes = {name: areas.measure_area_m2(results.search.area) for name, results in sites.items()}
        whole = sum(sizes.values())
        scenes: dict[str, Scene] = {}
        for name, results in sites.items():
            for scene in results.scenes:
                so_far = scenes.get(scene.id) or replace(scene, cover=0, size_bytes=0)
                cover = so_far.cover + scene.cover * sizes[name] / whole
                scenes[scene.id] = replace(so_far, cover=cover, size_bytes=so_far.size_bytes + scene.size_bytes)
        return cls(search, sort_scenes(scenes.values()), sites=sites)

    @property
    def size_bytes(self) -> int:
        return sum(scene.size_bytes for scene in self.scenes)

    @property
    def requester_pays(self) -> bool:
        return any(scene.requester_pays for scene in self.scenes)

    def only(self, ids: Iterable[str]) -> "Results":
        """Keep the scenes with these ids."""
        wanted = frozenset(ids)
        others = [scene.id for scene in self.scenes if scene.id not in wanted]
        kept = tuple(scene for scene in self.scenes if scene.id in wanted)
        sites = {name: results.only(wanted) for name, results in self.sites.items()}
        return replace(self, scenes=kept, unticked=(*self.unticked, *others), sites=sites)

    def only_sites(self, names: Iterable[str]) -> "Results":
        """Keep the sites with these names."""
        wanted = set(names)
        kept = Results.of_sites(self.search, {name: one for name, one in self.sites.items() if name in wanted})
        return replace(kept, unticked=self.unticked)

    @property
    def why_empty(self) -> str:
        """Why it has no scene, and what to do. Empty if it has any."""
        search = self.search
        if self.scenes or self.failure:
            return self.failure
        if self.unticked:
            return "No scene is chosen. Tick at least two dates."
        if self.sites:
            site_results = self.sites.values()
            return max(site_results, key=lambda one: (bool(one.failure), one.too_cloudy, one.unusable)).why_empty
        if self.too_cloudy:
            return (
                f"No scene has {search.max_cloud:g}% cloud or less, and {self.too_cloudy:,} have more. "
                "Raise the limit, or give more dates."
            )
        if self.unusable:
            return (
                f"No scene of {search.collection} has a dated GeoTIFF or JPEG 2000 on a server. Try another collection."
            )
        return f"{search.collection} has no scene of that area on those dates. Check the area, or give more dates."

    def __str__(self) -> str:
        where = f" for {format_count(len(self.sites), 'site')}" if self.sites else ""
        text = f"{format_count(len(self.scenes), 'scene')}{where}, about {size_text(self.size_bytes)} to fetch."
        if empty := sum(not results.scenes for results in self.sites.values()):
            text += f" There is no scene for {format_count(empty, 'site')}."
        if self.too_cloudy:
            text += f" {self.too_cloudy:,} more had over {self.search.max_cloud:g}% cloud."
        if self.unusable:
            text += f" {self.unusable:,} more had no date or no image that can be read."
        return text


def sort_scenes(scenes: Iterable[Scene]) -> tuple[Scene, ...]:
    return tuple(sorted(scenes, key=lambda scene: (scene.when, scene.id)))


def describe_site(name: str, results: Results) -> tuple[str, ...]:
    """The cells under `SITE_COLUMNS`."""
    width_m, height_m = areas.sides_m(results.search.area)
    centre = results.search.area.point_on_surface()
    place = name, format_position(centre.x, centre.y), f"{width_m / 1000:,.1f} x {height_m / 1000:,.1f} km"
    if not (scenes := results.scenes):
        return *place, "0", "", results.why_empty
    first, last = (f"{scene.when:%Y-%m-%d}" for scene in (scenes[0], scenes[-1]))
    dates = f"{first} only, so nothing to compare yet" if first == last else f"{first} to {last}"
    return *place, f"{len(scenes):,}", size_text(results.size_bytes) + " billed" * results.requester_pays, dates
