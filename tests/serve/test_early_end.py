"""A client that stops as soon as the open action has run, as LIBERO's loop does."""

import numpy as np

import groundmem as gm
from tests.serve.peers import until
from tests.stage import Stage, robot


def test_an_episode_that_ends_at_the_open_action_is_stored_as_a_success(rig, logged, tmp_path):
    store, bowl = tmp_path / "robot.mem", {"bowl": (180 / 400, 150 / 400, 0)}
    opens = {"actions": np.tile([0, 0, 0, 1.0], (3, 1))}
    ends = rig(robot=robot(), policy=lambda _: opens, verify="evidence", targets=bowl, door={"memory": store})
    client, steps = ends.client(), Stage().pick().move((180, 150), 0.1).wait(2).steps
    client.actions(*({**step, "prompt": "put the block in the bowl"} for step in steps))
    client.close()
    (end,) = until(lambda: logged("episode_end"))
    with gm.Memory(store) as memory:
        assert end["done"] and memory.get(end["stored"]).success
