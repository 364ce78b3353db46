"""The packages in `plugins/` are installed by pip into temporary folders, which only child processes can see.

So this process plays a colleague who lacks them.
"""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import scenes
import terrablink
from terrablink import Error
from terrablink.export import export


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """For each package, the folder that it is installed in."""
    scratch = tmp_path_factory.mktemp("plugins")
    folders = {}
    for name in ("acme", "faulty"):
        source = shutil.copytree(Path(__file__).parent / "plugins" / name, scratch / "source" / name)
        folders[name] = scratch / name
        offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", *offline, "-t", folders[name], source], check=True
        )
    return folders


def environment(*folders):
    paths = [*map(str, folders), os.environ.get("PYTHONPATH", "")]
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def run_script(script, *folders, cwd):
    """Gives the JSON that it prints, and its standard error."""
    words = [sys.executable, "-c", textwrap.dedent(script)]
    result = subprocess.run(words, cwd=cwd, env=environment(*folders), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout), result.stderr


def write_delivery(folder, month, image):
    scene = f"ACME1_2024{month:02}15T101500"
    scenes.write(folder / f"{scene}_MS.tif", image[:0:-1])
    scenes.write(folder / f"{scene}_CLOUD.tif", np.zeros(image.shape[1:]), "uint8")
    (folder / f"{scene}_SUN.tif").write_text("An auxiliary file is never opened.")


@pytest.fixture(scope="module")
def detected(installed, tmp_path_factory):
    """A project that the command line made with the provider, the detector and the feature."""
    folder = tmp_path_factory.mktemp("site")
    for month, image in enumerate(scenes.pair(), 1):
        write_delivery(folder / "in", month, image)
    env = environment(installed["acme"]) | {"TERRABLINK_HOME": str(folder / "home")}
    result = scenes.command("detect", folder / "in", "-o", folder / "site.blink", "--method", "greatest", env=env)
    assert (result.returncode, result.stderr) == (0, "")
    return folder / "site.blink"


@pytest.fixture
def site(detected, tmp_path):
    return shutil.copytree(detected, tmp_path / "site.blink")


def test_the_command_line_uses_a_provider_a_detector_and_an_export_format(installed, site, tmp_path):
    with terrablink.open(site) as project:
        later = project.site().survey.acquisitions[1]
        assert (later.sensor, later.band_names) == ("Acme", ("nir", "red", "green"))
        assert [mask.kind for mask in later.granules[0].masks] == ["flag"]
        assert project.site().settings.method == "greatest"
        best = project.queue(1)[0]
        assert scenes.near(best)
        project.label(best.id, "roof", "important")
    result = scenes.command("export", site, tmp_path / "peaks.xy", env=environment(installed["acme"]))
    assert (result.returncode, result.stderr) == (0, "")
    assert (tmp_path / "peaks.xy").read_text() == f"{best.x} {best.y}\n"


def test_python_uses_all_four_also_if_the_plugin_is_imported_first(installed, detected, tmp_path):
    script = f"""
        import terrablink_acme
        import json, terrablink
        from terrablink.export import export

        with terrablink.detect({str(detected.parent / "in")!r}, "site.blink", method="greatest") as project:
            best = project.queue(1)[0]
            project.label(best.id, "roof")
            export(project, "peaks.xy")
            print(json.dumps([best.x, best.y, project.features([best.id])["glare"].item()]))
    """
    (x, y, glare), messages = run_script(script, installed["acme"], cwd=tmp_path)
    assert (x, y) == pytest.approx(scenes.xy(scenes.SPOT), abs=21)
    assert glare > 3  # the planted object is far brighter than the ground
    assert (tmp_path / "peaks.xy").read_text() == f"{x} {y}\n"
    assert not messages


def test_a_colleague_without_the_plugins_reviews_and_hands_the_work_back(installed, site, tmp_path):
    with terrablink.open(shutil.copytree(site, tmp_path / "copy.blink"), analyst="ben") as project:
        best = project.queue(1)[0]
        assert project.why(best.id)
        assert "features that this installation lacks: glare" in project.notices()[-1]
        project.label(best.id, "roof", "important")
        project.teach(best.x, best.y, "roof")
        assert project.map("roof").area_px > 0
        export(project, tmp_path / "report.html")
    script = f"""
        import json, terrablink

        with terrablink.open("site.blink") as project:
            project.merge("copy.blink")
            print(json.dumps([project.labels(), project.features([{best.id!r}])["glare"].item()]))
    """
    (labels, glare), _ = run_script(script, installed["acme"], cwd=tmp_path)
    assert labels == {best.id: "roof"}
    assert glare > 3


def test_a_colleague_who_asks_for_what_needs_a_plugin_is_told_and_loses_nothing(site, tmp_path):
    new_date = scenes.write(tmp_path / "2024-03-15.tif", scenes.ground()[:0:-1], names=("nir", "red", "green"))
    with terrablink.open(site) as project:
        project.label(project.queue(1)[0].id, "roof")
        labels = project.labels()
        with pytest.raises(Error, match=r"no method 'greatest'.*plug-in"):
            terrablink.add(site, new_date)
        with pytest.raises(Error, match=r"no method 'greatest'.*plug-in"):
            project.compare("2024-01", "2024-02")
        with pytest.raises(Error, match=r"peaks\.xy names no format"):
            export(project, tmp_path / "peaks.xy")
    with terrablink.open(site) as project:
        assert (project.labels(), len(project.site().survey.acquisitions)) == (labels, 2)


