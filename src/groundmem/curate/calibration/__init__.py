"""From recordings to a robot profile."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count, islice
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from groundmem.curate.calibration import levels
from groundmem.curate.calibration.actions import find_action
from groundmem.curate.calibration.cameras import find_cameras, find_grip
from groundmem.curate.calibration.channels import (
    Channel,
    channels_of,
    find_joints,
    find_position,
    selected,
    transitions,
)
from groundmem.curate.calibration.choice import find_command, find_reading, of_hand, side_of
from groundmem.curate.calibration.findings import Finding, plot, profile_text
from groundmem.curate.calibration.levels import find_polarity, holds_a_grasp
from groundmem.errors import LogError, ProfileError
from groundmem.frame import Vector
from groundmem.logs import Episode, Footage, map_log
from groundmem.logs.reading import OnError
from groundmem.logs.video import Video
from groundmem.records import convert
from groundmem.robot import Robot
from groundmem.robot.settings import OTHER_SIDE

End = Literal["high", "low"]

MAX_EPISODES, MAX_ROWS = 50, 200_000
"""The first so many of a log are enough."""
_FOR_ACTIONS = 10


@dataclass(frozen=True)
class Calibration:
    """A profile that was made from recordings, with the reason for each setting."""

    findings: Sequence[Finding]
    episodes: Sequence[Episode]

    @property
    def robot(self) -> Robot:
        """The profile that the findings make."""
        settings: dict[str, Any] = {"name": "calibrated"}
        for finding in (finding for finding in self.findings if finding.value is not None):
            *sections, name = finding.key.split(".")
            table = reduce(lambda outer, section: outer.setdefault(section, {}), sections, settings)
            table[name] = [finding.value] if sections[-1:] == ["signals"] else finding.value
        return convert(settings, Robot, "The calibrated profile", ProfileError)

    def require_certain(self) -> None:
        """For a profile that nobody will check: raise LogError if it guesses what no replay could notice."""
        found = {finding.key: finding for finding in self.findings}
        for key, finding in found.items():
            position = found.get(key.replace("gripper.open", "signals.position"))
            is_blind_polarity = key.endswith("gripper.open") and not (position and position.value)
            if finding.doubtful and (key == "rate" or is_blind_polarity):
                raise LogError(
                    f"The log does not settle {key}. Give a preset as --robot, or the profile that "
                    "`groundmem calibrate` writes, once you have checked its lines marked CHECK."
                )

    @property
    def summary(self) -> str:
        """The gripper and the cameras, in one line."""
        robot = self.robot
        cameras = ", ".join(f"{name} ({camera.mount})" for name, camera in robot.cameras.items())
        if not robot.has_gripper:
            return f"video alone; cameras: {cameras}"
        gripper = f"{robot.signals.gripper[0]} is open at {robot.gripper.open:g}"
        return f"{gripper} and shut at {robot.gripper.shut:g}; cameras: {cameras or 'none'}"

    @property
    def text(self) -> str:
        """The profile as commented TOML."""
        return profile_text(self.findings, len(self.episodes))

    def save(self, path: str | Path) -> tuple[Path, Path | None]:
        """Write the profile and its plot. Returns the plot's path, and where an earlier profile was moved."""
        path, backup = Path(path), None
        if path.suffix.lower() != ".toml":
            raise ProfileError(f"A profile's name ends in .toml, and {path} does not.")
        path.parent.mkdir(parents=True, exist_ok=True)
        plot(self.episodes, self.robot, picture := path.with_suffix(".png"))
        if path.exists() and path.read_bytes() != self.text.encode():
            names = (path.with_suffix(f".{number}.toml") for number in count(1))
            backup = path.rename(next(name for name in names if not name.exists()))
        path.write_bytes(self.text.encode())
        return picture, backup


def calibrate(
    log: str | PathLike[str],
    *,
    gripper: str | None = None,
    open_at: End | None = None,
    on_error: OnError | None = None,
) -> Calibration:
    """Find a profile. `gripper` (a selector) and `open_at` settle what the data cannot."""
    episodes = list(_sample(map_log(log, _loaded, on_error)))
    if not episodes:
        raise LogError(f"{log} has no episode that can be read.")
    episodes = [episode for episode in episodes if episode.signals] or episodes
    rate, timing = _find_rate(episodes)
    if episodes[0].cameras and not episodes[0].signals and gripper is None:
        return Calibration([timing, *find_cameras(episodes, "")], episodes)
    reading, *signals = _find_hands(episodes, rate, gripper, open_at)
    findings = [timing, reading, *signals, *find_cameras(episodes, str(reading.value))]
    robot = Calibration(findings, episodes).robot
    if robot.other_hand:
        theirs = [name for name in robot.cameras_on("hand") if side_of(name) == robot.swapped.side]
        findings.append(Finding("other_hand.cameras", theirs, "Those that are named for this hand."))
        robot = Calibration(findings, episodes).robot
    for camera, hand in {one.hand_camera: one for one in (robot, robot.swapped)}.items():
        if camera is not None:
            findings.append(find_grip(camera, list(_carries(episodes, hand, camera))))
    return Calibration([*findings, *find_action(episodes[:_FOR_ACTIONS], robot)], episodes)


