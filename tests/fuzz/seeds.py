"""Writes each target's seeds and dictionary into the given directory: those below, a full request and response for
every method in the schema, and the inputs in found/TARGET/, each of which once showed a bug."""

import gzip
import io
import contextlib
import json
import shutil
import ssl
import struct
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import hpack
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor as Field

HERE = Path(__file__).resolve().parent
PROTO = HERE.parents[1] / "proto"
DATA, HEADERS, PRIORITY, RESET, SETTINGS, PUSH, PING, GOAWAY, WINDOW, CONTINUATION = range(10)
END_STREAM, END_HEADERS = 1, 4
OPEN, MESSAGE, FINISH, CLOSE = 1, 2, 3, 4


class Schema:
    def __init__(self):
        with tempfile.NamedTemporaryFile() as out:
            subprocess.run(["protoc", f"-I{PROTO}", "--include_imports", f"-o{out.name}",
                            *sorted(PROTO.glob("bothy/**/*.proto"))], check=True)
            files = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
        self.pool = descriptor_pool.DescriptorPool()
        for file in files:
            self.pool.Add(file)
        self.factory = message_factory.MessageFactory(self.pool)
        public = [file for file in files if file.package == "bothy.v1"]
        self.methods = {f"{service.name}/{method.name}": method
                        for file in public for service in file.service for method in service.method}
        self.words = sorted({f'"{field.json_name}":' for file in public for message in file.message_type
                             for field in message.field}
                            | {f'"{value.name}"' for file in public for enum in file.enum_type for value in enum.value})

    def example(self, descriptor):
        """As JSON, with a value in every field, but only the last of a oneof."""
        known = {"Duration": "1.500s", "Timestamp": "2026-03-01T12:00:00Z"}
        return known.get(descriptor.name) or {
            field.json_name: self.field_example(field) for field in descriptor.fields
            if not field.containing_oneof or field is field.containing_oneof.fields[-1]}

    def field_example(self, field):
        if field.message_type and field.message_type.GetOptions().map_entry:
            return {"a": "b", "c": "é"}
        if field.message_type:
            value = self.example(field.message_type)
        elif field.enum_type:
            value = field.enum_type.values[1].name
        else:
            value = {Field.TYPE_STRING: "dev", Field.TYPE_BYTES: "AP8=", Field.TYPE_BOOL: True,
                     Field.TYPE_UINT64: str(64 << 20)}.get(field.type, 100)
        return [value, value] if field.label == Field.LABEL_REPEATED else value

    def describe(self, name):
        return self.pool.FindMessageTypeByName(name.lstrip("."))

    def json(self, name):
        return json.dumps(self.example(self.describe(name)), separators=(",", ":"), ensure_ascii=False).encode()

    def pack(self, name, value=None):
        message = self.factory.GetPrototype(self.describe(name))()
        json_format.ParseDict(self.example(message.DESCRIPTOR) if value is None else value, message)
        return message.SerializeToString(deterministic=True)

    def request(self, method, value=None):
        return self.pack(self.methods[method].input_type, value)

    def response(self, method, value=None):
        return self.pack(self.methods[method].output_type, value)


def lines(*parts):
    return b"\n".join(part if isinstance(part, bytes) else part.encode() for part in parts)


def frame(kind, body=b""):
    """A link's frame; of kind 0, gRPC's envelope."""
    return struct.pack(">BI", kind, len(body)) + body


def h2(kind, flags, stream, body=b""):
    body = body if isinstance(body, bytes) else hpack.Encoder().encode(body, huffman=False)
    return struct.pack(">I", len(body))[1:] + struct.pack(">BBI", kind, flags, stream) + body


HTTP_WORDS = ["\r\n", "host", "content-length", "transfer-encoding", "chunked", "connection", "close", "keep-alive",
              "upgrade", "expect", "100-continue", "cookie", "te", "trailers", "HTTP/1.0", "HEAD", "CONNECT", "http://",
              "9223372036854775808", "ffffffffffffffff", "0\r\n\r\n"]


