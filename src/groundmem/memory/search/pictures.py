"""The key of an image that is searched by."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from groundmem.errors import StoreError
from groundmem.frame import to_rgb
from groundmem.images import decode_image
from groundmem.memory import checks
from groundmem.memory.records import Floats
from groundmem.models.dinov2 import Dinov2
from groundmem.models.encoder import Encoder

_dinov2 = lru_cache(1)(Dinov2)


def key_of(image: Any, pinned: str | None, encoder: Encoder | None) -> Floats:
    """`image` is pixels, a picture file's path or bytes, or a key. `pinned` names the store's encoder."""
    if isinstance(image, str | os.PathLike):
        try:
            image = Path(image).expanduser().read_bytes()
        except OSError as error:
            raise StoreError(f"Cannot read the image {image}: {error.strerror}.") from error
    if not isinstance(image, bytes) and np.asarray(image, dtype=object).ndim < 2:
        return checks.keys(image, dimensions=1)
    pixels = decode_image(image) if isinstance(image, bytes) else to_rgb(image)
    if encoder is None and "dinov2" not in (pinned or "").lower():
        raise StoreError(
            f"The store's keys come from {pinned or 'no named encoder'}, so an image cannot be compared. "
            "Pass that encoder as encoder=, or key the store by DINOv2 with `groundmem memory reembed`."
        )
    return checks.keys((encoder or _dinov2(pinned or "")).encode([pixels])[0], dimensions=1)
