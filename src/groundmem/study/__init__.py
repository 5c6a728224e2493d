"""Pre-registered, paired, resumable studies. Their statistics are in `groundmem.study.stats`."""

from groundmem.study.design import Hypothesis, Study
from groundmem.study.runner import run
from groundmem.study.sheet import write_results
from groundmem.study.trial import Outcome, Result, Trial

__all__ = ["Hypothesis", "Outcome", "Result", "Study", "Trial", "run", "write_results"]
