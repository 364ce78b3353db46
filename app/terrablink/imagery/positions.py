"""Positions as people write them, and distances on the ellipsoid.

Positions are parsed by hand because people paste them from anywhere: decimal commas, packed degrees and minutes, map
links, UTM with thousands marks. PyGeodesy refused three of six such positions. An ambiguous text must also give all its
readings, so that the one on the imagery can be chosen. The conversions themselves are by pyproj and mgrs.
"""

import re
import unicodedata
import warnings

import numpy as np
from pyproj import Geod

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery.grid import LON_LAT, Grid, reproject

FORMATS = ("Degrees", "DMS", "UTM", "MGRS")
_LATITUDE_BANDS = "CDEFGHJKLMNPQRSTUVWXX"
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)"
_EXAMPLES = "Write it as 48.8584, 2.2945 or 48°51'30\"N 2°17'40\"E or 31U 448252 5411935 or 31UDQ4825211935."


def format_position(lon: float, lat: float, style: str = "Degrees") -> str:
    """`style` is one of `FORMATS`."""
    if style == "Degrees":
        return f"{lat:.6f}, {lon:.6f}"
    if style == "DMS":
        parts = []
        for angle, letters in ((lat, "NS"), (lon, "EW")):
            minutes, hundredths = divmod(round(abs(angle) * 360_000), 6000)
            parts.append(f"{minutes // 60}°{minutes % 60:02}′{hundredths / 100:05.2f}″{letters[angle < 0]}")
        return " ".join(parts)
    square = _to_mgrs(lon, lat)
    if style == "MGRS" or not square[0].isdigit():  # the polar caps have no UTM zone
        return f"{square[:-12]} {square[-12:-10]} {square[-10:-5]} {square[-5:]}"
    x, y = reproject(np.array(lon), np.array(lat), LON_LAT, _to_utm_crs(int(square[:2]), square[2] < "N"))
    return f"{int(square[:2])}{square[2]} {x:.0f} mE {abs(y):.0f} mN"


def _to_mgrs(lon: float, lat: float) -> str:
    import mgrs

    with warnings.catch_warnings(action="ignore"):
        return str(mgrs.MGRS().toMGRS(lat, lon))


def _to_utm_crs(zone: int, south: bool) -> str:
    return f"EPSG:{(32700 if south else 32600) + zone}"


def parse_position(text: str) -> list[tuple[float, float]]:
    """Every (longitude, latitude) that a text can mean, the usual reading first.

    There are two for a bare pair of numbers, and for "33S" in UTM, which is a latitude band to
    some and the southern hemisphere to others.
    """
    plain = unicodedata.normalize("NFKC", re.sub("[º˚]", "°", text)).upper().strip()
    plain = re.sub("[−–—]", "-", plain)
    if link := re.search(rf"(?:@|GEO:|[?&](?:Q|LL)=)({_NUMBER}),({_NUMBER})", plain):
        return _keep_on_globe([(float(link[2]), float(link[1]))], text)
    if point := re.fullmatch(rf"POINT\s*\(\s*({_NUMBER})\s+({_NUMBER})\s*\)", plain):
        return _keep_on_globe([(float(point[1]), float(point[2]))], text)
    return _keep_on_globe(_parse_mgrs(plain) or _parse_utm(plain) or _parse_degrees(plain), text)


def _keep_on_globe(readings: list[tuple[float, float]], text: str) -> list[tuple[float, float]]:
    if valid := [((lon + 180) % 360 - 180, lat) for lon, lat in readings if abs(lat) <= 90 and -180 <= lon <= 360]:
        return valid
    raise Error(f"{text.strip()[:60]!r} is not a position. {_EXAMPLES}")


