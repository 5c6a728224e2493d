"""Both ends of the proxy, on real websockets: a policy server that can be stopped, and scripted clients."""

import socket
import threading
import time
from contextlib import suppress

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve

from groundmem.models import wire

PATIENCE = 60
TASK = "put two blocks in the bowl"
METADATA = {"reset_pose": [0.1, 0.2], "name": "stand-in"}
ACTIONS = np.full((10, 8), 0.25, np.float32)
HOME = np.array([0, -0.6, 0, -2.5, 0, 1.9, 0])
_IMAGE = np.zeros((8, 8, 3), np.uint8)


def droid(closed=0.0, away=0.0, **more):
    return {
        "observation/exterior_image_1_left": _IMAGE,
        "observation/wrist_image_left": _IMAGE,
        "observation/joint_position": HOME + away,
        "observation/gripper_position": np.array([closed]),
        "prompt": TASK,
        **more,
    }


def carry(**more):
    """One closing and opening of the gripper, away from the start pose. The baseline verifier counts it."""
    return [droid(closed, 0.3, **more) for closed in (0.6, 0.6, 0, 0, 0)]


def until(condition):
    give_up = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < give_up
        time.sleep(0.01)
    return value


def envelope(kind, payload, seq):
    return wire.pack({"type": kind, "payload": payload, "seq": seq, "timestamp": 1.5}, "vla-eval")


class Server:
    """`policy` maps an observation to a reply. What it raises is reported as the real servers report it."""

    scheme, hello = "ws", METADATA

    def __init__(self, protocol="openpi", policy=None):
        self.protocol = protocol
        self.policy = policy or (lambda _: {"actions": ACTIONS[0] if protocol == "vla-eval" else ACTIONS})
        self.raw, self.keys, self.sockets, self.port = [], [], set(), 0
        self._reserve()
        self.url = f"{self.scheme}://127.0.0.1:{self.port}"

    @property
    def heard(self):
        return [wire.unpack(data) for data in self.raw]

    @property
    def observations(self):
        return [message.get("payload", message) for message in self.heard]

    @property
    def subgoals(self):
        prompts = [one.get("prompt", one.get("task_description")) for one in self.observations]
        return [prompt.rpartition("subgoal: ")[2] for prompt in prompts if prompt]

    def start(self):
        self._socket.listen(128)
        self._server = serve(self._handle, sock=self._socket, max_size=None, compression=None)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def stop(self):
        """Die without a goodbye, and refuse connections until started again."""
        for connection in list(self.sockets):
            with suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)
        self.close()
        self._reserve()

    def close(self):
        if server := self.__dict__.pop("_server", None):
            server.shutdown()
        self._socket.close()

    def _reserve(self):
        self._socket = socket.socket()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind(("127.0.0.1", self.port))
        self.port = self._socket.getsockname()[1]

    def _handle(self, connection):
        self.sockets.add(connection)
        self.keys.append(connection.request.headers.get("Authorization"))
        with suppress(ConnectionClosed):
            if self.protocol == "openpi":
                connection.send(wire.pack(METADATA))
            for data in connection:
                self.raw.append(data)
                (self._openpi if self.protocol == "openpi" else self._vla_eval)(connection, wire.unpack(data))
        self.sockets.discard(connection)

    def _openpi(self, connection, message):
        flags = {f"{flag}_finished": True for flag in ("reset", "add_buffer") if flag in message}
        try:
            connection.send(wire.pack(flags if flags and "prompt" not in message else self.policy(message)))
        except ValueError as error:
            connection.send(f"Traceback (most recent call last):\nValueError: {error}\n")
            connection.close(1011)

    def _vla_eval(self, connection, message):
        kind, seq = message["type"], message["seq"]
        if kind == "hello":
            connection.send(envelope("hello", self.hello, seq))
        elif kind == "episode_start" and message["payload"].get("fail"):
            connection.send(envelope("error", {"error": "episode_start_failed"}, seq))
        elif kind == "observation":
            try:
                connection.send(envelope("action", self.policy(message["payload"]), seq))
            except ValueError as error:
                connection.send(envelope("error", {"error": str(error)}, seq))


class Client:
    """An openpi client. An error comes back as the text that it is."""

    def __init__(self, port, key=None, **options):
        if key:
            options["additional_headers"] = {"Authorization": f"Api-Key {key}"}
        self.socket = connect(
            f"ws://127.0.0.1:{port}", max_size=None, compression=None, **options
        ).__enter__()
        self.metadata = self._greet()

    def _greet(self):
        return self.receive()

    def receive(self):
        reply = self.socket.recv(PATIENCE)
        return reply if isinstance(reply, str) else wire.unpack(reply)

    def send(self, message):
        self.send_raw(wire.pack(message))

    def send_raw(self, data):
        self.socket.send(data)

    def error(self):
        reply = self.receive()
        with pytest.raises(ConnectionClosed, match="1011"):
            self.receive()
        return reply

    def reset(self):
        assert self.infer({"reset": True}) == {"reset_finished": True}

    def infer(self, message):
        self.send(message)
        return self.receive()

    def actions(self, *observations):
        return [self.infer(observation) for observation in observations][-1]["actions"]

    def close(self):
        self.socket.close()


class VlaClient(Client):
    seq = 0

    def _greet(self):
        self.send({"protocol_version": 1}, "hello")
        return self.receive()

    def send(self, message, kind="observation"):
        self.seq += 1
        self.send_raw(envelope(kind, message, self.seq))

    def error(self):
        return self.receive()["payload"]["error"]

    def reset(self):
        self.send({"task": {}}, "episode_start")

    def actions(self, *observations):
        reply = [self.infer(observation) for observation in observations][-1]
        assert (reply["type"], reply["seq"]) == ("action", self.seq), reply
        return reply["payload"]["actions"]
