"""How often a language model's plan is right, and whether an invalid one ever gets through.

    python -m benchmarks.plans.llm PLANS.csv URL [MODEL]

The file is that of `benchmarks.plans.wordings`. The model is asked about every third instruction that the
grammar refuses and, so that there is more to be right about, one in 25 of the others.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import groundmem as gm
from benchmarks.plans.wordings import judge, read_rows
from groundmem.progress import Progress


def is_valid(plan: gm.Plan) -> bool:
    """Whether it survives a plan file, and the progress loop starts on it."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            plan.save(path := Path(folder) / "plan.json")
            Progress(gm.Plan.load(path), gm.load_robot("tabletop"))
        except gm.Error:
            return False
    return True


def main(path: str, url: str, model: str | None = None) -> None:
    rows, planner = (
        read_rows(path),
        gm.LlmPlanner(gm.Chat(url, model, max_tokens=250, retries=0, timeout=600)),
    )
    refused = [row for row in rows if judge(gm.parse_instruction, row)[0] == "refused"]
    groups = {
        "the grammar refuses": refused[::3],
        "it plans": [row for row in rows if row not in refused][::25],
    }
    for title, group in groups.items():
        counts = Counter[str]()
        for row in group:
            outcome, found = judge(planner.plan, row)
            counts[outcome] += 1
            counts["invalid"] += outcome != "refused" and not is_valid(planner.plan(row["instruction"]))
            print(f"{outcome}: {row['instruction']}\n  {found}", file=sys.stderr, flush=True)
        figures = ", ".join(f"{counts[name]} {name}" for name in ("right", "refused", "misread", "invalid"))
        print(f"Of {len(group)} that {title}: {figures}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
