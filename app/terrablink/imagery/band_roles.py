"""Band roles, such as red or nir, from names and wavelengths, so that the bands of different sensors can be matched."""

import re
from collections.abc import Sequence

from terrablink.errors import Error

# In order of wavelength, with the range of centre wavelengths in nanometres. (0, 0) is given only by name.
ROLES = {
    "coastal": (400, 455),
    "blue": (455, 520),
    "green1": (520, 540),
    "green": (540, 590),
    "yellow": (590, 625),
    "red": (625, 692),
    "rededge1": (692, 725),
    "rededge2": (725, 760),
    "rededge3": (760, 792),
    "nir": (792, 900),
    "nir08": (0, 0),
    "watervapour": (920, 980),
    "cirrus": (1340, 1400),
    "swir1": (1540, 1760),
    "swir2": (2050, 2360),
    "thermal": (8000, 14000),
    "thermal2": (0, 0),
    "pan": (0, 0),
}
# These see the air, or are on another scale than the rest.
NOT_COMPARED = {"coastal", "watervapour", "cirrus", "thermal", "thermal2", "pan", "quality", "empty"}
POLARISATIONS = ("VV", "HH", "VH", "HV")
VISIBLE = ("red", "green", "blue")
MAX_MULTISPECTRAL_BANDS = 16

SENTINEL_2 = {
    "B01": "coastal", "B02": "blue", "B03": "green", "B04": "red", "B05": "rededge1",
    "B06": "rededge2", "B07": "rededge3", "B08": "nir", "B8A": "nir08", "B09": "watervapour",
    "B10": "cirrus", "B11": "swir1", "B12": "swir2",
}  # fmt: skip

_SYNONYMS = {
    "nearinfrared": "nir", "nir1": "nir", "coastalblue": "coastal", "coastalaerosol": "coastal",
    "aerosol": "coastal", "greeni": "green1", "rededge": "rededge1", "swir16": "swir1", "swir22": "swir2",
    "nir09": "watervapour", "watervapor": "watervapour", "panchromatic": "pan", "lwir": "thermal",
    "nearir": "nir", "nirnarrow": "nir08", "narrownir": "nir08", "swir": "swir1", "lwir11": "thermal",
    "lwir12": "thermal2", "tir": "thermal", "deepblue": "coastal", "blu": "blue", "grn": "green",
}  # fmt: skip
_INITIALS = {"B": "blue", "G": "green", "R": "red", "RE": "rededge1", "N": "nir", "NIR": "nir", "P": "pan"}
SPELLINGS = (*ROLES, *_SYNONYMS)
"""Every word that gives a role."""

_QUALITY = re.compile(
    r"scl|(sr|st|pixel|radsat)?q[ac]\w*|\w+q[ac]|aot|wvp|udm\d?|msk\w+|\w*mask|\w*quality\w*|\w*flags?|clm|clp|cld|snw"
    r"|cloud\w*|\w*(angle|zenith|azimuth|uncertainty|confidence)\w*|[sv][az]a|tci[rgb]"
)


def roles_from_names(names: Sequence[str | None]) -> list[str | None]:
    """The role that each band description gives, if any.

    "B4" is red or near infrared by the sensor, so numbers count only where the set as a whole
    is Sentinel-2's: zero-padded, with 8A or 12, or just its four 10 m bands.
    """
    words = [normalise_word(name or "") for name in names]
    numbered = {w for w in words if re.fullmatch(r"b\d\d?|b8a", w)}
    sentinel = len(words) <= 26 and "b13" not in numbered
    sentinel &= bool({"b8a", "b12", "b08"} & numbered) or numbered == {"b2", "b3", "b4", "b8"}

    def role(word: str) -> str | None:
        if word in numbered:
            return SENTINEL_2.get("B" + word[1:].upper().zfill(2)) if sentinel else None
        word = _SYNONYMS.get(word, word)
        return word if word in ROLES else "quality" if _QUALITY.fullmatch(word) else None

    return [role(word) for word in words]


def role_of(name: str | None) -> str | None:
    """The role that a name gives by itself, if any."""
    return roles_from_names([name])[0]


def replace_with_roles(names: Sequence[str]) -> list[str]:
    """Each name's role, or the name itself if it gives none."""
    return [role or name for role, name in zip(roles_from_names(names), names, strict=True)]


