"""Planners, which are asked about the instructions that the grammar refuses."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, Protocol, get_args

import msgspec
from msgspec.structs import replace

from groundmem.errors import PlanError
from groundmem.frame import Image
from groundmem.images import encode_image
from groundmem.models.chat import Chat
from groundmem.plans.grammar.tokens import content_words
from groundmem.plans.kinds import KINDS
from groundmem.plans.plan import Plan, Relation, Subgoal
from groundmem.records import Record

MAX_SUBGOALS, MAX_TOKENS = 40, 1000
MAX_TEXT = 200
"""Characters in a subgoal's text or in a name."""
_CACHED, _PHRASES_SHOWN = 64, 100
_AROUND_JSON = re.compile(r"\A[^{]*(?={)|(?<=})[^{}]*\Z")
"""A code fence or a sentence, which a model adds where no schema is enforced."""

_RULES = """Split a robot's instruction into subgoals, and answer in JSON.
A subgoal has a kind, the text that the robot is told, the object that it handles, and a relation and a \
target that say where the object goes. Its manner is whatever else it must meet. The kinds are: {kinds}.
Moving a thing is a grasp and then a place. Keep every word that tells two things apart.
Never guess a count, a thing or a place. If one is left open, give no subgoals, and say why under "refusal".

Instruction: the spoon belongs in the blue cup, tip down
{{"subgoals": [{{"kind": "grasp", "text": "pick up the spoon", "object": "spoon", "relation": null, \
"target": null, "manner": null}}, {{"kind": "place", "text": "put it into the blue cup tip down", \
"object": "spoon", "relation": "in", "target": "blue cup", "manner": "tip down"}}], "refusal": null}}

Instruction: I need the oven open
{{"subgoals": [{{"kind": "open", "text": "open the oven", "object": "oven", "relation": null, \
"target": "oven", "manner": null}}], "refusal": null}}

Instruction: put some things away
{{"subgoals": [], "refusal": "It does not say which things, or where they go."}}
"""


class Planner(Protocol):
    """Anything with a `plan` method. It is shown the first image if it has a true attribute `sees`."""

    def plan(self, instruction: str, image: Image | None, vocabulary: Sequence[str]) -> Plan:
        """The plan, or a `PlanError` that says why there is none. Called off the control thread.

        `vocabulary` is what the policy was trained on, and is empty if any words will do.
        """


class _Answer(Record, frozen=True):
    subgoals: tuple[Subgoal, ...] = ()
    refusal: str | None = None
    task: str | None = None
    """Allowed, since a plan file has it. The instruction is the task whatever this says."""


class LlmPlanner:
    """A language model as the planner. Agents and threads may share it, and with it its cache of answers.

    Args:
        model: a `Chat`, or the address of an OpenAI-compatible server.
        sees: send the episode's first image too, so that "all the cups" can be counted.
    """

    def __init__(self, model: Chat | str, *, sees: bool = False) -> None:
        self.model = Chat(model, max_tokens=MAX_TOKENS) if isinstance(model, str) else model
        self.sees = sees
        self._ask = lru_cache(_CACHED)(self._answer)

    def plan(self, instruction: str, image: Image | None = None, vocabulary: Sequence[str] = ()) -> Plan:
        """The model's plan. A bad answer raises `PlanError`, and a server that fails `ChatError`."""
        question = _RULES.format(kinds=", ".join(KINDS))
        if vocabulary:
            phrases = "\n".join(vocabulary[:_PHRASES_SHOWN])
            question += f"\nThe robot knows only these phrases, so each text is one of them:\n{phrases}\n"
        seen = None if image is None else encode_image(image)
        *first, last = subgoals = _subgoals(self._ask(f"{question}\nInstruction: {instruction}", seen))
        if not _says_all_of(instruction, subgoals):  # Then only a VLM or a person can confirm the last step.
            last = replace(last, manner=instruction)
        return Plan(instruction, (*first, last), f"{self.model.model or 'LLM'} at {self.model.address}")

    def _answer(self, question: str, jpeg: bytes | None) -> str:
        return self.model.ask([question] if jpeg is None else ["The robot sees:", jpeg, question], _schema())


