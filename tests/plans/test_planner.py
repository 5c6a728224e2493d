import json

import numpy as np
import pytest
from msgspec.structs import replace

import groundmem as gm
from groundmem.plans import planning
from groundmem.robot import Prompt
from groundmem.verifiers.before_after import in_full
from tests.stage import Stage, robot

TASK = "tidy the table"
GRASP = {"kind": "grasp", "text": "pick up the block", "object": "block"}
PLACE = {"kind": "place", "text": "put it in the bowl", "object": "block", "relation": "in", "target": "bowl"}


def answer(*subgoals, **more):
    return json.dumps({"subgoals": subgoals, **more})


class Policy(list):
    def __call__(self, observation):
        self.append(observation)
        return {"actions": np.full((3, 4), 0.5)}


@pytest.fixture
def step():
    return Stage().steps[0]


def test_the_arm_is_held_until_the_plan_comes_and_the_trace_keeps_it(server, tmp_path):
    server.script, stage, policy = [answer(GRASP, PLACE)], Stage(), Policy()
    targets, steps = {"bowl": stage.picture()}, stage.pick().put().steps
    server.go.clear()
    with gm.Agent(policy, robot(), tmp_path / "m.mem", planner=server.url) as agent:
        agent.reset(TASK, targets)
        assert np.allclose(agent.infer(steps[0])["actions"][0, :3], steps[0]["hand"])
        assert (agent.planning, agent.holding, agent.plan, policy) == (True, True, None, [])
        server.go.set()
        agent.wait()
        agent.save(tmp_path / "episode")
        agent.resume(tmp_path / "episode")
        for step in steps:
            agent.infer(step)
        assert agent.done
        assert policy[0]["prompt"] == "tidy the table. Current subgoal: pick up the block"
        assert agent.plan[1].recoverable is False
        id = agent.finish()
        recorded = agent.memory.trace(id)["planner"]
    assert server.url in recorded["name"]
    assert [subgoal["target"] for subgoal in recorded["subgoals"]] == [None, "bowl"]
    assert server.requests[0]["response_format"]["type"] == "json_schema"


@pytest.mark.parametrize(
    ("instruction", "manner", "success"),
    [
        ("the block belongs in the bowl", None, True),
        ("the block belongs in the bowl upside down", None, None),
        ("the block belongs in the bowl upside down", "upside down", None),
        ("the block belongs in the bowl, inverted", None, None),
        ("the small block belongs in the bowl", None, None),
        ("the block belongs under the bowl", None, None),
    ],
)
def test_what_a_plan_leaves_out_of_its_instruction_is_not_confirmed(server, instruction, manner, success):
    server.script, stage = [answer(GRASP, {**PLACE, "manner": manner})], Stage()
    with gm.Agent(None, robot(), ":memory:", planner=server.url) as agent:
        agent.reset(instruction, {"bowl": stage.picture()})
        agent.wait()
        for step in stage.pick().put().steps:
            agent.observe(step)
        assert agent.done
        assert success or (manner or instruction) in in_full(agent.plan[1])  # What a VLM would be asked.
        assert agent.memory.get(agent.finish()).success is success


def move(thing, target, relation="in"):
    return {**GRASP, "object": thing}, {**PLACE, "object": thing, "relation": relation, "target": target}


TWO_MOVES = "the red block belongs in the blue bowl, the pear in the box"
NESTED = "the block belongs in the bowl, the bowl in the box"


