import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from websockets.sync.server import serve

from groundmem.errors import StudyError
from groundmem.memory import Memory
from groundmem.models.wire import pack
from groundmem.study import Outcome
from groundmem.study.registration import StudyFile
from groundmem.study.stats.power import forecast


def registered_after_running(path):
    file = StudyFile(path)
    file.check()
    journal = file.journal()
    journal.open()
    for trial in file.study.trials():
        if not journal.find(trial):
            journal.add(trial, Outcome(True))
    return file.registered("H1", file.journal())


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("seeds = 12", "seed = 12"), "unknown field `seed`"),
        (("seeds = 12", "seeds = 0"), "at least one"),
        (("seeds = 12", "seeds = [1, 1]"), "listed twice"),
        (("seeds = 12", "seeds = 900_000"), "the limit is 1,000,000"),
        (("seeds = 12", "seeds = 12\nversion = 2"), "version 2"),
        (("seeds = 12", "seeds = 12\nteacher = 90"), "write 90% as 0.9"),
        (("seeds = 12", "seeds = "), "not valid TOML"),
        (('"memory", "none"', '"memory", "nome"'), "'nome', which is not among 'none', 'memory'"),
        (('"memory", "none"', '"memory"'), "one arm and a floor"),
        (("= 0.2", "= 20"), "Write ten points of success as 0.1"),
        (("= 0.2", "= 0.2\nalpha = 0.06"), "spend 0.06 of an alpha of 0.05"),
        (("= 0.2", "= 0.2\nsequential = true\nscore = 'x'"), "only one of"),
        (("minimum_effect = 0.2", ""), "hypothesis 'H1'.* `minimum_effect`"),
    ],
)
def test_slips_in_the_file_are_named(study_file, edit, message):
    with pytest.raises(StudyError, match=rf"s\.toml.*{message}"):
        StudyFile(study_file(edit))


def test_settings_overlay_and_alpha_is_shared(study_file):
    text = """
    seeds = 3
    first_seed = 10
    alpha = 0.06
    settings = {a = 1, nested = {x = 1, y = 1}}
    tasks.t = {a = 2, nested.x = 2}
    arms = {short = {seeds = 1, nested.y = 3}, long = {}}
    hypotheses.H1 = {arms = ["long", "short"], minimum_effect = 0.1, alpha = 0.01}
    hypotheses.H2 = {arms = ["long"], floor = 0.3, minimum_effect = 0.1}
    hypotheses.H3 = {arms = ["short"], floor = 0.3, minimum_effect = 0.1}
    """
    study = StudyFile(study_file(text=text)).study
    assert [(t.arm, t.seed) for t in study.trials()] == [
        ("short", 10),
        ("long", 10),
        ("long", 11),
        ("long", 12),
    ]
    assert study.trials()[0].settings == {"a": 2, "nested": {"x": 2, "y": 3}}
    assert [len(study.trials(claim)) for claim in study.hypotheses.values()] == [2, 3, 1]
    assert [claim.alpha for claim in study.hypotheses.values()] == [0.01, 0.025, 0.025]


def test_power_says_how_many_trials_would_do(study_file, command):
    plan = command("study", "power", study_file(), "--json")["H1"]
    assert plan["power"] < 0.1
    assert 93 < plan["trials_needed"] < 115  # An unpaired z test needs 93; McNemar's correction costs some.
    study = StudyFile(study_file(("seeds = 12", f"seeds = {plan['trials_needed']}"))).study
    enough = forecast(study, study.hypotheses["H1"])
    assert (enough.power, enough.detectable) == pytest.approx((0.8, 0.2), abs=0.006)


def test_power_for_scores_is_the_paired_t_tests(study_file):
    study = StudyFile(study_file(("= 0.2", "= 1\nscore = 'blocks'\nspread = 2"))).study
    assert forecast(study, study.hypotheses["H1"]).trials_needed == 34  # The textbook figure for d = 0.5.


@pytest.mark.parametrize("changed", ["hypotheses in s.toml", "code lab", "buffer b.mem", "file weights"])
def test_a_change_after_the_lock_needs_an_amendment(study_file, command, changed):
    path = study_file(("seeds = 12", "seeds = 2\npin = ['weights']"), ("0.95", "0.95\nmemory = 'b.mem'"))
    path.with_name("weights").write_text("1")
    with Memory(path.with_name("b.mem")) as memory:
        memory.add([1.0, 0.0])
        command("study", "lock", path)
        memory.recall([1.0, 0.0])
        path.write_text(f"# Comments and decision cards change nothing.\n{path.read_text()}")
        if changed.startswith("buffer"):
            memory.add([0.0, 1.0])
    edits = {"hypotheses": ("s.toml", "sequential = true"), "code": ("lab.py", "#"), "file": ("weights", "2")}
    if edit := edits.get(changed.split()[0]):
        with path.with_name(edit[0]).open("a") as file:
            file.write(edit[1])
    with pytest.raises(StudyError, match=f"UTC: {changed}\\. Undo that"):
        command("study", "run", path)
    assert not path.with_name("calls.txt").exists()
    amendment = command("study", "amend", path, "--reason", "a slip", "--json")
    assert (amendment["changed"], amendment["reason"]) == ([changed], "a slip")
    assert re.match(r"20\d\d-\d\d-\d\d ", amendment["date"])
    StudyFile(path).check()


