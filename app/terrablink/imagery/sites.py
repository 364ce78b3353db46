"""Sites: the separate places that imagery shows, and their names."""

import os
from contextlib import suppress
from pathlib import PurePath

from terrablink.imagery.acquisitions import Survey

UNNAMED = "site"


def name_site(survey: Survey) -> str:
    """The name of the folder that holds all of a survey's images."""
    folders = {address.path.parent for acquisition in survey.acquisitions for address in acquisition.addresses()}
    with suppress(ValueError):  # of paths on two drives
        return PurePath(os.path.commonpath(folders)).name or UNNAMED
    return UNNAMED
