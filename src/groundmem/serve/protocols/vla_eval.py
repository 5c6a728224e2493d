"""The protocol of the vla-eval harness: typed envelopes, an observation a step, and marked episodes."""

import time
from collections.abc import Mapping
from contextlib import suppress
from math import inf
from typing import Any

import numpy as np
from msgspec.structs import replace

from groundmem.frame import Observation
from groundmem.models import wire
from groundmem.models.wire import MessageError
from groundmem.robot import Robot
from groundmem.serve.protocols.base import RefusalError
from groundmem.serve.session import Session
from groundmem.serve.upstream import Upstream

_TYPES = ("hello", "episode_start", "observation", "action", "episode_end", "error")


def stepwise(robot: Robot) -> Robot:
    """The profile as this harness drives it: every step comes, and is answered by one action."""
    prompt = replace(robot.prompt, keys=tuple(dict.fromkeys([*robot.prompt.keys, "task_description"])))
    return replace(robot, stride=1, prompt=prompt, action=robot.action and replace(robot.action, horizon=1))


def open_envelope(data: bytes | str) -> dict[str, Any]:
    message = wire.unpack(data)
    kind, payload = message.get("type"), message.get("payload")
    if not (isinstance(kind, str) and kind in _TYPES and isinstance(payload, dict)):
        raise MessageError(f"A vla-eval message has a payload and one of the types {', '.join(_TYPES)}.")
    if not isinstance(message.get("seq"), int) or "timestamp" not in message:
        raise MessageError("A vla-eval message has a whole number as its seq, and a timestamp.")
    return message


def is_envelope(data: bytes | str | None) -> bool:
    with suppress(MessageError):
        return data is not None and bool(open_envelope(data))
    return False


def refusal(message: str, seq: int) -> bytes:
    return _seal("error", {"error": message}, seq)


class VlaEval:
    def __init__(self, session: Session, upstream: Upstream) -> None:
        self._session, self._upstream = session, upstream
        self._hello: list[bytes] = []
        self._seq = 0

    def answer(self, data: bytes | str, deadline: float) -> bytes | None:
        message = open_envelope(data)
        assert isinstance(data, bytes)
        kind, self._seq = message["type"], message["seq"]
        if kind == "observation":
            return self._act(data, message, deadline)
        if kind == "hello":
            self._upstream.greeting = [], 0
            reply, _ = self._relay(data, inf)
            self._hello = [data]
            self._upstream.greeting = self._hello, 1
            return reply
        if kind in ("episode_start", "episode_end"):
            self._session.end(kind, _success(message["payload"]) if kind == "episode_end" else None)
            running = [data] if kind == "episode_start" else []
            self._upstream.greeting = self._hello + running, len(self._hello)
        self._upstream.tell(data)
        return None

    def refuse(self, message: str) -> bytes:
        return refusal(message, self._seq)

    def _act(self, data: bytes, message: dict[str, Any], deadline: float) -> bytes:
        heard: tuple[bytes, dict[str, Any]] | None = None

        def ask(observation: Observation) -> Any:
            nonlocal heard
            heard = self._relay(_reseal(data, message, observation), deadline)
            return heard[1]["payload"]

        action = self._session.act(message["payload"], ask)
        if heard is not None:
            return _reseal(*heard, action)
        # A hold is shaped like the policy's last action. Before there was one, it would be a chunk of one.
        held = {key: value[0] if value.shape[:-1] == (1,) else value for key, value in action.items()}
        return _seal("action", held, self._seq)

    def _relay(self, data: bytes, deadline: float) -> tuple[bytes, dict[str, Any]]:
        reply = self._upstream.ask(data, deadline)
        message = open_envelope(reply)
        assert isinstance(reply, bytes)
        if message["type"] == "error":
            # If it is episode_start that failed, this request's own reply is still to come.
            self._upstream.unwanted += 0 < message["seq"] < self._seq
            raise RefusalError(reply, message["payload"].get("error"))
        return reply, message


def _seal(kind: str, payload: Mapping[str, Any], seq: int) -> bytes:
    return wire.pack({"type": kind, "payload": payload, "seq": seq, "timestamp": time.time()}, "vla-eval")


def _reseal(data: bytes, message: dict[str, Any], payload: Mapping[str, Any]) -> bytes:
    if payload is message["payload"]:
        return data
    return wire.repack(data, message, {**message, "payload": payload}, "vla-eval")


def _success(payload: Mapping[str, Any]) -> bool | None:
    metrics = payload.get("metrics")
    success = metrics.get("success") if isinstance(metrics, dict) else None
    return bool(success) if isinstance(success, int | float | np.generic) and success in (0, 1) else None
