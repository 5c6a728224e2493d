"""Cameras that go black, freeze, get bumped or see the light change.

Unless its camera is on a hand, an image is brought back to the position and light of the first. One that
shows nothing, or shows an earlier time, is not `usable`. Nothing is done to an image until it is looked at.
"""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.errors import LogError
from groundmem.frame import Frame, Image, Picture, Vector
from groundmem.perception.grips import has_moved
from groundmem.robot import Robot

_SIDE = 128
"""Images are compared at about this width."""
_DARK, _FLAT, _SAME = 20, 4, 3
"""Levels: that a black image stays under, that a blank one varies by, and that a repeated one differs by."""
_LAG = 0.25
"""Seconds for which a healthy camera may repeat an image."""
_BUMP, _TURNED = 1.5, 0.2
"""The least shift that is undone, in pixels, and the most, in image widths."""
_SLIGHT, _NOTABLE, _UNCORRECTABLE = 1.04, 1.2, 4.0
"""Factors of light: from which it is corrected, from which that is reported, and past all correcting."""
_CLIPPED = 250
_EDGE = 0.1
"""The share of the mean brightness by which a pixel differs where an edge has moved."""
_ALIKE = 0.3
"""The correlation with its first image under which a fixed camera is covered, or looks elsewhere."""
_CONTRAST, _KEPT = 4, 0.25
"""Levels by which an edge stands out, and the share of edges that show such a camera to be in place."""


class _UnusableError(Exception):
    """What is wrong with an image, as in "is black"."""


class CameraHealth:
    """Checks one episode's images. `report` is given each trouble, as a sentence."""

    def __init__(self, robot: Robot, report: Callable[[str], object]) -> None:
        self._robot, self._report = robot, report
        self._poses = deque[Frame](maxlen=8)
        """Recent frames, in each of which the robot stood somewhere else."""

    def checked(self, frame: Frame, first: Mapping[str, Picture]) -> Frame:
        """The frame with pictures that check themselves. `first` is each camera's first usable one."""
        if not frame.pictures:
            return frame
        old = (pose for pose in reversed(self._poses) if frame.time - pose.time >= _LAG)
        elsewhere = next((pose.pictures for pose in old if has_moved(pose, frame)), {})
        last = self._poses[-1] if self._poses else None
        if last is None or (frame.time - last.time >= _LAG / 3 and has_moved(last, frame)):
            self._poses.append(frame)
        fixed = frame.pictures.keys() - self._robot.cameras_on("hand")
        if self._robot.other_hand:  # One hand may rest while the other moves.
            elsewhere = {name: picture for name, picture in elsewhere.items() if name in fixed}
        pictures = {
            name: _Checked(name, picture, first.get(name), elsewhere.get(name), name in fixed, self._report)
            for name, picture in frame.pictures.items()
        }
        return replace(frame, pictures=pictures)


