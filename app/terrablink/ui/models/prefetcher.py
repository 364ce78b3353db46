"""Which views come next, and loading those that lie at other sites before the analyst goes there."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from terrablink.project import Cue
from terrablink.ui.models.display import Display
from terrablink.ui.models.display_settings import CompareMode
from terrablink.ui.models.navigator import Navigator
from terrablink.ui.models.scene_loader import SITES_AHEAD, SceneLoader
from terrablink.ui.models.session import Session
from terrablink.ui.models.view_source import ViewSource
from terrablink.view.camera import Camera
from terrablink.view.scene import TileScene
from terrablink.view.textures import LayerStyle

CUES_AHEAD = 6

View = tuple[Camera, LayerStyle]


class Spot(NamedTuple):
    """A place at any site that is about to be shown, on two of that site's dates."""

    site: str
    col: float
    row: float
    span_px: float
    dates: tuple[int, int]
    mode: CompareMode


class Prefetcher:
    """Works out the cameras and layers of the next cues. The render loop tells it when there is time for them."""

    def __init__(self, session: Session, display: Display, scene_loader: SceneLoader, navigator: Navigator) -> None:
        self._session = session
        self._display = display
        self._scene_loader = scene_loader
        self._navigator = navigator
        self.spots: Sequence[Spot] = ()
        """While there are any, they are fetched ahead in place of the next cues."""

    def list_views_here(self, scene: TileScene, count: int) -> list[View]:
        """The views of those among the next `count` cues that lie at the site on view."""
        source = self._display.source
        if not (source and source.site):
            return []
        here = (place for place in self._list_upcoming(count) if place.site == source.site.name)
        return [view for place in here for view in self._list_views(source, scene, place)]

    def load_other_sites(self, density: float) -> None:
        """Take the next step towards having them ready. They load one after another, the next cue's first."""
        wanted = self._gather_other_sites()
        self._scene_loader.keep_ready(list(wanted))
        spares = self._scene_loader.spares
        for source, scene in spares.items():
            scene.density = density
            scene.take_in()
            if source not in wanted:
                scene.rest()
        for source, places in wanted.items():
            if source in spares:
                scene = spares[source]
                scene.request(view for place in places for view in self._list_views(source, scene, place))
                if not scene.idle:
                    break

    def pause(self) -> None:
        """The view itself needs the cores."""
        for scene in self._scene_loader.spares.values():
            scene.pause()

    @property
    def done(self) -> bool:
        """Whether every view that is wanted at other sites has been loaded."""
        spares = self._scene_loader.spares
        wanted = self._gather_other_sites()
        return wanted.keys() <= spares.keys() and all(
            spares[source].is_sharp(*view)
            for source, places in wanted.items()
            for place in places
            for view in self._list_views(source, spares[source], place)
        )

    def _gather_other_sites(self) -> dict[ViewSource, list[Cue | Spot]]:
        project, here = self._display.project, self._display.site
        if not (project and here):
            return {}
        upcoming: dict[str, list[Cue | Spot]] = defaultdict(list)
        for place in self._list_upcoming(CUES_AHEAD):
            if place.site != here.name:
                upcoming[place.site].append(place)
        find_source = self._display.sites.find_source
        return {find_source(project.site(site)): upcoming[site] for site in list(upcoming)[:SITES_AHEAD]}

    def _list_upcoming(self, count: int) -> Sequence[Cue | Spot]:
        display = self._display
        if display.offscreen or display.project is None or display.project is not self._session.project:
            return []
        if self.spots or display.teaching:
            return self.spots[:count]
        return [cue for cue in map(display.project.cue, self._session.upcoming(count)) if cue.origin != "example"]

    def _list_views(self, source: ViewSource, scene: TileScene, place: Cue | Spot) -> list[View]:
        """The camera that would show a cue or a spot, with the layers of both of its dates."""
        display = self._display
        if isinstance(place, Spot):
            camera = self._navigator.camera_at(scene.terrain, place.col, place.row, place.span_px)
            return [(camera, layer) for layer in display.pair_layers(source, *place.dates, place.mode)]
        if not (display.project and (dates := source.dates_of(place))):
            return []
        camera = self._navigator.camera_for(scene.terrain, self._session.outlines.of(display.project, place.id))
        return [(camera, layer) for layer in display.pair_layers(source, *dates, display.shown.cue_mode)]
