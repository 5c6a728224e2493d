"""`groundmem memory import`: recordings into a store."""

from collections import Counter
from functools import partial
from typing import Annotated

import msgspec
import typer

from groundmem.agent.examples import Examples
from groundmem.cli.episodes import TaskFlags, reporting
from groundmem.cli.options import ExamplesLog, Json, Log, with_flags
from groundmem.cli.terminal import plain
from groundmem.curate import import_episode
from groundmem.lessons.settings import Lessons
from groundmem.logs import find_log, map_log
from groundmem.memory import Memory
from groundmem.memory.search.wording import OUTCOMES
from groundmem.models.dinov2 import Dinov2


@with_flags
def memory_import(
    log: Log,
    memory: Annotated[
        str, typer.Option(help="The store to fill: a file, which is made if need be, or a URL.")
    ],
    flags: TaskFlags,
    encoder: Annotated[
        str | None, typer.Option(help="A DINOv2 to key episodes by their first image.")
    ] = None,
    as_examples: Annotated[
        bool, typer.Option("--as-examples", help="Vouch that all succeeded, so that they teach the judge.")
    ] = False,
    examples: ExamplesLog = None,
    as_json: Json = False,
) -> None:
    """Store a log's episodes, labelled by their verdicts. Run it again to resume; none is stored twice."""
    found = find_log(log, flags.episodes)
    task, lessons = flags.task(found), Lessons(encoder=Dinov2(encoder)) if encoder else None
    new = Counter[bool]()
    with reporting() as report, Memory(memory) as store:
        # What is vouched for needs no judging by the examples that came just before it.
        begin = partial(task.begin, examples=Examples(task.robot, examples, None if as_examples else store))
        work = partial(import_episode, task=task, memory=store, lessons=lessons, as_example=as_examples)
        for imported in map_log(found, partial(work, begin=begin), report):
            new[imported.new] += 1
            line = f"{imported.episode}: {OUTCOMES[imported.success] if imported.new else 'already stored'}"
            print(msgspec.json.encode(imported).decode() if as_json else plain(line), flush=True)
        if not as_json:
            print(f"Added {new[True]} episodes; {new[False]} were there already.")
