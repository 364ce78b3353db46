import shutil
import signal
import subprocess
import sys

import pytest
import shapely
from affine import Affine
from distributed import LocalCluster

import regions
import scenes
import terrablink
from regions import PLACES
from terrablink import Cancelled, Error
from terrablink.change import detect
from terrablink.project.batch import site_task
from terrablink.project.batch.site_writer import read_detections
from terrablink.project.watch import arrivals

NAMES = ["mexico", "norway", "zambia"]
LATER = ("2024-09-01",)
ON_A_CLUSTER = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")

KILLED_DETECTION = """
import os, signal, sys, terrablink
def die(stage, fraction):
    if stage == sys.argv[3]:
        os.kill(os.getpid(), signal.SIGKILL)
terrablink.detect(sys.argv[1], sys.argv[2], progress=die)
"""


@pytest.fixture
def files(tmp_path):
    return regions.save_countries(tmp_path / "in")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "p.blink"


@pytest.fixture(scope="module")
def straight_through(tmp_path_factory):
    folder = tmp_path_factory.mktemp("straight")
    regions.save_countries(folder / "in")
    terrablink.detect(folder / "in", folder / "p.blink", analyst="ann").close()
    return read_state(folder / "p.blink")


def read_state(path):
    """The sites, every cue, and how many files there are."""
    with terrablink.open(path, analyst="ann") as project:
        sites = {site.name: [file.read_bytes() for file in site.score_maps().values()] for site in project.sites()}
        return list(sites.items()), project.queue(), project.unfinished_sites(), len(list(path.rglob("*.tif")))


def count_dates(project):
    return {site.name: len(site.survey.acquisitions) for site in project.sites()}


def run_detection(images, path, **options):
    """The sites that were stored."""
    stored = []
    terrablink.detect(images, path, on_stored=stored.append, **options).close()
    return stored


def save_later_date(folder, name):
    image = scenes.later(scenes.planted(scenes.ground(regions.SIZE), regions.CLEARINGS[name][0], side=regions.SIDE), 9)
    return scenes.write(folder / f"{name}_{LATER[0]}.tif", image, names=scenes.BANDS, place=PLACES[name])


def save_plain_pair(folder, seed=0):
    before, after = scenes.ground(96), scenes.later(scenes.planted(scenes.ground(96), (40, 40)), seed)
    return [
        scenes.write(folder / f"{word}.tif", image, place={}) for word, image in [("before", before), ("after", after)]
    ]


def test_the_command_makes_a_site_of_each_place_and_describes_them(tmp_path, files, path):
    assert "p.blink: 3 sites" in scenes.command("detect", tmp_path / "in", "-o", path).stdout
    for described in (tmp_path / "in", path):
        rows = [line.split()[:4] for line in scenes.command("info", described).stdout.splitlines()[1:4]]
        assert rows == [[name, "2", *regions.DAYS] for name in NAMES]
    one = scenes.command("info", path, "--site", "zambia", "--files").stdout
    assert ("UTM zone 35S" in one, "UTM zone 13N" in one, "2024-06-08.tif" in one) == (True, False, True)


def test_a_site_can_be_labelled_while_the_others_wait(tmp_path, files, path):
    seen, reports = {}, []

    def review(site):
        with terrablink.open(path) as project:
            seen[site] = list(count_dates(project)), project.unfinished_sites()
            project.label(next(cue.id for cue in project.queue() if cue.site == site), site)

    options = {"on_stored": review, "progress": lambda *report: reports.append(report)}
    with terrablink.detect(tmp_path / "in", path, **options) as project:
        assert sorted(project.labels().values()) == NAMES
        assert project.undo()
    assert seen["mexico"] == (["mexico"], {"norway": "", "zambia": ""})
    assert seen["zambia"] == (NAMES, {})
    stages, fractions = zip(*(report for report in reports if report[0] != "Listing images"), strict=True)
    assert "norway (2 of 3): Scoring" in stages
    assert (list(fractions), fractions[-1]) == (sorted(fractions), 1)


