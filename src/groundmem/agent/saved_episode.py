"""The format of a saved episode: one `Episode` as msgpack. It shares no class with the running loop.

A released field never changes its name or meaning. To change the format, add a step to `MIGRATIONS`.
"""

from collections.abc import Callable
from typing import Any

from groundmem.records import Record

Numbers = list[float]


class Subgoal(Record, frozen=True):
    kind: str
    text: str
    target: str | None
    recoverable: bool | None
    colour: str | None
    group: str | None
    count: int
    object: str | None = None
    relation: str | None = None
    second_target: str | None = None
    hand: str | None = None


class Plan(Record, frozen=True):
    task: str
    subgoals: list[Subgoal]
    planner: str | None = None


class Target(Record, frozen=True):
    position: Numbers | None
    pixel: Numbers | None
    picture: bytes | None
    radius: float | None
    height: float
    within: Numbers
    headroom: float
    lights_up: str | None
    text: str | None = None
    camera: str | None = None


class Frame(Record, frozen=True):
    time: float
    index: int
    opening: float | None
    command: float | None
    position: Numbers | None
    pictures: dict[str, bytes]
    """PNG files, like every picture here but the trace's."""
    joints: Numbers | None = None
    orientation: Numbers | None = None
    other: "Frame | None" = None


class Event(Record, frozen=True):
    """Also the form of an event in a stored trace."""

    frame: int
    kind: str
    verdict: str
    pointer: int
    time: float
    subgoal: int
    start: int
    reason: str
    evidence: list[int]
    dropped: bool
    stuck: bool
    unverified: bool
    source: str
    due: float | None
    unchecked: list[str] = []  # noqa: RUF012 (msgspec copies it)
    marks: list[tuple[str, str, int, Numbers]] = []  # noqa: RUF012
    """The label, camera, frame and box of each."""
    hand: str | None = None


class Pointer(Record, frozen=True):
    index: int
    stuck: bool
    rejections: list[int]
    unverified: list[int]
    resume: int | None


class Switch(Record, frozen=True):
    on: bool
    agreed_at: float
    against: int = 0


class Noise(Record, frozen=True):
    sigma: float = 0.0
    count: int = 0
    last: float | None = None
    step: float = 0.0


class Gripper(Record, frozen=True):
    rest: tuple[float, float] | None
    grip: Switch
    empty: Switch
    holding: bool
    level: float | None
    level_since: float
    noise: Noise = Noise()
    left_level: tuple[float, float] | None = None
    width: float | None = None
    furthest: float = 0.0
    flicked: bool = False


class Attempt(Record, frozen=True):
    since: float
    frame: int
    deadline: float
    dropped: bool
    achieved_at: float | None
    reported: bool


class State(Record, frozen=True):
    pointer: Pointer
    gripper: Gripper
    attempt: Attempt | None
    quiet_since: float | None
    let_go: str | None
    events: list[Event]
    change: str | None = None
    due: bool = False
    put_down: float = 0.0
    idle: Gripper = Gripper(None, Switch(False, 0.0), Switch(False, 0.0), False, None, 0.0)
    swapped: bool = False


class Clock(Record, frozen=True):
    now: float | None
    index: int
    origin: float | None
    inferred: bool


class Trace(Record, frozen=True):
    samples: list[tuple[int, float, float | None, float | None]]
    spacing: int
    images: dict[str, bytes]
    faults: list[str]
    positions: dict[int, Numbers] = {}  # noqa: RUF012
    objects: list[tuple[str, str, int, Numbers]] = []  # noqa: RUF012


class Lesson(Record, frozen=True):
    id: str
    text: str
    outcome: str
    success: bool | None
    images: list[bytes]


class Preamble(Record, frozen=True):
    lessons: list[Lesson]
    facts: list[str] = []  # noqa: RUF012


class Experience(Record, frozen=True):
    id: str
    state: Numbers | None
    key: Numbers | None
    decision: str | None
    preamble: Preamble
    shown: bool = False


Advice = tuple[str, Numbers, Numbers, str, list[str], bool]
"""The environment, aim, shift, decision, memories used, and whether the policy errs."""


class Ramp(Record, frozen=True):
    offsets: list[Numbers]
    since: int
    unrun: Numbers | float


class Effort(Record, frozen=True):
    advice: Advice | None
    aim: Numbers | None
    proposed: Numbers | None
    failures: int


class Found(Record, frozen=True):
    subgoal: Subgoal
    sample: tuple[Numbers, Numbers, bool]
    """The pose that was proposed, the one that worked, and whether it took a retry."""
    source: str


class Corrector(Record, frozen=True):
    gates: str
    ramp: Ramp
    efforts: dict[int, Effort]
    person: bool
    found: list[Found]
    scored: list[tuple[Advice, bool]]


class TrackedObject(Record, frozen=True):
    number: int
    shape: tuple[int, int]
    mask: bytes
    """A bit for each pixel, row by row."""
    shades: Numbers
    brightness: float
    centre: Numbers
    seen_at: Numbers
    found_at: Numbers
    velocity: Numbers
    offset: Numbers
    time: float
    sight: str
    cover: int | None
    carried: bool
    marked: bool
    height: float
    whole: bool


class TimelineEntry(Record, frozen=True):
    deed: str
    time: float
    thing: int | None
    pixel: Numbers | None
    onto: int | None
    path: list[Numbers]
    height: float
    shown: bool


class Objects(Record, frozen=True):
    """Objects are named by their numbers, and entries by their places in the timeline."""

    first: bytes
    size: tuple[int, int]
    backdrop: bytes
    unsure: bytes
    objects: list[TrackedObject]
    timeline: list[TimelineEntry]
    count: int
    time: float
    referents: dict[str, tuple[int | None, int | None]]
    """The object and the entry that each current reference means."""
    since: dict[str, float]
    closed: tuple[float, Numbers | None, Numbers | None] | None
    """The time, position and pixel at which the fingers closed."""
    places: dict[int, Numbers]
    picked: int | None


class Episode(Record, frozen=True):
    version: int
    robot: str
    plan: Plan
    state: State
    targets: dict[str, Target]
    first: dict[str, bytes]
    """Each camera's first picture."""
    history: list[Frame]
    trails: dict[str, list[tuple[float, Numbers]]]
    clock: Clock
    trace: Trace
    experience: Experience
    corrector: Corrector
    backlog: list[Frame] = []  # noqa: RUF012
    """Frames that came while a verdict was pending. That verdict is asked for again."""
    approach: list[Frame] = []  # noqa: RUF012
    objects: Objects | None = None


def _flatten_progress(episode: dict[str, Any]) -> None:
    episode |= episode.pop("progress")
    episode["state"]["attempt"] = episode["state"].pop("pending")
    del episode["clock"]["resumed"]


MIGRATIONS: list[Callable[[dict[str, Any]], None]] = [_flatten_progress]
"""The first turns version 1 into 2, in place."""
VERSION = len(MIGRATIONS) + 1
