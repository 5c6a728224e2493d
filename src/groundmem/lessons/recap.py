"""Recaps by a VLM. It is slow and may fail, so it only ever rewrites an episode that is already stored."""

import logging
import threading
from collections.abc import Sequence
from concurrent import futures
from concurrent.futures import Future
from weakref import WeakKeyDictionary

from groundmem.lessons.preamble import outcome, quote, shorten
from groundmem.memory import Entry, Memory
from groundmem.models.chat import ChatModel
from groundmem.workers import in_background

log = logging.getLogger("groundmem")

_Queue = list[Future[None]]

MAX_WORDS = 100
_MAX_WAITING = 64
_QUEUES: WeakKeyDictionary[Memory, _Queue] = WeakKeyDictionary()
"""All of a store's agents share one queue, whose recaps are written one at a time."""
_queueing = threading.Lock()


def _ask(vlm: ChatModel, episode: Entry, frames: Sequence[bytes]) -> str:
    """Ask a VLM to sum up an episode, from its first, key and last frames and from its verdicts."""
    prompt = (
        "These images show a robot's episode, in order from its start to its end.\n"
        f"Task: {quote(str(episode.tags.get('task', '')))}\n"
        f"Outcome: {outcome(episode.success, episode.tags.get('arm'), episode.data)}\n"
        f"Measured: {quote(episode.lesson)}\n"
        f"In at most {MAX_WORDS} words, say what happened and what the robot should do next time."
    )
    return shorten(vlm.ask([*frames, prompt]).replace("\0", ""), MAX_WORDS)


def request(memory: Memory, vlm: ChatModel, id: str, frames: Sequence[bytes]) -> None:
    """Queue the recap of a stored episode. If the queue is full, the episode keeps its lesson."""
    with _queueing:
        waiting = [one for one in _QUEUES.get(memory, ()) if not one.done()]
        if len(waiting) < _MAX_WAITING:
            _QUEUES[memory] = [*waiting, in_background(lambda: _write(memory, vlm, id, frames, waiting[-1:]))]
        else:
            log.warning("The VLM is %d recaps behind. Episode %s keeps its plain one.", _MAX_WAITING, id)


def wait(memory: Memory, seconds: float) -> None:
    """Wait at most so many seconds for the store's queued recaps."""
    if (left := futures.wait(_QUEUES.get(memory, ()), seconds).not_done) and seconds:
        log.warning("%d recaps are still unwritten after %g s. The plain ones stand.", len(left), seconds)


def _write(memory: Memory, vlm: ChatModel, id: str, frames: Sequence[bytes], after: _Queue) -> None:
    futures.wait(after)
    try:
        text = _ask(vlm, episode := memory.get(id), frames)
        if text and memory.get(id).lesson == episode.data["measured"]:  # Unless a person rewrote it.
            memory.rewrite(id, text)
    except Exception as error:  # noqa: BLE001 (the VLM may be anyone's)
        log.warning("Episode %s keeps its plain recap: %s", id, error)
