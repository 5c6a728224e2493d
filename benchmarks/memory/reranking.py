"""Does reranking beat similarity, and by more as utility weighs more and the world changes faster?

    python -m benchmarks.memory.reranking

500 synthetic episodes of 64 dimensions, 100 queries, a shortlist of 20. A memory's hidden value is
(utility - risk) * 2^(-age / half-life). Writes results/learning-lab.csv.
"""

from pathlib import Path

import numpy as np

from groundmem.memory import Memory, Scoring
from groundmem.tables import write_table

DAY = 86400.0
HALF_LIVES = {"calm": 1000 * DAY, "changing": 100 * DAY, "volatile": 10 * DAY}
BETAS = (0, 0.5, 1, 1.5, 2, 3)


def lab(seed=0):
    rng = np.random.default_rng(seed)
    utility, risk, age = rng.uniform(0, 1, 500), rng.uniform(0, 0.3, 500), rng.uniform(0, 100 * DAY, 500)
    keys, queries = rng.normal(size=(500, 64)), rng.normal(size=(100, 64))
    with Memory(":memory:") as memory:
        ids = memory.add_many(keys, utility=utility, risk=risk, time=-age)
        for volatility, half_life in HALF_LIVES.items():
            value = dict(zip(ids, (utility - risk) * np.exp2(-age / half_life), strict=True))
            for beta in BETAS:
                scoring = Scoring(utility=beta, half_lives={"": half_life})
                decisions = [memory.recall(query, k=1, now=0, scoring=scoring) for query in queries]
                chosen = [decision.chosen[0] for decision in decisions]
                nearest = [max(decision.candidates, key=lambda one: one.similarity) for decision in decisions]
                leads = np.array([value[a.id] - value[b.id] for a, b in zip(chosen, nearest, strict=True)])
                figures = {
                    "value_by_similarity": np.mean([value[one.id] for one in nearest]),
                    "lead": leads.mean(),
                    "lead_margin_95": 1.96 * leads.std(ddof=1) / len(leads) ** 0.5,
                    "similarity_nearest": np.mean([one.similarity for one in nearest]),
                    "similarity_chosen": np.mean([one.similarity for one in chosen]),
                }
                yield {"volatility": volatility, "beta": beta} | {
                    name: round(float(x), 3) for name, x in figures.items()
                }


def main():
    rows = list(lab())
    path = Path(__file__).parents[1] / "results" / "learning-lab.csv"
    with path.open("w", newline="") as file:
        write_table(file, list(rows[0]), rows)
    print(path.read_text())


if __name__ == "__main__":
    main()
