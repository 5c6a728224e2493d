import numpy as np
import pytest

import groundmem as gm
from benchmarks.objects.shell_game import ROBOT, ShellGame


def test_an_episodes_page_boxes_the_cup_that_hides_the_ball(page, serve, tmp_path):
    game = ShellGame(1, (256, 256))
    with gm.Agent(None, ROBOT, tmp_path / "robot.mem") as agent:
        agent.reset("pick up the cup")
        for step in game.observations(swaps=2):
            agent.observe(step)
        id = agent.finish(success=True)
        agent.memory.writes.flush(30)
        page.goto(f"{serve(agent.memory)}memory?id={id or agent.finish()}")
        image = page.locator(".objects img").bounding_box()
        box = page.locator(".objects .mark", has_text=f"hides {game.colours[0]}").bounding_box()
    centre = [
        (box[at] + box[size] / 2 - image[at]) / image[size] for at, size in (("x", "width"), ("y", "height"))
    ]
    assert centre == pytest.approx(np.divide(game.cups[0], 256), abs=0.03)
