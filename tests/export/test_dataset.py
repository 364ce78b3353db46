import json

import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO

import scenes
import terrablink
import villages
from terrablink.errors import WouldOverwrite
from terrablink.export.dataset import write_dataset
from terrablink.export.dataset.coco import cut_out_holes
from terrablink.export.dataset.split import TilePlace, split_by_place
from terrablink.imagery.grid import Box, Grid
from villages import BUILT, LOTS, object_on

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def read(path):
    with rasterio.open(path) as file:
        return file.read()


def load(folder):
    return json.loads((folder / "annotations.json").read_text())


def part(lot):
    return slice(lot[0], lot[2]), slice(lot[1], lot[3])


def test_tiles_keep_their_bands_values_and_place_and_coco_agrees_with_the_masks(village, tmp_path):
    village.confirm([one.id for one in village.objects()])
    summary = write_dataset(village, folder := tmp_path / "set", size_px=96)
    coco, after = COCO(folder / "annotations.json"), village.site().survey.acquisitions[1]
    assert summary.annotations == len(coco.anns) >= len(BUILT) == len({one["object_id"] for one in coco.anns.values()})
    with rasterio.open(after.granules[0].bands[0].address.file) as source:
        for image in coco.imgs.values():
            with rasterio.open(folder / image["file_name"]) as tile:
                assert (tile.crs, tile.descriptions, tile.dtypes[0]) == (source.crs, scenes.BANDS, "uint16")
                expected = source.read(window=source.window(*tile.bounds), boundless=True)
                assert np.array_equal(tile.read(), expected)
                assert np.array_equal(tile.dataset_mask() > 0, expected.any(axis=0))
            (label,) = read(folder / image["label_file_name"])
            drawn = np.any([coco.annToMask(one) for one in coco.imgToAnns[image["id"]]], axis=0)
            assert (drawn != (label == 1)).sum() <= 0.05 * drawn.sum()
            assert (label[~expected.any(axis=0)] == 255).all()


def test_only_what_was_judged_is_truth_and_each_annotation_says_how(village, tmp_path):
    confirmed, edited, rejected = (object_on(village, lot).id for lot in BUILT[:3])
    village.confirm(confirmed)
    village.reshape(edited, scenes.polygon(*BUILT[1]))
    village.force(scenes.polygon(*LOTS[4]), "=shéd")
    village.label(rejected, "tarps", "ignore")
    summary = write_dataset(village, folder := tmp_path / "set")
    document = load(folder)
    (image,), (label,) = document["images"], read(folder / document["images"][0]["label_file_name"])
    assert [(one["id"], one["name"]) for one in document["categories"]] == [(1, "roof"), (2, "=shéd")]
    assert sorted((one["source"], one["proposed_by"] or "", one["edited"]) for one in document["annotations"]) == [
        ("drawn", "", False),
        ("proposed and confirmed", "map", False),
        ("proposed and confirmed", "map", True),
    ]
    assert [(one["object_id"], one["group"]) for one in image["hard_negatives"]] == [(rejected, "tarps")]
    values = [int(np.median(label[part(lot)])) for lot in (BUILT[0], BUILT[1], LOTS[4], BUILT[2], BUILT[-1], LOTS[-1])]
    assert values == [1, 1, 2, 0, 255, 0]
    assert image["unconfirmed_px"] > 1000
    assert "Unconfirmed ground in 1 of them is 255" in str(summary)


