"""Reading a profile: a preset by name, or a TOML file that may extend another profile."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from msgspec import toml

from groundmem.errors import PlanError, ProfileError
from groundmem.records import check_version, convert, read_settings
from groundmem.robot.profile import VERSION, Robot

_PRESETS = Path(__file__).with_name("presets")
_LISTS = {
    "keys",
    "latch",
    "gripper",
    "command",
    "position",
    "joints",
    "orientation",
    "readings",
    "mirrored",
    "upside_down",
}
_FREE_KEYS = ("named", "grounded")
"""Tables whose keys are the user's own words, so that a `gripper` there is not that setting."""


def presets() -> list[str]:
    """The names of the profiles that come with groundmem."""
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def load_robot(source: Robot | str | PathLike[str], **changes: Any) -> Robot:
    """Read a preset or a profile's file, with `changes` laid over it.

    For example: `load_robot("droid", prompt={"mode": "repeat"}, rules={"patience": 10})`.
    """
    if isinstance(source, Robot):
        if changes:
            raise ProfileError("Changes apply to a preset's name or a file, not to a loaded Robot.")
        return source
    path = _find(source, Path())
    settings = _merge(_read(path, ()), _normalise(changes, Path()))
    try:
        return convert(settings, Robot, source, ProfileError)
    except PlanError as cause:
        raise ProfileError(f"{source}: {cause}") from cause


def _find(source: str | PathLike[str], folder: Path) -> Path:
    if str(source).lower() in presets():
        return _PRESETS / f"{str(source).lower()}.toml"
    path = folder / Path(source).expanduser()
    if not path.is_file():
        raise ProfileError(f"{str(source)!r} is neither a file nor a preset ({', '.join(presets())}).")
    return path.resolve()


def _read(path: Path, extended_by: tuple[Path, ...]) -> dict[str, Any]:
    if path in extended_by:
        raise ProfileError(f"{path} extends itself.")
    is_preset = path.parent == _PRESETS
    settings = toml.decode(path.read_bytes()) if is_preset else read_settings(path, ProfileError)
    check_version(settings, VERSION, path, ProfileError)
    parent = settings.pop("extends", None)
    base = {} if parent is None else _read(_find(str(parent), path.parent), (*extended_by, path))
    own = {"name": path.stem, "preset": path.stem} if is_preset else {"name": path.stem}
    return _merge(base, {**own, **_normalise(settings, path.parent)})


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        if key == "targets" and isinstance(value, Mapping):
            value = {**base.get(key, {}), **value}  # A target is replaced whole.
        elif isinstance(value, Mapping) and isinstance(base.get(key), Mapping):
            value = _merge(base[key], value)
        merged[key] = value
    return merged


def _normalise(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Let one string stand for a list of one, and anchor paths at the profile's folder."""

    def visit(value: Any, name: str) -> Any:
        if isinstance(value, Mapping) and name not in _FREE_KEYS:
            return {key: visit(inner, key) for key, inner in value.items()}
        if not isinstance(value, str | PathLike):
            return value
        if name in ("picture", "vocabulary", "plans"):
            return str(folder / Path(value).expanduser())
        return [value] if name in _LISTS else value

    return {key: visit(value, key) for key, value in settings.items()}
