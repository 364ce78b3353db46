"""Projects that have an image model."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import shapely
from distributed import LocalCluster

import image_models
import scenes
import terrablink
from image_models import FINE, ROOF_PX, ROOFS, needs_extra, roof_of
from terrablink.change.cues.features import embedding
from terrablink.change.embedder import STAGE
from terrablink.change.settings import Settings
from terrablink.embeddings import model
from terrablink.export import export
from terrablink.imagery import survey as surveys
from terrablink.imagery.grid import Box
from terrablink.mapping.features.cell_features import CellFeatures, EmbeddingFeatures
from terrablink.project import creation
from terrablink.project.storage.embedding_files import open_store

pytestmark = needs_extra

COLLEAGUE = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "safetensors", "huggingface_hub"]))
import shapely, terrablink
from terrablink.change.cues.features import embedding
with terrablink.open(sys.argv[1]) as project:
    project.store_mark(mark := project.site().searcher().mark(shapely.box(48, 38, 73, 63), 0, 1), "roof", "important")
    assert embedding.of(project.features([mark.id])).seen.all()
    project.label(project.queue(1)[0].id, "roof")
    project.teach(440_060, 4_176_940, None)
    print(len(project.site().searcher().similar(project.cue(mark.id), 3)), project.map("roof").area_px)
"""


@pytest.fixture
def passes(monkeypatch):
    """The shape of each picture that the network is given."""
    from terrablink.embeddings.network import Network

    shapes, call = [], Network.__call__
    monkeypatch.setattr(Network, "__call__", lambda self, picture: shapes.append(picture.shape) or call(self, picture))
    return shapes


@pytest.fixture
def fine(tiny_model, tmp_path):
    with terrablink.detect(image_models.pair(tmp_path / "in"), tmp_path / "p.blink", model=tiny_model) as project:
        yield project


def embeddings_of(project, ids=None):
    return embedding.of(project.features(ids or [cue.id for cue in project.queue()]))


