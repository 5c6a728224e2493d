"""`Memory.search` by each kind of query: its median time, and its recall against brute force.

    python -m benchmarks.memory.search --rows 1000000
    python -m benchmarks.memory.search --rows 50000 --emem      (needs emem[embeddings]==0.3.0)

Times are the processor's, on one thread, with the query's encoding.
eMEM has its default settings, and is asked through `MemoryStore`, which skips the formatting that its tools
add. It runs twice: with its own encoder, the same model on torch, and with ours. The stores are cached in the
temporary folder. Writes results/search-*.json.
"""

import argparse
import json
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.memory import notes
from benchmarks.memory.notes import TOP
from benchmarks.memory.store import cache_file
from groundmem.memory import Memory
from groundmem.memory.search.meanings import Meanings
from groundmem.memory.storage import connect
from groundmem.models.minilm import MiniLM

PAGE = 50_000
MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def open_ours(data, folder):
    path, done = folder / "store.mem", folder / "store.done"
    if not done.exists():
        with Memory(path) as memory:
            for start in range(len(memory), len(data.texts), PAGE):
                rows = slice(start, start + PAGE)
                memory.add_many(
                    id=[f"{row:07}" for row in range(len(data.texts))[rows]],
                    lesson=data.texts[rows],
                    position=data.positions[rows],
                    time=data.times[rows],
                    tags=[{"room": room} for room in data.rooms[rows].tolist()],
                )
        row_of = {text: row for row, text in enumerate(data.texts)}
        cached = SimpleNamespace(encode=lambda texts: data.vectors[[row_of[text] for text in texts]])
        with closing(connect(path)) as backend:
            Meanings(backend, writable=True).encode_all(cached)
        done.touch()
    cache_file(path)
    return partial(ask_ours, Memory(path))


def ask_ours(memory, question):
    since, until = question.during or (None, None)
    return memory.search(
        question.words or question.meaning,
        near=question.near,
        radius=question.radius,
        since=since,
        until=until,
        where=None if question.room is None else {"room": question.room},
        limit=TOP,
    )


def open_emem(data, folder, provider):
    from emem.config import SpatioTemporalMemoryConfig
    from emem.store import MemoryStore
    from emem.types import ObservationNode

    config = SpatioTemporalMemoryConfig(str(folder / "emem.db"), str(folder / "emem.hnsw"))
    store = MemoryStore(config, provider)
    if not store.count_observations():
        columns = zip(data.texts, data.positions, data.times, data.rooms, data.vectors, strict=True)
        store.add_observations_batch(
            [
                ObservationNode(text, position, at, f"room {room}", id=f"{row:07}", embedding=vector)
                for row, (text, position, at, room, vector) in enumerate(columns)
            ]
        )
        store.save()
    cache_file(folder / "emem.db")
    return partial(ask_emem, store)


def ask_emem(store, question):
    """It has no search by words, so those go to its search by meaning."""
    if text := question.words or question.meaning:
        layer = None if question.room is None else f"room {question.room}"
        return store.semantic_search(text, TOP, layer, question.during, question.near, question.radius)
    if question.radius:
        return store.spatial_query(question.near, question.radius, time_range=question.during, n_results=TOP)
    if question.during:
        return store.temporal_query(question.during, n_results=TOP)
    return store.spatial_nearest(question.near, TOP)


def measure(stores, questions, score):
    """The stores take turns to go first, so that none gains from what another left in the caches."""
    times, answers = {name: [] for name in stores}, {name: [] for name in stores}
    for number, question in enumerate(questions):
        for name in np.roll(list(stores), number).tolist():
            start = time.thread_time()
            found = stores[name](question)
            times[name].append(1000 * (time.thread_time() - start))
            answers[name].append([int(one.id) for one in found])
    return {
        name: {
            "ms": round(float(np.median(times[name])), 3),
            "p95_ms": round(float(np.percentile(times[name], 95)), 3),
            "recall": round(float(np.mean(list(map(score, questions, answers[name])))), 3),
        }
        for name in stores
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--queries", type=int, default=100, help="of each kind; 0 only builds the stores")
    parser.add_argument("--seed", type=int, default=0, help="of the queries")
    parser.add_argument("--emem", action="store_true", help="run eMEM on the same rows")
    options = parser.parse_args()
    folder = Path(tempfile.gettempdir(), "groundmem-benchmark", f"search-{options.rows}")
    folder.mkdir(parents=True, exist_ok=True)
    data, encoder = notes.make(options.rows, folder.parent), MiniLM()
    stores = {"groundmem": open_ours(data, folder)}
    if options.emem:
        import torch
        from emem.embeddings import CallableEmbeddingProvider, SentenceTransformerProvider

        torch.set_num_threads(1)
        stores["eMEM"] = open_emem(data, folder, SentenceTransformerProvider(MODEL))
        stores["eMEM, our encoder"] = open_emem(data, folder, CallableEmbeddingProvider(encoder.encode))
    if not options.queries:
        return
    start = time.thread_time()
    stores["groundmem"](notes.Question(meaning="crockery"))
    result = {"rows": options.rows, "first_search_by_meaning_s": round(time.thread_time() - start, 1)}
    for kind, questions in notes.questions(options.queries, options.seed).items():
        result[kind] = measure(stores, questions, partial(notes.recall, data, encoder=encoder))
        print(f"{kind:24}", result[kind], flush=True)
    out = Path(__file__).parents[1] / "results" / f"search-{options.rows}.json"
    out.write_text(json.dumps(result, indent=1) + "\n")


if __name__ == "__main__":
    main()
