"""The official client asks `groundmem mcp`, and the command line asks too, about imported recordings."""

import asyncio
import base64
import json
import os
import shutil
import sys
import time
from datetime import datetime

import numpy as np
import pytest

import groundmem as gm
from groundmem import curate
from groundmem.logs import read_log

mcp = pytest.importorskip("mcp")

DAY = 86400


@pytest.fixture(scope="module")
def store(episodes, tmp_path_factory):
    """Two recordings whose cubes go by other names: a mug's from a month ago, and a bowl's from last week."""
    folder = tmp_path_factory.mktemp("asked")
    with gm.Memory(folder / "robot.mem") as memory:
        for name, cube, thing, days in [("BinFill", "red cube", "red mug", 30), ("Pick", "cube", "bowl", 3)]:
            copy = shutil.copytree(next(episodes.glob(f"{name}*")), folder / name)
            described = json.loads((copy / "episode.json").read_text())
            described["instruction"] = described["instruction"].replace(cube, thing)
            described["date"] = datetime.fromtimestamp(time.time() - days * DAY).isoformat()
            (copy / "episode.json").write_text(json.dumps(described))
            (episode,) = read_log(copy)
            curate.import_episode(episode, curate.Task(gm.load_robot("robomme")), memory)
    return folder / "robot.mem"


def converse(server, talk):
    async def run():
        async with mcp.Client(server) as client:
            await talk(client)

    asyncio.run(run())


async def ask(client, tool, **arguments):
    """The answer's JSON, and its pictures."""
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    text, *pictures = result.content
    return json.loads(text.text), [base64.b64decode(picture.data) for picture in pictures]


def true_attempts(store, name, kind):
    attempts = json.loads((store.with_name(name) / "truth.json").read_text())["attempts"]
    return [attempt for attempt in attempts if attempt["kind"] == kind]


def test_a_client_learns_where_the_mug_is_and_which_bowl_grasps_failed_last_week(store):
    async def talk(client):
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert names == {"search", "where", "episode", "failures", "facts"}

        seen, [frame] = await ask(client, "where", name="red mug")
        assert (seen["how"], round(seen["age"] / DAY)) == ("put in the bin", 30)
        [placed] = true_attempts(store, "BinFill", "place")
        hand = np.loadtxt(store.with_name("BinFill") / "signals.csv", delimiter=",", skiprows=1)[:, 1:4]
        assert seen["position"] == pytest.approx(hand[placed["start"]], abs=0.02)
        assert seen["image"].startswith("front-") and frame.startswith(b"\xff\xd8")
        [first, *_], _ = await ask(client, "search", text="where did I last see the red mug?")
        assert first["id"] == seen["memory"]

        [failed], _ = await ask(client, "failures", kind="grasp", object="bowl", since="7d")
        [missed] = [one for one in true_attempts(store, "Pick", "grasp") if not one["achieved"]]
        assert missed["start"] <= failed["frame"] <= missed["end"] + 20
        assert (await ask(client, "failures", object="mug", since="7d"))[0] == []
        assert len((await ask(client, "failures", object="mug"))[0]) == 1
        [fact], _ = await ask(client, "facts", kind="grasp", object="bowl")
        assert (fact["failures"], fact["count"], fact["episodes"]) == (1, 5, [failed["episode"]])

        episode, pictures = await ask(client, "episode", id=failed["episode"])
        assert (failed in episode["attempts"], len(pictures)) == (True, 3)

        for tool, arguments, message in [
            ("search", {"since": "lately"}, "such as 7d"),
            ("episode", {"id": "nothing"}, "no memory"),
            ("add_lesson", {"text": "Hello."}, "Unknown tool"),
        ]:
            refused = await client.call_tool(tool, arguments)
            assert refused.is_error and message in refused.content[0].text

    before = store.read_bytes()
    arguments = ["-m", "groundmem", "mcp", str(store)]
    converse(mcp.StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ)), talk)
    assert store.read_bytes() == before


def test_a_store_that_may_be_written_takes_lessons_and_outcomes(store, tmp_path):
    from groundmem.mcp import server

    async def talk(client):
        seen, _ = await ask(client, "where", name="mug")
        await ask(client, "set_outcome", id=seen["memory"], outcome="failure")
        assert memory.get(seen["memory"]).success is False
        await ask(client, "add_lesson", text="The red mug is on the shelf now.", position=[1, 2, 3])
        assert (await ask(client, "where", name="mug"))[0]["position"] == [1, 2, 3]

    with gm.Memory(shutil.copy(store, tmp_path)) as memory:
        converse(server(memory), talk)


def test_the_command_line_answers_the_same_questions(store, cli, tmp_path):
    def run(command, *arguments):
        return cli("memory", command, store, *arguments)

    assert "red mug: put in the bin at (" in run("where", "red mug", "--out", tmp_path / "mug.jpg").stdout
    assert (tmp_path / "mug.jpg").read_bytes().startswith(b"\xff\xd8")
    [failed] = json.loads(
        run("attempts", "--kind", "grasp", "--verdict", "failed", "--since", "1w", "--json").stdout
    )
    assert run("search", "bowls", "--words-only", "--until", "2d").stdout.startswith(failed["episode"])
    assert "grasp the blue bowl failed 1 of 5 times" in run("facts").stdout
    assert run("search", "--near", "here").stderr == "error: --near takes x,y,z in metres, not 'here'.\n"
