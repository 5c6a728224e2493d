"""Turn recorded frames into real DINOv2 keys, for the store's benchmark. Needs torch and transformers.

python -m benchmarks.memory.dinov2_keys ../shared/data keys.npz
"""

import argparse
from pathlib import Path

import av
import numpy as np
import torch
from transformers import AutoModel

SIDE = 112  # a quarter of the usual work, so that tens of thousands of frames take minutes on a CPU
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def encode(model, video):
    with av.open(str(video)) as container:
        frames = [
            one.to_ndarray(width=SIDE, height=SIDE, format="rgb24") for one in container.decode(video=0)
        ]
    pixels = torch.from_numpy((np.float32(frames) / 255 - MEAN) / DEVIATION).permute(0, 3, 1, 2)
    with torch.inference_mode():
        return torch.cat([model(batch).pooler_output for batch in pixels.split(32)]).numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--frames", type=int, default=25_000)
    options = parser.parse_args()
    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    keys = []
    for video in sorted(options.recordings.rglob("*.mp4")):
        keys.append(encode(model, video))
        if sum(map(len, keys)) >= options.frames:
            break
    videos = np.repeat(np.arange(len(keys)), list(map(len, keys)))
    np.savez(options.out, keys=np.concatenate(keys), videos=videos)
    print(f"{len(videos)} keys from {len(keys)} videos")


if __name__ == "__main__":
    main()
