"""The queue's filter, and reading the areas and counts that are typed into it."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QComboBox, QFormLayout, QWidget

from terrablink.errors import Error
from terrablink.project import UNCLAIMED, CueList, Filter, Site
from terrablink.ui.models.session import Session
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.widgets import controls
from terrablink.ui.widgets.text_entry import AmountBox

_MIN_READING_MS = 4000
_LASTED = {"Any": None, "Yes": True, "No": False}

_SQUARE_METRES = {
    "": 1.0,
    "m": 1.0,
    "metre": 1.0,
    "meter": 1.0,
    "cm": 1e-4,
    "km": 1e6,
    "kilometre": 1e6,
    "kilometer": 1e6,
    "ha": 1e4,
    "hectare": 1e4,
    "ac": 4046.8564224,
    "acre": 4046.8564224,
    "ft": 0.09290304,
    "feet": 0.09290304,
    "foot": 0.09290304,
    "mi": 2589988.110336,
    "mile": 2589988.110336,
}
_PIXELS = ("px", "pixel")
_AMOUNT = re.compile(r"([\d.,]+(?:e[+-]?\d{1,2})?)(.*)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_UNIT = re.compile(r"(?:square|sq\.?)?([a-z]*?)s?(?:\^?2|²)?\.?")


class _DateChoice(NamedTuple):
    title: str
    dates: list[str | tuple[str, str]]
    """As `Filter.acquisitions` takes them."""


def _list_date_choices(sites: list[Site]) -> list[_DateChoice]:
    """The dates on which a change can first appear. Those of several sites are gathered by day."""
    if len(sites) == 1:
        return [_DateChoice(one.title, [one.id]) for one in sites[0].survey.acquisitions[1:]]
    by_day: dict[str, list[str | tuple[str, str]]] = defaultdict(list)
    for site in sites:
        for one in site.survey.acquisitions[1:]:
            by_day[f"{one.when:%Y-%m-%d}" if one.when else "Undated"].append((site.name, one.id))
    return [_DateChoice(day, by_day[day]) for day in sorted(by_day)]


class FilterPanel(QWidget):
    """Shows the session's filter, whoever set it. It is open whenever that hides cues, so that none go unnoticed."""

    def __init__(self, session: Session, viewport: Viewport) -> None:
        super().__init__()
        self._session = session
        self._viewport = viewport
        self._date_choices: list[_DateChoice] = []
        self._choices_for: object = None
        self.problem = controls.make_label(role="problem", wrap=True)
        self.problem.hide()
        self._reading_time = QTimer(self, interval=_MIN_READING_MS, singleShot=True)
        self._make_choices()
        self._make_boxes()
        self._make_checks()
        self._form = form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 6)
        form.setSpacing(6)
        form.addRow("Site", self.site)
        form.addRow("From", self.first)
        form.addRow("To", self.last)
        form.addRow("Lasted", self.lasted)
        form.addRow("Group", self.group)
        form.addRow("Area", controls.make_row(self.least, self.most))
        form.addRow("Looks", self.budget)
        form.addRow(self.problem)
        form.addRow(controls.make_row(self.in_view, self.labelled, self.new, None))
        self._settled = QTimer(self, interval=200, singleShot=True)
        self._settled.timeout.connect(self._follow_view)
        viewport.navigator.moved_by_hand.connect(self._settled.start)
        session.about_to_act.connect(self._drop_old_problem)
        session.changed.connect(self._show)

    def _make_choices(self) -> None:
        self.first, self.last = (
            controls.make_combo_box(f"The {end} date on which the change may first appear", self._set_dates, 3)
            for end in ("earliest", "latest")
        )
        self.site = controls.make_combo_box("Only this site's cues", self._set_site)
        self.group = controls.make_combo_box(
            "Only this group: labelled or predicted", lambda _: self._set(group=self.group.currentData())
        )
        self.lasted = controls.make_combo_box(
            "Whether later dates still show the change. Either choice leaves out what no later date shows.",
            lambda _: self._set(lasted=_LASTED[self.lasted.currentText()]),
        )
        self.lasted.addItems(list(_LASTED))

    def _make_boxes(self) -> None:
        self.least, self.most = (
            AmountBox(end, f"The {end} area, such as 500 m², 0.5 ha or 20 px", self._parse_area)
            for end in ("least", "most")
        )
        self.budget = AmountBox(
            "no limit",
            "How many more looks you can afford. Rare-kind orders plan for it, and the queue counts down.",
            parse_looks,
        )
        self.least.entered.connect(lambda area: self._set(least_area=area))
        self.most.entered.connect(lambda area: self._set(most_area=area or np.inf))
        self.budget.entered.connect(self._set_budget)
        for box in (self.least, self.most, self.budget):
            box.refused.connect(self._show_problem)

    def _make_checks(self) -> None:
        self.in_view = controls.make_check_box(
            "In view",
            "Only the cues in the view as you last moved it",
            lambda on: self._set(among=self._cues_in_view() if on else None),
        )
        self.labelled = controls.make_check_box(
            "Labelled", "List the labelled cues instead of the waiting ones", lambda on: self._set(labelled=on)
        )
        self.new = controls.make_check_box(
            "New", "Only the cues that came since your last review", lambda on: self._set(new=on)
        )

    def toggle(self) -> None:
        if self.isHidden():
            self.show()
        else:
            self.hide()
            self.problem.hide()
            self._session.clear_filter()

    # From the session to the controls

    def _show(self) -> None:
        session = self._session
        wanted = session.filter
        self._show_sites()
        _set_items(
            self.group, [("Any", None), ("Unclaimed", UNCLAIMED), *((one.name, one.key) for one in session.groups)]
        )
        self.group.setCurrentIndex(max(self.group.findData(wanted.group), 0))
        self._form.setRowVisible(self.group, bool(session.groups) or wanted.group is not None)
        self.lasted.setCurrentIndex(list(_LASTED.values()).index(wanted.lasted))
        unit = "px" if self._pixel_m2() is None else "m²"
        self.least.show_amount(wanted.least_area, unit)
        self.most.show_amount(wanted.most_area if np.isfinite(wanted.most_area) else 0, unit)
        left = session.ordering.budget.count_left(session.project) if session.project else None
        self.budget.show_amount(left or 0)  # so that the same budget can be given again
        self.budget.setPlaceholderText("spent; 0 for no limit" if left == 0 else "no limit")
        self.in_view.setChecked(wanted.among is not None)
        self.labelled.setChecked(wanted.labelled)
        self.new.setChecked(wanted.new)
        self.new.setVisible(wanted.new or bool(session.project and session.project.has_news))
        if replace(wanted, ids=None, site=None, imported=False) != Filter():
            self.show()

    def showEvent(self, _: object) -> None:
        self._show_sites()

    def _show_sites(self) -> None:
        """The sites, and their dates. They may be many, so they are listed only when they show and have changed."""
        session = self._session
        project, wanted = session.project, session.filter
        state = project, project and project.revision, wanted.site
        if state != self._choices_for and not self.isHidden():
            self._choices_for = state
            sites = project.sites() if project else []
            _set_items(self.site, [("Any", None), *((site.name, site.name) for site in sites)])
            self._date_choices = _list_date_choices([site for site in sites if wanted.site in (None, site.name)])
            for box in (self.first, self.last):
                _set_items(box, [(choice.title, choice.title) for choice in self._date_choices])
        self.site.setCurrentIndex(max(self.site.findData(wanted.site), 0))
        self._form.setRowVisible(self.site, session.several_sites)
        self._show_dates()

    def _show_dates(self) -> None:
        wanted = self._session.filter
        choices = self._date_choices
        chosen = [
            at
            for at, choice in enumerate(choices)
            if wanted.acquisitions is None or not wanted.acquisitions.isdisjoint(choice.dates)
        ] or [0]
        self.first.setCurrentIndex(chosen[0])
        self.last.setCurrentIndex(chosen[-1])
        for box in (self.first, self.last):
            self._form.setRowVisible(box, len(choices) > 1 or wanted.acquisitions is not None)
        self._form.setRowVisible(self.lasted, len(choices) > 1 or wanted.lasted is not None)

    def _show_problem(self, problem: str) -> None:
        self.problem.setText(problem)
        self.problem.setVisible(bool(problem))
        self._reading_time.start()

    def _drop_old_problem(self) -> None:
        """The click that leaves a box also selects a cue, and must not take the box's complaint with it."""
        if not self._reading_time.isActive():
            self.problem.hide()

    # From the controls to the session

    def _set(self, **changes: object) -> None:
        self._session.set_filter(**changes)
        wanted = self._session.filter
        self._show_problem("The least area is more than the most." if wanted.least_area > wanted.most_area else "")

    def _set_dates(self, _: int) -> None:
        low, high = sorted((self.first.currentIndex(), self.last.currentIndex()))
        acquisitions = frozenset(date for choice in self._date_choices[low : high + 1] for date in choice.dates)
        self._set(acquisitions=acquisitions if high + 1 - low < len(self._date_choices) else None)

    def _set_site(self, _: int) -> None:
        if (name := self.site.currentData()) is not None:
            self._session.go_to_site(name)
        self._set(site=name)

    def _set_budget(self, looks: float) -> None:
        self._show_problem("")
        session = self._session
        if session.project:
            session.ordering.budget.start(session.project, int(looks))
            session.set_order(session.ordering.method)

    def _pixel_m2(self) -> float | None:
        project, site = self._session.project, self._session.site
        if not (project and site and (cues := project.all_cues().at_site(site.name))):
            return None
        cue = project.cue(cues[0])
        return cue.area_m2 / cue.area_px if cue.area_m2 and cue.area_px else None

    def _parse_area(self, text: str) -> float:
        return parse_area(text, self._pixel_m2())

    def _cues_in_view(self) -> CueList | None:
        project = self._session.project
        scene = self._viewport.scene
        camera = self._viewport.navigator.destination
        if not (project and scene and self._session.site):
            return None
        cues = project.all_cues(self._session.site.name, proposals=self._session.listing is not None)
        return cues.take(camera.sees(camera.project(scene.terrain.to_world(*cues.pixels.T))[0]))

    def _follow_view(self) -> None:
        """Filter by the view after a move by hand. Flying to a cue must not shrink the list to that cue."""
        if self.in_view.isChecked():
            self._session.set_filter(among=self._cues_in_view())


