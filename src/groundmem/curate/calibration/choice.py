"""Which channel is the gripper's reading, which its command, and which a second hand's."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from groundmem.curate.calibration.channels import Channel, varying
from groundmem.curate.calibration.findings import Finding
from groundmem.errors import LogError
from groundmem.robot.settings import OTHER_SIDE, Side

_LIKELY = 0.35
_FOLLOWS = 0.5
_SAME_GRIPPER = 0.8
"""The correlations of a reading with its command, and of two fingers."""


class Hands(NamedTuple):
    """The side of the gripper that was found first, and the other hand's gripper."""

    side: Side
    other: Channel
    guessed: bool
    """No name says which is the left."""


def side_of(name: str) -> Side | None:
    """Left or right, if a name says one and not the other."""
    sides = {side for side in OTHER_SIDE if side in name.lower()}
    return sides.pop() if len(sides) == 1 else None


def find_hands(reading: Channel, rivals: Sequence[Channel], channels: Sequence[Channel]) -> Hands | None:
    """A rival is the other hand's gripper if it is named for the other side, or lies half an array away."""
    side = side_of(reading.name)
    for rival in rivals:
        if side and side_of(rival.name) == OTHER_SIDE[side]:
            return Hands(side, rival, False)
        (key, place), (other_key, other_place) = _place(reading), _place(rival)
        width = sum(_place(channel)[0] == key for channel in channels)
        if key == other_key and width > 2 and 2 * abs(place - other_place) == width:
            return Hands("left" if place < other_place else "right", rival, True)
    return None


def of_hand(channels: Sequence[Channel], side: Side) -> list[Channel]:
    """Those that are not named for the other hand."""
    return [channel for channel in channels if side_of(channel.name) != OTHER_SIDE[side]]


def _place(channel: Channel) -> tuple[str, int]:
    found = re.fullmatch(r"(.*)\[(\d+)]", channel.selector)
    return (found[1], int(found[2])) if found else (channel.selector, 0)


def find_reading(channels: Sequence[Channel], rate: float) -> tuple[Channel, Finding, Hands | None]:
    """By name where a name tells, and otherwise by how the signal moves. A second hand's is found too."""
    scores = {channel: channel.likeness_to_gripper(rate) for channel in varying(channels)}
    # Of an arm's signals, only the gripper follows a switch.
    for switch in [channel for channel in scores if channel.is_switch]:
        for channel in scores:
            scores[channel] *= 1 + (channel is not switch and abs(channel.correlation(switch)) > _FOLLOWS)
    pool = [channel for channel in scores if channel.named_gripper]
    if not pool and (idle := [c.selector for c in channels if c.named_gripper and not c.span]):
        raise LogError(
            f"{idle[0]} never changes. Record a grasp, or name the gripper's signal with --gripper."
        )
    pool = pool or [channel for channel, score in scores.items() if score > _LIKELY]
    if not pool:
        found = ", ".join(channel.selector for channel in channels[:40]) or "none"
        raise LogError(f"No signal moves like a gripper. Name it with --gripper; the signals are: {found}.")
    measured = [channel for channel in pool if not channel.is_command and not channel.is_switch]
    best, *others = sorted(measured or pool, key=scores.__getitem__, reverse=True)
    twins = [other for other in others if abs(best.correlation(other)) > _SAME_GRIPPER]
    likely = [o for o in others if o not in twins and (o.named_gripper or scores[o] > 0.7 * scores[best])]
    hands = find_hands(best, likely, channels)
    rivals = [o.selector for o in likely if not (hands and abs(o.correlation(hands.other)) > _SAME_GRIPPER)]
    best = _with_other_finger(best, twins, channels)
    if rivals:
        reason = f"{', '.join(rivals[:3])} might be the gripper instead. If so, run again with --gripper."
    elif not measured:
        reason = "This is a command or a switch. If the measured opening is recorded, name it with --gripper."
    else:
        reason = "It rests at a few levels and comes back to them, as fingers do."
    return (
        best,
        Finding("signals.gripper", best.selector, reason, doubtful=bool(rivals) or not measured),
        hands,
    )


def find_command(reading: Channel, channels: Sequence[Channel], rate: float) -> Channel | None:
    """The channel whose commands the gripper's reading follows, if there is one."""
    commands = [c for c in varying(channels) if not c.repeats(reading) and (c.is_command or c.is_switch)]
    late = {command: command.delayed_to(reading, rate) for command in commands}
    # An arm is bent for as long as it carries, too. But it does not move just when the fingers do.
    commands = [c for c in commands if c.named_gripper or reading.moves_with(late[c], rate) > _FOLLOWS]
    best = max(commands, key=lambda command: abs(reading.correlation(late[command])), default=None)
    # Where an action holds the same command on another scale, that is the one which a policy gives.
    twins = (c for c in channels if best and "action" in c.name and abs(c.correlation(best)) > 0.999)
    best = best if best is None or "action" in best.name else next(twins, best)
    # Fingers that jam follow their command poorly, which is just when it is needed.
    return (
        best if best and abs(reading.correlation(best)) > (0.3 if best.named_gripper else _FOLLOWS) else None
    )


def _with_other_finger(finger: Channel, twins: Sequence[Channel], channels: Sequence[Channel]) -> Channel:
    """An object that lies off centre stops two fingers unequally, so their distance is the better signal."""
    for twin in twins:
        neighbours = abs(channels.index(twin) - channels.index(finger)) == 1
        if neighbours and abs(twin.span / finger.span - 1) < 0.2:
            one, other = sorted((finger, twin), key=channels.index)
            sign = 1 if one.correlation(other) > 0 else -1
            runs = [a + sign * b for a, b in zip(one.runs, other.runs, strict=True)]
            return Channel(f"{one.selector} {'+' if sign > 0 else '-'} {other.selector}", one.name, runs)
    return finger
