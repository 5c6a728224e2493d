"""`groundmem distill`: export a pool, train students on it, or run the whole experiment."""

import json
from pathlib import Path
from typing import Annotated

import typer

from groundmem import distill
from groundmem.cli import study
from groundmem.cli.options import Json, Where, parse_where
from groundmem.cli.terminal import print_lines, tell
from groundmem.distill.experiment import prepare
from groundmem.distill.settings import STUDENTS
from groundmem.distill.students import Step
from groundmem.memory import Memory
from groundmem.records import convert, read_settings
from groundmem.study.registration import StudyFile

app = typer.Typer(no_args_is_help=True, help="Test whether experience belongs in the weights.")


@app.command()
def export(
    store: Annotated[str, typer.Argument(help="A store with episodes of a VLM policy's rounds.")],
    out: Annotated[Path, typer.Option(help="A new folder for the pool.")] = Path("pool"),
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Write a store's rounds as a pool that is pinned by its hash."""
    with Memory(store, read_only=True) as memory:
        summary = distill.export(memory, out, parse_where(where)).summary()
    if as_json:
        print(json.dumps(summary | {"pool": str(out)}))
        return
    flags = {f"flagged {flag}": count for flag, count in summary.pop("flags").items()}
    print_lines([(name, str(value)) for name, value in {"pool": out, **summary, **flags}.items()])


@app.command()
def train(
    pool: Annotated[Path, typer.Argument(help="The folder that export wrote.")],
    model: Annotated[str | None, typer.Option(help="A chat model on the hub, or a folder.")] = None,
    recipe: Annotated[Path | None, typer.Option(help="A TOML file of sizes and rates.")] = None,
    student: Annotated[list[str] | None, typer.Option(help="Train only this one. Repeatable.")] = None,
    seed: Annotated[int | None, typer.Option(help="In place of the recipe's.")] = None,
    out: Annotated[Path, typer.Option(file_okay=False, help="Where the students go.")] = Path("students"),
    as_json: Json = False,
) -> None:
    """Train LoRA students by SFT and then KTO. Run it again to resume."""
    given = {name: value for name, value in {"model": model, "seed": seed}.items() if value is not None}
    settings = (read_settings(recipe, distill.DistillError) if recipe else {}) | given
    if "model" not in settings:
        raise distill.DistillError("Name a model, as in: --model HuggingFaceTB/SmolLM2-135M-Instruct")
    chosen = convert(settings, distill.Recipe, recipe or "The options", distill.DistillError)
    adapters = distill.train(distill.Pool(pool), chosen, out, student or STUDENTS, _print_step)
    folders = {name: str(folder) for name, folder in adapters.items()}
    if as_json:
        print(json.dumps(folders))
    else:
        print_lines(list(folders.items()))


@app.command()
def run(
    path: study.File,
    out: Annotated[Path | None, typer.Option(dir_okay=False, help="Where the table of results goes.")] = None,
    as_json: Json = False,
) -> None:
    """Collect, export, lock, train and evaluate, as a study file says. Run it again to resume."""
    prepare(StudyFile(path), tell, _print_step)
    study.run(path, out=out, as_json=as_json)
    tell(f"For the verdicts, run: groundmem study report {path}")


def _print_step(step: Step) -> None:
    if step.number % max(step.total // 10, 1) == 0:
        tell(f"{step.student}, {step.stage.upper()} step {step.number} of {step.total}: loss {step.loss:.3f}")
