"""Searching a STAC API through pystac-client. A server may ignore any condition, so each is checked here too."""

import threading
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, date, datetime, timedelta
from difflib import get_close_matches
from http.client import responses
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, quote, urlsplit

import msgspec
import shapely

from terrablink.catalogue import areas, query
from terrablink.catalogue.items import Item, Scene, make_scene, measure_cover, read_cloud_percent, read_time
from terrablink.catalogue.query import Search
from terrablink.catalogue.results import Results, sort_scenes
from terrablink.errors import Cancelled, Error
from terrablink.imagery import addresses
from terrablink.progress import Progress, silent

if TYPE_CHECKING:
    from pystac_client import Client
    from pystac_client.stac_api_io import StacApiIO


TIMEOUT_S = (15, 120)
"""To connect, and to answer."""

_RETRIES = 5
_RETRIES_UNANSWERED = 2
FIRST_WAIT_S = 0.5
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_REFUSAL_STATUSES = (401, 403)

_STAC_PATH, _TOKEN_PATH = "/api/stac/v1", "/api/sas/v1/token/"
_SIGNED_HOSTS = ".blob.core.windows.net"
_RENEWAL_MARGIN = timedelta(minutes=1)
_NOT_FOUND = 404

MAX_ITEMS = 20_000
MAX_FAILURES_IN_A_ROW = 3
"""By then it is the server that fails, and not an area or a scene."""

PAGE_ITEMS = 100
_MAX_IDLE_PAGES = 3  # that bring nothing new: a server's next link may lead in a circle
_MAX_NAMED = 12


class Finder:
    """Searches one area after another, over one connection to each catalogue. Use it as a context manager."""

    def __init__(self) -> None:
        self._connections = ExitStack()
        self._clients: dict[str, Client] = {}
        self._checked: set[tuple[str, str]] = set()
        """The catalogues and collections that are known to exist."""
        self._failures: dict[str, list[Error]] = defaultdict(list)
        """Those of each catalogue since its last answer."""

    def __enter__(self) -> "Finder":
        return self

    def __exit__(self, *_: object) -> None:
        self._connections.close()

    def find(self, search: Search, progress: Progress = silent) -> Results:
        """Search one area, through every page. A catalogue that has failed several times in a row is not asked."""
        failures = self._failures[search.catalogue]
        if len(failures) >= MAX_FAILURES_IN_A_ROW:
            raise failures[-1]
        try:
            with _explain_failures(search.catalogue):
                items = self._search_items(search, progress)
        except Cancelled:
            raise
        except Error as error:
            failures.append(error)
            raise
        failures.clear()
        return _filter_items(items, search)

    def try_find(self, search: Search, progress: Progress = silent) -> Results:
        """As `find`, but a failure is told in the results."""
        progress("Searching", 0)
        try:
            return self.find(search, progress)
        except Cancelled:
            raise
        except Error as error:
            return Results(search, (), failure=str(error))

    def _search_items(self, search: Search, progress: Progress) -> list[Item]:
        from pystac_client.exceptions import APIError

        if search.catalogue not in self._clients:
            self._clients[search.catalogue] = self._connections.enter_context(_connect(search.catalogue))
        client = self._clients[search.catalogue]
        try:
            items = _read_pages(client, search, progress)
        except APIError as error:
            if getattr(error, "status_code", None) in (400, 404, 422):
                _require_collection(client, search)
            raise
        if not (items or (search.catalogue, search.collection) in self._checked):
            _require_collection(client, search)
        self._checked.add((search.catalogue, search.collection))
        return items


def _read_pages(client: "Client", search: Search, progress: Progress) -> list[Item]:
    found: dict[object, Item] = {}
    idle_pages = 0
    request = client.search(collections=[search.collection], limit=PAGE_ITEMS, **_search_filters(search))
    for page in request.pages_as_dicts():
        count = len(found)
        found |= {(item.get("collection"), item["id"]): item for item in page["features"]}
        idle_pages = 0 if len(found) > count else idle_pages + 1
        if idle_pages > _MAX_IDLE_PAGES:
            raise Error(f"The catalogue {search.catalogue} gives the same page again and again. Try fewer dates.")
        if len(found) > MAX_ITEMS:
            raise Error(f"The search finds more than {MAX_ITEMS:,} scenes. Give a smaller area or fewer dates.")
        progress("Searching", len(found) / max(page.get("numberMatched") or 0, len(found) + PAGE_ITEMS))
    return [item for item in found.values() if item.get("collection") in (search.collection, None)]


def _search_filters(search: Search) -> dict[str, Any]:
    boxes = areas.envelopes(search.area)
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


def _filter_items(items: Iterable[Item], search: Search) -> Results:
    found: list[Scene] = []
    area = search.area
    too_cloudy = unusable = 0
    for item in items:
        try:
            if not (search.includes(read_time(item).date()) and measure_cover(item, area)):
                continue
            if search.max_cloud is not None and (read_cloud_percent(item) or 0) > search.max_cloud:
                too_cloudy += 1
            elif scene := make_scene(item, search):
                found.append(scene)
            else:
                unusable += 1
        except (KeyError, ValueError, TypeError, AttributeError, shapely.errors.ShapelyError):
            unusable += 1
    return Results(search, sort_scenes(found), too_cloudy, unusable)


