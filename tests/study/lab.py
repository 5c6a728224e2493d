"""Trial functions, environments and policies that the tests' studies name by import path."""

import ctypes
import os
import random
import time
from pathlib import Path

import numpy as np

from groundmem.study import Outcome


def coin(trial):
    """Draws on the global generators, as careless code does."""
    print("noise from a trial")
    with Path("calls.txt").open("a") as calls:
        calls.write(f"{os.getpid()} {trial.arm} {trial.seed}\n")
    while trial.seed == trial.settings.get("gate") and not Path("go").exists():
        Path(f"waiting-{os.getpid()}").touch()
        time.sleep(0.02)
    start, luck = np.random.uniform(-1, 1, 2), random.random()
    return Outcome(luck < trial.settings["rate"], start, {"luck": luck})


def fragile(trial):
    fault = trial.settings.get("fault") if trial.seed == 1 else None
    if fault == "raise":
        raise ZeroDivisionError("the <b>simulator</b> broke")
    if fault == "segfault":
        ctypes.string_at(0)
    if fault == "hang":
        time.sleep(600)
    return None if fault == "nothing" else True


def drive(trial):
    if (trial.seed, trial.arm) == (1, "memory"):
        raise KeyboardInterrupt  # As Ctrl-C does. A background job ignores the real signal.


class Walk:
    """Succeeds for those who step 1 three times. Its start depends on the seed."""

    def __init__(self, scored=True):
        self.scored = scored

    def reset(self, seed):
        self.place = 0
        return {"place": 0}, {"start": [seed]}

    def step(self, action):
        self.place += action[0]
        info = {"success": self.place == 3} if self.scored else {}
        return {"place": self.place}, 0, self.place >= 3, False, info

    def close(self):
        pass


def stride(observation):
    return {"actions": np.array([[1], [1], [9]])}