def http_seeds():
    chunks = "transfer-encoding: chunked\r\n\r\n3;x=y\r\nabc\r\n0\r\nsum: 1\r\n\r\n"
    get = "GET /a?b HTTP/1.1\r\nHost: app\r\ncookie: a\r\ncookie: b\r\n\r\n"
    upgrade = "connection: upgrade\r\nupgrade: websocket\r\n\r\nframes"
    yield "http1_server", HTTP_WORDS, [
        get + get, f"POST / HTTP/1.1\r\nhost: app\r\n{chunks}{get}", f"GET / HTTP/1.1\r\nhost: app\r\n{upgrade}",
        "PUT http://app/x HTTP/1.1\r\nhost: app\r\nexpect: 100-continue\r\ncontent-length: 2\r\n\r\nhi\r\n" + get,
        "HEAD / HTTP/1.0\r\nconnection: keep-alive, x\r\nx: 1\r\n\r\nOPTIONS * HTTP/1.0\r\n\r\n"]
    yield "http1_client", HTTP_WORDS + ["101", "204", "304"], [
        f"GET\nHTTP/1.1 200 OK\r\n{chunks}", "HEAD\nHTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\n",
        "POST\nHTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 413 No\r\ncontent-length: 2\r\n\r\nno",
        "GET\nHTTP/1.0 200 OK\r\nset-cookie: a\r\n\r\nto the end", f"upgrade\nHTTP/1.1 101 Yes\r\n{upgrade}"]
    yield "head", HTTP_WORDS + [":method\n", ":path\n", ":authority\n"], [
        lines(version, ":method", "POST", ":path", path, "Host", "app", "connection", "upgrade, x", "x", " 1 ",
              "y", "a\rb", "y z", "1", *more)
        for version, path, more in [("2", "/", ("content-length", "5", "cookie", "a", "Cookie", "b")),
                                    ("1.1", "https://app?q", ("upgrade", "websocket")),
                                    ("1.0", "*", ("te", "trailers"))]
    ] + [lines("200", "transfer-encoding", "chunked"), lines("101", "connection", "upgrade", "upgrade", "websocket")]

    settings = h2(SETTINGS, 0, 0, struct.pack(">HI", 4, 3))
    preface, whole = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + settings, END_HEADERS | END_STREAM
    post = [(":method", "POST"), (":scheme", "https"), (":authority", "app"), (":path", "/"), ("cookie", "a")]
    body, trailers = h2(DATA, 0, 1, b"hello"), h2(HEADERS, whole, 1, [("grpc-status", "0")])
    reset, window = h2(RESET, 0, 1, struct.pack(">I", 7)), h2(WINDOW, 0, 1, struct.pack(">I", 99))
    others = [h2(PING, 0, 0, bytes(8)), h2(GOAWAY, 0, 0, bytes(8)), h2(PRIORITY, 0, 1, bytes(5)), reset, window, body]
    yield "http2_server", HTTP_WORDS + others, [preface + rest for rest in [
        h2(HEADERS, END_HEADERS, 1, post) + body + trailers + window,
        h2(HEADERS, 0, 1, post) + h2(CONTINUATION, END_HEADERS, 1, [("expect", "100-continue")]) + reset,
        h2(HEADERS, END_HEADERS, 1, [*post, ("content-length", "2")]) + h2(DATA, END_STREAM, 1, b"hi"),
        h2(HEADERS, END_HEADERS, 1, [*post, ("host", "other")]) + body,
        b"".join(h2(HEADERS, END_HEADERS, stream, post) for stream in range(1, 13, 2))]]
    ok = h2(HEADERS, END_HEADERS, 1, [(":status", "200"), ("content-length", "5")])
    yield "http2_client", HTTP_WORDS + others, [lines(method, settings + rest) for method, rest in [
        ("POST", ok + body + trailers), ("GET", h2(HEADERS, END_HEADERS, 1, [(":status", "103")]) + ok + reset),
        ("HEAD", h2(HEADERS, whole, 1, [(":status", "200"), ("content-length", "5")])),
        ("POST", h2(PUSH, END_HEADERS, 1, struct.pack(">I", 2)) + reset)]]

    route = "8080-abcdefghij0123456789.bothy.localhost"
    yield "edge_fields", ["bothy_", "identity", "x_forwarded-for\n", "forwarded\n", "65536", "99999999H"], [
        lines(route, "/a?b&bothy_share=s&c", "cookie", "a=1; __Host-bothy=c; b", "bothy-token", "t"),
        lines(f"{route}:8443", "/", "authorization", "Bearer bothy_a_b", "x-forwarded-for", "a", "x_real_ip", "b"),
        lines(f"{route}.", "/", "authorization", "Basic YTpi"),
        lines("api", "/", "content-type", "application/grpc+proto", "grpc-timeout", "1500u", "grpc-encoding", "gzip"),
        lines("api", "/", "content-type", "application/json; charset=utf-8", "connect-timeout-ms", "30000",
              "connect-protocol-version", "1", "content-encoding", "identity")]
    yield "sdk_status", ["%0A", "%1b", "%C2%9B", "%00", "4294967296"], [
        lines("grpc-status", "0"), lines("grpc-status", "14", "retry-after", "5"),
        lines("grpc-status", "8", "grpc-message", "100%25 %C3%A9", "bothy-reason", "RATE_LIMITED",
              "grpc-retry-pushback-ms", "250")]


