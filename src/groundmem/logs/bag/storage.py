"""The messages in one file of a bag: MCAP, ROS 1 or sqlite3. Neither an index nor a proper end is needed.

The rosbags reader needs an index, which a crashed recorder never wrote. The mcap package would drop the whole
chunk in which a file was cut, and a short recording is a single chunk, so it only parses the records here.
"""

import bz2
import sqlite3
import struct
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from functools import lru_cache, partial
from io import BytesIO
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, NamedTuple

import lz4.frame
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.records import Channel, Chunk, Schema

from groundmem.logs.files import MAX_UNPACKED, MCAP, ROS1, ZSTD, open_sqlite, starts_with

_MCAP_RECORD = struct.Struct("<BQ")
_MCAP_MESSAGE = struct.Struct("<HIQQ")
_LEAST_CHUNK = 64
_MESSAGE, _CHUNK, _CHUNK_INFO, _CONNECTION = b"\x02", b"\x05", b"\x06", b"\x07"
_DECOMPRESSORS = {"bz2": bz2.BZ2Decompressor, "lz4": lz4.frame.LZ4FrameDecompressor}


class Topic(NamedTuple):
    """A topic's name, and how its messages are encoded."""

    name: str
    type: str
    definition: str
    """In .msg or IDL form. Empty if the bag does not carry it."""
    encoding: str


class Message(NamedTuple):
    """One message's bytes, and its time."""

    topic: Topic
    nanoseconds: int
    data: bytes
    reread: Callable[[], bytes]
    """Gives the data again, so that images need not be kept."""


_Messages = Generator[Message, None, bool]
"""It returns whether the file was whole."""


def read_messages(path: Path, held: ExitStack, on_cut: Callable[[Path], None]) -> Iterator[Message]:
    """Every message that can be read, in the file's order. They can be reread until `held` is closed."""
    plain = path
    if starts_with(path, ZSTD):
        plain = Path(held.enter_context(TemporaryDirectory()), path.stem)
        with path.open("rb") as source, plain.open("wb") as sink:
            zstandard.ZstdDecompressor().copy_stream(source, sink)
    if starts_with(plain, ROS1) or starts_with(plain, MCAP):
        whole = yield from (_ros1 if starts_with(plain, ROS1) else _mcap)(plain, _written_size(plain))
    else:
        whole = yield from _sqlite(held.enter_context(closing(open_sqlite(plain))))
    if not whole:
        on_cut(path)


def unzstd(data: bytes) -> bytes:
    """As much as is there of zstd frames, up to `MAX_UNPACKED`."""
    reader = zstandard.ZstdDecompressor().stream_reader(data)
    return b"".join(islice(iter(partial(reader.read, 1 << 20), b""), MAX_UNPACKED >> 20))


def _sqlite(database: sqlite3.Connection) -> _Messages:
    def reread(id: int) -> bytes:
        return bytes(database.execute("SELECT data FROM messages WHERE id = ?", (id,)).fetchone()[0])

    definitions = {}
    if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'message_definitions'").fetchone():
        defined = "SELECT topic_type, encoded_message_definition FROM message_definitions"
        definitions = dict(database.execute(defined))
    listed = database.execute("SELECT id, name, type, serialization_format FROM topics")
    topics = {id: Topic(name, kind, definitions.get(kind, ""), form) for id, name, kind, form in listed}
    last: list[Message] = []  # It is given once the next has come, since a cut may have zeroed its end.
    try:
        rows = database.execute("SELECT id, topic_id, timestamp, data FROM messages ORDER BY id")
        for id, topic, time, data in rows:
            if topic not in topics or not data:  # The page in which the cut fell is filled up with zeros.
                return False
            yield from last
            last = [Message(topics[topic], time, data, partial(reread, id))]
    except sqlite3.DatabaseError as error:
        if "malformed" not in str(error):
            raise
        return False
    yield from last
    return True


def _mcap(path: Path, size: int) -> _Messages:
    def reread(offset: int, place: int) -> bytes:
        return block(offset)[place][1][_MCAP_MESSAGE.size :]

    block, offset = lru_cache(4)(partial(_mcap_block, path, size)), len(MCAP)
    schemas: dict[int, Schema] = {}
    topics: dict[int, Topic] = {}
    with path.open("rb") as file:
        while file.seek(offset) + _MCAP_RECORD.size < size:
            outer, length = _MCAP_RECORD.unpack(file.read(_MCAP_RECORD.size))
            if outer in (Opcode.DATA_END, Opcode.FOOTER, 0):
                return bool(outer)
            wanted = outer in (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE, Opcode.CHUNK)
            for place, (opcode, body) in enumerate(block(offset) if wanted else ()):
                if opcode == Opcode.MESSAGE:
                    channel, _, logged, _ = _MCAP_MESSAGE.unpack_from(body)
                    data = body[_MCAP_MESSAGE.size :]
                    yield Message(topics[channel], logged, data, partial(reread, offset, place))
                elif opcode == Opcode.SCHEMA:
                    schema = Schema.read(ReadDataStream(BytesIO(body)))
                    schemas[schema.id] = schema
                elif opcode == Opcode.CHANNEL:
                    record = Channel.read(ReadDataStream(BytesIO(body)))
                    topics[record.id] = _mcap_topic(record, schemas.get(record.schema_id))
            offset += _MCAP_RECORD.size + length
    return False


