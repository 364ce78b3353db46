def test_a_selected_cue_is_flown_to_and_compared(viewport, session, qtbot):
    assert viewport.navigator.fitted
    session.step(1)
    qtbot.waitUntil(lambda: viewport.sharp, timeout=60_000)
    outline = session.outlines.of(session.project, session.selected)
    camera, terrain = viewport.camera, viewport.scene.terrain
    assert camera.sees(camera.project(terrain.to_world(*outline.corners.T))[0]).all()
    assert camera.zoom(terrain) > 2
    assert (viewport.display.shown.mode, viewport.navigator.fitted) == ("flicker", False)


def test_side_by_side_renders_each_date_in_half_of_the_view(viewport, qtbot):
    viewport.display.compare("side")
    qtbot.waitUntil(lambda: viewport.sharp, timeout=60_000)
    earlier, later = (viewport.render_loop.image(pane) for pane in (0, 1))
    assert earlier.size().toTuple() == later.size().toTuple() == (200, 300)
    assert earlier != later


def test_ground_that_was_looked_at_closely_is_added_to_the_coverage(viewport, session, qtbot):
    coverage, date = viewport.display.coverage, session.project.site().survey.acquisitions[1].id
    assert not coverage.cells(date)
    viewport.navigator.go_to(100, 100, span_px=60, seconds=0)
    qtbot.waitUntil(lambda: bool(coverage.cells(date)), timeout=60_000)
