"""`groundmem annotate`: subgoal labels for demonstrations."""

import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import typer

from groundmem import curate
from groundmem.cli.episodes import TaskFlags, reporting
from groundmem.cli.options import Json, Log, with_flags
from groundmem.cli.terminal import plain, print_lines, tell
from groundmem.curate import Annotation
from groundmem.curate.annotation import follow_labels
from groundmem.curate.importing import fingerprint
from groundmem.curate.labels import NEEDS_COPY
from groundmem.errors import LogError
from groundmem.logs import Episode, find_log, map_log
from groundmem.memory import Memory
from groundmem.memory.search.wording import OUTCOMES


@with_flags
def annotate(
    log: Log,
    flags: TaskFlags,
    out: Annotated[
        Path | None,
        typer.Option(help="A .csv file, or a new folder for a labelled copy of a LeRobot dataset."),
    ] = None,
    only_successes: Annotated[
        bool, typer.Option("--only-successes", help="Keep only episodes whose every subgoal was verified.")
    ] = False,
    next_success: Annotated[
        bool, typer.Option("--next-success", help="Give the copy a next.success column, from the outcomes.")
    ] = False,
    verify: Annotated[
        Literal["evidence", "proprioception"], typer.Option(help="proprioception goes by the signals alone.")
    ] = "evidence",
    as_json: Json = False,
    cut: Annotated[
        Literal["release", "verdict"],
        typer.Option(
            help="Where a placement ends: at its verdict, as in a live run, or as the fingers let go."
        ),
    ] = "verdict",
    memory: Annotated[
        str | None,
        typer.Option(help="A store that the log was imported to. A person's labels there are followed."),
    ] = None,
    progress: Annotated[
        bool, typer.Option("--progress", help="Give the copy the progress that LeRobot weights training by.")
    ] = False,
    repo_id: Annotated[
        str | None, typer.Option(help="What LeRobot will call the copy. By default local/FOLDER.")
    ] = None,
) -> None:
    """Cut demonstrations into subgoals, flag failed attempts, and write the labels and their vocabulary."""
    if (next_success or progress) and out is None:
        raise LogError(NEEDS_COPY)
    found = find_log(log, flags.episodes)
    task, outcomes = flags.task(found), Counter[str]()
    warned: set[str] = set()

    def annotated(episode: Episode) -> Annotation:
        annotation = curate.annotate(episode, task, verify, cut)
        return follow_labels(annotation, store, fingerprint(episode)) if store else annotation

    def kept() -> Iterator[Annotation]:
        for annotation in map_log(found, annotated, report):
            outcomes[OUTCOMES[annotation.success]] += 1
            for warning in sorted(set(annotation.warnings) - warned):
                warned.add(warning)
                tell(f"warning: {annotation.episode}: {warning}")
            keep = bool(annotation.success) or not only_successes
            if not as_json:
                _print(annotation, keep, segments=out is None)
            elif keep:
                print(msgspec.json.encode(annotation).decode(), flush=True)
            if keep:
                yield annotation

    with reporting() as report, Memory(memory, read_only=True) if memory else nullcontext() as store:
        if out is None:
            for _ in kept():
                pass
            return
        repo_id = (repo_id or f"local/{out.resolve().name}") if progress else None
        vocabulary = curate.write_labels(
            kept(), found.path, out, task.robot.prompt, next_success=next_success, progress_for=repo_id
        )
        if not as_json:
            written = outcomes["success"] if only_successes else outcomes.total()
            print(plain(f"Wrote {written} of {outcomes.total()} episodes to {out}, and {vocabulary}."))
            print(_training_flags(out, repo_id), end="")


def _training_flags(out: Path, repo_id: str | None) -> str:
    dataset = shlex.join([f"--dataset.repo_id={repo_id}", f"--dataset.root={out}"])
    weighting = "--sample_weighting.score_name=groundmem --sample_weighting.signal_name=progress"
    return f"To weight by progress, give lerobot-train: {plain(dataset)} {weighting}\n" if repo_id else ""


def _print(annotation: Annotation, kept: bool, segments: bool) -> None:
    failed = sum(segment.verdict == "failed" for segment in annotation.segments)
    summary = f"{OUTCOMES[annotation.success]}, {failed} of {len(annotation.segments)} attempts failed"
    print(plain(f"{annotation.episode}: {summary}{'' if kept else '; left out'}"), flush=True)
    if kept and segments:
        print_lines(
            [(f"{s.start}-{s.stop - 1}", f"{s.verdict:8}  {s.text}") for s in annotation.segments], "  "
        )