def roles_from_initials(names: Sequence[str]) -> list[str | None]:
    """Empty unless R, G and B are all there, since a letter alone could stand for anything."""
    initials = [name.upper() for name in names]
    return [_INITIALS.get(initial) for initial in initials] if {"R", "G", "B"} <= set(initials) else []


def roles_from_wavelengths(nanometres: Sequence[float]) -> list[str | None]:
    """Each role goes to the one band that is nearest its middle."""
    roles: list[str | None] = [None] * len(nanometres)
    for role, (low, high) in ROLES.items():
        inside = [i for i, centre in enumerate(nanometres) if low <= centre < high]
        if inside:
            roles[min(inside, key=lambda i: abs(nanometres[i] - (low + high) / 2))] = role
    return roles


def is_quality_name(name: str) -> bool:
    return bool(_QUALITY.fullmatch(normalise_word(name)))


def sees_ground(name: str) -> bool:
    """Whether a band shows the surface, and so is compared by default."""
    return name.split()[0] not in NOT_COMPARED


def choose_compared_bands(
    acquisitions: Sequence[Sequence[str]], wanted: Sequence[str] = (), titles: Sequence[str] = ()
) -> list[tuple[int, ...]]:
    """For each acquisition's band names, the positions of the bands to compare.

    These are the `wanted` names or numbers; else the roles that all acquisitions share; else, where
    roles are unknown, every band that sees the ground.
    """
    if wanted:
        return [
            tuple(_find_band(word, names, title) for word in wanted)
            for names, title in zip(acquisitions, titles, strict=True)
        ]
    useful = [
        [i for i, name in enumerate(names) if sees_ground(name)] or list(range(len(names))) for names in acquisitions
    ]
    named = [{names[i] for i in keep} for names, keep in zip(acquisitions, useful, strict=True)]
    shared = [role for role in ROLES if all(role in names for names in named)]
    if len(shared) >= min(3, *map(len, named)) and all(names <= ROLES.keys() for names in named):
        return [tuple(list(names).index(role) for role in shared) for names in acquisitions]
    return [tuple(keep) for keep in useful]


def _find_band(word: str, names: Sequence[str], title: str) -> int:
    if word.isdecimal() and 1 <= int(word) <= len(names):
        return int(word) - 1
    role = SENTINEL_2.get(word.upper()) or role_of(word)
    for i, name in enumerate(names):
        if normalise_word(name) in (normalise_word(word), role):
            return i
    raise Error(f"{title} has no band {word!r}. Use a number from 1 to {len(names)}, or: {', '.join(names)}.")


def choose_colour_bands(names: Sequence[str], roles: Sequence[str] = VISIBLE) -> tuple[int, ...]:
    """The positions to show as red, green and blue: `roles` where they exist, else a best guess."""
    for choice in (roles, VISIBLE, ("nir", "red", "green")):
        if all(role in names for role in choice):
            return tuple(list(names).index(role) for role in choice)
    full = [at for at, name in enumerate(names) if not name.startswith("empty ")]
    if 0 < len(full) < len(names):
        return tuple(full[at] for at in choose_colour_bands([names[at] for at in full], roles))
    if len(names) < 3:
        return (0, len(names) - 1, len(names) - 1)
    if len(names) == 3:
        return (0, 1, 2)
    if len(names) > MAX_MULTISPECTRAL_BANDS:
        return (len(names) // 2, len(names) // 4, len(names) // 12)
    # Multispectral stacks run from blue upwards, after a coastal band if there are many.
    return (3, 2, 1) if len(names) >= 11 else (2, 1, 0)


def is_natural_colour(names: Sequence[str], bands: Sequence[int]) -> bool:
    """Whether the bands at three positions are red, green and blue, or are taken for them where none has a role."""
    if [names[band] for band in bands] == list(VISIBLE):
        return True
    unnamed = not any(name in ROLES or name in POLARISATIONS for name in names)
    return unnamed and 3 <= len(names) <= MAX_MULTISPECTRAL_BANDS and tuple(bands) == choose_colour_bands(names)


def normalise_word(text: str) -> str:
    """In lower case, without punctuation or spaces."""
    return re.sub(r"[\W_]", "", text).lower()


def make_distinct(names: Sequence[str]) -> list[str]:
    """The names, with its number added to each that is empty or taken."""
    result: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        result[f"{name or 'band'} {number}" if not name or name in result else name] = None
    return list(result)
