"""Images as files in memory."""

import struct
from typing import Literal

import cv2
import numpy as np

from groundmem.errors import ObservationError
from groundmem.frame import Image

MAX_PIXELS = 50_000_000
"""Of an image that is decoded. A file of a few kilobytes can claim a billion."""

_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def encode_image(image: Image, suffix: Literal[".jpg", ".png"] = ".jpg") -> bytes:
    """The bytes of a JPEG or PNG file."""
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def decode_image(file: bytes) -> Image:
    """The picture in a file's bytes, as RGB."""
    if _stated_pixels(file) > MAX_PIXELS:
        raise ObservationError(f"The image is over the limit of {MAX_PIXELS:,} pixels.")
    decoded = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR) if file else None
    if decoded is None:
        raise ObservationError("The data is not a PNG, JPEG or other known kind of image.")
    return np.asarray(cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB))


def _stated_pixels(file: bytes) -> int:
    """By the header of a PNG or a JPEG. For other kinds it is 0, and OpenCV's own limit holds."""
    if file.startswith(b"\x89PNG"):
        return int.from_bytes(file[16:20], "big") * int.from_bytes(file[20:24], "big")
    at = 2
    while file.startswith(b"\xff\xd8") and at + 9 <= len(file):
        marker, length, _, height, width = struct.unpack_from(">xBHBHH", file, at)
        if marker in _JPEG_FRAME_MARKERS:
            return int(height * width)
        at += 2 + length
    return 0
