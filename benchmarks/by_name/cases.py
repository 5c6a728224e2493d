"""The cases of ../shared/score.py, run in this process so that each model reads each image only once."""

import hashlib
import json
import os
import runpy
from functools import cache
from pathlib import Path

import numpy as np

from groundmem import curate, load_robot
from groundmem.logs import read_log
from groundmem.models import pretrained
from groundmem.models.dinov2 import PatchEncoder
from groundmem.models.owl import OwlDetector, Patches
from groundmem.models.siglip import Siglip
from groundmem.perception.by_name import photo

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
CACHE = Path.home() / ".cache/groundmem/by_name"
SIMULATED = CACHE / "simulated"


@cache
def scorer():
    """The names of ../shared/score.py."""
    return runpy.run_path(SHARED / "score.py")


def folders(*roots):
    """Each set-up under these paths."""
    return sorted({path.parents[1] for root in roots for path in Path(root).rglob("truth.json")})


def episodes_in(folder):
    return sorted(path.parent for path in folder.glob("*/truth.json"))


def episode_at(path):
    [episode] = read_log(path)
    return episode


@cache
def profile(folder):
    """What `groundmem calibrate` makes of a set-up's recordings."""
    path = CACHE / f"{folder.parent.name}-{folder.name}.toml"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(curate.calibrate(folder).text)
    return load_robot(path)


def save(name, figures):
    (ROOT / "benchmarks/results" / name).write_text(json.dumps(figures, indent=1) + "\n")


def _file(model, content):
    folder = CACHE / f"{model}-{'bfloat16' if pretrained.has_bfloat16() else 'float'}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / hashlib.blake2b(content, digest_size=12).hexdigest()


def _kept(file, compute):
    if not file.exists():
        with (partial := file.with_suffix(f".{os.getpid()}")).open("wb") as stream:
            np.save(stream, compute())
        partial.replace(file)
    return np.load(file).astype(np.float32)


class CachedOwl(OwlDetector):
    """The default detector, with what it makes of each image kept on disk."""

    def patches(self, image):
        rows = _kept(_file("owl", image.tobytes()), lambda: np.hstack(OwlDetector.patches(self, image)))
        return Patches(rows[:, :4], rows[:, 4:-2], rows[:, -2:-1], rows[:, -1:])


class CachedPatches(PatchEncoder):
    def encode(self, image):
        return _kept(_file("patches", image.tobytes()), lambda: PatchEncoder.encode(self, image).astype("f2"))


class CachedNamer(Siglip):
    def encode(self, images):
        files = [_file("namer", image.tobytes()) for image in images]
        new = {file: image for file, image in zip(files, images, strict=True) if not file.exists()}
        rows = dict(zip(new, super().encode(list(new.values())), strict=True)) if new else {}
        return np.array([_kept(file, lambda file=file: rows[file]) for file in files])

    def _encode_text(self, text):
        return _kept(_file("text", text.encode()), lambda: Siglip._encode_text(self, text))


@cache
def cached_detector():
    """From now on the encoders of this process use the cache too."""
    encoders = CachedNamer(photo.NAMER, side=photo.NAMER_SIDE), CachedPatches()
    photo._encoders = lambda: encoders
    return CachedOwl()


def data_of(folder):
    """The collection that a set-up belongs to, such as "rollouts"."""
    return folder.name if folder.parent.name == "data" else folder.parent.name
