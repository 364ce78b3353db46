"""KMZ, for Google Earth."""

import zipfile
from collections import defaultdict
from pathlib import Path

import shapely

from terrablink.export.listing import entries, lon_lat_outlines
from terrablink.export.templates import template
from terrablink.project import Project
from terrablink.units import area_text


def write(project: Project, path: Path, only: frozenset[str] | None) -> None:
    """A folder for each group, and one for the queue. Only the findings start visible."""
    listed, balloon = entries(project, only), template("balloon.html.jinja")
    folders: dict[tuple[str, str], list[dict[str, object]]] = defaultdict(list)
    for entry, shape in zip(listed, lon_lat_outlines(project, listed, "KMZ"), strict=True):
        cue = entry.fields
        polygons = [[_coordinates(ring) for ring in shapely.get_rings(part)] for part in shapely.get_parts(shape)]
        described = balloon.render(cue=cue, area=area_text(cue.area_m2, cue.area_px))
        folders[cue.status, cue.group].append({"entry": entry, "polygons": polygons, "balloon": described})
    colours = {entry.colour[1:]: _kml_colour(entry.colour) for entry in listed}
    document = template("cues.kml.jinja").stream(name=project.path.stem, folders=folders, colours=colours)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open("doc.kml", "w") as file:
            document.dump(file, "utf-8")
        for entry in listed:
            if entry.fields.status == "finding":
                archive.writestr(f"chips/{entry.fields.rank}.jpg", entry.chips)


def _coordinates(ring: shapely.LinearRing) -> str:
    return " ".join(f"{lon},{lat}" for lon, lat in shapely.get_coordinates(ring).tolist())


def _kml_colour(colour: str) -> str:
    red, green, blue = colour[1:3], colour[3:5], colour[5:]
    return f"ff{blue}{green}{red}"
