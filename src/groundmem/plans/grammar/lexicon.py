"""The words that the grammar knows. Any other word is part of a name.

An entry is phrases separated by commas. In a phrase, `a|b` is either word and `[a]` may be left out.
"""

from itertools import product


def phrases(entry: str) -> set[str]:
    """Every phrase of an entry: "pick [up], grab" gives "pick", "pick up" and "grab"."""
    found = set()
    for pattern in entry.split(", "):
        slots = [slot.replace("[", "|").rstrip("]").split("|") for slot in pattern.split()]
        found |= {" ".join(filter(None, words)) for words in product(*slots)}
    return found


VERBS = {
    "take": "pick|grab|grasp|take|lift [up|out], take|lift off, pickup|get|fetch|retrieve|remove|select|grip",
    "put": "put|place|drop|set|stack|lay|position|deposit|insert|hang|throw|toss|store|release|keep|leave, "
    "load|stow, pick [up] and place|put|drop, pick-and-place",
    "carry": "move|transfer|bring|carry|shift|relocate|return",
    "hand": "hand [over], handover|pass|give",
    "push": "push|slide|drag|pull|nudge",
    "press": "press|push down, press",
    "open": "open, pull|slide open",
    "close": "close|shut",
    "turn_on": "turn|switch on",
    "turn_off": "turn|switch|shut off",
    "pour": "pour [out]",
    "other": "turn|switch|rotate|twist|spin|flip|tilt|upright|topple|knock|raise|lower|fold|unfold, "
    "wipe|sweep|rinse|wash|erase|stir|shake|scoop|cut|cover|uncover|plug|unplug|screw|unscrew|zip|unzip|tie|untie",
}
"""By what they do. A word is a verb only at the start of a clause, so "the open drawer" is a name."""

PREPOSITIONS = {
    "in": "in|into|inside|within, in to, inside of",
    "on": "on|onto|atop|upon, on to, on top [of]",
    "to": "[over|across] to",
    "at": "at|over|toward|towards",
    "behind": "behind, in back of",
    "in front of": "in front [of], infront of, in the front of",
    "next to": "next|close|closer|near|adjacent to, near|nearby|beside|besides|alongside|against|by",
    "between": "[in] between",
    "under": "under|underneath|beneath|below",
    "above": "above",
    "elsewhere": "elsewhere|aside, somewhere else, to|in|at another place|spot|location|position, "
    "to|in|at a different|new place|spot|location|position",
    "from": "from|off, out|off of",
    "which": "which|that is|are, with|containing|holding|hiding|covering|located|lying|sitting|standing, "
    "closest|nearest [to], farthest|furthest from",
}
"""By what they mean. Those of "which" only describe the name before them."""

_HAND = "[the|your] [left|right|other|dexterous|robot] arm|hand|gripper"
OTHER_WORDS = {
    "join": "and|then|finally|afterwards|;|.|,, after that",
    "filler": "please|slowly|carefully|gently|quickly|directly|just|slightly|thanks, thank you, for me, "
    "can|could|would|will you, one at a time, one by one, in a row, a little bit, when done, "
    "to sit|rest|lie|stand|be",
    "manner": "upright|vertical|horizontal|vertically|horizontally|sideways, "
    f"fully|completely|briefly|halfway, upside down, all the way, with|using {_HAND}, use {_HAND} to",
    "pose": "facing|pointing, so that",
    "purpose": "for, in order to, to prepare|serve|make|cook|boil|heat|sweeten|begin|start|stop|finish, "
    "to complete|keep|take|turn|open|close|dry",
    "repeat": "repeat|repeating [this|it] [pick-and-place] [action]",
    "word": "place mat",
}
"""A filler is left out. A manner or a pose stays in the subgoal's text, and is not verified."""

REFUSED = {
    "is a negation": "not|no|never|don't|dont|isn't|aren't|neither|nor|avoid|nothing|none",
    "is a condition": "if|unless|until|till|while|when|whenever|otherwise|provided|depending, in case",
    "leaves something out": "without|except|but|instead|only, other|rather than",
    "changes the order": "after|before|respectively",
    "leaves a choice": "or|either|whichever|whatever|something|somewhere|anywhere",
    "leaves a count open": "each|every|everything|any|anything|some|few|several|many|more|most|multiple, "
    "another|couple|pair|pairs|dozen|half|rest|remaining|bunch|lot|lots|handful|pile|hundred|thousand, "
    "again|forever|enough|together|these|those",
}
"""By the reason that the refusal gives."""
BEYOND_ANY_PLAN = ("is a negation", "is a condition")
"""A plan is a fixed list of things to do, so no planner is asked about these."""

NOT_IN_A_NAME = phrases(
    "all|both|it|them|that|which|is|are|there|here|now|too|also|away|down|out|time|times|once|twice|thrice, "
    "using|put|place|pick|take|move|press|push|pull, as|so|because|than|via, "
    "outside|around|through|opposite|across|along|past|beyond|among|amongst|about"
)
ARTICLES = phrases("the|a|an|this|that|my|your")
PARTICLES = phrases("up|down|back|away|out")
COLOURS = phrases("red|orange|yellow|green|blue|purple|pink|brown|black|white|gray|grey|silver|gold")
POSITIONS = phrases(
    "left|right|front|back|rear|top|bottom|upper|lower|middle|center|centre|far|side|edge|corner|hand"
)
GROUND = phrases("table|tabletop|counter|countertop|desk|floor|ground|workspace")
"""What everything stands on. "To the left of the table" is a part of it."""
SURFACES = GROUND | phrases("shelf|stove|sink|drawer|tray|board|rack|plate|mat")
"""What is wide enough to have sides. "On the left side of the shelf" is a part of it."""
CONTAINERS = phrases("bin|bowl|box|basket|bucket|container|cup|drawer|jar|mug|pan|pot|sink|bag")
OPENS = phrases(
    "drawer|door|lid|cabinet|cupboard|fridge|oven|microwave|dishwasher|box|jar|bottle|laptop|book"
)
SWITCHES = phrases(
    "stove|stovetop|cooktop|burner|hob|oven|microwave|toaster|kettle|blender|machine|dishwasher, "
    "lamp|light|flashlight|fan|tap|faucet|radio|laptop"
)
ROBOT = phrases("[left|right|robot|robot's] arm|gripper|hand|robot|end-effector, end effector, you|me")
