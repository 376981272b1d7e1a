"""An open file of a workspace."""

import codecs
import errno
import io
import os
import warnings
from collections.abc import Iterable
from contextlib import aclosing
from typing import Any, AnyStr, Generic

from .. import _methods as methods, errors
from .._wire import PIECE_BYTES, unescape
from ..v1 import file_pb2 as pb
from ._runtime import Call, Iter
from ._session import Session
from ._source import as_bytes, send_content
from ._stream import Closing


async def read_file(session: Session, request: pb.FileServiceReadRequest,
                    seen: pb.FileInfo) -> Iter[pb.FileServiceReadResponse]:
    """Goes on by offset after a break, unless the file is no longer the one in `seen`, which is filled if empty."""
    left = request.length_bytes or None

    def advance(response: pb.FileServiceReadResponse) -> bool:
        request.offset_bytes += len(response.content)
        request.length_bytes = left or 0
        return bool(response.content)

    async with aclosing(session.stream(methods.FILE_READ, request, advance)) as responses:
        async for response in responses:
            if response.HasField("info"):
                info = response.info
                if seen.path and (seen.size_bytes, seen.modify_time) != (info.size_bytes, info.modify_time):
                    raise errors.Aborted(f"{unescape(request.path)} changed while it was being read")
                seen.CopyFrom(info)
            yield response
            if left is not None and (left := left - len(response.content)) <= 0:
                return


class File(Closing, Generic[AnyStr]):
    """What `Files.open` returns: the methods of Python's own files, for reading or for writing."""

    closed = True

    def __init__(self, name: str, mode: str, encoding: str | None) -> None:
        self.name, self.mode, self.encoding = name, mode, encoding
        self.closed = False

    def __repr__(self) -> str:
        return f"<bothy file {self.name!r} mode={self.mode!r}>"

    def readable(self) -> bool:
        return "r" in self.mode

    def writable(self) -> bool:
        return "r" not in self.mode

    def seekable(self) -> bool:
        return self.readable() and not self.encoding

    async def read(self, size: int | None = -1, /) -> AnyStr:
        raise io.UnsupportedOperation("not readable")

    async def readline(self, size: int | None = -1, /) -> AnyStr:
        raise io.UnsupportedOperation("not readable")

    async def readlines(self) -> list[AnyStr]:
        return [line async for line in self]

    def __aiter__(self) -> "File[AnyStr]":
        return self

    async def __anext__(self) -> AnyStr:
        if line := await self.readline():
            return line
        raise StopAsyncIteration

    async def write(self, data: AnyStr, /) -> int:
        raise io.UnsupportedOperation("not writable")

    async def writelines(self, lines: Iterable[AnyStr], /) -> None:
        for line in lines:
            await self.write(line)

    async def flush(self) -> None:
        """In append mode, adds what has been written. Otherwise nothing shows before `close`."""

    async def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        """Only in mode "rb"."""
        raise io.UnsupportedOperation("only a binary file that is being read can seek")

    def tell(self) -> int:
        raise io.UnsupportedOperation("a text file has no position")

    def _check_open(self) -> None:
        if self.closed:
            raise ValueError("I/O operation on closed file")


