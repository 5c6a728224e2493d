"""The whole of `recall` against three peers, and what a store costs to fill and to open.

    python -m benchmarks.memory.store --rows 100000      (or 1000000; needs faiss-cpu and lancedb)
    python -m benchmarks.memory.store --keys keys.npz    (real keys, from dinov2_keys.py)

The keys and the peers' indexes are cached in the temporary folder. Writes results/store-*.json.
"""

import argparse
import json
import multiprocessing
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.memory import datasets
from groundmem.memory import Memory

WARM_UP = 5
ENOUGH = 0.99
FRESH = multiprocessing.get_context("spawn")


def measure(search, queries, case, truth, may_give_up=False):
    """Milliseconds and recall. A setting that is plainly short of enough is not waited for."""
    for query, value in zip(queries[-WARM_UP:], case.values, strict=False):
        search(query, case.tag, value)
    times, shares = [], []
    for query, value, answer in zip(queries, case.values, truth, strict=True):
        start = time.perf_counter()
        found = search(query, case.tag, value)
        times.append(1000 * (time.perf_counter() - start))
        shares.append(len(answer.intersection(found)) / len(answer) if answer else 1)
        if may_give_up and len(shares) - sum(shares) > (1 - ENOUGH) * len(queries) and len(shares) >= 30:
            break
    median, p99 = np.percentile(times, [50, 99]).round(3)
    return {"ms": median, "p99_ms": p99, "recall": round(float(np.mean(shares)), 4)}


def median_ms(calls):
    return round(1000 * float(np.median([timeit.timeit(call, number=1) for call in calls])), 2)


def fill(path, data):
    for old in path.parent.glob(f"{path.name}*"):
        old.unlink()
    rows = np.column_stack(list(data.tags.values())).tolist()
    tags = [dict(zip(data.tags, row, strict=True)) for row in rows]
    ids = [f"{row:07}" for row in range(len(rows))]
    states = np.random.default_rng(3).uniform(0, 1, (len(rows), 3))
    with Memory(path) as memory:
        start = time.perf_counter()
        memory.add_many(data.keys, state=states, tags=tags, id=ids)
        filled = time.perf_counter()
        memory.recall(data.queries[0])
        first = time.perf_counter() - filled
    return {"adds_a_second": round(len(rows) / (filled - start)), "first_recall_ms": round(1000 * first, 2)}


def keep_adding(path, size, started, stop, added):
    rng = np.random.default_rng(2)
    with Memory(path) as memory:
        started.set()
        while not stop.is_set():
            memory.add(rng.standard_normal(size), tags={"writer": True})
            added.value += 1


def cache_file(path):
    """The peers search from memory, so the store's file is put in the system's cache too."""
    with path.open("rb") as file:
        while file.read(1 << 22):
            pass


def ours(path, queries, cases, truth, cold):
    """In a process of its own, so that the time to open and the memory are those of a fresh start."""
    if not cold:
        cache_file(path)
    start = time.perf_counter()
    with Memory(path, read_only=True) as reader:
        reader.entries(), reader.count()
    found = {"first_page_s": round(time.perf_counter() - start, 2)}
    start = time.perf_counter()
    memory = Memory(path)
    memory.recall(queries[0])
    found["open_s"] = round(time.perf_counter() - start, 2)

    def search(query, tag, value):
        decision = memory.recall(query, where={tag: value} if tag else None)
        return [int(one.id) for one in decision.candidates if len(one.id) == 7]

    found["cases"] = {case.name: measure(search, queries, case, truth[case.name]) for case in cases}
    states = np.random.default_rng(4).uniform(0, 1, (50, 3))
    found["ungated_by_state_ms"] = median_ms(partial(memory.recall, state=state) for state in states)
    found["ungated_by_both_ms"] = median_ms(
        partial(memory.recall, key, state=state) for key, state in zip(queries, states, strict=False)
    )
    started, stop, added = FRESH.Event(), FRESH.Event(), FRESH.Value("i")
    writer = FRESH.Process(target=keep_adding, args=(path, queries.shape[1], started, stop, added))
    writer.start()
    started.wait()
    start = time.perf_counter()
    for case in cases:
        busy = measure(search, queries, case, truth[case.name])
        found["cases"][case.name]["p99_ms_while_writing"] = busy["p99_ms"]
    found["writes_a_second_meanwhile"] = round(added.value / (time.perf_counter() - start))
    stop.set()
    writer.join()
    memory.close()
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return found | {"peak_resident_mb": round(int(status["VmHWM"].split()[0]) * 1024 / 1e6)}


def peer(searches, queries, case, truth):
    """At its quickest setting that finds enough, or else its most thorough."""
    for setting, search in searches.items():
        found = measure(search, queries, case, truth, may_give_up=True) | {"setting": setting}
        if found["recall"] >= ENOUGH:
            break
    return found


def bandwidth(keys):
    """GB/s at which one core reads memory, and so the least time that any scan of the raw keys can take."""
    block = np.ones(100_000_000, np.int64)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        block.max()
        times.append(time.perf_counter() - start)
    rate = block.nbytes / min(times)
    return {"read_gb_a_second": round(rate / 1e9, 1), "raw_scan_ms": round(1000 * keys.nbytes / rate, 1)}


def print_table(result):
    print({name: value for name, value in result.items() if name not in ("cases", "peers")})
    print(
        "| the gate keeps | groundmem | p99 | p99 with a writer |",
        *(f"{name} |" for name in result["peers"]),
        "lead |",
    )
    for name, mine in result["cases"].items():
        theirs = [cases[name] for cases in result["peers"].values()]
        best = min((one["ms"] for one in theirs if one["recall"] >= ENOUGH), default=np.nan)
        first, *others = (f"{one['ms']:.2f} ({one['recall']:.3f})" for one in (mine, *theirs))
        tails = f"{mine['p99_ms']:.1f}", f"{mine['p99_ms_while_writing']:.1f}"
        print("|", " | ".join([name, first, *tails, *others, f"{best / mine['ms']:.1f}x"]), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--keys", type=Path)
    parser.add_argument("--queries", type=int, default=200)
    parser.add_argument("--alone", action="store_true", help="skip the peers")
    parser.add_argument("--cold", action="store_true", help="do not read the store's file beforehand")
    options = parser.parse_args()
    name = "dinov2" if options.keys else str(options.rows)
    cache = Path(tempfile.gettempdir(), "groundmem-benchmark", f"{name}-{options.queries}")
    cache.mkdir(parents=True, exist_ok=True)
    if options.keys:
        data = datasets.recorded(options.keys, options.queries)
    else:
        data = datasets.clustered(options.rows, options.queries, cache)
    cases = datasets.cases(data)
    truth = datasets.exact(data, cases)
    result = {"rows": len(data.keys), "raw_keys_mb": round(data.keys.nbytes / 1e6)} | bandwidth(data.keys)
    result |= fill(cache / "store.mem", data)
    with ProcessPoolExecutor(1, FRESH) as pool:
        result |= pool.submit(ours, cache / "store.mem", data.queries, cases, truth, options.cold).result()
    result["peers"] = {}
    if not options.alone:
        from benchmarks.memory.peers import PEERS

        for title, build in PEERS.items():
            searches = build(data, cache)
            result["peers"][title] = {
                one.name: peer(searches, data.queries, one, truth[one.name]) for one in cases
            }
    name += "-cold" * options.cold + "-alone" * options.alone
    (Path(__file__).parents[1] / "results" / f"store-{name}.json").write_text(
        json.dumps(result, indent=1) + "\n"
    )
    print_table(result)


if __name__ == "__main__":
    main()
