"""What the colours on the view mean: the entries of its legend."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from terrablink.view.index_colours import NO_VALUE_COLOUR
from terrablink.view.map_overlay import NOT_SEEN_COLOUR, OverlayOptions
from terrablink.view.style import RAMPS, Ramp
from terrablink.view.textures import (
    COVERAGE_COLOURS,
    HEAT_RANGE,
    MASKED_CLOUD_COLOUR,
    SUSPECTED_CLOUD_COLOUR,
    LayerStyle,
)

_MAX_GROUPS = 8


class Swatch(NamedTuple):
    """A line of the legend. Without a colour it is a heading."""

    text: str
    colour: str = ""
    shape: Literal["fill", "line", "point", "outline", "hatch", "back-hatch", "cross-hatch"] = "fill"


LegendEntry = Swatch | Ramp


def list_imagery_entries(
    layer: LayerStyle, index_ramp: Ramp | None, *, masked: bool, suspected: bool
) -> list[LegendEntry]:
    """For an index, the heat or the coverage, and for cloud if any is hatched as `masked` or `suspected`."""
    entries: list[LegendEntry] = [index_ramp] if index_ramp else []
    if layer.difference:
        entries.append(Swatch("Hidden on either date", _to_hex(NO_VALUE_COLOUR)))
    if layer.inspected is not None:
        entries += [Swatch(text, _to_hex(colour)) for text, colour in COVERAGE_COLOURS.items()]
    elif layer.threshold is not None:
        ends = f"{layer.threshold:.1f}", f"{HEAT_RANGE * layer.threshold:.0f}+"
        entries.append(Ramp("Change score", RAMPS["heat"], *ends))
    if masked:
        entries.append(Swatch("Masked cloud, shadow or snow", _to_hex(MASKED_CLOUD_COLOUR), "back-hatch"))
    if suspected:
        entries.append(Swatch("Suspected cloud or shadow", _to_hex(SUSPECTED_CLOUD_COLOUR), "hatch"))
    return entries


def list_map_entries(
    options: OverlayOptions, totals: Mapping[str, str], areas_by_date: Sequence[Mapping[str, str]]
) -> list[LegendEntry]:
    """With the groups' totals beside a map of all dates, and otherwise their areas on its date, if those are known."""
    acquisitions = options.maps.survey.acquisitions
    first, last = options.dates
    is_whole = first <= 1 and last == len(acquisitions) - 1
    entries: list[LegendEntry] = [] if is_whole else [Swatch(f"Present on {acquisitions[last].title}")]
    on_date = areas_by_date[last] if first == last < len(areas_by_date) else {}
    areas = totals if is_whole and totals else on_date
    groups = options.maps.groups
    for group in groups[:_MAX_GROUPS]:
        area = areas.get(group.name)
        entries.append(Swatch(f"{group.name}: {area}" if area else group.name, group.colour))
    if rest := groups[_MAX_GROUPS:]:
        entries.append(Swatch(f"and {len(rest)} more"))
    return [*entries, Swatch("Not seen", _to_hex(NOT_SEEN_COLOUR), "cross-hatch")]


def _to_hex(colour: tuple[int, int, int]) -> str:
    return f"#{bytes(colour).hex()}"