def test_an_amendment_before_any_trial_keeps_a_hypothesis_registered(study_file):
    StudyFile(study_file()).lock()
    with pytest.raises(StudyError, match="Nothing has changed"):
        StudyFile(study_file()).amend("why not")
    path = study_file(("= 0.2", "= 0.3"))
    with pytest.raises(StudyError, match="Changed since"):
        StudyFile(path).lock()
    StudyFile(path).amend("a larger effect")
    assert registered_after_running(path)


@pytest.mark.parametrize(
    ("edit", "registered"),
    [
        (("= 0.2", "= 0.1"), False),
        (("seeds = 12", "seeds = 13"), False),
        (("0.95", "0.99"), False),
        (("[arms.none]", "[arms.extra]\nrate = 0.5\n[arms.none]"), True),
    ],
)
def test_what_is_changed_after_seeing_results_is_exploratory(study_file, edit, registered):
    StudyFile(study_file()).lock()
    assert registered_after_running(study_file())
    assert StudyFile(study_file(edit)).amend("hindsight").trials_done == 24
    assert registered_after_running(study_file(edit)) == registered


def test_locking_after_the_run_registers_nothing(study_file):
    assert not registered_after_running(study_file())
    StudyFile(study_file()).lock()
    assert not registered_after_running(study_file())


def test_a_lock_holds_no_password_and_a_new_one_is_no_amendment(study_file):
    for password in ("Xk3/Zq9", "another"):
        path = study_file(("0.95", f"0.95\nserver = 'ws://robot:{password}@127.0.0.1:1'"))
        StudyFile(path).lock()
        assert password not in path.with_name("s.lock.json").read_text()
    assert registered_after_running(path)


def test_a_study_cannot_pin_its_own_folder(study_file):
    path = study_file(("seeds = 12", "seeds = 12\npin = ['.']"))
    with pytest.raises(StudyError, match="writes its results there"):
        StudyFile(path).lock()
    assert not path.with_name("s.lock.json").exists()


@pytest.mark.parametrize("keep", [False, True])
def test_results_of_other_code_are_run_again_unless_someone_vouches_for_them(study_file, command, keep):
    path = study_file()
    command("study", "lock", path), command("study", "run", path)
    code = path.with_name("lab.py")
    code.write_text(code.read_text() + "\n\ndef coin(trial):\n    return False\n")
    command("study", "amend", path, "--reason", "a new coin", *["--keep-results"] * keep)
    command("study", "run", path)
    found = command("study", "report", path, "--json")
    assert (found["done"], found["arms"]["memory"]["mean"] > 0) == (24, keep)
    assert found["findings"][0]["verdict"] == ("supported" if keep else "exploratory")


def test_the_lock_covers_what_a_lone_module_imports(study_file):
    path = study_file()
    with path.with_name("lab.py").open("a") as file:
        file.write("\n\ndef later():\n    import aim\n")
    path.with_name("aim.py").write_text("from gains.arm import P")
    path.with_name("gains").mkdir()
    (path.parent / "gains/arm.py").write_text("P = 1")
    StudyFile(path).lock()
    path.with_name("unrelated.py").write_text("")
    (path.parent / "gains/arm.py").write_text("P = 2")
    with pytest.raises(StudyError, match=r"UTC: code gains\. Undo"):
        StudyFile(path).check()


@pytest.mark.parametrize("up_at_the_lock", [True, False])
def test_the_lock_covers_what_a_policy_server_says_of_itself(study_file, command, up_at_the_lock):
    state = {"up": up_at_the_lock, "checkpoint": "20k"}

    def answer(connection):
        if state["up"]:
            connection.send(pack({"checkpoint": state["checkpoint"]}))
            for _ in connection:
                connection.send(pack({"actions": [[1]]}))

    with serve(answer, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.socket.getsockname()[1]}"
        settings = f"environment = 'lab:Walk', agent = false, policy = 'ws://{address}'"
        path = study_file(('trial = "lab:coin"', f"settings = {{{settings}}}"), ("rate =", "steps = 9 #"))
        command("study", "lock", path)
        state["up"] = True
        command("study", "run", path)
        state["up"] = False
        StudyFile(path).check()
        assert command("study", "report", path, "--json")["findings"][0]["verdict"] != "exploratory"
        state.update(up=True, checkpoint="30k")
        with pytest.raises(StudyError, match=f"UTC: server ws://{address}\\. Undo"):
            command("study", "run", path)
        assert StudyFile(path).amend("new weights").outdates


def test_the_lock_covers_the_model_that_a_vlm_server_lists(study_file):
    class Models(BaseHTTPRequestHandler):
        model = "small"

        def do_GET(self):
            self.send_response(200), self.end_headers()
            self.wfile.write(json.dumps({"data": [{"id": self.model}]}).encode())

    with HTTPServer(("127.0.0.1", 0), Models) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        vlm = f"settings.agent.lessons.vlm = 'http://127.0.0.1:{server.server_port}/v1'"
        path = study_file(('trial = "lab:coin"', vlm))
        StudyFile(path).lock()
        Models.model = "large"
        with pytest.raises(StudyError, match="UTC: server http://127"):
            StudyFile(path).check()
        server.shutdown()
