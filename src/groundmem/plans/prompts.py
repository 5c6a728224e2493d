"""What the policy is told for each subgoal, checked before the arm moves."""

import difflib
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from groundmem.errors import PlanError, ProfileError
from groundmem.frame import Observation
from groundmem.plans.book import PlanBook
from groundmem.plans.grammar.instructions import parse_instruction
from groundmem.plans.grounding import FIELD, GROUNDED_FIELDS, Locate, Wordings, ground, is_grounded
from groundmem.plans.plan import Plan, Subgoal
from groundmem.records import read_text
from groundmem.robot import Prompt

TEMPLATE = "{task}. Current subgoal: {subgoal}"
"""For a profile that has none of its own."""
_MARGIN = 1.1
"""Rare words take more tokens than estimated, so whatever can be left out must fit with room to spare."""
_PLAINER = {" into the ": " in the ", " onto the ": " on the "}


def fill(template: str, task: str, subgoal: str) -> str:
    """The template with `{task}` and `{subgoal}` filled in. Braces in either stay as they are."""
    fields, named = _words(template, task, subgoal), set(FIELD.findall(template))
    if named - set(fields) - GROUNDED_FIELDS or "subgoal" not in named:
        raise ProfileError(
            f"The template {template!r} must hold {{subgoal}}, may hold {{task}}, and no more but pixels "
            "such as {x} and {y}."
        )
    return FIELD.sub(lambda field: fields.get(field[1], field[0]), template)


def _words(template: str, task: str, subgoal: str) -> dict[str, str]:
    return {"task": task.rstrip(".") if "{task}." in template else task, "subgoal": subgoal}


def count_tokens(text: str) -> int:
    """An estimate: a token for each end, each sign, each digit, and every six letters of a word."""
    return 2 + len(re.findall(r"[A-Za-z]{1,6}|\S|\n", text))


