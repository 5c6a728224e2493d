"""One pass over a bag's files, which keeps its numbers and notes where its images lie.

Topics come at their own rates, so they are put on one clock, a row a tick.
"""

import logging
import re
import sqlite3
import struct
import weakref
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import av
import numpy as np
import zstandard
from mcap.exceptions import McapError
from numpy.typing import ArrayLike, NDArray
from rosbags.serde import SerdeError
from rosbags.typesys import TypesysError

from groundmem.errors import LogError, ObservationError
from groundmem.frame import Vector
from groundmem.logs.bag import messages
from groundmem.logs.bag.storage import Message, Topic, read_messages
from groundmem.logs.clock import date_from, without_jumps
from groundmem.logs.episode import Columns, Episode, Images, instruction_of
from groundmem.logs.files import naming
from groundmem.logs.video import PacketVideo

_SLOWEST_CAMERA = 14
_FASTEST_ROWS = 60
"""Both are in hertz."""
_ONE_INSTANT = 4_000_000
"""Nanoseconds by which the messages of one instant are logged apart, at most."""

_FAULTS = (
    *(McapError, SerdeError, TypesysError, sqlite3.Error, zstandard.ZstdError, struct.error, av.FFmpegError),
    *(ObservationError, KeyError, ValueError, RuntimeError, OverflowError, EOFError),
)
_TEXT = "std_msgs/msg/String"
_INSTRUCTION = re.compile(r"instruction|prompt|task|language", re.IGNORECASE)
_log = logging.getLogger(__name__)


