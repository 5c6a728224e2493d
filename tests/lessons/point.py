"""A point of a robot in any action space, whose policy believes the goal to be `ERROR` from where it is."""

import numpy as np

import groundmem as gm
from groundmem.robot import Action, Gripper, Signals
from groundmem.robot.settings import Correctable

GOAL, ERROR = np.array([0.3, 0.1]), np.array([0.04, -0.03])
PLAN = gm.Plan("touch it", (gm.Subgoal("touch", "touch it"),))
GATES = gm.Corrections("weights-1", "monday")
SPACES = {"hand_pose": 0.001, "joint_position": 1.0, "hand_delta": 0.05, "joint_velocity": 0.1}
"""With the unit of each."""
STRIDE, TRY = 4, 16


def robot(space="hand_pose", **changes):
    unit = SPACES[space]
    edge = 1 / unit if space.endswith(("pose", "position")) else 1
    bounds = {"limit": 0.08, "speed": 0.1, "tolerance": 0.01, "reach": 0.2, "readings": ("pose",)}
    correction = Correctable((0, 1), unit, (-edge, -edge), (edge, edge), **bounds | changes)
    return gm.Robot(
        name="point",
        rate=10,
        stride=STRIDE,
        signals=Signals(gripper=("width",), position=("pose",), joints=("pose",)),
        gripper=Gripper(open=1, shut=0),
        action=Action(space, size=4, latch=("pose",), correction=correction),
    )


class Touched:
    """Judges once a try has had its time."""

    def judge(self, attempt):
        frame = attempt.after[-1]
        if frame.index % TRY or not frame.index:
            return gm.Verdict("unknown", "on its way")
        return gm.Verdict(
            "achieved" if np.linalg.norm(frame.position[:2] - GOAL) < 0.01 else "failed", "felt"
        )


class Point:
    def __init__(self, memory, space="hand_pose", corrections=GATES, **options):
        self.profile, self.belief = robot(space), GOAL + ERROR
        verify = {"touch": Touched()}
        self.agent = gm.Agent(
            self.policy, self.profile, memory, verify=verify, corrections=corrections, **options
        )
        self.start()

    def start(self):
        self.pose, self.step = np.array([0.2, 0.0, 0.5]), 0
        self.agent.reset(PLAN)
        return self

    @property
    def observation(self):
        return {"pose": self.pose.copy(), "width": 1.0}

    def policy(self, observation):
        """It steers by its own pose, so it would undo a correction that it could see."""
        action, goal = self.profile.action, np.append(self.belief, 0.5)
        move = goal if action.absolute else (goal - observation["pose"]) / STRIDE
        chunk = np.tile(np.append(move / action.correction.unit, 0.75), (2 * STRIDE, 1))
        if not action.absolute:
            chunk[STRIDE:, :3] = 0
        return {"actions": chunk, "note": "kept"}

    def run(self, steps=TRY):
        action = self.profile.action
        for _ in range(steps // STRIDE):
            for row in self.agent.infer(self.observation, self.step / 10)["actions"][:STRIDE]:
                assert row[3] == 0.75
                self.move(row[:3] * action.correction.unit + (0 if action.absolute else self.pose))
        return self

    def move(self, pose):
        self.pose, self.step = np.array(pose), self.step + 1
        self.agent.observe(self.observation, self.step / 10)

    def learn_by_retry(self):
        self.run().belief = GOAL
        self.run().agent.finish()
        self.belief = GOAL + ERROR
        return self.start()

    @property
    def miss(self):
        return self.pose[:2] - GOAL
