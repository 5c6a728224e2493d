"""The placement rules, on a drawn table with camera matrices. Each test fails without its rule."""

import cv2
import numpy as np
import pytest

import groundmem as gm
from groundmem.frame import Picture
from groundmem.progress import Progress
from groundmem.robot import Camera, Gripper, Signals
from groundmem.verifiers.baselines import LiftAndLoad

RED, TABLE, BLUE, GREY = (200, 30, 30), (190, 170, 130), (40, 80, 200), (90, 90, 90)
RADIUS = 0.05
FRONT = Camera(
    ("front",),
    size=(256, 256),
    intrinsic=((330, 0, 127.5), (0, 330, 127.5), (0, 0, 1)),
    extrinsic=((0, 1, 0, 0), (0.6, 0, -0.8, 0), (-0.8, 0, -0.6, 0.8)),
)
ROBOT = gm.Robot(
    name="table",
    rate=10,
    signals=Signals(gripper=("width",)),
    gripper=Gripper(open=1, shut=0, decisive=True),
    cameras={"front": FRONT, "wrist": Camera(("wrist",), grip=(0.3, 0.3, 0.7, 0.7))},
)


class Table:
    """A bin stands at the origin. The camera looks at it from +x, and `cubes` are the ones in sight."""

    def __init__(self, cube=(0.0, -0.22, 0.0)):
        self.cubes, self.hand, self.opening, self.frames = [cube], np.array([-0.1, -0.2, 0.2]), 1.0, []
        self.cloth, self.slipped = None, False
        self.wait(3).move(cube)
        self.opening, self.cubes = 0.5, []
        self.wait(5).move(np.add(cube, (0, 0, 0.12)))

    def move(self, to, steps=5):
        for hand in np.linspace(self.hand, to, steps + 1)[1:]:
            self.hand = hand
            self.wait(1)
        return self

    def let_go(self, above, height=0.12, lands=None):
        self.move((*above, height)).wait(2)
        self.opening = 1.0
        self.cubes += [lands] if lands else []
        return self.wait(2).move((-0.1, -0.2, 0.25)).wait(60)

    def wait(self, steps):
        front, wrist = np.full((256, 256, 3), TABLE, np.uint8), np.full((64, 64, 3), TABLE, np.uint8)
        rim = [(RADIUS * np.cos(a), RADIUS * np.sin(a), 0) for a in np.linspace(0, 2 * np.pi, 24)]
        cv2.fillPoly(front, [np.int32([FRONT.project(point, front) for point in rim])], BLUE)
        if self.cloth is not None:
            cv2.rectangle(front, *self.cloth, GREY, -1)
        cv2.circle(front, (int(128 + 200 * self.hand.sum()), 0), 8, GREY, -1)  # The arm's elbow.
        held = [self.hand] if self.opening == 0.5 and not self.slipped else []
        for cube in self.cubes + held:
            cv2.circle(front, FRONT.project(cube, front).astype(int), 5, RED, -1)
        wrist[20:44, 20:44], wrist[20:44, 12:18] = RED if held else TABLE, GREY  # And a finger.
        pictures = {"front": Picture(front), "wrist": Picture(wrist)}
        for _ in range(steps):
            index = len(self.frames)
            self.frames.append(gm.Frame(index / 10, self.opening, None, self.hand, None, pictures, index))
        return self

    def verdict(self, where="in"):
        return self.event(where).verdict

    def event(self, where="in"):
        plan = gm.parse_instruction(f"put the cube {where} the bin")
        targets = {"bin": gm.Target(position=(0, 0, 0), radius=RADIUS)}
        return Progress(plan, ROBOT, targets, {"grasp": LiftAndLoad()}).replay(self.frames)[1]


def test_a_cube_let_go_squarely_over_the_bin_cannot_have_bounced_far():
    assert Table().let_go((0, 0), lands=(0, 0.16, 0)).verdict() == "achieved"
    assert Table().let_go((0, 0), lands=(0, 0.07, 0)).verdict() == "failed"
    assert Table().let_go((0, 0.04), lands=(0, 0.16, 0)).verdict() == "failed"


def test_a_cube_that_vanishes_over_the_rim_has_tumbled_in():
    assert Table().let_go((0, 0.065)).verdict() == "achieved"
    assert Table().let_go((0, 0.09)).verdict() == "failed"


def test_but_not_if_something_hides_the_table_around_the_bin():
    table = Table().move((0, 0.065, 0.12))
    table.cloth = (150, 90), (256, 180)
    assert table.let_go((0, 0.065)).verdict() == "failed"


def test_nor_if_it_lies_where_it_was_taken_from():
    beside = (0, -0.075, 0.0)
    table = Table(beside)
    for frame in table.frames[8:]:  # The hand hides the spot for all of this short carry.
        cv2.circle(frame.image("front"), FRONT.project(beside, frame.image("front")).astype(int), 8, GREY, -1)
    table.cloth = tuple(
        (FRONT.project(beside, table.frames[0].image("front")) + d).astype(int) for d in (-8, 8)
    )
    table.move((0, -0.07, 0.12)).wait(2)
    table.cloth, table.opening, table.cubes = None, 1.0, [beside]
    assert table.move((-0.1, -0.2, 0.25)).wait(60).verdict() == "failed"


