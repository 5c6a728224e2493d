"""The built-in trial: a policy in a Gymnasium environment, wrapped in an `Agent` as its arm says."""

import inspect
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import cache
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, field

from groundmem.agent import Agent
from groundmem.corrections.settings import Corrections
from groundmem.errors import Error, LessonError, StudyError, require
from groundmem.lessons.settings import Lessons
from groundmem.memory import Memory
from groundmem.models.chat import Chat
from groundmem.models.dinov2 import Dinov2
from groundmem.models.remote import RemotePolicy, describe
from groundmem.records import Record, convert
from groundmem.robot import load_robot
from groundmem.steering import Steering
from groundmem.study.executors import load_callable, seed_globals
from groundmem.study.trial import Outcome, Trial

_MODELS: dict[str, Any] = {"encoder": cache(Dinov2), "vlm": cache(Chat)}
_Count = Annotated[int, Meta(ge=1)]


class _Settings(Record, frozen=True):
    environment: str
    policy: str
    environment_options: dict[str, Any] = field(default_factory=dict)
    policy_options: dict[str, Any] = field(default_factory=dict)
    robot: str | None = None
    agent: dict[str, Any] | bool = True
    memory: str | None = None
    instruction: str | None = None
    stride: _Count | None = None
    steps: _Count = 10_000
    episodes: _Count = 1
    repetitions: _Count | None = None


def run_episodes(trial: Trial) -> Outcome:
    """Run one episode or, if `episodes` is above 1, a series in which the agent keeps its memory."""
    origin = f"Settings of task {trial.task!r}, arm {trial.arm!r}"
    settings = convert(trial.settings, _Settings, origin, StudyError)
    with ExitStack() as stack:
        try:
            env = stack.enter_context(closing(_environment(settings)))
            actor = _actor(settings, trial.seed, stack)
        except Exception as error:  # Nothing has moved yet, so this is a wrong setting and not a crash.
            kind = "" if isinstance(error, Error) else f"{type(error).__name__}: "
            raise StudyError(f"{origin}: {kind}{error}") from error
        later = np.random.default_rng(trial.seed).integers(2**31, size=settings.episodes - 1)
        outcomes = [_episode(env, actor, settings, int(seed)) for seed in (trial.seed, *later)]
    if len(outcomes) == 1:
        return outcomes[0]
    curve = [outcome.success for outcome in outcomes]
    flag = next((outcome.flag for outcome in outcomes if outcome.flag), "")
    return Outcome(sum(curve) / len(curve), outcomes[0].start, curve=curve, flag=flag)


def servers(cells: Iterable[Mapping[str, Any]]) -> dict[str, set[str]]:
    """By address, what the servers in these settings say: a policy's metadata, or a VLM's model.

    What is wrong with a setting or a server is left for its trial to report.
    """
    found = defaultdict(set)
    for cell in cells:
        with suppress(Error, TypeError):
            if "://" in (url := cell.get("policy", "")):
                with RemotePolicy(url, **cell.get("policy_options", {})) as policy:
                    found[describe(url)].add(ascii(policy.metadata))
        agent = _table(cell, "agent")
        for url in filter(None, (agent.get("planner"), _table(agent, "lessons").get("vlm"))):
            with suppress(Error):
                name = (chat := Chat(url, retries=0)).name
                found[chat.address].add(name)
    return found


def _table(settings: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    return table if isinstance(table := settings.get(key), Mapping) else {}


def _episode(env: Any, actor: Any, settings: _Settings, seed: int) -> Outcome:
    seed_globals(seed)
    observation, info = env.reset(seed=seed)
    start = np.ravel(info.get("start", ())).tolist()
    agent = actor if isinstance(actor, Agent) else None
    if agent:
        agent.reset(settings.instruction)
    elif hasattr(actor, "reset"):
        actor.reset()
    stride = settings.stride or (load_robot(settings.robot).stride if settings.robot else 1)
    actions: list[Any] = []
    for step in range(settings.steps):
        time = step / agent.robot.rate if agent else None
        if not actions:
            reply = agent.infer(observation, time) if agent else getattr(actor, "infer", actor)(observation)
            chunk = reply["actions"] if isinstance(reply, Mapping) else reply
            actions = list(chunk[:stride]) if np.ndim(chunk) > 1 else [chunk]
        elif agent:
            agent.observe(observation, time)
        if agent:
            agent.wait()  # A simulator stands still for a verdict, so results do not depend on the CPU.
        observation, _, terminated, truncated, info = env.step(actions.pop(0))
        if terminated or truncated:
            break
    success = info.get("success", info.get("is_success"))
    if success is None:
        raise StudyError(f"The environment must put `success` in its info, which holds only {list(info)}.")
    measures = {"steps": step + 1, **info.get("measures", {})}
    if agent:
        agent.observe(observation, (step + 1) / agent.robot.rate)
        agent.wait()
        measures["believed_success"] = agent.done
        agent.finish()  # It learns from its own verdicts, as it would on a robot.
    return Outcome(bool(success), start, measures, flag=info.get("flag", ""))


def _environment(settings: _Settings) -> Any:
    if re.fullmatch(r"[\w.]+:[\w.]+", settings.environment):
        return load_callable(settings.environment)(**settings.environment_options)
    return require("gymnasium", "sim").make(settings.environment, **settings.environment_options)


def _actor(settings: _Settings, seed: int, stack: ExitStack) -> Any:
    if "://" in settings.policy:
        policy = stack.enter_context(RemotePolicy(settings.policy, **settings.policy_options))
    else:
        policy = _local_policy(settings.policy, json.dumps(settings.policy_options))
    if settings.agent is False:
        return policy
    if settings.robot is None:
        raise StudyError("An agent needs `robot`. For the bare policy, set agent = false.")
    options: dict[str, Any] = {"strict": True, **({} if settings.agent is True else settings.agent)}
    if "lessons" in options:
        options["lessons"] = lessons_of(options["lessons"])
    if "corrections" in options:
        options["corrections"] = Corrections(**options["corrections"])
    if "steering" in options:
        options["steering"] = Steering(**options["steering"])
    return stack.enter_context(Agent(policy, settings.robot, _memory(settings, seed, stack), **options))


@cache
def _local_policy(import_path: str, options: str) -> Any:
    """Weights are slow to load, so a worker keeps its policy from trial to trial."""
    seed_globals(0)
    named, keywords = load_callable(import_path), json.loads(options)
    try:
        inspect.signature(named).bind(**keywords)
    except TypeError:
        if not keywords and not isinstance(named, type):  # It wants an observation, so it is the policy.
            return named
    return named(**keywords)


def lessons_of(table: Mapping[str, Any]) -> Lessons:
    """Lessons from a study file, which names the DINOv2 encoder and gives the VLM's address."""
    try:
        return Lessons(**{**table, **{name: _MODELS[name](table[name]) for name in _MODELS.keys() & table}})
    except (TypeError, LessonError) as error:
        raise StudyError(f"The table `lessons` is wrong: {error}") from error


def _memory(settings: _Settings, seed: int, stack: ExitStack) -> Memory | None:
    """The frozen store or, for a series of episodes, a copy. Its clock stops at the newest memory."""
    now, buffer = 0.0, None
    if settings.memory:
        buffer = stack.enter_context(Memory(settings.memory, read_only=True, seed=seed, clock=lambda: now))
        now = max((entry.time for entry in buffer.entries(limit=1)), default=now)
    if settings.episodes == 1:
        return buffer
    own = stack.enter_context(Memory(":memory:", seed=seed, clock=lambda: now))
    if buffer:
        own.merge(buffer)
    return own
