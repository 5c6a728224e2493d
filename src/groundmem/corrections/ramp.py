"""Laying a correction over a policy's actions: gradually, within bounds, and on the declared axes alone."""

from dataclasses import dataclass, field

import numpy as np

from groundmem.errors import ObservationError
from groundmem.frame import Frame, Observation, Vector
from groundmem.robot import Action, Robot
from groundmem.robot.selector import describe_keys
from groundmem.robot.settings import Correctable


def declared(robot: Robot) -> tuple[Action, Correctable]:
    """The profile's action, and the part of it that may be corrected."""
    assert robot.action is not None and robot.action.correction is not None
    return robot.action, robot.action.correction


def pose(frame: Frame, robot: Robot) -> Vector | None:
    """Where the arm was measured to be, on the axes that may be corrected."""
    action, space = declared(robot)
    whole = frame.position if action.space.startswith("hand") else frame.joints
    return None if whole is None or len(whole) <= max(space.axes) else whole[list(space.axes)]


@dataclass
class Ramp:
    """How far the arm is from where the policy alone would have put it, step by step."""

    offsets: list[list[float]] = field(default_factory=list)
    """In force at step `since`, and then after each action of the last chunk."""
    since: int = 0
    unrun: list[float] | float = 0.0
    """The changes to relative actions that were sent, but by the clock not run. The clock may be wrong."""

    def offset(self, index: int, robot: Robot) -> Vector:
        """The correction to add at this step, a value for each axis."""
        if not self.offsets:
            return np.zeros(len(declared(robot)[1].axes))
        return np.array(self.offsets[min(max(index - self.since, 0), len(self.offsets) - 1)])

    def aim(self, chunk: Vector, frame: Frame, robot: Robot) -> Vector | None:
        """The pose at which an uncorrected chunk would end."""
        action, space = declared(robot)
        moves: Vector = chunk[:, space.axes] * space.unit
        if action.absolute:
            return moves[-1]  # type: ignore[no-any-return]
        here = pose(frame, robot)
        return None if here is None else here - self.offset(frame.index, robot) + moves.sum(axis=0)

    def shift(self, chunk: Vector, goal: Vector, index: int, robot: Robot) -> Vector:
        """A chunk of (steps, size) with the offset moving toward `goal`. No action is pushed past a limit.

        It moves only during the steps that the client is declared to run, so a client that runs more of a
        chunk of relative actions cannot add up more than the bound.
        """
        action, space = declared(robot)
        goal = _at_most(goal, space.limit)
        offsets, shifted = [self.offset(index, robot)], chunk.copy()
        if self.offsets and not action.absolute:
            self.unrun = (self.offsets[-1] - offsets[0] + self.unrun).tolist()
        for step, row in enumerate(shifted):
            last, asked = offsets[-1], row[list(space.axes)]
            offset = last + _at_most(goal - last, space.speed / robot.rate if step < robot.stride else 0)
            change = (offset if action.absolute else offset - last) / space.unit
            sent = np.clip(asked + change, np.minimum(space.low, asked), np.maximum(space.high, asked))
            if not action.absolute:  # What a limit cut off has not been moved, and may not break the bound.
                offset = last + (sent - asked) * space.unit
                if np.linalg.norm([offset, offset + self.unrun], axis=1).max() > space.limit * (1 + 1e-9):
                    offset, sent = last, asked
            row[list(space.axes)] = sent
            offsets.append(offset)
        self.offsets, self.since = np.array(offsets).tolist(), index
        return shifted

    def hide(self, observation: Observation, index: int, robot: Robot) -> Observation:
        """The observation with the offset taken out of its poses, or the policy would steer against it."""
        space, offset, hidden = declared(robot)[1], self.offset(index, robot), dict(observation)
        for key in space.readings:
            reading = np.array(observation.get(key))
            if reading.dtype.kind not in "fiu" or not reading.ndim or reading.shape[-1] <= max(space.axes):
                raise ObservationError(
                    f"action.correction reads a pose from {key!r}, which must hold over {max(space.axes)} "
                    f"numbers. These keys came: {describe_keys(observation)}."
                )
            if offset.any():
                hidden[key] = reading = reading.astype(np.result_type(reading.dtype, np.float32))
                reading[..., space.axes] -= offset
        return hidden


def _at_most(vector: Vector, length: float) -> Vector:
    norm = float(np.linalg.norm(vector))
    return vector * (length / norm) if norm > length else vector
