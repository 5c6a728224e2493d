"""Drawn games of cups and balls, which look nothing like RoboMME. Each is made from a seed."""

import cv2
import numpy as np

import groundmem as gm
from groundmem.robot import Action, Camera, Gripper, Signals

BALLS = {"red": (210, 35, 40), "green": (40, 170, 60), "blue": (40, 70, 215), "yellow": (235, 215, 40)}
CUPS = (235, 235, 235), (45, 45, 50), (135, 135, 140), (125, 75, 35), (150, 60, 170), (235, 130, 30)
ARMS = (200, 200, 205), (70, 70, 75), (225, 170, 140)
SURFACES = ("plain", "grain", "gradient", "tiles", "stripes", "horizon")
ENTRIES = ("appear", "slide", "drop")
ROBOT = gm.Robot(
    name="front-only",
    rate=10,
    signals=Signals(gripper=("width",)),
    gripper=Gripper(open=1, shut=0),
    cameras={"front": Camera(("front",))},
    action=Action("hand_delta", size=4),
    detector=False,
)


class ShellGame:
    """`observations` plays it once. Afterwards `cups[n]` is the pixel of the cup over `colours[n]`."""

    def __init__(self, seed, size=None):
        self.random = random = np.random.default_rng(seed)
        self.size = np.array(size or [(256, 256), (320, 240), (640, 480), (160, 160)][random.integers(4)])
        self.surface, self.entry = (
            SURFACES[seed % len(SURFACES)],
            ENTRIES[seed // len(SURFACES) % len(ENTRIES)],
        )
        self.colours = [str(colour) for colour in random.permutation(list(BALLS))[: random.integers(1, 4)]]
        self.radius = self.size.min() * random.uniform(0.055, 0.085)
        self.shape, self.noise = random.integers(3), random.choice([0, 3, 6])
        self.cup, self.arm = CUPS[random.integers(len(CUPS))], ARMS[random.integers(len(ARMS))]
        self.table = self._table()
        spots = np.column_stack([[0.22, 0.5, 0.78], np.full(3, 0.6)]) + random.uniform(-0.03, 0.03, (3, 2))
        self.spots = random.permutation(spots) * self.size
        self.balls, self.cups, self.hand = self.spots[: len(self.colours)].copy(), np.empty((0, 2)), None

    def observations(self, swaps=None):
        yield from self._cover()
        for _ in range(self.random.integers(1, 6) if swaps is None else swaps):
            yield from self._swap(*self.random.permutation(3)[:2])
            if self.random.random() < 0.4:
                yield from self._sweep()
        yield from self._still(2)

    def _cover(self):
        start = self.spots * (1, 0) + (0, 0.22 * self.size[1] if self.entry == "slide" else -2 * self.radius)
        self.cups = start.copy() if self.entry == "slide" else self.cups
        yield from self._still(3)
        for share in np.linspace(0, 1, 12) if self.entry != "appear" else [1]:
            self.cups = start + share * (self.spots - start)
            yield self.observe()
        yield from self._still(3)

    def _swap(self, one, other):
        """The two pass on either side of the line between them, near enough to overlap at times."""
        first, second = self.cups[one].copy(), self.cups[other].copy()
        far = np.hypot(*(first - second)) > 0.4 * self.size[0]  # Then they go round the third.
        bow = self.radius * (self.random.uniform(1.6, 2.6) if far else self.random.uniform(0.7, 2.2))
        bow *= self.random.choice([-1, 1])
        for phase in np.linspace(0, np.pi, self.random.integers(10, 26)):
            along, aside = (1 - np.cos(phase)) / 2 * (second - first), np.array([0, bow * np.sin(phase)])
            self.cups[one], self.cups[other] = first + along + aside, second - along - aside
            self.balls = self.cups[: len(self.colours)].copy()
            yield self.observe()

    def _sweep(self):
        for x in np.linspace(0, self.size[0], 14):
            self.hand = np.array([x, 0.72 * self.size[1]])
            yield self.observe()
        self.hand = None

    def _still(self, frames):
        return (self.observe() for _ in range(frames))

    def observe(self):
        image = self.table.copy()
        for colour, ball in zip(self.colours, self.balls, strict=True):
            self._draw(image, ball, 0.5 * self.radius, BALLS[colour], (self.shape + 1) % 2)
        for cup in sorted(self.cups, key=lambda cup: cup[1]):
            self._draw(image, cup, self.radius, self.cup, self.shape)
        if self.hand is not None:
            cv2.line(
                image, (int(self.size[0] / 2), -40), _pixel(self.hand), self.arm, round(2.6 * self.radius)
            )
        grain = np.zeros(image.shape, np.int16)
        cv2.setRNGSeed(int(self.random.integers(1 << 30)))
        cv2.randn(grain, (0,) * 3, (float(self.noise),) * 3)
        return {"front": cv2.add(image, grain, dtype=cv2.CV_8U), "width": 1.0}

    def _draw(self, image, centre, radius, colour, shape):
        """A disc, a square or a beaker, with a darker side."""
        angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        corners = [
            np.column_stack([np.cos(angles), np.sin(angles)]),
            0.9 * np.array([(1, 0), (1, 1), (-1, 1), (-1, 0), (-1, -1), (1, -1)]),
            np.array([(0.87, 0), (1, 1.1), (-1, 1.1), (-0.87, 0), (-0.7, -1.1), (0.7, -1.1)]),
        ][shape]
        for part, light in ((corners, 1.0), (corners[: len(corners) // 2 + 1], 0.85)):
            points = (centre + radius * part).round().astype(np.int32)
            cv2.fillPoly(image, [points], [light * level for level in colour], cv2.LINE_AA)

    def _table(self):
        """Pale or dull, and such that the cups can be told from it."""
        random, (width, height) = self.random, self.size
        y, x = np.mgrid[:height, :width] / self.size.min()
        pattern = {
            "plain": 0 * x,
            "grain": cv2.GaussianBlur(random.normal(0, 70, x.shape), (0, 0), 1.5),
            "gradient": 50 * (x - y),
            "tiles": 30 * ((x * 6).astype(int) + (y * 6).astype(int) & 1) - 15,
            "stripes": 14 * np.sin(60 * x),
            "horizon": -50 * (y < 0.38),
        }[self.surface]
        while True:
            table = (random.uniform(60, 210) + random.uniform(-25, 25, 3) + pattern[..., None]).clip(0, 255)
            if all(
                np.abs(table[::8, ::8] - np.multiply(self.cup, light)).max(axis=2).min() > 50
                for light in (0.85, 1)
            ):
                return table.astype(np.uint8)
            self.cup = CUPS[random.integers(len(CUPS))]


def play(game, agent=None):
    """Whether `where` has each ball under the right cup at the end, and that cup too."""
    agent = agent or gm.Agent(None, ROBOT)
    agent.reset(f"pick up the cup hiding the {game.colours[0]} ball")
    for observation in game.observations():
        agent.observe(observation)

    def is_at(name, cup):
        found = agent.where(name)
        return found is not None and np.hypot(*(found.pixel - cup)) < game.radius

    return all(
        is_at(f"{colour} ball", cup) and is_at(f"the cup hiding the {colour} ball", cup)
        for colour, cup in zip(game.colours, game.cups, strict=False)
    )


def _pixel(point):
    return tuple(point.round().astype(int).tolist())
