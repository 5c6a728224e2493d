"""From an instruction to a plan. The subgoals are worded as RoboMME words them."""

import re

from groundmem.errors import PlanError
from groundmem.plans.grammar import phrases
from groundmem.plans.grammar.phrases import Item, UnclearError
from groundmem.plans.grammar.routines import routine
from groundmem.plans.number_words import NUMBER, value
from groundmem.plans.plan import Plan, Subgoal, repeated

MAX_LENGTH = 1000

_TAKE = "(?:pick|grab|grasp|take|lift)(?: up| out)?"
_PUT = "(?:put|place|drop|move|set|stack|transfer)"
_ASIDE = "(?: down| back| away| off)?"
_MANNERS = re.compile(
    r"^(?:(?:can|could|would|will) you |(?:first|now),? )+|,? (?:thanks|thank you|for me)$"
    r"|,? ?\b(?:please|slowly|carefully|gently|quickly|one at a time|one by one|(?<=times )in a row)\b"
    r"(?:,(?! then| and))?"
)
"""Words that change nothing about what goes where, or how often."""
_THEN = "(?:[,;.] (?:and |then |and then |finally )?| (?:and then|and|then) )"
_WHERE = (
    "(?P<how>on top of|onto|on to|into|in to|inside of|inside|on|in(?! front of)|(?<!next )(?<!close )to)"
)
_SOURCE = "(?: (?:out of|from|off of|off) (?P<source>.+?))?"
_TIMES = (
    "(?:[,.]? (?:and )?(?:repeat(?:ing)? (?:this |it )?(?:pick-and-place )?(?:action )?)?"
    f"(?:(?P<times>{NUMBER}) times?|(?P<few>once|twice|thrice)))?"
)
_PRESS = re.compile("press (?:the )?(?P<button>(?:\\w+ )?button)(?: to stop)?")
_TAKE_AND_PUT = re.compile(
    f"{_TAKE} (?P<what>.+?)(?: up| out)?{_SOURCE}{_THEN}"
    f"{_PUT} (?:it|them){_ASIDE} {_WHERE} (?P<where>.+?){_TIMES}"
)
_PUT_ALONE = re.compile(f"{_PUT}{_ASIDE} (?P<what>.+?){_ASIDE}{_SOURCE} {_WHERE} (?P<where>.+?){_TIMES}")
_TAKE_ALONE = re.compile(f"{_TAKE} (?P<what>.+?)(?: up)?{_SOURCE}")
_PUSH = re.compile("push (?P<what>.+?) (?P<how>onto|into|to) (?P<where>.+)")
_NEXT_CLAUSE = re.compile(f"{_THEN}(?=press |push |{_TAKE} |{_PUT} (?!it |them ))")
_SECOND_OBJECT = re.compile(
    f"({_PUT} [^,]+? (?:in|on)(?:to)? [^,]+?),? and (?=(?:the|an?|{NUMBER}) [^,]+ (?:in|on)(?:to)? )"
)

_HOW_TO_WRITE = (
    "Write the plan instead: Plan.repeat(task, [Subgoal('grasp', 'pick up the {ordinal} cup'), "
    "Subgoal('place', 'put it on the tray', target='tray')], times=2), or the same in a plan file."
)


def parse_instruction(instruction: str, times: int = 1) -> Plan:
    """The plan of an instruction. With `times`, all but a closing press is done that often."""
    if not isinstance(instruction, str):
        raise PlanError(f"An instruction is text or a Plan, not a {type(instruction).__name__}.")
    if len(instruction) > MAX_LENGTH:
        raise PlanError(f"The instruction is longer than the limit of {MAX_LENGTH} characters.")
    words = " ".join(instruction.lower().replace(",", ", ").replace("_", " ").split()).replace(" ,", ",")
    words = _MANNERS.sub("", words.strip(" .!?\"'")).strip()
    words = _SECOND_OBJECT.sub(r"\1 and put ", words)
    try:
        subgoals = routine(words) or []
        for clause in [] if subgoals else _NEXT_CLAUSE.split(words):
            subgoals += _clause(clause, subgoals)
        return Plan(instruction.strip(), tuple(subgoals)).times_over(times)
    except (UnclearError, PlanError) as cause:
        reason = str(cause).rstrip(".")
        raise PlanError(f"Cannot make a plan of {instruction!r}: {reason}.\n{_HOW_TO_WRITE}") from cause


def _clause(clause: str, earlier: list[Subgoal]) -> list[Subgoal]:
    if match := _PRESS.fullmatch(clause):
        # RoboMME says "to stop" after PickXtimes, and not after BinFill.
        stop = " to stop" if earlier and earlier[-1].text.startswith("place ") else ""
        button = phrases.name(match["button"])
        return [Subgoal("press", f"press the {button}{stop}", button)]
    if match := _PUSH.fullmatch(clause):
        (thing, count), *others = phrases.items(match["what"])
        if others or count not in (None, 1):
            raise UnclearError(f"{clause!r} pushes more than one thing")
        target = phrases.name(match["where"])
        return [Subgoal("push", f"push the {thing} {match['how']} the {target}", target)]
    match = _TAKE_AND_PUT.fullmatch(clause) or _PUT_ALONE.fullmatch(clause) or _TAKE_ALONE.fullmatch(clause)
    if match is None:
        raise UnclearError(f"{clause!r} is not of the form 'put X in Y' or 'put X on Y'")
    phrases.name(match["source"] or "")
    items = phrases.items(match["what"])
    if match.re is _TAKE_ALONE:
        if len(items) > 1 or items[0].count not in (None, 1):
            raise UnclearError(f"{clause!r} does not say where they go")
        return [Subgoal("grasp", f"pick up the {items[0].name}", colour=phrases.colour(items[0].name))]
    if earlier and (match["times"] or match["few"]):
        raise UnclearError("it does not say which steps are repeated")
    return _moves(match, items)


def _moves(match: re.Match[str], items: list[Item]) -> list[Subgoal]:
    target = phrases.name(match["where"])
    inside = match["how"].startswith("in")
    where = f"{'into' if inside else 'onto'} the {target}"
    times = value(match["times"]) if match["times"] else {"twice": 2, "thrice": 3}.get(match["few"], 1)

    recoverable = None if match["how"] == "to" else not inside
    # Things that are listed together may come in any order, if they can be told apart.
    group = where if len(items) > 1 and all(phrases.colour(item.name) for item in items) else None

    def pair(grasp: str, place: str) -> list[Subgoal]:
        return [
            Subgoal("grasp", grasp, colour=phrases.colour(grasp), group=group),
            Subgoal("place", place, target, recoverable, group=group),
        ]

    if len(items) == 1 and items[0].count is None and (times != 1 or target == "target"):
        thing = items[0].name
        return repeated(
            pair(f"pick up the {thing} for the {{ordinal}} time", f"place the {thing} {where}"), times
        )
    subgoals = []
    for thing, count in items:
        which = "" if count is None else "{ordinal} "
        subgoals += repeated(
            pair(f"pick up the {which}{thing}", f"put it {where}"), 1 if count is None else count
        )
    if times != 1:
        raise UnclearError("it has both a count of things and a count of times")
    return subgoals
