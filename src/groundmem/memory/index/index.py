"""One process's copy of the index, which catches up with the database before every search.

It is saved in the store's own file, so no crash or copy can separate it from the rows. Rows are saved in the
order added, however a process has arranged them.
"""

import logging
import sqlite3
import threading
import zlib
from contextlib import AbstractContextManager
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from groundmem.memory.database import Session, damaged, pack, unpack
from groundmem.memory.gates import Gate, Query
from groundmem.memory.index import search
from groundmem.memory.index.columns import DAMAGED, RETIRED, SELECT, STATUS, Block, Codes, Columns, to_block
from groundmem.memory.index.ivf import Cells
from groundmem.memory.index.scan import calibrated
from groundmem.memory.index.search import Boxes

log = logging.getLogger(__name__)

BLOCK_ROWS = 2048
CELLS = -1
"""The number of the part that holds the cells. The blocks of rows count from 0."""

MIN_KEYS_FOR_CELLS = 12_000
MIN_STATES_FOR_BOXES = 8000
UNBOXED_SHARE = 0.02
"""When more of the rows than this are too new to be in a box, the boxes are made anew."""


def _load_part(session: Session, epoch: int, part: int) -> Any:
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


def index_faults(session: Session) -> list[str]:
    """Where the saved index says something else than the rows. A damaged part is no fault: it is not used."""
    [(epoch, indexed, key_size)] = session.query("SELECT epoch, indexed, key_size FROM store")
    newest = 0
    for part in range(indexed // BLOCK_ROWS):
        rows = session.query(f"{SELECT} WHERE seq > ? ORDER BY seq LIMIT ?", newest, BLOCK_ROWS)
        true = to_block(rows, key_size) if rows else {"seq": np.zeros(1)}
        newest = int(true["seq"][-1])
        true.pop("status", None)  # amendments are applied after loading
        block = _load_part(session, epoch, part)
        if block and not all(np.array_equal(block.get(name, ()), column) for name, column in true.items()):
            return [f"Part {part} of the search index differs from the memories. Run `check --repair`."]
    return []


class Index:
    """Hold `lock` around `catch_up` and `nearest`. Only one thread at a time may `refresh` it."""

    columns: Columns
    cells: Cells | None
    boxes: dict[int, Boxes]
    """By the size of their states. They are quick to make, and so are not saved."""
    damaged: set[int]
    """The `seq` of each row that could not be read, and is not retired."""
    _epoch: int
    _revision: int
    _newest: int
    """The `seq` of the last row loaded."""
    _indexed: int
    """How many rows the index had when it was last saved."""
    _boxed: int
    """How many rows there were when the boxes were made."""
    _lost: list[int]
    """Saved parts that were found missing or damaged."""

    def __init__(self, seed: int) -> None:
        self._seed, self.lock = seed, threading.Lock()
        self._restart(-1)

    def nearest(self, query: Query, gate: Gate, count: int) -> list[int]:
        """As `Searchable.nearest`."""
        if not self.columns.size:
            return []
        boxes = None if query.state is None else self.boxes.get(len(query.state))
        rows = search.nearest(self.columns, self.cells, boxes, query, gate, count)
        return list(self.columns["seq"][rows].tolist())

    def catch_up(self, session: Session) -> None:
        """Take in what has been added and amended since the last call."""
        last = "SELECT coalesce(max(seq), 0) FROM memories"
        [(epoch, revision, indexed, key_size, newest)] = session.query(
            f"SELECT epoch, revision, indexed, key_size, ({last}) FROM store"
        )
        if not all(isinstance(counter, int) for counter in (epoch, revision, indexed, key_size or 0)):
            raise damaged("its header", TypeError("a counter is no number"))
        if epoch != self._epoch:
            self._restart(epoch)
            self.columns.reserve(indexed)
        cells = self._load_cells(session) if indexed > self._indexed else None
        while self._newest < newest:
            self._load_block(session, indexed, key_size)
        if cells:
            self.cells = cells.reordered(self.columns["added"])
        self._indexed = max(self._indexed, indexed)
        if revision > self._revision:
            amended = session.query(
                f"SELECT seq, {STATUS} FROM memories WHERE revision > ? AND revision > 0", self._revision
            )
            for seq, status in amended:
                if status == RETIRED:
                    self.damaged.discard(seq)
                if seq not in self.damaged and status in range(DAMAGED):
                    self.columns["status"][self.columns.find(seq)] = status
            self._revision = revision

    def refresh(self, reading: AbstractContextManager[Session]) -> Update | None:
        """Catch up, put the newest rows in boxes and cells, and return what should be saved, if anything.

        The slow parts work on a view of the columns, outside the lock that recall takes.
        """
        with self.lock, reading as session:
            self.catch_up(session)
            size, epoch, cells, boxes = self.columns.size, self._epoch, self.cells, self.boxes
            unsaved = {*self._lost, *range(self._indexed // BLOCK_ROWS, size // BLOCK_ROWS)}
            if boxes_due := size - self._boxed >= max(BLOCK_ROWS, UNBOXED_SHARE * size):
                self._boxed = size
            columns = self.columns.view() if unsaved or boxes_due else {}
        if boxes_due:
            _box_states(columns, boxes)
        if not unsaved:
            return None
        cells = _group_keys(columns, cells, np.random.default_rng(self._seed))
        with self.lock:
            if epoch == self._epoch and size >= self._indexed:  # Or else the index has moved on meanwhile.
                self.cells, self._indexed, self._lost = cells, size, []
                if cells and cells.trained == size:
                    self.columns.arrange(cells.order)
                    self.cells = cells.reordered(cells.order)
        return Update(epoch, columns, sorted(unsaved - {CELLS}), cells)

    def _load_cells(self, session: Session) -> Cells | None:
        fields = _load_part(session, self._epoch, CELLS)
        if fields is None:
            self._lost.append(CELLS)
        cells = Cells(Codes(*fields[0]), *fields[1:]) if fields else None
        if cells and not self.columns.size:  # moving rows that are loaded would hold up a recall
            self.columns.arrange(cells.order)
        return cells

    def _restart(self, epoch: int) -> None:
        self.columns = Columns()
        self.cells, self.boxes, self.damaged = None, {}, set()
        self._epoch = epoch
        self._newest = self._revision = self._indexed = self._boxed = 0
        self._lost = []

    def _load_block(self, session: Session, indexed: int, key_size: int | None) -> None:
        """The rows up to the next block's start: ready-made if they were saved and are many."""
        part, have = divmod(self.columns.size, BLOCK_ROWS)
        block = None
        if part < indexed // BLOCK_ROWS and have < BLOCK_ROWS - 64:
            if block := _load_part(session, self._epoch, part):
                block = {name: column[have:] for name, column in block.items()}
            else:
                self._lost.append(part)
        rows = f"{SELECT} WHERE seq > ? ORDER BY seq LIMIT ?"
        block = block or to_block(session.query(rows, self._newest, BLOCK_ROWS - have), key_size)
        self.columns.append(block)
        self.damaged.update(block["seq"][block["status"] == DAMAGED].tolist())
        self._newest = int(block["seq"][-1])


def _box_states(columns: Block, boxes: dict[int, Boxes]) -> None:
    """Make `boxes` anew for each size of state of which there are many."""
    for name in (name for name in columns if name.startswith("state ")):
        present = columns[f"has {name}"].take(columns["place"])
        if np.count_nonzero(present) >= MIN_STATES_FOR_BOXES:
            states = columns[name].take(columns["place"], axis=0)
            boxes[states.shape[1]] = Boxes.of(states, present)


def _group_keys(columns: Block, cells: Cells | None, rng: np.random.Generator) -> Cells | None:
    """The cells with the newest keys in them, or new cells if those no longer fit. Few keys need none."""
    if np.count_nonzero(columns["has key"]) < MIN_KEYS_FOR_CELLS:
        return None
    codes = Codes(columns["code"], columns["scale"])
    tags = {name: column for name, column in columns.items() if name.startswith("tag ")}
    grown = cells.extended(codes, tags) if cells else None
    return grown or calibrated(Cells.train(codes, tags, rng), codes, rng)
