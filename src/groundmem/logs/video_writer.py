"""Writing pictures to an H.264 video."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av

from groundmem.frame import Image


def write_video(path: Path, pictures: Iterable[Image], rate: float, keyframe_every: int = 250) -> None:
    """Write an MP4 of `rate` pictures a second. All have one size, whose sides are even."""
    with path.open("wb") as file, av.open(file, "w", "mp4") as container:
        options = {"preset": "veryfast", "g": str(keyframe_every)}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        for picture in pictures:
            if not stream.codec_context.is_open:
                stream.height, stream.width = picture.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
