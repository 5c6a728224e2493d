"""What a store on PostgreSQL costs, with the server on the same machine.

    python -m benchmarks.memory.fleet

Needs .ci/postgres. Writes results/store-fleet.json.
"""

import json
import os
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.memory import datasets
from benchmarks.memory.store import measure, median_ms
from benchmarks.store_server import Server
from groundmem.memory import Memory

ROWS = 20_000


def main():
    with tempfile.TemporaryDirectory() as folder, Server(durable=True) as server:
        os.environ["XDG_STATE_HOME"] = folder
        data = datasets.clustered(ROWS, 50, Path(folder))
        cases = [case for case in datasets.cases(data) if "clusters" not in case.name]
        truth = datasets.exact(data, cases)
        tags = [{name: column[row] for name, column in data.tags.items()} for row in range(ROWS)]
        with Memory(server.new_database()) as memory:

            def search(query, tag, value):
                return [
                    int(one.id)
                    for one in memory.recall(query, where={tag: value} if tag else None).candidates
                ]

            start = time.perf_counter()
            memory.add_many(data.keys, tags=tags, id=list(map(str, range(ROWS))))
            result = {"rows": ROWS, "adds_a_second": round(ROWS / (time.perf_counter() - start))}
            with memory._backend.writing() as session:
                session.query("ANALYZE")  # as the server would by itself within a minute
            result |= {case.name: measure(search, data.queries, case, truth[case.name]) for case in cases}
            result["add_ms"] = median_ms(partial(memory.add, key) for key in data.queries)
    print(text := json.dumps(result, indent=1))
    (Path(__file__).parents[1] / "results" / "store-fleet.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