@pytest.mark.parametrize("damaged", ["mexico", "norway"])
def test_a_site_that_fails_is_named_remembered_and_alone_tried_again(tmp_path, files, path, damaged):
    whole = files[damaged][1].read_bytes()
    files[damaged][1].write_bytes(whole[:40_000])
    done = scenes.command("detect", tmp_path / "in", "-o", path)
    assert (done.returncode, "Traceback" in done.stderr, "2 sites" in done.stdout) == (1, False, True)
    assert f"{damaged}: 2024-06-08.tif is not an image that can be read" in done.stderr
    with terrablink.open(path) as project:
        assert list(project.unfinished_sites()) == [damaged]
        assert project.notices()[0].startswith(f"{damaged} could not be detected. 2024-06-08.tif")
    files[damaged][1].write_bytes(whole)
    assert run_detection(tmp_path / "in", path) == [damaged]
    with terrablink.open(path) as project:
        assert (sorted(count_dates(project)), project.notices()) == (NAMES, [])


def test_a_failed_site_that_is_detected_by_itself_joins_the_only_other(tmp_path, path):
    files = regions.save_countries(tmp_path / "in", ["mexico", "norway"])
    whole = files["norway"][1].read_bytes()
    files["norway"][1].write_bytes(whole[:40_000])
    with pytest.raises(Error, match="1 of 2 sites failed"):
        terrablink.detect(tmp_path / "in", path)
    files["norway"][1].write_bytes(whole)
    with terrablink.detect(tmp_path / "in/norway", path) as project:
        assert (list(count_dates(project)), project.unfinished_sites()) == (["mexico", "norway"], {})


def test_an_unexpected_failure_in_scoring_holds_up_no_other_site(tmp_path, files, path, monkeypatch):
    def fail_in_norway(survey, *arguments):
        if "norway" in min(survey.files()):
            raise MemoryError
        return detect.detect_changes(survey, *arguments)

    monkeypatch.setattr(site_task, "detect_changes", fail_in_norway)
    with pytest.raises(Error, match=r"1 of 3 sites failed.*\nnorway: .*MemoryError"):
        terrablink.detect(tmp_path / "in", path)
    assert len(list((path / "sites").iterdir())) == 2
    shutil.rmtree(tmp_path / "in/norway")
    with terrablink.detect(tmp_path / "in", path) as project:
        assert (list(count_dates(project)), project.unfinished_sites()) == (["mexico", "zambia"], {})


def test_a_place_with_one_date_fails_and_a_run_in_which_all_fail_leaves_nothing(tmp_path, files, path):
    with pytest.raises(Error, match=r"All 3 sites failed"):
        terrablink.detect(tmp_path / "in", path, bands="swir1")
    assert not path.exists()
    files["norway"][0].unlink()
    with pytest.raises(Error, match=r"norway: 2024-06-08\.tif is the only date of its place"):
        terrablink.detect(tmp_path / "in", path)


def test_detecting_again_scores_only_what_differs_and_keeps_the_labels(tmp_path, files, path):
    with terrablink.detect(tmp_path / "in", path) as project:
        project.label([cue.id for cue in project.queue(3)], "cleared")
        labels, lost = project.labels(), next(iter(project.site("zambia").score_maps().values()))
    assert run_detection(tmp_path / "in", path) == []
    regions.save_site(tmp_path / "in/mexico", PLACES["mexico"], regions.CLEARINGS["mexico"], seed=77)
    lost.unlink()
    assert run_detection(tmp_path / "in", path) == ["mexico", "zambia"]
    assert run_detection(tmp_path / "in", path, method="cva") == NAMES
    with terrablink.open(path) as project:
        assert project.labels() == labels


