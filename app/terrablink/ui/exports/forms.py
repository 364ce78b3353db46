"""The Export dialog's forms for the map, totals, objects, cues and a training set. Each gives a job for a worker."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QButtonGroup, QCheckBox, QComboBox, QFormLayout, QRadioButton, QSpinBox, QWidget

from terrablink.export import FORMATS, Format, select_ids, write_dataset, write_objects, write_totals
from terrablink.export.dataset.folder import DEFAULT_SIZE_PX, MAX_SIZE_PX, MIN_SIZE_PX
from terrablink.export.report import Wishes
from terrablink.formats.vector import VECTOR_FORMATS
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.progress import Progress
from terrablink.project import Days, Filter, Project, Totals
from terrablink.ui.exports.pickers import PeriodPicker
from terrablink.ui.exports.writer import Job, name_export, write_format
from terrablink.ui.map.area_totals import BY_ZONE, AreaTotals, ZoneFile
from terrablink.ui.models.session import Session
from terrablink.ui.widgets import controls
from terrablink.units import format_count

_ROW_SPACING_PX = 10
_FIRST_TYPE_DROP_PX = 4  # level with the row's name


class FileType(NamedTuple):
    title: str
    suffix: str
    remark: str = ""

    @classmethod
    def of(cls, known: Format) -> "FileType":
        return cls(known.title, known.suffixes[0])

    @property
    def pattern(self) -> str:
        """For a file dialog."""
        return f"{self.title} (*{self.suffix})"


_SHAPE_TYPES = (
    FileType("GeoPackage", ".gpkg", "for QGIS and ArcGIS"),
    FileType("Shapefile", ".shp"),
    FileType("GeoJSON", ".geojson"),
    FileType("KMZ", ".kmz", "for Google Earth"),
    FileType("CSV", ".csv", "for a spreadsheet"),
)
_CLASSES = FileType("GeoTIFF of the groups", ".tif", "with colours and names")
_DATES = FileType("GeoTIFF of the dates", ".tif", "when each pixel was first present")


def _list_shape_types(project: Project) -> list[FileType]:
    """Without those that hold longitude and latitude, if no site has any."""
    is_on_earth = any(site.survey.grid.on_earth for site in project.sites())
    return [one for one in _SHAPE_TYPES if is_on_earth or not VECTOR_FORMATS[one.suffix].is_in_lon_lat]


class ExportForm(QWidget):
    """Rows of choices, among them the type of file."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        assert session.project
        self.session = session
        self.project = session.project
        self.rows = QFormLayout(self, verticalSpacing=_ROW_SPACING_PX)
        self.rows.setContentsMargins(0, 0, 0, 0)
        self.types = QButtonGroup(self)
        self._types: Sequence[FileType] = ()

    @property
    def problem(self) -> str:
        return ""

    @property
    def file_type(self) -> FileType:
        return self._types[self.types.checkedId()]

    def offer_types(self, types: Sequence[FileType]) -> None:
        self._types = types
        column = controls.make_column()
        for number, one in enumerate(types):
            button = QRadioButton(controls.escape_menu_text(one.title))
            button.setChecked(not number)
            self.types.addButton(button, number)
            column.addLayout(controls.make_row(button, controls.make_label(one.remark, "quiet"), None))
        column.setContentsMargins(0, _FIRST_TYPE_DROP_PX, 0, 0)
        column.setSpacing(_ROW_SPACING_PX)
        self.rows.addRow("Format", column)

    def make_job(self) -> Job:
        raise NotImplementedError


