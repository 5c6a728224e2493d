"""Does a verified pointer match true subgoals at a drawer, a stove and a handover? With a stand-in policy.

    python -m benchmarks.sim.cabinet

100 paired seeds a task, and 25% of attempts faulty. Writes results/cabinet.csv, and exits with 1 unless true
subgoals pass 80% and the verified pointer reaches 95% of them on each task.
"""

import csv
import sys
from collections import Counter
from itertools import count, product
from pathlib import Path
from typing import Any

import groundmem as gm
from groundmem.sim import Cabinet, CabinetStandIn, Handover, HandoverStandIn
from groundmem.verifiers.baselines import AnyClosing, AnyOpening

SEEDS = range(1000, 1100)
TASKS = ("Drawer", "Stove", "Handover")
ARMS = ("attempts", "verified", "oracle")


class AnyLettingGo:
    """The baseline for a pull or a turn: done once the fingers have closed and opened again."""

    def judge(self, attempt: gm.Attempt) -> gm.Verdict:
        closed = [frame.opening < attempt.robot.gripper.close_below for frame in attempt.after]
        return gm.Verdict("achieved" if any(closed[1:]) and not closed[-1] else "unknown", "the gripper")


BY_ATTEMPTS = {
    "grasp": AnyClosing(),
    "place": AnyOpening(),
    "handover": AnyOpening(),
    **dict.fromkeys(("open", "close", "turn_on", "turn_off"), AnyLettingGo()),
}


def play(task: str, arm: str, seed: int, faults: Any = 0.25, robot: Any = None) -> tuple[bool, gm.Agent]:
    """Whether an episode truly succeeded, and its agent. That of the `oracle` arm sees nothing."""
    if task == "Handover":
        env, policy, preset = Handover(faults=faults, lazy_images=True), HandoverStandIn(), "handover"
    else:
        env, policy, preset = Cabinet(task, faults=faults, lazy_images=True), CabinetStandIn(), "cabinet"
    agent = gm.Agent(policy, robot or preset, verify=BY_ATTEMPTS if arm == "attempts" else "evidence")
    observation, truth = env.reset(seed=seed)
    rate, stride = agent.robot.rate, agent.robot.stride
    for step in count():
        if arm != "oracle":
            agent.observe(observation, time=step / rate)
        if step % stride == 0 and arm == "oracle":
            actions = policy.infer({**observation, "subgoal": truth["subgoal"]})["actions"]
        elif step % stride == 0:
            actions = agent.infer(observation, time=step / rate)["actions"]
        observation, _, terminated, truncated, truth = env.step(actions[step % stride])
        if terminated or truncated:
            break
    agent.finish()
    return truth["success"], agent


def main() -> bool:
    wins, done = Counter[tuple[str, str]](), Counter[tuple[str, str, bool]]()
    with (Path(__file__).parents[1] / "results" / "cabinet.csv").open("w", newline="") as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(["task", "arm", "seed", "success", "said_done"])
        for task, arm, seed in product(TASKS, ARMS, SEEDS):
            success, agent = play(task, arm, seed)
            rows.writerow([task, arm, seed, int(success), int(agent.done)])
            wins[task, arm] += success
            done[task, arm, success] += agent.done
    for task, arm in product(TASKS, ARMS):
        said = f"said done {done[task, arm, True]} times rightly and {done[task, arm, False]} wrongly"
        print(
            f"{task}, stand-in policy, {arm:8} {wins[task, arm]:3} of {len(SEEDS)}", said * (arm != "oracle")
        )
    return all(
        wins[task, "oracle"] > 0.8 * len(SEEDS) and wins[task, "verified"] >= 0.95 * wins[task, "oracle"]
        for task in TASKS
    )


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
