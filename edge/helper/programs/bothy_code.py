"""CodeService: passes a call to the daemon that keeps this user's contexts, and starts that if there is none."""

from __future__ import annotations

import _socket
import fcntl
import os
import sys

import bothy_wire as wire

# A daemon outlasts an upgrade of the edge, so what is sent to it can only gain fields.
ADDRESS = f"{wire.HOME}/code-1"


def connect() -> _socket.socket | None:
    connection = _socket.socket(_socket.AF_UNIX)
    return None if connection.connect_ex(ADDRESS) else connection


def start_daemon() -> None:
    import socket
    import bothy_contexts
    with open(f"{ADDRESS}.lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        if connect():
            return
        if os.path.exists(ADDRESS):
            os.unlink(ADDRESS)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(ADDRESS)
        listener.listen(bothy_contexts.CALLS_MAX)
        wire.detach(lambda: bothy_contexts.serve(listener))


def main(action: str, request: wire.Json) -> None:
    connection = connect()
    if not connection and action == "list":
        return wire.say(wire.line({}))
    if not connection:
        start_daemon()
        sys.exit(wire.AGAIN_EXIT_CODE)
    connection.sendall(wire.line({**request, "action": action, "environ": dict(os.environ), "home": os.getcwd()}))
    tail = b""
    while not tail.endswith(b"\n\n"):  # An empty line ends the answer.
        data = connection.recv(1 << 16)
        if not data:
            raise wire.Failure("FAILED_PRECONDITION", "the contexts were killed during the call, and are lost")
        wire.say(data)
        tail = (tail + data)[-2:]
