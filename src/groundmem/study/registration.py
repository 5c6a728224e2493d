"""A study file with its lock and amendments, which pin the file, the code, the buffers and the servers."""

import hashlib
import importlib.util
import json
import re
import shutil
import subprocess
from collections.abc import Iterable
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import msgspec

from groundmem.errors import StudyError, without_secrets
from groundmem.records import Record, read_settings, read_versioned, staged
from groundmem.study.design import EPISODE, Settings, Study, parse_study
from groundmem.study.executors import add_to_path
from groundmem.study.runner import Journal, digest
from groundmem.text import decode

VERSION = 2
"""Version 1 has no `outdates`, and reads as it is."""
_IMPORT = re.compile(r"^\s*(?:from (\w+)|import ([\w., ]+))", re.MULTILINE)


class Revision(Record, frozen=True, omit_defaults=True):
    """The lock, or an amendment to it."""

    date: str
    reason: str
    changed: list[str]
    trials_done: int
    groundmem: str
    commit: str | None
    pins: dict[str, str]
    study: dict[str, Any]
    outdates: bool = False
    """Something that is pinned has changed, so the results from before it do not count."""

    @property
    def public(self) -> "Revision":
        """Without passwords, which the locks of earlier releases may hold."""
        return msgspec.convert(_public(msgspec.to_builtins(self)), Revision)

    @property
    def id(self) -> str:
        """A hash of the whole revision, which the journal records with each trial."""
        return digest(msgspec.to_builtins(self))


class _Lock(Record, frozen=True):
    version: int
    revisions: Annotated[list[Revision], msgspec.Meta(min_length=1)]


class StudyFile:
    """A study's TOML file. `study` is what it describes, and `revisions` its lock and amendments."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        # Through JSON, so that the tables equal their copy in the lock even if they hold dates.
        self._tables = json.loads(json.dumps(read_settings(self.path, StudyError), default=str))
        self.study = parse_study(self._tables, self.path)
        lock = self.beside("lock.json")
        self.revisions = read_versioned(lock, _Lock, VERSION, StudyError).revisions if lock.exists() else []

    def beside(self, ending: str) -> Path:
        """The path of a companion file: counting.lock.json for counting.toml and "lock.json"."""
        return self.path.with_name(f"{self.path.stem}.{ending}")

    def journal(self) -> Journal:
        """The study's finished trials."""
        locks: list[str | None] = [None, *(revision.id for revision in self.revisions)]
        first = max((place for place, one in enumerate(self.revisions, 1) if one.outdates), default=0)
        return Journal(self.beside("trials.jsonl"), locks[-1], outdated=locks[:first])

    def lock(self) -> Revision:
        """Pin the file, the code, the buffers and the servers. Locking again does nothing."""
        if not self.revisions:
            self._record("Locked", [], self._pins(), outdates=False)
        self.check()
        return self.revisions[-1]

    def amend(self, reason: str, keep_results: bool = False) -> Revision:
        """Record what has changed since the last revision, and why.

        After a change of code, a buffer or a pinned file, every trial runs again unless `keep_results`.
        """
        if not self.revisions:
            raise StudyError(f"{self.path} is not locked, so there is nothing to amend. Lock it first.")
        if not reason.strip():
            raise StudyError("An amendment needs a reason. Say what changed, and why.")
        current = self._pins()
        if not (changed := self._changes(current)):
            raise StudyError(f"Nothing has changed since {self.revisions[-1].date}. No amendment is needed.")
        pinned = self.revisions[-1].public.pins
        differs = any(pinned.get(name, pin) != pin for name, pin in _public(current).items())
        self._record(reason, changed, current, differs and not keep_results)
        return self.revisions[-1]

    def check(self, *, running: bool = True) -> None:
        """Refuse what differs from the lock. Code and buffers matter only while trials run."""
        if not self.revisions:
            return
        if changed := self._changes(self._pins() if running else self.revisions[-1].pins):
            raise StudyError(
                f"Changed since the lock of {self.revisions[-1].date}: {', '.join(changed)}. "
                f'Undo that, or record it: groundmem study amend {self.path} --reason "..."'
            )

    def pin_servers(self) -> None:
        """`check`, and add to the lock the servers that did not answer when it was made, and do now."""
        self.check()
        if self.revisions and (new := _server_pins(self.study).keys() - self.revisions[-1].pins):
            self._record("Pinned a server at its first answer", sorted(new), self._pins(), outdates=False)

    def registered(self, name: str, journal: Journal) -> bool:
        """Whether a hypothesis and its trials stood as they do now before any of those trials ran."""
        if not self.revisions:
            return False
        planned = {(t.task, t.arm, t.seed) for t in self.study.trials(self.study.hypotheses[name])}
        locks = {e.lock for e in journal.entries if (e.result.task, e.result.arm, e.result.seed) in planned}
        standing = (one for one in self.revisions if one.id not in journal.outdated)
        studies = {one.id: parse_study(_public(one.study), self.path) for one in standing}
        terms = _terms(parse_study(_public(self._tables), self.path), name)
        return all(lock in studies and _terms(studies[lock], name) == terms for lock in locks)

    def _pins(self) -> dict[str, str]:
        """A server that does not answer keeps its pin, since no trial can use it meanwhile."""
        earlier = self.revisions[-1].pins if self.revisions else {}
        servers = {name: pin for name, pin in earlier.items() if name.startswith("server ")}
        return _local_pins(self.study) | servers | _server_pins(self.study)

    def _changes(self, current: dict[str, str]) -> list[str]:
        last = self.revisions[-1]
        in_file = [f"{key} in {self.path.name}" for key in _differing(last.study, self._tables)]
        # A new pin comes with a change to the file or to code, or else the lock's release made no such pin.
        return in_file + [name for name in _differing(last.pins, current) if name in _public(last.pins)]

    def _record(self, reason: str, changed: list[str], current: dict[str, str], outdates: bool) -> None:
        revision = Revision(
            date=datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M:%S UTC"),
            reason=reason,
            changed=changed,
            trials_done=len(self.journal().entries),
            groundmem=version("groundmem"),
            commit=_git_commit(self.study.folder),
            pins=current,
            study=self._tables,
            outdates=outdates,
        ).public
        self.revisions.append(revision)
        lock = msgspec.to_builtins(_Lock(VERSION, self.revisions))
        with staged(self.beside("lock.json")) as draft:
            draft.write_text(json.dumps(lock, indent=2) + "\n")


