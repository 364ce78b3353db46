import pickle

import pytest


@pytest.fixture(autouse=True)
def samples_drawn_here(monkeypatch):
    """The window draws a sample in another process, which the tests' seed would not reach."""

    def run_here(function, step):
        return pickle.loads(pickle.dumps(function))

    monkeypatch.setattr("terrablink.ui.map.accuracy_check.make_subprocess_task", run_here)
