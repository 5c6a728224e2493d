"""The settings of recall."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real

from groundmem.errors import StoreError


@dataclass(frozen=True, slots=True)
class Scoring:
    """A candidate's score is similarity + utility - staleness - risk, each times its weight here."""

    similarity: float = 1.0
    utility: float = 1.5
    staleness: float = 1.0
    risk: float = 1.0
    key_weight: float = 0.4
    """For a query with both: similarity = w * cosine + (1 - w) * exp(-distance / state_scale)."""
    state_scale: float = 0.1
    """In the units of the state."""
    min_similarity: float = 0.0
    """A memory less similar than this is never chosen."""
    min_support: int = 1
    """Recall abstains unless this many candidates reach `min_similarity`."""
    exploration: float = 0.7
    """How far uncertainty raises utility. At 0, a memory that is behind is never tried."""
    half_lives: Mapping[str, float] = field(default_factory=dict)
    """Seconds, by `environment` tag ("" for none). These overrule the fitted ones."""
    by_coverage: bool = False
    """Set `min_similarity` anew for each recall, from how closely the shortlisted memories lie together."""

    def __post_init__(self) -> None:
        for name in ("similarity", "utility", "staleness", "risk", "exploration", "min_support"):
            _require(name, getattr(self, name), 0, 1e9)
        _require("key_weight", self.key_weight, 0, 1)
        _require("state_scale", self.state_scale, 1e-12, 1e12)
        _require("min_similarity", self.min_similarity, -1, 1)
        for name, seconds in self.half_lives.items():
            _require(f"half_lives[{name!r}]", seconds, 1e-9, math.inf)

    @property
    def weights(self) -> tuple[float, ...]:
        """Of similarity, utility, staleness and risk."""
        return float(self.similarity), float(self.utility), float(self.staleness), float(self.risk)


def _require(name: str, value: object, low: float, high: float) -> None:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise StoreError(f"Scoring.{name} is {value!r}; it must be a number from {low:g} to {high:g}.")
