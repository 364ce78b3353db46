"""What the start page says of the recent projects, and the thumbnail that is kept of each."""

from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QImage

from terrablink.errors import Error
from terrablink.project import Project, home
from terrablink.samples import SAMPLES, SampleScene
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.widgets.painting import to_polygon
from terrablink.units import format_count

_THUMBNAIL_SIZE = QSize(432, 270)


class RecentProject(NamedTuple):
    path: Path
    is_gone: bool
    lines: tuple[str, ...]
    """What it holds and when it was last open, as far as is known."""


def locate_project(sample: SampleScene) -> Path:
    return home.unnamed_project(f"{sample.name} sample", f"{sample.name} {sample.folder}")


def list_recent_projects() -> list[RecentProject]:
    """The latest first. The samples are left out, since they have cards of their own."""
    visits = home.preferences().visits
    samples = set(map(locate_project, SAMPLES))
    found = []
    for path in home.recent(with_gone=True):
        if path in samples:
            continue
        if not path.is_dir():
            found.append(RecentProject(path, True, ("Moved or deleted",)))
        elif visit := visits.get(str(path)):
            found.append(RecentProject(path, False, (visit.contents, describe_day(visit.day, home.today()))))
        else:
            found.append(RecentProject(path, False, ()))
    return found


def describe_day(day: date, today: date) -> str:
    return {0: "Today", 1: "Yesterday"}.get((today - day).days, day.isoformat())


def describe_contents(project: Project) -> str:
    sites = project.sites()
    extent = format_count(len(sites), "site") if sites[1:] else format_count(len(sites[0].survey.acquisitions), "date")
    labels = len(project.labels())
    return f"{extent}, {format_count(labels, 'label') if labels else 'no labels'}"


def note_visit(viewport: Viewport) -> None:
    """Keep a line on the open project, and a thumbnail if it is on view. Neither is worth a message if it fails."""
    if not (project := viewport.session.project):
        return
    with suppress(Error, OSError):
        home.note_visit(project.path, describe_contents(project))
        if viewport.display.project is project and viewport.scene_loader.drawable and viewport.layers:
            file = home.thumbnail_file(project.path)
            file.parent.mkdir(exist_ok=True)
            if not (thumbnail := _make_thumbnail(viewport)).isNull():
                thumbnail.save(str(file))


def _make_thumbnail(viewport: Viewport) -> QImage:
    """The imagery on view, without the empty background round a level scene."""
    assert viewport.scene
    image = viewport.render_loop.image(len(viewport.layers) - 1)
    if not viewport.camera.tilt:
        terrain = viewport.scene.terrain
        corners = terrain.to_world(*(np.ravel(axis) for axis in terrain.grid.lattice(2)))
        on_screen = to_polygon(viewport.camera.project(corners)[0] * viewport.density).boundingRect().toRect()
        image = image.copy(on_screen & image.rect())
    filling = Qt.AspectRatioMode.KeepAspectRatioByExpanding
    return image.scaled(_THUMBNAIL_SIZE, filling, Qt.TransformationMode.SmoothTransformation)
