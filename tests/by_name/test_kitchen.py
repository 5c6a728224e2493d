"""Verdicts by name with the real detector, against the simulator's own account."""

import gc
import json
import shutil
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import groundmem as gm
from benchmarks.sim import episodes as scripts
from benchmarks.sim.looks import Look
from benchmarks.sim.samples import SAMPLES
from groundmem import curate
from groundmem.agent.examples import Examples
from groundmem.frame import Picture, crop
from groundmem.logs import read_log
from groundmem.logs.video import Video, write_video
from groundmem.progress import Progress
from groundmem.sim.kitchen.world import Move
from tests.kitchen import record, write_folder


def watch(steps, detector, instruction=None, targets=None, change=lambda n, observation: observation, **more):
    agent = gm.Agent(None, **{"robot": "kitchen", "detector": detector, **more})
    agent.reset(instruction or steps[0][0]["prompt"], targets)
    for n, (observation, _) in enumerate(steps):
        agent.observe(change(n, observation), time=n / 10)
        agent.wait()
    agent.finish()
    agent.wait()
    return agent


def verdicts(agent):
    return [(event.kind, event.verdict) for event in agent.events]


def without(camera):
    return lambda _, observation: {key: value for key, value in observation.items() if key != camera}


@pytest.fixture(scope="module")
def apple():
    steps = record(6, every=2)
    assert (steps[0][0]["prompt"], steps[-1][1]["success"]) == ("put the apple on the plate", True)
    return steps


def test_a_placement_is_verified_with_nothing_pointed_out(apple, detector):
    threads = set()
    spy = SimpleNamespace(detect=lambda *a: threads.add(threading.current_thread()) or detector.detect(*a))
    agent = watch(apple, spy)
    assert [event.reason.partition(":")[0] for event in agent.events] == [
        "the apple moves with the hand",
        "the apple rests on the plate",
    ]
    assert (agent.done, agent.faults) == (True, [])
    assert {mark.label for mark in agent.events[-1].marks} == {"apple", "plate"}
    assert threads and threading.current_thread() not in threads


def test_finished_episodes_are_freed_without_a_collection(apple, detector):
    agent, alive = gm.Agent(None, "kitchen", detector=detector), []
    gc.collect()
    gc.disable()
    try:
        for _ in range(3):
            agent.reset(apple[0][0]["prompt"])
            for n, (observation, _) in enumerate(apple[:4]):
                agent.observe(observation, time=n / 10)
            agent.end().result()
            alive.append(sum(type(one) is Picture for one in gc.get_objects()))
    finally:
        gc.enable()
    assert alive[1] == alive[2] > 0


def test_one_fixed_camera_is_enough(apple, detector):
    assert watch(apple, detector, change=without("wrist")).done


def test_another_target_is_rejected(apple, detector):
    agent = watch(apple, detector, "put the apple on the cloth")
    assert verdicts(agent)[:2] == [("grasp", "achieved"), ("place", "failed")]


def test_tiny_images_do_not_fail_a_true_placement(detector, shared_data):
    [episode], robot = read_log(shared_data / "droid/droid-02"), gm.load_robot("droid")
    progress = Progress(gm.parse_instruction(episode.instruction), robot, detector=detector)
    assert "failed" not in [event.verdict for event in progress.replay(episode.frames(robot))]


def outcome(agent):
    return agent.memory.get(agent.finish()).success


@pytest.mark.parametrize(
    "instruction",
    [
        "put the hammer on the plate",
        "put the apple on the laptop",
        "put the apple on the plate upside down",
        "put the apple in the pot on the plate",
        "put the apples on the plate",
        "put every apple on the plate",
    ],
)
def test_what_was_not_checked_is_no_success(apple, detector, memory, instruction):
    assert outcome(watch(apple, detector, instruction, memory=memory)) is not True


def test_an_arm_that_only_hovers_has_failed(apple, detector, memory):
    agent = watch([apple[abs((n + 8) % 16 - 8)] for n in range(60)], detector, memory=memory)
    assert (outcome(agent), agent.events[-1].goal_check) == (False, True)
    assert agent.events[-1].probability < 0.3


@pytest.mark.parametrize(("fault", "seed"), [("misplace", 6), ("slip", 6), ("wrong_object", 7)])
def test_what_went_wrong_fails(detector, fault, seed):
    steps = record(seed, fault, every=2)
    agent = watch(steps, detector)
    assert not steps[-1][1]["success"]
    assert agent.pointer == 0 and "failed" in [event.verdict for event in agent.events]