def client_hello():
    sent = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), sent, server_hostname="a.test").do_handshake()
    return sent.read()


def text_seeds():
    get = "GET http://a.test/ HTTP/1.1\r\nHost: a.test:80\r\n"
    yield "gateway", ["a.test", "Host: ", "HTTP/1.1", "\r\n", "PRI * HTTP/2.0", "CONNECT ", b"\x16\3\1"], [
        lines("dns", b"id\1\0\0\1" + bytes(6) + b"\4pypi\3org\0\0\1\0\1"), lines("", client_hello()),
        lines("", f"{get}\r\n{get}Connection: upgrade\r\nUpgrade: x\r\n\r\n{get}\r\n"),
        lines("", f"{get}Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n{get}\r\n"),
        lines("", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\x10\1\x28\0\0\0\1\2.....A\6a.test.."
              b"\0\0\1\x09\4\0\0\0\1\xbe"),
        lines("reply", '{"model": "m", "usage": {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 4}}}'),
        lines("stream", 'data: {"message": {"model": "m\\"", "usage": {"input_tokens": 7}}}', "", "data: [DONE]"),
        *(lines("rule", rule) for rule in ("*.test:1-443", "[::/0]:443", "0.0.0.0/8", "public"))]
    yield "text", ["18446744073709551615", "4294967.296", "GiB", "ms", "9999", "+23:59", "-00:01", "\uef80"], [
        "512M", "1.5GiB", "1h30m", "0.5", "250m", "4096", "aGVsbG8=", "_-8", "é\uefff\U0001F600", "\x1b\x7f\x9b",
        b"\xff", b"\xc1\xbf", b"\xe0\x9f\xbf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe2\x82",
        "2026-03-01T12:00:05.123456789Z", "1970-01-01 01:00:00+01:00", "9999-12-31T22:59:59-01:00"]
    accounts = lines("root:x:0:0::/root:/bin/sh", "user:x:1234:1234:A:/home/user:/bin/sh", "+nis", "--",
                     "sudo:x:27:user,b", "user:x:1234:")
    yield "passwd", ["4294967295", "4294967296", "-1", "::"], [
        lines(spec, accounts) for spec in ["", "root", "user:sudo", "1234:5", "+nis", "77"]]
    spec = b"\n\4true\x12\6\n\1A\x12\1b\x28\2\x32\2\x08\1\x4a\x08\x08\x50\x12\1/\x1a\1x"
    yield "service", ["bothy-service ", "enabled", "stopped", "HTTP/1.1 ", "\r\n\r\n"], [
        spec, b"bothy-service 1 stopped %d\n" % len(spec) + spec, "HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\n"]


