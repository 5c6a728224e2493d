"""Datasets on the Hugging Face Hub. They go into huggingface_hub's cache, by its settings and login."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from glob import escape
from pathlib import Path
from typing import Protocol, runtime_checkable

from groundmem.errors import LogError, require
from groundmem.logs.formats import format_of, formats
from groundmem.logs.selection import EVERY, Selection

Download = Callable[[Iterable[Path]], None]
"""Fetches the files that belong at these local paths. Those that the dataset lacks stay missing."""

# pathlib turns hf:// into hf:/. The Hub's own addresses have datasets/ before the owner.
_ADDRESS = re.compile(
    r"hf:/+(?:datasets/)?(?P<repo>[\w.-]+/[\w.-]+)(?:@(?P<revision>[^/]+))?(?:/(?P<inner>.*?))?/*"
)


@runtime_checkable
class Indexed(Protocol):
    """A format whose small index says which files hold which episodes."""

    INDEX: tuple[str, ...]
    """The index's files, as patterns."""

    def fetch(self, path: Path, episodes: Selection, download: Download) -> None:
        """Download these episodes' files. The index is at `path` already."""


@dataclass(frozen=True)
class Address:
    """`hf://owner/dataset`, then optionally `@revision` and a file or folder in it."""

    repo: str
    revision: str | None
    inner: str

    @classmethod
    def parse(cls, text: str) -> "Address | None":
        """None for what does not begin with `hf:/`."""
        if not text.startswith("hf:/"):
            return None
        match = _ADDRESS.fullmatch(text)
        if match is None or ".." in text.split("/"):
            raise LogError(f"{text} is no dataset's address. Write hf://owner/dataset.")
        return cls(match["repo"], match["revision"], match["inner"] or "")

    def __str__(self) -> str:
        return f"hf://{self.repo}" + (f"@{self.revision}" if self.revision else "")

    @property
    def name(self) -> str:
        """The last part of the address."""
        return Path(self.repo, self.inner).name


def fetch(address: Address, episodes: Selection) -> Path:
    """Download these episodes, unless the cache has them, and return the log's local path."""
    prefix = escape(f"{address.inner}/") if address.inner else ""
    wanted = ["*"]
    if episodes != EVERY:
        wanted = [f"*{name}" for format in formats() if isinstance(format, Indexed) for name in format.INDEX]
    patterns = [prefix + pattern for pattern in wanted] + ([escape(address.inner)] if address.inner else [])
    snapshot = _download(address, address.revision, patterns)
    path = snapshot / address.inner

    if episodes == EVERY or path.is_file():
        if not path.exists():
            raise LogError(f"{address} has no {address.inner or 'files'}.")
        return path

    def download(files: Iterable[Path]) -> None:
        if names := [escape(file.relative_to(snapshot).as_posix()) for file in files if not file.exists()]:
            _download(address, snapshot.name, names)  # By commit, in case the dataset changes meanwhile.

    indexed: dict[Path, Indexed] = {}
    for place in [path, *path.rglob("*")]:
        if place.is_dir() and isinstance(found_format := format_of(place), Indexed):
            indexed[place] = found_format
    if len(indexed) != 1:
        inside = ", ".join(sorted(place.relative_to(snapshot).as_posix() for place in indexed)[:10])
        found = f"several datasets ({inside})" if indexed else "no LeRobot or RLDS index of episodes"
        raise LogError(f"{address} has {found}. Name one folder or file after it, or leave out --episodes.")
    ((place, format),) = indexed.items()
    format.fetch(place, episodes, download)
    return path


def _download(address: Address, revision: str | None, patterns: list[str]) -> Path:
    hub, errors = require("huggingface_hub", "logs"), require("huggingface_hub.errors", "logs")
    try:
        return Path(
            hub.snapshot_download(
                address.repo, repo_type="dataset", revision=revision, allow_patterns=patterns
            )
        )
    except errors.RepositoryNotFoundError as cause:
        raise LogError(
            f"{address} does not exist, or is private or gated. Check its name, or run `hf auth login`."
        ) from cause
    except errors.RevisionNotFoundError as cause:
        raise LogError(f"{address}: the dataset has no such branch, tag or commit.") from cause
    except Exception as cause:  # The library passes on the errors of whichever HTTP client it uses.
        reason = str(cause).strip().partition("\n")[0].rstrip(".")
        raise LogError(f"{address} cannot be downloaded: {reason}. Run again to resume.") from cause
