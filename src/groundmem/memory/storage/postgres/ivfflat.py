"""pgvector's inverted files on keys and states: how they are named, and the SQL that makes one.

An inverted file takes a row in a fraction of the time that a graph does, so writers stay fast.
"""

import math
from typing import Literal, NamedTuple

from groundmem.memory.storage.schema import Session

Column = Literal["key", "state"]

PREFIX = "memories_near_"
MAX_SIZE: dict[Column, int] = {"key": 4000, "state": 2000}
"""The most values that pgvector indexes."""


class Vectors(NamedTuple):
    """The keys or the states that have one size. In its SQL, `schema` is pgvector's with a dot, or empty."""

    column: Column
    size: int

    def present(self, schema: str = "") -> str:
        """The condition that a row has one."""
        return f"{schema}vector_dims({self.column}) = {self.size}"

    def as_indexed(self, vector: str, schema: str = "") -> str:
        """A vector as the index holds it. A key keeps only its direction, in 16 bits a value."""
        if self.column == "key":
            return f"{schema}l2_normalize({vector})::{schema}halfvec({self.size})"
        return f"{vector}::{schema}vector({self.size})"


class InvertedFile(NamedTuple):
    """One index. All that is known of it stands in its name, so a build that was cut off can be taken up."""

    vectors: Vectors
    lists: int
    epoch: int
    newest: int
    """The store's epoch and last `seq` when its centres were found."""

    @property
    def name(self) -> str:
        """Such as `memories_near_key_384_900_0_200000`."""
        return PREFIX + "_".join(map(str, (*self.vectors, *self[1:])))

    def definition(self, schema: str) -> str:
        """The statement that builds it without blocking writers."""
        vectors, metric = self.vectors, "halfvec_ip_ops" if self.vectors.column == "key" else "vector_l2_ops"
        return (
            f"CREATE INDEX CONCURRENTLY {self.name} ON groundmem.memories "
            f"USING ivfflat (({vectors.as_indexed(vectors.column, schema)}) {schema}{metric}) "
            f"WITH (lists = {self.lists}) WHERE {vectors.present(schema)}"
        )


def existing(session: Session, *, valid: bool = True) -> list[InvertedFile]:
    """Those that can be used, or else those that a failed build has left."""
    names = session.query(
        "SELECT relname::text FROM pg_index JOIN pg_class ON oid = indexrelid "
        f"WHERE indrelid = 'memories'::regclass AND starts_with(relname, '{PREFIX}') AND indisvalid = {valid}"
    )
    parts = (name.removeprefix(PREFIX).split("_") for (name,) in names)
    return [InvertedFile(Vectors(column, int(size)), *map(int, rest)) for column, size, *rest in parts]


def list_count(rows: int, size: int, memory: int) -> int:
    """How many lists suit so many vectors, if their centres must be found in `memory` bytes."""
    lists = round(2 * math.sqrt(rows))
    # pgvector's k-means keeps each of its samples, and a bound from each sample to each centre.
    while lists and 4 * (max(50 * lists, 10_000) + 3 * lists) * (size + lists + 8) > memory:
        lists = lists * 9 // 10
    return lists
