import json
import shutil

import numpy as np
import pytest

import groundmem as gm
from groundmem import curate
from groundmem.errors import StoreError
from groundmem.logs import map_log, read_log
from tests.logs import writers

TASK = curate.Task(gm.load_robot("robomme"))


def test_an_import_is_stored_as_the_lived_episode_and_is_recalled(episodes):
    (episode,) = read_log(episodes / "BinFill-train-05")
    with gm.Memory(":memory:") as memory:
        imported = curate.import_episode(episode, TASK, memory)
        assert (imported.new, imported.success, memory.cards()) == (True, True, [])
        agent = gm.Agent(None, "robomme", memory)
        agent.reset(episode.instruction)
        for row in range(episode.length):
            columns = (*episode.signals.items(), *episode.cameras.items())
            agent.observe({key: values[row] for key, values in columns}, time=row / episode.rate)
        assert [candidate.id for candidate in agent.recalled.chosen] == [imported.id]
        lived = agent.finish()
        ours, theirs = memory.get(imported.id), memory.get(lived)
        assert (ours.lesson, ours.source) == (theirs.lesson, theirs.source)
        assert ours.tags == {**theirs.tags, "undated": True}
        assert memory.images(imported.id) == memory.images(lived)
        assert memory.trace(imported.id)["signal"]["opening"] == memory.trace(lived)["signal"]["opening"]


def test_the_command_resumes_and_stores_no_episode_twice(cli, tmp_path):
    def run():
        done = cli(
            "memory", "import", "log", "--robot", "robomme", "--memory", "a.mem", "--json", cwd=tmp_path
        )
        return done.returncode, [json.loads(line)["new"] for line in done.stdout.splitlines()]

    for first in range(3):
        writers.folder(tmp_path / "log" / str(first), writers.Recording.numbered(40, first))
    video = tmp_path / "log" / "1" / "front.mp4"
    whole = video.read_bytes()
    video.write_bytes(whole[:500])
    assert run() == (1, [True, True])
    video.write_bytes(whole)
    shutil.copytree(tmp_path / "log" / "0", tmp_path / "log" / "renamed")
    assert run() == (0, [False, True, False, False])
    with gm.Memory(tmp_path / "a.mem") as memory:
        assert len(memory) == 3


def test_an_encoder_keys_what_is_imported(tmp_path):
    class Brightness:
        name = "brightness"

        def encode(self, images):
            return np.array([[image.mean(), 1.0] for image in images])

    (episode,) = read_log(writers.folder(tmp_path / "log", writers.Recording.numbered()))
    with gm.Memory(":memory:") as memory:
        imported = curate.import_episode(episode, TASK, memory, lessons=gm.Lessons(encoder=Brightness()))
        assert (memory.encoder, len(memory.get(imported.id).key)) == ("brightness", 2)


def test_a_store_that_fails_ends_the_import(tmp_path):
    writers.folder(tmp_path / "log", writers.Recording.numbered(), videos=False)
    gm.Memory(tmp_path / "a.mem").close()
    with gm.Memory(tmp_path / "a.mem", read_only=True) as memory, pytest.raises(StoreError):
        list(map_log(tmp_path / "log", lambda episode: curate.import_episode(episode, TASK, memory), print))


def test_a_mistyped_log_makes_no_store(cli, tmp_path):
    done = cli("memory", "import", tmp_path / "lgo", "--robot", "robomme", "--memory", tmp_path / "m.mem")
    assert "lgo does not exist" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("written", "date"),
    [("2023-11-14T22:13:20Z", 1.7e9), (1_700_000_000_000, 1.7e9), ("last Tuesday", None), (None, None)],
)
def test_an_import_keeps_a_folders_own_date(tmp_path, written, date):
    folder = writers.folder(tmp_path / "log", writers.Recording.numbered(), videos=False)
    described = {"instruction": "pick up the cube", "fps": 20, "date": written}
    (folder / "episode.json").write_text(json.dumps(described))
    (episode,) = read_log(folder)
    with gm.Memory(":memory:", clock=lambda: 5.0) as memory:
        assert memory.get(curate.import_episode(episode, TASK, memory).id).time == (date or 5.0)


def test_an_undated_recording_supersedes_no_sighting(episodes):
    (episode,) = read_log(episodes / "BinFill-train-05")
    with gm.Memory(":memory:") as memory:
        imported = curate.import_episode(episode, TASK, memory)
        seen = memory.where("cube")
        assert seen.memory == imported.id and "undated" in seen.how
        note = memory.add(lesson="The cube is on the shelf.", position=(1, 2, 3), time=seen.time - 86_400)
        assert memory.where("cube").memory == note


def test_a_bag_and_a_column_of_unix_time_have_a_date_and_a_run_clock_has_none(tmp_path):
    (bag,) = read_log(writers.bag(tmp_path / "bag", writers.traffic(writers.Recording.numbered(4))))
    assert bag.date == pytest.approx(1.7e9, abs=1)
    for start, date in [(1.7e9, 1.7e9), (0, None)]:
        (tmp_path / "log.csv").write_text(f"time,width\n{start},1\n{start + 0.1},1\n")
        assert [episode.date for episode in read_log(tmp_path / "log.csv")] == [date]
