import re

import numpy as np
import pytest

from benchmarks.objects.shell_game import ShellGame
from benchmarks.serve import recordings


@pytest.mark.parametrize("form", [recordings.challenge, recordings.mme_vla])
def test_a_demonstration_grounds_the_subgoal_in_robommes_words(rig, form):
    game = ShellGame(1, (256, 256))
    arm = {"joint_state": np.zeros(7), "eef_state": np.ones(6), "gripper_state": np.full(2, 0.04)}
    frames = [step["front"] for step in game.observations(swaps=2) for _ in range(4)]
    steps = [{"front_rgb": image, "wrist_rgb": image, **arm} for image in frames]
    instruction = f"watch the video carefully, then pick up the container hiding the {game.colours[0]} cube"
    ends = rig(robot="robomme", verify="evidence", policy=lambda _: {"actions": np.zeros((16, 8))})
    client = ends.client()
    for message in form(instruction, steps, True):
        client.infer(message)
    heard, hides = ends.server.heard[-1], f"that hides the {game.colours[0]} cube"
    row, column = re.fullmatch(
        rf"pick up the container at <(\d+), (\d+)> {hides}", heard["grounded_subgoal"]
    ).groups()
    assert [int(column), int(row)] == pytest.approx(game.cups[0], abs=3)
    assert heard["simple_subgoal"] == f"pick up the container {hides}"
