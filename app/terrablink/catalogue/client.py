"""Searching a STAC API through pystac-client. A server may ignore any condition, so each is checked here too."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import responses
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlsplit

from terrablink.errors import Error
from terrablink.imagery import addresses

if TYPE_CHECKING:
    from pystac_client import Client
    from pystac_client.stac_api_io import StacApiIO

import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec
import shapely

from terrablink.catalogue import query
from terrablink.catalogue.items import Item, Scene, cloud_of, cover_of, scene_of, size_text, time_of
from terrablink.catalogue.query import Search
from terrablink.progress import Progress, silent

if TYPE_CHECKING:
    from pystac_client import Client

TIMEOUT_S = (15, 120)
"""To connect, and to answer."""

_RETRIES = 5
_RETRIES_UNANSWERED = 2
_FIRST_WAIT_S = 0.5
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_REFUSALS = (401, 403)


def transport(parameters: dict[str, str] | None = None) -> "StacApiIO":
    """It waits longer after each refusal, and heeds Retry-After."""
    from pystac_client.stac_api_io import StacApiIO
    from urllib3 import Retry

    patience = Retry(
        total=_RETRIES,
        connect=_RETRIES_UNANSWERED,
        read=_RETRIES_UNANSWERED,
        backoff_factor=_FIRST_WAIT_S,
        status_forcelist=_PASSING_STATUSES,
        allowed_methods=None,  # a search is a POST, and changes nothing
        raise_on_status=False,
    )
    return StacApiIO(parameters=parameters, timeout=TIMEOUT_S, max_retries=patience)


@contextmanager
def connected(catalogue: str) -> Iterator["Client"]:
    """The library's errors may quote a token, so none is kept as a cause."""
    from pystac import STACError, STACTypeError
    from pystac_client import Client
    from pystac_client.exceptions import APIError
    from pystac_client.warnings import DoesNotConformTo

    if not (ways := addresses.ways_to_ask(catalogue)):
        raise Error(f"{catalogue} has a query, which is not stored. Give its whole address in {addresses.VARIABLE}.")
    signed = urlsplit(ways[0])
    parameters = dict(parse_qsl(signed.query))
    stac_io = transport(parameters)
    try:
        with stac_io.session, warnings.catch_warnings(action="ignore"):
            landing = signed._replace(query="").geturl()
            yield Client.open(landing, parameters=parameters, stac_io=stac_io, timeout=TIMEOUT_S)
    except APIError as error:
        raise _failure(catalogue, getattr(error, "status_code", None)) from None
    except (DoesNotConformTo, NotImplementedError):
        raise Error(f"{catalogue} is a catalogue that cannot be searched. Give the address of a STAC API.") from None
    except (STACError, STACTypeError, ValueError, KeyError, TypeError, AttributeError):
        raise Error(f"{catalogue} does not answer as a STAC API does. Check the address.") from None


def _failure(catalogue: str, status: int | None) -> Error:
    if status is None:
        return Error(f"The catalogue {catalogue} cannot be reached. Check the address and the connection.")
    advice = "Check the address."
    if status in _PASSING_STATUSES:
        advice = "It was asked several times. Try again later."
    elif status in _REFUSALS:
        advice = f"If it needs a token, give its address with one, in the command or in {addresses.VARIABLE}."
    answer = f"{status} {responses.get(status, '')}".strip()
    return Error(f"The catalogue {catalogue} answered {answer}. {advice}")


_STAC_PATH, _TOKEN_PATH = "/api/stac/v1", "/api/sas/v1/token/"
_SIGNED_HOSTS = ".blob.core.windows.net"
_RENEW_WITH = timedelta(minutes=1)
_NOT_FOUND = 404


class _Token(msgspec.Struct):
    token: str
    expiry: datetime = msgspec.field(name="msft:expiry")

    @property
    def spent(self) -> bool:
        expiry = self.expiry if self.expiry.tzinfo else self.expiry.replace(tzinfo=UTC)
        return expiry - datetime.now(UTC) < _RENEW_WITH


class Signer:
    """One token serves a whole collection. Threads may share a signer."""

    def __init__(self, search: Search) -> None:
        root = search.catalogue.rstrip("/")
        self._catalogue_host = urlsplit(root).hostname
        self._service = root.removesuffix(_STAC_PATH) + _TOKEN_PATH + quote(search.collection)
        self.signs = root.endswith(_STAC_PATH)
        self._token: _Token | None = None
        self._lock = threading.Lock()

    def signed(self, href: str) -> str:
        parts = urlsplit(href)
        its_own = parts.hostname == self._catalogue_host or (parts.hostname or "").endswith(_SIGNED_HOSTS)
        if parts.query or not its_own:
            return href
        with self._lock:
            if self.signs and (self._token is None or self._token.spent):
                self._token = self._fresh_token()
                self.signs = self._token is not None
            return f"{href}?{self._token.token}" if self._token else href

    def forget(self) -> None:
        with self._lock:
            self._token = None

    def _fresh_token(self) -> _Token | None:
        """None if the catalogue has no such service."""
        try:
            with transport().session as session:
                answer = session.get(self._service, timeout=TIMEOUT_S)
            if answer.status_code == _NOT_FOUND:
                return None
            answer.raise_for_status()
            return msgspec.json.decode(answer.content, type=_Token)
        except (OSError, msgspec.DecodeError):
            raise Error(f"{self._service} gave no token to read the imagery with. Try again later.") from None


MAX_ITEMS = 20_000

_PAGE_ITEMS = 100
_MAX_IDLE_PAGES = 3  # that bring nothing new: a server's next link may lead in a circle
_MAX_NAMED = 12


