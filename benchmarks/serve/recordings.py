"""RoboMME's PickXtimes recordings through the proxy, 16 frames a call, against the simulator's subgoals.

Usage: python -m benchmarks.serve.recordings [FOLDER], where FOLDER holds the episodes.
"""

import json
import sys
import threading
from itertools import groupby
from pathlib import Path

import numpy as np
from websockets.sync.server import serve

import groundmem as gm
from groundmem.logs import read_log
from groundmem.models import wire
from groundmem.models.remote import RemotePolicy
from groundmem.serve import Proxy, Settings

CHUNK = 16
ORDINALS = ("first", "second", "third", "fourth", "fifth")


def steps(folder):
    """The instruction, and each frame as RoboMME's environment reports it."""
    (episode,) = read_log(folder)
    pose = np.column_stack([episode.signals[name] for name in ("x", "y", "z", "roll", "pitch", "yaw")])
    return episode.instruction, [
        {
            "front_rgb": frame.image("front"),
            "wrist_rgb": frame.image("wrist"),
            "joint_state": frame.joints,
            "eef_state": pose[frame.index],
            "gripper_state": np.full(2, episode.signals["gripper_width"][frame.index] / 2),
        }
        for frame in episode.frames(gm.load_robot("robomme"))
    ]


def challenge(instruction, batch, first):
    lists = {f"{key}_list": [step[key] for step in batch] for key in batch[0]}
    return [{"task_goal": [instruction], "is_first_step": first, **lists}]


def mme_vla(instruction, batch, first):
    states = np.array([[*step["joint_state"], step["gripper_state"][0]] for step in batch], np.float32)
    images = np.array([[step["front_rgb"]] for step in batch])
    return [
        {"add_buffer": True, "images": images, "state": states, "exec_start_idx": (len(batch) - 1) * first},
        {
            "observation/image": batch[-1]["front_rgb"],
            "observation/wrist_image": batch[-1]["wrist_rgb"],
            "observation/state": states[-1],
            "prompt": instruction,
        },
    ]


def replay(instruction, frames, form, demonstration=()):
    """The frame of each call that reached the policy, and the subgoal that it carried."""
    told, frame = [], 0

    def policy(socket):
        socket.send(wire.pack({}))
        for data in socket:
            if subgoal := wire.unpack(data).get("simple_subgoal"):
                told.append((frame, subgoal))
            socket.send(wire.pack({"actions": np.zeros((CHUNK, 8))}))

    with serve(policy, "127.0.0.1", 0, max_size=None) as server:
        threading.Thread(target=server.serve_forever).start()
        settings = Settings(f"ws://127.0.0.1:{server.socket.getsockname()[1]}", gm.load_robot("robomme"))
        with Proxy(settings, port=0) as proxy, RemotePolicy(f"ws://127.0.0.1:{proxy.port}") as client:
            client.infer({"reset": True})
            for frame in range(0, len(frames), CHUNK):
                batch = frames[frame - CHUNK + 1 : frame + 1] if frame else [*demonstration, frames[0]]
                for message in form(instruction, batch, frame == 0):
                    client.infer(message)
    return told


def repetitions(subgoals):
    """How many are complete, each time that changes. The simulator does not go back to a grasp; we do."""
    counts = [n for text in subgoals for n, word in enumerate((*ORDINALS, "button")) if word in text]
    return ["button" if n == len(ORDINALS) else n for n, _ in groupby(counts)]


def compare(folder, told):
    """Our sequence, the simulator's, and how many frames after its button subgoal ours came."""
    truth = [(s["frame"], s["text"]) for s in json.loads((folder / "truth.json").read_text())["subgoals"]]
    ours, theirs = (next((at for at, text in run if "button" in text), np.inf) for run in (told, truth))
    return repetitions(text for _, text in told), repetitions(text for _, text in truth), ours - theirs


if __name__ == "__main__":
    data = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[3] / "shared/data/robomme"
    for folder in sorted(data.glob("PickXtimes-*")):
        recording = steps(folder)
        for form in (challenge, mme_vla):
            ours, theirs, lag = compare(folder, replay(*recording, form))
            verdict = "as the simulator" if ours == theirs else f"BUT THE SIMULATOR HAS {theirs}"
            print(f"{folder.name} {form.__name__:9} {ours} {verdict}; the button {lag:+} frames", flush=True)
