"""Events from simulated episodes, labelled by what physically happened."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from groundmem.episode import Event
from groundmem.frame import Observation
from groundmem.plans import Plan, parse_instruction
from groundmem.plans.kinds import KINDS
from groundmem.robot import Robot, load_robot
from groundmem.sim import experiment as tabletop
from groundmem.sim.robomme import experiment as robomme
from groundmem.sim.tabletop import TASKS, TableState
from groundmem.study import Trial
from groundmem.verifiers.before_after import clip, ends
from groundmem.verifiers.learned.examples import SUFFIX, EpisodeExamples, Example
from groundmem.verifiers.learned.head import VerifierError

CONTROLLERS = ("verified", "attempts")
"""A pointer that attempts move leads the arm where a verified one never goes, such as to place nothing."""


class _Step(NamedTuple):
    observation: Observation
    holding: bool
    placed: int


_Rollout = tuple[Plan, Sequence[Event], list[_Step]]


def trials(tasks: Sequence[str], seeds: range, settings: dict[str, Any]) -> list[Trial]:
    """The episodes to collect: each task on each seed, under each controller."""
    if unknown := set(tasks) - set(TASKS):
        raise VerifierError(f"Events come from {' and '.join(TASKS)}, not from {min(unknown)!r}.")
    return [Trial(task, arm, seed, settings) for seed in seeds for task in tasks for arm in CONTROLLERS]


def collect(simulator: str, trial: Trial, delay: float, folder: Path) -> EpisodeExamples:
    """Run an episode and keep its events, unless the folder has them already."""
    if not 0 < delay <= 2:
        raise VerifierError(f"The delay is above 0 and at most 2 seconds, not {delay}.")
    scene = "-".join(
        map(str, filter(None, (simulator, trial.settings.get("split"), trial.task, str(trial.seed))))
    )
    path = folder / f"{scene}-{trial.arm}{SUFFIX}"
    if not path.exists():
        rollout = {"tabletop": _tabletop, "robomme": _robomme}[simulator](trial)
        EpisodeExamples(
            scene, trial.arm, delay, tuple(_examples(*rollout, load_robot(simulator), delay))
        ).save(path)
    episode = EpisodeExamples.load(path)
    if episode.delay != delay:
        raise VerifierError(f"{path} was collected with a delay of {episode.delay:g} s. Use another folder.")
    return episode


def _examples(
    plan: Plan, events: Sequence[Event], steps: list[_Step], robot: Robot, delay: float
) -> Iterator[Example]:
    frames = [robot.frame(step.observation, index / robot.rate, index) for index, step in enumerate(steps)]
    attempts = list({event.start: event for event in events if KINDS[event.kind].opens != "start"}.values())
    starts = [0, *(event.start for event in attempts), len(steps) - 1]
    for event, previous, following in zip(attempts, starts, starts[2:], strict=False):
        if found := ends(KINDS[event.kind], frames[event.start : following + 1], delay, robot):
            counted = steps[following].placed > steps[previous].placed
            achieved = counted if KINDS[event.kind].hand == "empties" else steps[found[1].index].holding
            yield Example.of(clip(plan[event.subgoal], *found), achieved, event.verdict, event.dropped)


def _tabletop(trial: Trial) -> _Rollout:
    moments = list(tabletop.play(trial))
    steps = [
        _Step(
            m.observation,
            any(cube.held for cube in TableState.unpack(m.observation["scene"]).cubes),
            m.truth["placed"],
        )
        for m in moments
    ]
    return parse_instruction(moments[0].observation["prompt"]), moments[-1].events, steps


def _robomme(trial: Trial) -> _Rollout:
    steps = []
    for moment in robomme.play(trial):
        steps.append(_Step(moment.env.observation, moment.env.holding, moment.env.placed))
    assert moment.agent is not None and moment.agent.plan is not None
    return moment.agent.plan, moment.agent.events, steps
