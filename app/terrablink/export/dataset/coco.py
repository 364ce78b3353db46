"""The tiles' annotations in the COCO format. Its readers pass over the further keys that say where each came from."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import shapely
from shapely import affinity

from terrablink.export.dataset.annotations import Annotation
from terrablink.export.dataset.split import Half, TilePlace
from terrablink.export.dataset.tiles import Tile
from terrablink.imagery.acquisitions import Survey, format_date
from terrablink.imagery.grid import Box

BEFORE, AFTER, LABEL = "A", "B", "label"
DESCRIPTION = "A change detection training set from Terrablink"

Json = dict[str, Any]

_DECIMALS = 2


class TileRecord(NamedTuple):
    """What is kept of a tile once its files are written. Its entries have no ids yet."""

    image: Json
    annotations: list[Json]
    place: TilePlace


def describe_tile(tile: Tile, name: str, site: str, survey: Survey, place: TilePlace) -> TileRecord:
    before, after = survey.acquisitions[tile.before], survey.acquisitions[tile.after]
    height, width = tile.box.shape
    image = {
        "file_name": f"{AFTER}/{name}",
        "before_file_name": f"{BEFORE}/{name}",
        "label_file_name": f"{LABEL}/{name}",
        "width": width,
        "height": height,
        "site": site,
        "before": format_date(before.when) or None,
        "after": format_date(after.when) or None,
        "simulated": before.simulated or after.simulated,
        "unconfirmed_px": tile.unconfirmed_px,
        "hard_negatives": [_describe_outline(one, tile.box) for one in tile.hard_negatives],
    }
    annotations = [_describe_outline(one, tile.box) | {"iscrowd": 0} | one.provenance for one in tile.objects]
    return TileRecord(image, annotations, place)


def _describe_outline(annotation: Annotation, box: Box) -> Json:
    shape = affinity.translate(annotation.shape_px, -box.left, -box.top)
    left, top, right, bottom = shape.bounds
    rings = (shapely.get_coordinates(part.exterior)[:-1].round(_DECIMALS) for part in cut_out_holes(shape))
    return {
        "group": annotation.group,
        "object_id": annotation.cue_id or None,
        "segmentation": [ring.ravel().tolist() for ring in rings],
        "bbox": [round(value, _DECIMALS) for value in (left, top, right - left, bottom - top)],
        "area": round(shape.area, _DECIMALS),
    }


def cut_out_holes(shape: shapely.Geometry) -> Iterator[shapely.Polygon]:
    """Polygons without holes that add up to a shape, since COCO's have none."""
    for part in shapely.get_parts(shapely.get_parts(shape)):
        if part.area and not part.interiors:
            yield part
        elif part.area:
            left, top, right, bottom = part.bounds
            middles = sorted(shapely.Polygon(hole).point_on_surface().x for hole in part.interiors)
            middle = middles[len(middles) // 2]
            yield from cut_out_holes(part & shapely.box(left, top, middle, bottom))
            yield from cut_out_holes(part & shapely.box(middle, top, right, bottom))


def build_document(records: Sequence[TileRecord], halves: Sequence[Half], values: Mapping[str, int]) -> Json:
    """A category's id is its group's value in the masks."""
    images, annotations = [], list[Json]()
    for image_id, (record, half) in enumerate(zip(records, halves, strict=True), 1):
        images.append({"id": image_id, **record.image, "split": half})
        for one in record.annotations:
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": values[one["group"]]}
            annotations.append(ids | one)
    return {
        "info": {"description": DESCRIPTION},
        "licenses": [],
        "categories": [{"id": value, "name": name, "supercategory": "change"} for name, value in values.items()],
        "images": images,
        "annotations": annotations,
    }


def select_half(document: Json, half: Half) -> Json:
    images = [image for image in document["images"] if image["split"] == half]
    ids = {image["id"] for image in images}
    return document | {"images": images, "annotations": [a for a in document["annotations"] if a["image_id"] in ids]}