def test_a_near_miss_is_not_accepted(detector):
    steps = record(8, "misplace", every=2)
    assert not steps[-1][1]["success"] and not watch(steps, detector).done


def test_fingers_that_shut_in_view_are_no_object(detector):
    steps = record(3, "miss", every=2)
    agent = watch(steps, detector, robot=gm.load_robot("kitchen", gripper={"decisive": False}))
    assert (steps[-1][1]["success"], agent.pointer) == (False, 0)
    assert "achieved" not in [event.verdict for event in agent.events]


def test_a_given_target_wins_over_its_name(apple, detector):
    [mark] = [m for m in watch(apple, detector).events[-1].marks if (m.label, m.camera) == ("plate", "front")]
    left, top, right, bottom = (320 * side for side in mark.box)
    plate = gm.Target(pixel=((left + right) / 2, (top + bottom) / 2), radius=(right - left) / 2)
    assert watch(apple, detector, "put the apple on the cloth", {"cloth": plate}).done


@pytest.mark.parametrize(
    "spoil", [lambda image, held: 0 * image, lambda image, held: held], ids=["black", "frozen"]
)
def test_cameras_that_fail_during_the_carry_give_no_verdict(apple, detector, spoil):
    def change(n, observation):
        spoiled = {c: lambda c=c: spoil(observation[c](), apple[36][0][c]()) for c in ("front", "wrist")}
        return observation | spoiled if n > 36 else observation

    agent = watch(apple, detector, change=change)
    assert set(verdicts(agent)) == {("grasp", "achieved"), ("place", "unknown")}
    assert len(agent.faults) == 2 and all("camera" in fault for fault in agent.faults)


def test_a_wrong_object_is_not_accepted_because_the_front_camera_failed(detector):
    [episode], robot = read_log(SAMPLES / "3-wrong-object"), gm.load_robot("kitchen")
    black = {"front": Picture(np.zeros((240, 320, 3), np.uint8))}
    frames = [replace(f, pictures=f.pictures | black) if f.index > 12 else f for f in episode.frames(robot)]
    progress = Progress(gm.parse_instruction(episode.instruction), robot, detector=detector)
    progress.replay(frames)
    assert progress.success is not True


def test_a_piece_of_an_orange_cloth_is_no_carrot(detector):
    [episode], robot = read_log(SAMPLES / "2-missed"), gm.load_robot("kitchen")
    progress = Progress(gm.parse_instruction(episode.instruction), robot, detector=detector)
    progress.replay(replace(f, pictures={"wrist": f.pictures["wrist"]}) for f in episode.frames(robot))
    assert progress.success is False


def test_either_of_two_things_may_come_first(detector):
    steps = record(7, every=2)
    agent = watch(steps, detector, "put both the apple and the sponge in the bowl")
    assert [(agent.plan[event.subgoal].object, event.verdict) for event in agent.events] == [
        ("sponge", "achieved"),
        ("sponge", "achieved"),
        ("apple", "failed"),
    ]
    assert agent.pointer == 2


TASK = "put the part B7 on the plate"
"""The apple, under a name that no model knows."""


@pytest.fixture(scope="module")
def wrong():
    return record(6, "wrong_object", every=2)


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demos")
    write_folder(folder / "demo", 6)
    (folder / "demo/episode.json").write_text(json.dumps({"instruction": TASK, "fps": 10}))
    return folder


