"""The object memory, to and from its part of a saved episode."""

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
        facts = (
            things.get(entry.thing),
            as_array(entry.pixel),
            things.get(entry.onto),
            [*map(np.array, entry.path)],
        )
        entries[place] = handling.timeline.add(TimelineEntry(entry.deed, entry.time, *facts, entry.height))  # type: ignore[arg-type]
        entries[place].shown = entry.shown
    handling.tracker.objects, handling.tracker.count, handling.tracker.time = (
        [*things.values()],
        file.count,
        file.time,
    )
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
    look = (
        outline.mask.shape,
        np.packbits(outline.mask).tobytes(),
        outline.shades.tolist(),
        outline.brightness,
    )
    places = (
        place.tolist()
        for place in (thing.centre, thing.seen_at, thing.found_at, thing.velocity, thing.offset)
    )
    state = (
        thing.time,
        thing.sight,
        _number(thing.cover),
        thing.carried,
        thing.marked,
        thing.height,
        thing.whole,
    )
    return saved.TrackedObject(thing.number, *look, *places, *state)  # type: ignore[call-arg]


def _object(one: saved.TrackedObject) -> TrackedObject:
    outline = Outline(_unpacked(one.mask, one.shape), np.array(one.shades), one.brightness)
    centre, seen_at, found_at, velocity, offset = map(
        np.array, (one.centre, one.seen_at, one.found_at, one.velocity, one.offset)
    )
    state = velocity, None, offset, one.carried, one.marked, one.height, one.whole
    return TrackedObject(one.number, outline, centre, seen_at, found_at, one.time, one.sight, *state)  # type: ignore[arg-type]


def _saved_entry(entry: TimelineEntry) -> saved.TimelineEntry:
    facts = (
        _number(entry.thing),
        as_list(entry.pixel),
        _number(entry.onto),
        [at.tolist() for at in entry.path],
    )
    return saved.TimelineEntry(entry.deed, entry.time, *facts, entry.height, entry.shown)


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
