"""`groundmem samples`: a few recordings to try the other commands on."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from groundmem.errors import LogError

_SAMPLES = Path(__file__).parents[1] / "sim" / "samples"


def samples(folder: Annotated[Path, typer.Argument(help="A new folder.")] = Path("samples")) -> None:
    """Write four short episodes of the simulated kitchen. Some of them go wrong."""
    if folder.exists():
        raise LogError(f"{folder} is there already. Name a new folder.")
    shutil.copytree(_SAMPLES, folder)
    print(f"Wrote {', '.join(sorted(episode.name for episode in folder.iterdir()))} to {folder}.")
