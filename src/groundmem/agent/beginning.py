"""From an instruction to a running episode."""

from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial

from groundmem.agent.demonstrations import pictures_in
from groundmem.agent.episode import Hook, LiveEpisode
from groundmem.agent.hold import Hold
from groundmem.agent.status import AgentStatus
from groundmem.errors import PlanError
from groundmem.frame import Observation
from groundmem.memory import Memory
from groundmem.models.detector import Detector
from groundmem.plans.planner import Planner
from groundmem.plans.planning import Planning, first_image
from groundmem.plans.prompts import Conditioning
from groundmem.progress import Plan, Progress
from groundmem.progress.attempts import State
from groundmem.progress.watching import Watcher
from groundmem.robot import Robot
from groundmem.robot.selector import describe_keys
from groundmem.robot.target import TargetLike
from groundmem.verifiers.registry import Verify


class Beginning(AgentStatus):
    """The part of `Agent` that begins an episode once it has a plan, which a planner may give late."""

    robot: Robot
    memory: Memory | None
    detector: Detector | None
    _verify: Verify
    _planner: Planner | None
    _strict: bool
    _conditioning: Conditioning
    _hooks: list[Hook]
    _follows_objects: bool
    _prompts: tuple[Plan | None, list[str]]
    _next: tuple[Mapping[str, TargetLike] | None, int] = None, 1
    """The targets and repetitions that `reset` was last given."""
    _watched: Watcher | None = None
    """A demonstration, until the episode that it is for takes a step."""

    def _begin_at(self, observation: Observation) -> None:
        """Take the instruction from an observation if there is none yet, and the plan if it has come."""
        if self._episode is None and self._planning is None:
            instruction = self.robot.instruction(observation)
            if not instruction:
                keys = describe_keys(observation)
                raise PlanError(f"Call reset(instruction) first: there is none among these keys: {keys}.")
            planning = self._plan(instruction, self._next[1])
            self._begin(self._planned(planning, self._next[0]), planning)
        if self._planning is not None:
            if self._planning.wants_image:
                self._planning.show(first_image(self.robot.frame(self.robot.steps(observation)[0])))
            self._take_in_plan(self._planning)

    def _plan(self, instruction: str | Plan, times: int) -> Planning:
        return Planning(instruction, times, self._conditioning, self._planner)

    def _planned(self, planning: Planning, targets: Mapping[str, TargetLike] | None) -> LiveEpisode | None:
        """The episode, once there is a plan. A refusal raises, unless the policy can run on without one."""
        lenient = (self._shadow or self.robot.prompt.mode == "repeat") and not self._strict
        if (plan := planning.poll(lenient)) is None:
            return None
        return LiveEpisode(self._progress(plan, targets), hooks=self._hooks, shadow=self._shadow)

    def _progress(
        self, plan: Plan, targets: Mapping[str, TargetLike] | None, state: State | None = None
    ) -> Progress:
        examples = None if self.memory is None else partial(pictures_in, self.memory, self.robot)
        progress = Progress(
            plan, self.robot, targets, self._verify, detector=self.detector, examples=examples, state=state
        )
        if self._watched or (self._follows_objects and self.robot.scene_camera):
            progress.follow(self._watched or Watcher(self.robot))
        return progress

    def _take_in_plan(self, planning: Planning) -> None:
        if episode := self._planned(planning, self._next[0]):
            self._begin(episode)

    def _begin(self, episode: LiveEpisode | None, planning: Planning | None = None) -> None:
        plan = episode.progress.plan if episode else None
        self._prompts = plan, self._conditioning.prompts(plan) if plan else []
        self._planning = None if episode else planning
        self._episode, self._hold = episode, Hold(self.robot)
        self._ended = Future[None]()
        self._ended.set_result(None)