def api_seeds(schema):
    methods = schema.methods
    json_words = schema.words + ["null", "\\u0000", "\\ud800", "1e9", "-1", '"18446744073709551615"', "\ufeff", "[[[["]
    as_json = {name: schema.json(method.input_type) for name, method in methods.items()}
    # Padded and oversized varints, empty messages, and a map's entry.
    wire_words = [b"\x80\0", b"\x88\x80\0", b"\xf8\xff\xff\xff\x7f", b"\xff" * 9 + b"\1", b"\x12\0", b"\x1a\0",
                  b"\x22\0", b"\x12\3\n\1a"]
    yield "protobuf", wire_words, [lines(name, pack(name) * times) for name in methods for times in (1, 2)
                                   for pack in (schema.request, schema.response)]
    yield "json", json_words, [lines(name, body) for name, body in as_json.items()]
    yield "edge_body", [frame(0), b"\0\0\0\x10\x01", b"\0\xff\xff\xff\xff"], [
        lines(name, f"application/{kind}", body) for name in ["WorkspaceService/Get", "ProcessService/Read"]
        for kind, body in [("grpc", frame(0, schema.request(name))), ("json", as_json[name]),
                           ("proto", schema.request(name)), ("connect+json", frame(0, as_json[name]))]
    ] + [lines("FileService/Upload", f"application/connect+{kind}", frame(0, body) * 3)
         for kind, body in [("proto", b"\n\1a"), ("json", b'{"user":"a"}')]]

    theirs = "acme2".ljust(20, "0")
    stories = [
        [("WorkspaceService/Create", {"name": "b", "labels": {"a": "b"}}), ("WorkspaceService/List", {"pageSize": 1}),
         ("WorkspaceService/List", {"pageToken": "b"}), ("WorkspaceService/Delete", {"workspace": theirs})],
        [("TokenService/Mint", {"methods": ["FileService/*", "preview"], "workspace": "dev"}),
         ("TokenService/List", {"prefix": "bothy_a"}), ("TokenService/Revoke", {"token": "acme2"})],
        [("PrincipalService/Create", {"name": "a@b", "role": 2}), ("TokenService/Create", {"principal": "a@b"}),
         ("PrincipalService/Delete", {"name": "a@b"})],
        [("ProjectService/Create", {"name": name}) for name in ["a/b", "..", "a:b", "a b", "é", "x" * 200]],
        [("ProjectService/Create", {"name": "p"}), ("ProjectService/Delete", {"project": "p"})],
        [("RouteService/Create", {"workspace": "dev", "port": 80}), ("RouteService/List", {"workspace": "dev"})],
        [("RouteService/Create", {"workspace": "dev", "port": 80, "name": name}) for name in ("shop", "a.Example.")] + [
            ("ShareService/Create", {"workspace": "dev", "route": "shop", "path": "/a?b#c", "lifetime": "60s"}),
            ("ShareService/List", {"workspace": "dev"}), ("RouteService/List", {"pageSize": 1}),
            ("RouteService/Delete", {"name": "shop", "release": True}),
            ("WorkspaceService/Delete", {"workspace": "dev"})],
        [("SecretService/Set", {"name": "k", "value": "v", "rules": [{"host": "*.a.test:1", "paths": ["/a*"]}]}),
         ("SecretService/Rotate", {"name": "k", "value": "w"}), ("SecretService/List", {}),
         ("WorkspaceService/Create", {"egress": {"allow": ["pypi", "[::/0]:1-2"], "secrets": ["k"]}}),
         ("SecretService/Delete", {"name": "k"})],
        [("EgressService/SetBound", {"project": name, "bound": {"deny": ["public"]}}) for name in ("", ":operator")] + [
            ("EgressService/SetOperatorBound", {"bound": {"open": ["10.0.0.0/8"]}}), ("EgressService/GetBounds", {})],
        [("EventService/Watch", {"cursor": "0123456789abcdef0123"})]]
    nodes = ("Sandbox", "Process", "File", "Usage", "Audit")
    yield "scheduler", json_words + ["acme2", theirs, "../", "/"], [
        lines(*(lines(name, json.dumps(body)) for name, body in story)) for story in stories
    ] + [lines(name, body) for name, body in as_json.items() if not name.startswith(nodes)]
    yield "billing", [], [lines(name, schema.request(name, value)) for name, value in [
        ("UsageService/Export", None), ("AuditService/List", None),
        ("UsageService/Export", {"startDate": "1 Dec 2026", "endDate": "2027-01", "groupBy": ["label:team"]}),
        ("BudgetService/Set", {"name": "cap", "amount": "12.50", "alertPercents": [90]}),
        ("PlanService/Create", {"source": (HERE / "../../billing/plans/active.yaml").read_text()}),
        ("AuditService/List", {"pageToken": f"{1 << 50:015x}-{'a' * 20}:c:acme", "startTime": "2005-09-05T00:00:00Z"})]]


