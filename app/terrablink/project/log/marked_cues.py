"""Cues that come from the analyst: a marked change, a search for more like one, and a comparison of two periods."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from terrablink.change import similarity_search
from terrablink.change.cue_evidence import DatedOutline, measure_outlines
from terrablink.change.cues.cue import GridCue
from terrablink.change.preparation import Dates, open_dates
from terrablink.errors import Error
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.progress import Progress, silent
from terrablink.project.log.journal import Journal
from terrablink.project.storage import coordinates, cue_matching, embedding_files, folder
from terrablink.project.storage.cue_table import Cue
from terrablink.project.storage.records import Detection, StoredCue, conform_cues
from terrablink.project.storage.stored_events import Edit

MAX_COMPARED = 500


@dataclass(frozen=True)
class Searcher:
    """Measures new cues. It only reads imagery, so it can run on another thread or in another process."""

    detection: Detection
    suspected_clouds: dict[str, CloudMask]
    project: Path

    def _reading(self) -> AbstractContextManager[Dates]:
        return open_dates(
            self.detection.survey,
            self.detection.settings,
            folder.overview_file(self.detection.find_folder(self.project)),
            self.suspected_clouds,
        )

    def mark(self, shape_px: shapely.Geometry, before: int, after: int, origin: str = "marked") -> StoredCue:
        """Measure a cue of a point or polygon in grid pixels. `before` and `after` are the indexes of acquisitions."""
        survey = self.detection.survey
        if not 0 <= before < after < len(survey.acquisitions):
            raise Error("A change lies between two dates. Choose an earlier and a later one.")
        outline = DatedOutline(similarity_search.outline_mark(shape_px, survey.grid), before, after)
        return self.measure([outline], origin)[0]

    def measure(self, outlines: Sequence[DatedOutline], origin: str, progress: Progress = silent) -> list[StoredCue]:
        """A cue for each outline, in order. Equal outlines on equal dates have one id."""
        with self._reading() as dates:
            return self._to_stored(measure_outlines(dates, outlines, progress), dates, origin)

    def similar(self, cue: Cue, count: int, progress: Progress = silent) -> list[StoredCue]:
        """The places in the whole scene that changed as a cue did on its two dates. Most alike first."""
        if cue.site != self.detection.site:
            raise Error(f"That cue lies at {cue.site}, and this would search {self.detection.site}. Search there.")
        survey = self.detection.survey
        col, row = survey.grid.to_pixel(cue.x, cue.y)
        with self._reading() as dates:
            if not ({cue.before_frame, cue.after_frame} <= dates.index_of.keys() and survey.grid.holds(col, row)):
                raise Error("This cue's imagery is no longer part of the project. Choose another cue.")
            before, after = dates.index_of[cue.before_frame], dates.index_of[cue.after_frame]
            example = similarity_search.SimilarityQuery(before, after, int(row), int(col), cue.area_px)
            found = similarity_search.find_similar_cues(
                dates, embedding_files.open_store(self.detection, self.project), example, count, progress
            )
            # Likeness is not an anomaly score.
            return [one._replace(score=0.0, pair_score=0.0) for one in self._to_stored(found, dates, "similar")]

    def compare(self, before: Sequence[int], after: Sequence[int], progress: Progress = silent) -> list[StoredCue]:
        """The strongest changes between two dates or periods, each given as acquisitions' numbers. Best first."""
        from terrablink.change.detect import compare_periods  # a review opens sooner without it

        with self._reading() as dates:
            return self._to_stored(compare_periods(dates, before, after, progress)[:MAX_COMPARED], dates, "compared")

    def _to_stored(self, cues: Sequence[GridCue], dates: Dates, origin: str) -> list[StoredCue]:
        placed = conform_cues(
            coordinates.to_stored_cues(cues, self.detection, origin), dates.layout, self.detection.layout
        )
        return embedding_files.fill_embeddings(placed, self.detection, self.project)


def _require_same_layout(journal: Journal, cues: Sequence[StoredCue]) -> None:
    value_bytes = np.dtype("<f4").itemsize
    if any(len(cue.features) != value_bytes * len(journal.get_detection(cue.site).layout.keys) for cue in cues):
        raise Error(f"{journal.path.name} has just been detected again with other bands or another model. Try again.")


def store_mark(journal: Journal, cue: StoredCue, group: str, interest: str | None) -> None:
    """Store and label a cue that `Searcher.mark` measured."""

    def edits() -> list[Edit]:
        return [*journal.label_edits([cue.id], group, interest), journal.cue_edit("shown", cue.id, True)]

    _require_same_layout(journal, [cue])
    journal.act("mark", edits, [cue])


def store_similar(journal: Journal, found: Sequence[StoredCue], action: str = "search") -> list[str]:
    """Store the found cues whose places have none, and return the id of the cue at each place."""
    _require_same_layout(journal, found)
    if not found:
        return []
    detection = journal.get_detection(found[0].site)
    known = journal.shown_cues(detection.site)
    matched = cue_matching.matches(found, known, detection.survey.grid)
    new = [cue for cue, at in zip(found, matched, strict=True) if at is None]
    journal.act(action, lambda: [journal.cue_edit("shown", cue.id, True) for cue in new], new)
    return [cue.id if at is None else known[at].id for cue, at in zip(found, matched, strict=True)]