def test_a_picture_teaches_a_name_that_words_cannot(apple, wrong, detector, memory):
    mark = next(mark for mark in watch(apple, detector).events[0].marks if mark.camera == "front")
    targets = {"part B7": crop(apple[mark.frame // 2][0]["front"](), mark.box)}
    assert outcome(watch(apple, detector, TASK, targets, memory=memory)) is True
    assert outcome(watch(wrong, detector, TASK, targets, memory=memory)) is not True


def test_one_example_teaches_it_too(apple, wrong, detector, demos, memory):
    assert outcome(watch(apple, detector, TASK, memory=memory)) is None
    assert outcome(watch(apple, detector, TASK, memory=memory, examples=demos)) is True
    assert outcome(watch(wrong, detector, TASK, memory=memory, examples=demos)) is not True


def lifted_off_its_plate(folder, seed, story):
    """Record a story that begins with the apple on the plate."""
    player = scripts.Player(Move("apple", "plate"), Look(0), np.random.default_rng(seed))
    scripts.clean(player)
    del player.signals[:], player.snapshots[:], player.attempts[:]
    player.wait(0.3)
    story(player)
    scripts.write(folder, player, story)
    return not player.world.remaining


def test_a_thing_is_put_back_where_it_stood(detector, tmp_path):
    robot, plan = gm.load_robot("kitchen"), gm.parse_instruction("put the apple on the plate")
    assert all(lifted_off_its_plate(tmp_path / f"demos/{seed}", seed, scripts.clean) for seed in (0, 1))
    for story, verdict in (scripts.clean, "achieved"), (scripts.near_miss, "failed"):
        assert lifted_off_its_plate(tmp_path / verdict, 2, story) == (verdict == "achieved")
        [episode] = read_log(tmp_path / verdict)
        for examples in Examples(robot), Examples(robot, tmp_path / "demos"):
            events = Progress(plan, robot, detector=detector, examples=examples).replay(episode.frames(robot))
            assert [event.verdict for event in events[:2]] == ["achieved", verdict]


def test_the_wrist_camera_alone_tells_shut_fingers_from_a_held_thing(detector, tmp_path):
    player = scripts.play(scripts.after_miss, Move("apple", "plate"), Look(50), [0])
    scripts.write(tmp_path, player, scripts.after_miss, cell=3)
    [episode], robot = read_log(tmp_path), curate.calibrate(tmp_path).robot
    assert (robot.gripper.measured, list(robot.cameras)) == (False, ["wrist"])
    progress = Progress(gm.parse_instruction(episode.instruction), robot, detector=detector)
    assert [event.verdict for event in progress.replay(episode.frames(robot))[:2]] == ["failed", "achieved"]


def test_a_second_camera_has_no_say_on_left_and_right(detector, tmp_path):
    player = scripts.play(scripts.clean, Move("apple", "plate"), Look(0), [0])
    scripts.write(tmp_path, player, scripts.clean)
    front = Video(tmp_path / "front.mp4")
    write_video(tmp_path / "opposite.mp4", (front[n][:, ::-1].copy() for n in range(len(front))), 10)
    [episode], robot = read_log(tmp_path), curate.calibrate(tmp_path).robot
    assert robot.cameras_on("fixed") == ["front", "opposite"]
    plans = (gm.parse_instruction(f"move the apple to the {side}") for side in ("left", "right"))
    runs = [Progress(plan, robot, detector=detector).replay(episode.frames(robot)) for plan in plans]
    start, end = (mark.box[0] for mark in runs[0][1].marks if (mark.label, mark.camera) == ("apple", "front"))
    assert [events[1].verdict == "achieved" for events in runs] == [end < start, end > start]


def test_only_what_somebody_vouches_for_is_an_example(demos, memory):
    robot, [episode] = gm.load_robot("kitchen"), read_log(demos)
    examples = Examples(robot, memory=memory)
    stored = curate.import_episode(episode, curate.Task(robot), memory)
    assert examples() == []
    curate.import_episode(episode, curate.Task(robot), memory, as_example=True)
    assert [(one.success, len(one.film("front")) > 1) for one in examples()] == [(True, True)]
    memory.relabel(stored.id, False)
    assert [one.success for one in examples()] == [False]


def test_examples_of_another_scene_are_not_trusted(apple, detector, episodes, memory, tmp_path):
    shutil.copy(episodes / "BinFill-train-05/front.mp4", tmp_path)
    (tmp_path / "episode.json").write_text(json.dumps({"instruction": apple[0][0]["prompt"]}))
    agent = watch(apple, detector, memory=memory, examples=tmp_path)
    assert outcome(agent) is True and "another scene" in agent.faults[0]


def test_a_saved_episode_keeps_its_approach(apple, detector, tmp_path):
    first, second = (gm.Agent(None, "kitchen", detector=detector) for _ in range(2))
    first.reset(apple[0][0]["prompt"])
    for n, (observation, _) in enumerate(apple):
        if n == 36:
            first.save(tmp_path / "episode")
            second.resume(tmp_path / "episode")
        agent = first if n < 36 else second
        agent.observe(observation, time=n / 10)
        agent.wait()
    second.finish()
    second.wait()
    assert second.done


def test_a_placed_thing_is_where_its_verdict_saw_it(apple, detector):
    agent = watch(apple, detector)
    [plate] = [m.box for m in agent.events[-1].marks if (m.label, m.camera) == ("plate", "front")]
    x, y = np.divide(agent.where("apple").pixel, apple[0][0]["front"]().shape[1::-1])
    assert plate[0] < x < plate[2] and plate[1] < y < plate[3]