@pytest.mark.parametrize(
    ("instruction", "steps", "is_right"),
    [
        (TWO_MOVES, move("red block", "blue bowl") + move("pear", "box"), True),
        (TWO_MOVES, move("blue bowl", "red block") + move("pear", "box"), False),
        (TWO_MOVES, move("blue block", "red bowl") + move("pear", "box"), False),
        (TWO_MOVES, move("red block", "box") + move("pear", "blue bowl"), False),
        ("the block belongs in the bowl", move("block", "box") + move("cup", "bowl"), False),
        ("the block goes to the bowl", move("block", "bowl"), True),
        ("the block goes to the bowl", move("block", "bowl", "under"), False),
        ("the block goes to the left of the bowl", move("block", "bowl", "left of"), True),
        ("the block goes to the left of the bowl", move("block", "bowl", "right of"), False),
        ("the bowl needs the block", move("bowl", "block"), False),
        ("the bowl needs the block", move("bowl", "block", None), False),
        ("I want the block out of the bowl", move("block", "bowl"), False),
        ("the block from the box belongs in the bowl", move("block from the box", "bowl"), True),
        (NESTED, move("block", "bowl") + move("bowl", "box"), True),
        (NESTED, move("block", "bowl") + move("box", "bowl"), False),
        ("I need the oven open", [{"kind": "open", "text": "open the oven", "target": "oven"}], True),
    ],
)
def test_a_plan_that_swaps_roles_is_not_confirmed(server, instruction, steps, is_right):
    server.script = [answer(*steps)]
    assert gm.LlmPlanner(server.url).plan(instruction)[-1].manner == (None if is_right else instruction)


def test_an_answer_is_cached_by_instruction_and_image(server, step):
    server.script = [answer(GRASP, PLACE)]
    agent = gm.Agent(None, robot(), planner=gm.LlmPlanner(server.url, sees=True))
    for observation in (step, step, {**step, "front": step["front"][::-1]}):
        agent.reset(TASK)
        agent.observe(observation)
        agent.wait()
        assert len(agent.plan) == 2
    parts = [[part["type"] for part in request["messages"][0]["content"]] for request in server.requests]
    assert parts == [["text", "image_url", "text"]] * 2


