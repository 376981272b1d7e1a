"""The public methods as the built programs have them, and a Connect client that can call any of them."""

import contextlib
import functools
import http.client
import json
import struct
import tempfile
from dataclasses import dataclass

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from harness import BUILD, ROOT, SLOWNESS, Cluster, run

END_OF_STREAM = 2
# The scopes that only an operator has.
OPERATORS = ("OPERATE", "ACCOUNTING")
# Streams that no request can make end. A call to one is finished at its first message.
ENDLESS = {"FileService/Watch"}


def load_schema():
    with tempfile.NamedTemporaryFile() as out:
        run("protoc", f"-I{ROOT}/proto", "--include_imports", f"--descriptor_set_out={out.name}",
            *sorted(ROOT.glob("proto/bothy/v1/*.proto")))
        files = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    return pool


POOL = load_schema()
message_class = getattr(message_factory, "GetMessageClass", None) or message_factory.MessageFactory(POOL).GetPrototype
tls_of = functools.cache(Cluster.tls)


@dataclass(frozen=True)
class Method:
    """A row of proto/wire/method.h, in its words."""
    name: str
    owner: str
    scope: str
    realm: str
    reach: str
    shape: str
    effect: str

    @property
    def described(self):
        service, rpc = self.name.split("/")
        return POOL.FindServiceByName(f"bothy.v1.{service}").methods_by_name[rpc]

    @property
    def request(self):
        return self.described.input_type


METHODS = [Method(**json.loads(row)) for row in run(BUILD / "e2e" / "method_table").stdout.splitlines()]
BY_NAME = {method.name: method for method in METHODS}


def envelope(payload):
    return struct.pack(">BI", 0, len(payload)) + payload


def connect(cluster):
    return http.client.HTTPSConnection("localhost", cluster.port, context=tls_of(cluster), timeout=60 * SLOWNESS)


class Call:
    """One binary Connect call, by default on a connection of its own. With no request, only its head is sent."""

    def __init__(self, cluster, name, request, token, headers=(), connection=None):
        self.method, self.messages, self.error = BY_NAME[name], [], None
        self.unary = self.method.shape == "UNARY"
        self.connection, self.borrowed = connection or connect(cluster), connection is not None
        fields = {"Content-Type": "application/proto" if self.unary else "application/connect+proto", **dict(headers)}
        if token:
            fields["Authorization"] = f"Bearer {token}"
        if request is None:
            self.connection.request("POST", f"/bothy.v1.{name}", None,
                                    {"Content-Length": "100", **fields, "Expect": "100-continue"})
            assert self.connection.sock.recv(4096).startswith(b"HTTP/1.1 100"), "the token did not pass"
            return
        body = json_format.ParseDict(request, message_class(self.method.request)()).SerializeToString()
        # A refusal may come, and the connection close, before all is sent.
        with contextlib.suppress(OSError):
            self.connection.request("POST", f"/bothy.v1.{name}", body if self.unary else envelope(body), fields)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if not self.borrowed:
            self.connection.close()

    @functools.cached_property
    def response(self):
        return self.connection.getresponse()

    def receive(self):
        """Waits for the next part of the answer. Returns whether more will come."""
        if self.unary:
            flags, payload = 0, self.response.read()
            if self.response.status != 200:
                self.error = json.loads(payload)
                return False
        else:
            flags, length = struct.unpack(">BI", self.response.read(5))
            payload = self.response.read(length) if length else b""  # Even a read of nothing waits for a chunk.
        if flags == END_OF_STREAM:
            end = json.loads(payload + self.response.read())
            self.error, self.trailers = end.get("error"), end.get("metadata")
            return False
        self.messages.append(message_class(self.method.described.output_type).FromString(payload))
        return not self.unary

    def finish(self):
        with self:
            while self.receive() and self.method.name not in ENDLESS:
                pass
        return self

    @property
    def reason(self):
        return self.error["reason"] if self.error else "OK"

    @property
    def text(self):
        """All that the caller learnt, with bytes shown as text."""
        return "".join(map(str, self.messages)) + (self.error["message"] if self.error else "")


def call(*arguments, **options):
    return Call(*arguments, **options).finish()
