"""Making a project from imagery, and adding dates to one."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import shapely

from terrablink.change import events, features, runners, score_maps
from terrablink.change.cues import Change
from terrablink.change.planning import MOST_CUES, Planner, Settings, looks_of
from terrablink.change.scoring import DEFAULT_METHOD
from terrablink.errors import Cancelled, Error
from terrablink.imagery import survey as surveys
from terrablink.imagery import vectors
from terrablink.imagery.catalogue import Input
from terrablink.imagery.frames import Survey
from terrablink.imagery.overviews import Overviews
from terrablink.imagery.stack import CACHE_BYTES, Stack
from terrablink.progress import Progress, silent
from terrablink.project import home, records, store, unfinished
from terrablink.project.files import replacing, writing
from terrablink.project.log import Log
from terrablink.project.project import OVERVIEWS, SCORES, Project, is_project, open_project
from terrablink.project.scanning import Scan, strongest
from terrablink.project.store import Detection, Record, Store


def _listed(images: Input | Iterable[Input]) -> list[Input]:
    return [images] if isinstance(images, str | os.PathLike) else list(images)


def understand(
    images: Input | Iterable[Input], dem: Input | None = None, aoi: Input | None = None, progress: Progress = silent
) -> Survey:
    """The survey of what the user gave, limited to the area in the vector file `aoi`."""
    survey = surveys.read_survey(_listed(images), dem=dem, progress=progress)
    home.allow(survey.files())
    return survey if aoi is None else limited_by_file(survey, Path(aoi))


def limited_by_file(survey: Survey, path: Path) -> Survey:
    shapes = [shapely.make_valid(shape) for shape in vectors.read_shapes(path, survey.grid) if shape.area]
    return surveys.limited_to(survey, shapely.union_all(shapes), path.name)


def band_list(bands: str | Iterable[str | int] | None) -> tuple[str, ...]:
    """Names or numbers, also as one text such as "red, nir" or "1-3"."""
    words: list[str] = []
    for word in bands.replace(";", ",").split(",") if isinstance(bands, str) else map(str, bands or ()):
        low, dash, high = (part.strip() for part in word.partition("-"))
        if dash and low.isdecimal() and high.isdecimal() and int(low) <= int(high) < 10_000:
            words += map(str, range(int(low), int(high) + 1))
        else:
            words += [word.strip()] if word.lower().split()[:1] == ["band"] else word.split()
    return tuple(dict.fromkeys(words))


def detect(
    images: Input | Iterable[Input],
    project: Input,
    *,
    dem: Input | None = None,
    method: str = DEFAULT_METHOD,
    bands: str | Iterable[str | int] | None = None,
    aoi: Input | None = None,
    local_adjustment: bool = False,
    cloud_masks: bool = True,
    scheduler: str | None = None,
    analyst: str | None = None,
    progress: Progress = silent,
) -> Project:
    """Find the anomalous changes between `images`, store them in `project`, and open it.

    An interrupted detection resumes. Detecting again into a project keeps every label.
    """
    settings = Settings(method, band_list(bands), local_adjustment, cloud_masks)
    path = Path(project).expanduser().absolute()
    build(understand(images, dem, aoi, progress), settings, path, progress=progress, scheduler=scheduler)
    return open_project(path, analyst=analyst)


def add(
    project: Input,
    images: Input | Iterable[Input],
    *,
    scheduler: str | None = None,
    analyst: str | None = None,
    progress: Progress = silent,
) -> Project:
    """Add dates to a project and open it. Only they are scored, and every label stays."""
    with open_project(project) as old:
        old.require_imagery()
        path, known = old.path, old.detection
    survey = surveys.extended(known.survey, _listed(images), progress)
    home.allow(survey.files())
    build(survey, known.settings, path, progress=progress, scheduler=scheduler, earlier=known)
    return open_project(path, analyst=analyst)


def build(
    survey: Survey,
    settings: Settings,
    path: Path,
    *,
    progress: Progress = silent,
    scheduler: str | None = None,
    earlier: Detection | None = None,
    tile_px: int | None = None,
) -> None:
    """Score the survey into the project at `path`. What `earlier` scored is not scored again."""
    surveys.check_size(survey)
    bands = max(len(look.bands) for look in looks_of(survey, settings))
    tile_px = tile_px or _tile_px(survey, bands)
    with ExitStack() as held:
        stack = held.enter_context(
            Stack(survey.grid, use_quality=settings.cloud_masks, cache_bytes=_cache_bytes(survey, bands))
        )
        pool = held.enter_context(runners.worker_threads())
        run = (
            held.enter_context(runners.cluster_runner(stack, scheduler))
            if scheduler
            else runners.local_runner(stack, pool)
        )
        work = held.enter_context(_working_in(path, _fingerprint(survey, settings, tile_px)))
        coarse = held.enter_context(closing(Overviews(survey.grid, path / OVERVIEWS, settings.cloud_masks)))
        planner = Planner(stack, survey, settings, pool)
        survey = planner.register(progress)
        scan = Scan(planner, run, work, coarse, progress, tile_px)
        indexes = _dates_to_score(planner, earlier)
        changes = scan.dates(indexes)
        if earlier is None and not scan.maps and (len(survey.frames) > 1 or planner.all_nodata(0)):
            raise planner.why_nothing_compares()
        rescored = {survey.frames[index].id for index in indexes}
        kept_maps = (
            {frame: name for frame, name in earlier.score_maps.items() if frame not in rescored} if earlier else {}
        )
        changes = _as_events(planner, changes, _stored_changes(path, survey, kept_maps), indexes, progress)
        progress("Grouping cues", 0)
        stack.close()
        maps = kept_maps | {frame: _keep_map(file, path) for frame, file in scan.maps.items()}
        detection = Detection(survey, settings, maps, features.VERSION, str(path), datetime.now(UTC))
        _commit(path, detection, records.to_records(changes, survey))


def _tile_px(survey: Survey, bands: int) -> int:
    """Smaller for more bands, to bound memory; and for a small scene, so that every core gets a tile."""
    if bands <= 6 and max(survey.grid.box.shape) > 1024:
        return 1024
    if bands <= 32:
        return 512
    return 256 if bands <= 128 else 128


def _cache_bytes(survey: Survey, bands: int) -> int:
    """Enough for the rows of chunks that two rows of tiles share, on two dates, as 16-bit values."""
    return min(max(2 * 2200 * survey.grid.width * (2 * bands + 1), 128 << 20), CACHE_BYTES)


def _fingerprint(survey: Survey, settings: Settings, tile_px: int) -> str:
    stats = [Path(file).stat() for file in sorted(survey.files()) if Path(file).exists()]
    stamps = [(stat.st_size, stat.st_mtime_ns) for stat in stats]
    return hashlib.sha256(msgspec.json.encode([survey, settings, tile_px, stamps, features.VERSION])).hexdigest()


@contextmanager
def _working_in(path: Path, fingerprint: str) -> Iterator[unfinished.Unfinished]:
    """An interruption keeps the progress. A refusal leaves nothing that was not there before."""
    whole = (path / store.FILE).exists()
    if whole:
        Store(path / store.FILE).close()
    elif path.exists() and not (is_project(path) or _vacant(path)):
        raise Error(f"{path} exists and is not a project. Choose a new name, such as site.blink.")
    ours = [name for name in ("cache", SCORES) if not (path / name).exists()]
    new, work = not path.exists(), None
    with writing(path):
        try:
            yield (work := unfinished.Unfinished(path, fingerprint))
        except BaseException as error:
            resumable = isinstance(error, Cancelled | KeyboardInterrupt)
            if work:
                work.close(discard=not resumable)
            # Without `work`, an Error means that the folder is another detection's.
            if not resumable and not whole and (work or not isinstance(error, Error)):
                for folder in [path] if new else [path / name for name in ours]:
                    shutil.rmtree(folder, ignore_errors=True)
            raise
        work.close(discard=True)


def _vacant(path: Path) -> bool:
    """Empty, but for the overviews that a window makes while the imagery is explored."""
    ours = {path / OVERVIEWS, (path / OVERVIEWS).parent, path / f"{OVERVIEWS}-journal", path / ".DS_Store"}
    return path.is_dir() and all(inner in ours for inner in path.rglob("*"))


def _dates_to_score(planner: Planner, earlier: Detection | None) -> list[int]:
    """The new dates; and the first clear one after each, whose last clear look has changed."""
    known = {frame.id for frame in earlier.survey.frames} if earlier else set()
    indexes, after_new = [], False
    for index, look in enumerate(planner.looks):
        if look.frame.id not in known:
            indexes.append(index)
            after_new = True
        elif after_new and planner.radiometry(index):
            indexes.append(index)
            after_new = False
    return [index for index in indexes if index > 0]


def _stored_changes(path: Path, survey: Survey, frames: Iterable[str]) -> list[Change]:
    if not (wanted := set(frames)):
        return []
    known = {frame.id for frame in survey.frames}
    with closing(Store(path / store.FILE)) as stored:
        rows = [
            r
            for r in stored.records()
            if r.origin == "detected" and r.after_frame in wanted and r.before_frame in known
        ]
    return [c for c in records.to_changes(rows, survey.grid) if survey.grid.holds(c.col, c.row)]  # type: ignore[arg-type]


def _as_events(
    planner: Planner, new: list[Change], old: list[Change], indexes: list[int], progress: Progress
) -> list[Change]:
    order = {look.frame.id: index for index, look in enumerate(planner.looks)}
    affected = [
        c for c in old if any(order[c.before] - events.WINDOW < i < order[c.after] + events.WINDOW for i in indexes)
    ]
    events.follow(planner, new + affected, progress)
    return strongest(events.one_per_event(strongest(new + old, 3 * MOST_CUES), order), MOST_CUES)


def _keep_map(file: Path, project: Path) -> str:
    """Under a new name, so that the project's present maps stay whole until the commit."""
    target = project / SCORES / f"{file.stem}-{uuid.uuid4().hex[:8]}.tif"
    target.parent.mkdir(exist_ok=True)
    score_maps.coarse_path(file).replace(score_maps.coarse_path(target))
    file.replace(target)
    return target.name


def _commit(path: Path, detection: Detection, fresh: list[Record]) -> None:
    file, grid = path / store.FILE, detection.survey.grid
    if not file.exists():
        with (
            replacing(path / unfinished.FOLDER / store.FILE) as draft,
            closing(Store(draft, create=True)) as new,
            new.transaction(),
        ):
            new.replace_cues(*records.related(fresh, grid))
            new.put_detection(detection)
        (path / unfinished.FOLDER / store.FILE).replace(file)
    else:
        # The log is read under the write lock, so a label given during the detection is kept too.
        with closing(Store(file)) as old, old.transaction():
            log = Log()
            log.extend(old.events()[0])
            touched = records.in_crs(old.records(sorted(log.cues())), old.detection().survey.grid, grid, path.name)
            old.replace_cues(*records.related(records.keeping(touched, fresh, grid), grid))
            old.put_detection(detection)
    used = {name.partition(".")[0] for name in detection.score_maps.values()}
    for stale in (path / SCORES).glob(f"{'[0-9a-f]' * 12}-*.tif"):
        if stale.name.partition(".")[0] not in used:
            with suppress(OSError):
                stale.unlink()
