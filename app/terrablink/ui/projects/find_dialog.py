"""The Find imagery dialog: searching a catalogue, and choosing among its scenes. Only Search and List all connect."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QCheckBox, QDialog, QVBoxLayout, QWidget

from terrablink import catalogue
from terrablink.catalogue import Results
from terrablink.errors import Error
from terrablink.progress import Progress
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.projects.scene_list import SceneList, SiteTable
from terrablink.ui.projects.search_form import SearchForm
from terrablink.ui.widgets import controls, dialogs
from terrablink.ui.workers import Worker, make_abandonable_task, make_subprocess_task
from terrablink.units import format_count

_SIZE_PX = (1040, 620)
_MARGIN_PX = 16
_SPACING_PX = 10
_MIN_DATES = 2


class FindDialog(QDialog):
    """It is not modal, so that the view can be moved to the area. It keeps what was typed and found when closed."""

    fetch_wanted = Signal(object, bool)
    """With the ticked results, whose bill the user has agreed to, and whether to check the dates first."""

    def __init__(self, window: QWidget, viewport: Viewport) -> None:
        super().__init__(window)
        self.setWindowTitle("Find imagery")
        self.resize(*_SIZE_PX)
        self.worker = Worker(self)
        self.form = SearchForm(viewport)
        self.sites = SiteTable()
        self.scenes = SceneList()
        self.state = controls.make_label(role="quiet", wrap=True)
        self.problem = controls.make_label(role="problem", wrap=True)
        self.total = controls.make_label(wrap=True)
        self.invitation = controls.make_label("Give a place and some dates, and the scenes are listed here.", "quiet")
        self.invitation.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.check_dates = QCheckBox("Check the dates first")
        self.check_dates.setToolTip("Show the table of dates, with the cloud over your area, before detecting")
        self.search = controls.make_button("Search", "Connect, and list the scenes. No imagery is read", self._search)
        self.stop = controls.make_button("Stop", "Stop waiting for the catalogue", self.worker.cancel)
        self.all = controls.make_button("Tick all", "", partial(self.scenes.tick_all, True))
        self.none = controls.make_button("Tick none", "", partial(self.scenes.tick_all, False))
        self.fetch = controls.make_button("Fetch and detect", "Fetch only the area of each ticked scene", self._fetch)
        for button in (self.search, self.fetch):
            button.setProperty("role", "primary")
        self._lay_out()
        self.form.changed.connect(self._forget_results)
        self.form.collections_wanted.connect(self._list_collections)
        self.scenes.changed.connect(lambda: self.sites.show_results(self.scenes.ticked))
        self.scenes.changed.connect(self._show_total)
        self.sites.changed.connect(self._show_total)
        self.worker.busy_changed.connect(self._show_busy)
        self.worker.failed.connect(self._show_problem)
        self.finished.connect(self.worker.cancel)
        self._forget_results()

    def _lay_out(self) -> None:
        close = controls.make_button("Close", "", self.reject)
        for button in (self.stop, self.all, self.none, self.fetch, close):
            button.setAutoDefault(False)
        self.search.setDefault(True)
        searching = controls.make_row(self.state, self.stop, self.search)
        searching.setStretch(0, 1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(*[_MARGIN_PX] * 4)
        layout.setSpacing(_SPACING_PX)
        layout.addWidget(self.form)
        layout.addLayout(searching)
        layout.addWidget(self.problem)
        layout.addWidget(self.sites, 1)
        layout.addWidget(self.scenes, 1)
        layout.addWidget(self.invitation, 1)
        layout.addWidget(self.total)
        layout.addLayout(controls.make_row(self.all, self.none, None, self.check_dates, close, self.fetch))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Ignore Enter in the tables, where it would search again and lose the ticks."""
        if event.key() == Qt.Key.Key_Escape or self.focusWidget() not in (self.sites, self.scenes.table):
            super().keyPressEvent(event)

    def _forget_results(self) -> None:
        """Clear the results when the form changes, so that nothing is fetched that it no longer asks for."""
        self.worker.cancel()
        self._show_problem("")
        self.scenes.show_results(None)

    def _search(self) -> None:
        try:
            read_search = self.form.make_reader()
        except Error as error:
            self._show_problem(str(error))
            return

        def task(progress: Progress) -> Results:
            found: Results = make_subprocess_task(partial(catalogue.find, read_search()), "Searching")(progress)
            return found

        self._show_problem("")
        self.worker.start(task, self._show_results)

    def _show_results(self, results: Results) -> None:
        self.scenes.show_results(results)
        self._show_problem(" ".join(results.search.notes))

    @property
    def ticked(self) -> Results | None:
        """The ticked scenes of the ticked sites."""
        results = self.scenes.ticked
        return results.only_sites(results.sites.keys() - self.sites.unticked) if results and results.sites else results

    def _list_collections(self) -> None:
        task = make_abandonable_task(partial(catalogue.collections, self.form.address))
        self._show_problem("")
        self.worker.start(task, self._offer_collections)

    def _offer_collections(self, titles: dict[str, str]) -> None:
        if titles:
            self.form.offer_collections(titles)
            self.state.setText(f"The catalogue has {format_count(len(titles), 'collection')}.")
        else:
            self._show_problem("The catalogue lists no collections. Type the id of one.")

    def _show_busy(self, busy: bool) -> None:
        self.stop.setVisible(busy)
        self.state.setText("Asking the catalogue…" if busy else "Nothing connects until you press Search or List all.")

    def _show_problem(self, text: str) -> None:
        self.problem.setText(text)
        self.problem.setVisible(bool(text))

    def _show_total(self) -> None:
        ticked = self.ticked
        enough = ticked is not None and len(ticked.scenes) >= _MIN_DATES
        self.fetch.setEnabled(enough)
        self.check_dates.setVisible(ticked is not None and self.sites.isHidden())
        self.invitation.setVisible(ticked is None)
        for part in (self.scenes, self.total, self.all, self.none, self.fetch):
            part.setVisible(ticked is not None)
        if ticked is None:
            self.total.clear()
            return
        found = self.scenes.table.model().rowCount()
        self.state.setText(f"Found {format_count(found, 'scene')}.")
        self.total.setText(f"Ticked: {ticked}" if enough else "Finding changes needs at least two ticked dates.")

    def _fetch(self) -> None:
        """Ask first if any of the imagery is billed."""
        ticked = self.ticked
        assert ticked is not None

        def fetch() -> None:
            self.accept()
            self.fetch_wanted.emit(ticked, self.check_dates.isChecked())

        if not ticked.requester_pays:
            fetch()
            return
        size = catalogue.size_text(sum(scene.size_bytes for scene in ticked.scenes if scene.requester_pays))
        text = (
            f"About {size} of this imagery lies in a requester-pays bucket. Reading it is billed to your AWS account."
        )
        dialogs.confirm(self, text, "Fetch and pay", fetch, risky=True)