def test_the_planner_is_not_asked_what_the_grammar_knows_or_no_plan_can_hold(server):
    agent = gm.Agent(None, robot(), planner=server.url, strict=True)
    agent.reset("put the block in the bowl")
    for instruction in ("never put the block in the bowl", "tidy up if it is late", " ", "tidy " * 500):
        with pytest.raises(gm.Error, match=r"Cannot make a plan|limit"):
            agent.reset(instruction)
    assert (server.requests, len(agent.plan)) == ([], 2)


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("First pick it up.", "no plan: JSON is malformed"),
        ("[]", "Expected `object`"),
        (answer(refusal="Which things?"), "Which things"),
        (answer(GRASP, refusal="I am not sure."), "not sure"),
        (answer({**GRASP, "kind": "teleport"}), "kind 'teleport'"),
        (answer({**GRASP, "speed": 3}), "unknown field `speed`"),
        (answer({**GRASP, "text": " "}), "some text"),
        (answer({**GRASP, "text": "lift\nit"}), "one line"),
        (answer({**GRASP, "text": "lift " * 50}), "at most 200"),
        (answer(PLACE), "nothing was grasped"),
        (answer(GRASP, GRASP), "still full"),
        (answer(GRASP, {**PLACE, "target": None}), "no target"),
        (answer(GRASP, {**PLACE, "relation": "around"}), "around"),
        (answer(GRASP, {**PLACE, "relation": "between"}), "only one thing"),
        (answer(*[GRASP, PLACE] * 21), "limit of 40"),
        (answer({**GRASP, "text": "seize the block"}), "not trained on 'seize the block'"),
        (404, "answered 404"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_answer_is_a_refusal_with_its_reason(server, step, said, reason):
    server.script, policy = [said], Policy()
    prompt = Prompt(template="{subgoal}", vocabulary=(GRASP["text"], PLACE["text"]))
    agent = gm.Agent(policy, replace(robot(), prompt=prompt), planner=server.url)
    with pytest.raises(gm.Error, match=f"The planner gave no plan of '{TASK}'.*{reason}"):
        agent.reset(TASK)
        agent.wait()
    assert (agent.plan, policy) == (None, [])
    assert PLACE["text"] in server.requests[0]["messages"][0]["content"][0]["text"]


def test_a_planner_that_hangs_has_refused(server, step, monkeypatch):
    monkeypatch.setattr(planning, "MAX_WAIT", 0.5)
    server.go.clear()
    agent = gm.Agent(Policy(), robot(), planner=server.url)
    with pytest.raises(gm.Error, match="within"):
        agent.reset(TASK)
        agent.wait()


def test_any_object_with_a_plan_method_is_a_planner():
    class Lookup:
        def plan(self, instruction, image, vocabulary):
            return gm.parse_instruction({TASK: "put the block in the bowl"}[instruction])

    agent = gm.Agent(None, robot(), planner=Lookup())
    agent.reset(TASK, times=2)
    agent.wait()
    assert (agent.plan.task, agent.plan.planner, len(agent.plan)) == (TASK, "Lookup", 4)
    with pytest.raises(gm.Error, match="KeyError"):
        agent.reset("dance")
        agent.wait()
    with pytest.raises(gm.Error, match="A planner is"):
        gm.Agent(None, robot(), planner=3)


@pytest.mark.parametrize("at_reset", [True, False])
@pytest.mark.parametrize("mode", ["subgoal", "shadow", "repeat"])
def test_what_the_grammar_refuses_is_one_step_that_is_told_unchanged(step, caplog, tmp_path, mode, at_reset):
    profile = replace(robot(), prompt=Prompt(mode="repeat")) if mode == "repeat" else robot()
    policy, sent = Policy(), {**step, "prompt": TASK}
    with gm.Agent(policy, profile, tmp_path / "m.mem", shadow=mode == "shadow") as agent:
        agent.reset(TASK if at_reset else None)
        for _ in range(3):
            assert agent.observe(sent) == []
            assert (agent.infer(sent)["actions"] == 0.5).all()
        assert [observation["prompt"] for observation in policy] == [TASK] * 3
        assert (agent.plan.texts, agent.done, agent.holding) == ([TASK], False, False)
        assert sum("judged as one step" in message for message in caplog.messages) == 1
        agent.confirm()
        assert agent.memory.get(agent.finish()).success
        agent.reset("put the block in the bowl")
        assert len(agent.plan) == 2


def test_a_wrong_setting_is_never_passed_through():
    with pytest.raises(gm.Error, match="count"):
        gm.Agent(None, robot(), shadow=True).reset(TASK, times=0)
    with pytest.raises(gm.Error, match="Cannot make a plan"):
        gm.Agent(None, robot(), shadow=True, strict=True).reset(TASK)
    with pytest.raises(gm.Error, match="Cannot make a plan"):
        gm.parse_instruction(TASK)


@pytest.mark.parametrize("name", ["plan.toml", "plan.json"])
def test_the_command_prints_a_plan_and_writes_its_file(cli, tmp_path, name):
    task, path = "put the café's cup left of the plate, then press the button", tmp_path / name
    printed = cli("plan", task, "--out", path).stdout
    assert "object = café's cup, relation = left of, target = plate" in printed
    assert printed.count("verified by") == 3
    assert gm.Plan.load(path) == gm.parse_instruction(task)
    again = cli("plan", "pick up the cup", "--out", path)
    assert (again.returncode, len(gm.Plan.load(path))) == (1, 3)


def test_the_commands_take_a_planner(cli, server, episodes):
    server.script = [f"```json\n{answer(GRASP, PLACE)}\n```"]
    printed = json.loads(cli("plan", TASK, "--planner", server.url, "--json").stdout)
    assert [subgoal["kind"] for subgoal in printed["subgoals"]] == ["grasp", "place"]
    options = "--robot", "robomme", "--instruction", TASK, "--planner", server.url, "--planner-sees", "--json"
    tracked = cli("track", min(path for path in episodes.iterdir() if path.is_dir()), *options)
    assert json.loads(tracked.stdout)["plan"] == [GRASP["text"], PLACE["text"]]
    assert "image_url" in json.dumps(server.requests[-1])
