"""From a key press to the re-ranked queue and board, with 40,000 cues and 500 labels.

python tests/benchmarks/relabel.py

The cues are the coast sample's, repeated with noise. The time includes writing the label to disk
and painting everything in the window that it changed.
"""

import tempfile
import time
from importlib import resources

import numpy as np
from harness import idle, ms, press, timed, until, window_with_view
from PySide6.QtCore import QCoreApplication

import terrablink
from terrablink.project.storage import site_cues

CUES, LABELS = 40_000, 500


def enlarge(project):
    real, rng = project.stored_cues(project.all_cues()), np.random.default_rng(0)
    many = []
    for number in range(CUES):
        record = real[number % len(real)]
        features = np.frombuffer(record.features, "<f4")
        noisy = (features * rng.normal(1, 0.2, len(features))).astype("<f4").tobytes()
        x, y = project.site().survey.grid.to_xy(*rng.uniform(0, 1000, 2))
        many.append(record._replace(id=f"c{number:013x}", x=float(x), y=float(y), features=noisy))
    start = time.perf_counter()
    site_cues.store_cues_with_tree(project._journal.store, many, project._journal.get_detection())
    print(f"tree, rarity and crowding of {CUES:,} cues, stored: {time.perf_counter() - start:.1f} s (goal 10)")


def main():
    with tempfile.TemporaryDirectory() as folder:
        with terrablink.detect(str(resources.files("terrablink.samples") / "coast"), f"{folder}/p.blink") as project:
            enlarge(project)
            for number in range(LABELS):
                project.label(project.queue(1)[0].id, f"group {number % 8}", ("ignore", "important")[number % 2])
        window = window_with_view(900, 700)
        window.context.projects.open([f"{folder}/p.blink"])
        until(lambda: window.context.session.project and window.context.settled)
        press(window, "B")
        press(window, "Down")
        for title, keys in (("label", "12345678" * 5), ("undo", ["Ctrl+Z"] * 20)):
            times = []
            for key in keys:
                idle(0.4)
                with timed(times):
                    press(window, key)
                    QCoreApplication.sendPostedEvents()  # paints whatever has changed
            print(f"{title}: {ms(times)} (goal 50)")
        window.close()


if __name__ == "__main__":
    main()