def _public(value: Any) -> Any:
    """Settings without the passwords in their URLs. A lock is passed around."""
    if isinstance(value, dict):
        return {_public(name): _public(part) for name, part in value.items()}
    if isinstance(value, list):
        return list(map(_public, value))
    return without_secrets(value) if isinstance(value, str) else value


def _differing(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    old, new = _public(old), _public(new)
    return [key for key in {**old, **new} if digest(old.get(key)) != digest(new.get(key))]


def _terms(study: Study, name: str) -> object:
    claim = study.hypotheses.get(name)
    return claim and (claim, study.trial, study.trials(claim))


def _local_pins(study: Study) -> dict[str, str]:
    """The digest of each thing that a lock pins, by a name such as "code groundmem"."""
    cells = _cells(study)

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
    code = dict(map(_sources, sorted(modules)))
    _add_helpers(code, study.folder)
    return (
        {f"code {name}": _digest_files(files) for name, files in code.items()}
        | {f"buffer {name}": _buffer(name, study.folder) for name in sorted(named("memory") - {""})}
        | {f"file {name}": _digest_files(_files(study.folder / name)) for name in [*study.pin, *profiles]}
    )


def _server_pins(study: Study) -> dict[str, str]:
    """The digest of what each of the built-in trial's servers says of itself."""
    if study.trial != EPISODE:
        return {}
    from groundmem.study.episode import servers  # It imports the agent, which is slow.

    return {f"server {address}": digest(sorted(said)) for address, said in servers(_cells(study)).items()}


def _cells(study: Study) -> list[Settings]:
    return list({(trial.task, trial.arm): trial.settings for trial in study.trials()}.values())


def _git_commit(folder: Path) -> str | None:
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


def _add_helpers(code: dict[str, list[Path]], folder: Path) -> None:
    """Add the modules in the study's folder that its own code imports, however indirectly."""
    waiting = [file for files in code.values() for file in files if file.parent == folder]
    while waiting:
        for names in _IMPORT.findall(decode(waiting.pop().read_bytes())):
            for name in sorted(set(re.findall(r"\w+", " ".join(names))) - code.keys()):
                if files := [*folder.glob(f"{name}.py"), *sorted(folder.glob(f"{name}/**/*.py"))]:
                    code[name] = files
                    waiting += files


def _buffer(name: str, folder: Path) -> str:
    from groundmem.memory import Memory

    with Memory(name if "://" in name else folder / name, read_only=True) as memory:
        return memory.content_hash()


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise StudyError(f"Cannot pin {path}: there is no such file or folder.")
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in found if file.is_file() and file.parent.name != "__pycache__"]


def _digest_files(files: Iterable[Path]) -> str:
    total = hashlib.sha256()
    for path in files:
        total.update(f"{path.name}\0{path.stat().st_size}\0".encode())
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                total.update(block)
    return total.hexdigest()