class Series:
    """One field's values, or the numbers of one camera's messages, in the order they were recorded."""

    def __init__(self, width: int, typecode: str = "d") -> None:
        self.width = width
        self.misfits = 0
        """How many values had another width than the first, and were left out."""
        self._times = array("q")
        self._values: array[Any] = array(typecode)

    def __len__(self) -> int:
        return len(self._times)

    def add(self, nanoseconds: int, values: Collection[float]) -> None:
        """Append a sample. One of another width is only counted."""
        if len(values) == self.width:
            self._times.append(nanoseconds)
            self._values.extend(values)
        else:
            self.misfits += 1

    @property
    def times(self) -> NDArray[np.int64]:
        """When values came. Those that several nodes publish for one instant count once."""
        times = np.unique(self._times)
        gaps = np.diff(times)
        together = min(np.quantile(gaps, 0.9) / 5, _ONE_INSTANT) if len(gaps) else 0
        return np.asarray(times[np.append(True, gaps > together)])

    def at(self, ticks: NDArray[np.int64]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """The latest values at each tick, and whether any had come by then.

        Messages of one instant are logged a little apart, so one that is just late still counts.
        """
        order = np.argsort(self._times, kind="stable")
        slack = min(period(ticks), period(self.times)) // 2
        latest = np.searchsorted(np.asarray(self._times)[order], ticks + max(slack - 1, 0), side="right") - 1
        return np.reshape(self._values, (-1, self.width))[order[latest.clip(0)]], latest >= 0


def period(times: NDArray[np.int64]) -> int:
    """The usual nanoseconds from one time to the next."""
    return int(np.median(np.diff(times))) if len(times) > 1 else 10**18


def choose_ticks(signals: Collection[Series], cameras: Collection[Series]) -> NDArray[np.int64]:
    """The busiest camera's times, so that a row is a video frame. Without a fast camera, a signal's."""
    if cameras and period(ticks := max(cameras, key=len).times) <= 1e9 / _SLOWEST_CAMERA:
        return ticks
    ticks = max(signals, key=len).times
    return ticks[:: max(1, round(1e9 / _FASTEST_ROWS / period(ticks)))]


class Recording:
    """A bag's topics, gathered into one episode."""

    def __init__(self, path: Path, parts: Sequence[Path]) -> None:
        self._path = path
        self._topics: dict[Topic, Callable[[bytes], Any] | None] = {}
        self._signals: dict[str, Series] = {}
        self._cameras: dict[Topic, Series] = {}
        self._images: dict[Topic, list[Callable[[], bytes]]] = defaultdict(list)
        self._numeric: set[Topic] = set()
        self._wordings: dict[str, list[str]] = {}
        self._unread: set[str] = set()
        self._cut: list[Path] = []
        with ExitStack() as held:
            for part in parts:
                with naming(part, *_FAULTS):
                    for message in read_messages(part, held, self._cut.append):
                        self._take(message)
            weakref.finalize(self, held.pop_all().close)
        self._report_losses()

    def episode(self) -> Episode:
        """The bag's signals and cameras, on one clock."""
        if not self._signals:
            topics = ", ".join(sorted(f"{topic.name} ({topic.type})" for topic in self._topics))
            found = f"Its topics are {topics}" if topics else "It has no whole message"
            raise LogError(f"{self._path} holds no robot signal. {found}. Record the joint states too.")
        ticks = choose_ticks(self._signals.values(), self._cameras.values())

        def column(key: str) -> Vector:
            values, begun = self._signals[key].at(ticks)
            return np.where(begun[:, None], values, np.nan)

        cameras = {
            _key(topic): self._footage(topic, decode, series.at(ticks)[0][:, 0])
            for topic, series in self._cameras.items()
            if (decode := self._topics[topic])
        }
        times = without_jumps((ticks - ticks[0]) / 1e9, ticks[0] == 0)
        return Episode(
            self._path.resolve().name if self._path.is_dir() else self._path.stem,
            self._path,
            len(ticks),
            Columns(self._signals, column),
            cameras,
            next(filter(None, map(instruction_of, self._wordings.values())), None),
            rate=1e9 / period(ticks) if len(ticks) > 1 else None,
            times=times,
            date=date_from(ticks[-1] / 1e9 - times[-1], units=[1]),
            cut_short=bool(self._cut),
        )

    def _footage(self, topic: Topic, decode: Callable[[bytes], Any], numbers: NDArray[np.int64]) -> Images:
        source = f"{self._path} ({topic.name})"

        def message(number: int) -> Any:
            return decode(self._images[topic][number]())

        with naming(source, *_FAULTS):
            codec, count = messages.codec_of(message(0)), len(self._images[topic])
            video = codec and PacketVideo(codec, lambda number: message(number).data.tobytes(), count)

        @naming(source, *_FAULTS)
        def read(row: int) -> ArrayLike:
            return video[numbers.item(row)] if video else messages.pixels(message(numbers.item(row)))

        return Images(source, numbers.__len__, read)

    def _take(self, message: Message) -> None:
        topic = message.topic
        if topic not in self._topics:
            self._classify(message)
        if topic in self._cameras:
            self._cameras[topic].add(message.nanoseconds, [len(self._images[topic])])
            self._images[topic].append(message.reread)
        elif decode := self._topics[topic]:
            content = decode(message.data)
            if topic.type == _TEXT and _INSTRUCTION.search(topic.name):
                self._wordings.setdefault(topic.name, []).append(content.data)
            for key, values in messages.numbers(content, _key(topic)):
                if not values:
                    self._unread.add(key)
                    continue
                self._numeric.add(topic)
                if key not in self._signals:
                    self._signals[key] = Series(len(values))
                self._signals[key].add(message.nanoseconds, values)

    def _classify(self, message: Message) -> None:
        """Decide by its first message what a topic is good for."""
        topic = message.topic
        self._topics[topic] = None
        try:
            decode = messages.decoder(topic)
            first = decode(message.data) if decode else None
            if not messages.is_image(first):
                self._topics[topic] = decode
            elif messages.shows_colour(first):
                self._topics[topic], self._cameras[topic] = decode, Series(1, "q")
        except (SerdeError, TypesysError, KeyError, ValueError, struct.error) as cause:
            _log.warning("%s: %s is left out, since it cannot be decoded: %s", self._path, topic.name, cause)

    def _report_losses(self) -> None:
        """Of files, and of topics that were decoded."""
        for part in self._cut:
            _log.warning("%s is cut short. It is read up to the cut.", part)
        for topic, decode in self._topics.items():
            used = topic in self._cameras or topic in self._numeric or topic.type == _TEXT
            if decode and not used:
                _log.warning("%s: %s is left out, since it holds no signal.", self._path, topic.name)
        for key in sorted(self._unread):
            _log.warning("%s: %s is left out, since it is too long for a signal.", self._path, key)
        for key, series in self._signals.items():
            if series.misfits:
                lost = f"{series.misfits} messages of {key}"
                _log.warning("%s: %s are left out, since their length differs.", self._path, lost)


def _key(topic: Topic) -> str:
    return topic.name.removeprefix("/")
