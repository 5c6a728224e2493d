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


def lemmas(word: str) -> dict[str, tuple[str, ...]]:
    """A word's base forms by part of speech, such as NOUN, ADJ or ADV. Empty if the dictionary lacks it."""
    import lemminflect  # On use, since the lists below settle most instructions.

    return dict(lemminflect.getAllLemmas(word))


VERBS = {
    "take": "pick|grab|grasp|take|lift [up|out], take|lift off, pickup|get|fetch|retrieve|remove|select|grip",
    "put": "put|place|drop|set|stack|lay|position|deposit|insert|hang|throw|toss|store|release|keep|leave, "
    "load|stow, pick [up] and place|put|drop, pick-and-place",
    "carry": "move|transfer|bring|carry|shift|relocate|return",
    "hand": "hand [over], handover|pass|give",
    "push": "push|slide|drag|pull|nudge",
    "press": "press|push down, press|tap|hit|click, tap|click on",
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
    "on": "on|onto|atop|upon, on to, on top [of], ontop [of]",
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
_PART = "handle|handles|label|logo|spout|tip|blade|opening|stem|rim|neck"
OPENERS = (
    "first|firstly|second|secondly|third|thirdly|last|lastly|now|next|also|so|well|hey|hi|hello|yo|robot, "
    "[your|the] [current|new] task|goal|job|instruction [is] [to], prompt|command|steps|todo, let's|lets, "
    "i [would] want|need|like you to, i'd like you to, [the] robot|you should|must|will, you need|have to, "
    "go [ahead], try [to], try and, make sure to|you, help me [to], time to"
)
"""Left out at the start of a clause."""
OTHER_WORDS = {
    "join": "and|then|finally|afterwards|n|;|.|,|!|?|:|=|+|->|→, after that, first [and|,] then",
    "filler": "please|pleas|pls|plz|kindly|thx|thanx|ty|tnx|cheers|ok|okay|alright|lol|asap, "
    "directly|just|exactly, thanks, thanks a lot, thank you|u, thank|thanks [you] very|so much, for me|us, "
    "right now|away, real quick, bro|dude|bye, "
    "can|could|would|will you|u, if you can|could|would, one at a time, one by one, in a row, when done, "
    "to sit|rest|lie|stand|be, "
    "distractors|cardboardfence, cardboard fence",  # Bridge ends an instruction with its scene's tag.
    "manner": "upright|vertical|horizontal|sideways|flat|fast|hard|halfway|high, nice and slow|easy, "
    "upside|face down, face up, right side up, on its side|back|end, all the way, a [little] bit, a little, "
    f"by the|its {_PART}, with both|two hands|arms, with|using {_HAND}, use {_HAND} to",
    "pose": "facing|pointing|keeping|using, so that, making sure, to keep, with its, "
    f"{_PART} first, with the {_PART} up|down, with the {_PART} to|toward|towards the left|right|front|back, "
    "with [the|a] tongs|tweezers|pliers",
    "purpose": "for, in order to, to prepare|serve|make|cook|boil|heat|sweeten|begin|start|stop|finish, "
    "to complete|take|turn|open|close|dry",
    "repeat": "repeat|repeating [this|it] [pick-and-place] [action]",
    "word": "place mat, mac|macaroni and cheese, fish and chips",
}
"""A filler is left out. A manner, and all from a pose to the end of its clause, is the subgoal's `manner`."""

REFUSED = {
    "is a negation": "not|no|never|don't|dont|isn't|aren't|neither|nor|avoid|nothing|none",
    "is a condition": "if|unless|until|till|while|when|whenever|otherwise|provided|depending, in case",
    "leaves something out": "without|except|but|instead|only, other|rather than",
    "changes the order": "after|before|respectively",
    "leaves a choice": "or|either|whichever|whatever|something|somewhere|anywhere",
    "leaves a count open": "each|every|everything|any|anything|some|few|several|many|more|most|multiple, "
    "another|couple|pair|pairs|dozen|half|rest|remaining|bunch|lot|lots|handful|pile|hundred|thousand, "
    "again|forever|repeatedly|continuously|alternately|enough|together|these|those",
}
"""By the reason that the refusal gives."""
BEYOND_ANY_PLAN = ("is a negation", "is a condition")
"""A plan is a fixed list of things to do, so no planner is asked about these."""

NOT_IN_A_NAME = phrases(
    "all|both|it|them|that|which|is|are|there|here|now|too|also|away|down|out|time|times|once|twice|thrice, "
    "put|place|pick|take|move|press|push|pull|grab|close, as|so|because|than|via, i|u|we|he|she|they, "
    "thn|nd|frm|twic, very|really|quite|maybe|perhaps, "
    "today|tomorrow|tonight|later|soon|yes|yeah|sorry|done|be|was|do|does, "
    "outside|around|through|opposite|across|along|past|beyond|among|amongst|about"
)
NO_THING = phrases(
    "buddy|mate|pal|sir|madam|man|boss|chief|friend|guy|folk|champ|darling|captain|kid|robot|bot, "
    "morning|afternoon|evening|night|noon|yesterday|moment|minute|second, "
    "monday|tuesday|wednesday|thursday|friday|saturday|sunday, "
    "task|test|trial|episode|demo|example|attempt|try|experiment|session|practice|job|version, "
    "success|finish|priority|speed|care|caution|pronto"
)
"""Nouns for who is addressed, for when, and for the task itself. They end an instruction, and not a name.

Any other noun may be part of one: no dictionary tells "plate banana" from "dish soap".
"""
ARTICLES = phrases("the|a|an|this|that|my|your")
LINKS = phrases("it|them|of|i|is|are|should|must|belong|belongs|goes|need|needs|want")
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
PARTS = phrases(_PART)
WHOLE_NAMES = (CONTAINERS | SURFACES | OPENS) | phrases(
    "towel|cloth|napkin|sponge|block|cube|ball|button|spoon|fork|knife|pen|marker|can|target|saucer|dish"
)
"""Nouns that are a name by themselves, so that what follows one may begin something else."""
NOUNS = (WHOLE_NAMES | POSITIONS | PARTS | SWITCHES) | phrases(
    "bar|base|cleaner|game|head|interior|joint|one|part|set|square|tin"
)
"""These may end any name, although the dictionary also has some of them as adjectives or adverbs."""
ROBOT = phrases("[left|right|robot|robot's] arm|gripper|hand|robot|end-effector, end effector, you|me")
