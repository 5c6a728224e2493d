"""The setting that turns corrections on."""

from dataclasses import dataclass

from groundmem.errors import LessonError


@dataclass(frozen=True)
class Corrections:
    """Turns corrections on. One holds only for the weights and the calibration under which it was found."""

    checkpoint: str
    """Names the policy's weights."""
    calibration: str
    """Names the calibration of the cameras and the arm, for example by its date."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, str) or not value.strip():
                raise LessonError(f"Corrections need the {name}'s name, as text, not {value!r}.")
