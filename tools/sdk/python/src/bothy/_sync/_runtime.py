"""All that the blocking client does differently: the twin of aio/_runtime.py. The other modules here are generated."""

import collections
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Annotated, Any, Generic, TypeVar

import grpc

from .. import errors
from .._retry import from_status
from .._wire import Method, Q, R

T = TypeVar("T")

Iter = Generator[T, None, None]
Later = Annotated[T, "at once"]
Opened = Annotated[T, "at once"]
Pieces = Iterable[bytes]

sleep = time.sleep


def blocking(function: Callable[..., T], *arguments: Any) -> T:
    return function(*arguments)


def call_reader(read: Callable[[int], Any], size: int) -> Any:
    return read(size)


def iterate(pieces: Pieces) -> Iter[bytes]:
    for piece in pieces:  # `yield from` would close the caller's generator with this one.
        yield piece


class Background:
    def __init__(self, work: Callable[[], None]) -> None:
        self._thread = threading.Thread(target=work, name="bothy", daemon=True)
        self._thread.start()

    def abandon(self) -> None:
        """A thread cannot be interrupted. It ends when it next looks at its owner."""

    def join(self) -> None:
        self._thread.join()


class Monitor:
    def __init__(self) -> None:
        self._condition = threading.Condition()

    def __enter__(self) -> None:
        self._condition.acquire()

    def __exit__(self, *_: object) -> None:
        self._condition.notify_all()
        self._condition.release()

    def until(self, holds: Callable[[], object], timeout: float | None = None) -> bool:
        return bool(self._condition.wait_for(holds, timeout))


def opener(function: T) -> T:
    return function


class Channel:
    def __init__(self, target: str, authorities: bytes | None, options: list[tuple[str, Any]]) -> None:
        self.target, self._credentials, self._options = target, grpc.ssl_channel_credentials(authorities), options
        self.grpc = self._make()

    def _make(self) -> Any:
        return grpc.secure_channel(f"dns:///{self.target}", self._credentials, self._options)

    def replace(self, failed: object) -> None:
        """A channel that could not connect fails its calls at once, so no thread waits on it, and its next attempt
        advances only when gRPC's spare poller runs, every 5 s. A new one connects in the call that needs it. The old
        one closes when its last call is dropped."""
        if self.grpc is failed:
            self.grpc = self._make()

    def close(self) -> None:
        self.grpc.close()


class _Handover(Generic[Q]):
    """gRPC pulls requests from an iterator, in a thread of its own. This lets them be pushed, one at a time."""

    def __init__(self) -> None:
        self._monitor = Monitor()
        self._waiting: collections.deque[Q | None] = collections.deque()
        self._over = False

    def __iter__(self) -> Iterator[Q]:
        while True:
            with self._monitor:
                self._monitor.until(lambda: self._waiting or self._over)
                request = None if self._over else self._waiting.popleft()
            if request is None:
                return
            yield request

    def put(self, request: Q | None) -> bool:
        with self._monitor:
            self._monitor.until(lambda: not self._waiting or self._over)
            self._waiting.append(request)
            return not self._over

    def end(self) -> None:
        """Only once the call is over, or the cluster would take what it has for the whole."""
        with self._monitor:
            self._over = True


class Call(Generic[Q, R]):
    def __init__(self, channel: Channel, method: Method[Q, R], headers: list[tuple[str, str]], only: Q | None,
                 timeout: float | None) -> None:
        self._channel, self._grpc, self._cancelled = channel, channel.grpc, False
        self._requests: _Handover[Q] = _Handover()
        codec = f"/bothy.v1.{method.name}", method.request.SerializeToString, method.response.FromString
        if only is None:
            self._call = self._grpc.stream_stream(*codec)(iter(self._requests), metadata=headers, timeout=timeout)
            if not self._call.add_callback(self._requests.end):
                self._requests.end()
        else:
            self._call = self._grpc.unary_stream(*codec)(only, metadata=headers, timeout=timeout)

    def send(self, request: Q) -> bool:
        return self._requests.put(request)

    def close_send(self) -> None:
        self._requests.put(None)

    def receive(self) -> R | None:
        try:
            response: R | None = next(self._call, None)
        except grpc.RpcError as status:
            if self._cancelled:
                raise errors.Canceled("the call was closed") from None
            details = status.details() or ""
            if "failed to connect" in details:
                self._channel.replace(self._grpc)
            raise from_status(status.code().name, details, status.trailing_metadata(), self._channel.target) from None
        return response

    def cancel(self) -> None:
        self._cancelled = True
        self._call.cancel()
        self._requests.end()
