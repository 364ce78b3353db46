"""An editable install finds every file, so only this shows what a wheel would lack."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def test_every_package_is_shipped():
    folders = {file.parent.relative_to(ROOT / "app") for file in (ROOT / "app/terrablink").rglob("*.py")}
    assert {".".join(folder.parts) for folder in folders} - set(SETUP["packages"]) == set()


def test_every_resource_is_shipped():
    folder = ROOT / "resources"
    patterns = [*SETUP["package-data"]["terrablink.resources"], "*.py"]
    shipped = {file for pattern in patterns for file in folder.glob(pattern)}
    assert {file for file in folder.iterdir() if file.is_file()} == shipped