@pytest.mark.skipif(sys.platform == "win32", reason="It needs SIGKILL")
@pytest.mark.parametrize(
    "stage", ["mexico (1 of 3): Reading metadata", "mexico (1 of 3): Grouping cues", "norway (2 of 3): Grouping cues"]
)
def test_a_killed_run_resumes_to_the_same_project(tmp_path, files, path, straight_through, stage):
    killed = subprocess.run([sys.executable, "-c", KILLED_DETECTION, tmp_path / "in", path, stage], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert run_detection(tmp_path / "in", path) == NAMES[stage.startswith("norway") :]
    assert read_state(path) == straight_through


def test_a_stopped_run_says_which_sites_it_lacks(tmp_path, files, path):
    def stop(_):
        raise Cancelled

    with pytest.raises(Cancelled):
        terrablink.detect(tmp_path / "in", path, on_stored=stop)
    with terrablink.open(path) as project:
        assert project.notices()[0].startswith("Not yet detected: norway and zambia.")


def test_a_project_of_one_site_takes_new_sites_and_more_dates(tmp_path, files, path):
    with terrablink.detect(files["mexico"], path, method="cva") as project:
        project.label(project.queue(1)[0].id, "cleared")
        labels = project.labels()
    terrablink.add(path, tmp_path / "in/zambia").close()
    terrablink.add(path, {"Far north": files["norway"]}).close()
    for name in ("mexico", "zambia"):
        save_later_date(tmp_path / "new", name)
    for _ in range(2):
        terrablink.add(path, tmp_path / "new").close()
    assert scenes.command("add", path, save_later_date(tmp_path, "norway"), "--site", "far NORTH").returncode == 0
    with terrablink.open(path) as project:
        assert count_dates(project) == {"mexico": 3, "zambia": 3, "Far north": 3}
        assert (project.labels(), {site.settings.method for site in project.sites()}) == (labels, {"cva"})


def test_a_single_date_of_another_place_begins_no_site(tmp_path, files, path):
    terrablink.detect({name: files[name] for name in ("mexico", "zambia")}, path).close()
    with pytest.raises(Error, match="only date of its place"):
        terrablink.add(path, files["norway"][0])
    with pytest.raises(Error, match=r"no site 'mexcio'.*mexico and zambia"):
        terrablink.add(path, {"mexcio": save_later_date(tmp_path, "mexico")})
    with terrablink.open(path) as project:
        assert (count_dates(project), project.unfinished_sites()) == ({"mexico": 2, "zambia": 2}, {})


def test_a_reviewed_site_is_not_replaced_by_another_place_of_its_name(tmp_path, files, path):
    with terrablink.detect({"a": files["mexico"], "b": files["zambia"]}, path) as project:
        project.teach(*regions.xy("mexico", regions.CLEARINGS["mexico"][0]), "cleared", site="a")
    with pytest.raises(Error, match=r"1 of 2 sites failed.*\na: .*another place"):
        terrablink.detect({"a": files["norway"], "b": files["norway"]}, path)
    with terrablink.open(path) as project:
        assert [site.crs.to_epsg() for site in project.sites()] == [32613, 32632]


def test_pairs_with_no_crs_are_sites_and_alone_take_the_pixel_size(tmp_path, path):
    regions.save_countries(tmp_path / "in", ["mexico"])
    with pytest.raises(Error, match="cannot be -1 m wide"):
        terrablink.detect(tmp_path / "in", path, pixel_size=-1)
    save_plain_pair(tmp_path / "in/flood")
    with terrablink.detect(tmp_path / "in", path, pixel_size=2) as project:
        assert {site.name: site.pixel_size for site in project.sites()} == {"flood": 2, "mexico": None}
    with terrablink.add(path, save_plain_pair(tmp_path / "fire", 1)) as project:
        assert count_dates(project) == {"flood": 2, "mexico": 2, "fire": 2}


def write_area(path, name):
    corners = (PLACES[name]["transform"] @ corner for corner in [(0, 0), (60, 60)])
    ring = shapely.multipoints(list(corners)).envelope
    crs = f'"crs": {{"type": "name", "properties": {{"name": "{PLACES[name]["crs"]}"}}}}'
    feature = f'{{"type": "Feature", "properties": {{}}, "geometry": {shapely.to_geojson(ring)}}}'
    path.write_text(f'{{"type": "FeatureCollection", {crs}, "features": [{feature}]}}')
    return path


@pytest.mark.parametrize("by_name", [False, True])
def test_an_area_drops_the_sites_outside_it(tmp_path, files, path, by_name):
    area = write_area(tmp_path / "area.geojson", "zambia")
    with terrablink.detect(files if by_name else tmp_path / "in", path, aoi=area) as project:
        assert (list(count_dates(project)), project.unfinished_sites()) == (["zambia"], {})
        assert project.site().survey.grid.width < regions.SIZE
    assert not terrablink.update(path).sites
    shutil.rmtree(tmp_path / "in/zambia")
    del files["zambia"]
    with pytest.raises(Error, match=r"area\.geojson holds no polygon that overlaps any of the sites"):
        terrablink.detect(files if by_name else tmp_path / "in", tmp_path / "none.blink", aoi=area)
    assert not (tmp_path / "none.blink").exists()


def test_files_that_were_not_chosen_from_a_shared_folder_stay_ignored(tmp_path, files, path, monkeypatch):
    monkeypatch.setattr(arrivals, "QUIET_S", 0)
    flat = {name: [file.rename(tmp_path / "in" / f"{name}_{file.name}") for file in its] for name, its in files.items()}
    terrablink.detect({name: flat[name] for name in ("mexico", "zambia")}, path).close()
    save_later_date(tmp_path / "in", "zambia")
    assert list(terrablink.update(path).sites) == ["zambia"]


def test_each_site_takes_the_tiles_of_a_dem_that_lie_under_it(tmp_path, files, path):
    for name in ("mexico", "zambia"):
        scenes.write(tmp_path / f"heights/{name}.tif", scenes.ground(regions.SIZE)[0], place=PLACES[name])
    with terrablink.detect(tmp_path / "in", path, dem=tmp_path / "heights") as project:
        tiles = [[tile.bands[0].address.name for tile in site.survey.dem_tiles] for site in project.sites()]
        assert tiles == [["mexico.tif"], [], ["zambia.tif"]]
        assert project.notices() == ["norway: The DEM does not reach this site."]


def test_a_change_that_two_sites_share_is_one_cue(tmp_path, path):
    ground = scenes.ground(200)
    after = scenes.planted(ground, (60, 110), side=regions.SIDE)
    for name, left, days in [("west", 0, regions.DAYS), ("east", 72, ("2023-06-06", "2024-06-11"))]:
        place = {**scenes.UTM, "transform": scenes.UTM["transform"] @ Affine.translation(left, 0)}
        pair = {day: image[:, :128, left : left + 128] for day, image in zip(days, (ground, after), strict=True)}
        scenes.save_on(tmp_path / "in" / name, pair, place=place)
    with terrablink.detect(tmp_path / "in", path) as project:
        assert list(count_dates(project)) == ["east", "west"]
        assert sum(cue.area_m2 > regions.CLEARING_M2 / 2 for cue in project.queue()) == 1


def test_the_limit_on_cues_is_for_each_site(tmp_path, files, path, straight_through, monkeypatch):
    monkeypatch.setattr(detect, "MAX_CUES", 1)
    with terrablink.detect(tmp_path / "in", path) as project:
        assert sorted({cue.site for cue in project.queue()}) == NAMES
        assert len(project.queue()) < len(straight_through[1])


def test_saved_groups_are_checked_first_and_applied_last(tmp_path, files, path):
    with terrablink.detect(files["mexico"], tmp_path / "first.blink") as project:
        project.label(project.queue(1)[0].id, "cleared", "important")
        project.save_groups(tmp_path / "groups.json")
    with pytest.raises(Error, match="not a file of saved groups"):
        terrablink.detect(tmp_path / "in", path, groups=files["mexico"][0])
    assert not path.exists()
    assert scenes.command("detect", tmp_path / "in", "-o", path, "--groups", tmp_path / "groups.json").returncode == 0
    with terrablink.open(path) as project:
        assert [(group.name, group.interest) for group in project.groups()] == [("cleared", "important")]


def test_all_sites_share_the_principal_components_of_an_image_model(tmp_path, tiny_model, path):
    files = regions.save_countries(tmp_path / "in", ["mexico", "zambia"])
    terrablink.detect(files, path, model=tiny_model).close()
    first, second = (one.embeddings for one in read_detections(path).values())
    assert first.reduction == second.reduction


@ON_A_CLUSTER
def test_whole_sites_on_a_cluster_give_the_same_project_though_a_worker_is_lost(
    tmp_path, files, path, straight_through, monkeypatch
):
    lost = []
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(silence_logs=60, **options) as cluster, monkeypatch.context() as patch:

        def lose_a_worker(stage, _):
            if stage.endswith("Scoring") and not lost:
                lost.append(cluster.workers[0].process.process._process)
                lost[0].kill()

        patch.setattr(site_task, "detect_changes", lambda *_: pytest.fail("a site was scored here"))
        address = cluster.scheduler_address
        assert run_detection(tmp_path / "in", path, scheduler=address, progress=lose_a_worker) == NAMES
        assert (bool(lost), read_state(path)) == (True, straight_through)

        for name in NAMES:
            save_later_date(tmp_path / "new", name)
        shutil.copytree(path, tmp_path / "here.blink")
        terrablink.add(path, tmp_path / "new", scheduler=address).close()

        scenes.write(files["norway"][1], scenes.ground(regions.SIZE) * 0, names=scenes.BANDS, place=PLACES["norway"])
        with pytest.raises(Error, match=r"1 of 3 sites failed.*\nnorway: .*no valid pixel"):
            terrablink.detect(tmp_path / "in", tmp_path / "failed.blink", scheduler=address)
    regions.save_countries(tmp_path / "in")
    terrablink.add(tmp_path / "here.blink", tmp_path / "new").close()
    assert read_state(path) == read_state(tmp_path / "here.blink")
