"""PickXtimes and BinFill as Gymnasium environments, and their scripted stand-in for a frozen policy.

The stand-in has no perception. It reads a `TableState`, which travels in the observation under `scene`.
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import dist
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from groundmem.frame import Observation, Vector
from groundmem.records import convert
from groundmem.sim.base import RATE, ArmEnv, Randoms
from groundmem.sim.counting import COLOURS, MOST_CUBES, NUMBERS, TOLERANCE, TableWorld, bin_fill, pick_x_times
from groundmem.sim.faults import Faults, Miscalibration, SimulatorError
from groundmem.sim.motion import Hand, Route, ScriptedPolicy

_SCENE_SHAPE = (2 + MOST_CUBES, 6)
_KINDS = ("", "target", "bin", "button", *COLOURS)

TASKS = {"PickXtimes": pick_x_times, "BinFill": bin_fill}

_STEPS_A_SUBGOAL = 10 * RATE
_LINGER = RATE // 2  # Steps from the deciding moment to the end, so that an observer sees it happen.
_Degrees = Annotated[float, Meta(ge=-45, le=45)]
_Knocks = dict[Literal["front", "wrist"], tuple[_Degrees, _Degrees]]

_RELEASE_HEIGHTS = {"target": 0.026, "bin": 0.075}
_PRESS_HEIGHT = 0.031
_HALF_WIDTHS = {"target": -np.inf, "bin": 0.062, "button": 0.032} | dict.fromkeys(COLOURS, 0.025)
_FINGER_REACH, _ROOM_ENOUGH = 0.045, 0.014


class TableObject(NamedTuple):
    """One object, with its position in metres and its heading in radians."""

    kind: str
    """`target`, `bin`, `button`, or a cube's colour."""
    position: Vector
    yaw: float = 0.0
    held: bool = False


@dataclass(frozen=True)
class TableState:
    """Only what a picture of this instant could show: nothing of the past, and no cube inside the bin."""

    goal: TableObject
    button: TableObject
    cubes: tuple[TableObject, ...]

    @classmethod
    def unpack(cls, rows: Vector) -> "TableState":
        """From the `scene` of an observation."""
        goal, button, *cubes = (
            TableObject(_KINDS[int(row[0])], row[1:4], row[4], bool(row[5]))
            for row in np.asarray(rows)
            if row[0]
        )
        return cls(goal, button, tuple(cubes))


