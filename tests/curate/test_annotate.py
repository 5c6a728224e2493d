import csv
import json
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import groundmem as gm
from benchmarks.curate.annotation import compare
from groundmem import curate
from groundmem.curate.annotation import follow_labels
from groundmem.errors import LogError, PlanError
from groundmem.logs import Episode, read_log
from groundmem.logs.video import Video
from groundmem.progress import Progress
from tests.logs import writers
from tests.logs.writers import Recording, number_in

ROBOMME = gm.load_robot("robomme")
TEMPLATE = "Task: {task}; now: {subgoal}"


def check_against_the_simulator(folder):
    (episode,) = read_log(folder)
    annotation = curate.annotate(episode, curate.Task(ROBOMME), cut="release")
    right, offsets = compare(annotation, json.loads((folder / "truth.json").read_text()))
    assert right and max(map(abs, offsets)) <= 7
    assert [0, *(s.stop for s in annotation.segments)] == [
        *(s.start for s in annotation.segments),
        episode.length,
    ]


@pytest.mark.parametrize("name", ["BinFill-train-05", "PickXtimes-train-04"])
def test_labels_agree_with_the_simulators(name, episodes):
    check_against_the_simulator(episodes / name)


def test_a_persons_labels_in_a_store_are_followed(episodes, cli, tmp_path):
    (episode,) = read_log(log := episodes / "PickXtimes-train-04")
    with gm.Memory(store := tmp_path / "night.mem") as memory:
        id = curate.import_episode(episode, curate.Task(ROBOMME), memory).id
        plain = curate.annotate(episode, curate.Task(ROBOMME))
        assert plain.success and follow_labels(plain, memory, id) == plain
        memory.relabel(id, False)
        memory.correct_verdict(id, 1, "failed")
    told = json.loads(cli("annotate", log, "--robot", "robomme", "--memory", store, "--json").stdout)
    expected = [one.verdict for one in plain.segments]
    expected[1], expected[-1] = "failed", "unknown"
    assert (told["success"], [one["verdict"] for one in told["segments"]]) == (False, expected)


def test_colours_are_labelled_in_the_order_they_were_taken(shared_data):
    check_against_the_simulator(shared_data / "robomme" / "BinFill-train-02")


def test_cut_at_the_verdicts_each_row_has_the_subgoal_of_a_live_run(episodes):
    (episode,) = read_log(episodes / "PickXtimes-train-04")
    live, told = Progress(gm.parse_instruction(episode.instruction), ROBOMME), []
    for frame in episode.frames(ROBOMME):
        live.update(frame)
        told.append((live.subgoal or live.plan[-1]).text)

    def labels(**cut):
        segments = curate.annotate(episode, curate.Task(ROBOMME), **cut).segments
        return [segment.text for segment in segments for _ in range(segment.start, segment.stop)]

    assert labels() == told != labels(cut="release")


def test_few_images_are_looked_at_and_none_by_signals_alone(episodes, monkeypatch):
    looks, look = [], Video.__getitem__
    monkeypatch.setattr(Video, "__getitem__", lambda video, row: looks.append(row) or look(video, row))
    (episode,) = read_log(episodes / "PickXtimes-train-04")
    curate.annotate(episode, curate.Task(ROBOMME), "proprioception")
    assert not looks
    curate.annotate(episode, curate.Task(ROBOMME))
    assert 0 < len(looks) < 2 * episode.length / 4


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 0.037, 0.08]), st.sampled_from([1, 3, 20, 60])), min_size=1, max_size=12
    )
)
def test_labels_by_the_signals_are_the_verdicts_of_a_replay(tmp_path_factory, rests):
    widths = np.repeat(*zip((0.08, 20), *rests, (0.08, 20), strict=True))
    episode = Episode("a", tmp_path_factory.getbasetemp(), len(widths), {"gripper_width": widths})
    task = curate.Task(ROBOMME, "put nine cubes into the bin")
    events = Progress(task.plan(episode), ROBOMME, verify="proprioception").replay(episode.frames(ROBOMME))
    segments = curate.annotate(episode, task, "proprioception").segments
    assert [(s.subgoal, s.verdict) for s in segments if s.verdict != "unknown"] == [
        (event.subgoal, event.verdict) for event in events if event.verdict != "unknown"
    ]


