"""Images as files in memory."""

from typing import Literal

import cv2
import numpy as np

from groundmem.errors import ObservationError
from groundmem.frame import Image


def encode_image(image: Image, suffix: Literal[".jpg", ".png"] = ".jpg") -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def decode_image(file: bytes) -> Image:
    decoded = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR) if file else None
    if decoded is None:
        raise ObservationError("The data is not a PNG, JPEG or other known kind of image.")
    return np.asarray(cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB))
