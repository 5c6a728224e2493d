"""`evaluate` on recordings: what it counts, what it judges again, and what labels do."""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import requests

import groundmem as gm
from groundmem import curate
from groundmem.curate.evaluating import Evaluation
from groundmem.curate.evaluation import in_order, rollouts
from groundmem.curate.tracking import Replay
from groundmem.logs import find_log, read_log
from tests.logs import writers
from tests.logs.writers import Recording

ROBOT = gm.load_robot("robomme")


def to_label(memory):
    return [one.id for one in in_order(rollouts(memory)) if not one.labelled]


def write(log, unseen, missed, first=0):
    """Placements that nothing can verify, and then grasps that close on nothing."""
    for number in range(unseen + missed):
        recording = Recording.numbered(80, first + number)
        if number >= unseen:
            recording = recording.with_widths([0.08] * 20 + [0] * 40 + [0.08] * 20)
        writers.folder(log / f"run-{number}", recording)
    return log


class Lenient:
    def judge(self, attempt):
        return gm.Verdict("achieved", "it looks fine")


class Judge:
    """Evaluates a log as the command does, and notes how many examples each episode was judged with."""

    def __init__(self, log, store):
        self.log, self.store, self.verify = log, str(store), "evidence"

    def __call__(self, labels=None, settings="", instruction=None, stop_after=None):
        seen = {}

        class Noting(Replay):
            def begin(self, episode):
                assert episode.name not in seen
                seen[episode.name] = len(self._examples())
                return super().begin(episode)

        replay = Noting(curate.Task(ROBOT, instruction), 1, lambda: self.verify, memory=self.store)
        with gm.Memory(self.store) as memory:
            evaluation = Evaluation(memory, [find_log(self.log)], settings, instruction, pytest.fail)
            evaluation.label(labels or {})
            for done, _ in enumerate(evaluation.judge(evaluation.due(anew=True), lambda _: replay), 1):
                if done == stop_after:
                    break
            self.order = in_order(evaluation.rollouts)
        return seen


@pytest.fixture
def judge(tmp_path):
    return Judge(write(tmp_path / "night", 2, 2), tmp_path / "night.mem")


def test_it_resumes_and_judges_only_what_has_changed(judge):
    assert list(judge(stop_after=1)) == ["run-0"]
    assert list(judge()) == ["run-1", "run-2", "run-3"]
    shutil.copytree(judge.log / "run-0", judge.log / "copy")
    assert judge() == {} and len(judge.order) == 5
    shutil.rmtree(judge.log / "run-1")
    writers.folder(judge.log / "run-1", Recording.numbered(80, 50))
    assert list(judge()) == ["run-1"] and len(judge.order) == 5
    assert len(judge(settings="other")) == 4


def test_a_label_teaches_the_others_but_moves_neither_its_own_judgement_nor_the_order(judge):
    judge()
    before = judge.order
    with pytest.raises(gm.Error, match="'run-1', which is no episode here"):
        judge({"night/run-3": True, "run-1": True})
    judge.verify = {"grasp": Lenient(), "place": Lenient()}  # What a taught judge might say.
    assert judge({"night/run-2": True}) == {"run-0": 1, "run-1": 1, "run-3": 1}
    assert [one.name for one in judge.order] == [one.name for one in before]
    assert {one.name: one.judged.success for one in judge.order if not one.judged.success} == {
        "night/run-2": False
    }
    assert judge({"night/run-2": True}) == judge({"night/run-0": None}) == {}
    with gm.Memory(judge.store) as memory:
        unlabelled = [one.id for one in judge.order if one.name in ("night/run-1", "night/run-3")]
        assert to_label(memory) == unlabelled
        assert min(memory.trace(id)["probability"] for id in unlabelled) > 0.85
        assert [memory.get(id).success for id in unlabelled] == [True, True]


