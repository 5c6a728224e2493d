"""`groundmem verifier`: collect events, train the learned verifier on them, and measure it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer
from msgspec.structs import replace
from rich.console import Console
from rich.table import Table

from groundmem.cli.episodes import TaskFlags
from groundmem.cli.options import ExamplesLog, Instruction, Json, OptionalRobot
from groundmem.cli.terminal import Meter
from groundmem.curate import Task, clips
from groundmem.logs import find_log, read_log
from groundmem.memory import Memory
from groundmem.models.chat import Chat
from groundmem.models.siglip import DEFAULT, Siglip
from groundmem.robot import load_robot
from groundmem.verifiers import VlmVerifier
from groundmem.verifiers.before_after import DELAY
from groundmem.verifiers.learned.examples import Events
from groundmem.verifiers.learned.fitting import Confusion, confusion, fit, held_out, learned_verdicts
from groundmem.verifiers.learned.head import Head, VerifierError, Weights

app = typer.Typer(no_args_is_help=True, help="Collect events, train the learned verifier, and measure it.")

Folder = Annotated[Path, typer.Argument(help="A folder that `collect` wrote.")]


@app.command()
def collect(
    out: Annotated[Path, typer.Option(help="The folder for the events. A run that was cut short resumes.")],
    robot: Annotated[Literal["tabletop", "robomme"], typer.Option(help="The simulator.")] = "tabletop",
    task: Annotated[list[str] | None, typer.Option(help="PickXtimes or BinFill. Both by default.")] = None,
    episodes: Annotated[int, typer.Option(min=1, max=10_000, help="For each task and controller.")] = 50,
    seed: Annotated[int, typer.Option(min=0, help="The first episode's.")] = 0,
    faults: Annotated[float, typer.Option(min=0, max=1, help="The share of attempts that go wrong.")] = 0.25,
    delay: Annotated[float, typer.Option(help="Seconds from a release to the image that is judged.")] = DELAY,
    split: Annotated[Literal["train", "val"], typer.Option(help="RoboMME's.")] = "train",
    as_json: Json = False,
) -> None:
    """Run a stand-in policy under both controllers, and keep each grasp and placement with its label."""
    from groundmem.sim import verifier_examples

    settings: dict[str, Any] = {"faults": faults} | (
        {"split": split} if robot == "robomme" else {"count": [1, 5]}
    )
    trials = verifier_examples.trials(
        task or ["PickXtimes", "BinFill"], range(seed, seed + episodes), settings
    )
    labels = [
        example.achieved
        for trial in Meter(len(trials)).each(trials)
        for example in verifier_examples.collect(robot, trial, delay, out).examples
    ]
    counts = {"episodes": len(trials), "events": len(labels), "failures": labels.count(False)}
    print(json.dumps(counts) if as_json else ", ".join(f"{count} {name}" for name, count in counts.items()))


@app.command()
def train(
    folder: Annotated[Path | None, typer.Argument(help="A folder that `collect` wrote.")] = None,
    examples: ExamplesLog = None,
    memory: Annotated[
        str | None, typer.Option(help="A store, whose labelled episodes and attempts teach.")
    ] = None,
    robot: OptionalRobot = None,
    instruction: Instruction = None,
    out: Annotated[Path, typer.Option(help="The file for the weights.")] = Path("verifier.safetensors"),
    encoder: Annotated[str, typer.Option(help="A SigLIP on the Hugging Face hub, or a folder.")] = DEFAULT,
    hold_out: Annotated[
        float, typer.Option(min=0.01, max=0.9, help="The share of episodes to measure on.")
    ] = 0.2,
    seed: Annotated[int, typer.Option(min=0, help="Of the split and the first weights.")] = 0,
    as_json: Json = False,
) -> None:
    """Fit the head, print its verdicts on held-out episodes, then refit it on all and save it."""
    events = _events(folder, examples, memory, robot, instruction)
    held, achieved = held_out(events, hold_out, seed), np.array([e.achieved for e in events.examples])
    out.parent.mkdir(parents=True, exist_ok=True)
    features = _features(events, encoder)
    trial = fit(features[~held], achieved[~held], encoder, events.delay, seed)
    measured = [example for example, kept in zip(events.examples, held, strict=True) if kept]
    topics = sorted({e.topic for e in events.examples if e.achieved}) if examples or memory else []
    tentative = bool(topics) and clips.real_failures(events) < clips.MIN_FAILURES
    head = fit(features, achieved, encoder, events.delay, seed)
    replace(head, topics=tuple(topics), tentative=tentative).save(out)
    _print({"learned": confusion(measured, learned_verdicts(trial, measured, features[held]))}, as_json)
    if not as_json:
        print(f"Measured on {len(measured)} held-out events. {out} was refitted on all {len(held)}.")
        if tentative:
            print(f"It will not decide alone until --memory holds {clips.MIN_FAILURES} labelled failures.")


@app.command("eval")
def evaluate(
    folder: Folder,
    verifier: Annotated[Path | None, typer.Option(help="A file that `train` wrote.")] = None,
    vlm: Annotated[str | None, typer.Option(help="An OpenAI-compatible server, to judge as well.")] = None,
    vlm_model: Annotated[str | None, typer.Option(help="Which of its models.")] = None,
    as_json: Json = False,
) -> None:
    """Print each verifier's verdicts against the labels, beside those of the controllers that ran."""
    events, tables = Events.load(folder), {}
    for controller in sorted({episode.controller for episode in events.episodes}):
        own = [e for episode in events.episodes if episode.controller == controller for e in episode.examples]
        tables[controller] = confusion(own, (example.verdict for example in own))
    examples = events.examples
    if verifier:
        head = Head.load(verifier)
        head.check(delay=events.delay)
        verdicts = learned_verdicts(head, examples, _features(events, head.encoder))
        tables["learned"] = confusion(examples, verdicts)
    if vlm:
        judge = VlmVerifier(Chat(vlm, vlm_model))
        asked = Meter(len(examples), "events").each(examples)
        tables["vlm"] = confusion(examples, [judge.ask(example)[0] for example in asked])
    _print(tables, as_json)


def _events(
    folder: Path | None, log: Path | None, store: str | None, robot: str | None, instruction: str | None
) -> Events:
    collected = Events.load(folder) if folder else None
    if collected and not (log or store):
        return collected
    if log:
        task = TaskFlags(robot=robot, instruction=instruction).task(find_log(log))
    elif store and robot:
        task = Task(load_robot(robot))
    else:
        raise VerifierError("Give a folder of events, --examples LOG, or --memory STORE with --robot.")
    delay = collected.delay if collected else DELAY
    episodes = [clips.of_demonstration(e, task, delay) for e in read_log(log)] if log else []
    if store:
        with Memory(store, read_only=True) as memory:
            episodes += clips.of_store(memory, task, delay)
    return clips.for_training([*(collected.episodes if collected else ()), *episodes])


def _features(events: Events, encoder: str) -> Weights:
    model = Siglip(encoder)
    with Meter(len(events.episodes)) as meter:
        return events.features(model, meter.advance)


def _print(tables: Mapping[str, Confusion], as_json: bool) -> None:
    if as_json:
        print(json.dumps(tables))
        return
    table = Table(
        "verifier", "event", "truly", "said achieved", "failed", "unknown", box=None, header_style="dim"
    )
    for name, kinds in tables.items():
        for kind, truths in kinds.items():
            for truth, verdicts in truths.items():
                table.add_row(name, kind, truth, *map(str, verdicts.values()))
    Console(highlight=False).print(table)
