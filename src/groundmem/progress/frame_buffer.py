"""The frames that a verifier may still want, in bounded memory."""

from groundmem.frame import Frame

_SPACING = 0.095
"""Seconds."""
_RECENT, _OLDER = 20, 16


class FrameBuffer(list[Frame]):
    """Recent frames at about 10 a second, and older ones ever more thinly."""

    latest: Frame | None = None
    """The last frame offered, kept or not."""

    def offer(self, frame: Frame) -> bool:
        """Keep the frame if it is due, or shows a camera that the last one lacked."""
        self.latest = frame
        if (
            self
            and frame.time - self[-1].time < _SPACING
            and frame.pictures.keys() <= self[-1].pictures.keys()
        ):
            return False
        if self and self[-1].time == frame.time:
            self.pop()
        self.append(frame)
        if len(self) > _RECENT + _OLDER:
            del self[min(range(1, _OLDER), key=self._worth)]
        return True

    def between(self, start: float, end: float) -> list[Frame]:
        return [frame for frame in self if start <= frame.time <= end]

    def forget_before(self, time: float) -> None:
        self[:] = [frame for frame in self if frame.time >= time]

    def _worth(self, index: int) -> float:
        return (self[index + 1].time - self[index - 1].time) * (1 + len(self[index].pictures)) ** 2
