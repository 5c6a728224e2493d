"""Does a live agent's memory stay level over 500 episodes, with the real models?

python -m benchmarks.by_name.memory

Each episode is a sample recording's front camera at every fourth frame, judged at its end and stored.
"""

import logging
import tempfile
import time
from pathlib import Path

import numpy as np

import groundmem as gm
from benchmarks.by_name.cases import episode_at, save
from benchmarks.sim.samples import SAMPLES

EPISODES = 500


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4 >> 10


def main():
    robot, episode, levels = gm.load_robot("kitchen"), episode_at(SAMPLES / "1-good"), {}
    images = [frame.image("front") for frame in episode.frames(robot, every=4)]
    with tempfile.TemporaryDirectory() as folder, gm.Agent(None, robot, Path(folder, "night.mem")) as agent:
        for number in range(1, EPISODES + 1):
            agent.reset(episode.instruction)
            for step, image in enumerate(images):
                agent.observe(
                    {"gripper_width": 0.08, "front": np.roll(image, number % 20, 1)}, time=0.4 * step
                )
            agent.end().result()
            assert agent.events[-1].goal_check
            if number % 10 == 0:
                levels[number] = resident_mb()
                print(number, levels[number], f"{time.process_time():.0f} s", flush=True)
                save("by-name-memory.json", levels)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main()
