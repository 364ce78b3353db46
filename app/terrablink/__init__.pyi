from .catalogue import Search, find
from .errors import Cancelled, Error
from .learning.discovery import discover
from .learning.tree import GroupTree
from .project import Project, open  # noqa: A004
from .project.creation import add, detect
from .project.monitoring import start, update

__all__ = [
    "Cancelled",
    "Error",
    "GroupTree",
    "Project",
    "Search",
    "add",
    "detect",
    "discover",
    "find",
    "open",
    "start",
    "update",
]
