"""A household robot's notes, made up for the search benchmark, with questions and their exact answers."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from groundmem.models.minilm import MiniLM

SENTENCES = 50_000
"""So many different sentences are really encoded."""
TOP = 10
ROOMS = 20
FLOOR = np.array([50.0, 50.0, 2.0])
"""Metres."""
DAY, YEAR = 86400.0, 365 * 86400.0


def _pairs(text):
    """Notes use the first word of a pair, and questions by meaning use the second."""
    return dict(pair.split(":") for pair in text.split())


THINGS = _pairs(
    "mug:cup bowl:dish plate:platter knife:blade spoon:ladle bottle:flask can:tin box:carton bag:sack "
    "towel:cloth sponge:scrubber apple:fruit carrot:vegetable bread:loaf phone:mobile laptop:computer "
    "book:novel pen:marker remote:controller shoe:sneaker jacket:coat hat:cap pillow:cushion lamp:light "
    "kettle:teapot pan:skillet cube:block ball:sphere wrench:spanner cable:cord "
)
PLACES = _pairs(
    "table:desk sofa:couch sink:basin fridge:refrigerator cupboard:cabinet shelf:rack bin:trash "
    "stove:cooker carpet:rug bed:mattress counter:worktop door:entrance window:pane stairs:steps "
    "chair:stool wardrobe:closet oven:grill bath:tub trolley:cart basket:hamper "
)
COLOURS = ("red", "green", "blue", "yellow", "white", "black", "grey", "orange", "brown", "pink", "purple")
EVENTS = (
    "I saw a {} by the {}",
    "Put the {} next to the {}",
    "The {} slipped and fell near the {}",
    "Picked up the {} at the {}",
    "Could not reach the {} behind the {}",
    "Someone left a {} beside the {}",
    "The {} is stuck under the {}",
    "Wiped the {} in front of the {}",
)


@dataclass(frozen=True)
class Notes:
    texts: list[str]
    vectors: np.ndarray
    positions: np.ndarray
    times: np.ndarray
    rooms: np.ndarray


@dataclass(frozen=True)
class Question:
    words: str | None = None
    meaning: str | None = None
    near: np.ndarray | None = None
    radius: float | None = None
    during: tuple[float, float] | None = None
    room: int | None = None


def make(rows: int, cache: Path) -> Notes:
    """No two texts are the same.

    A million would take an hour to encode. So beyond `SENTENCES`, a text is one of those with a number
    added, and its vector is a stand-in: the sentence's own, with noise.
    """
    rng = np.random.default_rng(0)
    every = [
        event.format(f"{colour} {thing}", place)
        for event, colour, thing, place in product(EVENTS, COLOURS, THINGS, PLACES)
    ]
    texts = rng.permutation(every)[:SENTENCES].tolist()
    if not (path := cache / "sentences.npy").exists():
        np.save(path, MiniLM().encode(texts))
    vectors = np.resize(np.load(path), (rows, MiniLM.size))
    for start in range(SENTENCES, rows, SENTENCES):
        part = vectors[start : start + SENTENCES]
        part += 0.015 * rng.standard_normal(part.shape, np.float32)
        part /= np.linalg.norm(part, axis=1, keepdims=True)
    texts = texts[:rows] + [f"{texts[row % SENTENCES]}, run {row}" for row in range(SENTENCES, rows)]
    times = np.sort(rng.uniform(0, YEAR, rows))
    return Notes(texts, vectors, rng.random((rows, 3)) * FLOOR, times, rng.integers(ROOMS, size=rows))


def questions(count: int, seed: int) -> dict[str, list[Question]]:
    """By kind of query."""
    rng = np.random.default_rng(seed)
    found = {}
    for _ in range(count):
        thing, place = rng.choice(list(THINGS)), rng.choice(list(PLACES))
        colour, near, start = rng.choice(COLOURS), rng.random(3) * FLOOR, rng.uniform(0, YEAR - 7 * DAY)
        meaning, week = f"{colour} {THINGS[thing]} close to the {PLACES[place]}", (start, start + 7 * DAY)
        for kind, question in {
            "words": Question(words=f"{colour} {thing}"),
            "nearest": Question(near=near),
            "within 1 m": Question(near=near, radius=1.0),
            "one week": Question(during=week),
            "within 3 m, one week": Question(near=near, radius=3.0, during=week),
            "meaning": Question(meaning=meaning),
            "meaning, one room of 20": Question(meaning=meaning, room=int(rng.integers(ROOMS))),
            "meaning, one week": Question(meaning=meaning, during=week),
            "meaning, within 3 m": Question(meaning=meaning, near=near, radius=3.0),
        }.items():
            found.setdefault(kind, []).append(question)
    return found


def recall(notes: Notes, question: Question, found: list[int], encoder: MiniLM) -> float:
    """The share of the best `TOP`, by brute force, that was found. For words, any match will do."""
    if question.words:
        return sum(f"{question.words} " in notes.texts[row] for row in found) / TOP
    passing, cost = np.ones(len(notes.texts), bool), -notes.times
    if question.near is not None:
        cost = np.linalg.norm(notes.positions - question.near, axis=1)
        passing &= cost <= (question.radius or np.inf)
    if question.during:
        passing &= (question.during[0] <= notes.times) & (notes.times <= question.during[1])
    if question.room is not None:
        passing &= notes.rooms == question.room
    rows = np.flatnonzero(passing)
    if question.meaning:
        vectors = notes.vectors if passing.all() else notes.vectors[rows]
        costs = -(vectors @ encoder.encode([question.meaning])[0])
    else:
        costs = cost[rows]
    best = rows[np.argpartition(costs, TOP)[:TOP]] if len(rows) > TOP else rows
    return len(set(best.tolist()) & set(found)) / len(best) if len(best) else 1.0