def mark(project, at, before=0, after=1):
    top, left = np.subtract(at, ROOF_PX // 2)
    cue = project.site().searcher().mark(shapely.box(left, top, left + ROOF_PX, top + ROOF_PX), before, after)
    project.store_mark(cue, "roof", "important")
    return project.cue(cue.id)


def mapped(project, group):
    return (
        project.maps().at().class_map.read(0, project.site().survey.grid.box).group == project.maps().get_number(group)
    ).any(axis=0)


def test_the_real_model_finds_a_change_of_pattern_and_others_like_it(tmp_path):
    """Simulated stripes turn into checks of the same two colours, beside a stark change of colour."""
    rows, cols = np.indices((30, 30)) // 5
    before, after = scenes.ground(), image_models.roofed(scenes.ground(), [(120, 130)])
    for top, left in np.subtract(ROOFS, 15):
        for image, pattern in ((before, rows % 2), (after, (rows + cols) % 2)):
            image[:, top : top + 30, left : left + 30] = np.where(pattern, 1200, 1900)
    images = scenes.save(tmp_path, before, scenes.later(after), place=FINE)
    with terrablink.detect(images, tmp_path / "p.blink", model=model.IMAGE_MODEL.suggested) as project:
        found = project.store_similar(project.site().searcher().similar(mark(project, ROOFS[0]), 3))
        assert {roof_of(project.cue(one)) for one in found} == {1, 2, 3}
        assert {roof_of(cue) for cue in project.queue(8)} >= {1, 2, 3}
        for at in [(120, 130), (20, 130), (230, 40)]:
            project.teach(*(FINE["transform"] @ at[::-1]), None)
        roofs = mapped(project, "roof")
        assert all(roofs[at] for at in ROOFS)
        assert roofs.sum() < 2 * len(ROOFS) * 30**2


def test_embedding_peaks_join_the_detectors_cues_and_all_have_embeddings(fine, tmp_path):
    with terrablink.detect(tmp_path / "in", tmp_path / "plain.blink") as plain:
        own = {cue.id for cue in plain.queue()}
    cues = fine.queue()
    assert own < {cue.id for cue in cues}
    added = [cue for cue in cues if cue.id not in own]
    detected = [cue for cue in cues if cue.id in own]
    apart_px = [
        np.hypot(*(image_models.row_col(one) - image_models.row_col(other))) for one in added for other in detected
    ]
    assert min(apart_px) > 4
    off_the_roofs = [cue.id for cue in detected if roof_of(cue) is None]
    added_distance = embeddings_of(fine, [cue.id for cue in added]).distance
    assert np.median(added_distance) > np.median(embeddings_of(fine, off_the_roofs).distance)
    assert all(fine.outline(cue.id).contains(shapely.Point(cue.x, cue.y)) for cue in added)
    on_a_roof, distance = np.array([roof_of(cue) is not None for cue in cues]), embeddings_of(fine).distance
    assert embeddings_of(fine).seen.all()
    assert np.median(distance[on_a_roof]) > 3 * np.median(distance[~on_a_roof])
    assert not [notice for notice in fine.notices() if "Detect again" in notice]


def test_info_and_the_report_name_the_model_and_only_info_its_folder(fine, tiny_model, tmp_path):
    assert f"Image model: {tiny_model}" in scenes.command("info", fine.path).stdout
    export(fine, tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text("utf-8")
    assert "The image model tiny helped" in report
    assert str(tiny_model.parent) not in report


def test_a_cells_embeddings_do_not_depend_on_its_box_and_a_preview_has_some_of_them(fine):
    recipe = EmbeddingFeatures(open_store(fine._journal.get_detection(), fine.path))

    def planes(cells, cell_px):
        first = np.ones(cells.shape, np.int16)
        nothing = CellFeatures(np.zeros((0, first.size), np.float32), first, first, first)
        return recipe.append_to(nothing, cells, cell_px, first).vectors.reshape(-1, *cells.shape)

    whole = planes(Box(0, 0, 128, 128), 2)
    assert planes(Box(40, 50, 45, 90), 2) == pytest.approx(whole[:, 40:45, 50:90], abs=1e-5)
    assert planes(Box(0, 0, 4, 4), 4 * 14) == pytest.approx(planes(Box(0, 0, 16, 16), 14)[:, 2::4, 2::4], abs=1e-5)


def test_a_colleague_without_torch_or_the_model_reviews_searches_and_maps(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    image_models.pair(tmp_path / "in")
    assert scenes.command("detect", tmp_path / "in", "-o", tmp_path / "p.blink", "--model", folder).returncode == 0
    shutil.rmtree(folder)
    run = subprocess.run([sys.executable, "-c", COLLEAGUE, tmp_path / "p.blink"], capture_output=True, text=True)
    assert not run.stderr
    similar, area_px = map(int, run.stdout.split())
    assert similar == 3
    assert area_px == pytest.approx(len(ROOFS) * ROOF_PX**2, rel=0.4)


def test_a_stopped_run_resumes_and_no_tile_is_run_twice(tiny_model, tmp_path, passes):
    ground = np.tile(scenes.ground(400), (1, 2, 2))
    images = scenes.save(tmp_path / "in", ground, scenes.later(image_models.roofed(ground)), place=FINE)
    with terrablink.detect(images, tmp_path / "whole.blink", model=tiny_model) as whole:
        wanted = whole.queue()
    assert len(passes) == 2 * 3 * 3
    assert max(max(shape) for shape in passes) <= 392

    def stop_late(stage, fraction):
        if stage == STAGE and fraction > 0.85:
            raise terrablink.Cancelled

    with pytest.raises(terrablink.Cancelled):
        terrablink.detect(images, tmp_path / "p.blink", model=tiny_model, progress=stop_late)
    passes.clear()
    with terrablink.detect(images, tmp_path / "p.blink", model=tiny_model) as resumed:
        assert resumed.queue() == wanted
    assert len(passes) == 2


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_cluster_runs_the_model_and_gives_the_same_cues(fine, tiny_model, tmp_path, passes):
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 60}
    with LocalCluster(threads_per_worker=2, **options) as cluster:
        there = terrablink.detect(
            tmp_path / "in", tmp_path / "q.blink", model=tiny_model, scheduler=cluster.scheduler_address
        )
    with there:
        assert {cue.id for cue in there.queue()} == {cue.id for cue in fine.queue()}
    assert not passes


def test_only_an_added_date_is_run_and_never_by_other_weights(tiny_model, tmp_path, passes):
    folder, ground = shutil.copytree(tiny_model, tmp_path / "model"), scenes.ground()
    stages = [ground, image_models.roofed(ground, ROOFS[:2]), image_models.roofed(ground)]
    dates = [scenes.later(image, seed) for seed, image in enumerate(stages)]
    *images, third = scenes.save(tmp_path / "in", *dates, place=FINE)
    with terrablink.detect(images, tmp_path / "p.blink", model=folder) as project:
        marked = mark(project, ROOFS[0])
        before = embeddings_of(project, [marked.id]).after
    image_models.tiny(folder, seed=1)
    with pytest.raises(terrablink.Error, match="does not hold the weights"):
        terrablink.add(tmp_path / "p.blink", third)
    passes.clear()
    with terrablink.add(tmp_path / "p.blink", third, model=tiny_model) as project:
        assert len(passes) == 1
        assert (embeddings_of(project, [marked.id]).after == before).all()
        assert embeddings_of(project).seen.all()
        months = {roof_of(cue): cue.after.month for cue in reversed(project.queue())}
        assert [months[roof] for roof in (1, 2, 3)] == [2, 3, 3]
        assert embeddings_of(project, [cue.id for cue in project.compare("2024-01", "2024-03")]).seen.all()
        project.teach(*(FINE["transform"] @ (130, 120)), None)
        assert all(mapped(project, "roof")[at] for at in ROOFS)


def test_detecting_again_with_another_model_or_none_keeps_the_labels(fine, tiny_model, tmp_path, passes):
    marked, first = mark(fine, ROOFS[0]), set((fine.path / "tokens").iterdir())
    terrablink.detect(tmp_path / "in", fine.path, model=tiny_model, method="cva").close()
    assert not passes
    terrablink.detect(tmp_path / "in", fine.path, model=image_models.tiny(tmp_path / "b", "vit", patch_px=16)).close()
    assert fine.labels() == {marked.id: "roof"}
    assert embeddings_of(fine, [marked.id]).seen.all()
    assert not first & set((fine.path / "tokens").iterdir())
    terrablink.detect(tmp_path / "in", fine.path).close()
    assert fine.labels() == {marked.id: "roof"}
    assert embeddings_of(fine) is None
    assert not (fine.path / "tokens").exists()


def test_labels_merge_between_a_project_with_a_model_and_one_without(fine, tmp_path):
    with terrablink.detect(tmp_path / "in", tmp_path / "plain.blink", analyst="ben") as plain:
        theirs, ours = mark(plain, ROOFS[0]), mark(fine, ROOFS[1])
        fine.merge(plain.path)
        plain.merge(fine.path)
        assert plain.labels() == fine.labels() == {theirs.id: "roof", ours.id: "roof"}
    assert embeddings_of(fine, [theirs.id]).seen.all()


def test_saved_groups_carry_their_embeddings_into_another_scenes_components(fine, tiny_model, tmp_path):
    marked = mark(fine, ROOFS[0])
    fine.save_groups(tmp_path / "groups.json")
    assert tiny_model.parent.name not in (tmp_path / "groups.json").read_text()
    with terrablink.detect(image_models.pair(tmp_path / "wider", 330), tmp_path / "q.blink", model=tiny_model) as other:
        other.apply_groups(tmp_path / "groups.json")
        example, own = embeddings_of(other, [f"e{marked.id[1:]}", mark(other, ROOFS[0]).id]).after
    assert example @ own > 0.9 * np.linalg.norm(example) * np.linalg.norm(own)


def test_a_copy_that_lost_its_embeddings_says_so_and_still_maps(fine, tiny_model, tmp_path):
    shutil.rmtree(fine.path / "tokens")
    assert "lost some of the image model's embeddings" in fine.notices()[-1]
    assert fine.site().searcher().similar(mark(fine, ROOFS[0]), 3)
    assert mapped(fine, "roof")[ROOFS[1]]
    terrablink.detect(tmp_path / "in", fine.path, model=tiny_model).close()
    fine.refresh()
    assert not [notice for notice in fine.notices() if "tokens" in notice]


def test_ground_that_a_date_lacks_is_compared_with_the_date_before(tiny_model, tmp_path):
    dates = [scenes.ground(), scenes.later(scenes.ground()), scenes.later(image_models.roofed(scenes.ground()), 1)]
    dates[1][:, :, :128] = 0
    with terrablink.detect(
        scenes.save(tmp_path, *dates, place=FINE, nodata=0), tmp_path / "p.blink", model=tiny_model
    ) as project:
        cues = project.queue()
        assert embeddings_of(project).seen.all()
    assert not [cue for cue in cues if image_models.row_col(cue)[1] < 127 and 2 in (cue.before.month, cue.after.month)]
    assert {roof_of(cue) for cue in cues if cue.after.month == 3} >= {0, 1, 2, 3}


@pytest.mark.parametrize("bands", [[0], [0, 1, 2, 3] * 6])
def test_imagery_of_one_band_or_many_is_run(tiny_model, tmp_path, bands):
    dates = scenes.ground(), scenes.later(image_models.roofed(scenes.ground()))
    images = scenes.save(tmp_path, *(image[bands] for image in dates), place=FINE)
    with terrablink.detect(images, tmp_path / "p.blink", model=tiny_model) as project:
        assert roof_of(project.queue()[embeddings_of(project).distance.argmax()]) is not None


def test_only_the_tiles_of_an_area_are_run(tiny_model, tmp_path, passes):
    area = shapely.Polygon([(0, 0), (640, 0), (640, 100), (100, 100), (100, 640), (0, 640)])
    survey = surveys.limit_to_area(creation.read_sites(image_models.pair(tmp_path / "in", 640)), area)
    creation.build(survey, Settings(model=str(tiny_model)), tmp_path / "p.blink")
    assert len(passes) == 2 * 3
    with terrablink.open(tmp_path / "p.blink") as project:
        assert all(
            area.buffer(1).contains(shapely.Point(image_models.row_col(cue)[::-1] + 0.5)) for cue in project.queue()
        )
