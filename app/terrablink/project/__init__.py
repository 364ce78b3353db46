"""A stored project. Other packages reach it only through `Project`, and the values here that it takes and gives."""

from terrablink.imagery.dates import Moment
from terrablink.mapping.area.accuracy import Estimate
from terrablink.mapping.area.totals import Total, Totals
from terrablink.mapping.map_tiles import NOT_SEEN, MapTile
from terrablink.mapping.periods import Days, find_acquisitions_within
from terrablink.project.log.agreement import Agreement
from terrablink.project.log.disagreements import Disagreement
from terrablink.project.log.groups import INTERESTS, Group, clean_name
from terrablink.project.log.history import Sitting
from terrablink.project.log.marked_cues import Searcher
from terrablink.project.maps.affected import Affected, AffectedFeature, find_affected
from terrablink.project.maps.area_count import AreaCount
from terrablink.project.maps.group_maps import GroupMap, Maps
from terrablink.project.maps.logged_samples import SampleSpot
from terrablink.project.maps.map_files import Patch
from terrablink.project.maps.site_maps import SiteMaps
from terrablink.project.maps.zones import OUTSIDE_THE_ZONES, ZoneNames, list_zone_names
from terrablink.project.objects.drawing import Drawing
from terrablink.project.objects.imports import ImportedIds, import_into
from terrablink.project.objects.outline_edits import Split
from terrablink.project.objects.proposals import MapObject, ObjectFinder
from terrablink.project.project import Project, open_project
from terrablink.project.queue.audit import AuditedLabel
from terrablink.project.queue.coverage import Coverage
from terrablink.project.queue.cue_filter import ANY_GROUP, UNCLAIMED, Filter
from terrablink.project.queue.findings_left import FindingsLeft
from terrablink.project.queue.grades import GradeCount, Grading
from terrablink.project.queue.news import Growth, News, Resemblance
from terrablink.project.queue.order import Effect, Standing
from terrablink.project.queue.predictions import BoardRow
from terrablink.project.queue.progress import SiteProgress
from terrablink.project.queue.shortlist import Shortlist
from terrablink.project.sheets.label_import import ImportReport
from terrablink.project.sheets.sheet_file import SHEET_TITLES
from terrablink.project.site import Site
from terrablink.project.storage.cue_list import CueList
from terrablink.project.storage.cue_table import Cue
from terrablink.project.storage.folder import is_finished, is_project, overview_file
from terrablink.project.storage.protected_files import require_unprotected
from terrablink.project.storage.records import StoredCue
from terrablink.project.storage.stored_events import ACCEPT_GRADES, CUE_FIELDS, Event
from terrablink.units import Area

open = open_project  # noqa: A001 - published as `terrablink.open`

__all__ = [
    "ACCEPT_GRADES",
    "ANY_GROUP",
    "CUE_FIELDS",
    "INTERESTS",
    "NOT_SEEN",
    "OUTSIDE_THE_ZONES",
    "SHEET_TITLES",
    "UNCLAIMED",
    "Affected",
    "AffectedFeature",
    "Agreement",
    "Area",
    "AreaCount",
    "AuditedLabel",
    "BoardRow",
    "Coverage",
    "Cue",
    "CueList",
    "Days",
    "Disagreement",
    "Drawing",
    "Effect",
    "Estimate",
    "Event",
    "Filter",
    "FindingsLeft",
    "GradeCount",
    "Grading",
    "Group",
    "GroupMap",
    "Growth",
    "ImportReport",
    "ImportedIds",
    "MapObject",
    "MapTile",
    "Maps",
    "Moment",
    "News",
    "ObjectFinder",
    "Patch",
    "Project",
    "Resemblance",
    "SampleSpot",
    "Searcher",
    "Shortlist",
    "Site",
    "SiteMaps",
    "SiteProgress",
    "Sitting",
    "Split",
    "Standing",
    "StoredCue",
    "Total",
    "Totals",
    "ZoneNames",
    "clean_name",
    "find_acquisitions_within",
    "find_affected",
    "import_into",
    "is_finished",
    "is_project",
    "list_zone_names",
    "open",
    "open_project",
    "overview_file",
    "require_unprotected",
]
