"""The table of dates: what was understood of the imagery, to check and correct before detecting."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import shapely
from msgspec.structs import replace
from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QLineEdit, QPlainTextEdit, QSpinBox, QVBoxLayout, QWidget

from terrablink.change.detectors import DEFAULT_METHOD, DETECTORS
from terrablink.change.settings import Settings, compared_acquisitions, parse_band_list
from terrablink.embeddings.model import ModelPin
from terrablink.errors import Error
from terrablink.imagery import dates
from terrablink.imagery import survey as surveys
from terrablink.imagery.acquisitions import Acquisition, Survey
from terrablink.project import creation, summary
from terrablink.ui.dates import date_rows
from terrablink.ui.dates.method_choice import MethodChoice, ModelChoice
from terrablink.ui.widgets import controls, dialogs
from terrablink.ui.widgets.text_entry import ShortcutBlocker
from terrablink.ui.widgets.tick_table import TickTable
from terrablink.ui.workers import Worker

_ROW_PX = 22
_BANDS_WIDTH_PX = 130
_DETAILS_WIDTH_PX = 300
_USUAL_CLOUD_PERCENT = 20


def _is_enter(event: QKeyEvent) -> bool:
    return event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)


class DateTable(QWidget):
    """Edits a copy of a survey, and the settings to detect it with. It writes nothing itself."""

    survey_changed = Signal()
    date_chosen = Signal(int)
    draw_area = Signal()
    accepted = Signal()
    rejected = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.survey: Survey | None = None
        self._dropped: list[Acquisition] = []
        self._covers: dict[str, summary.Cover] = {}
        self._method_note = ""
        self.worker = Worker(self)
        self._make_table()
        self._make_date_controls()
        self._make_settings()
        self._make_buttons()
        self._lay_out()
        boxes: list[QLineEdit | QSpinBox | QDoubleSpinBox] = [self.bands, self.cloud_limit, *self.nudge]
        for box in boxes:
            ShortcutBlocker(box, _is_enter)
            box.editingFinished.connect(box.clearFocus)

    def _make_table(self) -> None:
        self.table = TickTable(date_rows.COLUMNS, row_px=_ROW_PX, sorted_by=date_rows.DATE)
        self.table.setToolTip("Untick a date to drop it. Double-click a date, sensor or band list to correct it.")
        self.table.chosen.connect(self._follow_row)
        self.table.ticked.connect(lambda ids, kept: self._apply_soon(partial(self._set_kept, ids, kept)))
        self.table.edited.connect(lambda *edit: self._apply_soon(partial(self._correct, *edit)))
        self.details = QPlainTextEdit(readOnly=True)
        self.details.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.details.setFixedWidth(_DETAILS_WIDTH_PX)
        self.summary = controls.make_label(role="quiet", wrap=True)
        self.problem = controls.make_label(role="problem", wrap=True)

    def _make_date_controls(self) -> None:
        self.drop = controls.make_button("Drop", "Untick the selected dates", partial(self._tick_selected, False))
        self.keep = controls.make_button("Keep", "Tick the selected dates", partial(self._tick_selected, True))
        self.drop_cloudy = controls.make_button(
            "Drop cloudy", "Untick the dates whose mask shows more cloud over the area than this", self._drop_cloudy
        )
        self.cloud_limit = controls.configure(
            QSpinBox(), maximum=99, value=_USUAL_CLOUD_PERCENT, prefix="over ", suffix="%"
        )
        self.cloud_limit.valueChanged.connect(self._count_cloudy)
        self.nudge = [
            controls.configure(
                QDoubleSpinBox(), minimum=-500, maximum=500, singleStep=0.25, suffix=f" {way}", keyboardTracking=False
            )
            for way in "→↓"
        ]
        for box in self.nudge:
            box.setToolTip("Move the selected date by this many pixels")
            box.valueChanged.connect(self._apply_nudge)

    def _make_settings(self) -> None:
        self.method = MethodChoice()
        self.model = ModelChoice()
        self.bands = controls.configure(
            QLineEdit(), placeholderText="Bands: all shared", toolTip="The bands to compare, as red,nir or 1-4"
        )
        self.bands.setFixedWidth(_BANDS_WIDTH_PX)
        self.bands.editingFinished.connect(self._check)
        self.masks = QCheckBox("Cloud masks")
        self.adjust = QCheckBox("Local adjustment")
        self.masks.setToolTip("Leave out what the provider marked as cloud, shadow or snow")
        self.adjust.setToolTip("Forgive up to a pixel of local misregistration; several times slower")

    def _make_buttons(self) -> None:
        self.start = controls.make_button("Find changes", "Detect with these dates and settings (Enter)", self._accept)
        self.start.setProperty("role", "primary")
        self.whole_area = controls.make_button(
            "Whole area", "Compare all the ground that the dates share", lambda: self._apply(self._unlimit)
        )
        self.area_buttons = [
            self.whole_area,
            controls.make_button("Draw area", "Limit the comparison to a polygon that you draw", self.draw_area.emit),
            controls.make_button(
                "Area from file…", "Limit the comparison to the polygons of a vector file", self._ask_area
            ),
            controls.make_button("DEM…", "Choose heights to drape the imagery on", self._ask_dem),
        ]

    def _lay_out(self) -> None:
        dropping = self.drop, self.keep, self.drop_cloudy, self.cloud_limit
        settings = controls.make_row(controls.make_label("Method"), self.method, self.bands, self.masks, self.adjust)
        settings.setStretch(1, 1)
        close = controls.make_button("Close", "Leave without detecting (Esc)", self.rejected.emit)
        bottom = controls.make_row(self.summary, close, self.start)
        bottom.setStretch(0, 1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(10, 4, 10, 8)
        layout.setSpacing(6)
        layout.addLayout(controls.make_row(self.table, self.details), 1)
        layout.addWidget(self.problem)
        layout.addLayout(
            controls.make_row(*dropping, None, controls.make_label("Nudge"), *self.nudge, None, *self.area_buttons)
        )
        layout.addLayout(settings)
        layout.addWidget(self.model)
        layout.addLayout(bottom)

    def begin(self, survey: Survey, settings: Settings, pin: ModelPin | None = None) -> None:
        """Show a survey and its settings. `pin` is that of the image model in `settings`."""
        self.survey = survey
        self._dropped = []
        self._covers = {}
        self._method_note = ""
        if settings.method in DETECTORS:
            self.method.choose(settings.method)
        else:
            self.method.choose(DEFAULT_METHOD)
            self._method_note = f"This version lacks the project's method, {settings.method}."
        self.bands.setText(",".join(settings.bands))
        self.masks.setChecked(settings.cloud_masks)
        self.adjust.setChecked(settings.local_adjustment)
        self.model.begin(settings.model, pin)
        self._check()
        self._measure_cover()

    @property
    def settings(self) -> Settings:
        bands = parse_band_list(self.bands.text())
        return Settings(self.method.chosen, bands, self.adjust.isChecked(), self.masks.isChecked(), self.model.chosen)

    def _accept(self) -> None:
        if not self._check():
            return
        offer = self.model.offer if self.model.chosen else None
        if offer and offer.obstacle:
            dialogs.warn(self, f"{offer.obstacle} Or untick Image model.")
        elif offer and offer.unasked_download:
            text = f"Someone else chose this project's image model. {offer.cost}"
            dialogs.confirm(self, text, "Download", self.accepted.emit, risky=True)
        else:
            self.accepted.emit()

    def _check(self) -> bool:
        return self._apply(lambda: None)

    def _apply(self, change: Callable[[], Survey | None]) -> bool:
        """Make a change to the survey, or show why it cannot be made. Return whether all is well."""
        assert self.survey
        problem = ""
        settings = Settings()
        try:
            if changed := change():
                moved = changed.grid != self.survey.grid
                self.survey = changed
                self.survey_changed.emit()
                if moved:
                    self._measure_cover()
            compared_acquisitions(self.survey, self.settings)
            settings = self.settings
        except Error as error:
            problem = str(error)
        self.problem.setText(problem)
        self.problem.setVisible(bool(problem))
        self._fill(settings)
        return not problem

    def _apply_soon(self, change: Callable[[], Survey | None]) -> None:
        """The table is filled again after each change, which must wait until Qt has done with the edited cell."""
        QTimer.singleShot(0, self, lambda: self._apply(change))

    def _measure_cover(self) -> None:
        def show_covers(covers: list[summary.Cover]) -> None:
            self._covers = {
                acquisition.id: cover for acquisition, cover in zip(survey.acquisitions, covers, strict=True)
            }
            self._count_cloudy()
            if self.table.state() != TickTable.State.EditingState and not self.problem.text():
                self._check()

        assert self.survey
        survey = replace(self.survey, acquisitions=(*self.survey.acquisitions, *self._dropped))
        self.worker.start(lambda progress: summary.estimate_covers(survey, Settings(), progress), show_covers)

    def _fill(self, settings: Settings) -> None:
        survey = self.survey
        assert survey
        kept = {acquisition.id for acquisition in survey.acquisitions}
        self.table.fill(date_rows.build_rows(survey, self._dropped, settings, self._covers), kept)
        if (details := date_rows.describe_details(survey)) != self.details.toPlainText():
            self.details.setPlainText(details)
        self.details.setVisible(bool(details))
        self.summary.setText(f"{date_rows.summarise(survey, self._dropped, settings)} {self._method_note}".strip())
        self.model.describe(survey)
        self.whole_area.setVisible(bool(survey.area_wkt))
        has_masks = any(granule.quality for one in survey.acquisitions for granule in one.granules)
        for control in (self.drop_cloudy, self.cloud_limit):
            control.setVisible(has_masks)
        self.start.setText("Find changes" if len(survey.acquisitions) > 1 else "View")
        self._count_cloudy()
        self._show_nudge()

    @property
    def _kept(self) -> tuple[Acquisition, ...]:
        return self.survey.acquisitions if self.survey else ()

    def _find_kept(self, acquisition_id: str | None) -> Acquisition | None:
        return next((acquisition for acquisition in self._kept if acquisition.id == acquisition_id), None)

    def _follow_row(self) -> None:
        if self.survey and (acquisition := self._find_kept(self.table.current_key)):
            self.date_chosen.emit(self.survey.acquisitions.index(acquisition))
        self._show_nudge()

    def _show_nudge(self) -> None:
        acquisition = self._find_kept(self.table.current_key)
        for box, value in zip(self.nudge, acquisition.shift.nudge_px if acquisition else (0, 0), strict=True):
            box.blockSignals(True)
            box.setValue(value)
            box.blockSignals(False)

    def _replace_acquisition(self, old: Acquisition, new: Acquisition) -> Survey:
        assert self.survey
        return surveys.replace_acquisitions(
            self.survey, [new if acquisition is old else acquisition for acquisition in self.survey.acquisitions]
        )

    def _apply_nudge(self) -> None:
        if acquisition := self._find_kept(self.table.current_key):
            shift = replace(acquisition.shift, nudge_px=(self.nudge[0].value(), self.nudge[1].value()))
            self._apply(lambda: self._replace_acquisition(acquisition, replace(acquisition, shift=shift)))

    def _correct(self, acquisition_id: str, column: int, text: str) -> Survey | None:
        if (acquisition := self._find_kept(acquisition_id)) is None:
            return None
        if column == date_rows.DATE:
            source = "typed" if text.strip() else ""
            return self._replace_acquisition(
                acquisition, replace(acquisition, when=dates.parse_typed_date(text), date_source=source)
            )
        if column == date_rows.SENSOR:
            return self._replace_acquisition(acquisition, replace(acquisition, sensor=text.strip()))
        return self._replace_acquisition(acquisition, surveys.rename_bands(acquisition, text))

    def _set_kept(self, ids: Collection[str], kept: bool) -> Survey:
        assert self.survey
        acquisitions = [*self.survey.acquisitions, *self._dropped]
        before = {acquisition.id for acquisition in self.survey.acquisitions}
        after = before.union(ids) if kept else before.difference(ids)
        if not after:
            raise Error("That would drop every date. Keep at least one.")
        changed = surveys.replace_acquisitions(
            self.survey, [acquisition for acquisition in acquisitions if acquisition.id in after]
        )
        self._dropped = [acquisition for acquisition in acquisitions if acquisition.id not in after]
        return changed

    def _tick_selected(self, kept: bool) -> None:
        self._apply(partial(self._set_kept, self.table.selected_keys, kept))

    def _cloudy_ids(self) -> list[str]:
        """The dates over the cloud limit, by the whole percentages that the table shows."""
        ids = [acquisition.id for acquisition in self._kept if acquisition.id in self._covers]
        return [one for one in ids if round(100 * self._covers[one].cloud) > self.cloud_limit.value()]

    def _count_cloudy(self) -> None:
        count = len(self._cloudy_ids())
        self.drop_cloudy.setText(f"Drop {count:,} cloudy" if count else "Drop cloudy")
        self.drop_cloudy.setEnabled(bool(count))

    def _drop_cloudy(self) -> None:
        self._apply(partial(self._set_kept, self._cloudy_ids(), False))

    def limit_to(self, area_px: shapely.Geometry) -> None:
        self._apply(lambda: self.survey and surveys.limit_to_area(self.survey, area_px))

    def _unlimit(self) -> Survey | None:
        return self.survey and surveys.remove_area_limit(self.survey)

    def _ask_area(self) -> None:
        def chosen(path: Path) -> None:
            self._apply(lambda: self.survey and creation.limit_by_file(surveys.remove_area_limit(self.survey), path))

        dialogs.ask_file(self, "Area to compare", dialogs.VECTOR_FILES, chosen)

    def _ask_dem(self) -> None:
        def chosen(path: Path) -> None:
            self._apply(lambda: self.survey and surveys.replace_dem(self.survey, path))

        dialogs.ask_file(self, "Heights", "Rasters (*.tif *.tiff *.vrt *.hgt *.img)", chosen)
