import subprocess
import sys

import pytest
from distributed import LocalCluster

import regions
import scenes
import terrablink
from terrablink.change import runners
from terrablink.change.settings import Settings
from terrablink.project import creation

CLUSTER = """
import time, distributed
options = dict(n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0")
print((cluster := distributed.LocalCluster(silence_logs=60, **options)).scheduler_address, flush=True)
time.sleep(120)
"""


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_cluster_gives_the_same_cues_though_a_worker_is_lost(tmp_path):
    survey, lost = creation.read_sites(scenes.save(tmp_path, *scenes.pair(640))), []
    creation.build(survey, Settings(), tmp_path / "here.blink", tile_px=128)
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=60
    ) as cluster:

        def lose_a_worker(stage, fraction):
            if stage == "Scoring" and fraction > 0.1 and not lost:
                lost.append(cluster.workers[0].process.process._process)
                lost[0].kill()

        address = cluster.scheduler_address
        creation.build(
            survey, Settings(), tmp_path / "there.blink", tile_px=128, scheduler=address, progress=lose_a_worker
        )
    assert lost
    with terrablink.open(tmp_path / "here.blink") as here, terrablink.open(tmp_path / "there.blink") as there:
        assert there.queue() == here.queue()


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_lost_scheduler_is_a_message_and_the_detection_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(runners, "_CONNECT_S", 1)
    survey, done = creation.read_sites(scenes.save(tmp_path, *scenes.pair(640))), []
    with subprocess.Popen([sys.executable, "-c", CLUSTER], stdout=subprocess.PIPE, text=True) as cluster:

        def lose_the_scheduler(stage, fraction):
            if stage == "Scoring" and fraction > 0.1:
                cluster.kill()

        try:
            options = {"scheduler": cluster.stdout.readline().strip(), "progress": lose_the_scheduler}
            with pytest.raises(terrablink.Error, match=r"scheduler.*was lost.*resumes"):
                creation.build(survey, Settings(), tmp_path / "p.blink", tile_px=64, **options)
        finally:
            cluster.kill()
    done.clear()
    creation.build(survey, Settings(), tmp_path / "p.blink", tile_px=64, progress=lambda *step: done.append(step))
    assert min(fraction for stage, fraction in done if stage == "Scoring" and fraction) > 0.1


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_lost_scheduler_stops_a_run_of_sites_and_is_the_failure_of_none(tmp_path, monkeypatch):
    monkeypatch.setattr(runners, "_CONNECT_S", 1)
    sites = regions.save_countries(tmp_path)
    with subprocess.Popen([sys.executable, "-c", CLUSTER], stdout=subprocess.PIPE, text=True) as cluster:

        def lose_the_scheduler(_):
            cluster.kill()
            cluster.wait()

        try:
            options = {"scheduler": cluster.stdout.readline().strip(), "on_stored": lose_the_scheduler}
            with pytest.raises(terrablink.Error, match=r"^The dask scheduler.*was lost"):
                terrablink.detect(sites, tmp_path / "p.blink", **options)
        finally:
            cluster.kill()
    with terrablink.open(tmp_path / "p.blink") as project:
        assert project.unfinished_sites() == {"zambia": "", "norway": ""}


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_workers_are_given_the_tokens(bucket, tmp_path):
    images = scenes.save(tmp_path, *scenes.pair(), driver="COG")
    bucket.refuse(403, unless="sig=1")
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=60) as cluster:
        addresses = [f"{bucket.address}/{image.name}?sig=1" for image in images]
        with terrablink.detect(addresses, tmp_path / "p.blink", scheduler=cluster.scheduler_address) as project:
            assert scenes.near(project.queue(1)[0])


@pytest.mark.parametrize(("enabled", "most_made"), [(True, 3), (False, 2)])
def test_working_ahead_keeps_the_order_and_makes_at_most_one_item_too_many(enabled, most_made):
    made = []
    with runners.lookahead(enabled=enabled) as ahead:
        items = ahead(made.append(number) or number for number in range(10))
        assert [next(items), next(items)] == [0, 1]
    assert 2 <= len(made) <= most_made


def test_a_failure_ahead_is_raised_in_its_turn():
    with runners.lookahead(enabled=True) as ahead:
        items = ahead(1 / number for number in (1, 0))
        assert next(items) == 1
        with pytest.raises(ZeroDivisionError):
            next(items)
