"""Running the jobs of one site or many. A site that fails is remembered, and holds up no other.

Sites are stored in the order of their jobs, wherever they are scored. So a run that is stopped and started again, or
that loses a worker, leaves the same project as one that goes straight through.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from terrablink.change.detect import RunOptions
from terrablink.change.runners import Cluster, ClusterLost, open_cluster
from terrablink.cores import release_freed_memory
from terrablink.errors import Cancelled, Error, WouldBill, WouldConnect
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.imagery.inputs import Input
from terrablink.progress import Progress, silent
from terrablink.project import home
from terrablink.project.batch import plans
from terrablink.project.batch.jobs import NewDates, Outcome, SiteJob
from terrablink.project.batch.revisions import Revisions
from terrablink.project.batch.site_task import ScoredSite, SiteTask, pack_task, score_apart, score_site
from terrablink.project.batch.site_writer import SiteWriter
from terrablink.project.storage import embedding_files, folder
from terrablink.project.storage.records import Detection

_SITES_FOR_EACH_WORKER = 2  # one at work and one ready, so that no worker waits for the project
_SCORING_SHARE = 0.8  # of a site's part of the progress bar


def detect_sites(
    path: Path,
    jobs: Sequence[SiteJob],
    *,
    progress: Progress = silent,
    scheduler: str | None = None,
    analyst: str | None = None,
    on_stored: Callable[[str], None] | None = None,
    tile_px: int | None = None,
    dem: Input | None = None,
) -> Outcome:
    """Do each job in the project at `path`, which is locked meanwhile, and is made if need be.

    Each site is committed as it finishes, and then named to `on_stored`. Of several, one that the project already holds
    just so is left alone. With a `scheduler`, each of several sites is a task, and a single site spreads its tiles.
    `dem` is the one that the jobs were given, which the project remembers for the sites that come later.
    """
    analyst = analyst or home.analyst()
    with ExitStack() as stack:
        stack.enter_context(folder.lock_project(path))
        if any(job.name for job in jobs):
            stack.enter_context(folder.expect_sites(path))
        writer = stack.enter_context(closing(SiteWriter(path, analyst, dem)))
        revisions = stack.enter_context(closing(Revisions(path, analyst)))
        run = _Run(writer, revisions, jobs, RunOptions(progress, scheduler, tile_px), on_stored)
        run.begin()
        if scheduler and len(jobs) > 1:
            run.score_on(stack.enter_context(open_cluster(scheduler)))
        else:
            run.score_here()
        return run.finish()


class _SentSite(NamedTuple):
    number: int
    task: SiteTask
    future: Any


class _Run:
    """One pass through some jobs, which its methods know by number."""

    def __init__(
        self,
        writer: SiteWriter,
        revisions: Revisions,
        jobs: Sequence[SiteJob],
        options: RunOptions,
        on_stored: Callable[[str], None] | None,
    ) -> None:
        self._writer, self._revisions, self._jobs, self._options = writer, revisions, jobs, options
        self._on_stored = on_stored
        self._is_of_several = len(jobs) > 1
        self._outcome = Outcome(len(jobs))
        self._done_sites = 0.0

    def begin(self) -> None:
        """Note the new sites as waiting, so that a project whose run was stopped says what it lacks."""
        writer, before = self._writer, self._writer.unfinished.entries
        new = [job for job in self._jobs if self._is_of_several and job.name not in writer.detections]
        writer.unfinished.expect({job.name: (job.source, job.request) for job in new if job.name})
        if writer.unfinished.entries != before:
            writer.save_unfinished()

    def finish(self) -> Outcome:
        self._done_sites = len(self._jobs)
        self._outcome.revised = self._revisions.store(self._outcome.added, partial(self._report, None))
        return self._outcome

    def score_here(self) -> None:
        for number in range(len(self._jobs)):
            if task := self._try_planning(number):
                self._score_here(number, task)
            self._count_done(number)

    def score_on(self, cluster: Cluster) -> None:
        """Keep a few sites at work on each worker. Their results wait there until it is their turn to be stored."""
        sent: deque[_SentSite] = deque()

        def receive_until(most_left: int) -> None:
            while sent and (len(sent) > most_left or sent[0].future.done()):
                self._receive(cluster, sent.popleft())

        for number in range(len(self._jobs)):
            task = self._try_planning(number)
            if task and task.is_portable:
                work = partial(score_apart, pack_task(task), self._options.tile_px)
                sent.append(_SentSite(number, task, cluster.start(work)))
                is_awaited = task.embedding_job and not task.embedding_job.known  # for its principal components
                receive_until(0 if is_awaited else _SITES_FOR_EACH_WORKER * cluster.count_workers() - 1)
            elif task:
                receive_until(0)
                self._score_here(number, task)
            if not sent:
                self._count_done(number)
        receive_until(0)

    def _score_here(self, number: int, task: SiteTask) -> None:
        options = replace(self._options, progress=partial(self._report, number))
        with self._catch_failure(number), score_site(task, self._writer.path, options) as scored:
            self._store(task, scored)
        self._conclude(number, task.site)

    def _receive(self, cluster: Cluster, sent: _SentSite) -> None:
        with self._catch_failure(sent.number):
            packed = cluster.wait_for(sent.future, partial(self._report, sent.number, "Scoring", 0))
            self._store(sent.task, packed.unpack(self._writer.path))
        self._conclude(sent.number, sent.task.site)

    def _try_planning(self, number: int) -> SiteTask | None:
        with self._catch_failure(number):
            return self._plan(number)
        return None

    def _plan(self, number: int) -> SiteTask | None:
        """Read a job's imagery. None if there is nothing to do."""
        job, writer, progress = self._jobs[number], self._writer, partial(self._report, number)
        known = self._find_known(job)
        wanted = job.prepare(known, progress)
        if isinstance(wanted, NewDates):
            assert known
            task = plans.plan_dates(writer, known, wanted, progress)
            if writer.read_log().events:  # or there is no map
                self._revisions.note_totals(known.site, progress)
            return task
        if wanted:
            task = plans.plan_survey(writer, job.name, known, wanted, progress)
            if not (known and self._is_of_several and plans.is_done(task, writer.path)):
                return task
            self._outcome.unchanged.append(known.site)
            self._remove_unused_files(known)  # a run may have been stopped just after storing it
        if job.name and writer.unfinished.discard(job.name):
            writer.save_unfinished()
        return None

    def _find_known(self, job: SiteJob) -> Detection | None:
        detections = self._writer.detections
        if job.name is not None:
            return detections.get(job.name)
        if len(detections) > 1:
            raise Error(f"{self._writer.path.name} has several sites. Name one of: {join_names(list(detections))}.")
        return next(iter(detections.values()), None)

    def _store(self, task: SiteTask, scored: ScoredSite) -> None:
        self._writer.write(scored, task.added)
        self._outcome.stored.append(task.site)
        if task.earlier:
            self._outcome.added[task.site] = list(task.added)

    def _conclude(self, number: int, site: str) -> None:
        """Count a site as done. If it was stored, tidy its folder and tell the caller."""
        self._count_done(number)
        if self._outcome.stored[-1:] != [site]:
            return
        self._remove_unused_files(self._writer.detections[site])
        if self._on_stored:
            self._on_stored(site)
        if self._is_of_several:
            self._report(number, "Stored", 0)

    def _remove_unused_files(self, detection: Detection) -> None:
        """Delete a stored site's checkpoint, and the score maps and embeddings that it does not name."""
        site_folder = detection.find_folder(self._writer.path)
        folder.discard_checkpoint(site_folder)
        folder.remove_unused_score_maps(site_folder, detection.score_maps)
        embedding_files.remove_unused(detection, self._writer.path)

    def _count_done(self, number: int) -> None:
        self._done_sites = max(self._done_sites, number + 1)
        if self._is_of_several:
            release_freed_memory()

    def _report(self, number: int | None, stage: str, fraction: float) -> None:
        """Of several sites, the stage names the site, and the fraction is of the whole run."""
        if not self._is_of_several:
            self._options.progress(stage, fraction)
            return
        if number is not None:
            if stage == "Scoring":
                self._done_sites = max(self._done_sites, number + _SCORING_SHARE * fraction)
            stage = f"{self._jobs[number].name} ({number + 1:,} of {len(self._jobs):,}): {stage}"
        self._options.progress(stage, self._done_sites / len(self._jobs))

    @contextmanager
    def _catch_failure(self, number: int) -> Iterator[None]:
        """Whatever goes wrong at one site is that site's failure, unless it would stop all the others too."""
        try:
            yield
        except (Cancelled, WouldBill, WouldConnect, ClusterLost):
            raise
        except Error as error:
            self._note_failure(self._jobs[number], error)
        except Exception as error:
            if not self._is_of_several:
                raise
            advice = "Detect this site by itself to see the details."
            self._note_failure(self._jobs[number], Error(f"It met an unexpected {error!r}. {advice}"))

    def _note_failure(self, job: SiteJob, error: Error) -> None:
        if not self._is_of_several:
            self._outcome.failures[job.name or next(iter(self._writer.detections), self._writer.path.stem)] = error
        elif job.name:
            self._outcome.failures[job.name] = Error(str(error))  # its traceback would hold on to the site's pixels
            self._writer.unfinished.note_failure(job.name, str(error), job.source, job.request)
            self._writer.save_unfinished()
        if job.name and job.name not in self._writer.detections:
            folder.remove_unused_site(folder.find_site_folder(self._writer.path, job.name))
