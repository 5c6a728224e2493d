import pytest

import groundmem as gm
from groundmem.errors import PlanError
from groundmem.progress import Progress
from tests.stage import Stage, robot


class Scripted:
    def __init__(self, *outcomes):
        self.outcomes = iter(outcomes)

    def judge(self, attempt):
        return gm.Verdict(next(self.outcomes), "scripted")


def follow(kinds, stage, **verify):
    profile, plan = robot(), gm.Plan("build", tuple(gm.Subgoal(kind, kind) for kind in kinds))
    frames = (profile.frame(step, index / 10, index) for index, step in enumerate(stage.steps))
    return [(e.kind, e.verdict, e.pointer) for e in Progress(plan, profile, verify=verify).replay(frames)]


def test_a_kind_between_two_grasps_empties_the_hand_and_fails_back_to_its_grasp():
    stage = Stage().pick().put().pick().put((170, 140)).pick()
    assert follow(["grasp", "stack", "grasp"], stage, stack=Scripted("failed", "achieved")) == [
        ("grasp", "achieved", 1),
        ("stack", "failed", 0),
        ("grasp", "achieved", 1),
        ("stack", "achieved", 2),
        ("grasp", "achieved", 3),
    ]


def test_a_kind_between_a_grasp_and_its_placement_keeps_the_hand_full():
    plan = gm.Plan("clean", tuple(gm.Subgoal(kind, kind) for kind in ("grasp", "wipe", "place")))
    assert plan.carrying(2) == 0


def test_a_registered_kind_brings_its_own_verifier():
    lob = gm.Kind("lob", "groundmem.verifiers.baselines:ReleaseNotDrop", opens="release", hand="empties")
    gm.register_kind(lob)
    assert follow(["grasp", "lob"], Stage().pick().put())[-1] == ("lob", "achieved", 2)
    with pytest.raises(PlanError, match="nothing was grasped"):
        follow(["lob"], Stage())
    with pytest.raises(PlanError, match="already"):
        gm.register_kind(gm.Kind("grasp"))