def node_seeds(schema):
    directory, link = {"type": "FILE_TYPE_DIRECTORY"}, {"type": "FILE_TYPE_SYMLINK"}
    trees = [
        [{"path": "out", "mode": 0o4755, "content": "aGk=", "more": True}, {"content": "aGk="}],
        [{"path": "out", "mode": 0o2500, **directory}, {"path": "out/a/b", "modifyTime": "2001-01-01T00:00:00Z"}],
        [{"path": "out", **directory}, {"path": "out/l", "linkTarget": "../../outside", **link},
         {"path": "out/l/file"}],
        [{"path": "out", **directory}, {"path": "out/l", "linkTarget": "/", **link}, {"path": "out/l", **directory}],
        [{"path": "out", **directory}, {"path": "out/../../outside/file"}], [{"path": "link/file"}], [{"path": "/out"}],
        *([{"path": "out", **directory}, {"path": "out/f"},
           {"path": "out/h", "type": "FILE_TYPE_HARD_LINK", "linkTarget": first}]
          for first in ["out/f", "out/link/file"])]
    path_words = ["..", "/.", "//", "out/", "outside", "link", "\uefae"]
    yield "tree", path_words, [lines(words, schema.response("FileService/Download", {"files": files}))
                               for words in ["named", "named cp exists", "cp slash", "cp exists"] for files in trees]
    yield "command", path_words + ["="], [schema.request("ProcessService/Exec")] + [
        schema.request("SandboxService/Exec", {"argv": ["a"], "inputs": files}) for files in trees]

    def answers(method, *messages, result={}):
        frames = [frame(MESSAGE, schema.response(method, message)) for message in messages]
        return lines(method, b"".join(frames) + frame(CLOSE, schema.pack("bothy.internal.v1.CallResult", result)))

    in_init = [name for name in schema.methods if name.startswith(("Process", "File"))]
    ended = [{"exited": {"exitCode": 137, "interruption": {"reason": reason, "signal": 9}}}
             for reason in ["SIGNALED", "OUT_OF_MEMORY"]]
    output = [{"stdout": {"content": "aGk="}}, {"stdout": {"offsetBytes": 5, "droppedBytes": 3, "content": "aGk="}}]
    yield "init_answers", path_words + ["DEADLINE_EXCEEDED", "CPU_TIME_EXCEEDED", b"\xff" * 9 + b"\1"], [
        *(answers(name, None) for name in in_init),
        *(answers("ProcessService/Exec", {"started": {"pid": 2}}, {"stdout": "aGk="}, end) for end in ended),
        *(answers("ProcessService/Read", *output, end) for end in ended),
        *(answers("FileService/Download", {"files": files}) for files in trees),
        *(answers("ProcessService/Start", result={"code": 8, "reason": reason, "message": "a\n /dev/shm/é; b"})
          for reason in ["DISK_FULL", "TOO_MANY_PROCESSES", "NEWER"])]
    yield "spool", [], [b"l.\4W0\x50W1\x40w0\5W2\xffl.\1f2.W0\x41l.\0w1\1l.\3w1\1", b"l.\4p0\1c1\1W0\x90W1\xff"]
    yield "spool_index", [], [schema.pack("bothy.internal.v1.SpoolIndex", {
        "outputs": [{"name": "web", "stdoutEnd": 20000, "stderrBegin": 3, "stderrEnd": 3}], "limitBytes": 1 << 20,
        "blockNumbers": [1, 0], "blockStreams": [0, 0], "blockChecksums": [0, 0],
        "processes": [{"stdoutBase": 5, "retryKey": "k", "process": {
            "id": f"p{n}", "kind": "PROCESS_KIND_SERVICE", "service": "web", "argv": ["a"], "stdoutBytes": 9,
            "startTime": "2026-03-01T00:00:00Z", **({"exited": {"exitCode": 1}} if n else {})}} for n in range(2)]})]
    yield "e2b", [b"\r\n--b", b"\r\n\r\n", b"--", b"%22", b"/..", b'; filename="'], [
        b'/templates/a%2Fb/files/../c?d=e+f&g\n--b\r\nContent-Disposition: form-data; name="file"; filename="a%22"'
        b"\r\n\r\none\r\n--\r\n--b\r\n\r\ntwo\r\n--b--\r\n"]
    yield "lines", [b"\r\n"], [b"one\ntwo\r\n\r\r\nthree\ra line that is far too long\nlast"]
    yield "init_requests", [frame(FINISH), frame(MESSAGE)], [
        frame(OPEN, schema.pack("bothy.internal.v1.CallOpen",
                                {"version": 1, "method": f"/bothy.v1.{name}", "header": {"tenant": "acme"}}))
        + frame(MESSAGE, schema.request(name)) + frame(FINISH) for name in in_init]


