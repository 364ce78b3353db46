"""A detection that waits for the analyst. It has a module of its own, so that the window's other process finds it."""

import time

import terrablink
from terrablink.project import creation


def detect_once_labelled(images, path, progress):
    """Go on from a site only once the project has a label."""

    def wait(_):
        with terrablink.open(path) as project:
            while not project.labels():
                progress("Waiting for a label", 0)
                time.sleep(0.05)

    return creation.detect(images, path, progress=progress, on_stored=wait)
