"""How many instructions the grammar plans rightly, refuses and misreads, and how long it takes.

    python -m benchmarks.plans.wordings ../shared/data/instructions.csv

The file has the columns `source`, `instruction` and `plan`. Without the last, its plans are the lines of
public_plans.txt, which are model-labelled. A plan is steps separated by `;`, and a step is
`kind|object|relation|target|second target`, without articles. `move` is a grasp and a placement. `<a/b>` is
either spelling, ` OR ` separates plans that are equally right, and `none` says that no one plan is.
"""

import csv
import re
import sys
import time
from collections import Counter
from collections.abc import Callable
from itertools import product
from pathlib import Path

import groundmem as gm


def brief(plan: gm.Plan) -> str:
    """A plan in the file's notation."""
    steps = []
    for subgoal in plan.subgoals:
        target = None if subgoal.target == subgoal.object else subgoal.target
        fields = [subgoal.object, subgoal.relation, target, subgoal.second_target]
        if subgoal.object is None:
            fields = [target]
        step = "|".join([subgoal.kind, *(field or "" for field in fields)]).rstrip("|")
        if subgoal.kind == "place" and steps[-1] == f"grasp|{subgoal.object}":
            steps[-1] = step.replace("place", "move", 1)
        else:
            steps.append(step)
    return re.sub(r"\b(the|an?) ", "", "; ".join(steps))


def spellings(expected: str) -> set[str]:
    """Every plan that a row allows."""
    return {
        "".join(choice)
        for plan in expected.split(" OR ")
        for choice in product(*(part.split("/") for part in re.split("[<>]", plan)))
    }


def judge(planner: Callable[[str], gm.Plan], row: dict[str, str]) -> tuple[str, str]:
    """`right`, `refused` or `misread`, and the plan or the reason."""
    try:
        found = brief(planner(row["instruction"]))
    except gm.Error as error:
        return "refused", str(error).splitlines()[0]
    return "right" if found in spellings(row["plan"]) else "misread", found


def read_rows(path: str) -> list[dict[str, str]]:
    rows = list(csv.DictReader(Path(path).read_text().splitlines()))
    if "plan" in rows[0]:
        return rows
    plans = Path(__file__).with_name("public_plans.txt").read_text().splitlines()
    return [{**row, "plan": plan} for row, plan in zip(rows, plans, strict=True)]


def main(path: str) -> None:
    rows, counts, slowest = read_rows(path), Counter[tuple[str, str]](), 0.0
    for row in rows:
        start = time.perf_counter()
        outcome, found = judge(gm.parse_instruction, row)
        slowest = max(slowest, time.perf_counter() - start)
        counts.update([(row["source"].partition("_")[0], outcome), ("all", outcome)])
        if outcome != "right" and (outcome, row["plan"]) != ("refused", "none"):
            print(f"{outcome}: {row['instruction']}\n  {found}\n  {row['plan']}", file=sys.stderr)
    print(f"{'source':10} right refused misread")
    for source in sorted({source for source, _ in counts}):
        right, refused, misread = (counts[source, outcome] for outcome in ("right", "refused", "misread"))
        print(f"{source:10} {right:5} {refused:7} {misread:7}")
    print(f"{sum(row['plan'] == 'none' for row in rows)} have no one right plan, and can only be refused")
    print(f"slowest: {slowest * 1000:.2f} ms")


if __name__ == "__main__":
    main(sys.argv[1])
