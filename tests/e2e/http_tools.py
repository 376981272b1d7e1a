"""TLS and HTTP/2 by hand, for requests that no ordinary client would make."""

import socket
import struct

import h2.config
import h2.connection
import h2.events
from edge_tools import MIB
from harness import SLOWNESS

HEALTH = "/healthz"
CALL = "/bothy.v1.WorkspaceService/List"


def connect(cluster, *protocols, context=None):
    context = context or cluster.tls()
    if protocols:
        context.set_alpn_protocols(protocols)
    plain = socket.create_connection(("127.0.0.1", cluster.port), timeout=30 * SLOWNESS)
    return context.wrap_socket(plain, server_hostname="localhost")


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(MIB), b""))


class Http2:
    """A client that may break the rules."""

    def __init__(self, cluster):
        self.cluster, self.socket, self.events = cluster, connect(cluster, "h2"), []
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(
            header_encoding="utf-8", validate_outbound_headers=False, normalize_outbound_headers=False))
        self.h2.initiate_connection()
        self.wait(h2.events.SettingsAcknowledged)

    def request(self, path, *fields, method="GET", authority="localhost", end=True):
        stream = self.h2.get_next_available_stream_id()
        head = [(":method", method), (":scheme", "https"), (":authority", authority), (":path", path), *fields]
        self.h2.send_headers(stream, head, end_stream=end)
        return stream

    def start_call(self, *fields):
        """A request that the edge holds until its body ends."""
        return self.request(CALL, ("authorization", f"Bearer {self.cluster.token}"),
                            ("content-type", "application/json"), *fields, method="POST", end=False)

    def send_frame(self, kind, flags, stream, payload):
        frame = struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload
        self.socket.sendall(self.h2.data_to_send() + frame)

    def seen(self, kind, stream=None):
        return [event for event in self.events
                if isinstance(event, kind) and stream in (None, getattr(event, "stream_id", None))]

    def turn(self):
        self.socket.sendall(self.h2.data_to_send())
        data = self.socket.recv(MIB)
        assert data, f"the connection ended after {self.events[-3:]}"
        self.events += self.h2.receive_data(data)

    def wait(self, kind, stream=None):
        while not (found := self.seen(kind, stream)):
            self.turn()
        return found[0]

    def response(self, stream):
        self.wait(h2.events.StreamEnded, stream)
        body = b"".join(event.data for event in self.seen(h2.events.DataReceived, stream))
        return dict(self.wait(h2.events.ResponseReceived, stream).headers), body

    def still_works(self):
        return self.response(self.request(HEALTH))[0][":status"] == "200"
