"""Keeping a store's keys, and the encoder that it pins, in step."""

import re
from collections.abc import Callable, Sequence

from groundmem.errors import StoreError
from groundmem.images import decode_image
from groundmem.memory import Entry, Memory
from groundmem.memory.records import Floats
from groundmem.models.encoder import Encoder


def require_encoder(memory: Memory, encoder: Encoder) -> None:
    """Raise StoreError unless the store's keys come from this encoder. An empty store adopts it."""
    if memory.encoder is None and not len(memory) and not memory.read_only:
        reembed(memory, encoder)
    if memory.encoder != encoder.name:
        raise StoreError(
            f"The store's keys come from {memory.encoder or 'no encoder'}, not from {encoder.name}. "
            f"To change them, run: groundmem memory reembed STORE --encoder {encoder.name}"
        )


def reembed(
    memory: Memory, encoder: Encoder, *, drop_keys: bool = False, watch: Callable[[int], object] | None = None
) -> int:
    """Key each memory anew by its first image, all or nothing, and return how many got a key.

    A key that came with no image cannot be made again, so it is an error unless `drop_keys` lets it go.
    `watch` is told the size of each batch that is done.
    """
    keyed: set[str] = set()

    def encode(entries: Sequence[Entry]) -> list[Floats | None]:
        names = {entry.id: name for entry in entries if (name := _first_image(memory, entry))}
        lost = [entry.id for entry in entries if entry.key is not None and entry.id not in names]
        if lost and not drop_keys:
            raise StoreError(
                f"Memory {lost[0]} has a key but no image to make another from, so nothing was changed. "
                "With --drop-keys, such memories are found by their state alone."
            )
        images = [decode_image(memory.image(id, name)) for id, name in names.items()]
        keys = dict(zip(names, encoder.encode(images), strict=True)) if images else {}
        keyed.update(keys)
        if watch:
            watch(len(entries))
        return [keys.get(entry.id) for entry in entries]

    memory.reembed(encoder.name, encode)
    return len(keyed)


def _first_image(memory: Memory, entry: Entry) -> str | None:
    """Images are named camera-frame, such as front-61."""
    names: list[str] = memory.images(entry.id)
    order = {name: [*map(int, re.findall(r"\d+$", name))] for name in names}
    return min(names, key=lambda name: (not name.startswith("front"), order[name], name), default=None)