def test_a_series_gives_each_object_clear_dates_on_both_sides_of_its_change(tmp_path):
    bare = scenes.ground(96)
    first, second = (20, 20, 30, 34), (60, 50, 70, 64)
    one, both = villages.build(bare, [first]), villages.build(bare, [first, second])
    images = scenes.summers(tmp_path, bare, bare, one, one, both, nodata=0)
    scenes.write(images[1], np.where(np.arange(96) < 60, 0, bare), names=scenes.BANDS, nodata=0)
    with terrablink.detect(images, tmp_path / "site.blink") as project:
        for (top, left, bottom, right), date in ((first, 2), (second, 4)):
            mark = project.site().searcher().mark(shapely.box(left, top, right, bottom), date - 1, date)
            project.store_mark(mark, "roof")
        write_dataset(project, folder := tmp_path / "set", size_px=96)
    images = load(folder)["images"]
    assert [(image["before"][:4], image["after"][:4]) for image in images] == [("2020", "2022"), ("2023", "2024")]
    labels = [read(folder / image["label_file_name"])[0] for image in images]
    assert [[int(np.median(label[part(lot)])) for lot in (first, second)] for label in labels] == [[1, 0], [0, 1]]


def test_each_site_has_tiles_in_its_own_crs(countries, tmp_path):
    for site in countries.sites():
        countries.label(next(cue.id for cue in countries.queue() if cue.site == site.name), "change")
    write_dataset(countries, folder := tmp_path / "set")
    document = load(folder)
    for image in document["images"]:
        with rasterio.open(folder / image["before_file_name"]) as tile:
            assert tile.crs == countries.site(image["site"]).crs
    assert sorted(image["split"] for image in document["images"]) == ["train", "train", "val"]
    assert len(COCO(folder / "val.json").anns) == 1
    assert {one["proposed_by"] for one in document["annotations"]} == {"detector"}


def test_a_folder_is_replaced_only_if_it_is_a_training_set_and_that_is_asked_for(village, tmp_path):
    with pytest.raises(terrablink.Error, match="needs confirmed objects"):
        write_dataset(village, folder := tmp_path / "set")
    assert sorted(tmp_path.iterdir()) == [village.path]
    village.confirm(object_on(village, BUILT[0]).id)
    write_dataset(village, folder, size_px=64)
    with pytest.raises(WouldOverwrite):
        write_dataset(village, folder)
    write_dataset(village, folder, size_px=128, overwrite=True)
    assert [read(file).shape for file in (folder / "A").iterdir()] == [(4, 128, 128)]
    (folder / "A" / "mine.tif").write_text("mine")
    for target, size_px, cause in (
        (folder, 64, "no part of"),
        (village.path / "set", 64, "inside"),
        (folder, 8, "8 px"),
    ):
        with pytest.raises(terrablink.Error, match=cause):
            write_dataset(village, target, size_px=size_px, overwrite=True)
    assert (folder / "A" / "mine.tif").read_text() == "mine"


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=80), st.booleans())
def test_no_tile_that_is_held_out_touches_one_that_is_trained_on(squares, on_earth):
    grid = Grid.of(scenes.UTM["crs"] if on_earth else None, scenes.UTM["transform"], 640, 640)
    halves = np.array(split_by_place([TilePlace.of(Box.of_pixel(*at).scale(64), grid, 0) for at in squares]))
    train, held_out = np.array(squares)[halves == "train"], np.array(squares)[halves == "val"]
    assert len(train)
    assert (abs(train[:, None] - held_out).max(axis=2) > 1).all()


def test_a_fifth_of_a_block_of_tiles_is_held_out_at_little_cost():
    grid = Grid.of(scenes.UTM["crs"], scenes.UTM["transform"], 1280, 1280)
    halves = split_by_place([TilePlace.of(box, grid, 0) for box in grid.box.split_into_squares(64)])
    assert 75 <= halves.count("val") <= 100
    assert halves.count("buffer") <= 30


@given(st.sets(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=20))
def test_polygons_without_holes_add_up_to_the_shape(holes):
    shape = shapely.box(-1, -1, 7, 7) - shapely.union_all([shapely.box(x, y, x + 1, y + 1) for x, y in holes])
    parts = list(cut_out_holes(shape))
    assert not any(part.interiors for part in parts)
    assert sum(part.area for part in parts) == pytest.approx(shape.area)
    assert shapely.union_all(parts).equals(shape)
