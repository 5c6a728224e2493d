"""The agents that a proxy's settings describe, and what they will not be able to verify."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from groundmem.agent import Agent
from groundmem.frame import Frame, Picture
from groundmem.plans import Plan, Subgoal
from groundmem.progress import Progress
from groundmem.robot import Robot
from groundmem.serve.settings import Settings


def make_agent(settings: Settings, robot: Robot, memory: Any = None) -> Agent:
    """The agent for one episode. Its policy is a placeholder, since each call brings its own."""
    options = {"objects": False, **settings.agent}  # No one can ask `where` through a proxy.
    return Agent(dict, robot, memory, shadow=settings.shadow, **options)


def rehearse(settings: Settings) -> Iterator[str]:
    """What cannot be verified even if every signal of the profile comes. A wrong setting raises."""
    robot = settings.robot
    judging = {
        name: settings.agent[name] for name in ("verify", "planner", "detector") if name in settings.agent
    }
    agent = Agent(dict, robot, shadow=settings.shadow, **judging)
    if settings.instruction is not None:
        agent.reset(settings.instruction, settings.targets, times=settings.times)
        agent.wait()
    elif not (settings.targets or robot.targets or agent.detector):
        yield "No placement or press can be verified, since no target is given. Add --target."
    if settings.agent.get("examples") and not agent.detector:
        yield "The examples are not used, since they teach the detector's verifiers and there is none."
    has_hand = bool(robot.signals.position or (robot.kinematics and robot.signals.joints))
    if not has_hand:
        yield f"The {robot.name} profile has no hand position, so no lift or press can be verified."
    pictures = dict.fromkeys(robot.cameras, Picture(np.zeros((1, 1, 3))))
    frame = Frame(0.0, 1.0, position=np.zeros(3) if has_hand else None, pictures=pictures)
    frame = replace(frame, orientation=np.zeros(3))
    plan = agent.plan or Plan("any task", (Subgoal("grasp", "pick it up", object="thing"),))
    verify = judging.get("verify", "evidence")
    yield from Progress(plan, robot, settings.targets, verify, detector=agent.detector).blind_spots(frame)
    if (gap := robot.stride / robot.rate) > robot.gripper.persistence and not robot.signals.batch_suffix:
        yield (
            f"The client sends a frame every {gap:.2f} s, so a quicker slip or regrasp is missed. "
            "For openpi, groundmem.adapters.ProxyClient sends those in between."
        )
