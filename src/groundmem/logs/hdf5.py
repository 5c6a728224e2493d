"""HDF5 of robomimic and LIBERO (a table a demonstration), RoboMME (a group a step) and ALOHA (one episode).

Only observations and actions are offered. The simulator's states, rewards and subgoals are left alone.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from groundmem.errors import LogError, require
from groundmem.images import decode_image
from groundmem.logs.episode import Columns, Episode, Footage, Images, Listed, flipped
from groundmem.logs.files import MAX_UNPACKED, MAX_VALUES, check_size, counting_order, naming, starts_with
from groundmem.text import decode

NAME = "an ALOHA episode, an HDF5 file"
SUFFIXES: tuple[str, ...] = (".hdf5", ".h5")

Group = Any

_FAULTS = (KeyError, ValueError, TypeError, AttributeError, RuntimeError)
_OBJECT_POSES = ("object", "object-state")


def holds(path: Path) -> bool:
    """Whether this is an HDF5 file."""
    return starts_with(path, b"\x89HDF\r\n\x1a\n")


def episodes(path: Path) -> Iterator[Listed]:
    """The file's demonstrations, in counting order."""
    with naming(path, *_FAULTS):
        file = require("h5py", "logs").File(path, "r")  # It closes when nothing refers to it any more.
        if "observations/qpos" in file:
            yield Listed(partial(naming(path, *_FAULTS)(_aloha), path, file))
            return
        parent, read = (file["data"], _demonstration) if "data" in file else (file, _steps)
        names = sorted((name for name in parent if name.startswith(("demo", "episode"))), key=counting_order)
        if not names:
            raise LogError(
                f"{path} has neither data/demo_N (robomimic, LIBERO), episode_N (RoboMME) "
                f"nor observations/qpos (ALOHA). It holds: {', '.join(list(parent)[:20]) or 'nothing'}."
            )
    for n, name in enumerate(names):
        yield Listed(partial(naming(f"{path} ({name})", *_FAULTS)(read), path, parent, name), range(n, n + 1))


def _read_signals(source: object, arrays: Mapping[str, Any]) -> tuple[Columns, int]:
    """Those of the `arrays` that have a number or a vector in each row, and their common length."""
    signals = {key: array for key, array in arrays.items() if _is_signal(array, 1)}
    lengths = {key: len(array) for key, array in signals.items()}
    if len(set(lengths.values())) > 1:
        raise LogError(f"{source} has signals of different lengths: {lengths}.")

    def column(key: str) -> Any:
        with naming(source, *_FAULTS):
            check_size(signals[key].size, MAX_VALUES, f"values of {key}")
            return signals[key][()]

    return Columns(signals, column), max(lengths.values(), default=0)


def _read_row(array: Any, row: int) -> NDArray[Any]:
    """One image of an array of them."""
    check_size(math.prod(array.shape[1:]), MAX_UNPACKED, "values for an image")
    return np.asarray(array[row])


def _aloha(path: Path, file: Group) -> Episode:
    """A file of ACT, ALOHA or Mobile ALOHA, which has no instruction and no rate."""
    observations = file["observations"]
    arrays = {key: observations[key] for key in observations if key not in ("images", "env_state")}
    arrays |= {key: file[key] for key in ("action", "base_action") if key in file}
    signals, length = _read_signals(path, arrays)
    cameras = {
        f"images.{name}": Images(f"{path} ({name})", array.__len__, partial(_aloha_image, array))
        for name, array in observations.get("images", {}).items()
        if "depth" not in name
    }
    return Episode(path.stem, path, length, signals, cameras, upright=True)


def _aloha_image(array: Any, row: int) -> ArrayLike:
    pixels = _read_row(array, row)
    if pixels.ndim == 3:
        return pixels
    # A JPEG, padded with zeros. The recorder gave OpenCV RGB for BGR, so red and blue are swapped in it.
    return decode_image(pixels.tobytes())[..., ::-1]


