"""The exceptions that reach users."""

import re

# A path that was made of an address has one slash after the scheme, or on Windows a backslash.
_PASSWORD = re.compile(r"(\w\w:[/\\]{1,2})[^/\\\s]+@")
_QUERY = re.compile(r"((?:\w\w:[/\\]|\.\w{2,4}(?=\?))[^\s?]*)\?[^\s'\")]+")


def strip_tokens(text: str) -> str:
    """Remove the password and the query from every web address in a text."""
    return _QUERY.sub(r"\1", _PASSWORD.sub(r"\1", text))


class Error(Exception):
    """Something the user can mend. The message names the file, the cause and the way out."""

    def __init__(self, message: str) -> None:
        super().__init__(strip_tokens(message))


class Cancelled(Error):
    """Raised by a progress callback to stop long work."""

    def __init__(self, message: str = "Cancelled.") -> None:
        super().__init__(message)


class WouldOverwrite(Error):
    """Writing would replace something of the user's. The same call with `overwrite=True` goes ahead."""


class WouldBill(Error):
    """Reading would be billed to the user. The same call with `requester_pays=True` goes ahead."""


class WouldConnect(Error):
    """The project names a catalogue that this user did not give. The same call with `connect=True` goes ahead."""


class WouldAddSites(Error):
    """The other project has sites that this one lacks. The same call with `new_sites=True` goes ahead."""
