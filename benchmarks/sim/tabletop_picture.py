"""Make docs/demo.png: the last frame of the video that `groundmem demo` writes by default."""

from pathlib import Path

from PIL import Image

from groundmem.sim import experiment, film
from groundmem.study import run

if __name__ == "__main__":
    study = experiment.design(range(1000, 1002))
    trials = experiment.showcase(study, run(study))
    endings = {experiment.ARMS[trial.arm]: list(experiment.play(trial))[-1:] for trial in trials}
    picture = Image.fromarray(next(film.frames(endings))).quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
    picture.save(Path(__file__).parents[2] / "docs" / "demo.png", optimize=True)
