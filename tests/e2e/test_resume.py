"""Commands outlive a break anywhere between them and their client, and no byte of theirs is lost or repeated."""

import contextlib
import os
import queue
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import bothy
import grpc
import pytest
from bothy.v1 import process_pb2
from harness import SLOWNESS, eventually, unique
from host import MIB, processes_with

WORKSPACES = 50
# Of those, the ones whose foreground command writes so much that some is always on its way. The others' three commands
# write 16 KiB a second each: many more messages would leave this one Python process behind.
FLOODS = 3
# Numbered records with every byte value in them, to both streams, until there is a file named `done` or ten minutes
# have passed. It then says how many it wrote, and waits if it is a service, which would otherwise be started again.
WRITER = r"""
($marker, $kind, $pause, $copies) = @ARGV; $body = pack("C*", 0 .. 255) x $copies; $| = 1; $count = 0;
until (-e "done" or time - $^T > 600) {
    print STDOUT "out $$ $count $body"; print STDERR "err $$ $count\n"; $count++; select undef, undef, undef, $pause }
print STDERR "wrote $count."; sleep 600 if $kind eq "service"
"""


def writer(marker, kind, pause=1, copies=64):
    return ["perl", "-e", WRITER, marker, kind, str(pause), str(copies)]


class Reader(threading.Thread):
    """Takes all of one writer's output."""

    def __init__(self, chunks, pid, copies=64, ends=True):
        super().__init__(daemon=True)
        self.chunks, self.pid, self.copies, self.ends = chunks, pid, copies, ends
        self.got, self.failure = {"stdout": bytearray(), "stderr": bytearray()}, None
        self.start()

    def run(self):
        try:
            for chunk in self.chunks:
                assert (chunk.offset_bytes, chunk.dropped_bytes) == (len(self.got[chunk.stream]), 0)
                self.got[chunk.stream] += chunk.data
        except Exception as failure:
            self.failure = failure

    def records(self):
        if self.failure:
            raise self.failure
        return self.got["stderr"].count(b"\n")

    def assert_exact(self):
        self.join(60 * SLOWNESS)
        assert self.records() and not self.is_alive()
        count, body = int(self.got["stderr"].rsplit(b" ", 1)[1][:-1]), bytes(range(256)) * self.copies
        lines = b"".join(b"err %d %d\n" % (self.pid, n) for n in range(count))
        assert self.got["stderr"] == lines + b"wrote %d." % count
        is_exact = self.got["stdout"] == b"".join(b"out %d %d %b" % (self.pid, n, body) for n in range(count))
        assert is_exact
        assert not self.ends or self.chunks.exited.exit_code == 0


def await_more(readers, what):
    """Until each has had records that were written after this call, or that waited for it."""
    marks = [(reader, reader.records() + 2) for reader in readers]
    eventually(lambda: all(reader.records() >= mark for reader, mark in marks), what, seconds=60)


def writers_with(marker):
    return sorted(processes_with(f"\0{marker}\0"))


def test_kill_9_of_the_nodelet_under_50_busy_workspaces_ends_no_process_and_spoils_no_output(own_cluster, own_client):
    marker = unique("writer")

    def set_to_work(number):
        ws = own_client.workspaces.create(resources=bothy.Resources(cpu_millicores=250, memory_bytes=32 * MIB,
                                                                    disk_bytes=16 * MIB))
        pause, copies = (0.05, 512) if number < FLOODS else (1, 64)
        # With no window of its own, only the cluster's can save it.
        foreground = ws.exec(writer(marker, "foreground", pause, copies), resume_window=0)
        detached = ws.spawn(writer(marker, "detached"))
        service = ws.services.create("writer", writer(marker, "service"))
        return ws, [Reader(foreground, foreground.pid, copies), Reader(detached.output(follow=True), detached.pid),
                    Reader(ws.services.logs("writer", follow=True), service.pid, ends=False)]

    def finish(ws):
        ws.files.write_text("done", "")
        service = ws.services.get("writer")
        assert (service.state, service.restart_count) == ("ready", 0)
        eventually(lambda: b"wrote" in readers_of[ws][2].got["stderr"], "the service's last words", seconds=60)
        ws.services.delete("writer")

    with ThreadPoolExecutor(8) as pool:
        readers_of = dict(pool.map(set_to_work, range(WORKSPACES)))
        readers = [reader for three in readers_of.values() for reader in three]
        await_more(readers, "every stream to flow")
        pids = writers_with(marker)
        assert len(pids) == 3 * WORKSPACES
        for kills in (1, 2):
            own_cluster.restart("nodelet")
            eventually(lambda: all(three[0].failure or three[0].chunks.reconnects >= kills
                                   for three in readers_of.values()), "every command to be taken up", seconds=60)
            await_more(readers, "every stream to flow again")
            assert writers_with(marker) == pids
        list(pool.map(finish, readers_of))
    for reader in readers:
        reader.assert_exact()


