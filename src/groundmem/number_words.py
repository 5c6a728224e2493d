"""Counting in English, from 0 to 100."""

_SMALL = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
).split()
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_WORDS = [
    *_SMALL,
    *(f"{ten}-{unit}".removesuffix("-zero") for ten in _TENS for unit in _SMALL[:10]),
    "one hundred",
]
_ORDINAL_ENDINGS = {
    "one": "first",
    "two": "second",
    "three": "third",
    "five": "fifth",
    "eight": "eighth",
    "nine": "ninth",
    "twelve": "twelfth",
    "y": "ieth",
    "": "th",
}
NUMBERS = {spelt: value for value, word in enumerate(_WORDS) for spelt in (word, word.replace("-", " "))}
"""Each number's value by its words, with and without a hyphen."""
NUMBER = "|".join([r"\d{1,9}", *sorted(NUMBERS, key=len, reverse=True)])
"""A pattern for a number in digits or words."""


def value(number: str) -> int:
    """Of a number in digits or in words."""
    return int(number) if number.isdecimal() else NUMBERS[number]


def ordinal(number: int) -> str:
    """Such as "third" for 3."""
    word = _WORDS[number]
    ending = next(ending for ending in _ORDINAL_ENDINGS if word.endswith(ending))
    return word.removesuffix(ending) + _ORDINAL_ENDINGS[ending]


ORDINALS = {ordinal(number): number for number in range(1, len(_WORDS))}
"""Each ordinal's value, from "first" on."""
