"""Tables as people save them: CSV in any dialect and encoding, and xlsx."""

import csv
import io
import math
import re
import unicodedata
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from groundmem.errors import Error, require
from groundmem.text import decode

MAX_BYTES = 200_000_000
"""Of a file, or of a workbook once unpacked. At 20 Hz that is a day of signals."""

MAX_COLUMNS = 16_384
"""As in a spreadsheet."""
MAX_BLANKS = 5_000_000
"""Empty cells that a file implies without holding them, as short rows under a wide header do."""

_MAX_PACKING = 200
"""How many times smaller than its content a workbook can be. Real ones reach about 30."""
_NEITHER = (
    b"\xd0\xcf\x11\xe0",
    b"PAR1",
    b"%PDF",
    b"\x1f\x8b",
    b"\x89",
    b"\xff\xd8",
    b"SQLite format",
    b"\0" * 4,
)
"""How files begin that are mistaken for tables: .xls, Parquet, PDF, gzip, pictures, databases and zeros."""
_HEADER_WITHIN, _FOOTER_WITHIN = 50, 10
_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_UNIT = re.compile(r"|-|%|#|[\[(].*[\])]|([mc]?m|m?s|rad|deg|°|n)(/s)?|units?|count", re.IGNORECASE)
_LETTER = re.compile(r"[^\W\deE]")  # An e alone may be an exponent.
_DECIMAL = re.compile(r"[+-]?[\d.,\s]*([.,])\d+([eE][+-]?\d+)?")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([^\d{mark}]\d*)?") for mark in ".,"}

_Row = tuple[int, list[str]]


class TableError(Error):
    """A table cannot be read."""


@dataclass(frozen=True)
class Table:
    """Rows of text under a header. Columns are looked up in any letter case."""

    path: Path
    columns: tuple[str, ...]
    """As `fold` spells them."""
    lines: Sequence[int]
    """Each row's number in the file, as an editor or a spreadsheet shows it."""
    cells: list[str]
    """Row after row. A list a row would keep the garbage collector busy."""

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return fold(column) in self.columns

    def where(self, row: int) -> str:
        """The start of a message about a row."""
        return f"{self.path}, row {self.lines[row]}"

    def text(self, column: str) -> list[str]:
        """A column's cells, without the spaces around them."""
        return [unicodedata.normalize("NFC", cell.strip(" \t\r\n\0\xa0")) for cell in self._column(column)]

    def numbers(self, column: str) -> NDArray[np.float64]:
        """A column as floats, with NaN for cells that are empty or say n/a."""
        cells = self._column(column)
        plain = cells
        if self._decimal_mark == ",":  # A point may then group thousands, which only the slow way can tell.
            plain = "\0".join(cells).replace(".", "?").replace(",", ".").split("\0")
        try:
            return np.fromiter(map(float, plain), np.float64, len(cells))
        except ValueError:
            return np.array([self._number(cell, row, column) for row, cell in enumerate(cells)])

    def _column(self, column: str) -> list[str]:
        places = self._places.get(fold(column), [])
        if (count := len(places)) != 1:
            fault = f"{count} columns named" if count else "no column"
            found = ", ".join(repr(name[:40]) for name in self.columns[:40] if name)
            raise TableError(f"{self.path} has {fault} {column!r}. Its columns are {found}.")
        return self.cells[places[0] :: len(self.columns)]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, column in enumerate(self.columns):
            places.setdefault(column, []).append(place)
        return places

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark used by numbers that can be read in one way only, such as 0,5 but not 1,500."""
        if "," not in "".join(self.cells):
            return "."
        telling = (
            number[1]
            for cell in map(str.strip, self.cells)
            if (number := _DECIMAL.fullmatch(cell)) and not _GROUPED[number[1]].fullmatch(cell)
        )
        marks = set(islice(telling, 50))
        return marks.pop() if len(marks) == 1 else None

    def _number(self, cell: str, row: int, column: str) -> float:
        text = re.sub(r"(?<=\d)[ '](?=\d{3})", "", fold(cell)).replace("\N{MINUS SIGN}", "-")
        if text in _MISSING:
            return math.nan
        fault = f"{self.where(row)}: {column} is {cell[:40]!r}, which"
        if self._decimal_mark is None and re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
            raise TableError(f"{fault} may be thousands or a decimal. Write it without the comma.")
        thousands = "." if self._decimal_mark == "," else ","
        if _GROUPED[thousands].fullmatch(text):
            text = text.replace(thousands, "")
        try:
            return float(text.replace(",", "."))
        except ValueError:
            raise TableError(f"{fault} is not a number. Correct the cell or empty it.") from None


def fold(text: str) -> str:
    """One spelling for text that differs only in letter case, character width or spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_table(path: str | Path, expect: Collection[str] = ()) -> Table:
    """Read the table in a file, without the titles, units, blank rows, totals and notes around it.

    `expect` names columns that help to find the header, the delimiter and the sheet. They may be absent.
    """
    path = Path(path)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        _check_size(path, len(data))
        if data.startswith(_NEITHER):
            raise TableError(f"{path} is neither text nor an xlsx workbook. Save it as CSV or xlsx.")
        readings = _sheets(path, data) if data.startswith(b"PK\3\4") else _dialects(decode(data))
        wanted = {fold(name) for name in expect}
        return _tabulate(path, *_find_header(path, readings, wanted))
    except OSError as error:
        raise TableError(f"Cannot read {path}: {error.strerror}.") from error
    except csv.Error as error:
        raise TableError(f"{path} is not a table ({error}). Look for a quote left open.") from error