def _mcap_block(path: Path, size: int, offset: int) -> list[tuple[int, bytes]]:
    """The whole records in the chunk at `offset`, or the one record there."""
    with path.open("rb") as file:
        file.seek(offset)
        opcode, length = _MCAP_RECORD.unpack(file.read(_MCAP_RECORD.size))
        # In a damaged file the length can be any number, and must not be allocated.
        body = file.read(min(length, size - file.tell()))
    if opcode != Opcode.CHUNK:
        return [(opcode, body)] if len(body) == length else []
    if len(body) < min(length, _LEAST_CHUNK):
        return []
    chunk = Chunk.read(ReadDataStream(BytesIO(body)))
    return list(_mcap_records(_unpacked(chunk.data, chunk.compression or "none")))


def _unpacked(chunk: bytes, compression: str) -> BinaryIO:
    """As much of a chunk as is there."""
    if compression in _DECOMPRESSORS:
        return BytesIO(_DECOMPRESSORS[compression]().decompress(chunk, MAX_UNPACKED))
    if compression not in ("zstd", "none"):
        raise ValueError(f"its compression, {compression!r}, is not zstd, lz4 or bz2")
    return BytesIO(unzstd(chunk) if compression == "zstd" else chunk)


def _mcap_records(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    while len(head := stream.read(_MCAP_RECORD.size)) == _MCAP_RECORD.size:
        opcode, length = _MCAP_RECORD.unpack(head)
        if len(body := stream.read(length)) == length:
            yield opcode, body


def _mcap_topic(channel: Channel, schema: Schema | None) -> Topic:
    definition = (
        schema.data.decode(errors="replace") if schema and schema.encoding in ("ros2msg", "ros2idl") else ""
    )
    return Topic(channel.topic, schema.name if schema else "", definition, channel.message_encoding)


class _Ros1Record(NamedTuple):
    fields: dict[bytes, bytes]
    data: bytes
    whole: bool


def _ros1(path: Path, size: int) -> _Messages:
    """A bag that was closed ends with a summary of each chunk."""

    def reread(offset: int, place: int) -> bytes:
        return chunk(offset)[place].data

    chunk, whole = lru_cache(4)(partial(_ros1_chunk, path, size)), False
    topics: dict[bytes, Topic] = {}
    with path.open("rb") as file:
        offset = file.seek(len(ROS1))
        for outer, _, _ in _ros1_records(file):
            wanted = outer.get(b"op") == _CHUNK and b"size" in outer
            for place, (fields, data, _) in enumerate(chunk(offset) if wanted else ()):
                if fields[b"op"] == _CONNECTION:
                    topics[fields[b"conn"]] = _ros1_topic(fields[b"topic"], _ros1_fields(data))
                elif fields[b"op"] == _MESSAGE:
                    seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
                    time = seconds * 10**9 + nanoseconds
                    yield Message(topics[fields[b"conn"]], time, data, partial(reread, offset, place))
            whole, offset = outer.get(b"op") == _CHUNK_INFO, file.tell()
    return whole


def _ros1_chunk(path: Path, size: int, offset: int) -> list[_Ros1Record]:
    """The whole records in as much of a chunk as is there."""
    with path.open("rb") as file:
        file.seek(offset)
        fields, data, _ = next(_ros1_records(file))
        data = data or file.read(MAX_UNPACKED)  # The size is written only when the chunk is full.
        data = data[: max(0, len(data) + size - file.tell())]
    records = _ros1_records(_unpacked(data, fields[b"compression"].decode()))
    return [record for record in records if record.whole]


def _ros1_records(stream: BinaryIO) -> Iterator[_Ros1Record]:
    while (header := _sized(stream))[1] and header[0]:
        yield _Ros1Record(_ros1_fields(header[0]), *_sized(stream))


def _ros1_fields(header: bytes) -> dict[bytes, bytes]:
    stream, fields = BytesIO(header), {}
    while field := _sized(stream)[0]:
        name, _, value = field.partition(b"=")
        fields[name] = value
    return fields


def _sized(stream: BinaryIO) -> tuple[bytes, bool]:
    """The bytes that follow a length, and whether all were there."""
    prefix = stream.read(4)
    length = int.from_bytes(prefix, "little")
    data = stream.read(min(length, MAX_UNPACKED))
    return data, len(prefix) == 4 and len(data) == length


def _ros1_topic(name: bytes, about: dict[bytes, bytes]) -> Topic:
    kind, definition = (about[key].decode(errors="replace") for key in (b"type", b"message_definition"))
    return Topic(name.decode(errors="replace"), kind.replace("/", "/msg/"), definition, "ros1")


def _written_size(path: Path) -> int:
    """A file's size without the zeros at its end, which a power cut leaves in place of its last blocks."""
    with path.open("rb") as file:
        for start in reversed(range(0, path.stat().st_size, 1 << 16)):
            file.seek(start)
            if block := file.read(1 << 16).rstrip(b"\0"):
                return start + len(block)
    return 0
