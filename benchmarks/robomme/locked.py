"""Running a locked study on the source of the commit in its lock, whatever has changed since."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from groundmem.study.registration import StudyFile

ROOT = Path(__file__).resolve().parents[2]


def run_locked(study, results, workers):
    """It can be stopped and resumed at any time. To run its episodes again, delete its trials.jsonl."""
    commit = StudyFile(study).revisions[-1].commit
    with tempfile.TemporaryDirectory() as copy:
        source = subprocess.run(
            ["git", "archive", commit, "src"], cwd=ROOT, check=True, stdout=subprocess.PIPE
        )
        subprocess.run(["tar", "-x", "-C", copy], input=source.stdout, check=True)
        path = os.pathsep.join(filter(None, [f"{copy}/src", os.environ.get("PYTHONPATH")]))
        command = ["groundmem", "study", "run", study, "--workers", str(workers), "--out", results]
        subprocess.run([sys.executable, "-m", *command], env=os.environ | {"PYTHONPATH": path}, check=True)
