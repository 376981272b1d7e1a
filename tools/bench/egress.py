"""Measures the gateway beside HAProxy in TCP mode, and how soon each client fails when it is refused.

Usage: egress.py BIN_DIR CLUSTER_DIR WORKSPACE ROUNDS. tools/bench/run sets the cluster and the workspace up.
"""

import concurrent.futures
import contextlib
import ctypes
import json
import os
import socket
import statistics
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from verdict import at_least, at_most, conclude

BIN, CLUSTER, WORKSPACE, ROUNDS = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], int(sys.argv[4])
HOST, ORIGIN_PORT, DNS_PORT, SECONDS = "origin.test", 8001, 8053, 2
HAPROXY_CONFIG = Path(__file__).parent / "peers/haproxy-tcp.cfg"
CLONE_NEWNET = 0x40000000
# The request, the clients at once, and what one answer counts for.
LOADS = {"MiB/s, 1 stream": ("bulk", 1, 64), "MiB/s, 8 streams": ("bulk", 8, 64),
         "connections/s, 1 client": ("small", 1, 1), "connections/s, 32 clients": ("small", 32, 1)}
REFUSED = {
    "curl": "curl https://refused.test",
    "pip": "pip install tiny",
    "npm": "npm install tiny",
    "git": "git clone https://refused.test/tiny.git",
    "apt": "sudo apt-get update --error-on=any",
    "fetch": "node -e 'fetch(\"https://refused.test\")'",
    "raw TCP": "exec 3<>/dev/tcp/refused.test/5432",
}


def bothy(*words: object) -> str:
    return subprocess.run([BIN / "bothy", *map(str, words)], stdout=subprocess.PIPE, text=True, check=True).stdout


def answer_dns(server: socket.socket) -> None:
    """Every name is 127.0.0.1, for half a minute."""
    while True:
        query, sender = server.recvfrom(512)
        end = query.index(0, 12) + 5
        records = [b"\xc0\x0c" + struct.pack("!HHIH4B", 1, 1, 30, 4, 127, 0, 0, 1)] * (query[end - 3] == 1)
        server.sendto(query[:2] + struct.pack("!5H", 0x8180, 1, len(records), 0, 0) + query[12:end] + b"".join(records),
                      sender)


@contextlib.contextmanager
def running(*argv: object, listener: int = 0, threads: int = 0) -> Iterator[None]:
    with subprocess.Popen([*map(str, argv)], pass_fds=[listener],
                          env={"LISTENER": str(listener), "THREADS": str(threads)}) as program:
        try:
            yield
        finally:
            program.kill()


def listen_inside() -> socket.socket:
    network = bothy("exec", WORKSPACE, "--", "readlink", "/proc/self/ns/net").strip()

    def is_inside(path: Path) -> bool:
        with contextlib.suppress(OSError):
            return os.readlink(path) == network
        return False

    def listen() -> socket.socket:
        with next(filter(is_inside, Path("/proc").glob("[0-9]*/ns/net"))).open() as namespace:
            if ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) != 0:
                sys.exit("cannot enter the workspace's network namespace")
        return socket.create_server(("127.0.0.1", 0), backlog=4096)
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        return thread.submit(listen).result()


def compare(ways: dict[str, tuple[str, int]]) -> None:
    print(f"{'':28}" + "".join(f"{name:>20}" for name in ways))
    ratios = {}
    for title, (kind, clients, worth) in LOADS.items():
        rates: dict[str, list[float]] = {name: [] for name in ways}
        for _ in range(ROUNDS):
            for name, (address, port) in ways.items():
                rates[name].append(worth * float(bothy("exec", WORKSPACE, "--", "./bothy-bench-dial", address, port,
                                                       HOST, kind, clients, SECONDS)))
        ours, *theirs = map(statistics.median, rates.values())
        ratios[title] = ours / max(theirs)
        print(f"{title:28}" + "".join(f"{rate:20.0f}" for rate in (ours, *theirs)))
    for title, ratio in ratios.items():
        at_least(f"Egress: {title}, over HAProxy's better", ratio, 1)


def time_refusals() -> None:
    for name, command in REFUSED.items():
        seconds, unlisted = [], 0
        for _ in range(ROUNDS):
            start = time.monotonic()
            answer = subprocess.run([BIN / "bothy", "exec", WORKSPACE, "--json", "-c", command], capture_output=True)
            seconds.append(time.monotonic() - start)
            unlisted += answer.returncode == 0 or not json.loads(answer.stdout)["denials"]
        at_most(f"Seconds for {name} to be refused", statistics.median(seconds), 1, unlisted)


def main() -> None:
    with contextlib.ExitStack() as stack:
        dns = socket.socket(type=socket.SOCK_DGRAM)
        dns.bind(("127.0.0.1", DNS_PORT))
        threading.Thread(target=answer_dns, args=[dns], daemon=True).start()
        with (CLUSTER / "config/gateway-n1.yaml").open("a") as config:
            config.write(f"dns_servers: 127.0.0.1:{DNS_PORT}\nopen: 127.0.0.1:{ORIGIN_PORT}\n")
        bothy("up", "--dir", CLUSTER, "--restart")
        bothy("egress", "allow", WORKSPACE, HOST)
        stack.enter_context(running(BIN / "bothy-bench-origin", ORIGIN_PORT))
        stand_in = bothy("exec", WORKSPACE, "--", "python", "-c",
                         f"import socket; print(socket.gethostbyname('{HOST}'))")
        ways = {"bothy": (stand_in.strip(), ORIGIN_PORT)}
        for threads in 1, 2:
            listener = stack.enter_context(listen_inside())
            stack.enter_context(running("/usr/sbin/haproxy", "-db", "-f", HAPROXY_CONFIG,
                                        listener=listener.fileno(), threads=threads))
            ways[f"HAProxy, threads: {threads}"] = listener.getsockname()
        compare(ways)
        time_refusals()


if __name__ == "__main__":
    main()
    conclude()
