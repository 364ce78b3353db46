"""Every action, declared once. Menus, keys, tooltips and the help sheet all come from this list."""

from typing import NamedTuple

from terrablink.ui.handing import EXPORTS


class Spec(NamedTuple):
    name: str
    text: str
    tip: str
    key: str = ""
    icon: str = ""
    needs: str = "survey"  # a key of Commands.available
    checkable: bool = False


MENUS: dict[str, list[Spec | str | None]] = {
    "&File": [
        Spec(
            "open_images",
            "Open images…",
            "Open image files or product archives",
            "Ctrl+O",
            "image-multiple-outline",
            "",
        ),
        Spec(
            "open_folder",
            "Open folder or project…",
            "Open a folder of imagery, a product or a project",
            "Ctrl+Shift+O",
            "folder-open-outline",
            "",
        ),
        Spec("open_address", "Open addresses…", "Open cloud-optimised GeoTIFFs on the web", needs=""),
        "Recent",
        Spec("sample_coast", "Open the coast sample", "A real coast, with simulated later dates", needs=""),
        Spec("sample_logging", "Open the logging sample", "Sixteen real dates of a forest in Romania", needs=""),
        None,
        Spec("add_images", "Add dates…", "Score new images; the labels stay", needs="project"),
        Spec(
            "add_folder", "Add dates from a folder…", "Score a new product or folder; the labels stay", needs="project"
        ),
        Spec("imagery", "Imagery and method…", "Correct dates, nudge, limit the area, or detect again", "Ctrl+D"),
        Spec("find_imagery", "Find imagery…", "Say where the project's images are now", needs="project"),
        Spec(
            "save_as",
            "Save as…",
            "Give the project a name and a place. Everything is saved as it happens",
            "Ctrl+Shift+S",
            needs="project",
        ),
        None,
        *(
            Spec(
                f"export_{suffix}",
                f"Export: {title}…",
                f"Write a .{suffix} file",
                "Ctrl+R" * (suffix == "html"),
                "file-document-outline" * (suffix == "html"),
                "project",
            )
            for suffix, title in EXPORTS.items()
        ),
        Spec("save_view", "Save view as PNG…", "Save the picture on screen", "Ctrl+P"),
        Spec("save_playback", "Save playback…", "Save this view through all dates as an animation", needs="dates"),
        None,
        Spec("merge", "Merge a project…", "Take in another analyst's labels", needs="project"),
        Spec(
            "import_labels", "Import labels…", "Take labels from an export that was edited elsewhere", needs="project"
        ),
        None,
        Spec("quit", "Quit", "Close Terrablink", "Ctrl+Q", needs=""),
    ],
    "&Review": [
        Spec("next_cue", "Next cue", "Fly to the next cue", "Down", needs="project"),
        Spec("previous_cue", "Previous cue", "Fly to the cue above", "Up", needs="project"),
        Spec("tour", "Tour", "Fly through the queue hands-free", "T", "airplane", "project", True),
        Spec(
            "filter",
            "Filter",
            "Narrow the queue by date, group, size or view",
            "Ctrl+F",
            "filter-variant",
            "project",
            True,
        ),
        None,
        Spec(
            "important",
            "Important",
            "Label the cue important, bring more like it, and move on",
            "I",
            "star-outline",
            "project",
        ),
        Spec("ignore", "Ignore", "Label the cue a false alarm, sink its kind, and move on", "X", "close", "project"),
        Spec(
            "new_group",
            "New group…",
            "Start a named group with this cue, and move on",
            "G",
            "tag-plus-outline",
            "project",
        ),
        "Into group",
        Spec("later", "Later", "Set the cue aside; this teaches nothing", "L", "clock-outline", "project"),
        Spec("unlabel", "Unlabel", "Return the cue to the queue", "U", needs="project"),
        Spec("note", "Write a note", "Add a note to the cue; Enter finishes it", "Ctrl+E", needs="project"),
        None,
        Spec("undo", "Undo", "Take back your last action", "Ctrl+Z", "undo", "project"),
        Spec("redo", "Redo", "Do it again", "Ctrl+Shift+Z", "redo", "project"),
        None,
        "Groups",
        Spec("save_groups", "Save groups…", "Keep what was learnt, for another project", needs="project"),
        Spec("apply_groups", "Apply saved groups…", "Start from what was learnt in another project", needs="project"),
        Spec("disagreements", "Disagreements", "Decide where analysts differ", needs="project"),
        Spec("analyst", "Analyst's name…", "The name that your labels carry", needs=""),
    ],
    "&Search": [
        Spec(
            "mark_point",
            "Mark a point",
            "Make a cue of a missed change with one click",
            "P",
            "map-marker-plus-outline",
            "pairs",
            True,
        ),
        Spec(
            "mark_box",
            "Mark a box",
            "Make a cue of a missed change by dragging a box",
            "R",
            "vector-rectangle",
            "pairs",
            True,
        ),
        Spec(
            "mark_polygon",
            "Mark a polygon",
            "Make a cue of a missed change by clicking round it",
            "Y",
            "vector-polygon",
            "pairs",
            True,
        ),
        Spec(
            "similar",
            "Find more like this",
            "Search the whole scene for changes like the selected one",
            "Ctrl+M",
            "image-search-outline",
            "project",
        ),
        None,
        Spec("go_to", "Go to…", "Fly to a position in degrees, DMS, UTM or MGRS", "Ctrl+G", "crosshairs-gps"),
        Spec("copy_position", "Copy position", "Copy the position under the cursor", "Ctrl+Shift+C"),
        Spec("measure", "Measure", "Measure geodesic length and area", "M", "ruler", "survey", True),
        Spec("finish", "Finish", "Finish a polygon, or start detecting", "Return"),
        Spec("escape", "Cancel", "End a tool, tour, search or selection", "Esc", needs=""),
    ],
    "&Time": [
        Spec("play", "Play or pause", "Play through the dates", "Space", "play", "dates", True),
        Spec("next_date", "Next date", "Step forward", "Right", "skip-next", "dates"),
        Spec("previous_date", "Previous date", "Step back", "Left", "skip-previous", "dates"),
        Spec("loop", "Loop", "Go on from the last date to the first", "", "repeat", "dates", True),
        Spec("faster", "Faster", "Play and flicker faster", "]", needs="dates"),
        Spec("slower", "Slower", "Play and flicker slower", "[", needs="dates"),
        None,
        Spec("flicker", "Flicker", "Alternate between two dates", "F", "lightning-bolt-outline", "dates", True),
        Spec("swipe", "Swipe", "Drag a divider between two dates", "S", "compare", "dates", True),
        Spec("blend", "Blend", "Fade between two dates", "D", "circle-opacity", "dates", True),
        Spec("side", "Side by side", "Two dates with linked cameras", "V", "view-split-vertical", "dates", True),
        Spec(
            "two-colour",
            "Two-colour",
            "The earlier date in red and the later in cyan",
            "C",
            "set-center",
            "dates",
            True,
        ),
    ],
    "&View": [
        Spec("fit", "Whole scene", "Show all of the imagery", "Home", "fit-to-screen-outline"),
        Spec("north", "North up", "Turn north up and look straight down", "N"),
        Spec("zoom_in", "Zoom in", "Come closer", "+"),
        Spec("zoom_out", "Zoom out", "Draw back", "-"),
        None,
        "Bands",
        Spec("stretch_view", "Stretch to view", "Fit the stretch to what is on screen", "A", "contrast-box"),
        Spec("stretch_reset", "Reset stretch", "Fit the stretch to the whole scene again", "Shift+A", "restore"),
        None,
        Spec("hide", "Hide overlays", "Show the imagery alone", "H", "eye-off-outline", "survey", True),
        Spec("heat", "Heat", "Colour the scores over a single date", "E", "fire", "project", True),
        Spec(
            "cloud_mask",
            "Cloud mask",
            "Hatch what was masked as cloud, shadow or snow",
            "K",
            "weather-cloudy",
            "survey",
            True,
        ),
        Spec(
            "coverage",
            "Coverage",
            "Show what was looked at, not yet looked at, and could not be seen",
            "O",
            "checkerboard",
            "project",
            True,
        ),
        Spec("hill_shading", "Hill shading", "Shade the relief", "", "terrain", "dem", True),
        Spec("add_overlay", "Overlay vector files…", "Draw your own points, lines and polygons on the ground"),
        Spec("clear_overlays", "Remove vector overlays", "Take your vector files off the view"),
        None,
        Spec(
            "board",
            "Group board",
            "Show the groups with their examples and recommendations",
            "B",
            "view-grid-outline",
            "project",
            True,
        ),
        Spec("show_evidence", "Evidence panel", "The selected cue's chips, reasons and plots", "Ctrl+1", needs=""),
        Spec("show_display", "Display panel", "Bands, histogram, gamma, heat threshold and relief", "Ctrl+2", needs=""),
        Spec("show_history", "History panel", "Who labelled what and when", "Ctrl+3", needs=""),
    ],
    "&Help": [Spec("help", "Keys and help", "List everything that Terrablink does", "F1", "help-circle-outline", "")],
}

GROUP_KEYS = [
    Spec(f"group_{n}", f"Group {n}", f"Label the cue with group {n}, and move on", str(n), needs="project")
    for n in range(1, 10)
]

TOOLBAR = (
    "open_images", "open_folder", "export_html", None, "undo", "redo", None,
    "flicker", "swipe", "blend", "side", "two-colour", None, "heat", "coverage", "hide", None,
    "fit", "go_to", "measure", None, "mark_point", "mark_box", "mark_polygon", None, "tour", "board", None, "help",
)  # fmt: skip

MOUSE = [
    ("Pan", "Drag", "The ground stays under the cursor"),
    ("Zoom", "Wheel, double-click", "Towards the cursor"),
    ("Tilt and turn", "Right, middle or Shift drag", "About the middle of the view"),
    ("Select a cue", "Click its outline", "Solid: labelled. Dashed: predicted. Thin and white: in no group"),
    ("Inspect a pixel", "Click it", "Its chips, spectrum and values through time"),
    ("Compare any two dates", "Right-click the time slider", "Sets the other date"),
    ("Label on the board", "Drag a chip to a row", "Ctrl-click selects several; double-click starts a group"),
    ("Into a group", "1 to 9", "Label the cue with that group, and move on"),
]
