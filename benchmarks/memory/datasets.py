"""The keys, gates and exact answers of the store's benchmark."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

SIZE = 384
CLUSTERS = 1000
NOISE = 1.0  # as large as the centres: two keys of one cluster have a cosine of about 0.5
TOP = 20
SHARES = (10, 100, 1000)
WITH_STATE = ", key and state"


@dataclass(frozen=True)
class Data:
    keys: np.ndarray
    tags: dict[str, np.ndarray]
    """`any10` puts a random tenth of the rows under each value, and `own10` a tenth of the clusters."""
    queries: np.ndarray
    query_clusters: np.ndarray

    @cached_property
    def states(self) -> np.ndarray:
        return np.random.default_rng(3).random((len(self.keys), 3), np.float32)


class Question(NamedTuple):
    key: np.ndarray
    tag: str | None
    value: int
    """What the gate asks of the tag."""
    state: np.ndarray | None = None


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


def cases(data: Data) -> dict[str, list[Question]]:
    """No two queries in a row share a gate, so nobody gains by remembering one."""
    rng, count = np.random.default_rng(1), len(data.queries)
    gates = {"100%": (None, np.zeros(count))}
    for n in SHARES:
        width = f"{100 / n:g}%"
        gates[f"{width} at random"] = f"any{n}", rng.choice(data.tags[f"any{n}"], count)
        gates[f"{width} of clusters, query inside"] = f"own{n}", data.query_clusters % n
        gates[f"{width} of clusters, query anywhere"] = f"own{n}", rng.choice(data.tags[f"own{n}"], count)
    found = {
        name: [Question(key, tag, value) for key, value in zip(data.queries, values.tolist(), strict=True)]
        for name, (tag, values) in gates.items()
    }
    states = rng.random((count, 3), np.float32)
    for name in ("100%", "10% at random", "1% at random"):
        asked = zip(found[name], states, strict=True)
        found[f"{name}{WITH_STATE}"] = [one._replace(state=state) for one, state in asked]
    return found


def similarity(cosines, states, state):
    """As `Scoring`'s defaults have it."""
    offsets = states - state
    return 0.4 * cosines + 0.6 * np.exp(np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) / -0.1)


def exact(data: Data, all_cases: dict[str, list[Question]]) -> dict[str, list[set[int]]]:
    """By brute force."""

    def answer(cosines, asked):
        passing = (
            np.flatnonzero(data.tags[asked.tag] == asked.value) if asked.tag else np.arange(len(cosines))
        )
        scores = cosines[passing]
        if asked.state is not None:
            scores = similarity(scores, data.states[passing], asked.state)
        return set(passing[np.argpartition(-scores, min(TOP, len(passing) - 1))[:TOP]].tolist())

    cosines = data.queries @ data.keys.T
    return {name: list(map(answer, cosines, questions)) for name, questions in all_cases.items()}
