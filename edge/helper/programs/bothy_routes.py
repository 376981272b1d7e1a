"""Lets the browser open its project's routes by their URLs. The edge's address is closed to a workspace, so Chromium is
sent here instead, and each request goes on to ID.bothy.internal, where the gateway applies the egress policy."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import os
import re
import select
import socket
import ssl
import subprocess
import threading

import bothy_wire as wire

TABLE = f"{wire.HOME}/routes.json"
ADDRESS = "127.0.0.2"  # No route leads there, so a visitor cannot go on from here to the rest of the project.
HEAD_BYTES_MAX = 256 << 10
CONNECTIONS_MAX = 256
WAIT_S = 120


def note(request: wire.Json) -> None:
    with open(f"{TABLE}.{os.getpid()}", "w") as file:
        json.dump(request["names"], file)
    os.rename(file.name, TABLE)


def find(label: str) -> tuple[str, int, bool]:
    """A workspace's id, a port, and whether the app wants the route's own Host."""
    automatic = re.fullmatch(r"(\d{1,5})-([a-z0-9]{20})", label)
    if automatic:
        return automatic[2], int(automatic[1]), False
    with open(TABLE) as file:
        workspace, port, keeps_host = json.load(file)[label]
    return workspace, port, keeps_host


def rewrite(head: bytes) -> tuple[str, int, bytes]:
    """As the edge would pass it on; but a connection carries one request, so that its bodies need no parsing."""
    first, *lines = head.decode("latin-1").split("\r\n")
    fields = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    host = fields["host"]
    workspace, port, keeps_host = find(host.partition(".")[0])
    if not keeps_host:
        fields["host"] = f"localhost:{port}"
        if fields.get("origin") == f"https://{host}" and first.startswith(("GET ", "HEAD ", "OPTIONS ")):
            del fields["origin"]
    if "upgrade" not in fields:
        fields["connection"] = "close"
    fields.update({"x-forwarded-host": host, "x-forwarded-proto": "https"})
    return workspace, port, "\r\n".join([first, *map(": ".join, fields.items()), "", ""]).encode("latin-1")


def read_head(connection: socket.socket) -> tuple[bytes, bytes]:
    data = b""
    while b"\r\n\r\n" not in data:
        more = connection.recv(1 << 16)
        if not more or len(data) > HEAD_BYTES_MAX:
            raise ConnectionError("it sent no HTTP")
        data += more
    head, _, rest = data.partition(b"\r\n\r\n")
    return head, rest


def carry(browser: ssl.SSLSocket, app: socket.socket, request: bytes) -> bool:
    """Returns whether the app answered. The gateway may take a connection, and only then refuse it."""
    poll, answered = select.poll(), False
    for end in browser, app:
        poll.register(end, select.POLLIN)
    with contextlib.suppress(OSError):
        app.sendall(request)
        while True:
            for fd in [browser.fileno()] if browser.pending() else [fd for fd, _ in poll.poll()]:
                source, sink = (browser, app) if fd == browser.fileno() else (app, browser)
                if source is app and not answered:
                    head, rest = read_head(app)
                    closing = b"" if head[9:12] == b"101" else b"\r\nConnection: close"
                    data, answered = head + closing + b"\r\n\r\n" + rest, True
                else:
                    data = source.recv(1 << 16)
                if not data:
                    return answered
                sink.sendall(data)
    return answered


def attend(plain: socket.socket, tls: ssl.SSLContext, room: threading.Semaphore) -> None:
    plain.settimeout(WAIT_S)
    with contextlib.suppress(OSError), tls.wrap_socket(plain, server_side=True) as browser:
        head, rest = read_head(browser)
        answered = False
        with contextlib.suppress(KeyError, OSError, OverflowError):
            workspace, port, head = rewrite(head)
            with socket.create_connection((f"{workspace}.bothy.internal", port), WAIT_S) as app:
                answered = carry(browser, app, head + rest)
        if not answered:
            browser.sendall(b"HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\nThis "
                            b"browser got no answer from that route. It must be of the same project, and the browser's "
                            b"workspace must be allowed `project`.\n")
    room.release()


def serve(listener: socket.socket, tls: ssl.SSLContext) -> None:
    room = threading.Semaphore(CONNECTIONS_MAX)
    while room.acquire():
        threading.Thread(target=attend, args=(listener.accept()[0], tls, room), daemon=True).start()


def start(domain: str, directory: str) -> list[str]:
    """Returns the options that send Chromium here, and make it trust this one key."""
    def openssl(*words: str) -> bytes:
        return subprocess.run(["openssl", *words], cwd=directory, check=True, capture_output=True).stdout

    openssl("req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=bothy",
            "-days", "3650", "-keyout", "key.pem", "-out", "certificate.pem")
    pin = base64.b64encode(hashlib.sha256(openssl("pkey", "-in", "key.pem", "-pubout", "-outform", "der")).digest())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(f"{directory}/certificate.pem", f"{directory}/key.pem")
    listener = socket.create_server((ADDRESS, 0))
    threading.Thread(target=serve, args=(listener, tls), daemon=True).start()
    return [f"--host-resolver-rules=MAP *.{domain.partition(':')[0]} {ADDRESS}:{listener.getsockname()[1]}",
            f"--ignore-certificate-errors-spki-list={pin.decode()}"]
