"""A learned policy may command any gap, and not only open or shut."""

import pytest
from msgspec.structs import replace

import groundmem as gm
from groundmem.progress import Progress
from tests.stage import Stage, robot


@pytest.mark.parametrize(("command", "verdict"), [(0.0, "achieved"), (0.4, "achieved"), (0.5, "unknown")])
def test_a_gap_is_a_load_only_if_the_fingers_were_told_to_go_further(command, verdict):
    plain = robot(decisive=True)
    signals, gripper = (
        replace(plain.signals, command=("grip",)),
        replace(plain.gripper, command_open=1, command_shut=0),
    )
    profile = replace(plain, signals=signals, gripper=gripper)
    steps = [step | {"grip": 1.0 if step["width"] == 1 else command} for step in Stage().pick().wait(8).steps]
    progress = Progress(gm.parse_instruction("pick up the block"), profile)
    events = progress.replay(profile.frame(step, index / 10, index) for index, step in enumerate(steps))
    assert [event.verdict for event in events] == [verdict]