def _set_items(box: QComboBox, entries: list[tuple[str, str | None]]) -> None:
    if entries != [(box.itemText(at), box.itemData(at)) for at in range(box.count())]:
        box.clear()
        for text, key in entries:
            box.addItem(text, key)


def parse_area(text: str, pixel_m2: float | None) -> float:
    """Read an area in square metres or, if `pixel_m2` is unknown, in pixels. A bare number is in that unit."""
    number, unit = _number_and_unit(text) or (0.0, None)
    if unit in _PIXELS:
        return number * (pixel_m2 or 1)
    if unit is None or unit not in _SQUARE_METRES:
        raise Error(f"“{text}” is not an area. Write it like 500 m², 0.5 ha, 2 km², 3 acres or 20 px.")
    if unit and pixel_m2 is None:
        raise Error(f"This imagery has no scale, so “{text}” cannot be measured. Give pixels, such as 20 px.")
    return number * _SQUARE_METRES[unit]


def parse_looks(text: str) -> int:
    number, unit = _number_and_unit(text) or (0.0, None)
    if unit not in ("", "look") or not number.is_integer():
        raise Error(f"“{text}” is not a number of looks. Give a whole number, such as 50.")
    return int(number)


def _number_and_unit(text: str) -> tuple[float, str] | None:
    """A comma before groups of three digits divides thousands. Any other is a decimal mark."""
    amount = _AMOUNT.fullmatch("".join(text.casefold().split()))
    if not (amount and (unit := _UNIT.fullmatch(amount[2]))):
        return None
    comma = "" if _THOUSANDS.fullmatch(amount[1]) else "."
    try:
        return float(amount[1].replace(",", comma)), unit[1]
    except ValueError:
        return None