def test_a_colleague_can_detect_again_with_a_built_in_method(site, detected):
    with terrablink.open(site) as project:
        project.label(project.queue(1)[0].id, "roof")
        labels = project.labels()
    with terrablink.detect(sorted(detected.parent.glob("in/*_MS.tif")), site) as project:
        assert project.labels() == labels


def test_faulty_plugins_are_each_skipped_with_one_line_and_the_rest_works(installed, detected, tmp_path):
    script = f"""
        import json, terrablink
        from terrablink.export import export

        for method in ("multiview", "greatest"):
            with terrablink.detect({str(detected.parent / "in")!r}, "site.blink", method=method) as project:
                best = project.queue(1)[0]
                export(project, "peaks.xy")
                export(project, "cues.csv", overwrite=True)
        print(json.dumps([best.x, best.y]))
    """
    peak, messages = run_script(script, installed["acme"], installed["faulty"], cwd=tmp_path)
    assert peak == pytest.approx(scenes.xy(scenes.SPOT), abs=21)
    assert (tmp_path / "cues.csv").stat().st_size > len("half")

    built_in = "Terrablink has a built-in of that name"
    reasons = {
        "provider 'landsat'": built_in,
        "method 'multiview'": built_in,
        "cue feature 'texture'": built_in,
        "export format 'csv'": built_in,
        "method 'greatest'": "the package terrablink-acme has one of that name",
        "export format 'table'": "the suffix .csv belongs to the format 'CSV'",
    }
    types = {"provider": "Callable", "method": "Detector", "cue feature": "FeatureGroup", "export format": "Format"}
    for kind, expected_type in types.items():
        reasons[f"{kind} 'absent'"] = "ModuleNotFoundError: No module named 'no_such_module'"
        reasons[f"{kind} 'number'"] = f"terrablink_faulty:NUMBER is of type int, not {expected_type}"
    assert sorted(messages.splitlines()) == sorted(
        f"The {plugin} of the package terrablink-faulty was skipped: {reason}. Update or uninstall that package."
        for plugin, reason in reasons.items()
    )


def test_a_plugin_that_fails_in_use_is_named_and_harms_no_file(installed, tmp_path):
    images = scenes.save(tmp_path / "in", *scenes.pair())
    for name in ("raises.tif", "mistyped.tif"):
        shutil.copy(images[0], tmp_path / name)
    (tmp_path / "earlier.crash").write_text("whole")
    script = """
        import json, terrablink
        from terrablink.export import export

        def refusal(function, *arguments, **options):
            try:
                function(*arguments, **options)
            except terrablink.Error as error:
                return str(error)

        with terrablink.detect("in", "site.blink") as project:
            project.label(project.queue(1)[0].id, "roof")
            print(json.dumps([
                refusal(terrablink.detect, "in", "site.blink", method="absent"),
                refusal(terrablink.detect, "in", "site.blink", method="crashing"),
                refusal(terrablink.add, "site.blink", "raises.tif"),
                refusal(terrablink.add, "site.blink", "mistyped.tif"),
                refusal(export, project, "earlier.crash", overwrite=True),
            ]))
    """
    refusals, _ = run_script(script, installed["faulty"], cwd=tmp_path)
    causes = ["no_such_module", "singular matrix", "no such band", "not a Claim", "out of ink"]
    for refusal, cause in zip(refusals, causes, strict=True):
        assert "terrablink-faulty" in refusal
        assert cause in refusal
    assert (tmp_path / "earlier.crash").read_text() == "whole"
    with terrablink.open(tmp_path / "site.blink") as project:
        assert list(project.labels().values()) == ["roof"]


def test_a_full_disk_is_not_blamed_on_the_plugin(installed, site, tmp_path):
    result = scenes.command("export", site, tmp_path / "full.crash", env=environment(installed["faulty"]))
    last_line = result.stderr.splitlines()[-1]
    assert result.returncode == 1
    assert "full.crash cannot be written: No space left on device. Check the free space" in last_line
    assert "package" not in last_line
    assert not (tmp_path / "full.crash").exists()


def test_the_window_offers_plugins_and_names_the_skipped_ones(installed, detected):
    """The window's menus are made on import, so `ui/with_plugins.py` needs a process of its own."""
    env = environment(installed["acme"], installed["faulty"]) | {"ACME_DELIVERY": str(detected.parent / "in")}
    words = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        Path(__file__).parent / "ui/with_plugins.py",
    ]
    result = subprocess.run(words, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("words", ["--help", "detect --help", "export --help"])
def test_help_loads_no_plugin(installed, words):
    env = environment(installed["acme"], installed["faulty"]) | {"PYTHONPROFILEIMPORTTIME": "1"}
    result = scenes.command(*words.split(), env=env)
    assert result.returncode == 0
    assert "terrablink.cli" in result.stderr
    assert not any(package in result.stderr for package in ("terrablink_acme", "terrablink_faulty", "was skipped"))
