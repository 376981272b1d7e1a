"""What the objects that can be iterated and closed have in common."""

import collections
from collections.abc import Callable
from typing import Generic, TypeVar

from .. import errors
from .._output import Chunk, Lines, StreamName
from .._wire import Seconds, seconds
from ._runtime import Iter, Later, Monitor

T = TypeVar("T")
Self = TypeVar("Self", bound="Closing")
SelfStream = TypeVar("SelfStream")


class Closing:
    async def close(self) -> None:
        raise NotImplementedError

    async def __aenter__(self: Self) -> Self:
        return self

    async def __aexit__(self, *failure: object) -> None:
        await self.close()


class Stream(Closing, Generic[T]):
    """An iterator over a call. To leave it before its end, close it or use it as a scope."""

    def __init__(self, items: Iter[T]) -> None:
        self._items = items

    def __aiter__(self: SelfStream) -> SelfStream:
        return self

    async def __anext__(self) -> T:
        return await anext(self._items)

    async def close(self) -> None:
        await self._items.aclose()


class Inbox(Generic[T]):
    """What a background reader has received and the user has not taken. A full one holds the sender up."""

    def __init__(self, monitor: Monitor, weight_max: int) -> None:
        self.ended = False
        self.failure: BaseException | None = None
        self._monitor, self._weight_max = monitor, weight_max
        self._items: collections.deque[tuple[T, int]] = collections.deque()
        self._weight = 0

    async def put(self, item: T, weight: int) -> None:
        with self._monitor:
            await self._monitor.until(lambda: self._weight < self._weight_max or self.ended)
            if not self.ended:
                self._items.append((item, weight))
                self._weight += weight

    def end(self, failure: BaseException | None = None) -> None:
        """Only the first end counts."""
        with self._monitor:
            if not self.ended:
                self.ended, self.failure = True, failure

    async def get(self, timeout: Seconds | None) -> T | None:
        with self._monitor:
            patience = None if timeout is None else seconds(timeout)
            if not await self._monitor.until(lambda: self._items or self.ended, patience):
                raise errors.DeadlineExceeded(f"nothing came in {patience:g} s")
            if self._items:
                item, weight = self._items.popleft()
                self._weight -= weight
                return item
        if self.failure:
            raise self.failure
        return None


async def lines_of(read: Callable[[], Later[Chunk | None]], stream: StreamName | None) -> Iter[str]:
    lines = Lines()
    while chunk := await read():
        if stream in (None, chunk.stream):
            for line in lines.add(chunk):
                yield line
    for line in lines.finish():
        yield line
