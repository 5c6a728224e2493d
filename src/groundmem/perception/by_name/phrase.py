"""What the words of a name say: the thing itself, its colours, and which part of it is meant."""

import re
from pathlib import Path
from typing import NamedTuple

from groundmem.perception.colours import NAMED_COLOURS

EVERYDAY = re.split(", |\n", Path(__file__).with_name("everyday_things.txt").read_text("utf-8").strip())
"""Names that the detector knows. A wanted name competes with them for each thing."""
_SIDES = {
    "left": (-1, 0),
    "right": (1, 0),
    **dict.fromkeys(("back", "rear", "far", "top", "upper"), (0, -1)),
    **dict.fromkeys(("front", "near", "bottom", "lower"), (0, 1)),
    **dict.fromkeys(("middle", "centre", "center"), (0, 0)),
}
"""In the image of a camera that looks at the table from the front and from above."""
_PART = re.compile(rf"((?:(?:{'|'.join(_SIDES)})[ -])+)(?:(?:side|corner|edge|end|half|part) )?of (?:the )?")
_WHEREABOUTS = re.compile(
    r"(?<=\w) (?:from|out of|off|on|in|inside|under|at|next to|near|between|behind|beside|that|which) .*"
)
_SYNONYMS = (("pot", "cooking pot", "pan"), ("cup", "mug"), ("bin", "trash can", "bucket"), ("rag", "cloth"))
"""Nouns that people use for the same thing, and that a detector scores far apart."""
_SURFACES = {"table", "tabletop", "desk", "counter", "countertop", "worktop", "bench", "surface"}


class Phrase(NamedTuple):
    """A name, read for what a camera can check."""

    words: str
    """What the detector is asked for. It cannot tell where a thing stands, so that is left out."""
    colours: tuple[str, ...] = ()
    side: tuple[int, int] | None = None
    """Right and down from the thing's centre: (-1, 0) for "left side of the tray"."""

    @classmethod
    def of(cls, name: str) -> "Phrase":
        """Read a name, such as "the left side of the blue tray"."""
        words, side = name.lower().removeprefix("the "), None
        if part := _PART.match(words):
            steps = [_SIDES[word] for word in re.findall(r"\w+", part[1])]
            words, side = words[part.end() :], (sum(x for x, _ in steps), sum(y for _, y in steps))
        words = _WHEREABOUTS.sub("", words)
        adjectives = re.findall(r"\w+", words)[:-1]
        return cls(words, tuple(word for word in adjectives if word in NAMED_COLOURS), side)

    @property
    def synonyms(self) -> list[str]:
        """The `words` with other nouns that may mean the same."""
        *adjectives, noun = self.words.split(" ")
        others = [other for group in _SYNONYMS if noun in group for other in group if other != noun]
        return [" ".join([*adjectives, other]) for other in others]

    @property
    def is_everyday(self) -> bool:
        """Whether the detector knows what it looks like, as it does for "red cup" and not for "butter"."""
        return " ".join(word for word in self.words.split() if word not in self.colours) in EVERYDAY

    @property
    def is_surface(self) -> bool:
        """Whether it names what everything stands on, which has no box of its own."""
        return self.words.rpartition(" ")[2] in _SURFACES
