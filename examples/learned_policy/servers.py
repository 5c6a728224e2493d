"""The policy servers and proxies of a study. Each starts on first use, and ends with its worker."""

import atexit
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple


class Server(NamedTuple):
    """A running server."""

    port: int
    log: Iterator[dict[str, Any]]


@cache
def policy(weights: str) -> Server:
    """serve.py, with these weights."""
    return _start(str(Path(__file__).with_name("serve.py")), weights)


@cache
def proxy(weights: str, *options: str) -> Server:
    """`groundmem serve` in front of that."""
    upstream = f"ws://127.0.0.1:{policy(weights).port}"
    return _start("-m", "groundmem", "serve", "--upstream", upstream, "--json", *options)


def _start(*arguments: str) -> Server:
    environment = os.environ | {"OMP_NUM_THREADS": "1"}  # The workers share the cores.
    command = [sys.executable, *arguments, "--port", "0"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
    atexit.register(process.terminate)
    log = map(json.loads, process.stdout or ())
    return Server(next(line["port"] for line in log if "port" in line), log)
