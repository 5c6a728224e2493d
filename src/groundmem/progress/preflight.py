"""Saying at the start what cannot be verified with the signals that come."""

from collections.abc import Iterator

from groundmem.frame import Frame
from groundmem.progress.tracker import Progress

_AT_A_TARGET = ("place", "visit", "press", "push", "pass", "arrival")


def blind_spots(progress: Progress, frame: Frame) -> Iterator[str]:
    robot, scene = progress.robot, progress.scene
    if robot.untested:
        yield f"The {robot.name} profile is untested: it has never met a recording of its robot."
    if frame.opening is None:
        yield "The gripper's reading is not a number at the first step. Nothing is judged until it is one."
    elif not -1 <= frame.opening <= 3:  # An SO-101 can open three times as far as people open it.
        yield f"The gripper reads {frame.opening:.3g} times its range. Check the profile's open and shut."
    for view, camera in robot.cameras.items():
        if view not in frame.pictures:
            yield f"No {view} image came with the first step, under {' or '.join(camera.keys)}."
    front, wrist = robot.cameras.get("front"), robot.cameras.get("wrist")
    by_wrist = wrist is not None and wrist.grip is not None
    by_load = front is not None and (robot.gripper.decisive or bool(robot.signals.command))
    if not by_wrist and not by_load and any(s.kind == "grasp" for s in progress.plan.subgoals):
        yield "Grasps cannot be verified: that takes cameras.wrist.grip, or a front camera and a firm load."
    calibrated = front is not None and front.calibrated
    for kind, name in dict.fromkeys(
        (s.kind, s.target) for s in progress.plan.subgoals if s.kind in _AT_A_TARGET
    ):
        target = scene.target(name)
        if target is None:
            yield f"The {kind} at {name!r} cannot be verified: no such target is given."
        elif kind in ("press", "visit") and (
            frame.position is None or (target.position is None and not calibrated)
        ):
            yield f"The {kind} at {name!r} cannot be verified: that takes the hand's position, and its own."
        elif target.position is not None and frame.position is None and not calibrated:
            yield f"The {kind} at {name!r} cannot be verified: coordinates need a hand position or matrices."