def _parse_mgrs(text: str) -> list[tuple[float, float]]:
    import mgrs

    found = re.fullmatch(r"(?:MGRS:?)?(\d\d?[C-X]|[ABYZ])([A-Z]{2})((?:\d\d){0,5})", re.sub(r"[\s,]", "", text))
    if not found:
        return []
    zone, square, digits = found.groups()
    zone = zone.zfill(3) if zone[0].isdigit() else zone
    half = len(digits) // 2
    # A short reference names a square; go to its middle.
    easting, northing = ((part + "50000")[:5] for part in (digits[:half], digits[half:]))
    try:
        with warnings.catch_warnings(action="ignore"):
            lat, lon = mgrs.MGRS().toLatLon(zone + square + easting + northing)
    except mgrs.core.MGRSError:
        return []
    return [(lon, lat)]


def _parse_utm(text: str) -> list[tuple[float, float]]:
    if grouped := re.search(r"\d([,.'])\d{3}\1\d{3}", text):  # a northing shows which mark separates thousands
        text = re.sub(rf"(?<=\d){re.escape(grouped[1])}(?=\d{{3}}(?!\d))", "", text)
    metres = r"(?:[.,]\d{1,4}(?!\d))?"
    found = re.fullmatch(
        rf"(?:UTM)?[\s:]*(?:ZONE)?\s*(\d\d?)\s*(NORTH|SOUTH|[C-X])[\s,;:]*(?:E[:=\s]*)?(\d{{6,7}}{metres})\s*(?:M\s*)?E?"
        rf"[\s,;/]+(?:N[:=\s]*)?(\d{{1,8}}{metres})\s*(?:M\s*)?[NS]?",
        text,
    )
    if not found or not 1 <= int(found[1]) <= 60 or found[2] in "IO":
        return []
    zone, letter = int(found[1]), found[2]
    x, y = (np.array(float(part.replace(",", "."))) for part in found.group(3, 4))
    souths = [False, True] if letter == "S" else [letter == "SOUTH" or (len(letter) == 1 and letter < "N")]
    readings = []
    for south in souths:
        lon, lat = map(float, reproject(x, y, _to_utm_crs(zone, south), LON_LAT))
        is_band = letter in _LATITUDE_BANDS and letter != "N" and not (letter == "S" and south)
        low = _LATITUDE_BANDS.index(letter) * 8 - 80 if is_band else 0
        if not is_band or low - 0.5 <= lat <= low + (12.5 if letter == "X" else 8.5):
            readings.append((lon, lat))
    return readings


def _parse_degrees(text: str) -> list[tuple[float, float]]:
    is_lon_first = re.search(r"^\W*(LON|LNG)", text) is not None
    is_labelled = "LAT" in text
    tokens = _tokenise_degrees(text)
    numbers = [at for at, token in enumerate(tokens) if token not in "NSEW,;/"]
    if (split := _find_second_angle(tokens, numbers)) is None:
        return []
    first, first_axis = _parse_angle(tokens[:split])
    second, second_axis = _parse_angle(tokens[split:])
    lat_first, lon_first = (second, first), (first, second)
    if first_axis:
        return [] if first_axis == second_axis else [lat_first if first_axis == "lat" else lon_first]
    readings = [lon_first, lat_first] if is_lon_first else [lat_first, lon_first]
    return readings[:1] if is_labelled or len(numbers) > 2 else readings


def _tokenise_degrees(text: str) -> list[str]:
    """The numbers, compass letters and separators. There are none if the text has any other word."""
    for word in ("NORTH", "SOUTH", "EAST", "WEST"):
        text = text.replace(word, word[0])
    text = re.sub(r"LAT(ITUDE)?|LON(GITUDE|G)?|LNG|DEG(REES)?|MIN|SEC", " ", text)
    text = re.sub(r"(\d+)\s*D\s*(\d+)\s*M\s*([\d.]+)\s*S", r"\1 \2 \3 ", text)  # 48d51m30s
    if "." not in text and (";" in text or re.search(r"\d,\d+(?!\d)[^,\d]", text) or text.count(",") == 3):
        text = re.sub(r"(\d+),(\d+)", r"\1.\2", text)  # 48,8584
    text = re.sub(r"(?<![\d.])(\d{2,3})(\d\d)(\d\d(?:\.\d+)?)\s*(?=[NSEW])", r"\1 \2 \3", text)  # 485130N
    text = re.sub(r"(?<![\d.])(\d{2,3})(\d\d(?:\.\d+)?)\s*(?=[NSEW])", r"\1 \2", text)  # 4851.5N
    if re.search("[NS]", text):
        text = re.sub(r"(?<=\d)-(?=\d)", " ", text)  # 48-51-30N
    if re.search(r"[^\W\dNSEWD]", text):
        return []
    return re.findall(rf"{_NUMBER}|[NSEW]|[,;/]", text)


