import pytest

from groundmem.sim import StandIn, Tabletop


@pytest.fixture(scope="session")
def rollout():
    """Every (observation, info) of an episode in which the stand-in is told the true subgoal."""

    def run(
        task="PickXtimes", seed=5000, stride=8, tell=lambda info: info["subgoal"], until=None, **settings
    ):
        env = Tabletop(task, lazy_images=True, **settings)
        steps = [env.reset(seed=seed)]
        while True:
            observation, info = steps[-1]
            for action in StandIn().infer({**observation, "subgoal": tell(info)})["actions"][:stride]:
                observation, reward, terminated, truncated, info = env.step(action)
                steps.append((observation, {**info, "reward": reward, "truncated": truncated}))
                if terminated or truncated or (until and until(observation, info)):
                    return steps

    return run
