"""One worker against two, on the simulator's study with each episode held to one thread.

python -m benchmarks.study.runner > benchmarks/results/runner.txt
"""

import os
import time

from groundmem.sim.experiment import design
from groundmem.study import run

THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")

if __name__ == "__main__":
    os.environ |= dict.fromkeys(THREADS, "1") | {
        "LP_NUM_THREADS": "0"
    }  # Mesa then draws in the caller's thread.
    study = design(range(1000, 1020))
    seconds, results = {}, {}
    for workers in (1, 2):
        began = time.perf_counter()
        results[workers] = run(study, workers=workers)
        seconds[workers] = time.perf_counter() - began
        print(
            f"workers={workers}: {len(results[workers])} episodes in {seconds[workers]:.1f} s, start included"
        )
    print(f"speed-up {seconds[1] / seconds[2]:.2f}; the same results: {results[1] == results[2]}")
