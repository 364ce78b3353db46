"""The group that is being taught or checked."""

from PySide6.QtCore import QObject, Signal

from terrablink.errors import Error
from terrablink.project import Group, clean_name
from terrablink.ui.models.session import Session


class ActiveGroup(QObject):
    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._key = ""
        self._new_name = ""
        """Of a group that its first lesson will make."""
        session.loaded.connect(self._forget)
        session.revised.connect(self._follow)

    @property
    def groups(self) -> list[Group]:
        """Those that have a map."""
        return [group for group in self._session.groups if group.interest != "ignore"]

    @property
    def group(self) -> Group | None:
        """The one that was chosen, or else the newest."""
        groups = [] if self._new_name else self.groups
        return next((group for group in groups if group.key == self._key), groups[-1] if groups else None)

    @property
    def name(self) -> str:
        """Empty if there is no group, and none has been named."""
        return group.name if (group := self.group) else self._new_name

    def choose(self, name: str) -> None:
        name = clean_name(name)
        known = self._session.project.find_group(name) if self._session.project else None
        if known and known.interest == "ignore":
            raise Error(f"{known.name} is ignored, so it has no map. Give another name, or change its interest.")
        self._key = known.key if known else ""
        self._new_name = "" if known else name
        self.changed.emit()

    def _forget(self) -> None:
        self._key = self._new_name = ""

    def _follow(self) -> None:
        project = self._session.project
        if self._new_name and project and (made := project.find_group(self._new_name)):
            self._key = made.key
            self._new_name = ""
        self.changed.emit()
