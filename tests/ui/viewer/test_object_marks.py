"""Objects on the screen, against the footprints that were given."""

import numpy as np
import shapely
from PySide6.QtGui import QColor

import scenes
import villages
from terrablink.ui.canvas import object_marks

COLOUR = "#ff00ff"


def coloured(analyst):
    """The screen positions that have the group's colour, which the imagery lacks."""
    return np.argwhere(abs(analyst.screen() - QColor(COLOUR).getRgb()[:3]).max(axis=2) < 70)[:, ::-1] + 0.5


def on_screen(analyst, lots):
    boxes = shapely.multipolygons([shapely.box(left, top, right, bottom) for top, left, bottom, right in lots])
    return shapely.transform(boxes, lambda points: analyst.screen_of(points[:, 1] - 0.5, points[:, 0] - 0.5))


def assert_outlined(analyst, lots):
    drawn, edges = shapely.points(coloured(analyst)), on_screen(analyst, lots).boundary
    assert shapely.distance(drawn, edges).max() < 4
    assert shapely.distance(shapely.get_parts(edges), shapely.multipoints(drawn)).max() < 2


def test_footprints_follow_edits_and_undo_and_a_crowd_of_them_is_dotted_and_clicked(reviewing, tmp_path, monkeypatch):
    session, project, lots = reviewing.session, reviewing.session.project, villages.LOTS[:40]
    ids = project.import_features(scenes.write_zones(tmp_path / "own.gpkg", lots, {}))
    project.label(ids, "lot", "important")
    project.edit_group("lot", colour=COLOUR)
    session.set_filter(labelled=True)
    reviewing.press("Esc", "Home")
    reviewing.settle()
    assert_outlined(reviewing, lots)
    moved = (300, 200, 320, 210)
    session.act(lambda _: project.reshape(ids[0], scenes.polygon(*moved)))
    session.act(lambda _: project.remove(ids[1]))
    assert_outlined(reviewing, [moved, *lots[2:]])
    session.act(lambda _: (project.undo(), project.undo()))
    assert_outlined(reviewing, lots)

    monkeypatch.setattr(object_marks, "_MAX_OUTLINED", 10)
    read, read_outlines = [], project.outlines
    monkeypatch.setattr(project, "outlines", lambda wanted: read.extend(wanted) or read_outlines(wanted))
    session.refresh_list()
    dots = shapely.points(coloured(reviewing))
    assert shapely.distance(shapely.get_parts(on_screen(reviewing, lots)), shapely.multipoints(dots)).max() < 2
    assert (shapely.distance(dots, on_screen(reviewing, lots)).max() < 4, read) == (True, [])
    reviewing.click(shapely.get_coordinates(on_screen(reviewing, lots[17:18]).centroid)[0])
    assert session.selected == ids[17]
