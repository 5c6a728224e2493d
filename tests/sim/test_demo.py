import json
import re
from pathlib import Path

import av
import numpy as np
import pytest

import groundmem as gm
from groundmem.sim import TASKS, experiment
from groundmem.sim.experiment import tally
from groundmem.study import Result, Trial


def test_the_demo_reports_every_arm_and_writes_a_video(cli, tmp_path):
    out = tmp_path / "new folder" / "arms.mp4"
    done = cli("demo", "--episodes", 1, "--seed", 1004, "--faults", 0, "--workers", 1, "--out", out, "--json")
    assert (done.returncode, re.sub(r"\d+ of \d+ \w+\n", "", done.stderr)) == (0, "")
    rows = {(row["task"], row["arm"]): row for row in json.loads(done.stdout)["results"]}
    assert list(rows) == [(task, arm) for task in TASKS for arm in experiment.ARMS]
    for task in TASKS:  # With no faults, any pointer keeps count.
        assert [rows[task, arm]["successes"] for arm in ("attempts", "verified", "oracle")] == [1, 1, 1]
    *_, last = json.loads(done.stdout)["first_tries"]
    assert last["episodes"] == [21, 40] and last["recalled"] > last["none"] + 0.3
    with av.open(str(out)) as video:
        first, *_, last = (frame.to_ndarray(format="gray") for frame in video.decode())
    assert first.shape == (728, 984) and np.mean(np.abs(first.astype(int) - last) > 30) > 0.02


def test_a_video_that_cannot_be_written_is_refused_before_any_episode(cli, tmp_path):
    (tmp_path / "file").touch()
    done = cli("demo", "--episodes", 10_000, "--out", tmp_path / "file" / "demo.mp4")
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize("task", TASKS)
def test_evidence_keeps_the_count_that_attempts_lose(task):
    settings = {"count": 4, "faults": {"miss": 0.3, "misplace": 0.3, "noise": 1}}
    attempts, verified = (
        experiment.score(Trial(task, arm, 5001, settings)) for arm in ("attempts", "verified")
    )
    assert (attempts.success, verified.success) == (0, 1)
    assert attempts.start == verified.start


def test_the_filmed_seed_is_chosen_without_regard_to_the_verified_arm():
    study = experiment.design([1, 2, 3])
    wins = {(1, "none"), (3, "verified")}
    results = [Result((t.seed, t.arm) in wins, task=t.task, arm=t.arm, seed=t.seed) for t in study.trials()]
    assert [(t.seed, t.arm) for t in experiment.showcase(study, results)] == [(2, a) for a in experiment.ARMS]


def test_intervals_are_wilsons():
    (row,) = tally(Result(seed < 81, arm="none", seed=seed) for seed in range(263))
    assert row.interval == pytest.approx((0.2553, 0.3662), abs=1e-4)


def test_a_crash_is_not_counted_as_a_failure():
    with pytest.raises(gm.Error, match="seed 7 crashed: out of memory"):
        tally([Result(False, flag="crashed", note="out of memory", arm="none", seed=7)])


def test_the_manuals_example_succeeds(capsys):
    page = Path(__file__).parents[2] / "docs" / "simulator.md"
    (example,) = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    exec(example, {})
    assert capsys.readouterr().out == "True\n"
