"""HDF5 files of ACT, ALOHA and Mobile ALOHA. A file is an episode, without an instruction or a rate."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from groundmem.images import decode_image
from groundmem.logs import hdf5
from groundmem.logs.episode import Episode, Images, Opener
from groundmem.logs.files import naming

NAME = "an ALOHA episode"
SUFFIXES = hdf5.SUFFIXES


def holds(path: Path) -> bool:
    """Whether this is an HDF5 file with observations/qpos."""
    if not hdf5.holds(path):
        return False
    with naming(path, *hdf5.FAULTS), hdf5.open_file(path) as file:
        return "observations/qpos" in file


def episodes(path: Path) -> Iterator[Opener]:
    """The file's one episode."""
    yield partial(_open, path)


def _open(path: Path) -> Episode:
    with naming(path, *hdf5.FAULTS):
        file = hdf5.open_file(path)
        observations = file["observations"]
        arrays = {key: observations[key] for key in observations if key not in ("images", "env_state")}
        arrays |= {key: file[key] for key in ("action", "base_action") if key in file}
        signals, length = hdf5.read_signals(path, arrays)
        cameras = {
            f"images.{name}": Images(f"{path} ({name})", array.__len__, partial(_image, array))
            for name, array in observations.get("images", {}).items()
            if "depth" not in name
        }
        return Episode(path.stem, path, length, signals, cameras, upright=True)


def _image(array: Any, row: int) -> ArrayLike:
    pixels = hdf5.read_row(array, row)
    if pixels.ndim == 3:
        return pixels
    # A JPEG, padded with zeros. The recorder gave OpenCV RGB for BGR, so red and blue are swapped in it.
    return decode_image(pixels.tobytes())[..., ::-1]
