"""What every call of an open project stands on: its state, and its sites."""

import shutil
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace
from rasterio.crs import CRS

from terrablink.embeddings.model import ModelPin
from terrablink.errors import Error
from terrablink.files import replacing
from terrablink.project.log.journal import Journal
from terrablink.project.maps.mapper import Mapper
from terrablink.project.maps.site_maps import Location
from terrablink.project.objects.proposals import BackgroundJournal
from terrablink.project.queue.queue import Queue
from terrablink.project.site import Site
from terrablink.project.storage import coordinates, folder, relocation
from terrablink.project.storage.store import Store
from terrablink.project.storage.unfinished_sites import UnfinishedSites
from terrablink.project.summary import gather_notices


class CoreApi:
    """The `Journal` holds the state and stores each action. The `Queue` and the maps are computed from it."""

    def __init__(self, path: Path, analyst: str) -> None:
        self.path = path
        self._journal = Journal(path, analyst)
        self._queue = Queue(self._journal)
        self._mapper = Mapper(self._journal)
        self._background = BackgroundJournal(path, analyst)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def close(self) -> None:
        self._background.close()
        self._mapper.close()
        self._journal.close()

    # The project itself

    @property
    def analyst(self) -> str:
        return self._journal.analyst

    @analyst.setter
    def analyst(self, name: str) -> None:
        self._journal.analyst = self._background.analyst = name

    def refresh(self) -> bool:
        """Read what other windows and programs have stored. True if there was anything."""
        return self._journal.refresh()

    @property
    def revision(self) -> int:
        """Changes whenever the cues or the imagery do."""
        return self._journal.revision

    @property
    def version(self) -> int:
        """Changes whenever anything does, labels included."""
        return self._journal.version

    def is_busy(self) -> bool:
        """Whether a change would have to wait for another program's."""
        return self._journal.store.busy()

    def prepare(self) -> None:
        """Fit the queue's models ahead of their first use. Another thread may do it."""
        self._queue.prepare()

    def notices(self) -> list[str]:
        """What was left out of the detection, or could not be done."""
        sites = self.sites()
        own = sites[0].notices() if len(sites) == 1 else gather_notices({site.name: site.notices() for site in sites})
        return [*UnfinishedSites.read(self._journal.store).list_notices(), *own]

    def memo(self, key: str) -> bytes | None:
        """A small value that a caller has stored with the project. It is neither undone nor merged."""
        return self._journal.store.memo(key)

    def set_memo(self, key: str, value: bytes | None) -> None:
        self._journal.store.set_memo(key, value)

    def save_as(self, path: Location) -> None:
        """Write a whole copy of the project."""
        target = Path(path).absolute()
        if target.exists() or self.path in target.parents:
            raise Error(f"{target} already exists, or lies inside this project. Choose a new name.")
        transient = shutil.ignore_patterns(f"{folder.DATABASE}*", folder.UNFINISHED, folder.LOCK)
        with replacing(target) as draft, self._journal.store.transaction(write=False):
            self.refresh()
            shutil.copytree(self.path, draft, ignore=transient, copy_function=shutil.copyfile)
            self._journal.store.copy_to(draft / folder.DATABASE)
            with closing(Store(draft / folder.DATABASE)) as copy:
                for detection in self._journal.detections.values():
                    survey = relocation.point_to_copy(detection.survey, str(self.path), target)
                    copy.put_detection(replace(detection, survey=survey, folder=str(target)))

    # The sites

    def sites(self) -> list[Site]:
        """In the order in which they were added."""
        return [Site(self._journal, name) for name in self._journal.detections]

    def site(self, name: str | None = None) -> Site:
        """One site, which needs no name if it is the only one."""
        return Site(self._journal, self._journal.get_detection(name).site)

    def unfinished_sites(self) -> dict[str, str]:
        """Why each site that failed did so, by its name. The reason is empty for one that still waits its turn."""
        return UnfinishedSites.read(self._journal.store).reasons

    def site_of(self, cue_id: str) -> Site:
        return self.site(self._journal.get_cue(cue_id).site)

    def taught_sites(self) -> list[str]:
        """The names of those that have a labelled cue or a training sample."""
        return self._mapper.sites.list_taught()

    def band_groups(self) -> list[list[str]]:
        """The sites' names, in lists whose bands can be compared. What is learnt at a site holds within its list."""
        return [list(sites) for sites in self._journal.band_groups]

    @property
    def model(self) -> ModelPin | None:
        return next((site.model for site in self.sites() if site.model), None)

    @property
    def crs(self) -> CRS | None:
        """That of its only site."""
        return self.site().crs

    def missing_imagery(self) -> list[str]:
        """Files that are gone, and web addresses that this user has not given."""
        return [file for site in self.sites() for file in site.missing_imagery()]

    def relink(self, imagery_folder: Location) -> None:
        """Search for missing imagery in and below a folder, and store where it is."""
        found = relocation.find_in_folder({site.name: site.survey for site in self.sites()}, Path(imagery_folder))
        self._journal.change_detections({site: {"survey": survey} for site, survey in found.items()})

    def set_pixel_size(self, metres: float | None, *, site: str | None = None) -> None:
        """Give the pixel size of imagery with no CRS, so that areas are in m². It is neither undone nor merged.

        It is that of one site, or else of every site that has no CRS.
        """
        self.refresh()
        sites = self.sites() if site is None else [self.site(site)]
        sites = [one for one in sites if not one.survey.grid.geod] or sites  # where all have a CRS, it is refused
        self._journal.change_detections(
            {one.name: {"pixel_size_m": coordinates.check_pixel_size(metres, one.survey.grid)} for one in sites}
        )
