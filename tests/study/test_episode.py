import threading

import pytest
from websockets.sync.server import serve

from groundmem import Agent, Memory
from groundmem.errors import StudyError
from groundmem.models.wire import pack, unpack
from groundmem.sim import StandIn
from groundmem.study import Trial
from groundmem.study.episode import run_episodes

WALK = {
    "environment": "tests.study.lab:Walk",
    "policy": "tests.study.lab:stride",
    "agent": False,
    "stride": 2,
}
TABLETOP = {
    "environment": "groundmem.sim:groundmem/PickXtimes-v0",
    "environment_options": {"count": 1, "faults": 0, "lazy_images": True},
    "policy": "groundmem.sim:StandIn",
    "robot": "tabletop",
}


def play(settings, **changes):
    return run_episodes(Trial("task", "arm", 7, settings | changes))


def test_a_stride_of_each_chunk_runs_and_the_environment_scores():
    outcome = play(WALK)
    assert (outcome.success, outcome.start, outcome.measures) == (1, (7,), {"steps": 3})
    assert not play(WALK, stride=3).success
    assert not play(WALK, steps=2).success


def test_a_policy_may_be_a_server():
    seen = []

    def answer(connection):
        connection.send(pack({}))
        for message in connection:
            seen.append(unpack(message)["place"])
            connection.send(pack({"actions": [[1], [1], [9]]}))

    with serve(answer, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert play(WALK, policy=f"ws://127.0.0.1:{server.socket.getsockname()[1]}").success
    assert seen == [0, 2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"environment_options": {"scored": False}}, "must put `success` in its info"),
        ({"environment_options": {"typo": 1}}, "unexpected keyword argument 'typo'"),
        ({"polcy": "x"}, "unknown field `polcy`"),
        ({"agent": True}, "needs `robot`"),
    ],
)
def test_a_wrong_setting_is_not_a_crash(changes, message):
    with pytest.raises(StudyError, match=message):
        play(WALK, **changes)


def test_the_verifier_under_test_does_not_score():
    misses = {"environment_options": TABLETOP["environment_options"] | {"faults": {"misplace": 1}}}
    assert play(TABLETOP).success
    fooled = play(TABLETOP, **misses, agent={"verify": "attempts"})
    assert not fooled.success
    assert fooled.measures["believed_success"] == 1


def test_a_buffer_stays_frozen_and_a_run_learns_in_a_copy(tmp_path, monkeypatch):
    with Memory(tmp_path / "b.mem") as memory:
        memory.add(state=[0, 0, 0], time=123)
        before = memory.content_hash()
    sizes, finish = [], Agent.finish

    def spy(agent):
        finish(agent)
        sizes.append((len(agent.memory), agent.recalled.time))

    monkeypatch.setattr(Agent, "finish", spy)
    assert play(TABLETOP, memory=str(tmp_path / "b.mem")).curve == ()
    assert play(TABLETOP, memory=str(tmp_path / "b.mem"), episodes=2).curve == (1, 1)
    assert sizes == [(1, 123), (2, 123), (3, 123)]
    with Memory(tmp_path / "b.mem") as memory:
        assert memory.content_hash() == before


def test_an_arm_turns_lessons_on_from_plain_settings(monkeypatch):
    prompts, infer = [], StandIn.infer
    monkeypatch.setattr(
        StandIn, "infer", lambda self, seen: prompts.append(str(seen.get("past"))) or infer(self, seen)
    )
    play(TABLETOP, episodes=2, agent={"lessons": {"key": "past", "k": 1, "min_successes": 1, "images": 0}})
    assert "subgoals done" not in prompts[0]
    assert "subgoals done" in prompts[-1]
    with pytest.raises(StudyError, match="Corrections need the checkpoint's name"):
        play(TABLETOP, episodes=2, agent={"corrections": {"checkpoint": "", "calibration": "May"}})