def test_without_a_target_labels_go_on_but_nothing_is_called_a_success(episodes):
    (episode,) = read_log(episodes / "BinFill-train-05")
    annotation = curate.annotate(episode, curate.Task(ROBOMME, "put two cubes in the crate"))
    assert [(segment.subgoal, segment.verdict) for segment in annotation.segments][:4] == [
        (0, "failed"),
        (0, "achieved"),
        (1, "unknown"),
        (2, "failed"),
    ]
    assert annotation.success is None


def test_an_attempt_that_stays_unjudged_keeps_its_reason(episodes):
    (episode,) = read_log(episodes / "BinFill-train-05")
    signals = {key: column[:114] for key, column in episode.signals.items()}
    cameras = {key: [footage[row] for row in range(114)] for key, footage in episode.cameras.items()}
    task = curate.Task(ROBOMME, "put the cube in the crate", {"crate": Recording.numbered().front[5]})
    last = curate.annotate(replace(episode, length=114, signals=signals, cameras=cameras), task).segments[-1]
    assert (last.kind, last.stop, last.verdict) == ("place", 114, "unknown")
    assert "crate" in last.reason


def test_without_cameras_labels_go_by_the_signals_with_one_warning(cli, tmp_path):
    for name in "ab":
        writers.folder(tmp_path / name, Recording.numbered(80), videos=False)
    done = cli("annotate", tmp_path, "--robot", "robomme")
    assert done.stdout.splitlines()[0] == "a: unknown, 0 of 2 attempts failed"
    assert done.stdout.count("unknown   put it into the bin") == 2
    assert done.stderr.count("no outcome is verified") == 1


