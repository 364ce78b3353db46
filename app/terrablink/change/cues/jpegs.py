"""Many small pictures as JPEGs. Starting the encoder costs as much as one of them, so they share a start."""

import re

import cv2

from terrablink.arrays import Array

_OPTIONS = [cv2.IMWRITE_JPEG_QUALITY, 90, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
_BLOCK_PX = 8
_RESTART = re.compile(b"\xff[\xd0-\xd7]")
_START_OF_SCAN, _SCAN_HEADER_BYTES = b"\xff\xda", 14
_END = b"\xff\xd9"


def jpegs(pictures: Array) -> list[bytes]:
    """Of (pictures, rows, columns, 3), blue first, whose sides are multiples of 8 and rows add up to under 65,500.

    They are encoded as one tall picture that restarts after each. What lies between two restarts is then just what
    that picture's own file would hold after its header.
    """
    count, rows, cols, _ = pictures.shape
    first = cv2.imencode(".jpg", pictures[0], _OPTIONS)[1].tobytes()
    if count == 1:
        return [first]
    restarting = [*_OPTIONS, cv2.IMWRITE_JPEG_RST_INTERVAL, rows * cols // _BLOCK_PX**2]
    tall = cv2.imencode(".jpg", pictures[1:].reshape(-1, cols, 3), restarting)[1].tobytes()
    header, scans = first[: _data_start(first)], _RESTART.split(tall[_data_start(tall) : -len(_END)])
    return [first, *(header + scan + _END for scan in scans)]


def _data_start(jpeg: bytes) -> int:
    return jpeg.index(_START_OF_SCAN) + _SCAN_HEADER_BYTES
