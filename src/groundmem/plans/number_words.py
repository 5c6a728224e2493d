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
_VALUES = {word.replace("-", " "): value for value, word in enumerate(_WORDS)}

NUMBER = "|".join([r"\d{1,9}", *(word.replace(" ", "[ -]") for word in sorted(_VALUES, key=len)[::-1])])
"""A pattern for a number in digits or words."""


def value(number: str) -> int:
    return int(number) if number.isdecimal() else _VALUES[number.replace("-", " ")]


def ordinal(number: int) -> str:
    word = _WORDS[number]
    ending = next(ending for ending in _ORDINAL_ENDINGS if word.endswith(ending))
    return word.removesuffix(ending) + _ORDINAL_ENDINGS[ending]
