"""A setting that was found, with the reason for it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """A profile's key, the value that was found for it, and why."""

    key: str
    """Its place in a profile, such as `gripper.open`."""
    value: object
    """None if the log does not tell."""
    reason: str = ""
    doubtful: bool = False
    """The data could not decide, and `reason` says what to set."""
    example: object = None
    """What to show in place of a value that is missing."""
