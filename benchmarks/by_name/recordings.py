"""Verdicts by name on the shared recordings: the product, a baseline, and what each rule buys.

    python -m benchmarks.by_name.recordings product mirrored absent baseline demonstrations rules

Each part is saved in results/by-name.json as it ends, and a variant of `rules` that the file has is skipped.
`product` gives the figures of ../shared/score.py, which runs the commands themselves.
"""

import json
import re
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import cycle
from pkgutil import resolve_name
from unittest import mock

from benchmarks.by_name.cases import ROBOTS, ROOT, CachedOwl, cases, profile, save, tally
from groundmem import Error, Memory, curate, parse_instruction
from groundmem.agent.demonstrations import pictures_in
from groundmem.frame import Picture
from groundmem.perception.by_name import boxes, relations

RESULTS = ROOT / "benchmarks/results/by-name.json"
SEEING, JUDGING = "groundmem.perception.by_name", "groundmem.verifiers.by_name"
ABSENT = ("pear", "sock", "wrench", "onion", "teapot", "stapler", "croissant", "wallet", "toy car")
"""No recording handles one, and the rule's threshold was set with other names."""
EVERYDAY_RULE = "it must look like an everyday name"
RULES = {
    "colours of a name": {f"{SEEING}.photo:_MISCOLOURED": 0, f"{JUDGING}.identity:_COLOURED": 2},
    "a rival thing fails it": {f"{JUDGING}.place:_WRONG": 99, f"{JUDGING}.grasp:_WRONG": 99},
    EVERYDAY_RULE: {f"{JUDGING}.identity:_UNLIKE": -99},
    "the arm never lies still": {f"{SEEING}.fixed_view:_STEADY": 0, f"{JUDGING}.grasp:_SHUT": -9},
    "a thing may come out of hiding": {f"{SEEING}.fixed_view:_FOREIGN": 0},
    "sprawling boxes count less": {
        **{f"{SEEING}.places:{name}": 0 for name in ("_WHOLE_SCENE", "_EACH_MEMBER", "_CUT_OFF")},
        f"{JUDGING}.landing:_BY_CHANCE": 0,
    },
    "a container may hide it": {f"{JUDGING}.landing:_UNSEEN": 0},
    "a box's corners are not the target": {f"{SEEING}.relations:_SQUARENESS": 60},
    "a target must be plainly found": {
        f"{JUDGING}.landing:{name}": -99 for name in ("FOUND", "_FOUND_IN_FULL_VIEW")
    },
    "bare table and the starting place are no targets": {
        f"{SEEING}.places:{n}": 0 for n in ("_BARE", "_ORIGIN")
    },
    "a rival must suit the name and have no other": {
        f"{JUDGING}.identity:{n}": -99 for n in ("_SUITED", "_SPOKEN_FOR")
    },
    "the name says which thing a camera follows": {
        f"{SEEING}.fixed_view:_NAMING": 0,
        f"{JUDGING}.place:_ASTRAY": 99,
    },
}
"""For each rule, the constants that switch it off."""


def product(detector, robots=ROBOTS):
    """By robot."""
    return {
        robot: tally(outcome for case in cases([robot]) for outcome in case.outcomes(case.track(detector)))
        for robot in robots
    }


def mirrored(detector):
    """Every image mirrored, and left and right swapped in each instruction. No rule was tuned on these."""

    def mirror(frames):
        for frame in frames:
            yield replace(
                frame, pictures={c: Picture(lambda p=p: p.rgb, (1,)) for c, p in frame.pictures.items()}
            )

    def outcomes(case):
        swapped = re.sub(
            "left|right", lambda word: "left" if word[0] == "right" else "right", case.instruction
        )
        return case.outcomes(case._replace(instruction=swapped).track(detector, mirror))

    return {robot: tally(one for case in cases([robot]) for one in outcomes(case)) for robot in ROBOTS}


def absent(detector):
    """True episodes under the name of an object that is not there, with the rule for it and without."""
    names = cycle(ABSENT)

    def renamed(case):
        taken = re.escape(parse_instruction(case.instruction).subgoals[0].object)
        return case._replace(instruction=re.sub(taken, next(names), case.instruction, count=1, flags=re.I))

    false = [renamed(case) for case in cases() if case.row in ("true", "true, relative") for _ in range(2)]

    def accepted():
        return [sum(case.track(detector).success is True for case in false), len(false)]

    with switched(RULES[EVERYDAY_RULE]):
        ruleless = accepted()
    return {"with": accepted(), "without": ruleless}


def baseline(detector):
    """The detector alone: the object's best box has moved, and at the end lies as told to the target's."""

    def accepts(case, camera):
        *_, last = parse_instruction(case.instruction).subgoals
        names = [name for name in (last.object, last.target) if name]
        frames = [frame for frame in case.episode.frames(profile(case.robot)) if camera in frame.pictures]
        start, end = (detector.detect(frame.image(camera), names) for frame in (frames[0], frames[-1]))
        before, (after, *target) = start.boxes[start.scores[:, 0].argmax()], end.boxes[end.scores.argmax(0)]
        moved = boxes.overlap(before, after) < 0.5
        return bool(moved and all(relations.holds(last.relation, after, box, False) for box in target))

    def outcome(case):
        try:
            return case.row, accepts(case, profile(case.robot).scene_camera or "wrist")
        except Error:
            return case.row, False

    return {robot: tally(outcome(case) for case in cases([robot]) if case.row) for robot in ROBOTS}


def demonstrations(detector):
    """LIBERO, with a store of the successful episodes other than the one that is judged."""
    robot, every, outcomes = profile("libero"), cases(["libero"]), []
    with Memory(":memory:") as taught, mock.patch("groundmem.verifiers.registry.load_detector") as load:
        load.return_value = detector
        shown = [case for case in every if case.row == "true"]
        ids = {
            case.folder: curate.import_episode(case.episode, curate.Task(robot), taught).id for case in shown
        }
        for case in every:
            with Memory(":memory:") as others:
                others.merge(taught)
                if case.folder in ids:
                    others.retire(ids[case.folder])
                progress = case.track(detector, examples=lambda name, m=others: pictures_in(m, robot, name))
                outcomes += case.outcomes(progress)
    return {"libero": tally(outcomes)}


@contextmanager
def switched(constants):
    with ExitStack() as stack:
        for path, value in constants.items():
            module, name = path.split(":")
            stack.enter_context(mock.patch.object(resolve_name(module), name, value))
        yield


def keep(name, figures):
    """Several runs may share the file."""
    print(name, figures, flush=True)
    save(RESULTS.name, known() | {name: figures})


def known():
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def main(parts):
    detector = CachedOwl()
    for part in (product, mirrored, absent, baseline, demonstrations):
        if part.__name__ in parts:
            keep(part.__name__, part(detector))
    for rule, constants in RULES.items() if "rules" in parts else ():
        if f"without: {rule}" not in known():
            with switched(constants):
                keep(f"without: {rule}", product(detector))


if __name__ == "__main__":
    with mock.patch("groundmem.progress.tracker.MAX_WAIT", 3600):  # On a busy machine.
        main(sys.argv[1:])
