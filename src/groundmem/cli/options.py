"""Options that several commands share, so that like things have like names."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import groundmem as gm
from groundmem.errors import PlanError, StoreError
from groundmem.models.chat import Chat
from groundmem.plans import Plan
from groundmem.plans.planner import MAX_TOKENS, LlmPlanner
from groundmem.robot import Target, presets

if TYPE_CHECKING:
    from groundmem.verifiers.registry import Verify

Log = Annotated[
    Path,
    typer.Argument(
        help="An episode folder, LeRobot or RLDS dataset, bag, HDF5 file, a folder of them, or hf://owner/dataset."
    ),
]
Episodes = Annotated[str | None, typer.Option(help="Only these episodes, counted from 0, as in 0-9,15,40-.")]
OptionalRobot = Annotated[
    str | None,
    typer.Option(
        help=f"A profile's file, or a preset: {', '.join(presets())}. By default the log is calibrated."
    ),
]
Instruction = Annotated[str | None, typer.Option(help="The task, in place of the one that comes.")]
PlannerUrl = Annotated[
    str | None, typer.Option(help="An OpenAI-compatible server that plans what the grammar refuses.")
]
ServedModel = Annotated[str | None, typer.Option(help="Its model, if it serves several.")]
ExamplesLog = Annotated[
    Path | None,
    typer.Option(help="A log of episodes that succeeded, such as demonstrations, to teach the judge."),
]
Workers = Annotated[int, typer.Option(min=1, max=256, help="Processes that share the episodes.")]
Where = Annotated[list[str] | None, typer.Option(help="TAG=VALUE. Repeatable.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]


@dataclass(frozen=True)
class GoalFlags:
    """What is to be done, in place of what a log or a client says."""

    instruction: Instruction = None
    plan: Annotated[Path | None, typer.Option(help="A plan's file, in place of any instruction.")] = None
    target: Annotated[
        list[str] | None,
        typer.Option(help="NAME=x,y,z in metres, NAME=x,y in pixels, or NAME=picture.png. Repeatable."),
    ] = None

    def goal(self) -> Plan | str | None:
        """The plan, or else the instruction."""
        return Plan.load(self.plan) if self.plan else self.instruction

    def targets(self) -> dict[str, Target]:
        """By name, from options such as `bin=0.1,0.2,0` and `bin=bin.png`."""
        targets = {}
        for option in self.target or []:
            name, _, where = option.partition("=")
            if not name or not where:
                raise PlanError(f"--target takes NAME=x,y,z or NAME=x,y or NAME=picture.png, not {option!r}.")
            try:
                targets[name] = Target.of([float(number) for number in where.split(",")])
            except ValueError:
                targets[name] = Target(picture=where)
        return targets


@dataclass(frozen=True)
class ModelFlags(GoalFlags):
    """Those, and who plans and judges."""

    planner: PlannerUrl = None
    planner_model: ServedModel = None
    planner_sees: Annotated[
        bool, typer.Option("--planner-sees", help="Show the planner the first image.")
    ] = False
    verify: Annotated[
        Literal["evidence", "attempts", "proprioception"], typer.Option(help="What moves the pointer.")
    ] = "evidence"
    verifier: Annotated[
        Path | None, typer.Option(help="Weights from `verifier train`, as one more cue for each verdict.")
    ] = None
    verifier_vlm: Annotated[
        str | None, typer.Option(help="An OpenAI-compatible server, as one more cue for each verdict.")
    ] = None
    verifier_vlm_model: ServedModel = None
    examples: ExamplesLog = None

    def llm_planner(self) -> LlmPlanner | None:
        """What `planner=` takes."""
        return parse_planner(self.planner, self.planner_model, self.planner_sees)

    def verifiers(self) -> "Verify":
        """What `verify=` takes: the named set, backed by the learned verifier and then the VLM if given."""
        weights, url, model = self.verifier, self.verifier_vlm, self.verifier_vlm_model
        if model and not url:
            raise PlanError("--verifier-vlm-model names a model on a server. Add --verifier-vlm URL.")
        if not (weights or url):
            return self.verify
        if self.verify != "evidence":
            flag = "--verifier" if weights else "--verifier-vlm"
            raise PlanError(f"{flag} backs up the evidence, so it cannot go with --verify {self.verify}.")
        learned = [gm.LearnedVerifier.load(weights)] if weights else []
        return gm.backed_by(*learned, *([gm.VlmVerifier(Chat(url, model))] if url else []))


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer, in place of a command's parameter `flags`, the fields of its dataclass."""
    own = dict(signature(command).parameters)
    group = own.pop("flags").annotation
    shared = signature(group).parameters

    @wraps(command)
    def expanded(**given: Any) -> None:
        command(flags=group(**{name: given.pop(name) for name in shared}), **given)

    parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in (own | shared).values()]
    expanded.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {one.name: one.annotation for one in parameters}
    return expanded


def parse_planner(url: str | None, model: str | None, sees: bool) -> LlmPlanner | None:
    """The planner at `url`, or None if none was asked for."""
    if url is None and (model or sees):
        raise PlanError("A planner's model or image needs its server too. Add --planner URL.")
    return None if url is None else LlmPlanner(Chat(url, model, max_tokens=MAX_TOKENS), sees=sees)


def parse_where(options: list[str] | None) -> dict[str, set[Any]]:
    """A shell cannot tell 3 from "3", so both pass."""
    where: dict[str, set[Any]] = {}
    for option in options or []:
        name, equals, text = option.partition("=")
        if not (name and equals):
            raise StoreError(f"--where takes TAG=VALUE, not {option!r}.")
        try:
            value = json.loads(text.lower(), parse_constant=str)
        except ValueError:
            value = text
        where.setdefault(name, set()).update([text, value] if isinstance(value, int | float) else [text])
    return where
