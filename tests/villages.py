"""A simulated village: roofs planted on some of the lots of a grid."""

import numpy as np
import shapely

import scenes
import terrablink

LOTS = [(row, col, row + 10, col + 14) for row in range(20, 230, 30) for col in range(20, 230, 36)]
BUILT = LOTS[::3]
TILES = (2600, 2900, 4200, 3100)


def build(image, lots=BUILT, spectrum=TILES):
    image = image.copy()
    for top, left, bottom, right in lots:
        image[:, top:bottom, left:right] = np.reshape(spectrum, (-1, 1, 1))
    return image


def save(folder):
    return scenes.save(folder, scenes.ground(), scenes.later(build(scenes.ground())))


def middle(lot):
    return scenes.xy((lot[0] + 5, lot[1] + 7))


def teach_roofs(project):
    for lot in BUILT[:3]:
        project.teach(*middle(lot), "roof")
    for lot in LOTS[1:8:3]:
        project.teach(*middle(lot), None)


def detect(folder):
    """The path of a project that has been taught its 14 roofs."""
    with terrablink.detect(save(folder), folder / "village.blink", analyst="ana") as project:
        teach_roofs(project)
    return project.path


def object_on(project, lot, group=None):
    (found,) = [one for one in project.objects(group) if one.outline.contains(shapely.Point(middle(lot)))]
    return found
