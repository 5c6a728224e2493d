"""Real models: DINOv2, and SmolVLM-256M behind `transformers serve`. They prove the plumbing, not a gain."""

import json
import socket
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import groundmem as gm
from groundmem.lessons import Notebook, Preamble
from groundmem.lessons.rounds import VlmPolicy, check
from groundmem.sim.reach import Reach, play

pytestmark = pytest.mark.full

TOOLS = Path(__file__).parents[2] / ".tools" / "vlm"


@pytest.fixture(scope="module")
def smolvlm(tmp_path_factory):
    assert (TOOLS / "ready").exists(), "Run .ci/vlm first."
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    model, log = str(TOOLS / "SmolVLM-256M-Instruct"), tmp_path_factory.mktemp("vlm") / "log"
    command = [TOOLS / "bin" / "transformers", "serve", model, "--host", "127.0.0.1", "--port", str(port)]
    with (
        log.open("w") as out,
        subprocess.Popen([*command, "--dtype", "float32"], stdout=out, stderr=out) as server,
    ):
        try:
            while not listening(port):
                assert server.poll() is None, log.read_text()
                time.sleep(0.5)
            yield gm.Chat(f"http://127.0.0.1:{port}", model, max_tokens=80, timeout=900, retries=2)
        finally:
            server.kill()


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize(("name", "colour"), [("red", (230, 0, 0)), ("blue", (0, 0, 230))])
def test_the_model_sees_the_image(smolvlm, name, colour):
    image = np.full((64, 64, 3), colour, np.uint8)
    assert name in smolvlm.ask([image, "What colour is this? Answer in one word."]).lower()


def test_a_recap_is_written_and_then_read_by_the_policy(smolvlm):
    """A model this small may ramble until it is cut off, which costs the policy its round and no more."""
    env, policy = Reach(rounds=1), VlmPolicy(replace(smolvlm, max_tokens=24, retries=0))
    with gm.Memory(":memory:") as memory:
        notebook = Notebook(memory, gm.Lessons(vlm=smolvlm, images=1))
        first = play(env, policy, 0, notebook)["only"]
        plain = memory.get(first.experience.id).lesson
        notebook.wait(3600)
        recap = memory.get(first.experience.id).lesson
        second = play(env, policy, 1, Notebook(memory, gm.Lessons(images=1)))["only"]
    assert recap != plain and 0 < len(recap.split()) <= 100
    (lesson,) = second.experience.preamble.lessons
    assert (lesson.text, len(lesson.images)) == (recap, 1)
    check(second.rounds[0].prompt)
    assert second.rounds[0].distance is not None


def test_the_model_reads_the_preamble(smolvlm):
    with gm.Memory(":memory:") as memory:
        memory.add(state=[0], lesson="The key is hidden in the teapot.")
        preamble = Preamble.of(memory, memory.recall(state=[0]), gm.Lessons())
    assert "teapot" in smolvlm.ask([*preamble.parts, "Where is the key hidden? Answer briefly."]).lower()


def test_dinov2_gives_the_keys_of_transformers_own_model():
    import torch
    from transformers import AutoModel

    image = Reach().reset(seed=0)[0]["front"][16:240, 16:240]
    mean, spread = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    pixels = ((torch.tensor(image) / 255 - mean) / spread).permute(2, 0, 1)[None]
    expected = AutoModel.from_pretrained("facebook/dinov2-small")(pixels).last_hidden_state[:, 0]
    assert np.allclose(gm.Dinov2("small", device="cpu").encode([image]), expected.detach(), atol=1e-3)


def test_a_reembedded_store_finds_an_episode_by_its_looks(cli, tmp_path, server):
    store, policy = tmp_path / "reach.mem", VlmPolicy(gm.Chat(server.url))
    with gm.Memory(store) as memory:
        notebook = Notebook(memory, gm.Lessons())
        play(Reach(rounds=1), policy, 0, notebook)
        turns = play(Reach("TwoArmReach", rounds=1), policy, 0, notebook)
    assert cli("memory", "reembed", store, "--encoder", tmp_path / "nothing").returncode == 1
    done = cli("memory", "reembed", store, "--json")
    assert json.loads(done.stdout) == {"encoder": "facebook/dinov2-small", "memories": 3, "keyed": 3}
    (key,) = gm.Dinov2().encode([Reach("TwoArmReach").reset(seed=1)[0]["front"]])
    with gm.Memory(store, encoder="facebook/dinov2-small") as memory:
        assert {one.id for one in memory.recall(key, k=2).chosen} == {t.experience.id for t in turns.values()}
