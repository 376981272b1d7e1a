"""A command whose input and output are streamed.

Three things go on behind the user's back: the follower makes each call and receives from it; a pump for each call sends
the input; and a feeder reads the `stdin` that was given. So a break is mended even while the user does something else.
"""

import collections
import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Any, Union

from .. import _methods as methods, errors
from .._input import PIPE, Input, Pipe
from .._output import KEPT_BYTES_DEFAULT, Chunk, Collector, Decoder, Result, StreamName
from .._retry import Repeat, Retries
from .._wire import PAGE_SIZE_MAX, Method, Seconds, unpack
from ..types import Exited, ProcessInfo
from ..v1 import process_pb2 as pb, types_pb2
from ._runtime import Background, Call, Iter, Monitor
from ._session import Session, first_failure, new_key
from ._source import Data, Source
from ._stream import Closing, Inbox, lines_of

Stdin = Union[Data, Pipe, None]

UNREAD_BYTES_MAX = 1 << 20
CHUNK_OVERHEAD_BYTES = 256
FAREWELL_S = 5.0
"How long closing may take to tell the cluster. Failing that, the command ends with its resume window."
FAREWELL_POLL_S = 0.02
UNARY_BYTES_MAX = 8 << 20
SIGTERM = 15


class Command(Closing):
    """A command in flight. Iterating gives its output, and ends when it has exited; a stream that breaks for good
    raises instead. It is held up while its output is not read."""

    process_id = ""
    "Empty in a one-shot sandbox."
    sandbox_id = ""
    pid = 0
    exited: Exited | None = None
    reconnects = 0
    "How often it was taken up again after a break."
    _repeat = Repeat.FREELY

    def __init__(self, session: Session, stdin: Stdin, decoder: Decoder | None = None) -> None:
        self._session, self._decoder = session, decoder or Decoder()
        self._monitor = Monitor()
        self._inbox: Inbox[Chunk] = Inbox(self._monitor, UNREAD_BYTES_MAX)
        self._input = Input()
        self._input.closed = stdin is None
        self._source = None if stdin is None or stdin is PIPE else Source(stdin)
        self._controls: collections.deque[Any] = collections.deque()
        self._call: Call[Any, Any] | None = None
        self._background: list[Background] = []
        self._started = self._closed = False
        self._collector: Collector | None = None

    async def read(self, timeout: Seconds | None = None) -> Chunk | None:
        """The next output, or None once the command has exited. After DeadlineExceeded it can be called again."""
        return await self._inbox.get(timeout)

    def __aiter__(self) -> "Command":
        return self

    async def __anext__(self) -> Chunk:
        if chunk := await self.read():
            return chunk
        raise StopAsyncIteration

    def lines(self, stream: StreamName | None = None) -> Iter[str]:
        """Lines of text without their ends, from that stream or from both."""
        return lines_of(self.read, stream)

    async def wait(self, *, max_output_bytes: int = KEPT_BYTES_DEFAULT) -> Result:
        """Waits for its end. The result has the output that had not been read."""
        self._collector = self._collector or Collector(max_output_bytes)
        while chunk := await self.read():
            self._collector.add(chunk)
        assert self.exited
        return self._collector.result(self.exited, process_id=self.process_id, sandbox_id=self.sandbox_id,
                                      **self._extras())

    async def write(self, data: Data) -> None:
        """Adds to its stdin, and waits while that is backed up. Raises ProcessEnded if it has exited."""
        async for piece in Source(data).pieces():
            with self._monitor:
                await self._monitor.until(lambda: self._input.has_room() or self._over())
                if self._over():
                    raise self._inbox.failure or errors.ProcessEnded("cannot write to a command that has ended")
                if self._input.closed:
                    raise errors.FailedPrecondition("the command's stdin is closed; stdin=bothy.PIPE keeps it open")
                self._input.add(piece)

    async def close_stdin(self) -> None:
        with self._monitor:
            self._input.closed = self._input.used = True

    async def resize(self, columns: int, rows: int) -> None:
        raise NotImplementedError

    async def signal(self, signal: int = SIGTERM) -> None:
        """Sends Linux's signal of that number to it and its descendants."""
        raise NotImplementedError

    async def cancel(self) -> None:
        """Ends it and its descendants. Its output up to then, and its exit, can still be read."""
        raise NotImplementedError

    async def close(self) -> None:
        """Cancels it if it still runs, unless it was only attached to."""
        if self._closed:
            return
        self._closed = True
        try:
            await self._farewell()
        finally:
            self._inbox.end(None if self.exited and self._is_whole() else errors.Canceled("the command was closed"))
            self._hang_up()
            for work in self._background:
                work.abandon()
            if self._background:
                await self._background[0].join()

    # What differs between the kinds of command.

    async def _connect(self) -> tuple[Call[Any, Any], Callable[..., Any] | None]:
        """Makes a call, up to the command's start. Returns it, and the type of its later requests, if any."""
        raise NotImplementedError

    def _may_resume(self) -> bool:
        return True

    async def _take(self, response: Any) -> None:
        """A response that is neither output nor the exit, or None for the end of the call."""

    def _is_whole(self) -> bool:
        """Nothing more is due after the exit."""
        return True

    def _extras(self) -> dict[str, Any]:
        return {}

    async def _farewell(self) -> None:
        pass

    # What they share.

    def _over(self) -> bool:
        return self._inbox.ended or self.exited is not None

    async def _open(self) -> "Command":
        self._background.append(Background(self._follow))
        try:
            with self._monitor:
                await self._monitor.until(lambda: self._started or self._inbox.ended)
            if not self._started:
                raise self._inbox.failure or errors.Canceled("the command was closed")
        except BaseException:
            await self.close()
            raise
        if self._source:
            self._background.append(Background(self._feed))
        return self

    def _dial(self, method: Method[Any, Any], first: Any, *, only: bool = False, key: str = "") -> Call[Any, Any]:
        with self._monitor:
            if self._inbox.ended:
                raise errors.Canceled("the command was closed")
            self._call = self._session.open(method, first, only=only, key=key)
            return self._call

    def _hang_up(self) -> None:
        with self._monitor:
            call, self._call = self._call, None
        if call:
            self._session.connections.release(call)

    async def _expect(self, call: Call[Any, Any], event: str) -> Any:
        response = await self._session.receive(call)
        if response is None or response.WhichOneof("event") != event:
            raise errors.Malformed(f"the cluster's answer does not begin with `{event}`")
        return response

    async def _follow(self) -> None:
        retries = self._session.retries(self._repeat)
        earlier: errors.Error | None = None
        try:
            while True:
                try:
                    call, kind = await self._connect()
                    retries.progressed()
                    await self._receive(call, kind)
                    return self._inbox.end()
                except errors.Error as error:
                    self._hang_up()
                    if not self._started:
                        earlier = first_failure(earlier, error)
                    if not self._may_resume():
                        raise
                    await self._pause(retries, error)
        except Exception as failure:
            self._inbox.end(failure)
        finally:
            self._inbox.end(errors.Canceled("the command was closed"))
            self._hang_up()

    async def _pause(self, retries: Retries, error: errors.Error) -> None:
        delay = self._session.delay(retries, error)
        with self._monitor:
            await self._monitor.until(lambda: self._inbox.ended or (self._closed and not self._started), delay)
            if self._closed and not self._started:
                raise error

    async def _receive(self, call: Call[Any, Any], kind: Callable[..., Any] | None) -> None:
        with self._monitor:
            self.reconnects += self._started
            self._started = True
        if kind:
            Background(functools.partial(self._pump, call, kind))
        while not (self.exited and self._is_whole()):
            response = await call.receive()
            if response is None and self.exited:
                await self._take(None)
            elif response is None:
                raise errors.ConnectionLost("the stream ended before the command had")
            elif chunk := self._decoder.chunk(response):
                await self._inbox.put(chunk, len(chunk.data) + CHUNK_OVERHEAD_BYTES)
            elif response.WhichOneof("event") == "exited":
                with self._monitor:
                    self.exited = unpack(response.exited, Exited)
                for chunk in self._decoder.finish():
                    await self._inbox.put(chunk, 0)
            else:
                await self._take(response)
        # To hang up before the status has come would count as a cancel, in the audit log too.
        with contextlib.suppress(errors.Error):
            await call.receive()

    async def _pump(self, call: Call[Any, Any], kind: Callable[..., Any]) -> None:
        told_end = False
        while True:
            with self._monitor:
                await self._monitor.until(lambda: self._call is not call or self._controls or self._input.has_unsent()
                                          or self._input.closed != told_end)
                if self._call is not call:
                    return
                if self._controls:
                    request = self._controls.popleft()
                elif self._input.has_unsent():
                    request = kind(stdin=self._input.take())
                else:
                    request, told_end = kind(close_stdin=True), True
            if not await call.send(request):
                return

    async def _feed(self) -> None:
        assert self._source
        try:
            async for piece in self._source.pieces():
                with self._monitor:
                    await self._monitor.until(lambda: self._input.has_room() or self._over())
                    if self._over() or self._input.closed:
                        return
                    self._input.add(piece)
            await self.close_stdin()
        except Exception as failure:
            # Never an end-of-file: the command would take a part of its input for the whole.
            self._inbox.end(failure)
            self._hang_up()


