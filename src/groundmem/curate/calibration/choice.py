"""Which channel is the gripper's reading, and which its command."""

from collections.abc import Sequence

from groundmem.curate.calibration.channels import Channel, varying
from groundmem.curate.calibration.finding import Finding
from groundmem.curate.calibration.hands import Hands, find_hands
from groundmem.errors import LogError

_LIKELY = 0.35
_FOLLOWS = 0.5
_SAME_GRIPPER = 0.8
"""The correlations of a reading with its command, and of two fingers."""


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


def find_command(reading: Channel, channels: Sequence[Channel]) -> Channel | None:
    """The channel whose commands the gripper's reading follows, if there is one."""
    commands = [c for c in varying(channels) if not c.repeats(reading) and (c.is_command or c.is_switch)]
    best = max(commands, key=lambda command: abs(reading.correlation(command)), default=None)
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
