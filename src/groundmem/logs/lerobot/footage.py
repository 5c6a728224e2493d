"""The two ways in which a dataset holds a camera: a stretch of a video, or a column of images."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from groundmem.errors import LogError, ObservationError
from groundmem.frame import Image
from groundmem.images import decode_image
from groundmem.logs.files import inside, naming
from groundmem.logs.lerobot.rows import FAULTS, Rows
from groundmem.logs.video import Video

_DOUBT = "Whose frames they are cannot be told. Merge the dataset again, or go by the signals alone."


@dataclass(frozen=True)
class Clip:
    """One episode of a video in which episodes are joined."""

    video: Video
    seconds: tuple[float, float]
    counted: range
    """Where the episode lies if the video holds its episodes' frames and no others."""
    counted_total: int
    rival: int | None = None
    """Another episode that is said to lie in the same stretch."""
    unlisted: Path | None = None
    """A video of the same camera that no episode is said to lie in."""

    def __str__(self) -> str:
        return f"{self.video} from {self.seconds[0]:g} s"

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: int) -> Image:
        return self.video[self._rows[row]]

    @cached_property
    def _rows(self) -> range:
        if self.rival is not None:
            raise LogError(f"meta/episodes gives {self} to episode {self.rival} too. {_DOUBT}")
        if self.unlisted and len(self.video) < self.counted_total - 1:
            raise LogError(
                f"meta/episodes puts {self.counted_total} frames in {self.video}, "
                f"which has {len(self.video)}, and none in {self.unlisted.name}. {_DOUBT}"
            )
        # The stated times are sums of floats, which late in a video can be a whole frame off.
        if len(self.video) == self.counted_total:
            return self.counted
        start, stop = map(self.video.row_at, self.seconds)
        if abs(stop - start - len(self.counted)) == 1:
            stop = min(start + len(self.counted), len(self.video))
        return range(start, stop)


@dataclass(frozen=True)
class ImageColumn:
    """A camera whose images lie in the data file, or in files that it names."""

    rows: Rows
    key: str
    root: Path

    def __str__(self) -> str:
        return f"{self.rows.file.path} (column {self.key})"

    def __len__(self) -> int:
        return self.rows.length

    def __getitem__(self, row: int) -> Image:
        with naming(self, ObservationError, *FAULTS):
            cell = self.rows.file.read(self.key, self.rows.start + row, 1)[0].as_py()
            if not isinstance(cell, bytes):
                cell = cell.get("bytes") or inside(self.root, cell["path"]).read_bytes()
            return decode_image(cell)
