"""The logo on a report's first page. It is the user's, so the last one is kept for the reports of any project.

Whatever its format, it is drawn anew as a PNG, so that a report holds no script, link or metadata of the file's.
"""

import io
import os
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path
from typing import cast

from PIL import Image, ImageOps

from terrablink.errors import Error
from terrablink.files import replacing
from terrablink.project import home

_MAX_MB = 10
_MAX_MEGAPIXELS = 40
_BOX_PX = 1000, 400  # about 550 to the inch on the page
_SVG_PAGE = """#set page(width: {}pt, height: {}pt, margin: 0pt, fill: none)
#image(bytes(sys.inputs.svg), format: "svg", width: 100%, height: 100%, fit: "contain")"""
_ADVICE = "Give the logo as PNG, JPEG or SVG."


def choose_logo(wanted: str | os.PathLike[str] | None) -> bytes:
    """The PNG of a file, or of the remembered logo for None. Empty if there is none, as for an empty name."""
    if wanted is not None:
        return read_logo(Path(wanted).expanduser()) if os.fspath(wanted) else b""
    with suppress(Error):
        return read_logo(_find_copy())
    return b""


def remember_logo(wanted: str | os.PathLike[str] | None) -> None:
    """Keep a copy, so that the file may move. A home folder that cannot be written still gives a report."""
    if wanted is None:
        return
    with suppress(Error, OSError):
        if png := choose_logo(wanted):
            home.folder().mkdir(parents=True, exist_ok=True)
            with replacing(_find_copy()) as draft:
                draft.write_bytes(png)
        else:
            _find_copy().unlink()


def _find_copy() -> Path:
    return home.folder() / "report-logo.png"


def read_logo(file: Path) -> bytes:
    """A PNG, JPEG or SVG file as a PNG that suits the page, without its transparent margins."""
    data = _read_bytes(file)
    is_svg = data.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<")
    picture = _decode(file, _draw_svg(file, data) if is_svg else data)
    if (drawn := picture.getbbox()) is None:
        raise Error(f"{file.name} shows nothing. If it links to other files, save it with its pictures embedded.")
    picture = picture.crop(drawn)
    picture.thumbnail(_BOX_PX, Image.Resampling.LANCZOS)
    picture.info.clear()
    picture.save(png := io.BytesIO(), "PNG")
    return png.getvalue()


def _read_bytes(file: Path) -> bytes:
    try:
        if not file.is_file():
            raise Error(f"There is no file {file}. {_ADVICE}")
        if file.stat().st_size > _MAX_MB * 1e6:
            raise Error(f"{file.name} is too large for a logo: the limit is {_MAX_MB} MB. Save a smaller copy.")
        return file.read_bytes()
    except OSError as error:
        raise Error(f"{file} cannot be read: {error.strerror}.") from error


def _decode(file: Path, data: bytes) -> Image.Image:
    too_large = Error(f"{file.name} is too large for a logo: the limit is {_MAX_MEGAPIXELS} megapixels. Scale it down.")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=("PNG", "JPEG")) as opened:
            if opened.width * opened.height > _MAX_MEGAPIXELS * 1e6:
                raise too_large
            upright = ImageOps.exif_transpose(opened)
            if upright.mode == "I;16":  # converting would clip it to white
                upright = upright.point(lambda level: level / 257)
            return upright.convert("RGBA")
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, ValueError) as error:
        raise Error(f"{file.name} is not a picture that can be read. {_ADVICE}") from error


def _draw_svg(file: Path, data: bytes) -> bytes:
    """Typst runs no script and uses no network, and in an empty folder it can link to no file."""
    import typst  # it is slow to load

    try:
        with tempfile.TemporaryDirectory() as empty:
            page, inputs = _SVG_PAGE.format(*_BOX_PX).encode(), {"svg": data.decode("utf-8-sig", errors="replace")}
            return cast(bytes, typst.Compiler(page, root=empty, sys_inputs=inputs).compile(format="png", ppi=72))
    except typst.TypstError as error:
        raise Error(f"{file.name} cannot be drawn as SVG: {error.message}. Save the logo as PNG.") from error
