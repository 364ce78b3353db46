"""A basemap from a server of XYZ tiles in Web Mercator, warped onto a site's tiles.

Its address often holds a key, in any part. So no message or exception here has more of it than the host.
"""

import io
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from http.client import responses
from importlib import metadata
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

import cv2
import numpy as np
from PIL import Image

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.errors import Cancelled, Error
from terrablink.imagery.grid import LON_LAT, Box, Grid, wrap_longitude
from terrablink.view.quadtree import FINEST_LEVEL, SIDE, Tile

if TYPE_CHECKING:
    import requests

CONNECTIONS = 4


@dataclass(frozen=True)
class BasemapParams:
    max_zoom: int = 22
    timeout_s: float = 10
    """To connect, to begin answering, and for a whole answer."""
    max_refusals: int = 500
    """Of a server that has given no tile at all."""
    max_answer_bytes: int = 4 << 20
    max_side_px: int = 1024
    cache_bytes: int = 24 << 20
    """Of tiles as they were sent, which is a thousand or so."""
    max_mosaic_tiles: int = 16
    node_step_px: int = 16
    """Only so far apart are texels projected exactly."""


PARAMS = BasemapParams()

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_EXAMPLE = "such as https://tiles.example.org/{z}/{x}/{y}.png"
_SUBDOMAINS = "abc"
_MAX_LATITUDE = 85.0511
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
_DECODED_TILES = 24
_FATAL_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS, 502, 503, 504)
"""With any other, a server may only be saying that it has no tile at that zoom."""


class WebTile(NamedTuple):
    zoom: int
    x: int
    y: int


def check_address(address: str) -> str:
    """The address without stray spaces, if it is one of XYZ tiles."""
    address = re.sub("%7[Bb]", "{", re.sub("%7[Dd]", "}", address.strip()))
    try:
        parts = urlsplit(address)
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_web = False
    if not is_web or len(address.split()) > 1:
        raise Error(f"Give one web address, {_EXAMPLE}.")
    names = set(_PLACEHOLDER.findall(address))
    if not ({"z", "x"} <= names and names & {"y", "-y"}):
        raise Error(f"The address must hold {{z}}, {{x}} and {{y}}, {_EXAMPLE}.")
    if unknown := names - {"z", "x", "y", "-y", "s", "r"}:
        raise Error(f"Put its value in place of {{{min(unknown)}}}.")
    return address


def fill_address(address: str, tile: WebTile) -> str:
    zoom, x, y = tile
    values = {"z": zoom, "x": x, "y": y, "-y": 2**zoom - 1 - y, "s": _SUBDOMAINS[(x + y) % len(_SUBDOMAINS)], "r": ""}
    return _PLACEHOLDER.sub(lambda found: str(values[found[1]]), address)


