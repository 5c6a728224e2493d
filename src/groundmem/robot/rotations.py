"""The hand's orientation as a 3x3 matrix, from each form in which robots report it."""

from math import cos, sin
from typing import Literal

import cv2
import numpy as np

from groundmem.frame import Vector

Angles = Literal["euler", "axis_angle"]


def rotation(orientation: Vector, angles: Angles) -> Vector:
    """Of a quaternion (x, y, z, w), or of three numbers in radians, which `angles` says how to read."""
    if len(orientation) == 4:
        axis, sine = orientation[:3], np.linalg.norm(orientation[:3])
        return _about(axis * 2 * np.arctan2(sine, orientation[3]) / (sine or 1))
    return euler(*orientation) if angles == "euler" else _about(orientation)


def euler(roll: float, pitch: float, yaw: float) -> Vector:
    """About the fixed x, y and z axes, in that order."""
    about_x = np.array([[1, 0, 0], [0, cos(roll), -sin(roll)], [0, sin(roll), cos(roll)]])
    about_y = np.array([[cos(pitch), 0, sin(pitch)], [0, 1, 0], [-sin(pitch), 0, cos(pitch)]])
    about_z = np.array([[cos(yaw), -sin(yaw), 0], [sin(yaw), cos(yaw), 0], [0, 0, 1]])
    return np.asarray(about_z @ about_y @ about_x)


def _about(axis_angle: Vector) -> Vector:
    return np.asarray(cv2.Rodrigues(np.array(axis_angle, dtype=float))[0])
