"""What recall costs on PostgreSQL while 16 robots write, with the server on the same machine.

    python -m benchmarks.memory.fleet [--rows 200000]

Needs .ci/postgres. Writes results/store-fleet.json.
"""

import argparse
import json
import os
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psycopg

from benchmarks.memory import datasets
from benchmarks.memory.store import FRESH, fill, measure, median_ms, recalled
from benchmarks.store_server import Server
from groundmem.memory import Memory

ROBOTS, PAUSE = 16, 1.0
"""Each robot adds a memory after so many seconds on average. A real one adds a few a minute."""
SETTINGS = {"fsync": "on", "shared_buffers": "2GB", "maintenance_work_mem": "512MB"}


def robot(url, stop, added):
    rng = np.random.default_rng()
    with Memory(url) as memory:
        while not stop.wait(rng.exponential(PAUSE)):
            memory.add(rng.standard_normal(datasets.SIZE), tags={"writer": True})
            added.value += 1


def robots(*arguments):
    threads = [threading.Thread(target=robot, args=arguments) for _ in range(ROBOTS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


@contextmanager
def fleet(url):
    """Gives a function that tells how many memories a second have been added."""
    stop, added = FRESH.Event(), FRESH.Value("i")
    process = FRESH.Process(target=robots, args=(url, stop, added))
    process.start()
    while added.value < ROBOTS:
        time.sleep(0.1)
    start, before = time.perf_counter(), added.value
    yield lambda: round((added.value - before) / (time.perf_counter() - start))
    stop.set()
    process.join()


def seconds_until_indexed(url):
    start = time.perf_counter()
    with psycopg.connect(url, autocommit=True) as connection:
        while not connection.execute("SELECT indexed FROM groundmem.store").fetchone()[0]:
            time.sleep(0.1)
        seconds = time.perf_counter() - start
        connection.execute("VACUUM")  # As the server would by itself within minutes.
    return round(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder, Server(**SETTINGS) as server:
        os.environ["XDG_STATE_HOME"] = folder
        data, url = datasets.clustered(rows, 100, Path(folder)), server.new_database()
        cases = datasets.cases(data)
        truth = datasets.exact(data, cases)
        with Memory(url) as memory:
            result = {"rows": rows, "adds_a_second": fill(memory, data)}
            result["index_s"] = seconds_until_indexed(url)
            with fleet(url) as rate:
                search = partial(recalled, memory)
                result["cases"] = {name: measure(search, asked, truth[name]) for name, asked in cases.items()}
                result["writes_a_second_meanwhile"] = rate()
                result["add_ms"] = median_ms(partial(memory.add, key) for key in data.queries)
    print(text := json.dumps(result, indent=1))
    (Path(__file__).parents[1] / "results" / "store-fleet.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
