"""The actions that lead from site to site. They are hidden in a project of one."""

from terrablink.ui.actions import Action, MenuEntry, checking, reviewing
from terrablink.ui.sites.controller import SitesController


def _several(sites: SitesController) -> bool:
    return sites.several


def _can_travel(sites: SitesController) -> bool:
    return reviewing(sites) and sites.session.several_sites and not checking(sites)


ACTIONS: list[MenuEntry[SitesController]] = [
    Action(
        "next_site",
        "Next site",
        "Show the next site of the list",
        run=lambda sites: sites.step(1),
        when=_can_travel,
        shown=_several,
        key="PgDown",
    ),
    Action(
        "previous_site",
        "Previous site",
        "Show the site above",
        run=lambda sites: sites.step(-1),
        when=_can_travel,
        shown=_several,
        key="PgUp",
    ),
    Action(
        "only_site",
        "Only this site's cues",
        "Narrow the queue to whichever site is on view",
        run=lambda sites: sites.toggle_queue(),
        when=_can_travel,
        shown=_several,
        key="Shift+S",
        checked=lambda sites: sites.session.filter.site is not None,
    ),
    Action(
        "globe",
        "Globe",
        "Show all the sites on the globe, as zooming out does",
        run=lambda sites: sites.toggle_globe(),
        when=lambda sites: _can_travel(sites) and sites.can_show_globe,
        shown=_several,
        key="Shift+Home",
        checked=lambda sites: sites.display.on_globe,
        icon="earth",
    ),
    Action(
        "site_list",
        "List of sites",
        "Show each site's dates, findings and area, and how much has been looked at",
        run=lambda sites: sites.toggle_list(),
        when=_several,
        shown=_several,
        key="Ctrl+5",
        checked=lambda sites: sites.list_wanted,
    ),
]