def test_a_label_from_an_import_counts_but_not_for_another_instruction(judge):
    with gm.Memory(judge.store) as memory:
        (episode,) = read_log(judge.log / "run-3")
        memory.relabel(curate.import_episode(episode, curate.Task(ROBOT), memory).id, True)
    assert "run-3" not in judge()
    assert [(one.success, one.judged.success) for one in judge.order if one.labelled] == [(True, False)]
    assert len(judge(instruction="put the ball in the cup")) == 4
    assert [(one.task, one.labelled) for one in judge.order] == [("put the ball in the cup", False)] * 4


def test_the_command_scores_arms_counts_what_it_cannot_read_and_takes_labels(cli, tmp_path):
    def run(*flags):
        return cli("evaluate", "a", "b", "--robot", "robomme", "--json", *flags, cwd=tmp_path)

    write(tmp_path / "a", 3, 1)
    (write(tmp_path / "b", 1, 3, first=10) / "run-0" / "signals.csv").write_text("")
    done = run("--workers", 2)
    first = json.loads(done.stdout)
    assert (done.returncode, done.stderr.count("error:")) == (1, 1)
    counts = ("episodes", "succeeded", "failed", "unknown", "labelled")
    assert [[arm[name] for name in counts] for arm in first["arms"].values()] == [
        [4, 0, 1, 3, 0],
        [4, 0, 3, 1, 0],
    ]
    assert first["arms"]["a"]["interval"] == pytest.approx(
        [0, 0.9544], abs=1e-4
    )  # Wilson's, for 0 and 3 of 4.
    assert [(one["subgoal"], one["count"]) for one in first["arms"]["b"]["failures"]] == [
        ("pick up the cube", 3)
    ]
    assert (tmp_path / "evaluation.html").read_text().count("data:image/jpeg") >= 4

    rows = [f"{name},{'yes' if name.startswith('a') else 'no'}" for name in first["to_label"]]
    (tmp_path / "labels.csv").write_text("\n".join(["episode,success", *rows, "a/run-9,"]))
    second = json.loads(run("--labels", "labels.csv").stdout)
    a, b = second["arms"].values()
    assert (a["rate"], a["sampled"], a["judge"]["false_failures"], second["to_label"]) == (1, 4, 1, [])
    assert (b["rate"], b["unknown"]) == (0, 1) and b["interval"][1] > 0.69  # Wilson's, for 1 of 4.
    assert [(one["difference"], one["corrected"]) for one in second["comparisons"]] == [(1, True)]


def test_the_commands_print_what_the_manual_shows(cli, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "evaluate.md").read_text()
    (tmp_path / "labels.csv").write_text(re.search(r"```csv\n(.*?)```", page, re.DOTALL)[1])
    for step in "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL)).split("$ groundmem ")[1:]:
        command, _, shown = step.partition("\n")
        done = cli(*command.split(), cwd=tmp_path)
        assert re.fullmatch(re.escape(shown).replace(re.escape("..."), ".*"), done.stdout, re.DOTALL), done


def test_a_review_opens_on_the_first_of_the_order_and_ends_with_the_rates(tmp_path):
    write(tmp_path / "night", 1, 1)
    command = [
        sys.executable,
        "-m",
        "groundmem",
        "evaluate",
        "night",
        "--robot",
        "robomme",
        "--review",
        "--json",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        try:
            url = next(line for line in process.stderr if line.startswith("Open ")).split()[1]
            page = requests.get(url, timeout=60).text
            with gm.Memory(tmp_path / "evaluation.mem") as memory:
                first = to_label(memory)[0]
                memory.relabel(first, True)
        finally:
            process.send_signal(signal.SIGINT)
        scores = json.loads(process.communicate()[0])
    assert first in page and "data:video/mp4" in page
    assert (scores["arms"]["night"]["sampled"], len(scores["to_label"])) == (1, 1)


def test_a_frozen_store_cannot_be_reviewed(cli, tmp_path):
    write(tmp_path / "night", 1, 1)
    with gm.Memory(":memory:") as memory:
        memory.freeze(tmp_path / "evaluation.mem")
    done = cli("evaluate", "night", "--robot", "robomme", "--review", cwd=tmp_path)
    assert done.returncode and "cannot be labelled" in done.stderr
