"""What every connection of a proxy is set up with."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal

import numpy as np

from groundmem.agent import Agent
from groundmem.errors import Error
from groundmem.frame import Frame, Picture
from groundmem.models.remote import describe
from groundmem.plans.plan import repeated
from groundmem.progress import Plan, Progress, Subgoal
from groundmem.progress.preflight import blind_spots
from groundmem.robot import Robot
from groundmem.robot.target import TargetLike


@dataclass(frozen=True)
class Settings:
    upstream: str
    """The policy server's address."""
    robot: Robot
    instruction: str | Plan | None = None
    """Followed in place of the one that the client sends."""
    targets: Mapping[str, TargetLike] = field(default_factory=dict)
    times: int = 1
    shadow: bool = False
    agent: Mapping[str, Any] = field(default_factory=dict)
    """Further keywords for each episode's `Agent`."""
    protocol: Literal["auto", "openpi", "vla-eval"] = "auto"
    deadline: float | None = None
    """Seconds from a request's arrival, after which the client gets the hold action."""
    pause: float = 1.0
    """Seconds of silence, beyond the client's habit, after which the start pose begins an episode."""
    reconnect: float = 5.0
    """Seconds for which an upstream that is down is tried again."""
    upstream_api_key: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        describe(self.upstream)
        repeated([], self.times)
        if self.deadline is not None and not 0 < self.deadline < inf:
            raise Error(f"The deadline is a number of seconds above 0, not {self.deadline}.")
        if not (self.pause >= 0 and self.reconnect >= 0):
            raise Error("pause and reconnect are numbers of seconds from 0 up.")
        if self.deadline is not None and self.shadow:
            raise Error("A shadow run changes no reply, so it cannot keep a deadline. Drop one of the two.")

    def make_agent(self, policy: Callable[[Any], Any], robot: Robot, memory: Any = None) -> Agent:
        return Agent(policy, robot, memory, shadow=self.shadow, strict=True, **self.agent)

    def rehearse(self) -> Iterator[str]:
        """What cannot be verified even if every signal of the profile comes. A wrong setting raises."""
        robot = self.robot
        judging = {name: self.agent[name] for name in ("verify", "planner") if name in self.agent}
        agent = Agent(dict, robot, shadow=self.shadow, strict=True, **judging)
        if self.instruction is not None:
            agent.reset(self.instruction, self.targets, times=self.times)
            agent.wait()
        elif not self.targets and not robot.targets:
            yield "No placement or press can be verified, since no target is given. Add --target."
        has_hand = bool(robot.signals.position or (robot.kinematics and robot.signals.joints))
        if not has_hand:
            yield f"The {robot.name} profile has no hand position, so no lift or press can be verified."
        pictures = dict.fromkeys(robot.cameras, Picture(np.zeros((1, 1, 3))))
        frame = Frame(0.0, 1.0, position=np.zeros(3) if has_hand else None, pictures=pictures)
        plan = agent.plan or Plan("any task", (Subgoal("grasp", "pick it up"),))
        yield from blind_spots(Progress(plan, robot, self.targets), frame)
        if (gap := robot.stride / robot.rate) > robot.gripper.persistence and not robot.signals.batch_suffix:
            yield (
                f"An openpi client sends a frame every {gap:.2f} s, so a quicker slip or regrasp is missed. "
                "groundmem.adapters.ProxyClient sends those in between."
            )
