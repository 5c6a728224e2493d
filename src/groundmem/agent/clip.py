"""A small video of an episode, for a person to review."""

from collections.abc import Mapping
from contextlib import suppress
from io import BytesIO

import cv2
import numpy as np

from groundmem.errors import Error
from groundmem.frame import Frame, Image, Picture
from groundmem.logs.video import write_video

_MAX_FRAMES, _MAX_CAMERAS, _MAX_SIDE = 120, 2, 320
_RATE = 10
_LIMITS = {"maxrate": "300k", "bufsize": "300k", "threads": "1"}
"""In bits. With the most frames, they keep a clip under 500 kB."""


class Clip:
    """Shrunken images, spread over an episode of any length. Nothing is encoded until it is stored."""

    def __init__(self) -> None:
        self._spacing = 0.95 / _RATE
        self._samples: list[tuple[float, dict[str, Image]]] = []
        self._passed_over: tuple[float, dict[str, Picture]] | None = None

    @property
    def nbytes(self) -> int:
        """About how much memory its images take."""
        latest = self._samples[-1][1] if self._samples else {}
        return len(self._samples) * sum(image.nbytes for image in latest.values())

    def offer(self, frame: Frame, recorded: bool) -> None:
        """Keep the frame's images if they are due.

        Images that are made on demand are read only from a recording, since a live arm would wait for them.
        """
        if ready := [(camera, one) for camera, one in frame.pictures.items() if recorded or one.size]:
            self._passed_over = frame.time, dict(ready[:_MAX_CAMERAS])
            if not self._samples or frame.time >= self._samples[-1][0] + self._spacing:
                self.keep_latest()

    def keep_latest(self) -> None:
        """Keep the last images that were offered, due or not."""
        if self._passed_over:
            (time, pictures), self._passed_over = self._passed_over, None
            with suppress(Error):  # A damaged frame of a recording is left out.
                self.add(time, {camera: one.rgb for camera, one in pictures.items()})

    def add(self, time: float, images: Mapping[str, Image]) -> None:
        """Keep these cameras' images. Times must not fall."""
        if len(self._samples) >= _MAX_FRAMES:
            self._samples, self._spacing = self._samples[::2], self._spacing * 2
        self._samples.append((time, {camera: _shrunk(image) for camera, image in images.items()}))

    def encode(self) -> bytes | None:
        """An MP4 with the cameras side by side, whose frames are evenly spread in the episode's time."""
        if len(self._samples) < 2:
            return None
        times = [time for time, _ in self._samples]
        shown: dict[str, Image] = {}
        for _, images in self._samples:
            shown |= {camera: image for camera, image in images.items() if camera not in shown}
        height = max(len(image) for image in shown.values())
        sizes = [
            (_even(min(one.shape[1] * height / len(one), 2 * _MAX_SIDE)), height) for one in shown.values()
        ]
        pictures = []
        for _, images in self._samples:
            shown |= images  # A camera that sent nothing keeps its last image.
            pictures.append([*shown.values()])
        moments = np.linspace(0, times[-1], int(np.clip(times[-1] * _RATE + 1, 2, _MAX_FRAMES)))
        places = np.interp(moments, times, range(len(times))).round().astype(int)
        file = BytesIO()
        tiles = (np.hstack([*map(cv2.resize, pictures[place], sizes)], dtype=np.uint8) for place in places)
        write_video(file, tiles, _RATE, _MAX_FRAMES, **_LIMITS)
        return file.getvalue()


def _shrunk(image: Image) -> Image:
    scale = min(1, _MAX_SIDE / max(image.shape[:2]))
    return np.asarray(cv2.resize(image, (_even(image.shape[1] * scale), _even(len(image) * scale))))


def _even(pixels: float) -> int:
    return max(2, 2 * round(pixels / 2))
