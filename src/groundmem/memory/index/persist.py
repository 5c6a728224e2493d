"""The index as it is kept in the store's own file, where no crash or copy can part it from the rows.

Rows are saved and numbered in the order added, however a process has arranged them.
"""

import logging
import sqlite3
import zlib
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from groundmem.memory.index.columns import SELECT, Block, to_block
from groundmem.memory.index.ivf import Cells
from groundmem.memory.storage.packing import pack, unpack
from groundmem.memory.storage.schema import Session

log = logging.getLogger(__name__)

BLOCK_ROWS = 2048
CELLS = -1
"""The number of the part that holds the cells. The blocks of rows count from 0."""


def load(session: Session, epoch: int, part: int) -> Any:
    """None if the part is missing or damaged."""
    try:
        rows = session.query("SELECT crc, body FROM search_index WHERE part = ? AND epoch = ?", part, epoch)
    except sqlite3.DatabaseError:
        rows = []
    for crc, body in rows:
        if isinstance(body, bytes) and zlib.crc32(body) == crc:
            return unpack(body)
    log.warning("Part %d of the search index is missing or damaged; it is rebuilt from the memories.", part)
    return None


@dataclass(frozen=True, slots=True)
class Update:
    """An index that has been brought up to date, ready to be saved."""

    epoch: int
    columns: Block
    blocks: list[int]
    cells: Cells | None

    def save(self, session: Session) -> None:
        """Write it to the store, unless rows have gone or keys changed since it was made."""
        [(epoch, indexed)] = session.query("SELECT epoch, indexed FROM store")
        if epoch != self.epoch:
            return
        session.query(
            "CREATE TABLE IF NOT EXISTS search_index "
            "(part INTEGER PRIMARY KEY, epoch INTEGER, crc INTEGER, body BLOB)"
        )
        for part in self.blocks:
            rows = self.columns["place"][part * BLOCK_ROWS : (part + 1) * BLOCK_ROWS]
            names = self.columns.keys() - {"place", "added"}
            self._write(session, part, {name: self.columns[name].take(rows, axis=0) for name in names})
        if (size := len(self.columns["seq"])) >= indexed:
            cells = self.cells and self.cells.reordered(self.columns["place"])
            self._write(session, CELLS, astuple(cells) if cells else ())
            session.query("UPDATE store SET indexed = ?", size)

    def _write(self, session: Session, part: int, content: object) -> None:
        body = pack(content)
        session.query(
            "REPLACE INTO search_index VALUES (?, ?, ?, ?)", part, self.epoch, zlib.crc32(body), body
        )


def faults(session: Session) -> list[str]:
    """Where the saved index says something else than the rows. A damaged part is no fault: it is not used."""
    [(epoch, indexed, key_size)] = session.query("SELECT epoch, indexed, key_size FROM store")
    newest = 0
    for part in range(indexed // BLOCK_ROWS):
        rows = session.query(f"{SELECT} WHERE seq > ? ORDER BY seq LIMIT ?", newest, BLOCK_ROWS)
        true = to_block(rows, key_size) if rows else {"seq": np.zeros(1)}
        newest = int(true["seq"][-1])
        true.pop("status", None)  # amendments are applied after loading
        block = load(session, epoch, part)
        if block and not all(np.array_equal(block.get(name, ()), column) for name, column in true.items()):
            return [f"Part {part} of the search index differs from the memories. Run `check --repair`."]
    return []


def discard(session: Session) -> None:
    """For when rows go or keys change. The new epoch tells every process to start afresh."""
    session.query("DROP TABLE IF EXISTS search_index")
    session.query("UPDATE store SET epoch = epoch + 1, indexed = 0")
