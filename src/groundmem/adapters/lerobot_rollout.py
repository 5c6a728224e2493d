"""`lerobot-rollout --strategy.type=groundmem` and `groundmem_episodic`: LeRobot's loops, with an `Agent`."""

# mypy: disable-error-code="import-not-found, misc, untyped-decorator"

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, fields, replace
from functools import partial
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from lerobot.rollout import RolloutContext, RolloutStrategyConfig
from lerobot.rollout.configs import BaseStrategyConfig, EpisodicStrategyConfig
from lerobot.rollout.strategies import BaseStrategy, EpisodicStrategy, RolloutStrategy
from lerobot.utils.constants import SUCCESS

from groundmem.adapters.lerobot_engine import SubgoalEngine
from groundmem.agent import Agent
from groundmem.errors import Error
from groundmem.memory.search.wording import OUTCOMES
from groundmem.robot import load_robot
from groundmem.steering import Steering
from groundmem.web.console import Console


@dataclass
class AgentFlags:
    """Each is passed to `Agent` under its name. LeRobot's --help shows the comments."""

    # A store's file or postgresql:// URL.
    memory: str | None = None
    # A log of episodes that succeeded, such as the policy's demonstrations.
    examples: str | None = None
    # "evidence", or a baseline: "attempts" or "proprioception".
    verify: str = "evidence"
    # An OpenAI-compatible server that plans what the grammar refuses.
    planner: str | None = None
    # Judge and record, but change neither prompts nor actions.
    shadow: bool = False


@dataclass
class Flags(AgentFlags):
    """What both strategies take."""

    # A preset's name, such as so101, or a profile's path.
    robot: str = field(kw_only=True)
    # How often to do the task.
    times: int = 1
    # Places that are pointed out, such as "{box: box.png}" or "{box: [0.1, 0.2, 0]}".
    targets: dict[str, Any] = field(default_factory=dict)
    # Draw several chunks, and run the one that experience favours. It needs a memory.
    steer: bool = False
    # Where the operator's console listens. For a tablet, give 0.0.0.0.
    console_host: str = "127.0.0.1"
    # The console's port. 0 takes a free one.
    console_port: int = 0


@RolloutStrategyConfig.register_subclass("groundmem")
@dataclass
class GroundmemConfig(Flags, BaseStrategyConfig):
    """Like `base`. A run, or each /start of an interactive one, is an episode."""

    supports_sim_robot: ClassVar[bool] = False


@RolloutStrategyConfig.register_subclass("groundmem_episodic")
@dataclass
class GroundmemEpisodicConfig(Flags, EpisodicStrategyConfig):
    """Like `episodic`. An episode ends once its plan is done, and is recorded with its outcome."""

    # Seconds for which the arm is held, once the plan is done, before the episode ends.
    linger_s: float = 2.0

    def extra_dataset_features(self) -> dict[str, dict[str, Any]]:
        """LeRobot's own column cannot tell a failure from an unknown outcome."""
        types = {SUCCESS: "bool", "outcome": "string"}
        return {key: {"dtype": dtype, "shape": (1,), "names": None} for key, dtype in types.items()}


class _WithAgent(RolloutStrategy):
    def __init__(self, config: Flags) -> None:
        super().__init__(config)
        self._opened = ExitStack()
        self._is_held: Callable[[], bool] = bool
        self._waits_for_operator: Callable[[], bool] = bool
        """False once the run is being stopped."""

    def setup(self, ctx: RolloutContext) -> None:
        flags = self.config
        options = {option.name: getattr(flags, option.name) for option in fields(AgentFlags)}
        if flags.steer:
            options["steering"] = Steering(
                checkpoint=str(getattr(ctx.runtime.cfg.policy, "pretrained_path", None))
            )
        robot = load_robot(flags.robot, rate=ctx.runtime.cfg.fps)
        agent = self._opened.enter_context(Agent(None, robot, **options))
        console = self._opened.enter_context(Console(agent, flags.console_host, flags.console_port))
        print(f"groundmem's console: {console.url}", flush=True)
        ctx.policy.inference = SubgoalEngine(ctx, agent)
        self._is_held = lambda: agent.paused
        super().setup(ctx)

    def teardown(self, ctx: RolloutContext) -> None:
        self._waits_for_operator = bool
        with self._opened:
            super().teardown(ctx)

    def return_to_initial_position(self, hw: Any, **timing: float) -> bool:
        """LeRobot's own move. An operator's hold stops it, and it begins anew from where the arm is then."""
        arm, stopped = hw.robot_wrapper, False

        def send_action(action: Any) -> None:
            nonlocal stopped
            if stopped := self._is_held():
                raise Error("an operator holds the arm")
            arm.send_action(action)

        guarded = SimpleNamespace(
            send_action=send_action,
            get_observation=arm.get_observation,
            hardware_failure=arm.hardware_failure,
        )
        while not super().return_to_initial_position(replace(hw, robot_wrapper=guarded), **timing):
            while self._is_held() and self._waits_for_operator():
                time.sleep(0.05)
            if self._is_held() or not stopped:
                return False
        return True


class Groundmem(_WithAgent, BaseStrategy):
    """LeRobot finds a strategy by its config's name."""

    def run(self, ctx: RolloutContext) -> None:
        """One episode."""
        super().run(ctx)
        self.hold_control_state(ctx.hardware)
        ctx.policy.inference.end()


class GroundmemEpisodic(_WithAgent, EpisodicStrategy):
    """LeRobot finds a strategy by its config's name."""

    def _policy_loop(self, ctx: RolloutContext, events: dict[str, bool], dataset: Any, **rest: Any) -> None:
        agent, held = ctx.policy.inference.agent, 0
        self._waits_for_operator = lambda: (
            not (events["stop_recording"] or ctx.runtime.shutdown_event.is_set())
        )

        def add_frame(frame: dict[str, Any]) -> None:
            nonlocal held
            dataset.add_frame({**frame, SUCCESS: np.array([False]), "outcome": OUTCOMES[None]})
            held = held + 1 if agent.done and agent.holding else 0
            if agent.finished or held > self.config.linger_s * agent.robot.rate:
                events["exit_early"] = True

        recorder = SimpleNamespace(add_frame=add_frame)
        loop = partial(super()._policy_loop, ctx=ctx, events=events, dataset=recorder, **rest)
        loop()
        while agent.paused and self._waits_for_operator():  # LeRobot would next hand the arm to its leader.
            loop(control_time_s=0.1)
        events["exit_early"] = False  # Left set by the last frame, it would skip the time to reset the scene.
        self.hold_control_state(ctx.hardware)
        ctx.policy.inference.end(events["rerecord_episode"] or events["stop_recording"])
        _write_outcome(ctx)

    def _reset_loop(self, ctx: RolloutContext, **rest: Any) -> None:
        super()._reset_loop(ctx=ctx, **rest)
        _write_outcome(ctx)  # An operator may have labelled the episode meanwhile. It is saved next.


def _write_outcome(ctx: RolloutContext) -> None:
    if ctx.data.dataset.has_pending_frames():
        rows, success = ctx.data.dataset.writer.episode_buffer, ctx.policy.inference.agent.success
        rows[SUCCESS][-1], rows["outcome"] = np.array([success is True]), [OUTCOMES[success]] * rows["size"]
