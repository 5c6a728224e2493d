"""An SO-101 with one cube to pick up. It writes what it is sent to sent.jsonl."""

import json
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from lerobot.robots import Robot, RobotConfig

JOINTS = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
KEYS = [f"{joint}.pos" for joint in JOINTS]
OPEN, CUBE = 35.0, 10.0


@RobotConfig.register_subclass("mock_arm")
@dataclass
class MockArmConfig(RobotConfig):
    holds: bool = True
    patience: int = 120
    # On its way home the arm waits until this file exists.
    homing_gate: str = "."


class MockArm(Robot):
    config_class, name = MockArmConfig, "mock_arm"
    is_connected = is_calibrated = True
    action_features = dict.fromkeys(KEYS, float)
    observation_features = action_features | {"front": (48, 64, 3)}

    def __init__(self, config):
        super().__init__(config)
        self.supports_position_hold, self.patience = config.holds, config.patience
        self.gate = Path(config.homing_gate)
        self.pose, self.cube, self.last, self.repeats = [0.0] * 5 + [OPEN], "on the table", None, 0

    def get_observation(self):
        return dict(zip(KEYS, self.pose, strict=True)) | {"front": np.full((48, 64, 3), 128, np.uint8)}

    def send_action(self, action):
        sent = [action[key] for key in KEYS]
        with Path("sent.jsonl").open("a") as log:
            print(json.dumps(sent), file=log)
        if sent[4] % 1 and not self.gate.exists():  # The stand-in gives this joint only whole numbers.
            print("On the way home", flush=True)
            while not self.gate.exists():
                time.sleep(0.01)
        if self.cube == "on the table" and sent[5] < CUBE:
            self.cube = "in the hand"
        elif self.cube == "in the hand" and sent[5] > CUBE:
            self.cube = "in the box"
        self.pose = [*sent[:5], max(sent[5], CUBE) if self.cube == "in the hand" else sent[5]]
        self.last, self.repeats = sent, self.repeats + 1 if sent == self.last else 0
        if self.repeats == self.patience:  # The operator sees that it has stopped for good.
            signal.raise_signal(signal.SIGINT)
        return action

    def connect(self, calibrate=True): ...
    def calibrate(self): ...
    def configure(self): ...
    def disconnect(self): ...
