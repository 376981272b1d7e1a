"""Content that the caller gives: in memory, in a file, or piece by piece."""

import io
from typing import Any, Protocol, Union

from .._wire import PIECE_BYTES, Method, Q, R
from ._runtime import Iter, Pieces, call_reader, iterate
from ._session import Session


class Readable(Protocol):
    def read(self, size: int, /) -> Any: ...


Data = Union[bytes, bytearray, memoryview, str, Readable, Pieces]
"Text is sent as UTF-8."
IN_MEMORY = (bytes, bytearray, memoryview, str)
_SIGNS = ("read", "__iter__", "__aiter__")


def as_bytes(piece: bytes | bytearray | memoryview | str) -> bytes:
    if not isinstance(piece, IN_MEMORY):
        raise TypeError(f"content must be bytes or str, not {type(piece).__name__}")
    return piece.encode() if isinstance(piece, str) else bytes(piece)


class Source:
    def __init__(self, data: Data) -> None:
        if not isinstance(data, IN_MEMORY) and not any(hasattr(data, name) for name in _SIGNS):
            raise TypeError(f"content must be bytes, str, an open file or an iterable, not {type(data).__name__}")
        self._data: Any = [data] if isinstance(data, IN_MEMORY) else data
        self._start = data.tell() if isinstance(data, (io.BufferedIOBase, io.RawIOBase)) and data.seekable() else None
        self._begun = False

    def rewind(self) -> bool:
        if self._start is not None:
            self._data.seek(self._start)
        return self._start is not None or isinstance(self._data, (list, tuple)) or not self._begun

    async def pieces(self) -> Iter[bytes]:
        self._begun = True
        async for item in self._read() if hasattr(self._data, "read") else iterate(self._data):
            whole = as_bytes(item)
            for at in range(0, len(whole), PIECE_BYTES):
                yield whole[at:at + PIECE_BYTES]

    async def _read(self) -> Iter[bytes]:
        read = getattr(self._data, "read1", self._data.read)  # The first does not wait for a pipe to give it all.
        while piece := await call_reader(read, PIECE_BYTES):
            yield piece


async def send_content(session: Session, method: Method[Q, R], first: Q, data: Data, *, idempotent: bool) -> R:
    """For a method whose later requests have only `content`."""
    source = Source(data)

    async def rest() -> Iter[Q]:
        async for piece in source.pieces():
            request = method.request()
            setattr(request, "content", piece)
            yield request
    return await session.send(method, first, rest, source.rewind, idempotent=idempotent)
