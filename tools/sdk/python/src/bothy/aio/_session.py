"""Calls to one cluster as one caller: their connections, their retries, and the loops that many methods share."""

import contextlib
import dataclasses
import os
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterator
from contextlib import aclosing
from typing import Any, TypeVar

from .. import errors
from .._retry import Repeat, Retries
from .._settings import Caller, header_word
from .._version import VERSION
from .._wire import Method, Q, R, unescape, unpack
from ._runtime import Call, Channel, Iter, Later, sleep

T = TypeVar("T")

CALLS_PER_CONNECTION = 100
"An edge takes 128 at once. One more would wait for them, though it might be the very one that ends them."
FIRST_CONTACT_S = 1.0
"How long a cluster that has never answered is tried: its address is more likely wrong than its edge restarting."
_OPTIONS: list[tuple[str, Any]] = [
    ("grpc.primary_user_agent", f"bothy-python/{VERSION}"),
    ("grpc.max_receive_message_length", 16 << 20),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Notices a peer that has gone, however long a command is silent, and well inside the command's resume window.
    ("grpc.keepalive_time_ms", 15_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    # A fixed window: gRPC's own grows until a slow reader holds much of a download in memory.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 2 << 20),
]


class Connections:
    def __init__(self, target: str, authorities: bytes | None) -> None:
        self.answered = False
        self._target, self._authorities = target, authorities
        self._lock = threading.RLock()
        self._channels: list[tuple[Channel, weakref.WeakSet[Call[Any, Any]]]] = []
        self._closed, self._pid = False, os.getpid()

    def open(self, method: Method[Q, R], headers: list[tuple[str, str]], only: Q | None,
             timeout: float | None) -> Call[Q, R]:
        if self._pid != os.getpid():
            raise errors.FailedPrecondition("a client does not survive fork; make one in each process")
        with self._lock:
            if self._closed:
                raise errors.Canceled("the client is closed")
            if all(len(calls) >= CALLS_PER_CONNECTION for _, calls in self._channels):
                self._channels.append((Channel(self._target, self._authorities, _OPTIONS), weakref.WeakSet()))
            channel, calls = next(each for each in self._channels if len(each[1]) < CALLS_PER_CONNECTION)
            call = Call(channel, method, headers, only, timeout)
            calls.add(call)
            return call

    def release(self, call: Call[Any, Any]) -> None:
        call.cancel()
        with self._lock:
            for _, calls in self._channels:
                calls.discard(call)

    async def close(self) -> None:
        with self._lock:
            self._closed = True
            channels, self._channels = self._channels, []
        for channel, calls in channels:
            for call in list(calls):
                call.cancel()
            await channel.close()


@dataclasses.dataclass(frozen=True)
class Session:
    connections: Connections
    caller: Caller
    timeout: float
    retry_for: float

    def open(self, method: Method[Q, R], first: Q, *, only: bool, key: str = "",
             timeout: float | None = None) -> Call[Q, R]:
        """Unless `first` is the only request, it is still to be sent. Release the call when done."""
        headers = self.caller.headers(first, method.for_operator)
        if key:
            headers.append(("idempotency-key", header_word("the idempotency key", key)))
        return self.connections.open(method, headers, first if only else None, timeout)

    @contextlib.contextmanager
    def holding(self, call: Call[Q, R], request: Q) -> Iterator[Call[Q, R]]:
        try:
            yield call
        except errors.Error as error:
            name_file(error, request)
            raise
        finally:
            self.connections.release(call)

    def retries(self, repeat: Repeat = Repeat.FREELY) -> Retries:
        return Retries(self.retry_for, repeat)

    def delay(self, retries: Retries, error: errors.Error) -> float:
        """How long to wait before the next try. Raises the error if there is to be none."""
        self.connections.answered |= not isinstance(error, errors.ConnectionLost)
        delay = retries.delay(error, time.monotonic(), None if self.connections.answered else FIRST_CONTACT_S)
        if delay is None:
            raise error
        return delay

    async def receive(self, call: Call[Q, R]) -> R | None:
        response = await call.receive()
        self.connections.answered = True
        return response

    async def answer(self, call: Call[Q, R]) -> R:
        """The one response of a call, once its status has come too."""
        response = await self.receive(call)
        if response is None or await self.receive(call) is not None:
            raise errors.Malformed("the cluster did not send exactly one answer")
        return response

    async def repeating(self, attempt: Callable[[], Later[T]], repeat: Repeat = Repeat.FREELY) -> T:
        retries = self.retries(repeat)
        while True:
            try:
                return await attempt()
            except errors.Error as error:
                await sleep(self.delay(retries, error))

    async def call(self, method: Method[Q, R], request: Q, *, key: str | None = None, repeat: Repeat = Repeat.FREELY,
                   takes: float | None = 0) -> R:
        """`takes` is how long the method may take by its nature, beyond the client's timeout. None is for ever."""
        chosen = key or (new_key() if method.changes else "")
        timeout = None if takes is None else self.timeout + takes

        async def attempt() -> R:
            with self.holding(self.open(method, request, only=True, key=chosen, timeout=timeout), request) as call:
                return await self.answer(call)
        return await self.repeating(attempt, repeat)

    async def pages(self, method: Method[Q, R], request: Q, field: str, kind: type[T]) -> Iter[T]:
        while True:
            page = await self.call(method, request)
            for item in getattr(page, field):
                yield unpack(item, kind)
            token = getattr(page, "next_page_token")
            if not token:
                return
            setattr(request, "page_token", token)

    async def stream(self, method: Method[Q, R], request: Q, advance: Callable[[R], bool] | None = None,
                     key: str = "") -> Iter[R]:
        """The responses of a method that changes nothing, or whose `key` makes a repeat harmless.

        Once a response has been used, `advance` moves the request past it, and says whether that was progress. Without
        it, the call is made again only if nothing has come yet.
        """
        retries, resumable = self.retries(), True
        while True:
            try:
                with self.holding(self.open(method, request, only=True, key=key), request) as call:
                    while (response := await self.receive(call)) is not None:
                        yield response
                        resumable = advance is not None
                        if advance and advance(response):
                            retries.progressed()
                    return
            except errors.Error as error:
                if not resumable:
                    raise
                await sleep(self.delay(retries, error))

    async def contents(self, method: Method[Q, R], request: Q, field: str) -> Iter[bytes]:
        async with aclosing(self.stream(method, request)) as responses:
            async for response in responses:
                if content := getattr(response, field):
                    yield content

    async def send(self, method: Method[Q, R], first: Q, rest: Callable[[], Iter[Q]], rewind: Callable[[], bool],
                   *, idempotent: bool) -> R:
        """Streams requests. After a break it starts over, if `rewind` can."""
        key = "" if idempotent else new_key()
        retries = self.retries(Repeat.FREELY if idempotent else Repeat.WHILE_KEY_HOLDS)
        earlier: errors.Error | None = None
        while True:
            with self.holding(self.open(method, first, only=False, key=key), first) as call:
                # Outside the `try`: the source may be another call, whose failures are not this one's.
                if await call.send(first):
                    async with aclosing(rest()) as requests:
                        async for request in requests:
                            if not await call.send(request):
                                break
                        else:
                            await call.close_send()
                try:
                    return await self.answer(call)
                except errors.Error as error:
                    earlier = first_failure(earlier, error)
                    delay = self.delay(retries, error)
                    if not rewind():
                        raise
            await sleep(delay)


def new_key() -> str:
    return uuid.uuid4().hex


def first_failure(earlier: errors.Error | None, error: errors.Error) -> errors.Error:
    """A stream's repeat is refused if the first had arrived. What the caller must then hear of is the break."""
    if earlier and type(error) is errors.AlreadyExists:
        raise type(earlier)(f"{earlier}; the cluster had begun the call, so it was not repeated") from None
    return earlier or error


def name_file(error: errors.Error, request: object) -> None:
    path: str = getattr(request, "path", "")
    if path and error._errnum and getattr(error, "filename") is None:
        setattr(error, "filename", unescape(path))