def file_seeds():
    def archive(layout, *members):
        with tarfile.open(fileobj=(out := io.BytesIO()), mode="w", format=layout) as tar:
            for name, kind, target in members:
                info = tarfile.TarInfo(name)
                info.type, info.linkname, info.size = kind, target, 2 if kind == tarfile.REGTYPE else 0
                tar.addfile(info, io.BytesIO(b"hi"))
            return out.getvalue() + bytes(1024)

    file, directory, soft, hard = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE
    archives = [archive(tarfile.GNU_FORMAT, ("d", directory, ""), ("d/f", file, ""), ("h", hard, "d/f")),
                archive(tarfile.GNU_FORMAT, ("l", soft, "../../outside"), ("l/file", file, "")),
                archive(tarfile.GNU_FORMAT, ("h", hard, "link/file")), archive(tarfile.GNU_FORMAT, ("../f", file, "")),
                archive(tarfile.GNU_FORMAT, ("n" * 120, file, "")), archive(tarfile.PAX_FORMAT, ("/\u00e9", file, ""))]
    yield "untar", ["../", "link/", "outside", "GNU.sparse.map=", "GNU.sparse.size=", " size=", " linkpath="], [
        *archives, gzip.compress(archives[0], mtime=0)]
    disks = [archive(tarfile.GNU_FORMAT, *members) for members in [
        [("root/d", directory, ""), ("root/d/f", file, ""), ("root/h", hard, "root/d/f")],
        [("root/l", soft, "../../outside"), ("root/l/file", file, ""), ("root/h", hard, "root/l/file")],
        [("root/.wh.link", file, ""), ("root/d/.wh..wh..opq", file, ""), ("root/p", tarfile.FIFOTYPE, "")]]]
    disks.append(archive(tarfile.PAX_FORMAT, ("root/\u00e9", file, "")))
    manifest = {"format": "bothy-snapshot", "version": 1, "image": {"name": "a", "digest": "b"}}
    yield "import", ["../", "root/", ".wh.", ".wh..wh..name", "GNU.sparse.map=", "GNU.sparse.size=", " uid=", " path=",
                     " SCHILY.xattr.trusted.a=", " SCHILY.xattr.user.%41="], [
        *(lines("entries", disk) for disk in disks), lines("manifest", json.dumps(manifest)),
        lines("zstd", b"\x28\xb5\x2f\xfd\x20\x02\x11\0\0hi")]
    yield "search", ["**/", "[a-z]", "\r\n", "\\"], [b"a/**/*.c\na/b/c.c\n", b"6162\nab\n", b"(A.\n\n(a.\r\n\nx(A."]


def build_seeds():
    part = {"mediaType": "application/vnd.oci.image.layer.v1.tar+gzip", "digest": "sha256:" + "0" * 64, "size": 1}
    config = {"Env": ["A=b"], "Cmd": ["x"], "User": "u", "WorkingDir": "a/../b", "ExposedPorts": {"80/tcp": {}},
              "Labels": {"a": "b"}}
    yield "build_files", ["needs: ", "&a ", "*a", "${", ":-", "\\\n", "\r\n", "\ufeff", "--from=", "**/", "<<"], [
        lines("pipeline", "env: {A: b}\nsteps:\n  a: {run: x, inputs: [., '!b'], outputs: d, caches: {c: /c}, cpu: 1}\n"
                          "  b:\n    run: [y]\n    needs: [a]\n    network: pypi\n"
                          "release: {run: z, port: 80, needs: b}"),
        lines("dockerfile", "# escape=\\\nARG A=b\nFROM --platform=p ${A:-c} AS d\nRUN x \\\n y\nCOPY --from=d 'a' b\n"
                            'ENV A="b c" D=$A\nCMD ["x"]\nEXPOSE 80'),
        lines("patterns", "a/b/c", "**/b", "!a/[a-c]/*"), lines("reference", "a.io:1/b/c:d@" + part["digest"]),
        lines("reference", 'Bearer realm="a\\"",service=b'),
        *(lines("json", json.dumps(each)) for each in [
            {"schemaVersion": 2, "config": part, "layers": [part]}, {"os": "linux", "config": config},
            {"manifests": [{**part, "platform": {"os": "linux", "architecture": "amd64"}}]}])]


def main(out):
    shutil.rmtree(out, ignore_errors=True)
    schema = Schema()
    for target, words, seeds in [*text_seeds(), *http_seeds(), *api_seeds(schema), *node_seeds(schema),
                                 *file_seeds(), *build_seeds()]:
        (out / target).mkdir(parents=True)
        paths = [out / target / str(number) for number in range(len(seeds))]
        for path, seed in zip(paths, seeds):
            path.write_bytes(lines(seed))
        # A list rather than the directory, whose order differs from one disk to the next.
        paths += sorted(HERE.glob(f"found/{target}/*"))
        (out / f"{target}.list").write_text(",".join(map(str, paths)))
        escaped = ["".join(f"\\x{byte:02x}" for byte in lines(word)) for word in [*words, "\n"]]
        (out / f"{target}.dict").write_text("".join(f'"{word}"\n' for word in escaped))
    (out / "made").touch()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
