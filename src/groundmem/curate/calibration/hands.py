"""Whether a log has a second gripper, and which hand each signal and camera belongs to."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from groundmem.curate.calibration.channels import Channel
from groundmem.robot.settings import OTHER_SIDE, Side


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
