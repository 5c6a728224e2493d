import numpy as np
import pytest

import groundmem as gm
from groundmem.progress import Progress
from tests.stage import Stage, robot


def verdicts(stage, targets, instruction="put three blocks in the bowl", kind="place", **rules):
    profile = robot(**rules)
    frames = (profile.frame(step, index / 10, index) for index, step in enumerate(stage.steps))
    events = Progress(gm.parse_instruction(instruction), profile, targets).replay(frames)
    return [(event.verdict, event.pointer) for event in events if event.kind == kind]


@pytest.fixture(params=["picture", "pixel"])
def bowl(request):
    stage = Stage(bowl=(100, 100))
    return {"bowl": stage.picture() if request.param == "picture" else gm.Target(pixel=(180, 150), radius=25)}


def test_a_bowl_fills_up(bowl):
    stage = Stage().pick().put((172, 146)).pick().put((188, 146)).pick().put((180, 158))
    assert verdicts(stage, bowl) == [("achieved", 2), ("achieved", 4), ("achieved", 6)]


def test_an_earlier_object_in_the_bowl_does_not_vouch_for_this_one(bowl):
    stage = Stage().pick().put().pick().put(lands=(130, 190))
    assert verdicts(stage, bowl) == [("achieved", 2), ("failed", 2)]


def test_an_object_that_lay_in_the_bowl_from_the_start_does_not_either(bowl):
    stage = Stage(blocks=[(40, 150), (180, 150)]).pick().put(lands=(130, 190))
    assert verdicts(stage, bowl) == [("failed", 0)]


@pytest.mark.parametrize(("lands", "expected"), [((180, 150), ("achieved", 2)), ((110, 150), ("failed", 0))])
def test_a_drop_is_judged_by_where_it_lands(bowl, lands, expected):
    assert verdicts(Stage().pick().put(lands, slip=True), bowl) == [expected]


def test_a_picture_is_found_again_after_the_bowl_moved():
    stage = Stage()
    targets = {"bowl": stage.picture()}
    stage.pick().put((172, 146))
    stage.bowl, stage.blocks[-1] = (130, 200), (122, 196)
    stage.pick().put((180, 150)).pick(-1).put((138, 202))
    assert verdicts(stage, targets) == [("achieved", 2), ("failed", 2), ("achieved", 4)]


def test_a_bowl_that_moves_during_the_carry():
    stage = Stage()
    targets = {"bowl": stage.picture()}
    stage.pick().bowl = (130, 200)
    assert verdicts(stage.put(), targets) == [("achieved", 2)]


def test_vanishing_is_enough_for_a_container_but_not_for_a_surface(bowl):
    stage = Stage().pick().put(vanish=True)
    assert verdicts(stage, bowl, "put the block in the bowl") == [("achieved", 2)]
    assert verdicts(stage, bowl, "put the block on the bowl") == [("failed", 0)]
    assert verdicts(stage, bowl, "put the block in the bowl", irreversible_threshold=0.5) == [("failed", 0)]


def test_vanishing_elsewhere_is_not(bowl):
    assert verdicts(Stage().pick().put((100, 200), vanish=True), bowl) == [("unknown", 1)]


@pytest.mark.parametrize(("place", "expected"), [((180, 150), "achieved"), ((130, 150), "failed")])
def test_coordinates_need_no_camera_matrices(place, expected):
    targets = {"The Bowl": (180 / 400, 150 / 400, 0)}
    assert verdicts(Stage().pick().put(place), targets)[0][0] == expected


@pytest.mark.parametrize("targets", [{}, {"bowl": np.full((30, 30, 3), (0, 255, 0), np.uint8)}])
def test_without_a_target_in_sight_a_placement_is_unknown(targets):
    assert verdicts(Stage().pick().put(), targets) == [("unknown", 1)]


def test_the_last_placement_is_rechecked(bowl):
    stage = Stage().pick().move((180, 150), 0.1)
    stage.held, stage.width = False, 1.0
    stage.blocks.append((180, 150))
    stage.wait(6).blocks[-1] = (130, 190)  # It rests long enough for one look, then rolls out.
    stage.wait(15)
    assert verdicts(stage, bowl, "put two blocks in the bowl") == [("achieved", 2)]
    assert verdicts(stage, bowl, "put one block in the bowl") == [("failed", 0)]


def test_a_front_camera_that_freezes_gives_unknown(bowl):
    stage = Stage().pick().move((180, 150), 0.1)
    frozen = len(stage.steps)
    stage.put()
    stage.steps[frozen:] = [{**step, "front": stage.steps[frozen]["front"]} for step in stage.steps[frozen:]]
    assert verdicts(stage, bowl) == [("unknown", 1)]


def test_the_wrist_view_tells_a_miss_from_a_grasp():
    stage = Stage().pick(miss=True).pick()
    assert verdicts(stage, {}, kind="grasp") == [("failed", 0), ("achieved", 1)]


@pytest.mark.parametrize(
    "target", ["missing.png", (1, 2, 3, 4), (1.0, float("nan")), {"radius": 1}, 7, __file__]
)
def test_a_bad_target_is_refused_at_the_start(target):
    with pytest.raises(gm.Error, match="target"):
        verdicts(Stage(), {"bowl": target})
