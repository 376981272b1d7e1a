"""For the Python SDK's own tests: a proxy that breaks connections, and a way to put one test to both clients."""

import asyncio
import contextlib
import functools
import inspect
import select
import socket
import struct
import threading

import bothy
import bothy.aio
import pytest
from harness import SLOWNESS, unique


class FlakyProxy:
    """Relays TCP from a port of loopback to another."""

    def __init__(self, port):
        self.cuts = 0
        self.refusing = False
        self._port, self._every, self._stop = port, {}, False
        self._generation = 0
        self._losing = None
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"https://localhost:{self._listener.getsockname()[1]}"
        self._threads = [threading.Thread(target=self._accept)]
        self._threads[0].start()

    def close(self):
        self._stop = True
        self._listener.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        self._listener.close()

    def cut(self):
        """Resets every connection."""
        self._generation += 1

    def cut_every(self, times=1000, **byte_counts):
        """Resets a connection once it has carried so many bytes `up` or `down`."""
        self._every, self._cuts_max = byte_counts, self.cuts + times

    def lose_answer(self, done):
        """Passes nothing down from now on, and resets the connection as soon as done() holds."""
        self._losing = done

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                self._threads.append(threading.Thread(target=self._relay, args=[self._listener.accept()[0]]))
                self._threads[-1].start()

    def _relay(self, near):
        with near, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as far:
            for end in near, far:
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                end.settimeout(30 * SLOWNESS)
            generation, carried = self._generation, {"up": 0, "down": 0}
            while not self._stop and not self.refusing and generation == self._generation:
                for end in select.select([near, far], [], [], 0.01)[0]:
                    way, data = "up" if end is near else "down", end.recv(16384)
                    if not data:
                        return
                    if way == "up" or not self._losing:
                        (far if end is near else near).sendall(data)
                    carried[way] += len(data)
                if self._losing and self._losing():
                    self._losing = None
                    break
                if any(carried[way] > most and self.cuts < self._cuts_max for way, most in self._every.items()):
                    break
            self.cuts += 1


class Driven:
    """An object of bothy.aio, which lives in a loop in another thread, behind the blocking client's manners."""

    def __init__(self, loop, target):
        self._loop, self._target = loop, target

    def _wrap(self, value):
        if isinstance(value, list):
            return [self._wrap(item) for item in value]
        is_ours = type(value).__module__.startswith("bothy.aio") or inspect.isasyncgen(value)
        return Driven(self._loop, value) if is_ours else value

    def _run(self, function, *arguments, **options):
        async def run():
            value = function(*(each._target if isinstance(each, Driven) else each for each in arguments), **options)
            return await value if inspect.isawaitable(value) else value
        return self._wrap(asyncio.run_coroutine_threadsafe(run(), self._loop).result(120 * SLOWNESS))

    def __getattr__(self, name):
        value = getattr(self._target, name)
        return functools.partial(self._run, value) if callable(value) else self._wrap(value)

    def __enter__(self):
        return self.__aenter__()

    def __exit__(self, *failure):
        return self.__aexit__(*failure)

    def __iter__(self):
        return self

    def __next__(self):
        try:
            return self.__anext__()
        except StopAsyncIteration:
            raise StopIteration from None


@pytest.fixture(scope="module", params=["sync", "aio"])
def make_client(request):
    """Takes the arguments of Client. Every client is closed after the module."""
    loop, complaints = asyncio.new_event_loop(), []
    loop.set_exception_handler(lambda _, context: complaints.append(context))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        with contextlib.ExitStack() as clients:
            yield lambda **options: clients.enter_context(
                bothy.Client(**options) if request.param == "sync" else Driven(loop, bothy.aio.Client(**options)))
    finally:
        asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
    # gRPC has one socket to wake all loops, and the one that comes second to read it complains.
    assert not [each for each in complaints if not isinstance(each.get("exception"), BlockingIOError)], complaints


@pytest.fixture(scope="module")
def sdk(make_client, cluster):
    return make_client(**cluster.settings())


@pytest.fixture(scope="module")
def box(sdk):
    """One workspace for the module."""
    with sdk.sandbox() as shared:
        yield shared


@pytest.fixture
def here(box):
    """A new directory in it."""
    return box.files.makedirs(unique("dir")).path


@pytest.fixture
def proxy(cluster):
    with contextlib.closing(FlakyProxy(cluster.port)) as flaky:
        yield flaky


@pytest.fixture
def flaky(make_client, cluster, proxy):
    """A client through the proxy, connected already."""
    client = make_client(**cluster.settings(url=proxy.url))
    client.tokens.identify()
    yield client
    client.close()
