"""The two ways in which a dataset holds a camera: a stretch of a video, or a column of images."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from groundmem.errors import ObservationError
from groundmem.frame import Image
from groundmem.images import decode_image
from groundmem.logs.files import naming
from groundmem.logs.lerobot.rows import FAULTS, Rows
from groundmem.logs.video import Video


@dataclass(frozen=True)
class Clip:
    """One episode of a video in which episodes are joined."""

    video: Video
    seconds: tuple[float, float]
    counted: range
    """Where the episode lies if the video holds its episodes' frames and no others."""
    counted_total: int

    def __str__(self) -> str:
        return f"{self.video} from {self.seconds[0]:g} s"

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: int) -> Image:
        return self.video[self._rows[row]]

    @cached_property
    def _rows(self) -> range:
        # The stated times are sums of floats, which late in a video can be a whole frame off.
        if len(self.video) == self.counted_total:
            return self.counted
        start, stop = map(self.video.row_at, self.seconds)
        if abs(stop - start - len(self.counted)) == 1:
            stop = min(start + len(self.counted), len(self.video))
        return range(start, stop)


@dataclass(frozen=True)
class ImageColumn:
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


def inside(root: Path, name: str) -> Path:
    """A file that a dataset names. Datasets come from strangers, so it must be one of its own."""
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError(f"{name} lies outside the dataset")
    return root / name
