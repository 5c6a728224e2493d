"""Robot profiles: the only code that knows observation keys, units, rates and thresholds."""

from groundmem.robot.loading import load_robot, presets
from groundmem.robot.profile import Robot
from groundmem.robot.settings import Action, Camera, Gripper, Mount, OtherHand, Prompt, Rules, Signals
from groundmem.robot.target import Target

__all__ = [
    "Action",
    "Camera",
    "Gripper",
    "Mount",
    "OtherHand",
    "Prompt",
    "Robot",
    "Rules",
    "Signals",
    "Target",
    "load_robot",
    "presets",
]
