"""All that asyncio does differently. The blocking client has a _runtime.py of its own with the same names, and the
rest of it is generated from the other modules here."""

import asyncio
import contextlib
import functools
import inspect
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Coroutine, Generator, Iterable
from typing import Any, AsyncContextManager, Generic, ParamSpec, TypeVar, Union

import grpc

from .. import errors
from .._retry import from_status
from .._wire import Method, Q, R

T = TypeVar("T")
P = ParamSpec("P")
Scope = TypeVar("Scope", bound=AsyncContextManager[Any])

Iter = AsyncGenerator[T, None]
Later = Awaitable[T]
Pieces = Union[Iterable[bytes], AsyncIterable[bytes]]

sleep = asyncio.sleep
_tasks: set["asyncio.Task[None]"] = set()  # The loop itself holds them weakly.


async def blocking(function: Callable[..., T], *arguments: Any) -> T:
    """For the local disk. If cancelled, it still waits for the function, so that its caller may then clean up."""
    work = asyncio.ensure_future(asyncio.to_thread(function, *arguments))
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        with contextlib.suppress(Exception):
            await work
        raise


async def call_reader(read: Callable[[int], Any], size: int) -> Any:
    return await (read(size) if inspect.iscoroutinefunction(read) else asyncio.to_thread(read, size))


async def iterate(pieces: Pieces) -> Iter[bytes]:
    if isinstance(pieces, AsyncIterable):
        async for piece in pieces:
            yield piece
    else:
        for piece in pieces:
            yield piece


class Background:
    """Work that catches its own exceptions, and ends by itself when its owner has closed."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._task = asyncio.create_task(work())
        _tasks.add(self._task)
        self._task.add_done_callback(_tasks.discard)

    def abandon(self) -> None:
        self._task.cancel()

    async def join(self) -> None:
        await asyncio.wait([self._task])


class Monitor:
    """Guards shared state: change it inside `with`, and wait there with `until`."""

    def __init__(self) -> None:
        self._waiters: list[tuple[Callable[[], object], asyncio.Future[None]]] = []

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        for holds, waiter in self._waiters:
            if not waiter.done() and holds():
                waiter.set_result(None)

    async def until(self, holds: Callable[[], object], timeout: float | None = None) -> bool:
        loop = asyncio.get_running_loop()
        deadline = None if timeout is None else loop.time() + timeout
        while not holds():
            if deadline is not None and loop.time() >= deadline:
                return False
            entry: tuple[Callable[[], object], asyncio.Future[None]] = holds, loop.create_future()
            self._waiters.append(entry)
            try:
                await asyncio.wait([entry[1]], timeout=None if deadline is None else deadline - loop.time())
            finally:
                self._waiters.remove(entry)
        return True


class Opened(Generic[Scope]):
    """Await it, or give it to `async with`."""

    def __init__(self, opening: Coroutine[Any, Any, Scope]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, Scope]:
        return self._opening.__await__()

    async def __aenter__(self) -> Scope:
        self._scope = await self._opening
        return self._scope

    async def __aexit__(self, *failure: Any) -> None:
        await self._scope.__aexit__(*failure)


def opener(function: Callable[P, Coroutine[Any, Any, Scope]]) -> Callable[P, Opened[Scope]]:
    @functools.wraps(function)
    def opening(*arguments: P.args, **options: P.kwargs) -> Opened[Scope]:
        return Opened(function(*arguments, **options))
    return opening


class Channel:
    def __init__(self, target: str, authorities: bytes | None, options: list[tuple[str, Any]]) -> None:
        self.target = target
        self.grpc = grpc.aio.secure_channel(f"dns:///{target}", grpc.ssl_channel_credentials(authorities), options)

    async def close(self) -> None:
        await self.grpc.close()


class _StatusKeeper:
    """A write fails once the cluster has ended the call. Newer versions of grpc.aio then make up the status INTERNAL,
    which hides the real one and the responses not yet read. No public setting stops that, so this stands in between."""

    def __init__(self, core: Any) -> None:
        self._core = core

    def __getattr__(self, name: str) -> Any:
        return getattr(self._core, name)

    def set_internal_error(self, why: str) -> None:
        raise asyncio.InvalidStateError(why)


class Call(Generic[Q, R]):
    """Every shape of call is a stream on the wire. With `only`, that is all that is sent."""

    def __init__(self, channel: Channel, method: Method[Q, R], headers: list[tuple[str, str]], only: Q | None,
                 timeout: float | None) -> None:
        self._target, self._cancelled = channel.target, False
        codec = f"/bothy.v1.{method.name}", method.request.SerializeToString, method.response.FromString
        if only is None:
            self._call = channel.grpc.stream_stream(*codec)(metadata=headers, timeout=timeout)
            if hasattr(getattr(self._call, "_cython_call", None), "set_internal_error"):
                self._call._cython_call = _StatusKeeper(self._call._cython_call)
        else:
            self._call = channel.grpc.unary_stream(*codec)(only, metadata=headers, timeout=timeout)

    async def send(self, request: Q) -> bool:
        """False if the call is over, and `receive` tells why."""
        return await self._write(self._call.write(request))

    async def close_send(self) -> None:
        await self._write(self._call.done_writing())

    async def _write(self, writing: Awaitable[None]) -> bool:
        try:
            await writing
        except asyncio.CancelledError:
            if not self._cancelled:
                raise
            return False
        except (grpc.RpcError, grpc.aio.BaseError, asyncio.InvalidStateError):
            return False
        return True

    async def receive(self) -> R | None:
        """None at the end of a call that succeeded."""
        try:
            response: R = await self._call.read()
        except asyncio.CancelledError:
            if not self._cancelled:
                raise
            raise errors.Canceled("the call was closed") from None
        except grpc.RpcError as status:
            raise from_status(status.code().name, status.details() or "", status.trailing_metadata(),
                              self._target) from None
        return None if response is grpc.aio.EOF else response

    def cancel(self) -> None:
        self._cancelled = True
        self._call.cancel()
