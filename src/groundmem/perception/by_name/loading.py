"""Which detector a profile asks for. Each is loaded once in a process."""

import logging
import os
from functools import cache

import numpy as np

from groundmem.errors import Error
from groundmem.models.detector import Detector
from groundmem.models.owl import DEFAULT, OwlDetector
from groundmem.perception.by_name.photo import Photo


def load_detector(wanted: bool | str) -> Detector | None:
    """The detector for a profile's `detector` setting, or None if it wants none.

    The environment variable GROUNDMEM_DETECTOR replaces the default, and "off" turns it off. If the default
    cannot be had, one warning says why. A model that was asked for by name must load, so that raises.
    """
    if wanted is True:
        wanted = os.environ.get("GROUNDMEM_DETECTOR") or True
    if wanted in (False, "off"):
        return None
    return _default() if wanted is True else _named(wanted)


@cache
def _named(name: str) -> Detector:
    detector = OwlDetector(name)
    # The first image takes seconds, since the everyday names are encoded. No verdict should wait for that.
    Photo("", 0, np.zeros((32, 32, 3), np.uint8), detector, []).things  # noqa: B018
    return detector


@cache
def _default() -> Detector | None:
    try:
        return _named(DEFAULT)
    except Error as error:
        logging.getLogger("groundmem").warning("Nothing can be found by its name. %s", error)
        return None