def as_planner(given: Planner | Chat | str | None) -> Planner | None:
    """A server's address or a `Chat` stands for an `LlmPlanner` on it."""
    if isinstance(given, str | Chat):
        return LlmPlanner(given)
    if given is not None and not callable(getattr(given, "plan", None)):
        raise PlanError(f"A planner is a URL, a Chat, or has a plan method; not a {type(given).__name__}.")
    return given


def _subgoals(said: str) -> tuple[Subgoal, ...]:
    """The answer's subgoals. It is checked in full, since a server may ignore the schema."""
    try:
        answer = msgspec.json.decode(_AROUND_JSON.sub("", said), type=_Answer)
    except (msgspec.DecodeError, RecursionError) as cause:
        raise PlanError(f"Its answer is no plan: {cause}.") from cause
    if answer.refusal or not answer.subgoals:
        raise PlanError(f"It refused, and said {answer.refusal!r:.{MAX_TEXT}}.")
    if len(answer.subgoals) > MAX_SUBGOALS:
        raise PlanError(f"Its plan is longer than the limit of {MAX_SUBGOALS} subgoals.")
    return tuple(_checked(subgoal, number) for number, subgoal in enumerate(answer.subgoals, 1))


def _says_all_of(instruction: str, subgoals: Sequence[Subgoal]) -> bool:
    """Whether the fields that are verified hold each word of the instruction, in its own role.

    Roles go by order: "the block in the bowl" is not "the bowl in the block". No word may be made up.
    """
    said = content_words(instruction)
    implied = {"to", *({"in", "on"} - set(said))} if "to" in said else set()  # "To the bowl" may mean in it.

    def words(*fields: str | None) -> list[str]:
        return [word for word in content_words(" ; ".join(filter(None, fields))) if word not in implied]

    def roles_of(step: Subgoal) -> list[str]:
        if step.target in (None, step.object) or step.object is None:
            return words(step.object or step.target, step.relation)
        return words(step.object, step.relation or "to", step.target, step.second_target)

    steps = [roles_of(step) for step in subgoals]
    roles = dict.fromkeys(chain(*steps))
    others = words(*(field for step in subgoals for field in (step.kind, step.manner)))
    in_order = list(roles) == [word for word in dict.fromkeys(said) if word in roles]
    return set(said) <= {*roles, *others, *implied} and in_order and all(_is_within(s, said) for s in steps)


def _is_within(words: Sequence[str], others: Sequence[str]) -> bool:
    """Whether the words come in this order among the others."""
    rest = iter(others)
    return all(word in rest for word in words)


def _checked(subgoal: Subgoal, number: int) -> Subgoal:
    for words in (subgoal.kind, subgoal.text, subgoal.manner, *subgoal.names):
        if words and (len(words) > MAX_TEXT or not words.isprintable()):
            raise PlanError(f"Subgoal {number} must keep to one line of at most {MAX_TEXT} characters.")
    if subgoal.kind not in KINDS:
        raise PlanError(f"Subgoal {number} has the kind {subgoal.kind!r}. The kinds are {', '.join(KINDS)}.")
    from_its_own_place = subgoal.relation in ("left of", "right of", "behind", "in front of", "elsewhere")
    if "target" in KINDS[subgoal.kind].needs and not subgoal.target and not from_its_own_place:
        raise PlanError(f"Subgoal {number} is a {subgoal.kind} with no target.")
    if subgoal.relation == "between" and not subgoal.second_target:
        raise PlanError(f"Subgoal {number} says between, and names only one thing.")
    goes_inside = subgoal.relation == "in" and subgoal.recoverable is None
    return replace(subgoal, recoverable=False) if goes_inside else subgoal


def _schema() -> dict[str, Any]:
    """What the server is asked to keep to. It is less than a plan may hold, which small models need."""
    name = {"type": ["string", "null"]}
    subgoal = _object(
        kind={"enum": list(KINDS)},
        text={"type": "string"},
        object=name,
        relation={"enum": [*get_args(Relation), None]},
        target=name,
        manner=name,
    )
    return _object(subgoals={"type": "array", "items": subgoal}, refusal=name)


def _object(**fields: Any) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
