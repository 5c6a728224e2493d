"""Taking in a frame: checking its cameras, reading its grippers, and showing it to the scene."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from groundmem.frame import Frame
from groundmem.models.detector import Detector
from groundmem.perception.by_name.examples import Example
from groundmem.perception.by_name.photo import Models
from groundmem.perception.by_name.vision import find
from groundmem.perception.camera_health import CameraHealth
from groundmem.perception.objects.memory import ObjectMemory
from groundmem.perception.scene import Scene
from groundmem.plans import Plan
from groundmem.progress.attempts import State
from groundmem.progress.gripper_events import Change, GripperMachine
from groundmem.progress.preflight import unfound_pictures
from groundmem.reference import parse_reference
from groundmem.robot import Robot
from groundmem.robot.target import TargetLike
from groundmem.verifiers.by_name import goal_of
from groundmem.verifiers.registry import Verify, default_detector


class Intake:
    """Keeps one episode's scene, and the frames and grippers of its `state`, up to date. It judges nothing.

    Attributes:
        scene: its `robot` is described from the hand that is at work.
        keeps_overview: a goal check may come, which needs frames from the whole episode.
    """

    def __init__(
        self,
        plan: Plan,
        robot: Robot,
        targets: Mapping[str, TargetLike],
        verify: Verify,
        detector: Detector | None,
        examples: Callable[[], Sequence[Example]],
        state: State,
        report: Callable[[str], None],
    ) -> None:
        self.scene, self.keeps_overview = Scene(robot, targets), False
        if _needs_names(plan, self.scene) and (detector := detector or default_detector(robot, verify)):
            names = (name for subgoal in plan.subgoals for name in subgoal.names)
            self.scene.look_for(names, Models.around(detector), examples, report)
        baseline = isinstance(verify, str) and verify != "evidence"  # These need no image to be made.
        self._cameras = None if baseline else CameraHealth(robot, report)
        self._robot, self._detector, self._state, self._report = robot, detector, state, report
        self.scene.robot = robot.swapped if state.swapped else robot

    def follow(self, objects: ObjectMemory) -> None:
        """Feed this object memory from now on."""
        self.scene.objects = objects
        if detector := self._detector:
            camera = objects.camera  # A cycle through `objects` would keep the episode's images alive.
            objects.recogniser = lambda name, image: find(Models.around(detector), name, {camera: image})

    def take(self, as_sent: Frame, plan: Plan, more: bool) -> None:
        """Make this the state's current frame. `more` says that another is at hand."""
        state, scene, frame = self._state, self.scene, self._look(as_sent, plan)
        if state.check.misread:
            frame = replace(frame, opening=None, command=None)
        hand, robot = state.at_work(frame), scene.robot
        state.change = state.gripper.update(hand.opening, hand.time, robot.gripper, hand.command)
        if (idle := hand.other) is not None:
            change = state.idle.update(idle.opening, hand.time, robot.swapped.gripper, idle.command)
            if self._takes_over(change, plan):
                self.change_hands(plan)
                state.change = change
        if scene.objects is not None:
            scene.objects.notice(state.at_work(as_sent), state.gripper.fingers(scene.robot.gripper), more)
        state.due = state.frames.offer(frame) or state.change is not None

    def change_hands(self, plan: Plan) -> None:
        """From now on the other hand is the one at work."""
        state = self._state
        state.change_hands()
        self.scene.robot = self._robot.swapped if state.swapped else self._robot
        if (kind := state.kind(plan)) and kind.opens != "start":
            state.attempt = None

    def misreading(self, frame: Frame, plan: Plan) -> str | None:
        """How the profile misreads the gripper, once this frame makes that plain. It is then ignored."""
        state = self._state
        state.check.over |= not self._awaits_first_grasp(plan)
        if state.pointer.index == len(plan):
            return None
        if wrong := state.check.update(state.at_work(frame), state.gripper, self.scene.robot):
            state.check.misread, state.attempt, state.change = True, None, None
            state.gripper = GripperMachine()
        return wrong

    def doubt_gripper(self, plan: Plan) -> None:
        """Time is up. If no grasp was ever seen, report a reading that may be the cause."""
        check, gripper = self._state.check, self.scene.robot.gripper
        if self._awaits_first_grasp(plan) and not check.misread and (wrong := check.doubt(gripper)):
            self._report(f"No grasp was seen, and {wrong}. Check the profile's open and shut.")

    def _awaits_first_grasp(self, plan: Plan) -> bool:
        kind = self._state.kind(plan)
        return kind is not None and kind.opens == "close" and not self._state.pointer.index

    def _look(self, frame: Frame, plan: Plan) -> Frame:
        """The frame without the images of broken cameras, once the scene has seen it."""
        scene, blind = self.scene, self.scene.camera not in self.scene.first
        if self._cameras is not None:
            frame = self._cameras.checked(frame, scene.first)
        if scene.vision is not None and frame.pictures and not scene.first:
            scene.vision.prefetch([*dict.fromkeys(filter(None, map(goal_of, plan.subgoals)))], frame)
        scene.notice(frame)
        if self.keeps_overview:
            self._state.overview.offer(frame)
            self._state.stretch.offer(frame)
        if self._cameras is not None and blind and scene.camera in scene.first:
            for fault in unfound_pictures(plan, scene):
                self._report(fault)
        return frame

    def _takes_over(self, change: Change | None, plan: Plan) -> bool:
        """Whether the idle hand, which has just done this, is now the one to follow."""
        index, kind, attempt = self._state.pointer.index, self._state.kind(plan), self._state.attempt
        if kind is None or plan.carrying(index) is not None:
            return False
        if plan[index].hand is not None:
            return plan[index].hand != self.scene.robot.side
        grasping = kind.opens == "close" and attempt is not None and not attempt.reported
        return change == "close" and not grasping


def _needs_names(plan: Plan, scene: Scene) -> bool:
    """Whether a verifier would have something to find by its name."""
    subgoals = [subgoal for subgoal in plan.subgoals if plan.kind(subgoal).goal]
    names = [
        name
        for s in subgoals
        for name in (s.object, s.target)
        if name != s.target or not scene.is_pointed_out(name)
    ]
    return any(name and not parse_reference(name) for name in names) or plan.is_whole
