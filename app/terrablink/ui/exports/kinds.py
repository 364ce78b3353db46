"""Everything that the Export dialog can write, in the order of its list."""

from functools import partial

from terrablink.export import FORMATS, Format
from terrablink.ui.actions import can_map, reviewing
from terrablink.ui.briefing.picture_forms import FigureForm, FilmForm
from terrablink.ui.exports.controller import ExportController
from terrablink.ui.exports.dialog import ExportDialog, ExportKind
from terrablink.ui.exports.forms import CuesForm, DatasetForm, ExportForm, FormatForm, MapForm, ObjectsForm, TotalsForm
from terrablink.ui.exports.report_form import ReportForm
from terrablink.ui.exports.writer import Job, name_export, write_format
from terrablink.ui.widgets import dialogs


def _has_map(exports: ExportController) -> bool:
    return can_map(exports) and bool(exports.session.mapped_groups)


def _start_job(exports: ExportController, form: ExportForm) -> None:
    exports.writer.ask_target(form.make_job())


def _make_report_form(exports: ExportController) -> ReportForm:
    project, site = exports.session.project, exports.session.site
    assert project and site
    return ReportForm(project, site)


def _start_report(exports: ExportController, form: ReportForm) -> None:
    wishes = form.wishes()
    name = name_export(exports.session, form.suffix, wishes.sites[0] if wishes.sites else None)
    job = Job(partial(write_format, wishes, None), name, f"Report (*{form.suffix})", offers_to_open=True)
    exports.writer.ask_target(job)


def _start_recording(exports: ExportController, form: FigureForm | FilmForm) -> None:
    session = exports.session
    name = name_export(session, form.suffix, session.site.name if session.site else None)
    dialogs.ask_save(exports.window, "Export", form.file_kinds, name, form.make_writer())


def _describe_format(name: str, title: str, about: str, icon: str, chosen: Format) -> ExportKind[ExportController]:
    def make_form(exports: ExportController) -> FormatForm:
        return FormatForm(exports.session, chosen)

    return ExportKind(name, title, about, icon, reviewing, make_form, _start_job)


KINDS: list[ExportKind[ExportController]] = [
    ExportKind(
        "map",
        "Map",
        "The ground of each group, as a raster or as polygons with their dates and areas",
        "map-outline",
        _has_map,
        lambda exports: MapForm(exports.session),
        _start_job,
    ),
    ExportKind(
        "report",
        "Report",
        "Pages to send on, with the before and after, the totals and the findings",
        "file-document-outline",
        reviewing,
        _make_report_form,
        _start_report,
    ),
    ExportKind(
        "figure",
        "Figure",
        "The view at any size, with its dates, legend and scale, as PNG",
        "image-outline",
        lambda exports: exports.briefing.can_record,
        lambda exports: exports.briefing.make_figure_form(),
        _start_recording,
    ),
    ExportKind(
        "film",
        "Film",
        "The view through its dates, still or in flight, as MP4 or GIF",
        "movie-outline",
        lambda exports: exports.briefing.can_record,
        lambda exports: exports.briefing.make_film_form(),
        _start_recording,
    ),
    ExportKind(
        "totals",
        "Totals",
        "Areas and counts, with the ground that was not seen, as CSV",
        "sigma",
        _has_map,
        lambda exports: TotalsForm(exports.session, exports.area_totals),
        _start_job,
    ),
    ExportKind(
        "objects",
        "Objects",
        "The outline of each object, confirmed or proposed, with its dates and area",
        "home-group",
        _has_map,
        lambda exports: ObjectsForm(exports.session),
        _start_job,
    ),
    ExportKind(
        "cues",
        "Findings and cues",
        "Every cue with its label and note: the findings, then the queue, then the ignored",
        "format-list-bulleted",
        reviewing,
        lambda exports: CuesForm(exports.session),
        _start_job,
    ),
    ExportKind(
        "dataset",
        "Training set",
        "A folder of before and after tiles of the confirmed objects, with masks and COCO annotations",
        "view-grid-outline",
        _has_map,
        lambda exports: DatasetForm(exports.session),
        _start_job,
    ),
    _describe_format("scores", "Scores", "How unusual each pixel's change is, on each date", "fire", FORMATS["tif"]),
    _describe_format("scene", "3D scene", "The imagery on its relief, with the findings", "terrain", FORMATS["gltf"]),
    *(
        _describe_format(f"plugin_{name}", one.title, "The format of a plug-in", "puzzle-outline", one)
        for name, one in FORMATS.plugins.items()
        if not one.takes_filter  # those are among the formats of cues
    ),
]


def open_dialog(exports: ExportController, name: str = "") -> ExportDialog:
    """Without the name of a kind, it offers what has just been made: the listed objects, or else the map."""
    if not name:
        possible = [kind.name for kind in KINDS if kind.when(exports)]
        name = "objects" if exports.session.listing and "objects" in possible else possible[0]
    dialog = ExportDialog(exports, KINDS, name)
    dialog.open()
    return dialog


def open_news_report(exports: ExportController) -> None:
    open_dialog(exports, "report").form.news.setChecked(True)