class Basemap:
    """Fetches tiles only when they are painted. Any thread may paint. Once it has a `failure` it asks for no more."""

    has_lines = False

    def __init__(self, address: str) -> None:
        self._address = check_address(address)
        self._host = (urlsplit(self._address).hostname or "").removeprefix("{s}.")
        self.failure = ""
        self._closed = False
        self.has_tiles = False
        self.refusal = ""
        """Why the last tile did not come, while none has. The server may have some elsewhere, or at another zoom."""
        self._refusals = 0
        self._sent: Cache[bytes] = Cache(PARAMS.cache_bytes, size=lambda data: len(data) + SIDE)
        self._decoded: Cache[Array] = Cache.counting(_DECODED_TILES)
        self._session: requests.Session | None = None
        self._connecting = threading.Lock()
        self._connections = threading.Semaphore(CONNECTIONS)

    def close(self) -> None:
        """It does not wait for an answer that is on its way."""
        self._closed = True
        if self._session:
            self._session.close()

    def find_finest_level(self, grid: Grid) -> int:
        return FINEST_LEVEL

    def paint(self, grid: Grid, tile: Tile, density: float) -> Array | None:
        nodes = _locate_nodes(grid, tile)
        if not np.isfinite(nodes).all():  # the grid's projection does not reach so far
            return None
        zoom, box = _choose_web_tiles(nodes)
        mosaic = np.zeros((*box.scale(SIDE).shape, 4), np.uint8)
        for cell in box.split_into_squares(1):
            is_on_the_map = 0 <= cell.top < 2**zoom
            if is_on_the_map and (part := self._read(WebTile(zoom, cell.left % 2**zoom, cell.top))) is not None:
                mosaic[cell.scale(SIDE).slices_in(box.scale(SIDE))] = part
        in_mosaic = (nodes * 2**zoom - [box.left, box.top]) * SIDE - 0.5
        step = PARAMS.node_step_px
        dense = cv2.resize(in_mosaic.astype(np.float32), None, fx=step, fy=step)[step:-step, step:-step]
        return cv2.remap(mosaic, dense, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def _read(self, tile: WebTile) -> Array | None:
        """A tile's picture or, past the server's last zoom, its part of the nearest coarser one."""
        wanted = Tile(-tile.zoom, tile.y, tile.x)
        for ancestor in map(wanted.ancestor, range(wanted.level, 1)):
            source = WebTile(-ancestor.level, ancestor.col, ancestor.row)
            if data := self._sent.get(source, partial(self._fetch, source)):
                return _enlarge(self._decoded.get(source, partial(_decode, data)), ancestor, wanted)
        return None

    def _fetch(self, tile: WebTile) -> bytes:
        """Empty if the server has no such image."""
        with self._connections:
            if self._closed:
                raise Cancelled
            if self.failure:
                return b""
            try:
                status, data = self._get(fill_address(self._address, tile))
            except (OSError, ValueError):  # the library's errors quote the address
                self.failure = f"{self._host} does not answer. Check the address and the connection."
                return b""
        if self._closed:
            raise Cancelled
        if status == HTTPStatus.OK and _is_tile(data):
            self.has_tiles, self.refusal = True, ""
            return data
        self._note_refusal(status)
        return b""

    def _note_refusal(self, status: int) -> None:
        answer = f"{status} {responses.get(status, '')}".strip()
        if status in _FATAL_STATUSES:
            advice = "Check the key in the address." if status == HTTPStatus.UNAUTHORIZED else "Try again later."
            self.failure = f"{self._host} answered {answer}. {advice}"
        elif not self.has_tiles:
            cause = "sends something other than map tiles" if status == HTTPStatus.OK else f"answered {answer}"
            self.refusal = f"{self._host} {cause}. Check the address, and that it covers this place at this zoom."
            self._refusals += 1
            if self._refusals >= PARAMS.max_refusals:
                self.failure = self.refusal

    def _get(self, address: str) -> tuple[int, bytes]:
        """An answer that is too long for a tile comes back empty."""
        with self._connecting:
            session = self._session = self._session or _make_session()
        deadline = time.monotonic() + 2 * PARAMS.timeout_s
        data = b""
        with session.get(address, timeout=PARAMS.timeout_s, stream=True) as answer:
            for chunk in answer.iter_content(1 << 14):
                data += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError
                if len(data) > PARAMS.max_answer_bytes:
                    return answer.status_code, b""
        return answer.status_code, data


def _make_session() -> "requests.Session":
    import requests  # it would slow every start

    session = requests.Session()
    session.headers["User-Agent"] = f"Terrablink/{metadata.version('terrablink')}"
    for scheme in ("http://", "https://"):
        # A kept connection may have been closed by the server meanwhile.
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=CONNECTIONS, max_retries=1))
    return session


def _is_tile(data: bytes) -> bool:
    with (
        suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError),
        Image.open(io.BytesIO(data), formats=_FORMATS) as image,
    ):
        return max(image.size) <= PARAMS.max_side_px and image.load() is not None
    return False


def _decode(data: bytes) -> Array:
    with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
        premultiplied = image.convert("RGBA").convert("RGBa").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return cv2.cvtColor(np.asarray(premultiplied), cv2.COLOR_RGBA2BGRA)


def _enlarge(picture: Array, ancestor: Tile, tile: Tile) -> Array:
    """The texels round a part take their share, so that no seam shows between parts."""
    if tile == ancestor:
        return picture
    parts = 2 ** (ancestor.level - tile.level)
    left, top = ((index % parts * SIDE + 0.5) / parts - 0.5 for index in (tile.col, tile.row))
    to_picture = np.array([[1 / parts, 0, left], [0, 1 / parts, top]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, to_picture, (SIDE, SIDE), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _locate_nodes(grid: Grid, tile: Tile) -> Array:
    """(rows, columns, 2): x and y on a world map of side 1, of a lattice that reaches one node beyond a tile."""
    rows, cols = tile.box.coarsen(PARAMS.node_step_px).grow(1).centres(PARAMS.node_step_px * 2.0**tile.level)
    lon, lat = grid.to_xy(*np.meshgrid(cols, rows), LON_LAT)
    lon = wrap_longitude(lon, lon[len(lon) // 2, len(lon) // 2])
    northing = np.arcsinh(np.tan(np.radians(lat.clip(-_MAX_LATITUDE - 1, _MAX_LATITUDE + 1))))
    return np.stack([lon / 360 + 0.5, 0.5 - northing / (2 * np.pi)], axis=-1)


def _choose_web_tiles(nodes: Array) -> tuple[int, Box]:
    """The zoom whose pixels are nearest the texels in size, and its tiles that hold the nodes."""
    texel = np.median(np.linalg.norm(np.diff(nodes, axis=1), axis=-1)) / PARAMS.node_step_px
    suited = int(np.clip(np.round(-np.log2(max(texel * SIDE, 1e-12))), 0, PARAMS.max_zoom))
    tile_nodes = (nodes[:-1, :-1] + nodes[1:, 1:]).reshape(-1, 2) / 2  # these end at the tile's edges
    for zoom in range(suited, -1, -1):
        (left, top), (right, bottom) = np.floor(np.quantile(tile_nodes, (0, 1), axis=0) * 2**zoom).astype(int).tolist()
        box = Box(top, left, bottom + 1, right + 1)
        if np.prod(box.shape) <= PARAMS.max_mosaic_tiles:  # near a pole, a tile spans many longitudes
            break
    return zoom, box