def test_the_table_has_the_prompts_of_a_live_run_and_a_vocabulary_that_checks_them(cli, episodes, tmp_path):
    profile = f'extends = "robomme"\n[prompt]\ntemplate = "{TEMPLATE}"\nvocabulary = "labels.vocabulary.txt"'
    (tmp_path / "robot.toml").write_text(profile)
    log = episodes / "BinFill-train-05"
    done = cli("annotate", log, "--robot", "robot.toml", "--out", "labels.csv", "--json", cwd=tmp_path)
    with (tmp_path / "labels.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    printed = json.loads(done.stdout)
    assert [row["verdict"] for row in rows] == [segment["verdict"] for segment in printed["segments"]]
    assert (rows[0]["verdict"], rows[0]["success"]) == ("failed", "1")
    agent = gm.Agent(None, tmp_path / "robot.toml")
    agent.reset(printed["instruction"])
    assert agent.condition({})["simple_subgoal"] == rows[0]["prompt"]
    with pytest.raises(PlanError, match="not trained on"):
        agent.reset("put two red cubes into the bin")


def demonstrations():
    """Two that carry the cube, and between them one that closes on nothing."""
    made = [Recording.numbered(80, first) for first in (0, 80, 160)]
    for recording in made:
        recording.hand[:, :2] = 0
    made[2].hand[:, 1] = 0.01
    return [made[0], made[1].with_widths(np.where(made[1].width < 0.08, 0, 0.08)), made[2]]


def label(log, out, robot):
    task = curate.Task(robot)
    annotations = (curate.annotate(episode, task, "proprioception") for episode in read_log(log))
    return curate.write_labels((a for a in annotations if a.success), log, out, robot.prompt)


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def in_the_prompt():
    return gm.load_robot("robomme", prompt={"subgoal_key": None, "template": TEMPLATE})


@pytest.mark.parametrize("cameras", ["video", "image"])
@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_a_copy_keeps_only_successes_and_leaves_its_source_alone(version, cameras, tmp_path):
    log = writers.lerobot(tmp_path / "set", *demonstrations(), version=version, cameras=cameras)
    before = contents(log)
    vocabulary = label(log, tmp_path / "copy", ROBOMME)
    assert contents(log) == before
    assert vocabulary.read_text().splitlines() == ["pick up the cube", "put it into the bin"]
    copied = list(read_log(tmp_path / "copy"))
    assert [number_in(episode.views(ROBOMME)["front"][7]) for episode in copied] == [7, 167]
    assert {episode.instruction for episode in copied} == {"put the cube in the bin"}
    rows = pq.read_table(tmp_path / "copy" / "data").to_pydict()
    assert (rows["index"], rows["episode_index"]) == (list(range(160)), [0] * 80 + [1] * 80)
    assert rows["simple_subgoal"][::40] == ["pick up the cube", "put it into the bin"] * 2


def test_the_command_copies_a_dataset_and_flags_the_rows_of_a_failed_attempt(cli, tmp_path):
    log = writers.lerobot(tmp_path / "set", *demonstrations(), cameras=None)
    command = ["annotate", log, "--robot", "robomme", "--verify", "proprioception"]
    assert "Wrote 3 of 3" in cli(*command, "--out", tmp_path / "all").stdout
    assert "Wrote 2 of 3" in cli(*command, "--out", tmp_path / "best", "--only-successes").stdout
    assert [bool(e.signals["failed_attempt"][20, 0]) for e in read_log(tmp_path / "all")] == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("out", "cause"),
    [("set/copy", "never changed"), ("set", "never changed"), ("taken", "exists"), ("new", "No episode")],
)
def test_nothing_is_overwritten_or_left_half_written(out, cause, tmp_path):
    log = writers.lerobot(tmp_path / "set", demonstrations()[1], cameras=None)
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "mine").touch()
    before = contents(tmp_path)
    with pytest.raises(LogError, match=cause):
        label(log, tmp_path / out, ROBOMME)
    assert contents(tmp_path) == before and len(list(tmp_path.iterdir())) == 2


def test_a_name_stays_text_in_a_spreadsheet(tmp_path):
    recording = replace(demonstrations()[0], instruction="pick up the cube")
    label(writers.folder(tmp_path / "=1+1", recording, videos=False), tmp_path / "labels.csv", ROBOMME)
    assert (tmp_path / "labels.csv").read_text().splitlines()[1].startswith("'=1+1,0,")


@pytest.mark.full
@pytest.mark.parametrize(
    ("cameras", "robot"), [("video", in_the_prompt()), ("image", ROBOMME)], ids=["video", "image"]
)
@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_the_lerobot_package_loads_the_copy(version, cameras, robot, tmp_path):
    recordings = demonstrations()
    label(
        writers.by_lerobot(tmp_path / "set", *recordings, version=version, cameras=cameras),
        tmp_path / "copy",
        robot,
    )
    loaded = writers.real_lerobot(version, "load", tmp_path / "copy")
    rows, state = loaded["rows"], np.concatenate([recordings[0].state, recordings[2].state])
    assert loaded["version"] == version
    assert [row["observation.state"] for row in rows] == pytest.approx(state, abs=1e-6)
    brightness = np.concatenate([recordings[0].front, recordings[2].front]).mean(axis=(1, 2, 3))
    assert [row["front"] for row in rows] == pytest.approx(brightness, abs=4)
    prompts = [row[robot.prompt.subgoal_key or "task"] for row in rows[::40]]
    subgoals = ["pick up the cube", "put it into the bin"] * 2
    assert prompts == [
        robot.prompt.template.format(task="put the cube in the bin", subgoal=s) for s in subgoals
    ]
    assert loaded["stats"]["mean"] == pytest.approx(state.mean(axis=0), abs=1e-5)
    assert loaded["stats"]["std"] == pytest.approx(state.std(axis=0), abs=1e-4)
