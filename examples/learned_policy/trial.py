"""One episode of the study: the simulator under openpi's own client."""

from collections import Counter
from collections.abc import Iterable
from itertools import count, takewhile
from typing import Any

import servers
from openpi_client.websocket_client_policy import WebsocketClientPolicy

from groundmem.adapters import ProxyClient
from groundmem.sim import Tabletop
from groundmem.study import Outcome, Trial

STRIDE = 8
IMAGES_EVERY = 4
GRACE = 4
"""Steps by which the simulator may count a grasp or a placement later than the verifier."""

Truth = dict[str, Any]


def play(trial: Trial) -> Outcome:
    """With the setting `proxy`, the client connects to `groundmem serve` with those options."""
    settings = trial.settings
    env = Tabletop(trial.task, count=settings["count"], lazy_images=True)
    if "proxy" not in settings:
        truths = direct(
            env, trial.seed, servers.policy(settings["weights"]).port, settings.get("told", False)
        )
        verdicts = Counter[str]()
    else:
        proxy = servers.proxy(settings["weights"], *settings["proxy"])
        truths = proxied(env, trial.seed, proxy.port)
        verdicts = confusion(takewhile(lambda line: line["event"] != "episode_end", proxy.log), truths)
    first, last = truths[0], truths[-1]
    measures = {"repetitions": last["count"], "placed": last["placed"], "steps": len(truths) - 1}
    return Outcome(last["success"], first["start"], measures | verdicts)


def direct(env: Tabletop, seed: int, port: int, told: bool) -> list[Truth]:
    """The policy gets the instruction or, if it is `told`, the true subgoal. Returns each step's truth."""
    client = WebsocketClientPolicy("127.0.0.1", port)
    observation, truth = env.reset(seed=seed)
    truths = [truth]
    while True:
        subgoal = {"subgoal": truth["subgoal"]} if told else {}
        for action in client.infer(sensed(observation) | subgoal)["actions"][:STRIDE]:
            observation, _, terminated, truncated, truth = env.step(action)
            truths.append(truth)
            if terminated or truncated:
                return truths


def proxied(env: Tabletop, seed: int, port: int) -> list[Truth]:
    """The robot runs until the simulator or the proxy ends the episode. Returns each step's truth."""
    client = ProxyClient(WebsocketClientPolicy("127.0.0.1", port))
    observation, truth = env.reset(seed=seed)
    truths = [truth]
    for step in count():
        if step % STRIDE:
            client.observe(sensed(observation, images=step % IMAGES_EVERY == 0))
        else:
            actions = client.infer(sensed(observation))["actions"]
        observation, _, terminated, truncated, truth = env.step(actions[step % STRIDE])
        truths.append(truth)
        if terminated or truncated or client.done or client.stuck:
            break
    client.finish()
    return truths


def sensed(observation: dict[str, Any], images: bool = True) -> dict[str, Any]:
    """What a real robot could send. The simulator's `scene` stays behind."""
    readings = {key: observation[key] for key in ("hand", "gripper_width", "command", "prompt")}
    return readings | {camera: observation[camera]() for camera in ("front", "wrist") if images}


def confusion(log: Iterable[dict[str, Any]], truths: list[Truth]) -> Counter[str]:
    """The proxy's verdicts against the simulator's count, under names such as `grasp_true_achieved`."""
    cells, before = Counter[str](), truths[0]
    for line in (line for line in log if line["event"] == "verdict"):
        during = truths[line["start"] : line["frame"] + GRACE + 1]
        happened = {
            # Lifting a cube that is not wanted fails the episode.
            "grasp": any(now["subgoal"].startswith(("place", "put")) and not now["failed"] for now in during),
            "place": during[-1]["placed"] > before["placed"],
        }
        if line["kind"] in happened and line["start"] < line["frame"]:  # A time-out is no attempt.
            cells[f"{line['kind']}_{str(happened[line['kind']]).lower()}_{line['verdict']}"] += 1
        before = truths[line["frame"]]
    return cells
