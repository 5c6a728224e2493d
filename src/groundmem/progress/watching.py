"""Feeding the object memory, live or from a demonstration."""

from collections.abc import Iterable

from groundmem.frame import Frame
from groundmem.perception.objects.gestures import Fingers
from groundmem.perception.objects.memory import ObjectMemory
from groundmem.progress.gripper_events import GripperMachine
from groundmem.robot import Robot


class Watcher:
    """Reads the gripper for itself, so that the objects are followed while a verdict is pending too.

    `gripper` is the state to go on from, in an episode that was saved.
    """

    def __init__(
        self, robot: Robot, demonstration: Iterable[Frame] = (), gripper: GripperMachine | None = None
    ) -> None:
        self.objects, self._gripper, self._machine = ObjectMemory(robot), robot.gripper, GripperMachine()
        self.objects.watch((frame, self._fingers(frame)) for frame in demonstration)
        self._machine = gripper or GripperMachine()

    def notice(self, frame: Frame, more: bool = False) -> None:
        """Take the next step of the episode. `more` says that another is already at hand."""
        self.objects.notice(frame, self._fingers(frame), more)

    def _fingers(self, frame: Frame) -> Fingers:
        machine = self._machine
        machine.update(frame.opening, frame.time, self._gripper, frame.command)
        if not machine.closed:
            return "moving" if machine.grip.against else "open"
        if machine.empty.on and self._gripper.measured:
            return "shut"
        if machine.width is None or machine.grip.against:
            return "moving"
        return (
            "holding" if machine.width > self._gripper.empty_below or not self._gripper.measured else "moving"
        )