class Reader(File[Any]):
    def __init__(self, session: Session, request: pb.FileServiceReadRequest, mode: str, encoding: str | None,
                 errors: str, newline: str | None) -> None:
        super().__init__(unescape(request.path), mode, encoding)
        self._session, self._request, self._info = session, request, pb.FileInfo()
        self._decoder: Any = codecs.getincrementaldecoder(encoding)(errors) if encoding else None
        if encoding and newline is None:
            self._decoder = io.IncrementalNewlineDecoder(self._decoder, translate=True)
        self._responses: Iter[pb.FileServiceReadResponse] | None = None
        self._buffer: Any = "" if encoding else b""
        self._at = 0  # In the buffer.
        self._offset = 0  # Of the buffer's end, in the file.
        self._failure: Exception | None = None

    async def read(self, size: int | None = -1, /) -> Any:
        return await self._take(size, None)

    async def readline(self, size: int | None = -1, /) -> Any:
        return await self._take(size, "\n" if self.encoding else b"\n")

    def tell(self) -> int:
        return super().tell() if self.encoding else self._offset - len(self._buffer) + self._at

    async def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._check_open()
        if self.encoding:
            return await super().seek(offset, whence)
        target = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self.tell(), os.SEEK_END: self._info.size_bytes}[whence]
        if target < 0:
            raise OSError(errno.EINVAL, "Invalid argument", self.name)
        if self._offset - len(self._buffer) <= target <= self._offset:
            self._at = target - self._offset + len(self._buffer)
        else:
            await self._hang_up()
            self._buffer, self._at, self._offset, self._failure = b"", 0, target, None
        return target

    async def close(self) -> None:
        self.closed = True
        await self._hang_up()

    async def _hang_up(self) -> None:
        responses, self._responses = self._responses, None
        if responses:
            await responses.aclose()

    async def _fill(self) -> bool:
        """Replaces the buffer. False at the end of the file."""
        if self._failure:  # The stream is over, and that must not pass for the end of the file.
            raise self._failure
        if not self._responses:
            self._request.offset_bytes = self._offset
            self._responses = read_file(self._session, self._request, self._info)
        try:
            response = await anext(self._responses, None)
            content = response.content if response else b""
            self._offset += len(content)
            self._buffer = self._decoder.decode(content, response is None) if self._decoder else content
        except BaseException as failure:
            self._failure = failure if isinstance(failure, Exception) else errors.Canceled("a read was interrupted")
            raise
        self._at = 0
        return response is not None or bool(self._buffer)

    async def _take(self, size: int | None, until: Any) -> Any:
        self._check_open()
        left = float("inf") if size is None or size < 0 else size
        pieces = []
        while left and (self._at < len(self._buffer) or await self._fill()):
            end = int(min(len(self._buffer), self._at + left))
            found = self._buffer.find(until, self._at, end) if until else -1
            pieces.append(self._buffer[self._at:end if found < 0 else found + 1])
            self._at += len(pieces[-1])
            left = left - len(pieces[-1]) if found < 0 else 0
        return self._buffer[:0].join(pieces)


class Writer(File[Any]):
    """A small file goes in one call at the end, which can be retried. A large one is streamed as it is written."""

    def __init__(self, session: Session, first: pb.FileServiceWriteRequest, mode: str, encoding: str | None,
                 errors: str) -> None:
        self._encoder = codecs.getincrementalencoder(encoding)(errors) if encoding else None
        super().__init__(unescape(first.path), mode, encoding)
        self._session, self._first = session, first
        self._buffer = bytearray()
        self._written_bytes = 0
        self._call: Call[pb.FileServiceWriteRequest, pb.FileServiceWriteResponse] | None = None

    def __del__(self) -> None:
        if not self.closed:
            self._discard()
            warnings.warn(f"{self!r} was never closed, so what was written is discarded", ResourceWarning, source=self)

    async def __aexit__(self, *failure: object) -> None:
        if failure[0] and not self._first.append:
            self._discard()
        await self.close()

    async def write(self, data: Any, /) -> int:
        self._check_open()
        if isinstance(data, str) != bool(self._encoder):
            raise TypeError(f"a file in mode {self.mode!r} takes {'str' if self._encoder else 'bytes'}, "
                            f"not {type(data).__name__}")
        content = self._encoder.encode(data) if self._encoder else as_bytes(data)
        self._written_bytes += len(content)
        for at in range(0, len(content), PIECE_BYTES):
            self._buffer += content[at:at + PIECE_BYTES]
            if len(self._buffer) >= PIECE_BYTES:
                await self._drain()
        return len(data if self._encoder else content)

    def tell(self) -> int:
        return super().tell() if self.encoding else self._written_bytes

    async def flush(self) -> None:
        self._check_open()
        if self._first.append and self._buffer:
            await self._drain()

    async def close(self) -> None:
        """The file is on disk when this returns."""
        if self.closed:
            return
        try:
            if self._encoder:
                self._buffer += self._encoder.encode("", True)
            if self._call:
                await self._drain()
                await self._call.close_send()
                await self._answer(self._call)
            else:
                await self._send_whole()
        finally:
            self._discard()

    def _discard(self) -> None:
        self.closed = True
        if self._call:
            self._session.connections.release(self._call)

    async def _send_whole(self) -> None:
        await send_content(self._session, methods.FILE_WRITE, self._first, bytes(self._buffer),
                           idempotent=not self._first.append and not self._first.exclusive)

    async def _answer(self, call: Call[pb.FileServiceWriteRequest, pb.FileServiceWriteResponse]) -> None:
        with self._session.holding(call, self._first):
            await self._session.answer(call)

    async def _drain(self) -> None:
        try:
            if self._first.append:
                await self._send_whole()
            else:
                if not self._call:
                    self._call = self._session.open(methods.FILE_WRITE, self._first, only=False)
                    await self._call.send(self._first)
                if not await self._call.send(pb.FileServiceWriteRequest(content=bytes(self._buffer))):
                    await self._answer(self._call)
                    raise errors.Malformed("the cluster answered before it had the whole file")
        except BaseException:
            self._discard()
            raise
        self._buffer.clear()