class Attachment(Command):
    """A workspace's command, through Attach."""

    def __init__(self, session: Session, workspace: str, stdin: Stdin, process_id: str = "",
                 decoder: Decoder | None = None) -> None:
        super().__init__(session, stdin, decoder)
        self._workspace, self.process_id = workspace, process_id

    async def resize(self, columns: int, rows: int) -> None:
        await resize(self._session, self._workspace, self.process_id, columns, rows)

    async def signal(self, signal: int = SIGTERM) -> None:
        await send_signal(self._session, self._workspace, process_id=self.process_id, signal=signal)

    async def cancel(self) -> None:
        await send_signal(self._session, self._workspace, process_id=self.process_id, cancel=True)

    async def _connect(self) -> tuple[Call[Any, Any], Callable[..., Any] | None]:
        request = pb.ProcessServiceAttachRequest(workspace=self._workspace, process_id=self.process_id)
        self._decoder.position(request)
        call = self._dial(methods.PROCESS_ATTACH, request)
        await call.send(request)
        process = (await self._expect(call, "attached")).attached
        self.pid = process.pid
        with self._monitor:
            if not process.stdin_open:
                self._input.discard()
                return call, None
            self._input.resume(process.stdin_bytes)
        return call, pb.ProcessServiceAttachRequest

    async def _farewell(self) -> None:
        """To hang up drops the input that is in transit, and only the list says what has arrived."""
        deadline = time.monotonic() + FAREWELL_S
        while self._started and self._input.used and not self._over():
            process = await find_process(self._session, self._workspace, self.process_id)
            with self._monitor:
                if not process.stdin_open or self._input.has_arrived(process.stdin_bytes):
                    return
                if time.monotonic() > deadline:
                    raise errors.DeadlineExceeded(f"the command has not taken all its input in {FAREWELL_S:g} s")
                await self._monitor.until(self._over, FAREWELL_POLL_S)


