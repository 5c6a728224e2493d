"""One episode's steering: its samples drawn, one of them chosen, and its steps written to the store."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby

import cv2
import numpy as np

from groundmem.corrections.scope import CREDIT
from groundmem.frame import Observation, Vector
from groundmem.memory import Candidate, checks
from groundmem.memory.tables.adding import MAX_DATA
from groundmem.plans import Plan, Subgoal
from groundmem.progress import Progress
from groundmem.robot import Robot
from groundmem.robot.selector import lookup
from groundmem.steering.history import History, Run, Stretch
from groundmem.steering.rule import Step, residuals

DISCOUNT = 0.95
"""For each step that is kept between one and its verdict."""
MAX_KEPT, MAX_STATE, THUMBNAIL = 100, 128, 4
"""The most steps kept of an episode, the most numbers in one reading, and a thumbnail's side in pixels."""


@dataclass
class Steerer:
    """Nothing but cards reaches the store until `write`."""

    episode: str
    history: History
    number: int
    steered: bool
    tested: bool
    steps: list[tuple[tuple[str, int], Step]] = field(default_factory=list)
    """Each with its phase, and the number of the verdict that it led up to."""
    assisted: set[int] = field(default_factory=set)
    """The verdicts before which a person took the arm."""

    def choose(
        self, progress: Progress, observation: Observation, chunks: Vector, log: Callable[..., None]
    ) -> int:
        """Which of the chunks, of (samples, steps, size), to run. Unless it is steered, that is the first."""
        subgoal, robot = progress.subgoal, progress.robot
        assert subgoal is not None
        seen = robot.steps(observation)[-1]
        run = chunks[:, : robot.stride] if robot.stride > 1 else chunks
        samples = Step(_state(seen, robot), _view(seen, robot), residuals(run))
        if not all((np.abs(part) < checks.MAX_MAGNITUDE).all() for part in samples):  # NaN fails too.
            return 0
        phase, chosen = f"{_name(subgoal, progress.plan)} {[part.shape[-1] for part in samples]}", 0
        if self.steered:
            chosen, reason, nearest = self._rate(phase, samples)
            log(nearest, f"Ran sample {chosen + 1} of {len(chunks)}: {reason}.", subgoal.text)
        self.steps.append(
            ((phase, len(progress.events)), samples._replace(residual=samples.residual[chosen]))
        )
        return chosen

    def run(self, progress: Progress, success: bool | None) -> Run:
        """The episode's steps as they are stored. Those of a long one are thinned evenly."""
        widest = max(sum(map(len, step)) for _, step in self.steps)
        every = -(-len(self.steps) // min(MAX_KEPT, MAX_DATA // (8 * widest + 500)))
        stretches = []
        for (phase, number), group in groupby(self.steps[::every], lambda step: step[0]):
            steps = [step for _, step in group]
            discounts = DISCOUNT ** np.arange(len(steps))[::-1]
            rows = np.column_stack([[np.concatenate(step) for step in steps], discounts]).astype("<f4")
            attempt = None if _is_overruled(number, progress, success) else number
            sizes = len(steps[0].state), len(steps[0].view), len(steps[0].residual)
            stretches.append(Stretch(phase, attempt, sizes, rows.tobytes(), number in self.assisted))
        task = progress.plan.task[: checks.MAX_NAME]
        return Run(self.episode, task, self.number, self.steered, self.tested, tuple(stretches))

    def _rate(self, phase: str, samples: Step) -> tuple[int, str, tuple[Candidate, ...]]:
        if phase not in self.history.tables:
            return int(samples.residual[:, -1].argmin()), "the most typical, since no step is stored", ()
        table, ids = self.history.tables[phase]
        ratings, rows, similarities = table.rate(samples)
        nearest: dict[str, Candidate] = {}
        for row, alike in zip(rows[:3].tolist(), similarities.tolist(), strict=False):
            gained, staleness = float(table.returns[row]), -float(np.log(table.weights[row]))
            one = Candidate(ids[row], alike, gained, staleness, 0.0, alike, gained > 0, 0.0, 0.0, False, {})
            nearest.setdefault(one.id, one)
        reason = f"the {len(rows)} nearest steps rate them {', '.join(f'{one:+.2f}' for one in ratings)}"
        return int(ratings.argmax()), reason, tuple(nearest.values())


def _is_overruled(number: int, progress: Progress, success: bool | None) -> bool:
    """The verdict that decided an episode yields to an outcome that the environment gave."""
    if number != len(progress.events) - 1 or success is None:
        return False
    verdict = progress.events[number].verdict
    return CREDIT.get(verdict) is not success and (success or progress.subgoal is None)


def _name(subgoal: Subgoal, plan: Plan) -> str:
    """As for corrections, all grasps share their steps, and so do all placements at one target."""
    carries = plan.kind(subgoal).hand != "keeps"
    names = [subgoal.target or ""] if carries else subgoal.names or [subgoal.text]
    return " ".join([subgoal.kind, *names])[:200]


def _state(observation: Observation, robot: Robot) -> Vector:
    """The whole of each reading that the profile names a part of."""
    images = {key for one in robot.cameras.values() for key in one.keys}
    found = [lookup(observation, key) for key in sorted(robot.observation_keys - images)]
    readings = [
        np.ravel(one) for one in found if isinstance(one, np.ndarray | np.number | float | int | list)
    ]
    numbers = [one for one in readings if one.dtype.kind in "fiu"]
    return np.concatenate([np.zeros(1), *numbers])[-MAX_STATE:]


def _view(observation: Observation, robot: Robot) -> Vector:
    """Of the images as the policy gets them. The judge's are corrected for a bump or a change of light."""
    thumbnails = [np.zeros(0)]
    for image in (picture.rgb for picture in robot.pictures(observation).values() if not picture.empty):
        every = max(min(image.shape[:2]) // 64, 1)
        small = cv2.resize(image[::every, ::every], (THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA)
        thumbnails.append(small.ravel().astype(float))
    return np.concatenate(thumbnails)
