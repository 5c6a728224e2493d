"""What images that are too small may not decide."""

from groundmem.verifiers.base import Attempt, Verdict

_LEAST_SIDE = 96
"""Pixels. Below this a thing that a hand can hold is a few pixels wide, and the detector names others."""


def within_resolution(verdict: Verdict, attempt: Attempt) -> Verdict:
    """The verdict of a look, with a failure made `unknown` if every camera's images are too small."""
    side = max((min(picture.rgb.shape[:2]) for picture in attempt.scene.first.values()), default=_LEAST_SIDE)
    if verdict.outcome != "failed" or side >= _LEAST_SIDE:
        return verdict
    reason = f"images of {side} pixels are too small to be sure, but it seems that {verdict.reason}"
    return Verdict("unknown", reason, verdict.evidence, marks=verdict.marks, ask_again=not attempt.final)
