import shutil

import pytest


@pytest.fixture
def touring(analyst, three_countries, tmp_path):
    """An analyst who has opened a project of three sites."""
    analyst.open(shutil.copytree(three_countries, tmp_path / "region.blink"))
    assert not analyst.dialogs()
    return analyst