def test_restart_of_the_edge_or_the_nodelet_however_it_ends_spares_commands_and_their_input(own_cluster, own_client):
    ws, marker, sent = own_client.workspaces.create(), unique("writer"), bytearray()
    foreground = ws.exec(writer(marker, "foreground", 0.02), resume_window=0)
    detached = ws.spawn(writer(marker, "d", 0.02))
    readers = [Reader(foreground, foreground.pid), Reader(detached.output(follow=True), detached.pid)]
    restarts_are_over = threading.Event()

    def endless_input():
        while not restarts_are_over.wait(0.01) and len(sent) < 64 * MIB:
            sent.extend(block := os.urandom(20000))
            yield block

    with ThreadPoolExecutor() as pool:
        echo = pool.submit(lambda: b"".join(chunk.data for chunk in ws.exec(["cat"], stdin=endless_input())))
        try:
            for program, ending in (("edge", signal.SIGKILL), ("edge", signal.SIGTERM), ("nodelet", signal.SIGTERM),
                                    ("nodelet", signal.SIGKILL)):
                await_more(readers, "the streams to flow")
                reconnects = foreground.reconnects
                os.kill(own_cluster.pid(program), ending)
                eventually(lambda: readers[0].failure or foreground.reconnects > reconnects, f"the next {program}", 30)
            await_more(readers, "the streams to flow again")
        finally:
            restarts_are_over.set()
        is_echoed_exactly = echo.result() == sent
    assert is_echoed_exactly and sent
    ws.files.write_text("done", "")
    for reader in readers:
        reader.assert_exact()


def test_run_that_is_repeated_after_a_crash_of_the_nodelet_runs_once(own_cluster, own_client):
    ws = own_client.workspaces.create()
    script = "echo ran >> count; cat; until [ -e go ]; do sleep 0.05; done; echo after; exit 3"
    with ThreadPoolExecutor() as pool:
        run = pool.submit(ws.run, script, stdin="before\n", unary=True, timeout=60)
        eventually(lambda: ws.files.exists("count"), "the command to start")
        own_cluster.restart("nodelet")
        ws.files.write_text("go", "")
        assert (run.result().exit_code, run.result().stdout) == (3, "before\nafter\n")
    assert ws.files.read_text("count") == "ran\n"


class Wire:
    """A TCP relay on loopback to the edge, whose connections can be cut."""

    def __init__(self, port):
        self.listener, self.sockets = socket.create_server(("127.0.0.1", 0)), []
        self.url = f"https://localhost:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.serve, args=(port,), daemon=True).start()

    def serve(self, port):
        with contextlib.suppress(OSError):
            while True:
                pair = self.listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                self.sockets += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self.copy, args=ends, daemon=True).start()

    @staticmethod
    def copy(source, sink):
        with contextlib.suppress(OSError), source:
            while data := source.recv(65536):
                sink.sendall(data)

    def cut(self):
        doomed, self.sockets = self.sockets, []
        for each in doomed:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.cut()


@pytest.fixture
def wire(cluster):
    with contextlib.closing(Wire(cluster.port)) as opened:
        yield opened


def test_streams_resume_after_the_clients_connection_breaks(cluster, ws, wire):
    marker = unique("writer")
    far = cluster.client(url=wire.url).workspace(ws.id)
    foreground, detached = far.exec(writer(marker, "foreground", 0.005, 256)), far.spawn(writer(marker, "d", 0.02))
    service = far.services.create("writer", writer(marker, "service", 0.02))
    readers = [Reader(foreground, foreground.pid, 256), Reader(detached.output(follow=True), detached.pid),
               Reader(far.services.logs("writer", follow=True), service.pid, ends=False)]
    for cuts in (1, 2, 3):
        await_more(readers, "the streams to flow")
        wire.cut()
        eventually(lambda: readers[0].failure or foreground.reconnects >= cuts, "the command to be taken up")
    ws.files.write_text("done", "")
    eventually(lambda: b"wrote" in readers[2].got["stderr"], "the service's last words")
    ws.services.delete("writer")
    for reader in readers:
        reader.assert_exact()


def test_cancel_kills_at_once_or_after_the_window_even_with_input_backed_up(ws, stubs):
    for window_s in (0, 1):
        marker, requests = unique("deaf"), queue.Queue()
        first = process_pb2.ProcessServiceExecRequest(workspace=ws.id, shell=f"sleep 600; : {marker}")
        first.resume_window.FromSeconds(window_s)
        for request in (first, *[process_pb2.ProcessServiceExecRequest(stdin=bytes(MIB))] * 32, None):
            requests.put(request)
        call = stubs.process.Exec(iter(requests.get, None))
        process = ws.process(next(call).started.process_id)
        time.sleep(0.3)
        assert requests.qsize() > 1
        cancelled = time.monotonic()
        call.cancel()
        with pytest.raises(grpc.RpcError):
            next(call)
        assert process.wait(timeout=30).interruption.reason == "CANCELED"
        assert time.monotonic() - cancelled >= window_s * 0.9 and not processes_with(marker)