def write_table(file: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write CSV in which no text becomes a spreadsheet formula. Open the file with `newline=""`."""
    writer = csv.writer(file, lineterminator="\r\n")  # With both characters here, either one is quoted.
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return int(value) if isinstance(value, bool | np.bool_) else value


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise TableError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB for a table. Split it.")


def _check_blanks(path: Path, blanks: int) -> None:
    if blanks > MAX_BLANKS:
        raise TableError(
            f"{path} is over the limit of {MAX_BLANKS:,} empty cells. Delete stray cells far from the table."
        )


def _dialects(text: str) -> list[Iterator[_Row]]:
    """The rows as each likely delimiter would cut them."""
    lines = io.StringIO(text.replace("\0", ""), newline=None).readlines()

    def rows(delimiter: str) -> Iterator[_Row]:
        reader = csv.reader(chain(lines, "\n"), delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            if cells and reader.line_num > len(lines):  # An open quote swallowed the blank line added above.
                raise csv.Error(f"the cell {cells[-1][:20]!r} never ends")
            if cells and (cells[0].strip("` \t") not in ("", "csv") or "".join(cells[1:]).strip()):
                yield reader.line_num, cells

    if declared := re.match(r'"?sep=(.)', text, re.IGNORECASE):
        lines[0] = ""
        return [rows(declared[1])]
    return [rows(mark) for mark in ",;\t|" if mark == "," or mark in text[:100_000]]


def _sheets(path: Path, data: bytes) -> list[Iterator[_Row]]:
    openpyxl = require("openpyxl", "study")
    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
        _check_size(path, unpacked)
        if unpacked > _MAX_PACKING * len(data):
            raise ValueError("it is packed too tightly to be a table")
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        return [iter(list(_sheet_rows(path, sheet))) for sheet in book.worksheets]
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError, TypeError, ValueError) as error:
        raise TableError(f"{path} is not a readable xlsx workbook. Save it again as xlsx or CSV.") from error


def _sheet_rows(path: Path, sheet: Any) -> Iterator[_Row]:
    sheet.reset_dimensions()  # Some programs write wrong ones.
    blanks = 0
    for line, values in enumerate(sheet.values, 1):
        blanks += values.count(None) if values else 1
        _check_blanks(path, blanks)
        if values and "".join(cells := ["" if value is None else str(value) for value in values]).strip():
            yield line, cells


def _find_header(
    path: Path, readings: list[Iterator[_Row]], wanted: set[str]
) -> tuple[list[str], Iterable[_Row]]:
    """The likeliest header in any reading, and the rows below it."""
    found = []
    for rows in readings:
        if head := list(islice(rows, _HEADER_WITHIN)):
            likeness = [_likeness_to_header(cells, wanted) for _, cells in head]
            at = likeness.index(max(likeness))
            found.append((likeness[at], head[at][1], chain(head[at + 1 :], rows)))
    if not found:
        raise TableError(f"{path} is empty. Save the table again.")
    (matches, _), header, body = max(found, key=lambda each: each[0])
    if matches > 1 and sum(each[0][0] == matches for each in found) > 1:
        raise TableError(f"Several sheets of {path} hold such a table. Join them, or save one as CSV.")
    return header, body


def _likeness_to_header(cells: list[str], wanted: set[str]) -> tuple[int, int]:
    if not _LETTER.search("".join(cells)):
        return 0, 0
    names = {fold(cell) for cell in cells if _LETTER.search(cell)} - _MISSING
    return len(names & wanted), len(names)


def _tabulate(path: Path, header: list[str], body: Iterable[_Row]) -> Table:
    # A stray format in a spreadsheet saves thousands of unnamed columns after the last real one.
    width = max((place for place, name in enumerate(header, 1) if name.strip()), default=1)
    if width > MAX_COLUMNS:
        raise TableError(f"{path} is over the limit of {MAX_COLUMNS:,} columns.")
    lines: list[int] = []
    cells: list[str] = []
    blanks = 0
    for line, row in body:
        if len(row) != width:
            if "".join(row[len(header) :]).strip():
                raise TableError(
                    f"{path}, row {line}: {len(row)} cells stand under {len(header)} column names. "
                    "Name every column, and quote cells that hold the delimiter."
                )
            missing = [""] * (width - len(row))
            blanks += len(missing)
            _check_blanks(path, blanks)
            row = row[:width] + missing
            if not "".join(row).strip():
                continue
        lines.append(line)
        cells += row
    if _starts_with_units(cells, width):
        del lines[:1], cells[:width]
    fewest = len(lines) - _FOOTER_WITHIN
    while len(lines) > fewest and _ends_with_footer(cells, width):
        del lines[-1], cells[-width:]
    return Table(path, tuple(map(fold, header[:width])), lines, cells)


def _starts_with_units(cells: list[str], width: int) -> bool:
    """Units stand once. An arm named M, or an N for no, comes again in its column."""
    return all(
        _UNIT.fullmatch(cell.strip()) and not (cell.strip().isalpha() and cell in cells[width + at :: width])
        for at, cell in enumerate(cells[:width])
    )


def _ends_with_footer(cells: list[str], width: int) -> bool:
    """A total, or a few words alone in their row."""
    label, *rest = [cell for cell in cells[-width:] if cell.strip()] or [""]
    total = re.fullmatch(r"((grand )?totals?|sum):?", fold(label))
    note = width > 1 and not rest and _LETTER.search(label) and " " in fold(label)
    return bool(total or note) and cells.count(label) == 1