class Execution(Attachment):
    """A workspace's command through Exec, and through Attach after a break."""

    def __init__(self, session: Session, request: pb.ProcessServiceExecRequest, stdin: Stdin, key: str | None) -> None:
        super().__init__(session, request.workspace, stdin)
        self._request, self._key = request, key or new_key()

    async def _connect(self) -> tuple[Call[Any, Any], Callable[..., Any] | None]:
        if self._started:
            return await super()._connect()
        only = self._request.close_stdin = self._input.closed
        call = self._dial(methods.PROCESS_EXEC, self._request, only=only, key=self._key)
        if not only:
            await call.send(self._request)
        started = (await self._expect(call, "started")).started
        self.process_id, self.pid = started.process_id, started.pid
        return call, None if only else pb.ProcessServiceExecRequest

    async def _farewell(self) -> None:
        with self._monitor:
            await self._monitor.until(lambda: self._started or self._inbox.ended, FAREWELL_S)
        if self.process_id and not self.exited:
            hurried = dataclasses.replace(self._session, timeout=FAREWELL_S,
                                          retry_for=min(self._session.retry_for, FAREWELL_S))
            with contextlib.suppress(errors.Error):
                await send_signal(hurried, self._workspace, process_id=self.process_id, cancel=True)


async def find_process(session: Session, workspace: str, process_id: str) -> ProcessInfo:
    request = pb.ProcessServiceListRequest(workspace=workspace, all=True, page_size=PAGE_SIZE_MAX)
    async with aclosing(session.pages(methods.PROCESS_LIST, request, "processes", ProcessInfo)) as processes:
        async for process in processes:
            if process.id == process_id:
                return process
    raise errors.ProcessNotFound(f"there is no process {process_id!r} in the workspace {workspace!r}")


async def resize(session: Session, workspace: str, process_id: str, columns: int, rows: int) -> None:
    await session.call(methods.PROCESS_RESIZE, pb.ProcessServiceResizeRequest(
        workspace=workspace, process_id=process_id, terminal=types_pb2.Terminal(columns=columns, rows=rows)))


async def send_signal(session: Session, workspace: str, **fields: Any) -> None:
    if fields.get("signal") == 0:
        raise ValueError("there is no signal 0, and the cluster would take it for SIGTERM")
    await session.call(methods.PROCESS_SIGNAL, pb.ProcessServiceSignalRequest(workspace=workspace, **fields),
                       repeat=Repeat.FREELY if fields.get("cancel") else Repeat.WHILE_KEY_HOLDS)


async def whole(stdin: Data | None) -> bytes:
    """For a request that carries all the input."""
    content = bytearray()
    async for piece in Source(b"" if stdin is None else stdin).pieces():
        content += piece
        if len(content) > UNARY_BYTES_MAX:
            raise errors.TooBig(f"stdin is over {UNARY_BYTES_MAX} bytes, which only works without unary=True")
    return bytes(content)


async def finish(command: Command, max_output_bytes: int) -> Result:
    command._collector = Collector(max_output_bytes)
    async with await command._open():
        return await command.wait()


def unattended(stdin: Data | None) -> Data | None:
    if isinstance(stdin, Pipe):
        raise ValueError("nothing could write to stdin=PIPE while run waits; use exec")
    return stdin
