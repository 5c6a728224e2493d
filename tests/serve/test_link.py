"""Our reading and writing of frames, against the websockets library's."""

import shutil
import socket
import ssl
import subprocess
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.client import ClientProtocol
from websockets.frames import Opcode
from websockets.server import ServerProtocol
from websockets.sync.server import serve
from websockets.uri import parse_uri

import groundmem as gm
from groundmem.serve import Proxy, Settings
from groundmem.serve.link import ClosedError, Link
from tests.serve.peers import PATIENCE, Client

SIZES = st.sampled_from([0, 1, 125, 126, 127, 65535, 65536, 70000])
FRAMES = st.lists(st.tuples(st.sampled_from(["binary", "text", "fragments", "ping"]), SIZES), max_size=5)


def connected(ours, limit=1 << 20):
    """A link on our side, and on the other a bare socket with the library's protocol."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        near = socket.create_connection(listener.getsockname())
        far = listener.accept()[0]
    far.settimeout(PATIENCE)
    client, server = ClientProtocol(parse_uri("ws://127.0.0.1")), ServerProtocol(max_size=limit)
    client.send_request(client.connect())
    if ours == "client":
        link, peer = Link(near, client, limit), server
        link.keep_alive()
        server.send_response(server.accept(hear(far, server, link, 1)[0]))
        far.sendall(b"".join(server.data_to_send()))
        assert link.receive(PATIENCE).status_code == 101
    else:
        link, peer = Link(near, server, limit), client
        far.sendall(b"".join(client.data_to_send()))
        server.send_response(server.accept(link.receive(PATIENCE)))
        hear(far, client, link, 1)
    return link, far, peer


def hear(far, peer, link, count):
    events = []
    while len(events) < count:
        link.keep_alive()
        peer.receive_data(far.recv(1 << 20))
        events += peer.events_received()
    return events


@given(st.sampled_from(["client", "server"]), FRAMES, st.lists(st.integers(1, 9), max_size=8))
def test_messages_arrive_whole_and_in_order_however_the_bytes_are_cut(side, frames, cuts):
    link, far, peer = connected(side)
    sent = []
    for kind, size in frames:
        data = (b"abcdefg" * size)[:size]
        sent += [] if kind == "ping" else [data.decode() if kind == "text" else data]
        if kind == "fragments":
            peer.send_binary(data[:1], fin=False)
            peer.send_pong(b"")
            peer.send_continuation(data[1:], fin=True)
        else:
            getattr(peer, f"send_{kind}")(data[:125] if kind == "ping" else data)
    peer.send_binary(b"last")
    stream = b"".join(peer.data_to_send())
    for cut in cuts:
        far.sendall(stream[:cut])
        link.keep_alive()
        stream = stream[cut:]
    sender = threading.Thread(target=far.sendall, args=[stream])
    sender.start()
    assert [link.receive(PATIENCE) for _ in range(len(sent) + 1)] == [*sent, b"last"]
    sender.join()
    for message in sent:
        link.send(message)
    heard = hear(far, peer, link, len(frames))
    assert [
        f.data.decode() if f.opcode is Opcode.TEXT else f.data for f in heard if f.opcode is not Opcode.PONG
    ] == sent
    far.close()
    link.close()


@pytest.mark.parametrize(
    ("stream", "code"),
    [
        (b"\x82\x01x", 1002),
        (b"\xc2\x80\0\0\0\0", 1002),
        (b"\x02\x80\0\0\0\0\x82\x80\0\0\0\0", 1002),
        (b"\x82\xff" + b"\x7f" * 8 + bytes(4), 1009),
        (b"\x02\xbc" + bytes(64) + b"\x80\xbc" + bytes(64), 1009),
    ],
    ids=["unmasked", "compressed", "interleaved", "too large", "too large in fragments"],
)
def test_a_frame_against_the_rules_ends_the_connection(stream, code):
    link, far, peer = connected("server", limit=100)
    far.sendall(stream)
    with pytest.raises(ClosedError):
        link.receive(PATIENCE)
    hear(far, peer, link, 1)
    assert peer.close_rcvd.code == code
    far.close()
    link.close()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_server_behind_tls_must_be_trusted_and_then_takes_large_messages(tmp_path, monkeypatch, cleanup):
    pem, context = tmp_path / "server.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    request = "openssl req -x509 -nodes -newkey ed25519 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*request.split(), "-keyout", tmp_path / "key", "-out", pem], check=True, capture_output=True
    )
    context.load_cert_chain(pem, tmp_path / "key")

    def echo(client):
        client.send(b"\x80")
        client.send(client.recv())

    server = cleanup.enter_context(serve(echo, "127.0.0.1", 0, ssl=context, max_size=None))
    threading.Thread(target=server.serve_forever).start()
    settings = Settings(
        f"wss://127.0.0.1:{server.socket.getsockname()[1]}", gm.load_robot("droid"), reconnect=0
    )
    port = cleanup.enter_context(Proxy(settings, port=0)).port
    with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"):
        Client(port)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    client, message = Client(port), {"data": bytes(range(256)) * 40_000}
    assert client.infer(message) == message
    client.close()
