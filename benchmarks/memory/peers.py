"""Other ways to search under a gate. Each offers its settings from the quickest to the most thorough.

A peer only finds row numbers. It reads no rows, reranks nothing and writes no card.
"""

import sqlite3
from functools import partial

import faiss
import lancedb
import numpy as np
import pyarrow as pa

from benchmarks.memory.datasets import TOP, similarity


def hnsw_then_sql(data, cache):
    path = cache / "hnsw.faiss"
    if not path.exists():
        index = faiss.IndexHNSWFlat(data.keys.shape[1], 32, faiss.METRIC_INNER_PRODUCT)
        index.add(data.keys)
        faiss.write_index(index, str(path))
    index = faiss.read_index(str(path))
    index.hnsw.efSearch = 200
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE rows (id INTEGER PRIMARY KEY, {', '.join(data.tags)})")
    rows = np.column_stack([np.arange(len(data.keys)), *data.tags.values()]).tolist()
    database.executemany(f"INSERT INTO rows VALUES (?{', ?' * len(data.tags)})", rows)

    def search(asked):
        query, tag, value, _ = asked
        top = index.search(query[None], 200)[1][0].tolist()
        gate = f"AND {tag} = {value}" if tag else ""
        passing = set(database.execute(f"SELECT id FROM rows WHERE id IN (?{',?' * 199}) {gate}", top))
        return [row for row in top if (row,) in passing][:TOP]

    return {"top 200": search}


def bitmaps(data):
    """Gives a question's gate as FAISS takes it."""
    columns = {tag: values.astype(np.int16) for tag, values in data.tags.items()}
    return lambda asked: (
        faiss.IDSelectorBitmap(np.packbits(columns[asked.tag] == asked.value, bitorder="little"))
        if asked.tag
        else None
    )


def flat_with_selector(data, _cache):
    index, selector = faiss.IndexFlatIP(data.keys.shape[1]), bitmaps(data)
    index.add(data.keys)

    def search(asked):
        gate = selector(asked)
        return index.search(asked.key[None], TOP, params=faiss.SearchParameters(sel=gate))[1][0].tolist()

    return {"exact": search}


def ivf_with_selector(data, cache):
    """An inverted file over 8-bit codes. A refined search reranks twice as many by their exact keys."""
    path, lists, selector = cache / "ivf.faiss", round(2 * len(data.keys) ** 0.5), bitmaps(data)
    if not path.exists():
        index = faiss.index_factory(data.keys.shape[1], f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
        index.train(data.keys[: 50 * lists])
        index.add(data.keys)
        faiss.write_index(index, str(path))
    index = faiss.read_index(str(path))

    def search(probes, refined, asked):
        gate = selector(asked)
        settings = faiss.SearchParametersIVF(sel=gate, nprobe=probes)
        rows = index.search(asked.key[None], TOP * (1 + refined), params=settings)[1][0]
        return (rows[np.argsort(-data.keys[rows] @ asked.key)[:TOP]] if refined else rows).tolist()

    return {
        f"{probes} probes{', refined' * refined}": partial(search, probes, refined)
        for probes in (*(2**n for n in range(lists.bit_length())), lists)
        for refined in (False, True)
    }


def numpy_scan(data, _cache):
    """For key and state together, which no other peer can ask."""

    def search(asked):
        rows = np.flatnonzero(data.tags[asked.tag] == asked.value) if asked.tag else slice(None)
        scores = similarity(data.keys[rows] @ asked.key, data.states[rows], asked.state)
        best = np.argpartition(-scores, TOP)[:TOP]
        return (rows[best] if asked.tag else best).tolist()

    return {"exact": search}


def lance_prefiltered(data, cache):
    """An inverted file over 8-bit codes, which builds in a fraction of the graph's time, and bitmap gates."""
    database = lancedb.connect(cache / "lance")
    rows, size = data.keys.shape
    partitions = int(rows**0.5)
    if not (cache / "lance.done").exists():
        vectors = pa.FixedSizeListArray.from_arrays(data.keys.ravel(), size)
        columns = pa.table({"row": np.arange(rows), "vector": vectors, **data.tags})
        table = database.create_table("rows", columns, mode="overwrite")
        table.create_index(metric="l2", index_type="IVF_SQ", num_partitions=partitions, sample_rate=64)
        for tag in data.tags:
            table.create_scalar_index(tag, index_type="BITMAP")
        (cache / "lance.done").touch()
    table = database.open_table("rows")

    def search(probes, refine, asked):
        query, tag, value, _ = asked
        request = table.search(query).select(["row", "_distance"]).limit(TOP)
        request = request.nprobes(probes) if probes else request.bypass_vector_index()
        request = request.refine_factor(refine) if refine else request
        request = request.where(f"{tag} = {value}", prefilter=True) if tag else request
        return request.to_arrow()["row"].to_pylist()

    settings = [(5, None), (5, 2), (20, 2), (partitions // 5, 2), (partitions, 2)]
    searches = {
        f"{probes} probes, refine {refine}": partial(search, probes, refine) for probes, refine in settings
    }
    return searches | {"no index": partial(search, None, None)}


PEERS = {
    "FAISS HNSW": hnsw_then_sql,
    "FAISS flat": flat_with_selector,
    "FAISS IVF-SQ8": ivf_with_selector,
    "LanceDB": lance_prefiltered,
    "NumPy scan": numpy_scan,
}
