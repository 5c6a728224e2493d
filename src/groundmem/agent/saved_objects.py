"""The object memory, to and from its part of a saved episode."""

from typing import Any, cast

import numpy as np

from groundmem.agent import saved_episode as saved
from groundmem.frame import Vector
from groundmem.images import decode_image, encode_image
from groundmem.perception.blobs import Mask
from groundmem.perception.objects.backdrop import Backdrop
from groundmem.perception.objects.fixed_camera import FixedCamera
from groundmem.perception.objects.gestures import Hand
from groundmem.perception.objects.memory import ObjectMemory
from groundmem.perception.objects.naming import Referent
from groundmem.perception.objects.outline import Outline
from groundmem.perception.objects.timeline import TimelineEntry
from groundmem.perception.objects.tracked import TrackedObject
from groundmem.reference import Deed

_PIXELS = ("centre", "seen_at", "found_at", "velocity", "offset")
_PLAIN = ("time", "sight", "carried", "marked", "height", "whole")


def save_objects(memory: ObjectMemory) -> saved.Objects | None:
    """None before the first image."""
    objects, entries, handling, view = memory.objects, memory.timeline.entries, memory.handling, memory.view
    if view is None:
        return None
    closed, backdrop = handling.closed, view.backdrop
    return saved.Objects(
        encode_image(view.first, ".png"),
        view.size,
        encode_image(backdrop.image, ".png"),
        np.packbits(backdrop.unsure).tobytes(),
        [*map(_saved_object, objects)],
        [*map(_saved_entry, entries)],
        handling.tracker.count,
        handling.tracker.time,
        {
            name: (_number(thing), _place(entry, entries))
            for name, (thing, entry) in memory.referents.meant.items()
        },
        memory.referents.since,
        closed and (closed.time, as_list(closed.position), as_list(closed.pixel)),
        {thing.number: place.tolist() for thing, place in handling.places.items()},
        _place(handling.picked, entries),
    )


def load_objects(file: saved.Objects, memory: ObjectMemory) -> None:
    """Fill an object memory that has seen nothing."""
    first, handling = decode_image(file.first), memory.handling
    memory.view = FixedCamera(first, file.size, backdrop := Backdrop.of(first))
    backdrop.image, backdrop.unsure = decode_image(file.backdrop), _unpacked(file.unsure, first.shape[:2])
    things: dict[int | None, TrackedObject] = {one.number: _object(one) for one in file.objects}
    for one in file.objects:
        things[one.number].cover = things.get(one.cover)
    entries: dict[int | None, TimelineEntry] = {}
    for place, entry in enumerate(file.timeline):
        entries[place] = handling.timeline.add(_entry(entry, things))
        entries[place].shown = entry.shown
    handling.tracker.objects = [*things.values()]
    handling.tracker.count, handling.tracker.time = file.count, file.time
    memory.referents.since = file.since
    memory.referents.meant = {
        name: Referent(things.get(t), entries.get(e)) for name, (t, e) in file.referents.items()
    }
    if file.closed:
        handling.closed = Hand(file.closed[0], "moving", as_array(file.closed[1]), as_array(file.closed[2]))
    handling.places = {things[number]: np.array(at) for number, at in file.places.items() if number in things}
    handling.picked = entries.get(file.picked)


def _saved_object(thing: TrackedObject) -> saved.TrackedObject:
    outline = thing.outline
    return saved.TrackedObject(
        number=thing.number,
        shape=outline.mask.shape,
        mask=np.packbits(outline.mask).tobytes(),
        shades=outline.shades.tolist(),
        brightness=outline.brightness,
        cover=_number(thing.cover),
        **{name: getattr(thing, name).tolist() for name in _PIXELS},
        **{name: getattr(thing, name) for name in _PLAIN},
    )


def _object(one: saved.TrackedObject) -> TrackedObject:
    fields: dict[str, Any] = {name: np.array(getattr(one, name)) for name in _PIXELS}
    fields |= {name: getattr(one, name) for name in _PLAIN}
    outline = Outline(_unpacked(one.mask, one.shape), np.array(one.shades), one.brightness)
    return TrackedObject(one.number, outline, **fields)


def _saved_entry(entry: TimelineEntry) -> saved.TimelineEntry:
    return saved.TimelineEntry(
        deed=entry.deed,
        time=entry.time,
        thing=_number(entry.thing),
        pixel=as_list(entry.pixel),
        onto=_number(entry.onto),
        path=[at.tolist() for at in entry.path],
        height=entry.height,
        shown=entry.shown,
    )


def _entry(one: saved.TimelineEntry, things: dict[int | None, TrackedObject]) -> TimelineEntry:
    return TimelineEntry(
        deed=cast(Deed, one.deed),
        time=one.time,
        thing=things.get(one.thing),
        pixel=as_array(one.pixel),
        onto=things.get(one.onto),
        path=[*map(np.array, one.path)],
        height=one.height,
    )


def _number(thing: TrackedObject | None) -> int | None:
    return thing.number if thing else None


def _place(entry: TimelineEntry | None, entries: list[TimelineEntry]) -> int | None:
    return entries.index(entry) if entry in entries else None


def as_list(vector: Vector | None) -> list[float] | None:
    """A vector as it is saved."""
    return None if vector is None else vector.tolist()


def as_array(numbers: list[float] | None) -> Vector | None:
    """A saved vector as it is used."""
    return None if numbers is None else np.array(numbers)


def _unpacked(bits: bytes, shape: tuple[int, ...]) -> Mask:
    return np.unpackbits(np.frombuffer(bits, np.uint8), count=shape[0] * shape[1]).reshape(shape).astype(bool)