class Tabletop(ArmEnv[TableWorld]):
    """An arm, some cubes, a goal and a button. An action is the hand's x, y, z, yaw and grip (1 is open).

    `count` is how many placements are asked for, or the least and most that a seed may choose. With
    `lazy_images`, each image is a function that renders that step when it is called. `camera` makes the
    stand-in misjudge where the cubes are. `knock` really turns a camera, by degrees to the left and upward:
    `{"wrist": (5, 0)}`.
    """

    tasks = TASKS
    _scene_shape = _SCENE_SHAPE

    def __init__(
        self,
        task: str = "PickXtimes",
        *,
        count: int | Sequence[int] = (1, 5),
        faults: Faults | Mapping[str, float] | float = 0.0,
        camera: Miscalibration | Mapping[str, float] | None = None,
        lazy_images: bool = False,
        render_mode: str | None = None,
        knock: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        super().__init__(task, faults=faults, lazy_images=lazy_images, render_mode=render_mode)
        self._make_task, self._counts = TASKS[task], _counts(count)
        self._knocks = convert(knock or {}, _Knocks, "knock", SimulatorError)
        self.camera = Miscalibration.of(camera or {})

    def _lay_out(self, randoms: Randoms) -> TableWorld:
        random = randoms["layout"]
        task = self._make_task(int(random.choice(self._counts)), random)
        world = TableWorld(task, random)
        for name, angles in self._knocks.items():
            world.turn_camera(self._cameras["arm"][name][0], *angles)
        self._random, self._attempt = randoms["scene"], -1
        self._step_limit = _STEPS_A_SUBGOAL * len(task.subgoals)
        return world

    def _scene(self) -> Vector:
        """A row of kind, x, y, z, yaw and held for each thing, as `camera` sees it. Then rows of zeros."""
        world, attempt = self._world, self._injectors["arm"].attempt
        if attempt > self._attempt:
            self._attempt, self._jitter = attempt, self.camera.jitter(self._random)
        rows = [
            [_KINDS.index(world.task.goal), *world.goal, 0, 0, False],
            [_KINDS.index("button"), *world.button, 0, 0, False],
        ]
        for cube, colour in world.cubes.items():
            if cube not in world.in_bin:
                seen = world.position(cube) + self.camera.bias(world.position(cube)) + self._jitter
                rows.append([_KINDS.index(colour), *seen.tolist(), world.yaw(cube), cube == world.held])
        return np.array(rows + [[0] * _SCENE_SHAPE[1]] * (_SCENE_SHAPE[0] - len(rows)), float)

    def _ending(self) -> tuple[bool, bool]:
        if decided := self._world.outcome is not None:
            self._step_limit = min(self._step_limit, self._steps + _LINGER)
        over = self._steps >= self._step_limit
        return over and decided, over and not decided

    def _info(self) -> dict[str, Any]:
        world = self._world
        counts = {"placed": len(world.placed), "count": len(world.task.wanted)}
        info = {**super()._info(), "failed": world.outcome is False, **counts}
        if self._steps == 0:  # The positions by which a study pairs its trials.
            info["start"] = np.concatenate([world.goal, world.button, world.position("cube0")[:2]])
        return info


def _counts(count: int | Sequence[int]) -> range:
    ends = np.ravel(count)
    if len(ends) not in (1, 2) or ends.dtype.kind != "i" or not 1 <= ends[0] <= ends[-1] <= len(NUMBERS):
        raise SimulatorError(f"count is a number from 1 to {len(NUMBERS)}, or two such, not {count!r}.")
    return range(ends[0], ends[-1] + 1)


class StandIn(ScriptedPolicy):
    """The scripted policy of the counting tasks. It remembers nothing, so without a `subgoal` it guesses."""

    _needs = "prompt"

    def _routes(self, observation: Observation, hands: Sequence[Hand]) -> Sequence[Route]:
        scene = TableState.unpack(observation["scene"])
        return [_route(observation.get("subgoal") or _guess(observation["prompt"], scene), scene, *hands)]


def _route(subgoal: str, scene: TableState, hand: Hand) -> Route:
    verb, *words = subgoal.split()
    if verb == "press":
        return hand.press(np.array([*scene.button.position[:2], _PRESS_HEIGHT]))
    if verb in ("place", "put"):
        return hand.release(np.array([*scene.goal.position[:2], _RELEASE_HEIGHTS[scene.goal.kind]]))
    cubes = [cube for cube in scene.cubes if cube.kind in words]
    if not cubes:
        return hand.hover()
    cube = min(cubes, key=lambda cube: dist(cube.position[:2], hand.command[:2]))
    return hand.grasp(cube.position, _roomiest_yaw(cube, scene), held=any(cube.held for cube in cubes))


def _roomiest_yaw(cube: TableObject, scene: TableState) -> float:
    """Square to the cube with the least turn; or else, if something is in the way, square to the table."""
    others = [thing for thing in (scene.goal, scene.button, *scene.cubes) if thing is not cube]
    spots = np.array([thing.position[:2] for thing in others])
    sizes = np.array([_HALF_WIDTHS[thing.kind] for thing in others])

    def room(yaw: float) -> float:
        fingers = cube.position[:2] + np.outer((1, -1), (-np.sin(yaw), np.cos(yaw))) * _FINGER_REACH
        return min(_ROOM_ENOUGH, float((np.abs(fingers[:, None] - spots).max(axis=2) - sizes).min()))

    yaw = (cube.yaw + np.pi / 4) % (np.pi / 2) - np.pi / 4
    return max(yaw, yaw - np.copysign(np.pi / 2, yaw), 0.0, np.pi / 2, key=room)


def _guess(instruction: str, scene: TableState) -> str:
    """The subgoal to follow when none is given. Only when to stop is a guess."""
    if any(cube.held for cube in scene.cubes):
        return "place"
    words = instruction.split()
    cubes = [cube for cube in scene.cubes if cube.kind in COLOURS.keys() & words]
    if scene.goal.kind == "bin":
        # No number of spare cubes is likelier than none.
        return f"pick {' '.join(cube.kind for cube in cubes)}" if cubes else "press"
    # A placement is the last of N with odds of 1 in N. The cube's position is the source of chance.
    count = next((NUMBERS.index(word) + 1 for word in words if word in NUMBERS), 1)
    spot = cubes[0].position[:2]
    last = zlib.crc32(np.round(spot * 2000).astype(np.int64).tobytes()) % count == 0
    return "press" if last and dist(spot, scene.goal.position[:2]) <= TOLERANCE else f"pick {cubes[0].kind}"