@dataclass(frozen=True)
class Results:
    search: Search
    scenes: tuple[Scene, ...]
    """Oldest first."""
    too_cloudy: int = 0
    unusable: int = 0
    """Items with no date, or with no GeoTIFF or JPEG 2000 on a server."""
    unticked: tuple[str, ...] = ()
    """The ids that `only` left out. An update does not fetch them either."""

    @property
    def size_bytes(self) -> int:
        return sum(scene.size_bytes for scene in self.scenes)

    @property
    def requester_pays(self) -> bool:
        return any(scene.requester_pays for scene in self.scenes)

    def only(self, ids: Iterable[str]) -> "Results":
        wanted = set(ids)
        others = [scene.id for scene in self.scenes if scene.id not in wanted]
        kept = tuple(scene for scene in self.scenes if scene.id in wanted)
        return replace(self, scenes=kept, unticked=(*self.unticked, *others))

    def __str__(self) -> str:
        count = len(self.scenes)
        text = f"{count:,} scene{'s' * (count != 1)}, about {size_text(self.size_bytes)} to fetch."
        if self.too_cloudy:
            text += f" {self.too_cloudy:,} more had over {self.search.max_cloud:g}% cloud."
        if self.unusable:
            text += f" {self.unusable:,} more had no date or no image that can be read."
        return text


def find(search: Search, progress: Progress = silent, *, may_be_empty: bool = False) -> Results:
    """Every page of the search. No imagery is read."""
    progress("Searching", 0)
    with connected(search.catalogue) as client:
        items = _items(client, search, progress)
    results = _sorted_out(items, search)
    if not (results.scenes or may_be_empty):
        raise Error(_why_empty(results))
    return results


def collections(catalogue: str) -> dict[str, str]:
    """Each collection's title, by its id."""
    with connected(query.address_of(catalogue)) as client:
        return {one.id: one.title or one.id for one in client.get_collections()}


def preview(search: Search, scene: Scene) -> bytes | None:
    """The provider's small picture of the whole scene, or None if there is none to be had."""
    if scene.preview is None:
        return None
    try:
        with transport().session as session:
            answer = session.get(Signer(search).signed(scene.preview), timeout=TIMEOUT_S)
    except (OSError, Error):
        return None
    return answer.content if answer.ok else None


def _items(client: "Client", search: Search, progress: Progress) -> list[Item]:
    from pystac_client.exceptions import APIError

    try:
        items = _every_page(client, search, progress)
    except APIError as error:
        if getattr(error, "status_code", None) in (400, 404, 422):
            _require_collection(client, search)
        raise
    if not items:
        _require_collection(client, search)
    return items


def _every_page(client: "Client", search: Search, progress: Progress) -> list[Item]:
    found: dict[object, Item] = {}
    idle_pages = 0
    for page in client.search(
        collections=[search.collection], limit=_PAGE_ITEMS, **_where_and_when(search)
    ).pages_as_dicts():
        count = len(found)
        found |= {(item.get("collection"), item["id"]): item for item in page["features"]}
        idle_pages = 0 if len(found) > count else idle_pages + 1
        if idle_pages > _MAX_IDLE_PAGES:
            raise Error(f"The catalogue {search.catalogue} gives the same page again and again. Try fewer dates.")
        if len(found) > MAX_ITEMS:
            raise Error(f"The search finds more than {MAX_ITEMS:,} scenes. Give a smaller area or fewer dates.")
        progress("Searching", len(found) / max(page.get("numberMatched") or 0, len(found) + _PAGE_ITEMS))
    return [item for item in found.values() if item.get("collection") in (search.collection, None)]


def _where_and_when(search: Search) -> dict[str, Any]:
    boxes = query.envelopes(search.area)
    asked: dict[str, Any] = {"bbox": boxes[0].bounds}
    if len(boxes) > 1:
        asked = {"intersects": shapely.geometry.mapping(shapely.MultiPolygon(boxes))}
    if search.first or search.last:
        asked["datetime"] = "/".join(map(_end_of_range, (search.first, search.last)))
    return asked


def _end_of_range(day: date | None) -> str:
    return day.isoformat() if day else ".."


def _require_collection(client: "Client", search: Search) -> None:
    from pystac_client.exceptions import APIError

    try:
        ids = [one.id for one in client.get_collections()]
    except APIError:
        return  # not every catalogue lists them
    if ids and search.collection not in ids:
        nearest = get_close_matches(search.collection, ids, _MAX_NAMED, cutoff=0)
        more = f" and {len(ids) - len(nearest):,} more" if len(ids) > len(nearest) else ""
        raise Error(f"{search.catalogue} has no collection {search.collection!r}. It has {', '.join(nearest)}{more}.")


def _sorted_out(items: Iterable[Item], search: Search) -> Results:
    found: list[Scene] = []
    area, too_cloudy, unusable = search.area, 0, 0
    for item in items:
        try:
            if not (search.includes(time_of(item).date()) and cover_of(item, area)):
                continue
            if search.max_cloud is not None and (cloud_of(item) or 0) > search.max_cloud:
                too_cloudy += 1
            elif scene := scene_of(item, search):
                found.append(scene)
            else:
                unusable += 1
        except (KeyError, ValueError, TypeError, AttributeError, shapely.errors.ShapelyError):
            unusable += 1
    return Results(search, tuple(sorted(found, key=lambda scene: (scene.when, scene.id))), too_cloudy, unusable)


def _why_empty(results: Results) -> str:
    search = results.search
    if results.too_cloudy:
        return (
            f"No scene has {search.max_cloud:g}% cloud or less, and {results.too_cloudy:,} have more. "
            "Raise the limit, or give more dates."
        )
    if results.unusable:
        return f"No scene of {search.collection} has a dated GeoTIFF or JPEG 2000 on a server. Try another collection."
    return f"{search.collection} has no scene of that area on those dates. Check the area, or give more dates."
