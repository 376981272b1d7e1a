"""A command's output: bytes at their offsets, and the text that they make. No I/O."""

import codecs
import dataclasses
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

from . import errors
from ._wire import unpack
from .types import Denial, Exited, Interruption

StreamName = Literal["stdout", "stderr"]
STREAMS: tuple[StreamName, ...] = ("stdout", "stderr")
KEPT_BYTES_DEFAULT = 64 << 20
LINE_CHARS_MAX = 1 << 20


@dataclasses.dataclass(frozen=True, kw_only=True)
class Chunk:
    """A piece of stdout or stderr."""

    stream: StreamName
    data: bytes
    text: str
    "As UTF-8. A character that lies across two chunks is in the second, and a byte that is not UTF-8 is U+FFFD."
    offset_bytes: int
    "Where `data` lies in its stream."
    dropped_bytes: int = 0
    "This much, just before `data`, is no longer kept."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result:
    """A command that has ended."""

    exit_code: int
    interruption: Interruption | None = None
    "The limit or signal that ended it."
    denials: list[Denial] = dataclasses.field(default_factory=list)
    "What its workspace or sandbox was denied, or could not reach, while it ran."
    hosts: list[str] = dataclasses.field(default_factory=list)
    "What a sandbox connected to, each as HOST:PORT."
    stdout_data: bytes = b""
    stderr_data: bytes = b""
    stdout_dropped_bytes: int = 0
    "What it wrote and is not here: past `max_output_bytes`, or no longer kept by the workspace."
    stderr_dropped_bytes: int = 0
    process_id: str = ""
    sandbox_id: str = ""
    outputs: dict[str, bytes] = dataclasses.field(default_factory=dict)
    "The content of each file at or beneath the `outputs` that were given as a list."
    missing_outputs: list[str] = dataclasses.field(default_factory=list)

    @cached_property
    def stdout(self) -> str:
        return self.stdout_data.decode(errors="replace")

    @cached_property
    def stderr(self) -> str:
        return self.stderr_data.decode(errors="replace")

    def check(self) -> "Result":
        """Raises CommandFailed unless it exited with 0."""
        if self.exit_code:
            raise errors.CommandFailed(self)
        return self


def result_of_run(answer: Any, **more: Any) -> Result:
    """From the answer of either service's Run."""
    return Result(exit_code=answer.exit_code, stdout_data=answer.stdout, stderr_data=answer.stderr,
                  interruption=unpack(answer.interruption, Interruption) if answer.HasField("interruption") else None,
                  stdout_dropped_bytes=answer.stdout_dropped_bytes, stderr_dropped_bytes=answer.stderr_dropped_bytes,
                  denials=[unpack(denial, Denial) for denial in answer.denials],
                  hosts=list(getattr(answer, "hosts", ())), **more)


class Decoder:
    """Follows both streams through any number of calls."""

    def __init__(self, stdout_offset_bytes: int = 0, stderr_offset_bytes: int = 0) -> None:
        self.offsets = {"stdout": stdout_offset_bytes, "stderr": stderr_offset_bytes}
        self._text = {stream: codecs.getincrementaldecoder("utf-8")("replace") for stream in STREAMS}

    def position(self, request: Any) -> None:
        request.stdout_offset_bytes, request.stderr_offset_bytes = self.offsets["stdout"], self.offsets["stderr"]

    def chunk(self, response: Any) -> Chunk | None:
        """The output in a response of Exec, Attach or Read, if it has any."""
        stream = response.WhichOneof("event")
        if stream not in STREAMS:
            return None
        part, expected = getattr(response, stream), self.offsets[stream]
        data, offset = (part, expected) if isinstance(part, bytes) else (part.content, part.offset_bytes)
        if offset < expected:
            raise errors.DataLoss(f"the cluster sent {stream} from byte {offset}, and {expected} was next")
        text = self._flush(stream) if offset > expected else ""
        self.offsets[stream] = offset + len(data)
        return Chunk(stream=stream, data=data, text=text + self._text[stream].decode(data), offset_bytes=offset,
                     dropped_bytes=offset - expected)

    def finish(self) -> Iterator[Chunk]:
        """For a stream that ends in the middle of a character."""
        for stream in STREAMS:
            if text := self._flush(stream):
                yield Chunk(stream=stream, data=b"", text=text, offset_bytes=self.offsets[stream])

    def _flush(self, stream: StreamName) -> str:
        return self._text[stream].decode(b"", final=True)


class Lines:
    """Cuts chunks into lines. A line of one stream is never mixed with the other's."""

    def __init__(self) -> None:
        self._partial = dict.fromkeys(STREAMS, "")

    def add(self, chunk: Chunk) -> list[str]:
        cut = [self._partial[chunk.stream]] if chunk.dropped_bytes and self._partial[chunk.stream] else []
        *whole, rest = (("" if cut else self._partial[chunk.stream]) + chunk.text).split("\n")
        lines = cut + [line.removesuffix("\r") for line in whole]
        if len(rest) > LINE_CHARS_MAX:
            lines.append(rest)
            rest = ""
        self._partial[chunk.stream] = rest
        return lines

    def finish(self) -> list[str]:
        return [rest for rest in self._partial.values() if rest]


class Collector:
    """Keeps the start of each stream, and counts the rest."""

    def __init__(self, kept_bytes_max: int) -> None:
        if kept_bytes_max < 0:
            raise ValueError(f"max_output_bytes is negative: {kept_bytes_max}")
        self._kept_bytes_max = kept_bytes_max
        self._kept = {stream: bytearray() for stream in STREAMS}
        self._dropped = dict.fromkeys(STREAMS, 0)

    def add(self, chunk: Chunk) -> None:
        kept = chunk.data[:self._kept_bytes_max - len(self._kept[chunk.stream])]
        self._kept[chunk.stream] += kept
        self._dropped[chunk.stream] += chunk.dropped_bytes + len(chunk.data) - len(kept)

    def result(self, exited: Exited, **more: Any) -> Result:
        return Result(exit_code=exited.exit_code, interruption=exited.interruption, denials=exited.denials,
                      hosts=exited.hosts,
                      stdout_data=bytes(self._kept["stdout"]), stderr_data=bytes(self._kept["stderr"]),
                      stdout_dropped_bytes=self._dropped["stdout"], stderr_dropped_bytes=self._dropped["stderr"],
                      **more)
