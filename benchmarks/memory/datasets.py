"""The keys, gates and exact answers of the store's benchmark."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

SIZE = 384
CLUSTERS = 1000
NOISE = 1.0  # as large as the centres: two keys of one cluster have a cosine of about 0.5
TOP = 20
SHARES = (10, 100, 1000)


@dataclass(frozen=True)
class Data:
    keys: np.ndarray
    tags: dict[str, np.ndarray]
    """`any10` puts a random tenth of the rows under each value, and `own10` a tenth of the clusters."""
    queries: np.ndarray
    query_clusters: np.ndarray


@dataclass(frozen=True)
class Case:
    name: str
    tag: str | None
    values: list[int]
    """What each query's gate asks of the tag."""


def clustered(rows: int, queries: int, cache: Path) -> Data:
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((CLUSTERS, SIZE), np.float32)

    def around(clusters):
        return unit(centres[clusters] + NOISE * rng.standard_normal((len(clusters), SIZE), np.float32))

    clusters, asked = rng.integers(CLUSTERS, size=rows), rng.integers(CLUSTERS, size=queries)
    path = cache / "keys.npy"
    tags, probes = tagged(clusters, rng), around(asked)
    if not path.exists():
        np.save(path, np.concatenate([around(part) for part in np.array_split(clusters, 20)]))
    return Data(np.load(path), tags, probes, asked)


def recorded(path: Path, queries: int) -> Data:
    """Real keys, with each video as a cluster. The queries are frames that are left out of the store."""
    rng = np.random.default_rng(0)
    with np.load(path) as saved:
        order = rng.permutation(len(saved["keys"]))
        keys, videos = unit(saved["keys"][order]), saved["videos"][order]
    return Data(keys[queries:], tagged(videos[queries:], rng), keys[:queries], videos[:queries])


def tagged(clusters, rng):
    lots = rng.integers(max(SHARES), size=len(clusters))
    return {f"{kind}{n}": ids % n for kind, ids in (("any", lots), ("own", clusters)) for n in SHARES}


def unit(keys):
    return keys / np.linalg.norm(keys, axis=1, keepdims=True)


def cases(data: Data) -> list[Case]:
    """No two queries in a row share a gate, so nobody gains by remembering one."""
    rng = np.random.default_rng(1)
    found = [Case("100%", None, [0] * len(data.queries))]
    for n in SHARES:
        width = f"{100 / n:g}%"
        random, own = (rng.choice(data.tags[f"{kind}{n}"], len(data.queries)) for kind in ("any", "own"))
        found += [
            Case(f"{width} at random", f"any{n}", random.tolist()),
            Case(f"{width} of clusters, query inside", f"own{n}", (data.query_clusters % n).tolist()),
            Case(f"{width} of clusters, query anywhere", f"own{n}", own.tolist()),
        ]
    return found


def exact(data: Data, all_cases: list[Case]) -> dict[str, list[set[int]]]:
    """By brute force."""
    cosines = data.queries @ data.keys.T
    answers = {}
    for case in all_cases:
        answers[case.name] = []
        for row, value in zip(cosines, case.values, strict=True):
            passing = np.flatnonzero(data.tags[case.tag] == value) if case.tag else np.arange(len(row))
            best = np.argpartition(-row[passing], min(TOP, len(passing) - 1))[:TOP]
            answers[case.name].append(set(passing[best].tolist()))
    return answers
