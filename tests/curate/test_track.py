"""`track` on a whole dataset."""

import json

import pytest

from tests.logs import writers
from tests.logs.writers import Recording


@pytest.fixture(scope="module")
def log(tmp_path_factory, episodes):
    folder = tmp_path_factory.mktemp("log")
    (folder / "0-retried").symlink_to(episodes / "BinFill-train-05")
    writers.folder(folder / "1-unseen", Recording.numbered(80), videos=False)
    missed = Recording.numbered(80).with_widths([0.08] * 20 + [0] * 40 + [0.08] * 20)
    writers.folder(folder / "2-missed", missed, videos=False)
    (writers.folder(folder / "3-broken", missed, videos=False) / "signals.csv").write_text("")
    return folder


def test_it_ends_with_the_outcomes_and_the_episodes_to_look_at_first(log, cli):
    done = cli("track", log, "--robot", "robomme")
    counts, _, *first = done.stdout.splitlines()[-5:]
    assert counts.startswith("3 episodes: 1 succeeded, 1 failed, 1 unknown. 1 more could not be tracked")
    assert [line.split()[:2] for line in first] == [
        ["2-missed", "failure"],
        ["1-unseen", "unknown"],
        ["BinFill-train-05", "success"],
    ]
    assert done.returncode == 1 and "3-broken" in done.stderr


def test_workers_print_what_one_process_does_and_json_stays_alone(log, cli):
    alone, shared = (
        cli("track", log, "--robot", "robomme", "--json", "--episodes", "1-", "--workers", workers)
        for workers in (1, 2)
    )
    assert [json.loads(line)["episode"] for line in shared.stdout.splitlines()] == ["1-unseen", "2-missed"]
    assert (shared.stdout, shared.returncode) == (alone.stdout, 1)
    assert "3-broken" in shared.stderr and "2 episodes: 0 succeeded, 1 failed" in shared.stderr
