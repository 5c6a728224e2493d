"""The videos of `track --video`: an episode's cameras, with its subgoals, its verdicts and their boxes."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from groundmem.episode import Event
from groundmem.errors import LogError
from groundmem.frame import Frame, Image, Mark, newest_marks
from groundmem.logs import Episode, folder
from groundmem.logs.video import write_video
from groundmem.perception.objects.memory import HIDES, ObjectMemory
from groundmem.plans import Plan
from groundmem.progress import Progress
from groundmem.progress.gripper_events import GripperMachine
from groundmem.records import staged

LINGER = 2.0
"""Seconds for which a verdict's boxes stay after it has fallen."""

_Colour = tuple[int, int, int]
_PAPER, _INK, _FAINT = (22, 23, 26), (242, 242, 244), (164, 167, 174)
_VERDICTS = {"achieved": (88, 214, 141), "failed": (255, 123, 110), "unknown": (245, 196, 81)}
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.55
_TILE_HEIGHT, _MIN_WIDTH, _LINE, _MARGIN = 400, 720, 24, 12  # Pixels.
_TILES_A_ROW, _VERDICT_LINES = 3, 5
_UNCLUTTERED = 20
"""Among more objects than this, only those that hide another are drawn."""


class Overlay:
    """Draws the frames of one episode, given its plan and all of its verdicts."""

    def __init__(self, plan: Plan, events: Sequence[Event]) -> None:
        self._plan, self._events = plan, events

    def draw(self, frame: Frame, objects: Sequence[Mark] = ()) -> Image:
        """The frame's cameras above a caption, which lists the latest verdicts first."""
        covers = [(mark, _INK) for mark in objects if HIDES in mark.label]
        plain = objects if len(objects) <= _UNCLUTTERED else ()
        boxes = [*covers, *self._boxes(frame.index, frame.time)]
        tiles = [_tile(camera, picture.rgb, plain, boxes) for camera, picture in frame.pictures.items()]
        rows = [np.hstack(tiles[i : i + _TILES_A_ROW]) for i in range(0, len(tiles), _TILES_A_ROW)]
        width = max([_MIN_WIDTH, *(row.shape[1] for row in rows)])
        return np.vstack([*(_centred(row, width) for row in rows), self._caption(frame, width)])

    def _boxes(self, index: int, time: float) -> list[tuple[Mark, _Colour]]:
        """The newest boxes of each thing in each camera. They take a verdict's colour once it has fallen."""
        colours = {
            mark: _VERDICTS[event.verdict] if event.frame <= index else _INK
            for event in self._events
            for mark in event.marks
            if time <= event.time + LINGER
        }
        return [(mark, colours[mark]) for mark in newest_marks(list(colours), index)]

    def _caption(self, frame: Frame, width: int) -> Image:
        plan, room = self._plan, width - 2 * _MARGIN
        fallen = [event for event in self._events if event.frame <= frame.index]
        done = fallen[-1].pointer if fallen else 0
        subgoal = f"Subgoal {done + 1} of {len(plan)}: {plan[done].text}" if done < len(plan) else "All done"
        heading = f"{frame.time:.1f} s   {plan.task}"
        lines = [(_wrapped(heading, room)[0], _FAINT), (_wrapped(subgoal, room)[0], _INK)]
        for event in reversed(fallen[-_VERDICT_LINES:]):
            text = "; ".join(
                [f"{event.time:.1f} s   {event.kind} {event.verdict}: {event.reason}", *event.caveats]
            )
            lines += [(part, _VERDICTS[event.verdict]) for part in _wrapped(text, room)]
        caption = np.full(((2 + _VERDICT_LINES) * _LINE + _MARGIN, width, 3), _PAPER, np.uint8)
        for number, (text, colour) in enumerate(lines[: 2 + _VERDICT_LINES], 1):
            _write(caption, text, colour, _MARGIN, number * _LINE)
        return caption


