"""An episode folder's table of signals."""

import re
from pathlib import Path

import numpy as np

from groundmem.errors import LogError
from groundmem.logs.episode import Columns
from groundmem.logs.files import naming
from groundmem.tables import MAX_BYTES, Table, read_table
from groundmem.text import decode

_USUAL_COLUMNS = ("frame", "time", "x", "y", "z", "gripper", "gripper_width", "gripper_position")
_PLAIN_START = re.compile(rb"((?:[a-z][a-z\d_./]*,)+[a-z][a-z\d_./]*)\r?\n-?\d")
_WORD = re.compile(r"[^\W\d]{2}|(?<!\S)[^\W\d]|\d:\d\d|\d[-/.]\d\d?[-/.]\d")
"""Also a code such as L or a1, a time of day, or a date."""
_NO_WORD = re.compile(r"\W*(n/a|nan?|null|none|inf(inity)?)\W*", re.IGNORECASE)


def read_signals(path: Path) -> tuple[Columns, int]:
    """The numeric columns, and how many rows they have."""
    if plain := _as_programs_write_it(path):
        return plain
    table = read_table(path, expect=_USUAL_COLUMNS)
    order = _order(table)
    numeric = [column for place, column in enumerate(table.columns) if column and not _is_text(table, place)]
    return Columns(numeric, lambda column: table.numbers(column)[order]), len(table)


def _as_programs_write_it(path: Path) -> tuple[Columns, int] | None:
    """Names, then nothing but numbers in order. NumPy reads that in a fraction of the time and memory."""
    with naming(path), path.open("rb") as file:
        start = _PLAIN_START.match(file.read(65536))
    if start is None or path.stat().st_size > MAX_BYTES:
        return None
    names = decode(start[1]).split(",")
    try:
        rows = np.loadtxt(path, delimiter=",", skiprows=1, comments=None, ndmin=2, encoding="ascii")
        columns = dict(zip(names, rows.T, strict=True))
    except ValueError:
        return None
    if len(columns) < len(names) or not (np.diff(columns.get("frame", [])) > 0).all():
        return None
    return Columns(columns, columns.__getitem__), len(rows)


def _is_text(table: Table, place: int) -> bool:
    """Notes, names and dates are no signals. Numbers with a bad cell are one, and name the cell."""
    cells = table.cells[place : 50 * len(table.columns) : len(table.columns)]
    if not _WORD.search(" ".join(cells)):
        return False
    words = sum(bool(_WORD.search(cell)) and not _NO_WORD.fullmatch(cell) for cell in cells)
    return 2 * words > sum(map(bool, cells))


def _order(table: Table) -> np.ndarray | slice:
    """Rows may have been sorted in a spreadsheet. The `frame` column puts them back."""
    if "frame" not in table or _is_text(table, table.columns.index("frame")):
        return slice(None)
    if np.isnan(frames := table.numbers("frame")).any():
        return slice(None)
    order = np.argsort(frames, kind="stable")
    if len(repeats := order[1:][np.diff(frames[order]) == 0]):
        row = int(repeats[0])
        raise LogError(f"{table.where(row)}: frame {frames[row]:g} comes twice. A folder holds one episode.")
    return order
