"""Reaching for a ball, in rounds, with one arm or two, and a stand-in policy that cannot read."""

import zlib
from collections.abc import Mapping
from functools import partial
from math import dist, inf, tau
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from groundmem.frame import Observation, Vector
from groundmem.sim.base import RATE, Step, World, checked, known_task, load_model, observation_space
from groundmem.sim.counting import COLOURS
from groundmem.sim.faults import Miscalibration, SimulatorError

TASKS = {"OneArmReach": {"only": 0.0}, "TwoArmReach": {"left": 0.2, "right": -0.2}}
"""Each task's arms, and the y at which each stands."""
TOLERANCE = 0.05
ROUNDS = 4
CAMERA = Miscalibration(size=0.11, scatter=0.01)

_LOW, _HIGH = np.array([-0.34, -0.55, 0.03, 0]), np.array([0.3, 0.55, 0.35, 1])
_NEAREST, _FARTHEST = (-0.17, -0.17, 0.08), (0.13, 0.17, 0.2)
_RANGE_NOISE = 0.002  # Metres.
_SIZE = 256
_DOUBT = 0.08
"""Metres along each axis by which it expects its camera to be wrong, which is about right."""
_HEADINGS = np.linspace(0, tau, 72, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_HEADINGS), np.sin(_HEADINGS), np.zeros_like(_HEADINGS)])
_ARM = """<frame pos="-0.5 {y} 0"><attach model="arm" body="base" prefix="{name}/"/></frame>
<body gravcomp="1">
  <freejoint name="{name}"/><geom class="look" size="0.025" mass="1" rgba="{rgb} 1"/>
</body>"""


class ReachWorld(World):
    """The arms of a task and a ball for each, of which one arm has its turn."""

    def __init__(self, model: mujoco.MjModel, task: str, balls: Mapping[str, Vector], turn: str) -> None:
        self.homes = {name: (-0.28, y, 0.28, 0.0, 1.0) for name, y in TASKS[task].items()}
        colour = list(COLOURS)[list(balls).index(turn)]
        super().__init__(model, f"reach the {colour} ball" + f" with the {turn} arm" * (len(balls) > 1))
        for name, ball in balls.items():
            self._data.joint(name).qpos[:3] = ball
        self.hand, self.ball, self._turn = self.arms[turn], balls[turn], turn
        self._update()

    @property
    def success(self) -> bool:
        """Whether the hand is at its ball."""
        return self.distance <= TOLERANCE

    def go(self, command: Vector) -> None:
        """Give the arm a second to follow a command, while any other stays at home."""
        commands = np.ravel(list({**self.homes, self._turn: command}.values()))
        self.step(commands, steps=RATE)

    def _update(self) -> None:
        self.distance = dist(self.hand.position, self.ball)


class Reach(gymnasium.Env[dict[str, Any], Vector]):
    """A step is a round: the hand goes to an x, y, z (with a grip), and learns how far off it still is.

    An episode is one arm's turn, chosen by `options={"arm": "left"}`, while any other arm stands still.
    A seed lays out the same scene for both. `sighting` is where the camera puts the ball, and `distance`
    is infinite until the first round is over. Assign to `camera` to knock it in the middle of a run.
    """

    tasks = TASKS

    def __init__(
        self,
        task: str = "OneArmReach",
        *,
        rounds: int = ROUNDS,
        camera: Miscalibration | Mapping[str, float] = CAMERA,
        lazy_images: bool = False,
    ) -> None:
        if not isinstance(rounds, int) or rounds < 1:
            raise SimulatorError(f"rounds is a whole number from 1, not {rounds!r}.")
        self.task, self.rounds, self._lazy = known_task(task, TASKS), rounds, lazy_images
        self.arms = tuple(TASKS[task])
        self.camera = Miscalibration.of(camera)
        self._model = _build(TASKS[task])
        self.action_space = self._actions = spaces.Box(_LOW, _HIGH, dtype=np.float64)
        shapes = {"hand": (3,), "gripper_width": (1,), "sighting": (3,), "distance": (1,)}
        self.observation_space = observation_space({"front": _SIZE}, shapes, inf)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Lay out a new episode. `options={"arm": name}` chooses whose turn it is."""
        super().reset(seed=seed)
        turn = (options or {}).get("arm", self.arms[0])
        if turn not in self.arms:
            raise SimulatorError(f"{self.task} has no arm {turn!r}. Choose {' or '.join(self.arms)}.")
        balls, sightings = {}, {}
        for name, y in TASKS[self.task].items():
            balls[name] = ball = self.np_random.uniform(_NEAREST, _FARTHEST) + np.array([0, y, 0])
            sightings[name] = ball + self.camera.bias(ball) + self.camera.jitter(self.np_random)
        self._world = world = ReachWorld(self._model, self.task, balls, turn)
        self._sighting, self._round = sightings[turn], 0
        return self._observe(inf), {"success": False, "start": world.ball.copy(), "distance": world.distance}

    def step(self, action: ArrayLike) -> Step:
        """Play one round. The episode ends at success, or is truncated when the rounds run out."""
        self._world.go(np.insert(checked(action, self._actions, "x, y, z and grip"), 3, 0.0))
        self._round += 1
        away, success = self._world.distance, self._world.success
        observation = self._observe(abs(away + self.np_random.normal(0, _RANGE_NOISE)))
        out_of_rounds = self._round >= self.rounds and not success
        return observation, float(success), success, out_of_rounds, {"success": success, "distance": away}

    def _observe(self, distance: float) -> dict[str, Any]:
        image = partial(self._world.snapshot().render, "front", _SIZE, _SIZE)
        return {
            "front": image if self._lazy else image(),
            "hand": self._world.hand.position,
            "gripper_width": np.array([self._world.hand.width]),
            "sighting": self._sighting.copy(),
            "distance": np.array([distance]),
            "prompt": self._world.instruction,
        }


class ReachStandIn:
    """Goes to where the camera puts the ball.

    After a miss, the ball lies on a circle around the hand, of the reported radius. It draws a point of that
    circle, favouring those near the camera's position.
    """

    def infer(self, observation: Observation) -> dict[str, Any]:
        """One action, under `actions`."""
        goal, (distance,) = np.asarray(observation["sighting"]), observation["distance"]
        if np.isfinite(distance):
            spots = np.append(observation["hand"][:2], goal[2]) + distance * _CIRCLE
            surprise = np.square(spots - goal).sum(axis=1) / (2 * _DOUBT**2)
            # The reading's noise seeds the draw, so that the reply depends on the observation alone.
            random = np.random.default_rng(zlib.crc32(np.float32(distance).tobytes()))
            goal = spots[np.argmax(random.gumbel(size=len(spots)) - surprise)]
        return {"actions": np.append(goal, 1.0)[None]}


def _build(arms: Mapping[str, float]) -> mujoco.MjModel:
    placed = zip(arms.items(), COLOURS.values(), strict=False)
    bodies = "".join(_ARM.format(name=name, y=y, rgb=rgb) for (name, y), rgb in placed)
    return load_model("reach", arms=bodies)