def _tile(camera: str, image: Image, objects: Sequence[Mark], boxes: Sequence[tuple[Mark, _Colour]]) -> Image:
    height = _TILE_HEIGHT
    width = 2 * max(round(image.shape[1] * height / image.shape[0] / 2), 1)  # H.264 needs even sides.
    tile = np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_CUBIC), np.uint8)
    _label(tile, camera, _FAINT, 0, height)

    def corners(mark: Mark) -> list[int]:
        return [int(side) for side in np.clip(mark.box, 0, 1) * (width, height, width, height)]

    for mark in objects:
        if mark.camera == camera:
            left, top, right, bottom = corners(mark)
            cv2.rectangle(tile, (left, top), (right, bottom), _INK)
            cv2.putText(tile, mark.label.split()[1], (left + 2, top + 11), _FONT, 0.35, _INK, 1, cv2.LINE_AA)
    for mark, colour in boxes:
        if mark.camera == camera:
            left, top, right, bottom = corners(mark)
            cv2.rectangle(tile, (left, top), (right, bottom), colour, 2)
            _label(tile, mark.label, colour, left - 1, top)
    return tile


def _label(image: Image, text: str, colour: _Colour, left: int, bottom: int) -> None:
    """Dark text on a patch of colour, moved inside the image if need be."""
    width, height = _width(text) + 8, _LINE - 4
    left, bottom = max(min(left, image.shape[1] - width), 0), max(bottom, height)
    image[bottom - height : bottom, left : left + width] = colour
    _write(image, text, _PAPER, left + 4, bottom - 5)


def _write(image: Image, text: str, colour: _Colour, left: int, baseline: int) -> None:
    cv2.putText(image, text, (left, baseline), _FONT, _FONT_SCALE, colour, 1, cv2.LINE_AA)


def _width(text: str) -> int:
    return cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)[0][0]


def _wrapped(text: str, room: int) -> list[str]:
    """Lines of at most `room` pixels, going by the text's average letter."""
    letters = int(0.95 * room * len(text) / _width(text))
    return textwrap.wrap(text, letters, subsequent_indent="    ")


def _centred(row: Image, width: int) -> Image:
    wide = np.full((len(row), width, 3), _PAPER, np.uint8)
    left = (width - row.shape[1]) // 2
    wide[:, left : left + row.shape[1]] = row
    return wide


class Videos:
    """Writes a video for each replayed episode.

    A log's only episode goes to `path`. With several, `out.mp4` stands for `out-EPISODE.mp4`.
    """

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".mp4":
            raise LogError(f"The video is an MP4, so its name must end in .mp4, unlike {path}.")
        if folder.holds(path.parent):
            raise LogError(
                f"{path} is in an episode's folder, where it would pass for a camera. Put it elsewhere."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._named: list[Path] = []

    def write(self, episode: Episode, progress: Progress) -> None:
        """Draw the episode with the verdicts of its finished replay."""
        times = episode.clock(progress.robot)
        rate = (len(times) - 1) / (times[-1] - times[0]) if times[-1] > times[0] else progress.robot.rate
        name = self._name(episode)
        with staged(name if self._named else self._path) as path:  # A frame may turn out to be damaged.
            write_video(path, _pictures(episode, progress, rate), rate)
        self._named.append(name)
        if len(self._named) == 2:
            self._path.replace(self._named[0])

    def _name(self, episode: Episode) -> Path:
        stem = self._path.stem + "-" + re.sub(r"[^\w.-]+", "-", episode.name)[-100:]
        name = self._path.with_stem(stem)
        return self._path.with_stem(f"{stem}-{len(self._named)}") if name in self._named else name


def _pictures(episode: Episode, progress: Progress, rate: float) -> Iterator[Image]:
    robot = progress.robot
    overlay, objects = Overlay(progress.plan, progress.events), ObjectMemory(robot)
    for frame, fingers in GripperMachine().read(episode.frames(robot), robot.gripper):
        objects.notice(frame, fingers)
        picture = overlay.draw(frame, objects.marks(frame.index))
        yield picture
    # The last picture stays, so that a verdict at the very end can be read.
    yield from [picture] * round(LINGER * rate)
