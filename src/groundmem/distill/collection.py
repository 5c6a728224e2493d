"""The teacher's episodes, each with the lessons of those before it, end as the frozen buffer."""

from collections.abc import Callable
from pathlib import Path

from groundmem.distill.settings import Settings
from groundmem.lessons import Notebook
from groundmem.lessons.rounds import VlmPolicy
from groundmem.memory import Memory
from groundmem.sim.reach import play


def collect(settings: Settings, buffer: Path, say: Callable[[str], object]) -> None:
    """The living store stays beside the buffer, and a killed collection goes on from it."""
    teacher, scene = settings.teacher, settings.scene(settings.teacher.rounds)
    chat = teacher.chat()
    policy = VlmPolicy(chat, images=teacher.images)
    buffer.parent.mkdir(parents=True, exist_ok=True)
    with Memory(buffer.with_stem(f"{buffer.stem}.living"), seed=teacher.first_seed) as memory:
        notebook = Notebook(memory, settings.lessons.lessons(chat if teacher.url else None))
        for done in range(len(memory) // len(scene.arms), teacher.episodes):
            play(scene, policy, teacher.seeds[done], notebook)
            notebook.wait()
            if (done + 1) % max(teacher.episodes // 10, 1) == 0:
                say(f"The teacher has played {done + 1} of {teacher.episodes} episodes.")
        memory.freeze(buffer)
