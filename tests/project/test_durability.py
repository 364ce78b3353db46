"""No acknowledged label is lost."""

import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

import scenes
import terrablink
from terrablink import Cancelled, Error
from terrablink.change import tiles
from terrablink.change.settings import Settings
from terrablink.project import creation

LABELLER = """
import sys, terrablink
project = terrablink.open(sys.argv[1])
for cue in project.queue():
    project.label(cue.id, "kept")
    print(cue.id, flush=True)
"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("delay", [0, 0.004, 0.013])
def test_kill_9(copy_of, delay):
    path = copy_of("p.blink")
    with subprocess.Popen([sys.executable, "-c", LABELLER, path], stdout=subprocess.PIPE, text=True) as child:
        acknowledged = [child.stdout.readline().strip() for _ in range(5)]
        time.sleep(delay)
        child.kill()
        acknowledged += child.stdout.read().split()
    with terrablink.open(path) as project:
        assert set(acknowledged) <= project.labels().keys()


def test_a_full_disk_refuses_the_label_and_keeps_the_rest(project):
    a, b = (cue.id for cue in project.queue(2))
    project.label(a, "kept")
    project._journal.store.rows(f"PRAGMA max_page_count = {project._journal.store.rows('PRAGMA page_count')[0][0]}")
    with pytest.raises(Error, match="full"):
        project.label([cue.id for cue in project.queue(200)], "lost")
    assert (project.labels(), [group.name for group in project.groups()]) == ({a: "kept"}, ["kept"])
    project._journal.store.rows("PRAGMA max_page_count = 1000000")
    project.label(b, "kept")
    assert project.labels() == {a: "kept", b: "kept"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize("most_bytes", [20_000, 700_000])
def test_a_detection_that_cannot_be_written_harms_nothing(project, shadowed, tmp_path, most_bytes):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    project.label(first := project.queue(1)[0].id, "kept")
    for target in (project.path, tmp_path / "new.blink"):
        result = scenes.command("detect", *shadowed.parent.glob("*.tif"), "-o", target, preexec_fn=limit)
        assert (result.returncode, "cannot be written" in result.stderr, "Traceback" in result.stderr) == (
            1,
            True,
            False,
        )
    assert not (tmp_path / "new.blink").exists()  # no tile could be kept
    with terrablink.open(project.path) as reopened:
        assert (reopened.labels(), reopened.queue()) == ({first: "kept"}, project.queue())


def test_two_windows_see_each_others_labels_and_undo_only_their_own(project):
    a, b = (cue.id for cue in project.queue(2))
    with terrablink.open(project.path, analyst="ben") as second:
        project.label(a, "roofs")
        second.label(b, "roofs")
        assert project.labels() == second.labels() == {a: "roofs", b: "roofs"}
        project.undo()
        assert second.labels() == {b: "roofs"}


@pytest.mark.parametrize("again", [{"method": "cva"}, {"bands": "nir"}, "other dates"])
def test_detecting_again_keeps_every_label_and_note(project, shadowed, tmp_path, again):
    cues = project.queue()
    chosen = [cue.id for cue in cues[:3] + cues[-3:]]
    project.label(chosen, "kept", "important")
    project.note(chosen[0], "note")
    images = sorted(shadowed.parent.glob("*.tif"))
    if again == "other dates":
        images, again = [shutil.copy(image, tmp_path / image.name.replace("2024", "2025")) for image in images], {}
    with terrablink.detect(images, project.path, **again) as redone:
        assert (redone.labels(), redone.note_of(chosen[0])) == (dict.fromkeys(chosen, "kept"), "note")
        assert [(c.x, c.y) for c in map(redone.cue, chosen)] == [(c.x, c.y) for c in cues[:3] + cues[-3:]]
        assert not [c for c in redone.queue() if (c.x, c.y, c.after) == (cues[0].x, cues[0].y, cues[0].after)]
        assert project.queue(5) == redone.queue(5)


def test_a_newer_project_is_refused_untouched(copy_of, shadowed):
    path = copy_of("new.blink")
    with closing(sqlite3.connect(path / "project.sqlite")) as db:
        db.execute("PRAGMA user_version = 999")
    before = contents(path)
    for attempt in (lambda: terrablink.open(path), lambda: terrablink.detect(shadowed.parent.glob("*.tif"), path)):
        with pytest.raises(Error, match="newer Terrablink"):
            attempt()
    assert contents(path) == before


def test_a_folder_of_other_things_is_not_written_into(shadowed, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(Error, match="not a project"):
        terrablink.detect(shadowed.parent.glob("*.tif"), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_an_interrupted_detection_does_not_look_whole_and_resumes(tmp_path, monkeypatch):
    survey, scored, real = creation.read_sites(scenes.save(tmp_path, *scenes.pair(512))), [], tiles.score_tile
    creation.build(survey, Settings(), tmp_path / "whole.blink", tile_px=128)

    def stop_halfway(stage, fraction):
        if stage == "Scoring" and fraction >= 0.5:
            with pytest.raises(Error, match="Another detection"):
                creation.build(survey, Settings(), tmp_path / "p.blink", tile_px=128)
            raise Cancelled

    with pytest.raises(Cancelled):
        creation.build(survey, Settings(), tmp_path / "p.blink", tile_px=128, progress=stop_halfway)
    with pytest.raises(Error, match="did not finish"):
        terrablink.open(tmp_path / "p.blink")
    monkeypatch.setattr(tiles, "score_tile", lambda *job: scored.append(job) or real(*job))
    creation.build(survey, Settings(), tmp_path / "p.blink", tile_px=128)
    assert len(scored) == 8
    with terrablink.open(tmp_path / "p.blink") as resumed, terrablink.open(tmp_path / "whole.blink") as whole:
        assert resumed.queue() == whole.queue()


def test_a_project_works_without_its_imagery_and_finds_it_again(tmp_path):
    terrablink.detect(scenes.save(tmp_path / "a/images", *scenes.pair()), tmp_path / "a/p.blink").close()
    (tmp_path / "a").rename(tmp_path / "b")
    with terrablink.open(tmp_path / "b/p.blink") as moved_together:
        assert not moved_together.missing_imagery()
    with terrablink.open((tmp_path / "b/p.blink").rename(tmp_path / "p.blink")) as alone:
        assert len(alone.missing_imagery()) == 2
        alone.label(first := alone.queue(1)[0].id, "roof")
        assert alone.chips(first).startswith(b"\xff\xd8")
        alone.relink(tmp_path / "b")
        alone.save_as(tmp_path / "named.blink")
    with terrablink.open(tmp_path / "named.blink") as saved:
        assert (saved.missing_imagery(), saved.labels()) == ([], {first: "roof"})
