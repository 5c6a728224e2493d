"""Printing text that users wrote."""

from collections.abc import Sequence


def plain(text: str) -> str:
    """Without the control characters that a terminal would obey."""
    return "".join(
        letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in text
    )


def print_lines(lines: Sequence[tuple[str, str]], indent: str = "") -> None:
    """Print labels and their lines as two columns."""
    width = max((len(label) for label, _ in lines), default=0)
    for label, line in lines:
        print(plain(f"{indent}{label:<{width}}  {line}"))
