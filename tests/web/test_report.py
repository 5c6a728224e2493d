import base64
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from groundmem.cli import app
from groundmem.study import Outcome
from groundmem.study.registration import StudyFile

MARKUP = "<i>$x_$</i>"
STUDY = f"""
name = "{MARKUP}"
seeds = 40
teacher = 0.9
arms = ["none", "memory", "{MARKUP}"]
tasks = {{once = {{repetitions = 1}}, twice = {{repetitions = 2}}}}
hypotheses.helps = {{arms = ["memory", "none"], minimum_effect = 0.1}}
hypotheses.same = {{arms = ["{MARKUP}", "none"], tasks = ["once"], minimum_effect = 0.02}}
hypotheses.floor = {{arms = ["none"], floor = 0.9, minimum_effect = 0.05}}
"""


def reported(folder, text, outcome, *, lock=True, trials=None):
    (folder / "s.toml").write_text(text)
    file = StudyFile(folder / "s.toml")
    if lock:
        file.lock()
    journal = file.journal()
    journal.open()
    for trial in file.study.trials()[:trials]:
        journal.add(trial, outcome(trial))
    done = CliRunner().invoke(app, ["study", "report", str(file.path), "--json"], catch_exceptions=False)
    return json.loads(done.stdout, parse_constant=pytest.fail)


def episode(trial):
    if (trial.arm, trial.seed, trial.task) == ("memory", 0, "twice"):
        return Outcome(False, flag="crashed", note=MARKUP)
    solved = {"none": trial.seed < 10, "memory": trial.seed < 30, MARKUP: 5 <= trial.seed < 15}[trial.arm]
    return Outcome(solved, [trial.seed], {"probe": np.sin(trial.seed), "distance": trial.seed / 100})


def test_the_report_in_a_browser(tmp_path, page):
    found = reported(tmp_path, STUDY, episode)
    verdicts = ["supported", "underpowered", "refuted", "exploratory", "exploratory"]
    assert [finding["verdict"] for finding in found["findings"]] == verdicts
    helps = found["findings"][0]
    assert helps["comparison"]["discordant"] == [40, 1]
    assert helps["recounts"]["crashed"]["discordant"] == [40, 0]
    assert helps["gap_closed"] == pytest.approx((59 / 80 - 0.25) / 0.65)

    page.goto((tmp_path / "s.report.html").as_uri())
    assert page.locator(".finding .badge").all_inner_texts() == verdicts
    assert "59 of 80 (73.8%)" in page.locator(".finding").first.inner_text()
    assert (page.inner_text("h1"), page.locator("i").count()) == (MARKUP, 0)
    assert MARKUP in page.inner_text("#flagged")
    drawn = page.evaluate("[...document.images].filter(image => image.naturalWidth).map(image => image.id)")
    assert drawn == ["differences", "rates", "repetitions", "probe"]
    assert "&lt;i&gt;$x_$" in base64.b64decode(page.get_attribute("#rates", "src").partition(",")[2]).decode()


def test_learning_runs_get_curves_and_a_test_of_runs(tmp_path, page):
    def run(trial):
        curve = [episode >= trial.seed % 3 + (8 if trial.arm == "a" else 2) for episode in range(12)]
        return Outcome(np.mean(curve) + (trial.arm == "a") * trial.seed / 100, curve=curve)

    (finding,) = reported(tmp_path, 'seeds = 5\narms = ["a", "b"]', run)["findings"]
    assert (finding["comparison"]["test"], finding["comparison"]["trials"]) == ("paired t", [5, 5])
    page.goto((tmp_path / "s.report.html").as_uri())
    assert page.evaluate("learning.naturalWidth") > 0


@pytest.mark.parametrize(
    ("options", "verdict"),
    [({"lock": False}, "exploratory"), ({"trials": 60}, "incomplete"), ({"trials": 1}, "incomplete")],
)
def test_an_unlocked_or_unfinished_study_confirms_nothing(tmp_path, options, verdict):
    findings = reported(tmp_path, STUDY, episode, **options)["findings"]
    assert {finding["verdict"] for finding in findings if finding["hypothesis"]} == {verdict}
