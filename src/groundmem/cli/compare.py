"""`groundmem compare`: statistics for trials run anywhere."""

import json
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from groundmem.cli.options import Json
from groundmem.cli.terminal import print_lines


def compare(
    results: Annotated[
        Path, typer.Argument(help="CSV or xlsx with arm, success, and optionally seed and task.")
    ],
    arms: Annotated[
        tuple[str, str] | None, typer.Option(metavar="A B", help="The difference is A minus B.")
    ] = None,
    score: Annotated[str | None, typer.Option(help="A column of graded scores, instead of success.")] = None,
    task: Annotated[str | None, typer.Option(help="Only the rows of this task.")] = None,
    alpha: Annotated[float, typer.Option(help="The error rate.")] = 0.05,
    sequential: Annotated[
        bool, typer.Option("--sequential", help="A test that may be asked again after every pair.")
    ] = False,
    unpaired: Annotated[bool, typer.Option("--unpaired", help="Ignore the seeds.")] = False,
    as_json: Json = False,
) -> None:
    """Tell whether one arm did better than another, and what the trials could have shown."""
    from groundmem.study.sheet import read_results

    sheet = read_results(results, arms, score=score, task=task, paired=not unpaired)

    from groundmem.study import stats, wording

    a, b = sheet.arms
    test = partial(stats.compare, a=a, b=b, score=sheet.score, alpha=alpha, sequential=sequential)
    found, recounts = test(sheet.results), stats.recount(sheet.results, test)
    flags = Counter(result.flag for result in sheet.results if result.flag)
    if as_json:
        again = {flag: comparison.to_dict() for flag, comparison in recounts.items()}
        print(json.dumps(found.to_dict() | {"flags": flags, "recounts": again, "other_arms": sheet.others}))
        return
    lines = wording.details(found, recounts)
    for label, counts in (("flagged trials", flags), ("rows of other arms", sheet.others)):
        if counts:
            lines.append((label, ", ".join(f"{count} {name}" for name, count in counts.items())))
    print_lines(lines)
