"""Pictures into files: a PNG, an MP4 or a GIF. Each file is written whole or not at all."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PySide6.QtGui import QImage

from terrablink.errors import Error
from terrablink.files import replacing
from terrablink.ui.widgets.painting import save_image

if TYPE_CHECKING:  # FFmpeg is large, and so is loaded only for a film
    from av import VideoFrame
    from av.container import OutputContainer

_METRES_PER_INCH = 0.0254
_H264_OPTIONS = {"crf": "18", "preset": "veryfast"}
_BT_709 = 1  # FFmpeg's number for it. Players guess differently at a film that does not name its colours.
_GIF_TICKS_PER_S = 100

Pictures = Iterator[tuple[QImage, int]]
"""Each with the number of frames for which it stays."""


def save_figure(pictures: Pictures, path: Path, dpi: float | None = None) -> None:
    """The file takes its name only once the pictures have ended, so that a late Cancel still leaves none."""
    with replacing(path) as draft:
        for picture, _ in pictures:
            if dpi:
                picture.setDotsPerMeterX(round(dpi / _METRES_PER_INCH))
                picture.setDotsPerMeterY(round(dpi / _METRES_PER_INCH))
            save_image(picture, draft)


def _to_frame(picture: QImage) -> "VideoFrame":
    import av

    pixels = np.frombuffer(picture.constBits(), np.uint8).reshape(picture.height(), picture.width(), 4)
    return av.VideoFrame.from_ndarray(pixels.copy(), format="bgra")


def _encode_mp4(file: "OutputContainer", pictures: Pictures, size_px: tuple[int, int], frame_rate: int) -> None:
    """H.264 in 4:2:0 at a constant rate, which is what PowerPoint, QuickTime and browsers all play."""
    stream = file.add_stream("libx264", frame_rate, _H264_OPTIONS)
    stream.width, stream.height = size_px
    stream.pix_fmt = "yuv420p"
    codec = stream.codec_context
    codec.colorspace = codec.color_primaries = codec.color_trc = _BT_709
    number = 0
    for picture, frames in pictures:
        frame = _to_frame(picture).reformat(format="yuv420p", dst_colorspace="ITU709")
        for _ in range(frames):
            frame.pts, frame.time_base = number, Fraction(1, frame_rate)
            file.mux(stream.encode(frame))
            number += 1
    file.mux(stream.encode(None))


def _encode_gif(file: "OutputContainer", pictures: Pictures, size_px: tuple[int, int], frame_rate: int) -> None:
    """Each picture has a palette of its own, since one for all could be chosen only by holding them all."""
    stream = file.add_stream("gif", _GIF_TICKS_PER_S)
    stream.width, stream.height = size_px
    stream.pix_fmt = "pal8"
    number = 0
    for picture, frames in pictures:
        start, end = (round(at * _GIF_TICKS_PER_S / frame_rate) for at in (number, number + frames))
        frame = _reduce_colours(picture)
        frame.pts, frame.time_base = start, Fraction(1, _GIF_TICKS_PER_S)
        for packet in stream.encode(frame):
            packet.duration = end - start
            file.mux(packet)
        number += frames
    file.mux(stream.encode(None))


def _reduce_colours(picture: QImage) -> "VideoFrame":
    import av

    frame = _to_frame(picture)
    frame.pts = 0
    graph = av.filter.Graph()
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1))
    split, choose, use = graph.add("split"), graph.add("palettegen"), graph.add("paletteuse")
    graph.link_nodes(source, split, use, graph.add("buffersink"))
    split.link_to(choose, 1)
    choose.link_to(use, 0, 1)
    graph.configure()
    graph.vpush(frame)
    graph.vpush(None)
    return graph.vpull()


class FilmFormat(NamedTuple):
    name: str
    min_frame_rate: int
    usual_size_px: tuple[int, int]
    encode: Callable[["OutputContainer", Pictures, tuple[int, int], int], None]
    options: dict[str, str]
    loops: bool

    @property
    def suffix(self) -> str:
        return f".{self.name.lower()}"


FILM_FORMATS = (
    FilmFormat("MP4", 24, (1920, 1080), _encode_mp4, {"movflags": "+faststart"}, loops=False),
    FilmFormat("GIF", 12, (854, 480), _encode_gif, {"loop": "0"}, loops=True),
)


def save_film(pictures: Pictures, path: Path, kind: FilmFormat, size_px: tuple[int, int], frame_rate: int) -> None:
    """The pictures go to the file one by one, so a film of any length takes the memory of a few."""
    import av

    with replacing(path) as draft:
        try:
            with av.open(str(draft), "w", kind.name.lower(), container_options=kind.options) as file:
                kind.encode(file, pictures, size_px, frame_rate)
        except av.FFmpegError as error:
            raise Error(f"{path} cannot be written: {error.strerror}. Check the free space.") from error
