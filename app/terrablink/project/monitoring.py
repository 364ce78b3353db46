"""Adding whatever has arrived in a project's folders, or in its saved search."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from terrablink import catalogue
from terrablink.change.detect import Running
from terrablink.errors import Error, WouldConnect
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.inputs import Input
from terrablink.progress import Progress, silent
from terrablink.project import catalogue_start, creation, home
from terrablink.project.log.journal import Journal
from terrablink.project.log.updates import Revision
from terrablink.project.maps.assessment import GroupCheck
from terrablink.project.storage import fingerprints, folder, relocation
from terrablink.project.watch import watched_folders
from terrablink.project.watch.arrivals import arrivals


@dataclass(frozen=True)
class Update:
    """What one update did. `Project.news` says what is new to an analyst, over all updates."""

    dates: tuple[Acquisition, ...] = ()
    """Those that were added, or gained a piece."""
    waiting: tuple[str, ...] = ()
    """A sentence for each thing that the next update will try again."""
    left_out: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()
    """A sentence for each scene that could not be fetched. These are tried again too."""
    revised: tuple[Revision, ...] = ()
    """The earlier totals, by group and year, that the new dates have changed."""
    checked: tuple[str, ...] = ()
    """The groups whose estimates now cover only what there was before. `sample(..., extend=True)` extends them."""

    @property
    def about_figures(self) -> list[str]:
        """A sentence for each total and estimate that it has touched."""
        extending = "still holds for the dates that were checked. To cover the new ones, use Map > Extend the check."
        return [
            *(f"Revised: {revision}." for revision in self.revised),
            *(f"The estimate of {group} {extending}" for group in self.checked),
        ]

    def __str__(self) -> str:
        if not self.dates:
            return "No new dates."
        count = len(self.dates)
        return (
            f"Added {count:,} date{'s' * (count != 1)}: {', '.join(acquisition.title for acquisition in self.dates)}."
        )


def update(
    project: Input,
    *,
    requester_pays: bool = False,
    connect: bool = False,
    model: Input | None = None,
    scheduler: str | None = None,
    analyst: str | None = None,
    progress: Progress = silent,
) -> Update:
    """Add the new dates, and keep every label. The project may be open elsewhere meanwhile.

    It raises `WouldBill` and `WouldConnect` rather than ask, and `Error` if another detection is at work.
    `model` is as for `add`.
    """
    path = folder.finished_project(project)
    with folder.locked(path), closing(Journal(path, analyst or home.analyst())) as journal:
        known = journal.detection
        relocation.require(known.survey)
        if not (watched_folders.read(path) or watched_folders.watched(known.survey)):
            raise Error(f"{path.name} has no folder and no saved search to look in. Use `terrablink add`.")
        failures = _fetch_new_scenes(path, progress, requester_pays=requester_pays, connect=connect)
        found = arrivals(known, path / folder.FETCHED, progress)
        if changed := fingerprints.changed_images(known.survey, known.fingerprints):
            found.waiting.append(fingerprints.complaint(changed))
        done = Update((), tuple(found.waiting), tuple(found.left_out), tuple(failures))
        if not found.delivery:
            return done
        dates, revised = creation.extend(journal, found.delivery, Running(progress, scheduler), found.settled, model)
        checked = tuple(group.name for group in journal.groups.all if GroupCheck(journal, group).chain())
    return replace(done, dates=tuple(dates), revised=revised, checked=checked)


def _fetch_new_scenes(path: Path, progress: Progress, *, requester_pays: bool, connect: bool) -> list[str]:
    """All the search's dates are asked for again, since a catalogue may take in a scene long after its date."""
    if (saved := watched_folders.read(path)) is None:
        return []
    address = saved.search.catalogue
    if not (connect or home.allowed(address)):
        raise WouldConnect(f"{path.name} follows {address}, a catalogue that you did not give. Allow it (--connect).")
    home.allow([address])
    results = catalogue.find(saved.search, progress, may_be_empty=True)
    wanted = tuple(scene for scene in results.scenes if scene.id not in saved.unticked)
    new = tuple(scene for scene in wanted if not (path / folder.FETCHED / scene.folder_name).is_dir())
    return catalogue_start.fetch_all(
        replace(results, scenes=new), path, requester_pays=requester_pays, progress=progress
    )[1]
