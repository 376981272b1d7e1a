"""What a helper tells the edge: a line of JSON for each response, or one for its failure."""

from __future__ import annotations

import json
import os
import sys

TYPE_CHECKING = False  # To import `typing` would take a third of a call's time.
if TYPE_CHECKING:
    from typing import Any, Callable, Dict
    Json = Dict[str, Any]

PLACE = os.path.dirname(os.path.abspath(__file__))
HOME = os.path.dirname(PLACE)
AGAIN_EXIT_CODE = 75


class Failure(Exception):
    """Takes one of the API's reasons, and a sentence."""

    def line(self) -> bytes:
        return line({"failure": self.args[0], "message": text(self.args[1], 500)})


def line(message: Json) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def text(value: str, length_max: int) -> str:
    """As the API's strings must be, and without its middle if it is too long."""
    if len(value) > length_max:
        value = f"{value[:length_max // 2]}\n[... {len(value):,} characters in all ...]\n{value[-length_max // 2:]}"
    return value.encode("utf-8", "replace").decode().replace("\0", "\ufffd")


def seconds(duration: str | None) -> float:
    count = float(duration[:-1]) if duration else 0.0
    if count < 0:
        raise Failure("INVALID_ARGUMENT", "`timeout` is negative; give a longer one, or none")
    return count


def say(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def detach(work: Callable[[], None]) -> None:
    """Does it in a process of its own, which outlasts this one."""
    if os.fork():
        return
    try:
        os.setsid()
        os.chdir("/")
        for fd in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), fd)
        work()
    finally:
        os._exit(0)


def main(module: str, action: str, request: Json) -> None:
    try:
        __import__(module).main(action, request)
    except Failure as failure:
        say(failure.line())
