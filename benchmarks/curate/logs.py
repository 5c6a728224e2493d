"""How fast logs are read and labelled, how much video is decoded, and how memory grows with a log.

Usage: python -m benchmarks.curate.logs [DATA], where DATA holds robomme/.
"""

import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import groundmem as gm
from groundmem import curate
from groundmem.logs import read_log
from groundmem.logs.video import Video
from tests.logs import rlds_writer, writers

ROBOT = gm.load_robot("robomme")
BAG = gm.load_robot("robomme", signals={"gripper": "joint_states.position.finger"})
GROUP = 400
"""Rows in a Parquet row group. lerobot writes a group an episode."""


def rate(log, work):
    """Frames a second of processor time, from opening the log on. The best of three."""
    rates = []
    for _ in range(3):
        start, frames = time.process_time(), 0
        for episode in read_log(log):
            work(episode)
            frames += episode.length
        rates.append(frames / (time.process_time() - start))
    return max(rates)


def rlds(path, recordings, times=1):
    return rlds_writer.dataset(path, [rlds_writer.steps(r, ".jpg") for r in recordings] * times, per_shard=8)


def speeds(data, recordings, scratch):
    blind = [replace(r, front=r.front[:, :4, :4], wrist=r.wrist[:, :4, :4]) for r in recordings]
    (scratch / "bags").mkdir()
    for index, recording in enumerate(blind):
        writers.bag(scratch / "bags" / str(index), writers.traffic(recording, (), joint_repeats=1))
    (scratch / "aloha").mkdir()
    for index, recording in enumerate(recordings):
        writers.aloha(scratch / f"aloha/episode_{index}.hdf5", recording, compress=True)
    logs = {
        "RLDS, with its JPEGs": (rlds(scratch / "rlds", recordings), gm.load_robot("libero")),
        "ALOHA, with its JPEGs": (scratch / "aloha", gm.load_robot("aloha")),
        "episode folders": (data, ROBOT),
        "LeRobot v3.0": (writers.lerobot(scratch / "v3", *blind, cameras=None, group=GROUP), ROBOT),
        "LeRobot v2.1": (
            writers.lerobot(scratch / "v2", *blind, version="v2.1", cameras=None, group=GROUP),
            ROBOT,
        ),
        "LIBERO HDF5": (
            writers.robomimic(scratch / "libero.h5", *blind, libero=True),
            gm.load_robot("libero"),
        ),
        "RoboMME HDF5": (writers.robomme(scratch / "robomme.h5", *blind), ROBOT),
        "MCAP, 2 messages a frame": (scratch / "bags", BAG),
    }
    print(f"{'frames a second':26}{'signals read':>14}{'and labelled':>14}")
    for name, (log, robot) in logs.items():
        task = curate.Task(
            robot, "put five cubes into the bin" if "LIBERO" in name or "ALOHA" in name else None
        )
        read = rate(log, lambda episode, robot=robot: episode.read(robot))
        labelled = rate(log, lambda episode, task=task: curate.annotate(episode, task, "proprioception"))
        print(f"{name:26}{read:14,.0f}{labelled:14,.0f}", flush=True)


def decoding(data, recordings, scratch):
    """Frames that a verifier looked at, and frames that the codec went through to reach them."""
    counts, look, keep = {}, Video.__getitem__, Video._keep

    def counted(name, method):
        def call(*arguments):
            counts[name] += 1
            return method(*arguments)

        return call

    Video.__getitem__, Video._keep = counted("looked", look), counted("decoded", keep)
    av1 = writers.lerobot(scratch / "av1", *recordings[:4])
    for name, log in (("H.264, a keyframe in 250", data), ("AV1, a keyframe in 2", av1)):
        counts |= {"looked": 0, "decoded": 0}
        start = time.process_time()
        frames = sum(
            curate.annotate(episode, curate.Task(ROBOT)).segments[-1].stop for episode in read_log(log)
        )
        looked, decoded = (count / (2 * frames) for count in counts.values())
        speed = frames / (time.process_time() - start)
        print(
            f"{name}: {looked:.0%} of images looked at, {decoded:.0%} decoded, {speed:,.0f} frames a second"
        )
    Video.__getitem__, Video._keep = look, keep


def peak_memory(log, *options, robot="robomme"):
    command = [sys.executable, "-m", "groundmem", "annotate", log, "--robot", robot, *options]
    process = subprocess.Popen([*command, "--out", f"{log}.csv"], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        # The kernel's figure for a child would start from this process's own size.
        status = Path(f"/proc/{process.pid}/status").read_text()
        if "VmHWM:" in status:
            peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
        time.sleep(0.02)
    assert process.returncode == 0
    return peak


def memory(data, recordings, scratch):
    folders, recordings = sorted(data.iterdir())[:4], recordings[:4]
    frames = sum(map(len, recordings))
    for times in (1, 10):
        log = scratch / f"folders-{times}"
        log.mkdir()
        for number, folder in enumerate(folders * times):
            (log / str(number)).symlink_to(folder)
        print(
            f"{times * frames:,} frames of episode folders, with video: {peak_memory(log):.0f} MiB",
            flush=True,
        )
    for times in (30, 300):
        log = writers.lerobot(scratch / f"joined-{times}", *recordings * times, cameras=None, group=GROUP)
        peak = peak_memory(log, "--verify", "proprioception")
        print(f"{times * frames:,} frames in one LeRobot file, signals alone: {peak:.0f} MiB", flush=True)
    for times in (1, 10):
        (aloha := scratch / f"aloha-{times}").mkdir()
        for index, recording in enumerate(recordings * times):
            writers.aloha(aloha / f"episode_{index}.hdf5", recording, compress=True)
        logs = {
            "RLDS": (rlds(scratch / f"rlds-{times}", recordings, times), "libero"),
            "ALOHA": (aloha, "aloha"),
        }
        for name, (log, robot) in logs.items():
            peak = peak_memory(
                log, "--verify", "proprioception", "--instruction", "pick up the cube", robot=robot
            )
            print(f"{times * frames:,} frames of {name}, signals alone: {peak:.0f} MiB", flush=True)


def main(source, parts):
    with TemporaryDirectory() as folder:
        data = Path(folder) / "recordings"
        data.mkdir()
        for episode in [*source.glob("BinFill*"), *source.glob("PickXtimes*")]:
            (data / episode.name).symlink_to(episode.resolve())
        recordings = [writers.Recording.load(episode) for episode in sorted(data.iterdir())]
        for part in (speeds, decoding, memory):
            if part.__name__ in parts or not parts:
                part(data, recordings, Path(folder))


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "../shared/data") / "robomme", sys.argv[2:])
