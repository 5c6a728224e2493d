"""Both ends of the proxy for RoboMME's challenge interface over HTTP."""

import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from groundmem.models import wire
from tests.serve import peers


class Server(peers.Server):
    scheme = "http"

    def start(self):
        self._socket.listen(128)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self._server.socket.close()
        self._server.socket, self._server.peer = self._socket, self
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, wire.pack(peers.METADATA))

    def do_POST(self):
        peer, data = self.server.peer, self.rfile.read(int(self.headers["Content-Length"]))
        peer.raw.append(data)
        peer.keys.append(self.headers["Authorization"])
        try:
            reply = {"reset_finished": True} if self.path == "/reset" else peer.policy(wire.unpack(data))
            self.reply(200, wire.pack(reply))
        except ValueError as error:
            self.reply(500, f"Traceback (most recent call last):\nValueError: {error}\n".encode())

    def reply(self, status, body):
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Client(peers.Client):
    """An error comes back as its status and text."""

    def __init__(self, port, key=None):
        self.socket = HTTPConnection("127.0.0.1", port, timeout=peers.PATIENCE)
        self.headers = {"Authorization": f"Api-Key {key}"} if key else {}
        self.socket.request("GET", "/metadata")
        self.metadata = self.receive()

    def send_raw(self, data, path="/infer"):
        self.socket.request("POST", path, data, self.headers)

    def receive(self):
        response = self.socket.getresponse()
        body = response.read()
        return wire.unpack(body) if response.status == 200 else f"{response.status} {body.decode()}"

    error = receive

    def reset(self):
        self.send_raw(b"", "/reset")
        assert self.receive() == {"reset_finished": True}