def _find_second_angle(tokens: list[str], numbers: list[int]) -> int | None:
    """The index at which it starts: by the compass letters, else by a separator, else half way through the numbers."""
    letters = [at for at, token in enumerate(tokens) if token in "NSEW"]
    if len(letters) == 2:
        return letters[1] if letters[0] == 0 else letters[0] + 1  # they lead their angles, or follow them
    if letters or not numbers:
        return None
    separators = [at for at in range(numbers[0], numbers[-1]) if tokens[at] in ",;/"]
    if separators:
        return separators[0] if len(separators) == 1 else None
    return numbers[len(numbers) // 2] if len(numbers) in (2, 4, 6) else None


def _parse_angle(tokens: list[str]) -> tuple[float, str]:
    """Degrees (NaN if they make no sense), and "lat" or "lon" if a letter says which."""
    letter = next((token for token in tokens if token in "NSEW"), "")
    words = [token for token in tokens if token not in "NSEW,;/"]
    if not 1 <= len(words) <= 3:
        return np.nan, ""
    parts = [abs(float(word)) for word in words]  # degrees, minutes and seconds
    is_negative = words[0].startswith("-")
    if (
        not all(part.is_integer() for part in parts[:-1])
        or any(word.startswith("-") or float(word) >= 60 for word in words[1:])
        or (is_negative and letter in ("N", "E"))
    ):
        return np.nan, ""
    sign = -1 if is_negative or letter in ("S", "W") else 1
    axis = letter and ("lat" if letter in "NS" else "lon")
    return sign * sum(part / 60**at for at, part in enumerate(parts)), axis


def locate(text: str, grid: Grid) -> tuple[float, float]:
    """The column and row of a typed position: the first reading of it that lies on the imagery."""
    pair = re.fullmatch(rf"\s*({_NUMBER})[\s,;]+({_NUMBER})\s*", text)
    candidates = [grid.to_pixel(float(pair[1]), float(pair[2]))] if pair else []
    if grid.geod:
        try:
            readings = parse_position(text)
        except Error:
            if not any(grid.holds(*place) for place in candidates):
                raise
        else:
            candidates = [grid.to_pixel(lon, lat, grid.degrees_crs) for lon, lat in readings]
    elif not pair:
        raise Error("This imagery has no CRS, so only its own x and y can be found. Write them as 120, 450.")
    for col, row in candidates:
        if grid.holds(col, row):
            return float(col), float(row)
    raise Error(f"{text.strip()!r} lies outside the imagery.")


def measure(grid: Grid, points_px: Array) -> tuple[float, float]:
    """The length of a path of (column, row) points, and the area that it encloses.

    They are geodesic, in metres and square metres; without a CRS, in the grid's own units.
    """
    geod: Geod | None = grid.geod
    if geod is None:
        x, y = grid.to_xy(*points_px.T)
        length = np.hypot(np.diff(x), np.diff(y)).sum()
        area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2  # the shoelace formula
        return float(length), float(area)
    lon, lat = (axis.tolist() for axis in grid.to_lon_lat(*points_px.T))
    return geod.line_length(lon, lat), abs(geod.polygon_area_perimeter(lon, lat)[0])
