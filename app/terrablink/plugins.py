"""Registries of providers, detectors, cue features and export formats, which other packages extend by entry points.

A registry loads its plug-ins when it is first asked for more than a built-in, and never on import. So a plug-in may
import any of Terrablink's modules, and a command pays only for the kinds of plug-in that it uses.
"""

import errno
import logging
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from terrablink.errors import Error

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

T = TypeVar("T")

_log = logging.getLogger(__name__)
_registries: "list[Registry[Any]]" = []


class Registry(Mapping[str, T]):
    """The built-ins of one kind by name, followed by the plug-ins of an entry-point group in alphabetical order.

    A plug-in is skipped, with one logged warning, if it fails to load, is not an instance of `expected_type`, takes a
    name that is in use, or makes `validate(name, plugin)` raise. `noun` is what messages call one entry.
    """

    def __init__(
        self,
        group: str,
        noun: str,
        expected_type: Any,
        built_ins: Mapping[str, T],
        validate: Callable[[str, T], None] | None = None,
    ) -> None:
        self.built_ins = built_ins
        self._group, self._noun, self._expected_type, self._validate = group, noun, expected_type, validate
        self._lock = threading.RLock()  # re-entrant, since a plug-in may read the registry as it is imported
        self._has_loaded = False
        self._plugins: dict[str, T] = {}
        self._packages: dict[str, str] = {}
        self._problems: dict[str, str] = {}
        _registries.append(self)

    def __getitem__(self, name: str) -> T:
        return self.built_ins[name] if name in self.built_ins else self.plugins[name]

    def __iter__(self) -> Iterator[str]:
        return iter([*self.built_ins, *self.plugins])

    def __len__(self) -> int:
        return len(self.built_ins) + len(self.plugins)

    @property
    def plugins(self) -> Mapping[str, T]:
        """The plug-ins that loaded."""
        self._load_once()
        return self._plugins

    @property
    def problems(self) -> list[str]:
        """For each plug-in that was skipped, a message that says why."""
        self._load_once()
        return list(self._problems.values())

    def require(self, name: str) -> T:
        """The entry of this name. If there is none, the `Error` says why its plug-in was skipped, or what there is."""
        if name in self:
            return self[name]
        if name in self._problems:
            raise Error(self._problems[name])
        raise Error(
            f"There is no {self._noun} {name!r}. If it comes from a plug-in, install that package. "
            f"Otherwise choose one of: {', '.join(self)}."
        )

    @contextmanager
    def report_failures(self, name: str) -> Iterator[None]:
        """Turn an exception in a plug-in's code into an `Error` that names its package.

        A built-in's passes through. So does a full disk, which is not the plug-in's fault.
        """
        try:
            yield
        except Error:
            raise
        except Exception as error:
            if name not in self._packages or _is_full_disk(error):
                raise
            raise Error(
                f"The {self._noun} {name!r} of the package {self._packages[name]} failed: {_describe(error)}. "
                "Update or uninstall that package."
            ) from error

    def _load_once(self) -> None:
        with self._lock:
            if not self._has_loaded:
                self._has_loaded = True
                self._load_all()

    def _load_all(self) -> None:
        from importlib.metadata import entry_points  # slow to import, and `--help` does not need it

        for entry in sorted(entry_points(group=self._group), key=lambda entry: (entry.name, _package_name(entry))):
            try:
                self._plugins[entry.name] = self._load(entry)
                self._packages[entry.name] = _package_name(entry)
            except (Exception, SystemExit) as error:
                self._problems[entry.name] = (
                    f"The {self._noun} {entry.name!r} of the package {_package_name(entry)} was skipped: "
                    f"{_describe(error)}. Update or uninstall that package."
                )
                _log.warning(self._problems[entry.name])

    def _load(self, entry: "EntryPoint") -> T:
        if entry.name in self.built_ins:
            raise Error("Terrablink has a built-in of that name")
        if entry.name in self._packages:
            raise Error(f"the package {self._packages[entry.name]} has one of that name")
        plugin = entry.load()
        if not isinstance(plugin, self._expected_type):
            raise Error(f"{entry.value} is of type {type(plugin).__name__}, not {self._expected_type.__name__}")
        if self._validate:
            self._validate(entry.name, plugin)
        return plugin


def list_skipped_plugins() -> list[str]:
    """Load the plug-ins of every registry that has been imported, and say which were skipped and why."""
    return [problem for registry in _registries for problem in registry.problems]


def _is_full_disk(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL


def _package_name(entry: "EntryPoint") -> str:
    return entry.dist.name if entry.dist else entry.module


def _describe(error: BaseException) -> str:
    text = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    return text.rstrip(".: ")
