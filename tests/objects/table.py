"""A drawn table with coloured blocks, flat mats and a scripted hand, seen from above by one camera."""

import cv2
import numpy as np

import groundmem as gm
from groundmem.robot import Action, Camera, Gripper, Prompt, Signals

COLOURS = {"red": (210, 30, 30), "green": (30, 170, 50), "blue": (30, 60, 210), "yellow": (230, 210, 30)}
SCALE = 400
"""Pixels to a metre."""
_CLOTH = np.clip(
    150 + cv2.GaussianBlur(np.random.default_rng(0).normal(0, 40, (200, 240, 1)), (0, 0), 2), 0, 255
)
_MATRICES = {
    "size": (240, 200),
    "intrinsic": ((5 * SCALE, 0, 0), (0, 5 * SCALE, 0), (0, 0, 1)),
    "extrinsic": ((1, 0, 0, 0), (0, 1, 0, 0), (0, 0, -1, 5)),
}


def robot(calibrated=False, decisive=True, **prompt):
    return gm.Robot(
        name="table",
        rate=10,
        signals=Signals(gripper=("width",), position=("hand",)),
        gripper=Gripper(open=1, shut=0, decisive=decisive),
        cameras={"front": Camera(("front",), **(_MATRICES if calibrated else {}))},
        action=Action("hand_delta", size=4),
        prompt=Prompt(**prompt),
        detector=False,
    )


class Table:
    """Places are pixels. Each move appends its observations to `steps`."""

    def __init__(self, blocks=(("red", 40, 90), ("red", 90, 90), ("green", 140, 90))):
        self.colours, self.blocks = [b[0] for b in blocks], [np.array(b[1:], float) for b in blocks]
        self.mats, self.button = [np.array([x, 160.0]) for x in (50, 120, 190)], np.array([200.0, 90])
        self.hand, self.width, self.held, self.lit, self.steps = np.array([120.0, 20, 0.1]), 1.0, None, (), []
        self.wait(3)

    def take(self):
        """The steps since the last call."""
        steps, self.steps = self.steps, []
        return steps

    def pick(self, block):
        place = self.blocks[block]
        self.move(place, 0.1).move(place, 0.01)
        self.width, self.held = 0.5, block
        return self.wait(5).move(place - np.array([0, 25]), 0.1)

    def put(self, place):
        self.move(place, 0.1).move(place, 0.01)
        self.width, self.held = 1.0, None
        return self.wait(4).move((place[0], 20), 0.1).wait(6)

    def press(self):
        self.width = 0.0
        self.move(self.button, 0.1).move(self.button, 0.02).move(self.button, 0.1)
        self.width = 1.0
        return self.move((200, 20), 0.1)

    def light(self, *blocks):
        self.lit = blocks
        self.wait(4).lit = ()
        return self.wait(2)

    def swap(self, places, one, other):
        first, second = places[one], places[other]
        for phase in np.linspace(0, np.pi, 12):
            step = (1 - np.cos(phase)) / 2 * (second - first) + np.array([0, 18 * np.sin(phase)])
            places[one], places[other] = first + step, second - step
            self.wait(1)
        return self.wait(2)

    def move(self, place, height):
        for pose in np.linspace(self.hand, [*place, height], 7)[1:]:
            self.hand = pose
            if self.held is not None:
                self.blocks[self.held] = self.hand[:2]
            self.wait(1)
        return self.wait(2)

    def wait(self, steps):
        hand = self.hand / (SCALE, SCALE, 1)
        self.steps += [{"width": self.width, "hand": hand, "front": self._image()}] * steps
        return self

    def _image(self):
        image = np.dstack([_CLOTH] * 3).astype(np.uint8)
        for mat in self.mats:
            cv2.circle(image, _pixel(mat), 15, COLOURS["blue"], -1)
        cv2.circle(image, _pixel(self.button), 9, COLOURS["yellow"], -1)
        for block in self.lit:
            cv2.circle(image, _pixel(self.blocks[block]), 14, (255, 255, 255), -1)
        for colour, block in zip(self.colours, self.blocks, strict=True):
            cv2.rectangle(image, _pixel(block - 6), _pixel(block + 6), COLOURS[colour], -1)
        x, y = _pixel(self.hand[:2])
        cv2.rectangle(image, (x - 12, -5), (x + 12, y - 9), (50, 50, 50), -1)
        for side in np.array([-1, 1]) * int(2 + 12 * self.width):
            cv2.line(image, (x + side, y - 12), (x + side, y), (50, 50, 50), 3)
        return image


def _pixel(point):
    return tuple(np.round(point).astype(int).tolist())