class _GroupForm(ExportForm):
    """For what is made of some groups' maps, over a period."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        groups = session.mapped_groups
        self.group = QComboBox()
        if len(groups) > 1:
            self.group.addItem(f"All {len(groups):,} groups")
        for group in groups:
            self.group.addItem(controls.make_swatch(group.colour), group.name, group.name)
        self.period = PeriodPicker()
        self.period.offer(self.project.sites())
        self.rows.addRow("Group", self.group)
        self.rows.addRow("First present", self.period)
        self.rows.setRowVisible(self.period, len(self.period.days) > 1)

    @property
    def selection(self) -> tuple[str | None, Days | None]:
        """The group and the period. None is all."""
        return self.group.currentData(), self.period.period


class MapForm(_GroupForm):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        polygons = [one._replace(title=f"Polygons as {one.title}") for one in _list_shape_types(self.project)]
        self.offer_types([_CLASSES, *([_DATES] if self.period.days else []), *polygons])

    def make_job(self) -> Job:
        chosen, with_dates = self.file_type, self.file_type == _DATES
        name = name_export(self.session, f" {'dates' if with_dates else 'map'}{chosen.suffix}")
        return Job(partial(_write_map, *self.selection, with_dates), name, chosen.pattern)


class ObjectsForm(_GroupForm):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.offer_types(_list_shape_types(self.project))

    def make_job(self) -> Job:
        name = name_export(self.session, f" objects{self.file_type.suffix}")
        return Job(partial(_write_objects, *self.selection), name, self.file_type.pattern)


class TotalsForm(ExportForm):
    """It begins with the breakdown that the Map tab shows."""

    def __init__(self, session: Session, area_totals: AreaTotals) -> None:
        super().__init__(session)
        self._area_totals = area_totals
        self.by = QComboBox()
        self.by.addItems([*area_totals.breakdowns, *([BY_ZONE] if area_totals.zones else [])])
        self.by.setCurrentText(area_totals.by)
        self.rows.addRow("A line for each", controls.make_row(self.by, None))

    def make_job(self) -> Job:
        by, area_totals = self.by.currentText(), self._area_totals
        write = partial(_write_totals, area_totals.get_counted(by), by, area_totals.zones)
        return Job(write, name_export(self.session, f" by {by}.csv"), "CSV (*.csv)")


class CuesForm(ExportForm):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        shapes = {one.suffix for one in _SHAPE_TYPES}
        others = [FileType.of(known) for known in FORMATS.values() if known.takes_filter]
        self.offer_types([*_list_shape_types(self.project), *(one for one in others if one.suffix not in shapes)])
        self.filtered = QCheckBox("Only those that pass the queue's filter")
        self.rows.addRow("", self.filtered)
        self.rows.setRowVisible(self.filtered, session.filter != Filter())

    def _choose_cues(self) -> Filter | frozenset[str] | None:
        """None is all of them. A filter that has to read every site is left to the export."""
        if not self.filtered.isChecked():
            return None
        narrowed = self.session.filter
        return narrowed if narrowed.among is None else select_ids(self.project, narrowed)

    def make_job(self) -> Job:
        write = partial(write_format, Wishes(), self._choose_cues())
        return Job(write, name_export(self.session, self.file_type.suffix), self.file_type.pattern)


class FormatForm(ExportForm):
    """For a format with no options. One that holds a single grid is written of the site on view."""

    def __init__(self, session: Session, chosen: Format) -> None:
        super().__init__(session)
        self._type = FileType.of(chosen)
        self._site = session.site.name if chosen.of_one_site and session.site else None
        self.rows.addRow("Format", controls.make_label(f"{self._type.title} ({self._type.suffix})"))
        if self._site and session.several_sites:
            self.rows.addRow("Site", controls.make_label(self._site))

    def make_job(self) -> Job:
        write = partial(write_format, Wishes(sites=(self._site,) if self._site else None), None)
        return Job(write, name_export(self.session, self._type.suffix, self._site), self._type.pattern)


class DatasetForm(ExportForm):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.side = QSpinBox(minimum=MIN_SIZE_PX, maximum=MAX_SIZE_PX, value=DEFAULT_SIZE_PX, suffix=" px")
        self.rows.addRow("Side of a tile", controls.make_row(self.side, None))

    def make_job(self) -> Job:
        name = name_export(self.session, " training set").replace(".", " ")  # a dot would begin a suffix
        return Job(partial(_write_dataset, self.side.value()), name, "Folders (*)")


# In the other process


def _write_map(
    group: str | None,
    period: Days | None,
    with_dates: bool,
    project: Project,
    target: Path,
    overwrite: bool,
    progress: Progress,
) -> str:
    files = project.maps().write(target, group, dates=with_dates, period=period, overwrite=overwrite, progress=progress)
    return f"Wrote {join_names([file.name for file in files])}"


def _write_objects(
    group: str | None, period: Days | None, project: Project, target: Path, overwrite: bool, progress: Progress
) -> str:
    found = write_objects(project, target, group, period=period, overwrite=overwrite, progress=progress)
    confirmed = sum(one.confirmed for one in found)
    return f"Wrote {target.name}: {format_count(len(found), 'object')}, {confirmed:,} confirmed"


def _write_totals(
    totals: Totals | None,
    by: str,
    zones: ZoneFile | None,
    project: Project,
    target: Path,
    overwrite: bool,
    progress: Progress,
) -> str:
    """`totals` are the window's, if it has counted them."""
    if totals is None and zones and by == BY_ZONE:
        field = zones.field or None
        totals = project.maps().totals(zones.path, zone_field=field, zone_layer=zones.layer, progress=progress)
    elif totals is None:
        totals = project.maps().totals(by, progress=progress)
    write_totals(project, totals, target, overwrite=overwrite)
    return f"Wrote {target.name}"


def _write_dataset(size_px: int, project: Project, folder: Path, overwrite: bool, progress: Progress) -> str:
    return str(write_dataset(project, folder, size_px=size_px, overwrite=overwrite, progress=progress))
