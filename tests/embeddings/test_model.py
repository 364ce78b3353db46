"""Finding, fetching and refusing models."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import image_models
import scenes
import terrablink
from image_models import needs_extra
from terrablink.embeddings import model, model_lookup
from terrablink.project import creation
from terrablink.project.image_models import offer


def refusal(tmp_path, name):
    """It comes before any scoring, and leaves nothing behind."""
    stages = set()
    with pytest.raises(terrablink.Error) as caught:
        images = image_models.pair(tmp_path / "in")
        terrablink.detect(images, tmp_path / "p.blink", model=name, progress=lambda stage, _: stages.add(stage))
    assert "Scoring" not in stages
    assert not (tmp_path / "p.blink").exists()
    return str(caught.value)


def edit_config(folder, **changes):
    (folder / model.CONFIG).write_text(json.dumps(json.loads((folder / model.CONFIG).read_text()) | changes))


def test_without_the_extra_the_way_out_is_given(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "make vision" in refusal(tmp_path, model.IMAGE_MODEL.suggested)
    assert "make vision" in offer(creation.read_sites(tmp_path / "in")).obstacle


def test_too_many_pixels_are_refused_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(model, "MAX_PIXELS", 100_000)
    assert "131,072 pixels in all, past the limit of 100,000" in refusal(tmp_path, model.IMAGE_MODEL.suggested)


def test_a_detection_without_a_model_imports_none_of_its_libraries(tmp_path):
    script = "import sys, terrablink, terrablink.ui.window; terrablink.detect(*sys.argv[1:]); print(*sys.modules)"
    image_models.pair(tmp_path / "in")
    run = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "in", tmp_path / "p.blink"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert not {"torch", "transformers", "huggingface_hub"} & set(run.stdout.split())


@needs_extra
@pytest.mark.parametrize("kind", model.IMAGE_MODEL.kinds)
def test_each_kind_gives_an_embedding_for_each_patch_in_its_place(tmp_path, kind):
    from terrablink.embeddings.network import Network

    network = Network(model_lookup.find(str(image_models.tiny(tmp_path, kind, patch_px=16)), may_fetch=False))
    picture = np.random.default_rng(0).integers(0, 255, (5 * 16, 7 * 16, 3), np.uint8)
    changed = picture.copy()
    changed[3 * 16 : 4 * 16, 16:32] = 255
    moved = np.linalg.norm((network(changed) - network(picture)).astype(float), axis=(2, 3))
    assert moved.shape == (5, 7)
    assert np.unravel_index(moved.argmax(), moved.shape) == (3, 1)


@needs_extra
@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (shutil.rmtree, "There is no model folder"),
        (lambda folder: (folder / model.WEIGHTS).rename(folder / "pytorch_model.bin"), "loads no pickles"),
        (lambda folder: (folder / model.WEIGHTS).write_bytes(b"half"), "cannot be loaded"),
        (lambda folder: (folder / model.PREPROCESSING).unlink(), "has no preprocessor_config.json"),
        (lambda folder: (folder / model.CONFIG).write_text("{"), "cannot be read"),
        (lambda folder: edit_config(folder, model_type="resnet"), "not a plain vision transformer"),
        (lambda folder: edit_config(folder, num_channels=13), "shape that Terrablink cannot run"),
        (lambda folder: edit_config(folder, num_hidden_layers=12), "do not fit"),
    ],
)
def test_a_folder_that_cannot_be_run_is_refused(tiny_model, tmp_path, spoil, words):
    spoil(folder := shutil.copytree(tiny_model, tmp_path / "model"))
    assert words in refusal(tmp_path, folder)


@needs_extra
def test_code_that_a_model_brings_is_not_run(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    edit_config(folder, auto_map={"AutoConfig": "own.Config", "AutoModel": "own.Model"})
    with terrablink.detect(image_models.pair(tmp_path / "in"), tmp_path / "p.blink", model=folder) as project:
        assert project.model.name == str(folder)
    assert not (tmp_path / "ran").exists()


@needs_extra
def test_a_named_model_is_fetched_once_and_only_its_three_files(hub, tmp_path):
    (tmp_path / "hub/tiny/pytorch_model.bin").write_bytes(b"pickle")
    images, steps = image_models.pair(tmp_path / "in"), []
    survey = creation.read_sites(images)
    assert "Downloads facebook/dinov2-small and facebook/sam2.1-hiera-tiny (245 MB)" in offer(survey).text
    assert not hub
    with terrablink.detect(images, tmp_path / "p.blink", model="a/tiny", progress=lambda *s: steps.append(s)) as made:
        assert made.model.revision == image_models.COMMIT
    assert {path.rpartition("/")[2] for _, path in hub} == set(model.FILES)
    assert ("Downloading the model", 1) in steps
    hub.clear()
    terrablink.detect(images, tmp_path / "q.blink", model="a/tiny").close()
    assert "no download" in offer(survey, "a/tiny").text
    assert not hub


@needs_extra
def test_what_the_hub_cannot_give_is_refused_before_any_weights_are_fetched(hub, tmp_path):
    assert "offers no such model" in refusal(tmp_path, "a/unknown")
    edit_config(tmp_path / "hub/dinov2-small", model_type="bert")
    assert "its type is bert" in refusal(tmp_path, "a/dinov2-small")
    (tmp_path / "hub/tiny" / model.WEIGHTS).rename(tmp_path / "hub/tiny/pytorch_model.bin")
    assert "loads no pickles" in refusal(tmp_path, "a/tiny")
    assert {path.rpartition("/")[2] for method, path in hub if method == "GET"} == {model.CONFIG}


@needs_extra
def test_a_hub_that_does_not_answer_is_a_message(tmp_path, monkeypatch):
    from huggingface_hub import constants

    with image_models.hub(tmp_path, tmp_path / "cache"):
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert "Check the connection" in refusal(tmp_path, "a/tiny")


@needs_extra
def test_a_colleagues_model_is_fetched_only_once_it_is_named(hub, tmp_path, monkeypatch):
    before, after = scenes.pair()
    *images, third = scenes.save(tmp_path / "in", before, after, scenes.later(after, 5))
    terrablink.detect(images, tmp_path / "p.blink", model="a/tiny").close()
    monkeypatch.setenv("TERRABLINK_HOME", str(tmp_path / "colleague"))
    shutil.rmtree(tmp_path / "hub cache")
    hub.clear()
    with pytest.raises(terrablink.Error, match="give --model a/tiny"):
        terrablink.add(tmp_path / "p.blink", third)
    assert not hub
    terrablink.add(tmp_path / "p.blink", third, model="a/tiny").close()
    assert all(image_models.COMMIT in path for _, path in hub)
    assert len(list((tmp_path / "p.blink/tokens").iterdir())) == 3
