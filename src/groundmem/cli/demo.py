"""`groundmem demo` and `groundmem samples`: the main job on the built-in simulator, and recordings of it."""

import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from groundmem.cli.options import Json
from groundmem.cli.terminal import Meter
from groundmem.errors import LogError
from groundmem.logs.video import write_video
from groundmem.study import Result, Study, run

if TYPE_CHECKING:
    from groundmem.sim.experiment import Tally
    from groundmem.sim.reach.practice import Stage

_SAMPLES = Path(__file__).parents[1] / "sim" / "samples"


def samples(folder: Annotated[Path, typer.Argument(help="A new folder.")] = Path("samples")) -> None:
    """Write four short episodes of the simulated kitchen. Some of them go wrong."""
    if folder.exists():
        raise LogError(f"{folder} is there already. Name a new folder.")
    shutil.copytree(_SAMPLES, folder)
    print(f"Wrote {', '.join(sorted(episode.name for episode in folder.iterdir()))} to {folder}.")


def demo(
    out: Annotated[Path, typer.Option(dir_okay=False, help="Where the video goes.")] = Path("demo.mp4"),
    episodes: Annotated[int, typer.Option(min=1, max=10_000, help="For each task and arm.")] = 20,
    faults: Annotated[float, typer.Option(min=0, max=1, help="The share of attempts with a fault.")] = 0.25,
    seed: Annotated[int, typer.Option(min=0, help="The first seed.")] = 1000,
    workers: Annotated[int, typer.Option(min=1, help="Processes.")] = min(os.cpu_count() or 1, 8),
    as_json: Json = False,
) -> None:
    """Watch a simulated arm keep count and learn from its misses, with and without groundmem."""
    from groundmem.sim import Faults, experiment, film, gl
    from groundmem.sim.base import RATE
    from groundmem.sim.experiment import tally
    from groundmem.sim.reach import practice

    # What can be wrong should show before the episodes, not after them.
    study = experiment.design(range(seed, seed + episodes), faults)
    Faults.of(faults)
    gl.backend()
    out.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=out.parent).close()

    def results_of(study: Study) -> Sequence[Result]:
        with Meter(len(study.trials()), "trials") as meter:
            return run(study, workers=workers, watch=lambda _: meter.advance())

    results = results_of(study)
    tallies, trials = tally(results), experiment.showcase(study, results)
    shown = {experiment.ARMS[trial.arm]: list(experiment.play(trial)) for trial in trials}
    write_video(out, Meter(film.length(shown), "frames").each(film.frames(shown)), RATE)
    stages = practice.stages(results_of(practice.design(study.seeds)))

    video = {"path": str(out), "task": trials[0].task, "seed": trials[0].seed}
    if as_json:
        rows = [row._asdict() for row in tallies]
        acts = {"results": rows, "first_tries": [stage._asdict() for stage in stages]}
        print(json.dumps({"policy": "stand-in", "faults": faults, **acts, "video": video}))
    else:
        _print_table(tallies, faults)
        _print_learning_curve(stages, episodes)
        print("\nVideo: {path} ({task}, seed {seed})".format(**video))


def _print_table(tallies: "list[Tally]", faults: float) -> None:
    from groundmem.sim.experiment import ARMS

    table = Table("", *dict.fromkeys(row.task for row in tallies), box=box.SIMPLE_HEAD)
    for arm, title in ARMS.items():
        cells = (str(row) for row in tallies if row.arm == arm)
        table.add_row(title, *cells, style="bold green" if arm == "verified" else None)
    console = Console(highlight=False)
    console.print(f"\nOne stand-in policy, the same seeds, {faults:.0%} of attempts faulty.")
    console.print("Successes, with 95% intervals:", table)
    console.print("The verified pointer has only the cameras and the arm's own sensors.")
    console.print("True subgoals come from the simulator, and are the best that a pointer can do.")


def _print_learning_curve(stages: "list[Stage]", cameras: int) -> None:
    table = Table("Episodes", "No memory", "Recalled corrections", box=box.SIMPLE_HEAD)
    for (first, last), none, recalled in stages:
        bar = "\N{FULL BLOCK}" * round(30 * recalled)
        table.add_row(f"{first} to {last}", f"{none:4.0%}", f"{recalled:4.0%} [green]{bar}")
    console = Console(highlight=False)
    console.print("\nA stand-in reaches for a ball. Its camera is off, differently at each spot.")
    console.print(f"First tries that succeed as an empty memory fills, over {cameras} cameras:", table)
    console.print("The policy is frozen. Its actions are shifted by its own verified retries.")
