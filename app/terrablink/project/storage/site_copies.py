"""Copying the files of another project's sites into this one. Nothing that the other project names is trusted."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from terrablink.change import score_maps
from terrablink.files import put_in_place, writing
from terrablink.imagery import sites
from terrablink.project.storage import folder, relocation
from terrablink.project.storage.records import SITES, Detection
from terrablink.project.storage.store import Store

_DRAFTS = ".merging"


def plan_copies(
    new_sites: Iterable[Detection], source: Path, project: Path, own_names: Iterable[str]
) -> dict[str, Detection]:
    """Each site's detection as it will be in `project`, by its name in `source`.

    It keeps its name unless a site here has it, even an unfinished one. Its folder is always named here.
    """
    taken, planned = list(own_names), {}
    for detection in new_sites:
        (name,) = sites.make_distinct([detection.site], taken)
        while folder.find_site_folder(project, name).exists():
            taken.append(name)
            (name,) = sites.make_distinct([detection.site], taken)
        taken.append(name)
        copy = replace(detection, site=name, subfolder=folder.name_subfolder(name), folder=str(project))
        survey = relocation.point_to_copy(
            detection.survey, str(detection.find_folder(source)), copy.find_folder(project)
        )
        planned[detection.site] = replace(copy, survey=survey, is_merged=True)
    return planned


class SiteFiles:
    """The copied files of new sites, which are hidden until the sites are stored."""

    def __init__(self, project: Path, planned: Mapping[str, Detection]) -> None:
        self._project, self._planned = project, planned
        self._drafts = project / SITES / _DRAFTS

    def copy(self, originals: Mapping[str, Detection], source: Path) -> None:
        for site, copy in self._planned.items():
            original = originals[site].find_folder(source)
            with writing(self._project):
                (unfinished := self._drafts / "unfinished").mkdir(parents=True)
                for file in _list_files(originals[site], source):
                    target = unfinished / file.relative_to(original)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(file, target)
                put_in_place(unfinished, self._drafts / copy.subfolder)

    def reveal(self) -> None:
        """Move them into place, just before the commit."""
        with writing(self._project):
            for copy in self._planned.values():
                (self._drafts / copy.subfolder).rename(copy.find_folder(self._project))

    def discard_unused(self, store: Store) -> None:
        stored = store.site_revisions()
        for copy in self._planned.values():
            if copy.site not in stored:
                shutil.rmtree(copy.find_folder(self._project), ignore_errors=True)
        shutil.rmtree(self._drafts, ignore_errors=True)


@contextmanager
def receive_files(store: Store, project: Path, planned: Mapping[str, Detection]) -> Iterator[SiteFiles]:
    """Whatever ends the block, only the files of the sites that it has stored stay."""
    files = SiteFiles(project, planned)
    if planned:
        files.discard_unused(store)  # of a merge that was killed
    try:
        yield files
    finally:
        if planned:
            files.discard_unused(store)


def _list_files(detection: Detection, project: Path) -> list[Path]:
    """A site's score maps, embeddings and fetched scenes. A link that leads out of its project is not followed."""
    site_folder = detection.find_folder(project)
    maps = [site_folder / folder.SCORES / Path(name).name for name in detection.score_maps.values()]
    embeddings = detection.embeddings.files.values() if detection.embeddings else ()
    files = [
        *maps,
        *map(score_maps.coarse_path, maps),
        *(site_folder / folder.EMBEDDINGS / Path(name).name for name in embeddings),
        *(site_folder / folder.FETCHED).rglob("*"),
    ]
    return [file for file in files if file.is_file() and file.resolve().is_relative_to(project.resolve())]
