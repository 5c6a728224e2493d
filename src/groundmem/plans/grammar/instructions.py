"""From an instruction to a plan, by the grammar alone."""

import re
from itertools import product
from string import ascii_lowercase

from groundmem.errors import PlanError
from groundmem.number_words import NUMBER, ORDINALS, value
from groundmem.plans.grammar.clauses import split
from groundmem.plans.grammar.reader import read
from groundmem.plans.grammar.steps import grasp
from groundmem.plans.grammar.things import Thing, name
from groundmem.plans.grammar.tokens import UnclearError, spell, tokenize, without_layout
from groundmem.plans.kinds import SHOWN
from groundmem.plans.plan import Plan, Subgoal, repeated
from groundmem.reference import FORMS

MAX_LENGTH = 1000

_HOW_TO_WRITE = 'Write the plan instead. For a file to edit: groundmem plan "put X in Y" --out plan.toml'
_WATCH = re.compile(
    r"^watch the (?:video|demonstration|demo)(?: carefully)?(?:,? and then|, then|,? and|\.) "
)
_IMITATE = re.compile(
    r"(?:do|repeat) (?:what (?:was|is) (?:shown|demonstrated)|the same|the demonstration|as shown)\.?"
)
_ARTICLE = r"\b(?:the |another |(?=every |each |all ))"
_END = r"(?=$|[,.]| (?:and|then|on|onto|in|into|to|from|with|up|down|again|twice|\w+ times)\b)"
_NAMES = [f"{_ARTICLE}(?P<whole>{form.replace('{0,3}', '{0,3}?')}){_END}" for form in FORMS]

_THEN = "(?:,? and then|, then|,? and|, finally)"
_OVER = "(?:move it )?to (?:the top of )?"
_SWING = re.compile(
    f"pick up (?P<what>[^,]+?)(?:,|{_THEN}) {_OVER}(?P<first>[^,]+?){_THEN} "
    f"(?:put it down on (?P<last>[^,]+?)|{_OVER}(?P<second>[^,]+?), repeating this [\\w -]*motion "
    f"(?P<times>{NUMBER}) times?(?:{_THEN} put down the \\w+)?)"
    f"(?P<press>{_THEN} press the button(?: to stop)?)?"
)
_STOP = re.compile(
    "press the button to stop the (?P<what>[\\w ]+?) (?:as it reaches|at) (?P<where>[^,]+?) "
    "(?:for the|on its) (?P<which>[\\w -]+) (?:time|visit)"
)


def parse_instruction(instruction: str, times: int = 1) -> Plan:
    """The plan of an instruction. With `times`, all but a closing press is done that often.

    Raises `PlanError`, with the reason, for words that are unknown or leave something open.
    """
    if not isinstance(instruction, str):
        raise PlanError(f"An instruction is text or a Plan, not a {type(instruction).__name__}.")
    if len(instruction) > MAX_LENGTH:
        raise PlanError(f"The instruction is longer than the limit of {MAX_LENGTH} characters.")
    try:
        subgoals = _with_memory(without_layout(instruction))
        return Plan(instruction.strip(), tuple(subgoals)).times_over(times)
    except (UnclearError, PlanError) as cause:
        reason = str(cause).rstrip(".")
        raise PlanError(f"Cannot make a plan of {instruction!r}: {reason}.\n{_HOW_TO_WRITE}") from cause


def _subgoals(words: str) -> list[Subgoal]:
    """RoboMME's SwingXtimes and StopCube, and what is worded like them, get that benchmark's own subgoals."""
    tokens = tokenize(words)
    if match := _SWING.fullmatch(spell(tokens)):
        return _swing(match)
    if match := _STOP.fullmatch(spell(tokens)):
        return _stop(match)
    return read(split(tokens))


def _with_memory(instruction: str) -> list[Subgoal]:
    """The subgoals, read with one plain word in the place of a name such as "the cube that was picked"."""
    words = _WATCH.sub("", instruction)
    if _IMITATE.fullmatch(words):
        return [Subgoal(SHOWN.name, "do what was shown")]
    spare = (f"remembered-{first}{second}-thing" for first, second in product(ascii_lowercase, repeat=2))
    names: dict[str, str] = {}

    def hide(match: re.Match[str]) -> str:
        names[word := next(spare)] = match["whole"]
        return f"the {word}"

    def restore(text: str) -> str:
        for word, hidden in reversed(names.items()):  # A later name may hold an earlier one.
            text = text.replace(word, hidden)
        return re.sub(r"\bthe (?=every |each |all )", "", text) if names else text

    for pattern in _NAMES:
        words = re.sub(pattern, hide, words)
    try:
        subgoals = _subgoals(words)
    except UnclearError as cause:
        raise UnclearError(restore(str(cause))) from cause
    return [subgoal.reworded(restore) for subgoal in subgoals]


def _swing(match: re.Match[str]) -> list[Subgoal]:
    thing = _name(match["what"])
    visits = [
        Subgoal("visit", f"move to the top of the {target} for the {{ordinal}} time", target)
        for target in map(_name, (match["first"], match["second"] or match["last"]))
    ]
    return [
        grasp(Thing(thing)),
        *repeated(visits, value(match["times"] or "1")),
        Subgoal("place", f"put the {thing} on the table", "table", True, object=thing, relation="on"),
        *([Subgoal("press", "press the button", "button")] if match["press"] else []),
    ]


def _stop(match: re.Match[str]) -> list[Subgoal]:
    thing, target, count = _name(match["what"]), _name(match["where"]), ORDINALS.get(match["which"])
    if count is None:
        raise UnclearError(f"{match['which']!r} does not say which pass")
    return [
        Subgoal("visit", "move to the top of the button to prepare", "button"),
        *(Subgoal("pass", "remain static", target, count=number) for number in range(1, count)),
        Subgoal("arrival", "remain static", target, count=count),
        Subgoal(
            "press", f"press the button to stop the {thing} on the {target}", "button", second_target=target
        ),
    ]


def _name(words: str) -> str:
    return name(tokenize(words))
