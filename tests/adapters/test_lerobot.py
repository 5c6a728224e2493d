import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.full
def test_a_real_policy_replans_at_each_subgoal_and_is_then_held():
    script = [ROOT / ".tools/lerobot/bin/python", Path(__file__).with_name("lerobot_side.py")]
    printed = subprocess.check_output(
        script, env={**os.environ, "PYTHONPATH": str(ROOT / "src")}, timeout=600
    )
    run, task = json.loads(printed), "put the cube in the box"
    pick, put = ([f"{task}. Current subgoal: {text}"] for text in ("pick up the cube", "put it into the box"))
    assert run["planned"] == [pick, put, [task], pick]  # One chunk would have lasted the whole episode.
    *_, held, resumed = np.array(run["actions"])
    assert held == pytest.approx(np.array([[1, 2, 3, 4, 5, 35]]), abs=0.1)
    assert resumed == pytest.approx(np.full((1, 6), 35), abs=0.1)
    assert run["stored"] == [True]
