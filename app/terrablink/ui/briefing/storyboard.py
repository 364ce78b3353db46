"""What a film shows from moment to moment: its dates, and the camera's flight."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import msgspec

from terrablink.ui.briefing.offscreen import Shot
from terrablink.ui.models.display_settings import DisplaySettings
from terrablink.view.camera import Camera
from terrablink.view.terrain import Terrain


@dataclass(frozen=True)
class FlightParams:
    min_orbit_s: float = 16.0
    """The dates play as many times over as fill it."""
    min_orbit_tilt: float = 40.0
    min_blinking_s: float = 6.0
    approach_s: float = 4.0
    hop_s: float = 2.0
    """From one finding to the next."""
    before_s: float = 1.0
    after_s: float = 2.0
    pause_s: float = 1.0
    """On the whole scene, before a flight leaves it."""
    max_findings: int = 12


PARAMS = FlightParams()


class Leg(NamedTuple):
    """A stretch of a film that shows one date."""

    date: int
    seconds: float
    camera: Camera | Callable[[float], Camera]
    """One that moves is a function of the share of the leg that has passed."""


class Stop(NamedTuple):
    """A finding to fly to, with the dates before and after its change."""

    camera: Camera
    before: int
    after: int


@dataclass(frozen=True)
class Storyboard:
    """Legs, cut into frames."""

    legs: Sequence[Leg]
    shown: DisplaySettings
    terrain: Terrain
    frame_rate: int

    def _count_frames(self, leg: Leg) -> int:
        return max(1, round(leg.seconds * self.frame_rate))

    @property
    def frame_count(self) -> int:
        return sum(map(self._count_frames, self.legs))

    @property
    def poster(self) -> Shot:
        """The last picture, which has the most to show."""
        return self._make_shot(self.legs[-1], 1)

    def list_shots(self) -> Iterator[Shot]:
        for leg in self.legs:
            frames = self._count_frames(leg)
            if isinstance(leg.camera, Camera):
                yield self._make_shot(leg, 0)._replace(frames=frames)
            else:
                yield from (self._make_shot(leg, frame / frames) for frame in range(frames))

    def _make_shot(self, leg: Leg, share: float) -> Shot:
        camera = leg.camera if isinstance(leg.camera, Camera) else leg.camera(share)
        return Shot(msgspec.structs.replace(self.shown, date=leg.date), camera.lift_above(self.terrain))


def choose_frame_rate(dates_per_s: float, min_frame_rate: int) -> int:
    """The lowest that gives each date a whole number of frames, so that they pass evenly."""
    return round(dates_per_s * math.ceil(min_frame_rate / dates_per_s))


def reframe(camera: Camera, size: tuple[int, int]) -> Camera:
    """For a pane of another shape, which then shows all the ground that this one does."""
    narrowing = (camera.size[0] / camera.size[1]) / (size[0] / size[1])
    return replace(camera, size=size, distance=camera.distance * max(narrowing, 1))


def repeat_pair(dates: Sequence[int], dates_per_s: float) -> list[int]:
    """Two dates would be over at once, so they blink for a while. Any other number are played once."""
    return list(dates) * (math.ceil(PARAMS.min_blinking_s * dates_per_s / 2) if len(dates) == 2 else 1)


def plan_still(camera: Camera, dates: Sequence[int], dates_per_s: float) -> list[Leg]:
    return [Leg(date, 1 / dates_per_s, camera) for date in dates]


def plan_orbit(camera: Camera, dates: Sequence[int], dates_per_s: float) -> list[Leg]:
    """One even turn round the middle of the view. It ends where it began, so that the film can loop."""
    tilted = replace(camera, tilt=max(camera.tilt, PARAMS.min_orbit_tilt))
    played = list(dates) * math.ceil(PARAMS.min_orbit_s * dates_per_s / len(dates))

    def turn(number: int, share: float) -> Camera:
        return replace(tilted, heading=(tilted.heading + 360 * (number + share) / len(played)) % 360)

    return [Leg(date, 1 / dates_per_s, partial(turn, number)) for number, date in enumerate(played)]


def plan_approach(whole_scene: Camera, camera: Camera, dates: Sequence[int], dates_per_s: float) -> list[Leg]:
    """From the whole scene to the view, on the first date, and then through the dates."""
    return [
        Leg(dates[0], PARAMS.pause_s, whole_scene),
        Leg(dates[0], PARAMS.approach_s, partial(whole_scene.fly_towards, camera)),
        *plan_still(camera, dates, dates_per_s),
        Leg(dates[-1], PARAMS.pause_s, camera),
    ]


def plan_tour(whole_scene: Camera, stops: Sequence[Stop]) -> list[Leg]:
    """From the whole scene to each finding, which shows before and after its change."""
    legs = [Leg(stops[0].before, PARAMS.pause_s, whole_scene)]
    camera = whole_scene
    for stop in stops:
        legs += [
            Leg(stop.before, PARAMS.hop_s, partial(camera.fly_towards, stop.camera)),
            Leg(stop.before, PARAMS.before_s, stop.camera),
            Leg(stop.after, PARAMS.after_s, stop.camera),
        ]
        camera = stop.camera
    return legs
