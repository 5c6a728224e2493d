"""How much could any choice among flow.py's samples gain after a knock? It sets the knock of gentler.toml.

`python ceiling.py` prints successes on seeds that no study uses. Every arm is told the true subgoal, and the
oracle runs the sample that ends nearest to the true place of the cube or the target.
"""

import numpy as np
from flow import STRIDE, WEIGHTS, Flow
from knock import TEST
from trial import sensed

from groundmem.frame import Vector
from groundmem.sim import Tabletop
from groundmem.sim.tabletop import TableState
from groundmem.steering.rule import residuals

DEGREES, SEEDS, SAMPLES = (0, 1, 1.5, 2), range(1000, 1040), 8
ARMS = "one sample", "medoid", "oracle"


def chosen(arm: str, chunks: Vector, scene: TableState, subgoal: str) -> Vector:
    """The chunk that an arm runs."""
    if arm != "oracle":
        return chunks[residuals(chunks)[:, -1].argmin()]
    cube = next(cube for cube in scene.cubes if cube.kind in subgoal.split())
    aim = scene.goal if subgoal.startswith("place") else cube
    return chunks[np.linalg.norm(chunks[:, -1, :2] - aim.position[:2], axis=1).argmin()]


def succeeds(policy: Flow, degrees: float, arm: str, seed: int) -> bool:
    """Whether the cube is placed in time."""
    env = Tabletop("PickXtimes", count=1, lazy_images=True, knock={"front": (0, -degrees)})
    observation, truth = env.reset(seed=seed)
    for _ in range(TEST // STRIDE):
        told, count = sensed(observation) | {"subgoal": truth["subgoal"]}, 1 if arm == ARMS[0] else SAMPLES
        chunks = np.array([policy.infer(told)["actions"][:STRIDE] for _ in range(count)])
        for action in chosen(arm, chunks, TableState.unpack(observation["scene"]), truth["subgoal"]):
            observation, _, _, _, truth = env.step(action)
            if truth["placed"]:
                return True
    return False


if __name__ == "__main__":
    flow = Flow(WEIGHTS / "flow.safetensors")
    print(f"successes of {len(SEEDS)}", *(f"{arm:>11}" for arm in ARMS))
    for degrees in DEGREES:
        counts = (sum(succeeds(flow, degrees, arm, seed) for seed in SEEDS) for arm in ARMS)
        print(f"{degrees:7.1f} degrees", *(f"{count:11}" for count in counts), flush=True)
