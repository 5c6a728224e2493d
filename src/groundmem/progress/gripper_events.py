"""When to look: the gripper's confirmed closings, releases and drops."""

from dataclasses import dataclass, field
from typing import Literal

from groundmem.robot import Gripper

Change = Literal["close", "release", "drop"]

_STILL = 0.05
"""How far the opening may wander while the fingers count as resting."""
_ROUNDING = 1e-4


@dataclass
class Switch:
    """A flag that flips once the other side has lasted. A sample speaks for the time since the last."""

    on: bool = False
    agreed_at: float = 0.0

    def flips(self, contradicted: bool, time: float, persistence: float) -> bool:
        flipped = contradicted and time - self.agreed_at >= persistence - _ROUNDING
        if flipped or not contradicted:
            self.on ^= flipped
            self.agreed_at = time
        return flipped


@dataclass
class GripperMachine:
    """Two hysteretic switches, open or closed and full or empty, and when the fingers last rested."""

    rest: tuple[float, float] | None = None
    """From when until when the fingers last rested while closed, since they closed."""
    grip: Switch = field(default_factory=Switch)
    empty: Switch = field(default_factory=Switch)
    holding: bool = False
    """The fingers have rested on something, so shutting now would be a drop."""
    level: float | None = None
    level_since: float = 0.0

    @property
    def closed(self) -> bool:
        return self.grip.on

    def update(
        self, opening: float | None, time: float, gripper: Gripper, command: float | None = None
    ) -> Change | None:
        if opening is None:  # A gap in the readings confirms nothing.
            self.grip.agreed_at = self.empty.agreed_at = time
            return None
        if self.level is None:  # An episode that starts shut has not closed on anything.
            self.grip = Switch(opening < gripper.close_below, time)
            self.empty = Switch(opening <= gripper.empty_below, time)
        if self.level is None or abs(opening - self.level) > _STILL:
            self.level, self.level_since = opening, time
        # Fingers that are told to close and jam have made an attempt all the same.
        change = self._switch(opening, opening if command is None else min(opening, command), time, gripper)
        rested = time - self.level_since >= max(gripper.persistence, _ROUNDING * 2) - _ROUNDING
        if rested and self.closed and opening <= gripper.open_above:
            self.rest = self.level_since, time
            self.holding |= opening > 2 * gripper.empty_below
        return change

    def _switch(self, opening: float, asked: float, time: float, gripper: Gripper) -> Change | None:
        crossed = asked > gripper.open_above if self.closed else asked < gripper.close_below
        emptied = opening > 2 * gripper.empty_below if self.empty.on else opening <= gripper.empty_below
        dropped = self.empty.flips(emptied, time, gripper.persistence) and self.empty.on and self.holding
        if self.grip.flips(crossed, time, gripper.persistence):
            self.holding = False
            if self.closed:
                self.rest = None
            return "close" if self.closed else "release"
        if dropped:
            self.holding = False
            return "drop"
        return None
