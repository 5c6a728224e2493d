"""After a knock to the camera: steering against corrections, with flow.py behind `groundmem serve`.

Each arm practises on first use, labelled by the proxy's own verdicts. A study then tests its frozen store.
"""

import shutil
from functools import cache
from itertools import count
from pathlib import Path

import servers
from knock import PRACTICE, STRIDE, TEST
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from trial import IMAGES_EVERY, sensed

import groundmem as gm
from groundmem.adapters import ProxyClient
from groundmem.sim import Tabletop
from groundmem.study import Outcome, Trial

HERE = Path(__file__).parent
WEIGHTS, WORK = str(HERE / "weights/flow.safetensors"), HERE / "work/steer"
KNOCKS = {"first": (2, 30_000), "gentler": (1.5, 45_000)}
"""The degrees by which the front camera is turned down, and each arm's steps of practice, at 20 a second."""
LIMITS = {"steered": 150, "corrected": PRACTICE}
"""Steps in one episode of practice. Corrections need time for retries."""
FIRST_SEED = 50_000
OPTIONS = {
    "steered": ("--steer", "--samples", "8"),
    "corrected": ("--corrections", "--checkpoint", "flow", "--calibration", "as trained"),
}


@cache
def connection(port: int) -> WebsocketClientPolicy:
    """One for all episodes, since this client cannot hang up."""
    return WebsocketClientPolicy("127.0.0.1", port)


def episode(proxy: servers.Server, knock: str, seed: int, steps: int) -> Outcome:
    """Until the proxy has verified one placement. The simulator's count scores it, and stays here."""
    env = Tabletop("PickXtimes", count=1, lazy_images=True, knock={"front": (0, -KNOCKS[knock][0])})
    client = ProxyClient(connection(proxy.port))
    observation, first = env.reset(seed=seed)
    for step in range(steps):
        observation["prompt"] = observation["prompt"].partition(",")[0]  # No button is to be pressed.
        if step % STRIDE:
            client.observe(sensed(observation, images=step % IMAGES_EVERY == 0))
        else:
            actions = client.infer(sensed(observation))["actions"]
        observation, _, terminated, truncated, truth = env.step(actions[step % STRIDE])
        if terminated or truncated or client.done or client.stuck:
            break
    client.finish()
    next(line for line in proxy.log if line["event"] == "episode_end")
    return Outcome(truth["placed"] > 0, first["start"], {"steps": step + 1})


def serving(*options: str) -> servers.Server:
    """The proxy with these options."""
    return servers.proxy(WEIGHTS, "--robot", "tabletop", *options)


@cache
def practised(arm: str, knock: str) -> Path:
    """The arm's frozen store. Nobody tells the proxy of the knock."""
    living, frozen = WORK / f"{arm}-{knock}" / "living.mem", WORK / f"{arm}-{knock}.mem"
    if not frozen.exists():
        shutil.rmtree(living.parent, ignore_errors=True)
        living.parent.mkdir(parents=True)
        proxy, spent = serving("--memory", str(living), *OPTIONS[arm]), 0.0
        for seed in count(FIRST_SEED):
            spent += episode(proxy, knock, seed, LIMITS[arm]).measures["steps"]
            if spent >= KNOCKS[knock][1]:
                break
        with gm.Memory(living) as memory:
            memory.freeze(frozen)
    return frozen


def play(trial: Trial) -> Outcome:
    """The task is the knock. Steering is not forced: it steers only if it took over in practice."""
    arm, knock = trial.arm, trial.task
    options = ("--memory", str(practised(arm, knock)), *OPTIONS[arm]) if arm in OPTIONS else ()
    return episode(serving(*options), knock, trial.seed, TEST)