def _loaded(episode: Episode) -> Episode:
    """Whatever is wrong with an episode shows now, while it can still be left out."""
    dict(episode.signals)
    for key in episode.cameras:
        episode.footage(key)[0]
    return episode


def _sample(log: Iterable[Episode]) -> Iterator[Episode]:
    rows = 0
    for episode in islice(log, MAX_EPISODES):
        yield episode
        if (rows := rows + episode.length) >= MAX_ROWS:
            return


def _find_rate(episodes: Sequence[Episode]) -> tuple[float, Finding]:
    stated = [episode.rate for episode in episodes if episode.rate]
    filmed = [v.rate for v in episodes[0].cameras.values() if isinstance(v, Video) and v.rate]
    rate = round(float(np.median(stated or filmed or [20])), 1)
    reason = (
        "Control steps a second." if stated or filmed else "The log does not say. Set the steps a second."
    )
    return rate, Finding("rate", rate, reason, doubtful=not stated and not filmed)


def _find_hands(
    episodes: Sequence[Episode], rate: float, selector: str | None, open_at: End | None
) -> Iterator[Finding]:
    channels, hands = channels_of(episodes), None
    if selector is None:
        reading, finding, hands = find_reading(channels, rate)
    else:
        (reading,), finding = selected(episodes, selector, 1), Finding("signals.gripper", selector)
    yield finding
    yield from _find_signals(
        episodes, rate, reading, of_hand(channels, hands.side) if hands else channels, open_at
    )
    if hands:
        reason = (
            "The first half of the array is taken for the left arm." if hands.guessed else "Its name says so."
        )
        yield Finding("side", hands.side, f"Which hand [signals] describes. {reason}", hands.guessed)
        yield Finding("other_hand.signals.gripper", hands.other.selector, "A second gripper.")
        theirs = of_hand(channels, OTHER_SIDE[hands.side])
        for found in _find_signals(episodes, rate, hands.other, theirs, open_at):
            yield replace(found, key=f"other_hand.{found.key}")


def _find_signals(
    episodes: Sequence[Episode],
    rate: float,
    reading: Channel,
    channels: Sequence[Channel],
    open_at: End | None,
) -> Iterator[Finding]:
    """Of the hand whose gripper gives this reading."""
    if command := find_command(reading, channels, rate):
        yield Finding("signals.command", command.selector, "The gripper follows this.")
    if position := find_position(channels):
        yield Finding("signals.position", position, "The hand's x, y, z in metres, z up.")
    else:
        reason = "No signal is named as the hand's x, y, z. Without it, only the cameras tell of a lift."
        yield Finding("signals.position", None, reason, doubtful=True, example="state[0:3]")
    if joints := find_joints(channels, reading.selector):
        yield Finding("signals.joints", joints)
    hand = selected(episodes, position, 3) if position else []
    clocks = [np.arange(e.length) / (e.rate or rate) if e.times is None else e.times for e in episodes]
    yield from _find_levels(reading, command, hand, clocks, rate, open_at)


def _find_levels(
    reading: Channel,
    command: Channel | None,
    hand: Sequence[Channel],
    clocks: Sequence[Vector],
    rate: float,
    open_at: End | None,
) -> Iterator[Finding]:
    if not reading.span:
        raise LogError(f"{reading.selector} never changes. Record a grasp, or name another signal.")
    high, reason, doubtful = find_polarity(reading, command, hand[2].runs if hand else [], rate)
    if open_at is not None:
        high, doubtful = open_at == "high", not holds_a_grasp(reading)
        reason = "The end that --open named." + " No episode holds a grasp and a release." * doubtful
    wide, shut = levels.ends(reading, high)
    yield Finding("gripper.open", wide, reason, doubtful)
    commanded = reading.is_command or reading.is_switch
    at_stop = commanded or levels.reaches_stop(reading, high)
    reason = "" if at_stop else " It may be an object's width. Begin an episode with the fingers shut."
    yield Finding("gripper.shut", shut, f"The tightest reading.{reason}", not at_stop)
    if command is not None:
        yield from levels.command_ends(reading, command, high)
    if commanded or not at_stop:
        reason = "This is a command or a switch" if commanded else "Where the fingers meet is not known"
        yield Finding("gripper.measured", False, f"{reason}, so it does not tell what the fingers hold.")
    yield from levels.thresholds(reading, high, clocks, at_stop and not commanded)


def _carries(episodes: Sequence[Episode], robot: Robot, camera: str) -> Iterator[tuple[Footage, range]]:
    """A camera's footage while closed fingers rest, twice an episode at most, since objects must differ."""
    for episode in episodes:
        if (footage := episode.views(robot).get(camera)) is None:
            continue
        readings, times = episode.read(robot), episode.clock(robot)
        rests = (
            t.rest for t in transitions(readings, times, robot.gripper) if t.rest and t.change != "close"
        )
        spans = [range(*times.searchsorted(rest)) for rest in rests if rest[1] - rest[0] > 0.7]
        empty = robot.gripper.empty_below if robot.gripper.decisive else -np.inf
        yield from [(footage, rows) for rows in spans if readings.opening[rows[-1]] > empty][:2]
