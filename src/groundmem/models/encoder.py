"""What turns an image into a key."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from groundmem.frame import Image


class Encoder(Protocol):
    """Whatever turns images into keys. Its name is stored with them."""

    @property
    def name(self) -> str:
        """What a store pins, so that keys of two encoders are never compared."""

    def encode(self, images: Sequence[Image], /) -> NDArray[np.float32]:
        """A key for each image, as rows."""
