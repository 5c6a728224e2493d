"""Other ways to search under a gate. Each offers its settings from the quickest to the most thorough.

A peer only finds row numbers. It reads no rows, reranks nothing and writes no card.
"""

import sqlite3
from functools import partial

import faiss
import lancedb
import numpy as np
import pyarrow as pa

from benchmarks.memory.datasets import TOP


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

    def search(query, tag, value):
        top = index.search(query[None], 200)[1][0].tolist()
        gate = f"AND {tag} = {value}" if tag else ""
        passing = set(database.execute(f"SELECT id FROM rows WHERE id IN (?{',?' * 199}) {gate}", top))
        return [row for row in top if (row,) in passing][:TOP]

    return {"top 200": search}


def flat_with_selector(data, _cache):
    index = faiss.IndexFlatIP(data.keys.shape[1])
    index.add(data.keys)
    columns = {tag: values.astype(np.int16) for tag, values in data.tags.items()}

    def search(query, tag, value):
        if not tag:
            return index.search(query[None], TOP)[1][0].tolist()
        bitmap = np.packbits(columns[tag] == value, bitorder="little")
        selector = faiss.IDSelectorBitmap(bitmap)
        return index.search(query[None], TOP, params=faiss.SearchParameters(sel=selector))[1][0].tolist()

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

    def search(probes, refine, query, tag, value):
        asked = table.search(query).select(["row", "_distance"]).limit(TOP)
        asked = asked.nprobes(probes) if probes else asked.bypass_vector_index()
        asked = asked.refine_factor(refine) if refine else asked
        asked = asked.where(f"{tag} = {value}", prefilter=True) if tag else asked
        return asked.to_arrow()["row"].to_pylist()

    settings = [(5, None), (5, 2), (20, 2), (partitions // 5, 2), (partitions, 2)]
    searches = {
        f"{probes} probes, refine {refine}": partial(search, probes, refine) for probes, refine in settings
    }
    return searches | {"no index": partial(search, None, None)}


PEERS = {
    "FAISS HNSW, then SQL": hnsw_then_sql,
    "FAISS flat": flat_with_selector,
    "LanceDB": lance_prefiltered,
}