class _Checked(Picture):
    def __init__(
        self,
        camera: str,
        raw: Picture,
        first: Picture | None,
        elsewhere: Picture | None,
        fixed: bool,
        report: Callable[[str], object],
    ) -> None:
        self._camera, self._raw, self._first, self._elsewhere = camera, raw, first, elsewhere
        self._fixed, self._report = fixed, report

    @property
    def empty(self) -> bool:
        return self._raw.empty

    @property
    def size(self) -> tuple[int, ...] | None:
        return self._raw.size

    @property
    def usable(self) -> bool:
        return self._corrected is not None

    @property
    def rgb(self) -> Image:
        return self._raw.rgb if self._corrected is None else self._corrected

    @cached_property
    def _corrected(self) -> Image | None:
        try:
            return self._check(self._raw.rgb)
        except LogError:  # A damaged recording is an error of the replay, and no arm is waiting.
            raise
        except _UnusableError as trouble:
            self._warn(f"{trouble}, so verdicts do without those images")
        except Exception as error:  # noqa: BLE001 (an image that is made on demand may fail in any way)
            self._warn(f"failed, so verdicts do without those images: {type(error).__name__}: {error}")
        return None

    def _check(self, image: Image) -> Image:
        small = _shrunk(image)
        if small.max() < _DARK or max(np.ptp(channel) for channel in cv2.split(small)) < _FLAT:
            raise _UnusableError("is black or blank")
        if self._first is not None and image.shape != self._first.rgb.shape:
            raise _UnusableError(f"changed its image's size from {self._first.rgb.shape[:2]}")
        if self._elsewhere is not None and repeats(self._elsewhere.rgb, image):
            raise _UnusableError("repeats an image although the robot has moved")
        return self._restored(image, self._first.rgb) if self._fixed and self._first else image

    def _restored(self, image: Image, first: Image) -> Image:
        was, now = _shrunk(first), _shrunk(image)
        shift = _shift(was, now) * image.shape[1] / now.shape[1]
        bumped = np.hypot(*shift) > _BUMP
        if bumped:
            now = _moved_back(now, shift * now.shape[1] / image.shape[1], now)
        gain = np.median((was[::3, ::3] + np.float32(1)) / (now[::3, ::3] + np.float32(1)), axis=(0, 1))
        factor = max(gain.max(), 1 / gain.min())
        if factor > _UNCORRECTABLE:
            raise _UnusableError("has become far too dark or too bright")
        if cv2.matchTemplate(was, now, cv2.TM_CCOEFF_NORMED).item() < _ALIKE and not _keeps_edges(was, now):
            raise _UnusableError("is covered, or has been turned away")
        if factor > _NOTABLE:
            self._warn("sees a different light than at the start, so its images are corrected")
        if factor > _SLIGHT:
            relit = cv2.multiply(image, np.append(gain, 0).astype(float))
            # What is overexposed is at least as bright as it was at first.
            image = np.where(image < _CLIPPED, relit, np.maximum(relit, first))
        if bumped:
            self._warn("has been bumped or turned, so its images are shifted back")
            image = _moved_back(image, shift.round(), first)
        return image

    def _warn(self, trouble: str) -> None:
        self._report(f"The {self._camera} camera {trouble}.")


def repeats(earlier: Image, image: Image) -> bool:
    """Whether two images are the same, but for what a video's compression changes."""
    return earlier.shape == image.shape and cv2.absdiff(_shrunk(earlier), _shrunk(image)).max() <= _SAME


def _shrunk(image: Image) -> Image:
    step = max(1, round(image.shape[1] / _SIDE))
    return np.asarray(cv2.resize(image, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA))


def _keeps_edges(was: Image, now: Image) -> bool:
    """Whether a part of the scene is still in its place. Over a plain table, an arm ruins the correlation."""
    greys = (image.mean(axis=2) for image in (was, now))
    before, after = (grey - cv2.blur(grey, (5, 5)) for grey in greys)
    edges = np.abs(before) > _CONTRAST
    return bool((edges & (np.abs(after - before) < np.abs(before) / 2)).sum() > _KEPT * edges.sum())


def _shift(was: Image, now: Image) -> Vector:
    """How far the scene has moved, right and down. Zero unless moving it back makes the two more alike."""
    before, after = _brightness(was), _brightness(now)
    window = cv2.createHanningWindow(before.shape[::-1], cv2.CV_32F)
    shift = np.array(cv2.phaseCorrelate(before - 1, after - 1, window)[0])
    if not 0.5 < np.hypot(*shift) < _TURNED * was.shape[1]:
        return np.zeros(2)
    still, moved = (np.abs(one - before) for one in (after, _brightness(_moved_back(now, shift, now))))
    # A large arm drags the shift with it, and the blur of moving back flatters the median, but no edge.
    edges_agree = (still > moved + _EDGE).sum() > (moved > still + _EDGE).sum()
    return shift if edges_agree and np.median(moved) < np.median(still) else np.zeros(2)


def _brightness(image: Image) -> NDArray[np.float32]:
    """As a multiple of the image's mean."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return np.asarray(grey / grey.mean())


def _moved_back(image: Image, shift: Vector, behind: Image) -> Image:
    """What has left the view is filled in from `behind`."""
    matrix = np.column_stack([np.eye(2), -shift])
    moved = cv2.warpAffine(
        image, matrix, image.shape[1::-1], behind.copy(), borderMode=cv2.BORDER_TRANSPARENT
    )
    return np.asarray(moved)
