"""What the table of dates says of a survey."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace
from PySide6.QtGui import QStandardItem

from terrablink.change.settings import Settings, compared_acquisitions
from terrablink.imagery.acquisitions import Acquisition, Survey
from terrablink.project import summary
from terrablink.ui.widgets import controls
from terrablink.ui.widgets.theme import QUIET
from terrablink.ui.widgets.tick_table import make_cell
from terrablink.units import format_count

DATE, SENSOR, BANDS, _PIXEL, _OVERLAP, _CLOUD = map(
    summary.COLUMNS.index, ("Date", "Sensor", "Bands compared", "Pixel", "Overlap", "Cloud")
)
COLUMNS = tuple("Bands" if at == BANDS else name for at, name in enumerate(summary.COLUMNS))

_UNKNOWN = -1  # sorts before every share
_MAX_BANDS_NAMED = 12


def build_rows(
    survey: Survey, dropped: Sequence[Acquisition], settings: Settings, covers: Mapping[str, summary.Cover]
) -> dict[str, list[QStandardItem]]:
    """The cells of each row, by acquisition id. A dropped date keeps its place and figures, to be judged again."""
    acquisitions = [*survey.acquisitions, *dropped]
    if all(acquisition.when for acquisition in acquisitions):
        acquisitions.sort(key=lambda acquisition: str(acquisition.when))
    compared = {one.acquisition.id: one.names for one in compared_acquisitions(survey, settings)}
    found = {}
    for position, acquisition in enumerate(acquisitions):
        cells = _build_cells(replace(survey, acquisitions=(acquisition,)), position, covers.get(acquisition.id))
        if acquisition.id in compared:
            cells[BANDS].setToolTip(controls.escape_tooltip(f"Compared: {', '.join(compared[acquisition.id])}"))
            for column in (DATE, SENSOR, BANDS):
                cells[column].setEditable(True)
        else:
            for item in cells:
                item.setForeground(QUIET)
        found[acquisition.id] = cells
    return found


def _build_cells(alone: Survey, position: int, cover: summary.Cover | None) -> list[QStandardItem]:
    """The row of a survey of one date. It lists all of that date's bands, since that is what the user corrects."""
    (acquisition,) = alone.acquisitions
    texts = list(summary.tabulate_acquisitions(alone, Settings(), [cover] if cover else None)[0])
    texts[BANDS] = ", ".join(acquisition.band_names)
    orders = {
        DATE: position,
        _PIXEL: acquisition.granules[0].grid.pixel_size,
        _OVERLAP: cover.overlap if cover else _UNKNOWN,
        _CLOUD: cover.cloud if cover else _UNKNOWN,
    }
    return [make_cell(text, orders.get(column)) for column, text in enumerate(texts)]


def summarise(survey: Survey, dropped: Sequence[Acquisition], settings: Settings) -> str:
    count = len(survey.acquisitions)
    dates = format_count(count, "date") + (f", and {len(dropped):,} dropped" if dropped else "")
    names = compared_acquisitions(survey, settings)[0].names
    bands = ", ".join(names) if len(names) <= _MAX_BANDS_NAMED else f"{len(names)} bands"
    dem = f"DEM: {survey.dem.bands[0].address.name}" if survey.dem else "no DEM"
    return f"{dates}; {summary.describe_grid(survey.grid)}; comparing {bands}; {dem}."


def describe_details(survey: Survey) -> str:
    """Every note, every file that was left out, and the files of every date whose row does not name them all."""
    parts = list(survey.notes)
    if survey.left_out:
        lines = [f"{one.name}: {one.reason}" for one in survey.left_out]
        parts.append("\n".join([f"Left out ({len(lines):,}):", *lines]))
    for acquisition in survey.acquisitions:
        if len(set(files := summary.list_files(acquisition))) > 1:
            parts.append(f"Grouped as {acquisition.title}:\n{', '.join(files)}")
    return "\n\n".join(parts)
