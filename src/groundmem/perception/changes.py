"""What has changed in the scene camera's view: where a carried object went, and how a fixture now looks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import dist

import cv2
import numpy as np

from groundmem.frame import Frame, Image, Vector, crop, filmed
from groundmem.perception.blobs import IN_HAND, Mask, Slices, blobs, changed, distances, grown, unpadded
from groundmem.perception.colours import SHADE, SHADES, Shades, confusable, shades_in, shares
from groundmem.perception.scene import Scene
from groundmem.robot.target import Colour
from groundmem.scene_object import SceneObject

_EMPTY_GRIP, _FULL_GRIP = 0.15, 0.12
"""Shares of the grip: from which a colour is the hand's or the table's, and from which it is an object's."""
_COMMON, _RARE = 0.05, 0.01
"""Shares of the scene: from which a colour tells no object, and below which a like one is the object's."""

_APART = 0.06
"""Metres that the hand moves between the two frames of a view."""
IN_SIGHT = 0.6
"""The share of a view that the arm must leave still, for what it does not show to be absent."""


class ObjectChange:
    """Compares the images of a placement with those from before it.

    A pixel shows this object, and not an earlier one, when it has the object's colour now and showed bare
    background at some time during the carry. Whatever lay there all along was either seen or hidden by the
    arm, but never bare.
    """

    def __init__(self, scene: Scene, background: Image, carry: Sequence[Frame], target: SceneObject) -> None:
        self._scene = scene
        self._carry = filmed(carry, scene.camera, at_most=5)
        assert target.pixel is not None and target.reach is not None
        self._reach, self._radii = target.reach, distances(background, target.pixel, target.reach)
        # An object that slips has left the grip by the end of the carry.
        colour = held_colour(scene, carry) or held_colour(scene, carry[: len(carry) // 2 + 1])
        shades = shades_in(background)
        self._own, self._background = _own_shades(colour, shades, self._radii < 1), background
        if self._own is not None:
            # The object may go back to where it, or its twin, lay at first.
            objects = grown(self._own[shades], 1).view(np.uint8)
            self._background = np.asarray(cv2.inpaint(background, objects, 2, cv2.INPAINT_TELEA))

    @property
    def knows_colour(self) -> bool:
        """Whether a camera on the hand has shown the object's colour."""
        return self._own is not None

    def arrivals(self, earlier: Frame, now: Frame, dropped: bool) -> list[tuple[Vector, bool]]:
        """The pixel of each new object in `now`, and whether it has lain still since `earlier`."""
        others = self._bystanders(dropped)
        before, after = (blobs(self._new(frame) & ~others) for frame in (earlier, now))
        return [(pixel, any(_rested(was, blob) for _, was in before)) for pixel, blob in after]

    def fell_back(self, now: Frame) -> bool:
        """Whether it lies where it was taken from. A short carry never shows that spot bare."""
        taken, image = self._scene.pixel(self._carry[0].position), self._scene.image(now)
        if taken is None or self._own is None:
            return False
        objects = blobs(self._coloured(now, self._changed(now)))
        return any(np.hypot(*(pixel - taken)) < IN_HAND / 2 * image.shape[1] for pixel, _ in objects)

    def last_seen(self) -> list[Vector]:
        """Where the object may have been when it was let go."""
        return [pixel for frame in self._carry[-1:] for pixel, _ in blobs(self._new(frame))]

    def bare(self, frame: Frame, inner: float, outer: float, centre: Vector | None = None) -> float:
        """The share of a ring, in the target's radii, that shows plain background. `centre` is a pixel."""
        radii = self._radii if centre is None else distances(self._background, centre, self._reach)
        ring = (inner <= radii) & (radii <= outer)
        return float((~self._changed(frame))[ring].mean()) if ring.any() else 0.0

    def _new(self, frame: Frame) -> Mask:
        return self._coloured(frame, self._changed(frame) & self._once_bare)

    @cached_property
    def _once_bare(self) -> Mask:
        return np.asarray(np.any([~self._changed(frame) for frame in self._carry], axis=0))

    def _bystanders(self, dropped: bool) -> Mask:
        """Look-alikes that turned up during the carry: they showed away from the hand while it still held.

        The fingers report a drop late, so after one that holds only if the object still showed at the hand.
        """
        last, others = self._carry[-1], np.zeros(self._radii.shape, bool)
        if (hand := self._scene.pixel(last.position)) is None or self._own is None:
            return others
        seen = blobs(self._new(last))
        away = [blob for pixel, blob in seen if np.hypot(*(pixel - hand)) > IN_HAND * len(others.T)]
        return others if dropped and len(away) == len(seen) else grown(np.any([others, *away], axis=0), 2)

    def _changed(self, frame: Frame) -> Mask:
        return changed(self._scene.image(frame), self._background)

    def _coloured(self, frame: Frame, among: Mask) -> Mask:
        """Those of some pixels that have the object's colours, or all of them if these are not known."""
        if self._own is not None and among.any():
            among[among] = self._own[shades_in(self._scene.image(frame)[among][None])[0]]
        return among


def held_colour(scene: Scene, frames: Sequence[Frame]) -> Colour | None:
    """The one colour that fills the hand camera's grip in these frames, and not in its first image."""
    name = scene.robot.hand_camera or ""
    camera, shown = scene.robot.cameras.get(name), filmed(frames, name, at_most=2)
    if camera is None or camera.grip is None or not shown:
        return None
    pictures = scene.first[name], *(frame.pictures[name] for frame in shown)
    grips = (crop(unpadded(picture.rgb), camera.grip)[::3, ::3] for picture in pictures)
    empty, *full = (shares(shades_in(grip, vivid=True))[list(SHADE.values())] for grip in grips)
    held = np.where(empty < _EMPTY_GRIP, np.min(full, axis=0), 0)
    second, most = np.sort(held)[-2:]
    return list(SHADE)[held.argmax()] if most > max(_FULL_GRIP, 3 * second) else None


def _own_shades(colour: Colour | None, background: Shades, at_target: Mask) -> Mask | None:
    """For each shade, whether it shows an object of this colour. None if the scene has much of the colour."""
    # The target counts apart, since it shows around the object for all of a short carry.
    common = np.maximum(shares(background), shares(background[at_target]) / 10)
    if colour is None or common[SHADE[colour]] > _COMMON:
        return None
    # Another camera may shift the hue to its neighbour.
    alike = [shade for hue, shade in SHADE.items() if confusable(colour, hue) and common[shade] < _RARE]
    return np.isin(np.arange(SHADES), [SHADE[colour], *alike])


def _rested(was: Mask, now: Mask) -> bool:
    """The rising hand uncovers more of a resting object, but all that showed still shows."""
    return bool(np.count_nonzero(was & now) > max(0.75 * np.count_nonzero(was), 0.3 * np.count_nonzero(now)))


@dataclass(frozen=True)
class RegionView:
    """The part of the scene camera's image that shows the thing, in two frames with the hand elsewhere.

    The arm is in most images too. So a pixel counts only if it is the same in both frames, which the arm's
    own pixels seldom are.
    """

    image: Image
    again: Image
    first: Image
    """As the episode began."""

    @classmethod
    def of(cls, scene: Scene, region: Slices, frames: Sequence[Frame]) -> "RegionView | None":
        """In the first of these frames, with the next in which the hand is elsewhere. None without one."""
        hands = [(f, f.position) for f in frames if f.position is not None and f.shows(scene.camera)]
        other = next((frame for frame, hand in hands if dist(hand, hands[0][1]) >= _APART), None)
        if other is None:
            return None
        images = scene.image(hands[0][0]), scene.image(other), scene.first[scene.camera].rgb
        return cls(*(image[region] for image in images))

    @cached_property
    def still(self) -> Mask:
        """The pixels that did not move with the hand."""
        return ~changed(self.image, self.again)

    @property
    def as_at_first(self) -> Mask:
        """The pixels that are as they began, in either frame. The arm can only make them fewer."""
        return ~(changed(self.image, self.first) & changed(self.again, self.first))

    def changes(self, since: Image) -> Mask:
        """The pixels that are still, and differ from an earlier image."""
        return changed(self.image, since) & self.still


def region_of(scene: Scene, name: str | None, around: float = 2.0) -> Slices | None:
    """The part of the scene camera's image that shows a fixture, such as a drawer. None if that is not known.

    `around` is in the target's radii. What moves is mostly larger than the place that it stands for.
    """
    target = scene.locate(name, tracked=False)
    if target is None or target.pixel is None:
        return None
    (left, top), (right, bottom) = np.maximum(target.corners(around), 0).astype(int)
    region = np.s_[top:bottom, left:right]
    return region if scene.first[scene.camera].rgb[region].size else None