def _demonstration(path: Path, data: Group, name: str) -> Episode:
    demo = data[name]
    if "obs" not in demo:
        raise LogError(f"{path} ({name}) has no obs group. robomimic's dataset_states_to_obs.py adds it.")
    arrays = {key: array for key, array in demo["obs"].items() if key not in _OBJECT_POSES}
    if "actions" in demo:
        arrays["actions"] = demo["actions"]
    signals, length = _read_signals(f"{path} ({name})", arrays)
    cameras: dict[str, Footage] = {
        key: Images(f"{path} ({name}/obs/{key})", array.__len__, partial(_read_row, array))
        for key, array in arrays.items()
        if _is_image(array, 1)
    }
    convention = data.attrs.get("macros_image_convention", "opengl" if "agentview_rgb" in arrays else "")
    if _text(convention) == "opengl":
        # The bottom row comes first. The usual half turn would mirror the scene.
        cameras = {key: flipped(footage, (0,)) for key, footage in cameras.items()}
    problem, environment = (json.loads(data.attrs.get(key, "{}")) for key in ("problem_info", "env_args"))
    return Episode(
        f"{path.stem}/{name}",
        path,
        length,
        signals,
        cameras,
        instruction="".join(problem.get("language_instruction", "")).strip('" ') or None,
        rate=float(environment.get("env_kwargs", {}).get("control_freq") or 0) or None,
        upright=True,
    )


def _steps(path: Path, file: Group, name: str) -> Episode:
    group = file[name]
    steps = sorted((step for step in group if step.startswith("timestep")), key=counting_order)
    # Some tasks open with a video of someone else's demonstration.
    while steps and np.any(group.get(f"{steps[0]}/info/is_video_demo", False)):
        del steps[0]
    # The first step has no action yet, so the last one says what there is.
    parts = [group[steps[-1]].get(part, {}) for part in ("obs", "action")] if steps else []
    arrays = {key: array for part in parts for key, array in part.items()}
    places = {key: array.name.split("/", 3)[3] for key, array in arrays.items()}

    def image(key: str, row: int) -> Any:
        array = group[f"{steps[row]}/{places[key]}"]
        check_size(array.size, MAX_UNPACKED, "values for an image")
        return array[()]

    @naming(f"{path} ({name})", *_FAULTS)
    def column(key: str) -> ArrayLike:
        return _gather(group, [f"{step}/{places[key]}" for step in steps], arrays[key])

    signals = Columns((key for key, array in arrays.items() if _is_signal(array, 0)), column)
    cameras = {
        key: Images(f"{path} ({name}, {key})", steps.__len__, partial(image, key))
        for key, array in arrays.items()
        if _is_image(array, 0)
    }
    wordings = np.ravel(group.get("setup/task_goal", ()))
    return Episode(
        f"{path.stem}/{name}", path, len(steps), signals, cameras, next(map(_text, wordings), None)
    )


def _gather(group: Group, names: Sequence[str], like: Any) -> ArrayLike:
    """Many small datasets as rows. h5py's low level opens one several times faster than its high one."""
    check_size(len(names) * like.size, MAX_VALUES, "values of a signal")
    if like.dtype.kind == "b":
        return [group[name][()] for name in names]
    h5py, shape, space = require("h5py", "logs"), like.shape, like.id.get_space()
    rows = np.full((len(names), *shape), np.nan)
    for row, name in enumerate(names):
        dataset = h5py.h5d.open(group.id, name.encode())
        if dataset.shape == shape:  # An action that was not ready is stored as the text "None".
            dataset.read(space, space, rows[row, ...], h5py.h5t.NATIVE_DOUBLE)
    return rows


def _is_signal(array: Any, time_axes: int) -> bool:
    return getattr(array, "ndim", -1) - time_axes in (0, 1) and array.dtype.kind in "biuf"


def _is_image(array: Any, time_axes: int) -> bool:
    return getattr(array, "ndim", -1) - time_axes == 3 and 3 in (array.shape[-1], array.shape[-3])


def _text(value: object) -> str:
    return decode(value) if isinstance(value, bytes) else str(value)