def collections(catalogue: str) -> dict[str, str]:
    """Each collection's title, by its id."""
    address = query.resolve_catalogue(catalogue)
    with _explain_failures(address), _connect(address) as client:
        return {one.id: one.title or one.id for one in client.get_collections()}


def preview(search: Search, scene: Scene) -> bytes | None:
    """Fetch the provider's thumbnail of the whole scene. None if there is none, or it cannot be fetched."""
    if scene.preview is None:
        return None
    try:
        with _make_stac_io().session as session:
            answer = session.get(Signer(search).signed(scene.preview), timeout=TIMEOUT_S)
    except (OSError, Error):
        return None
    return answer.content if answer.ok else None


@contextmanager
def _connect(catalogue: str) -> Iterator["Client"]:
    from pystac_client import Client

    if not (ways := addresses.list_signed_addresses(catalogue)):
        raise Error(f"{catalogue} has a query, which is not stored. Give its whole address in {addresses.VARIABLE}.")
    signed = urlsplit(ways[0])
    parameters = dict(parse_qsl(signed.query))
    stac_io = _make_stac_io(parameters)
    with stac_io.session:
        landing = signed._replace(query="").geturl()
        yield Client.open(landing, parameters=parameters, stac_io=stac_io, timeout=TIMEOUT_S)


@contextmanager
def _explain_failures(catalogue: str) -> Iterator[None]:
    """Turn the library's errors into messages. They may quote a token, so none is kept as a cause."""
    from pystac import STACError, STACTypeError
    from pystac_client.exceptions import APIError
    from pystac_client.warnings import DoesNotConformTo

    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except APIError as error:
        raise _describe_failure(catalogue, getattr(error, "status_code", None)) from None
    except (DoesNotConformTo, NotImplementedError):
        raise Error(f"{catalogue} is a catalogue that cannot be searched. Give the address of a STAC API.") from None
    except (STACError, STACTypeError, ValueError, KeyError, TypeError, AttributeError):
        raise Error(f"{catalogue} does not answer as a STAC API does. Check the address.") from None


def _describe_failure(catalogue: str, status: int | None) -> Error:
    if status is None:
        return Error(f"The catalogue {catalogue} cannot be reached. Check the address and the connection.")
    advice = "Check the address."
    if status in _TRANSIENT_STATUSES:
        advice = "It was asked several times. Try again later."
    elif status in _REFUSAL_STATUSES:
        advice = f"If it needs a token, give its address with one, in the command or in {addresses.VARIABLE}."
    answer = f"{status} {responses.get(status, '')}".strip()
    return Error(f"The catalogue {catalogue} answered {answer}. {advice}")


def _make_stac_io(parameters: dict[str, str] | None = None) -> "StacApiIO":
    """A connection that retries transient failures, with exponential backoff and Retry-After."""
    from pystac_client.stac_api_io import StacApiIO
    from urllib3 import Retry

    retry = Retry(
        total=_RETRIES,
        connect=_RETRIES_UNANSWERED,
        read=_RETRIES_UNANSWERED,
        backoff_factor=FIRST_WAIT_S,
        status_forcelist=_TRANSIENT_STATUSES,
        allowed_methods=None,  # a search is a POST, and changes nothing
        raise_on_status=False,
    )
    return StacApiIO(parameters=parameters, timeout=TIMEOUT_S, max_retries=retry)


class _Token(msgspec.Struct):
    token: str
    expiry: datetime = msgspec.field(name="msft:expiry")

    @property
    def is_expiring(self) -> bool:
        expiry = self.expiry if self.expiry.tzinfo else self.expiry.replace(tzinfo=UTC)
        return expiry - datetime.now(UTC) < _RENEWAL_MARGIN


class Signer:
    """Signs asset links with a token from the Planetary Computer's service, or from one laid out like it.

    One token serves a whole collection, and threads may share a signer. For other catalogues it changes no link.
    """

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
            if self.signs and (self._token is None or self._token.is_expiring):
                self._token = self._request_token()
                self.signs = self._token is not None
            return f"{href}?{self._token.token}" if self._token else href

    def forget(self, refused: str) -> None:
        """Drop the token of a signed link, unless another thread has renewed it already."""
        with self._lock:
            if self._token and refused.endswith(f"?{self._token.token}"):
                self._token = None

    def _request_token(self) -> _Token | None:
        """None if the catalogue has no token service."""
        try:
            with _make_stac_io().session as session:
                answer = session.get(self._service, timeout=TIMEOUT_S)
            if answer.status_code == _NOT_FOUND:
                return None
            answer.raise_for_status()
            return msgspec.json.decode(answer.content, type=_Token)
        except (OSError, msgspec.DecodeError):
            raise Error(f"{self._service} gave no token to read the imagery with. Try again later.") from None
