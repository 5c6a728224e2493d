"""Writes and loads datasets with the real lerobot package. It runs in the environment of .ci/lerobot-env."""

import json
import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset


def write(root, cameras, *files):
    episodes = [dict(np.load(file)) for file in files]
    image = {
        "dtype": cameras,
        "shape": episodes[0]["front"].shape[1:],
        "names": ["height", "width", "channels"],
    }
    features = {
        "observation.state": {"dtype": "float32", "shape": (4,), "names": ["x", "y", "z", "gripper_width"]},
        "action": {"dtype": "float32", "shape": (1,), "names": ["gripper"]},
        "observation.images.front": image,
        "observation.images.wrist": dict(image),
    }
    dataset = LeRobotDataset.create("test/test", 20, features, root, use_videos=cameras == "video")
    for episode in episodes:
        for row in range(len(episode["state"])):
            frame = {f"observation.images.{name}": episode[name][row] for name in ("front", "wrist")}
            frame["observation.state"] = episode["state"][row].astype("f4")
            frame["action"] = episode["action"][row : row + 1].astype("f4")
            if CODEBASE_VERSION == "v2.1":
                dataset.add_frame(frame, task=str(episode["task"]))
            else:
                dataset.add_frame({**frame, "task": str(episode["task"])})
        dataset.save_episode()
    if CODEBASE_VERSION != "v2.1":
        dataset.finalize()


def load(root):
    """Every row as a trainer gets it, with its front image as a mean, and the state's statistics."""
    dataset = LeRobotDataset("test/test", root, video_backend="pyav")
    rows = []
    for item in map(dataset.__getitem__, range(len(dataset))):
        item["front"] = item.pop("observation.images.front").mean() * 255
        del item["observation.images.wrist"]
        rows.append({key: np.asarray(value).tolist() for key, value in item.items()})
    stats = {
        name: np.asarray(value).tolist() for name, value in dataset.meta.stats["observation.state"].items()
    }
    return {"version": CODEBASE_VERSION, "rows": rows, "stats": stats}


if __name__ == "__main__":
    print(json.dumps({"write": write, "load": load}[sys.argv[1]](*sys.argv[2:])))
