"""Commands by their id, and the output that a workspace keeps."""

from contextlib import aclosing
from typing import Any

from .. import _methods as methods, errors
from .._input import PIPE
from .._output import KEPT_BYTES_DEFAULT, Chunk, Collector, Decoder, Result, StreamName
from .._retry import Repeat
from .._wire import Method, Seconds, duration, escape, seconds, unpack
from ..types import Exited, ProcessInfo
from ..v1 import process_pb2 as pb
from ._command import SIGTERM, Attachment, Command, find_process, resize, send_signal
from ._runtime import Iter, opener
from ._session import Session
from ._source import Data, Source
from ._stream import Stream, lines_of

WAIT_S_MAX = 24 * 3600
READY_WAIT_S = 60


class Output(Stream[Chunk]):
    """Kept output. After a break it goes on at the very byte."""

    exited: Exited | None = None
    "Once iteration is over: how the command ended, if it has. Always None for a service's log."

    def __init__(self, session: Session, method: Method[Any, Any], request: Any) -> None:
        super().__init__(self._read(session, method, request))

    def lines(self, stream: StreamName | None = None) -> Iter[str]:
        """Lines of text without their ends, from that stream or from both."""
        return lines_of(lambda: anext(self, None), stream)

    async def _read(self, session: Session, method: Method[Any, Any], request: Any) -> Iter[Chunk]:
        decoder = Decoder(request.stdout_offset_bytes, request.stderr_offset_bytes)

        def advance(_: object) -> bool:
            decoder.position(request)
            return True

        async with aclosing(session.stream(method, request, advance)) as responses:
            async for response in responses:
                if chunk := decoder.chunk(response):
                    yield chunk
                elif response.WhichOneof("event") == "exited":
                    self.exited = unpack(response.exited, Exited)
        if method is methods.PROCESS_READ and request.follow and not self.exited:
            raise errors.ConnectionLost("the stream ended before the command had")
        for chunk in decoder.finish():
            yield chunk


async def wait(session: Session, request: pb.ProcessServiceWaitRequest,
               timeout: Seconds) -> pb.ProcessServiceWaitResponse:
    # To the cluster 0 means its default.
    request.timeout.MergeFrom(duration(seconds(timeout) or 0.001) or request.timeout)
    return await session.call(methods.PROCESS_WAIT, request, takes=seconds(timeout))


class Process:
    """A command in a workspace, running or ended. Dropping this does nothing to it."""

    def __init__(self, session: Session, workspace: str, process_id: str, pid: int = 0) -> None:
        self._session, self._workspace = session, workspace
        self.id = process_id
        self.pid = pid
        "Inside the workspace. It is 0 for one that was only named, until `info`."

    def __repr__(self) -> str:
        return f"<bothy process {self.id} in {self._workspace}>"

    async def info(self) -> ProcessInfo:
        """Leaves a workspace that is asleep or stopped as it is."""
        process = await find_process(self._session, self._workspace, self.id)
        self.pid = process.pid
        return process

    def output(self, *, follow: bool = False, stdout_offset_bytes: int = 0, stderr_offset_bytes: int = 0) -> Output:
        """What it has written so far, or with `follow` up to its end. Any number may read at once."""
        return Output(self._session, methods.PROCESS_READ, pb.ProcessServiceReadRequest(
            workspace=self._workspace, process_id=self.id, follow=follow, stdout_offset_bytes=stdout_offset_bytes,
            stderr_offset_bytes=stderr_offset_bytes))

    async def result(self, *, max_output_bytes: int = KEPT_BYTES_DEFAULT) -> Result:
        """Waits for its end, and returns that with its output."""
        collector = Collector(max_output_bytes)
        async with self.output(follow=True) as output:
            async for chunk in output:
                collector.add(chunk)
        assert output.exited
        return collector.result(output.exited, process_id=self.id)

    @opener
    async def attach(self, *, stdout_offset_bytes: int = 0, stderr_offset_bytes: int = 0) -> Command:
        """Streams its output and, if that is open, its input. Closing the Command does not cancel it."""
        return await Attachment(self._session, self._workspace, PIPE, self.id,
                                Decoder(stdout_offset_bytes, stderr_offset_bytes))._open()

    async def wait(self, timeout: Seconds | None = None) -> Exited:
        """After `timeout` it raises DeadlineExceeded, and the command goes on."""
        left = float("inf") if timeout is None else seconds(timeout)
        while True:
            try:
                return unpack((await self._wait(min(left, WAIT_S_MAX))).process.exited, Exited)
            except errors.DeadlineExceeded:
                if (left := left - WAIT_S_MAX) <= 0:
                    raise

    async def wait_for_port(self, port: int, timeout: Seconds = READY_WAIT_S) -> None:
        """Until the port accepts connections. Raises ProcessEnded if the command ends first."""
        if not port:
            raise ValueError("there is no port 0")
        await self._wait(timeout, port=port)

    async def wait_for_line(self, pattern: str, timeout: Seconds = READY_WAIT_S) -> str:
        """Returns the first line of its output that matches the POSIX extended regular expression."""
        return (await self._wait(timeout, output_pattern=escape(pattern or "^"))).line.decode(errors="replace")

    async def _wait(self, timeout: Seconds, **fields: Any) -> pb.ProcessServiceWaitResponse:
        request = pb.ProcessServiceWaitRequest(workspace=self._workspace, process_id=self.id, **fields)
        return await wait(self._session, request, timeout)

    async def write(self, data: Data, *, close_stdin: bool = False) -> None:
        """Adds to the stdin of a command that has it open."""
        async for piece in Source(data).pieces():
            await self._write(stdin=piece)
        if close_stdin:
            await self.close_stdin()

    async def close_stdin(self) -> None:
        await self._write(close_stdin=True)

    async def _write(self, **fields: Any) -> None:
        request = pb.ProcessServiceWriteRequest(workspace=self._workspace, process_id=self.id, **fields)
        await self._session.call(methods.PROCESS_WRITE, request, repeat=Repeat.WHILE_KEY_HOLDS, takes=None)

    async def resize(self, columns: int, rows: int) -> None:
        await resize(self._session, self._workspace, self.id, columns, rows)

    async def signal(self, signal: int = SIGTERM) -> None:
        """Sends Linux's signal of that number to it and its descendants."""
        await send_signal(self._session, self._workspace, process_id=self.id, signal=signal)

    async def cancel(self) -> None:
        """SIGTERM, and SIGKILL after its grace period, for it and its descendants."""
        await send_signal(self._session, self._workspace, process_id=self.id, cancel=True)


class Processes:
    def __init__(self, session: Session, workspace: str) -> None:
        self._session, self._workspace = session, workspace

    def list(self, *, all: bool = False, page_size: int = 0) -> Iter[ProcessInfo]:
        """Oldest first. Foreground commands that have ended are left out without `all`."""
        request = pb.ProcessServiceListRequest(workspace=self._workspace, all=all, page_size=page_size)
        return self._session.pages(methods.PROCESS_LIST, request, "processes", ProcessInfo)

    async def signal_all(self, signal: int = SIGTERM) -> None:
        """Every process in the workspace, however it was started."""
        await send_signal(self._session, self._workspace, all=True, signal=signal)