def test_a_cube_that_slips_flies_on_at_the_hands_speed():
    def slip(at):
        table = Table((0, -0.35, 0)).move((0, at - 0.105, 0.12)).move((0, at - 0.035, 0.12), 1)
        table.opening = 0.0
        return table.move((0, at + 0.035, 0.12), 1).move((-0.1, -0.2, 0.25)).wait(60).verdict()

    assert (slip(at=-0.11), slip(at=0.0)) == ("achieved", "failed")


def test_a_cube_that_is_already_sliding_out_of_the_grip_is_known_by_its_colour():
    table = Table().move((0, 0, 0.12)).wait(2)
    wrist = table.frames[-1].image("wrist")
    wrist[:] = np.roll(wrist, 20, axis=0)
    table.opening, table.cloth = 0.0, ((170, 110), (190, 130))  # Something else turns up beside the bin.
    assert table.wait(2).move((-0.1, -0.2, 0.25)).wait(60).verdict() == "achieved"


def test_a_cube_on_the_near_rim_is_not_inside_although_it_shows_there():
    assert Table().let_go((0.062, 0), lands=(0.062, 0, 0.04)).verdict() == "failed"
    assert Table().let_go((0.01, 0), lands=(0.01, 0, 0.0)).verdict() == "achieved"


@pytest.mark.parametrize(
    ("where", "y", "unchecked"), [("in", 0.047, ("target",)), ("in", 0.03, ()), ("on", 0.047, ())]
)
def test_a_cube_that_may_rest_on_a_containers_rim_is_not_confirmed(where, y, unchecked):
    event = Table().let_go((0, y), lands=(0, y, 0)).event(where)
    assert (event.verdict, event.unchecked) == ("achieved", unchecked)


@pytest.mark.parametrize(("lands", "unchecked"), [((0.055, 0, 0.045), ("target",)), ((-0.035, 0, 0), ())])
def test_a_cube_that_slipped_over_the_middle_may_have_bounced_onto_the_near_rim(lands, unchecked):
    table = Table().move((0, 0, 0.12)).wait(2)
    table.opening, table.cubes = 0.0, [lands]
    event = table.wait(2).move((-0.1, -0.2, 0.25)).wait(60).event()
    assert (event.verdict, event.unchecked) == ("achieved", unchecked)


def test_a_cube_that_turned_up_during_the_carry_is_not_the_carried_one():
    table = Table().move((0, -0.1, 0.12))
    table.cubes.append((0, 0.16, 0))
    assert table.let_go((0, 0.035)).verdict() == "achieved"


def test_a_surface_in_plain_sight_and_empty_outweighs_where_the_hand_was():
    assert Table().let_go((0, 0), height=0.01).verdict("on") == "failed"
    table = Table().move((0, 0, 0.01))
    table.cloth = (120, 100), (160, 160)
    assert table.let_go((0, 0), height=0.01).verdict("on") == "achieved"


def test_a_release_between_two_frames_may_have_been_anywhere_on_the_way():
    def between(lands):
        table = Table().move((0, -0.12, 0.12)).wait(2)
        table.hand, table.opening, table.cubes = np.array([0, 0, 0.12]), 1.0, lands
        return table.wait(60)

    assert between([(0, -0.12, 0)]).verdict() == "failed"
    assert (between([]).verdict(), between([]).event().unchecked) == ("achieved", ())


@pytest.mark.parametrize(("speed", "verdict"), [(0.05, "achieved"), (0.025, "failed")])
def test_a_slip_is_not_confirmed_while_the_ground_under_it_is_hidden(speed, verdict):
    table = Table().move((-0.11 - speed, 0, 0.12)).move((-0.11, 0, 0.12), 1)
    table.opening, table.cloth = 0.0, ((120, 85), (136, 112))  # As the arm does, behind the bin.
    event = table.move((-0.11 + speed, 0, 0.12), 1).move((0, 0, 0.12)).wait(60).event()
    assert (event.verdict, event.unchecked) == (verdict, ("target",) if verdict == "achieved" else ())


@pytest.mark.parametrize(("slipped", "verdict"), [(True, "failed"), (False, "achieved")])
def test_a_cube_beside_the_way_is_the_dropped_one_unless_that_still_showed_in_the_hand(slipped, verdict):
    table = Table().move((0, -0.12, 0.12))
    table.cubes, table.slipped = [(0, -0.14, 0)], slipped
    table.move((0, 0, 0.12)).wait(2).opening = 0.0
    assert table.wait(2).move((-0.1, -0.2, 0.25)).wait(60).verdict() == verdict


@pytest.mark.parametrize("gain", [0.5, 1.5, (1.2, 1, 0.8)])
def test_a_cube_is_known_although_the_wrist_camera_is_exposed_differently(gain):
    table = Table().let_go((0, 0), lands=(0, 0.07, 0))
    for wrist in {id(image := frame.image("wrist")): image for frame in table.frames}.values():
        wrist[:] = (wrist * np.array(gain)).clip(0, 255)
    assert table.verdict() == "failed"
