"""An episode's rows in a Parquet file that may hold many episodes."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from groundmem.frame import Vector
from groundmem.logs.files import MAX_VALUES, check_size, naming

FAULTS = (pa.ArrowException, KeyError, ValueError, TypeError, AttributeError, IndexError)


class DataFile:
    """Read a column and a row group at a time. The last of each column stays, for the next episode."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with naming(path, *FAULTS):
            self._file = pq.ParquetFile(path)
        self.schema: pa.Schema = self._file.schema_arrow
        groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
        self._starts = np.cumsum([0, *(group.num_rows for group in groups)])
        self.length = int(self._starts[-1])
        self._kept: dict[str, tuple[range, pa.ChunkedArray]] = {}

    @cached_property
    def widths(self) -> dict[str, int]:
        """How many numbers a row has in each numeric column, found without reading one."""
        groups, rows = range(self._file.num_row_groups), max(self.length, 1)
        numeric = (field.name for field in self.schema if is_numeric(field.type))
        return {name: -(-_count_values(self._file, name, groups) // rows) for name in numeric}

    def read(self, column: str, start: int, length: int) -> pa.ChunkedArray:
        """`length` rows of a column, from row `start`."""
        first, last = np.searchsorted(self._starts, [start, start + length - 1], side="right") - 1
        groups = range(first, last + 1)
        if column not in self._kept or self._kept[column][0] != groups:
            with naming(self.path, *FAULTS):
                check_column(self._file, column, groups)
                table = self._file.read_row_groups(groups, [column], use_threads=False)
                self._kept[column] = groups, table[column]
        return self._kept[column][1].slice(start - self._starts[first], length)

    @cached_property
    def spans(self) -> dict[int, tuple[int, int]]:
        """By episode, where its rows start and how many they are."""
        spans: dict[int, tuple[int, int]] = {}
        row = 0
        with naming(self.path, *FAULTS):
            check_size(self._file.metadata.num_rows, MAX_VALUES, "rows")
            for batch in self._file.iter_batches(8192, columns=["episode_index"], use_threads=False):
                for run in pc.value_counts(pa.array(Rows.flatten(batch["episode_index"])[:, 0])).to_pylist():
                    start, length = spans.get(int(run["values"]), (row, 0))
                    if start + length != row:
                        raise ValueError(f"the rows of episode {run['values']:g} are scattered")
                    spans[int(run["values"])] = start, length + run["counts"]
                    row += run["counts"]
        return spans


@dataclass(frozen=True)
class Rows:
    """A run of a data file's rows."""

    file: DataFile
    start: int
    length: int

    def column(self, name: str) -> pa.ChunkedArray:
        """These rows of one column, as it is stored."""
        return self.file.read(name, self.start, self.length)

    def numbers(self, name: str) -> Vector:
        """These rows of one column, as numbers."""
        with naming(f"{self.file.path} (column {name})", *FAULTS):
            return self.flatten(self.column(name))

    def table(self) -> pa.Table:
        """These rows of every column."""
        return pa.table([self.column(name) for name in self.file.schema.names], schema=self.file.schema)

    @staticmethod
    def flatten(column: pa.Array | pa.ChunkedArray) -> Vector:
        """(rows, width), with NaN for nulls. The declared type and shape are not trusted."""
        values = column.drop_null()
        present = len(values)
        while pa.types.is_nested(values.type):
            if pc.count_distinct(pc.list_value_length(values)).as_py() > 1:
                raise ValueError("its rows differ in width")
            values = pc.list_flatten(values)
        numbers = np.full((len(column), len(values) // present if present else 1), np.nan)
        numbers[np.asarray(column.is_valid())] = np.asarray(values).reshape(present, numbers.shape[1])
        return numbers


def check_column(file: pq.ParquetFile, name: str, groups: range) -> None:
    """Refuse a column that would unpack to more values than the limit. Repeated ones take no room on disk."""
    check_size(_count_values(file, name, groups), MAX_VALUES, f"values of {name} in a row group")


def _count_values(file: pq.ParquetFile, name: str, groups: range) -> int:
    paths = (file.schema.column(place).path for place in range(file.metadata.num_columns))
    columns = file.schema_arrow.names
    places = [place for place, path in enumerate(paths) if _owner(path, columns) == name]
    return sum(
        file.metadata.row_group(group).column(place).num_values for group in groups for place in places
    )


def _owner(path: str, columns: list[str]) -> str:
    """The column that a leaf belongs to. `observation.state.joints` is no part of `observation.state`."""
    while path and path not in columns:
        path = path.rpartition(".")[0]
    return path


def is_numeric(kind: pa.DataType) -> bool:
    """Whether a column holds numbers, or lists of them."""
    while hasattr(kind, "value_type"):
        kind = kind.value_type
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind))
