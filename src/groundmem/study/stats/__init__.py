"""The statistics of a study, on statsmodels and SciPy."""

from groundmem.errors import require

require("statsmodels", "study")

from groundmem.study.stats.comparison import Comparison, compare, compare_to_floor, recount  # noqa: E402

__all__ = ["Comparison", "compare", "compare_to_floor", "recount"]