class Conditioning:
    """Turns plans into prompts and puts them into observations, as a profile's `[prompt]` says."""

    def __init__(self, settings: Prompt) -> None:
        knows_subgoals = settings.template or settings.subgoal_key or settings.grounded_key
        self._mode = settings.mode or ("subgoal" if knows_subgoals or settings.vocabulary else "sentence")
        self._settings = settings
        self._template = TEMPLATE if settings.template is None else settings.template
        fill(self._template, "", "")
        self._vocabulary = _read_vocabulary(settings.vocabulary)
        self._book, self.wordings = PlanBook(settings.plans), Wordings(settings.grounded)
        self.is_grounded = self._mode == "subgoal" and bool(
            settings.grounded_key or is_grounded(self._template)
        )
        """Whether its prompts hold pixels."""

    @property
    def phrases(self) -> list[str]:
        """The vocabulary that a planner's subgoals must keep to. Empty if any words will do."""
        return [] if self._mode == "repeat" else list(self._vocabulary or ())

    def plan(self, instruction: str | Plan, times: int = 1) -> Plan:
        """The plan to follow. A policy that cannot be told to press is held at the count instead."""
        if isinstance(instruction, Plan):
            plan = instruction.times_over(times)
        elif isinstance(instruction, str) and (known := self._book.plan(instruction)):
            plan = known.times_over(times)
        else:
            plan = parse_instruction(instruction, times)
        return Plan(plan.task, plan.body, plan.planner) if self._mode == "repeat" else plan

    def apply(self, observation: Observation, prompt: str) -> Observation:
        """The observation with the prompt in it. The caller's own is not changed."""
        settings = self._settings
        key = next((key for key in settings.keys if key in observation), None)
        own_key = settings.subgoal_key if self._mode == "subgoal" else None
        if key and not own_key and (self._mode == "repeat" or str(observation[key]).strip() == prompt):
            return observation
        return {**observation, own_key or key or settings.keys[0]: prompt}

    def ground(self, observation: Observation, task: str, subgoal: Subgoal, locate: Locate) -> Observation:
        """An observation that has its prompt, with the pixels that `locate` knows now put in."""
        template, key = self._template, self._settings.grounded_key
        if not self.is_grounded:
            return observation
        if is_grounded(template):
            prompt = ground(template, subgoal, locate, _words(template, task, subgoal.text))
            observation = self.apply(observation, prompt) if prompt and self.has_room(prompt) else observation
        if key is None or observation.get(key):  # A client that grounds its own subgoals keeps them.
            return observation
        return {**observation, key: self.wordings.of(task, subgoal, locate)}

    def prompts(self, plan: Plan) -> list[str]:
        """The text to send during each subgoal. Over the budget, the template's own words go first."""
        template = self._template
        if plan.is_whole:
            return [plan.task]
        if self._mode == "repeat" or (self._mode == "sentence" and self._is_one_move(plan)):
            prompts = [plan.task] * len(plan)
        elif self._mode == "sentence":
            prompts = sentences(plan)
        else:
            roomy = all(self.has_room(fill(template, plan.task, text)) for text in plan.texts)
            if is_grounded(template) or not roomy:  # These stand in until `ground` knows the pixels.
                template = "{task}. {subgoal}" if "{task}" in template else "{subgoal}"
            prompts = [fill(template, plan.task, text) for text in plan.texts]
        for prompt, subgoal in zip(prompts, plan.texts, strict=True):
            self._check(prompt, subgoal, plan.task)
        return prompts

    def has_room(self, prompt: str) -> bool:
        """Whether the policy is sure to keep all of it. Ask before adding anything optional."""
        return self._settings.budget is None or count_tokens(prompt) * _MARGIN <= self._settings.budget

    def _is_one_move(self, plan: Plan) -> bool:
        """Whether the task says one move, perhaps done `times` over, in words that needed no planner."""
        times = len(_moves(plan))
        try:
            return plan.planner is None and (times == 1 or self.plan(plan.task, times).texts == plan.texts)
        except PlanError:
            return False

    def _check(self, prompt: str, subgoal: str, task: str) -> None:
        known, budget = self._vocabulary, self._settings.budget
        told = (prompt,) if self._mode == "sentence" else (prompt, subgoal)
        if known is not None and not any(text in known for text in told):
            nearest = difflib.get_close_matches(prompt, list(known)[:2000], 1, cutoff=0)
            raise PlanError(
                f"The policy was not trained on {prompt!r}; the nearest in its vocabulary is {nearest}. "
                "Reword the plan or the template, or set the prompt's mode to 'repeat'."
            )
        if prompt != task and budget is not None and count_tokens(prompt) > budget:
            raise PlanError(
                f"{prompt!r} takes about {count_tokens(prompt)} tokens and the policy keeps {budget}, so "
                "its end would be cut. Shorten the instruction, or raise the profile's prompt.budget."
            )


def _read_vocabulary(source: str | tuple[str, ...] | None) -> Collection[str] | None:
    if isinstance(source, str):
        source = tuple(read_text(Path(source), ProfileError).splitlines())
    return None if source is None else dict.fromkeys(line.strip() for line in source if line.strip())


def sentences(plan: Plan) -> list[str]:
    """The sentence for each subgoal. Those of one move share it."""
    return [_sentence(move) for move in _moves(plan) for _ in move]


def _moves(plan: Plan) -> list[tuple[Subgoal, ...]]:
    """All from a grasp to its placement is one move, and so is any other subgoal."""
    return [plan.step_at(index) for index in range(len(plan)) if plan.carrying(index) is None]


def _sentence(part: Sequence[Subgoal]) -> str:
    """ "Put the butter in the basket" for a grasp and its placement, and else the texts joined."""
    last = part[-1]
    if len(part) != 2 or last.object is None or not (" it " in last.text or last.object in last.text):
        return " and ".join(subgoal.text for subgoal in part)
    text = last.text.replace(" it ", f" the {last.object} ", 1)
    for stiff, plain in _PLAINER.items():
        text = text.replace(stiff, plain)
    return text
