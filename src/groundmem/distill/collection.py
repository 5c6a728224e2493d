"""Collecting the teacher's episodes, which become the frozen buffer."""

from collections.abc import Callable
from pathlib import Path

from groundmem.distill.settings import ArmSettings
from groundmem.lessons import Notebook
from groundmem.lessons.rounds import VlmPolicy
from groundmem.memory import Memory
from groundmem.sim.reach import play


def collect(settings: ArmSettings, buffer: Path, say: Callable[[str], object]) -> None:
    """Let the teacher play, each time with the lessons of its earlier episodes, and freeze its store.

    The writable store stays beside `buffer`, so that a killed collection resumes. `say` is told the progress.
    """
    teacher, env = settings.teacher, settings.environment(settings.teacher.rounds)
    chat = teacher.chat()
    policy = VlmPolicy(chat, images=teacher.images)
    buffer.parent.mkdir(parents=True, exist_ok=True)
    with Memory(buffer.with_stem(f"{buffer.stem}.living"), seed=teacher.first_seed) as memory:
        notebook = Notebook(memory, settings.lessons.lessons(chat if teacher.url else None))
        for done in range(len(memory) // len(env.arms), teacher.episodes):
            play(env, policy, teacher.seeds[done], notebook)
            notebook.wait()
            if (done + 1) % max(teacher.episodes // 10, 1) == 0:
                say(f"The teacher has played {done + 1} of {teacher.episodes} episodes.")
        memory.freeze(buffer)
