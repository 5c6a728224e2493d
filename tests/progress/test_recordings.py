import json
import shutil
from dataclasses import replace

import pytest

import groundmem as gm
from groundmem.logs import read_log
from groundmem.progress import Progress


def replay(folder, robot, every=1, change=lambda frame: frame, verify="evidence"):
    (episode,), robot = read_log(folder), gm.load_robot(robot)
    progress = Progress(gm.parse_instruction(episode.instruction), robot, verify=verify)
    return progress.replay(map(change, episode.frames(robot, every)))


def attempts(folder):
    truth = json.loads((folder / "truth.json").read_text())
    return [(a["kind"], "achieved" if a["achieved"] else "failed") for a in truth["attempts"]]


def judged(events):
    return [(event.kind, event.verdict) for event in events if event.kind != "press"]


def frozen():
    first = {}
    return lambda frame: replace(frame, pictures=first.setdefault("pictures", frame.pictures))


@pytest.mark.parametrize("every", [1, 5])
@pytest.mark.parametrize("name", ["BinFill-train-05", "PickXtimes-train-04"])
def test_verdicts_agree_with_the_simulator(episodes, name, every):
    events = replay(episodes / name, "robomme", every)
    assert judged(events) == attempts(episodes / name)
    button = json.loads((episodes / name / "truth.json").read_text())["subgoals"][-2]["frame"]
    assert -3 <= [event.frame for event in events if event.kind == "place"][-1] - button <= 30


@pytest.mark.parametrize("name", ["BinFill-train-08", "BinFill-val-01", "PickXtimes-train-00"])
def test_jams_and_slips(shared_data, name):
    folder = shared_data / "robomme" / name
    assert judged(replay(folder, "robomme", every=5)) == attempts(folder)


@pytest.mark.parametrize(("verify", "grasps"), [("attempts", "+++"), ("proprioception", "+-++")])
def test_the_baselines_are_fooled_as_they_should_be(episodes, verify, grasps):
    events = replay(episodes / "PickXtimes-train-04", "robomme", verify=verify)
    assert "".join("+-"[e.verdict == "failed"] for e in events if e.kind == "grasp") == grasps
    assert {e.verdict for e in events if e.kind == "place"} == {"achieved"}


@pytest.mark.parametrize("fault", ["frozen", "no cameras", "no gripper"])
def test_missing_evidence_never_advances(episodes, fault):
    change = {
        "frozen": frozen(),
        "no cameras": lambda frame: replace(frame, pictures={}),
        "no gripper": lambda frame: replace(frame, opening=None),
    }[fault]
    assert not any(event.pointer for event in replay(episodes / "BinFill-train-05", "robomme", change=change))


@pytest.mark.parametrize("lost", ["wrist", "position"])
def test_the_other_evidence_covers_for_one_lost_signal(episodes, lost):
    def change(frame):
        front = {"front": frame.pictures["front"]}
        return replace(frame, pictures=front) if lost == "wrist" else replace(frame, position=None)

    folder = episodes / "PickXtimes-train-04"
    assert judged(replay(folder, "robomme", change=change)) == attempts(folder)


@pytest.mark.parametrize("every", [1, 8])
@pytest.mark.parametrize("number", range(7))
def test_a_real_robot(shared_data, number, every):
    folder = shared_data / "droid" / f"droid-0{number}"
    expected = [("grasp", "failed")] if number == 5 else [("grasp", "achieved"), ("place", "unknown")]
    assert judged(replay(folder, "droid", every)) == expected
    assert not any(event.pointer for event in replay(folder, "droid", every, frozen()))


def test_track_prints_a_json_line_an_episode(cli, episodes):
    lines = [
        json.loads(line)
        for line in cli("track", episodes, "--robot", "robomme", "--json").stdout.splitlines()
    ]
    assert [line["episode"] for line in lines] == ["BinFill-train-05", "PickXtimes-train-04"]
    assert lines[0]["plan"] == ["pick up the first red cube", "put it into the bin", "press the button"]
    assert [event["pointer"] for event in lines[0]["events"]] == [0, 1, 2, 3]


def test_track_takes_a_target_and_an_instruction(cli, episodes):
    arguments = (
        "track",
        episodes / "BinFill-train-05",
        "--robot",
        "robomme",
        "--instruction",
        "put a block in the box",
    )
    assert "unknown" in cli(*arguments).stdout
    assert "2 of 2 subgoals done" in cli(*arguments, "--target", "box=0.005,0.174,0.03").stdout


def test_track_reports_a_bad_episode_and_reads_the_rest(cli, episodes, tmp_path):
    shutil.copytree(episodes, tmp_path / "log")
    (tmp_path / "log" / "BinFill-train-05" / "signals.csv").write_text("")
    done = cli("track", tmp_path / "log", "--robot", "robomme", "--json")
    assert done.returncode == 1
    assert "signals.csv" in done.stderr
    assert json.loads(done.stdout)["episode"] == "PickXtimes-train-04"


def test_a_release_during_a_gap_in_the_readings_is_not_called_a_failure(episodes):
    def change(frame):
        return replace(frame, opening=None, command=None) if 85 <= frame.index < 120 else frame

    events = replay(episodes / "BinFill-train-05", "robomme", change=change)
    assert next(event.verdict for event in events if event.kind == "place") == "unknown"
