"""A stored project. `Project` is the one door to it; the other names here are values that pass through that door."""

from terrablink.mapping.measuring.estimation import Estimate
from terrablink.mapping.measuring.totals import Total, Totals
from terrablink.mapping.pieces import NOT_SEEN, Piece
from terrablink.mapping.writing.patch import Patch
from terrablink.project.labels.groups import INTERESTS, Group, clean_name
from terrablink.project.labels.history import Sitting
from terrablink.project.labels.marks import Searcher
from terrablink.project.labels.merging import Disagreement
from terrablink.project.labels.sheets.report import ImportReport
from terrablink.project.labels.sheets.rows import FORMULA
from terrablink.project.maps.checking import SampleSpot
from terrablink.project.maps.periods import Days, frames_within
from terrablink.project.maps.snapshot import MAP_SUFFIXES, GroupMap, Maps
from terrablink.project.maps.zones import OUTSIDE_THE_ZONES, ZoneNames, zone_names
from terrablink.project.project import Project, open_project
from terrablink.project.queue.claims import BoardRow
from terrablink.project.queue.coverage import Coverage
from terrablink.project.queue.filters import UNCLAIMED, Filter
from terrablink.project.queue.news import Growth, News, Resemblance
from terrablink.project.queue.review import Effect, Standing
from terrablink.project.spans import Moment
from terrablink.project.storage.cue_list import CueList
from terrablink.project.storage.destination import Destination, LayerDestination
from terrablink.project.storage.events import CANNOT_TELL, CUE_FIELDS, Event
from terrablink.project.storage.folder import is_finished, is_project, overview_file
from terrablink.project.storage.rows import StoredCue
from terrablink.project.storage.table import Cue
from terrablink.units import Area

__all__ = [
    "CANNOT_TELL",
    "CUE_FIELDS",
    "FORMULA",
    "INTERESTS",
    "MAP_SUFFIXES",
    "NOT_SEEN",
    "OUTSIDE_THE_ZONES",
    "UNCLAIMED",
    "Area",
    "BoardRow",
    "Coverage",
    "Cue",
    "CueList",
    "Days",
    "Destination",
    "Disagreement",
    "Effect",
    "Estimate",
    "Event",
    "Filter",
    "Group",
    "GroupMap",
    "Growth",
    "ImportReport",
    "LayerDestination",
    "Maps",
    "Moment",
    "News",
    "Patch",
    "Piece",
    "Project",
    "Resemblance",
    "SampleSpot",
    "Searcher",
    "Sitting",
    "Standing",
    "StoredCue",
    "Total",
    "Totals",
    "ZoneNames",
    "clean_name",
    "frames_within",
    "is_finished",
    "is_project",
    "open_project",
    "overview_file",
    "zone_names",
]
