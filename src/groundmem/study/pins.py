"""Digests of what a study's results depend on, beside its file: code, buffers and pinned files."""

import hashlib
import importlib.util
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from groundmem.errors import StudyError
from groundmem.study.design import Study
from groundmem.study.job import add_to_path


def pins(study: Study) -> dict[str, str]:
    """The digest of each thing that a lock pins, by a name such as "code groundmem"."""
    cells = {(trial.task, trial.arm): trial.settings for trial in study.trials()}.values()

    def named(*keys: str) -> set[str]:
        return {value for cell in cells for key in keys if isinstance(value := cell.get(key), str)}

    for name in study.pin:
        if study.folder.resolve().is_relative_to((study.folder / name).resolve()):
            raise StudyError(
                f"Cannot pin {name!r}: the study writes its results there. List the files instead."
            )
    add_to_path(study.folder)
    imports = {"groundmem:", study.trial, *named("environment", "policy")}
    modules = {path.partition(":")[0] for path in imports if ":" in path and "://" not in path}
    profiles = sorted(name for name in named("robot") if (study.folder / name).is_file())
    return (
        {f"code {name}": _digest(files) for name, files in map(_sources, sorted(modules))}
        | {f"buffer {name}": _buffer(name, study.folder) for name in sorted(named("memory") - {""})}
        | {f"file {name}": _digest(_files(study.folder / name)) for name in [*study.pin, *profiles]}
    )


def commit(folder: Path) -> str | None:
    """The git commit that a folder is at, if any."""
    if not shutil.which("git"):
        return None
    done = subprocess.run(["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True)
    return done.stdout.strip() if done.returncode == 0 else None


def _sources(module: str) -> tuple[str, list[Path]]:
    """The outermost package that holds a module, and its code. Of a lone module, that file."""
    name = ""
    for part in module.split("."):
        name = f"{name}.{part}" if name else part
        spec = importlib.util.find_spec(name) if part.isidentifier() else None
        if spec is None:
            break
        if spec.origin and spec.submodule_search_locations:
            files = _files(Path(spec.origin).parent)
            return name, [file for file in files if file.suffix in (".py", ".toml", ".xml")]
        if spec.origin:
            return name, [Path(spec.origin)] if spec.has_location else []
    raise StudyError(f"Cannot find the module {module!r}. Put it beside the study file, or install it.")


def _buffer(name: str, folder: Path) -> str:
    from groundmem.memory import Memory

    with Memory(name if "://" in name else folder / name, read_only=True) as memory:
        return memory.content_hash()


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise StudyError(f"Cannot pin {path}: there is no such file or folder.")
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in found if file.is_file() and file.parent.name != "__pycache__"]


def _digest(files: Iterable[Path]) -> str:
    total = hashlib.sha256()
    for path in files:
        total.update(f"{path.name}\0{path.stat().st_size}\0".encode())
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                total.update(block)
    return total.hexdigest()
