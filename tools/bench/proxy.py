"""The edge beside nginx and HAProxy, and then with many routes, many connections, restarts and a remote node.

Usage: proxy.py BOTHY CLUSTER_DIR WORKSPACE SCRATCH_DIR ROUNDS. tools/bench/run sets them up.
"""

import contextlib
import os
import re
import shutil
import signal
import socket
import ssl
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import h2.connection
import h2.events
from load import LOAD_CORE, Proxy, Rate, tally
from machine import Node, call, for_each, make_small_workspace
from verdict import at_least, at_most, conclude

TARGET_OVER_NGINX, TARGET_OVER_HAPROXY, TARGET_WITH_ROUTES, TARGET_IDLE_KIB = 1.2, 1, 0.95, 64
ROUTES, ROUTES_PER_WORKSPACE, IDLE_CONNECTIONS = 10_000, 125, 5_000
PEERS = Path(__file__).resolve().parent / "peers"
TRUST = ssl.create_default_context(cafile=os.environ["BOTHY_CA"])


class Cluster:
    def __init__(self, program: str, directory: Path, workspace: str) -> None:
        self.program, self.dir, self.workspace = program, directory, workspace
        self.url = self.cli("expose", workspace, "8000", "--name", "app").strip()

    def cli(self, *argv: str) -> str:
        return subprocess.run([self.program, *argv], check=True, capture_output=True, text=True).stdout

    def pids(self) -> dict[str, int]:
        return Node(Path(self.program).parent, self.dir).pids()

    def proxy(self, name: str = "bothy") -> Proxy:
        """Every program of the cluster, Redis too."""
        return Proxy(name, self.url, list(self.pids().values()))

    def configure(self, name: str, **settings: object) -> None:
        config = self.dir / "config" / f"{name}.yaml"
        kept = re.sub(f"(?m)^({'|'.join(settings)}):.*\n", "", config.read_text())
        config.write_text(kept + "".join(f"{key}: {value}\n" for key, value in settings.items()))
        self.cli("up", "--dir", str(self.dir), "--restart")

    def setting(self, name: str, pattern: str) -> str:
        return str(re.findall(pattern, (self.dir / "config" / f"{name}.yaml").read_text())[0])


@contextlib.contextmanager
def peers(cluster: Cluster, scratch: Path) -> Iterator[list[Proxy]]:
    """In the workspace's network, so that all three reach the very same app."""
    origin = subprocess.check_output(["pgrep", "--newest", "-f", r"^\./bothy-bench-origin"])
    enter = ["nsenter", "--net", "--target", origin.decode().strip()]
    files = [cluster.dir / cluster.setting("edge", rf"{key}_file: (\S+)") for key in ("certificate", "private_key")]
    (scratch / "both.pem").write_text("".join(file.read_text() for file in files))
    shutil.copy(PEERS / "nginx.conf", scratch)
    commands = {"nginx": ["nginx", "-e", "stderr", "-p", str(scratch), "-c", "nginx.conf"],
                "HAProxy": ["haproxy", "-db", "-f", str(PEERS / "haproxy.cfg")]}
    with contextlib.ExitStack() as running:
        started = []
        for port, (name, argv) in enumerate(commands.items(), 9001):
            program = running.enter_context(subprocess.Popen([*enter, *argv], cwd=scratch))
            running.callback(program.kill)
            started.append(Proxy(name, f"https://app.bothy.localhost:{port}", [program.pid], enter))
        time.sleep(1)
        yield started


def compare(title: str, proxies: list[Proxy], measure: Callable[[Proxy], Rate], rounds: int) -> list[list[Rate]]:
    """They take turns. Prints the median of each figure and the sum of the failures, and returns the rounds."""
    taken = [[measure(proxy) for proxy in proxies] for _ in range(rounds)]
    print(f"\n{title:28} {'a second':>10} {'a CPU second':>13} {'p99 ms':>8} {'failures':>9}")
    for proxy, rates in zip(proxies, zip(*taken)):
        wall, cpu, p99 = (statistics.median(getattr(rate, name) for rate in rates)
                          for name in ("per_second", "per_cpu_second", "p99_ms"))
        print(f"{proxy.name:28} {wall:10.0f} {cpu:13.0f} {f'{p99:.1f}' if p99 else '':>8} "
              f"{sum(rate.failures for rate in rates):9}", flush=True)
    return taken


def add_routes(index: int) -> None:
    name = f"other-{index}"
    make_small_workspace(name)
    call("WorkspaceService/Stop", workspace=name)
    for port in range(1, ROUTES_PER_WORKSPACE + 1):
        call("RouteService/Create", workspace=name, port=port, name=f"{name}-{port}")


def open_idle(cluster: Cluster, index: int) -> ssl.SSLSocket:
    """One that has had a request answered by the app. They come from many addresses, since one may not have so many."""
    url, http2 = urlsplit(cluster.url), h2.connection.H2Connection()
    plain = socket.create_connection(("127.0.0.1", url.port or 443), 30, (f"127.0.0.{2 + index % 50}", 0))
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection = TRUST.wrap_socket(plain, server_hostname=url.hostname)
    http2.initiate_connection()
    http2.send_headers(1, [(":method", "GET"), (":scheme", "https"), (":authority", url.netloc), (":path", "/"),
                           ("authorization", f"Bearer {os.environ['BOTHY_TOKEN']}")], end_stream=True)
    events: list[Any] = []
    while not any(isinstance(event, h2.events.StreamEnded) for event in events):
        connection.sendall(http2.data_to_send())
        data = connection.recv(65536)
        assert data, "the edge closed a connection"
        events += http2.receive_data(data)
    assert any((b":status", b"200") in getattr(event, "headers", ()) for event in events)
    return connection


def idle_kib(cluster: Cluster) -> float:
    def resident_kib() -> int:
        return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{cluster.pids()['edge']}/status").read_text())[0])

    TRUST.set_alpn_protocols(["h2"])
    before = resident_kib()
    with contextlib.ExitStack() as held:
        for index in range(IDLE_CONNECTIONS):
            held.enter_context(open_idle(cluster, index))
        TRUST.set_alpn_protocols(["http/1.1"])
        return (resident_kib() - before) / IDLE_CONNECTIONS


def disturb(cluster: Cluster) -> tuple[int, int]:
    pids, certificate = cluster.pids(), cluster.dir / cluster.setting("edge", r"certificate_file: (\S+)")
    with subprocess.Popen(cluster.proxy().h2load("/", "-c", 16, "-m", 10, "-D", 6), stdout=subprocess.PIPE,
                          text=True) as load:
        time.sleep(1)
        certificate.write_text(certificate.read_text() + "\n")
        os.kill(pids["edge"], signal.SIGHUP)
        time.sleep(1)
        os.kill(pids["scheduler"], signal.SIGKILL)
        report = load.communicate(timeout=60)[0]
    assert cluster.pids()["scheduler"] not in (0, pids["scheduler"])
    return tally(report)


def main(program: str, directory: str, workspace: str, scratch_dir: str, rounds_text: str) -> None:
    cluster, scratch, rounds = Cluster(program, Path(directory), workspace), Path(scratch_dir), int(rounds_text)
    cluster.configure("edge", workers=1)
    cluster.cli("exec", workspace, "-d", "--", "taskset", "-c", str(LOAD_CORE), "./bothy-bench-origin", "8000")
    cluster.cli("wait", workspace, "--port", "8000")
    kib = idle_kib(cluster)  # First, while the edge has no freed memory to use again.
    at_most(f"KiB for each of {IDLE_CONNECTIONS:,} idle connections", kib, TARGET_IDLE_KIB)

    def over_peers(title: str, proxies: list[Proxy]) -> list[float]:
        """Round by round, since the machine's own speed drifts."""
        taken = compare(title, proxies, lambda proxy: proxy.requests(scratch), rounds)
        ratios = [[rates[0].per_cpu_second / rates[at].per_cpu_second for rates in taken]
                  for at in range(1, len(proxies))]
        print("The rounds' ratios lie between", "; ".join(f"{min(each):.2f} and {max(each):.2f}" for each in ratios))
        return [0 if any(ours.failures for ours, *_ in taken) else statistics.median(each) for each in ratios]

    with peers(cluster, scratch) as others:
        proxies = [cluster.proxy(), *others]
        ratio, over_haproxy = over_peers("Requests", proxies)
        at_least("Edge requests, over HAProxy", over_haproxy, TARGET_OVER_HAPROXY)
        at_least("Edge requests, over nginx", ratio, TARGET_OVER_NGINX)
        compare("Handshakes", proxies, Proxy.handshakes, min(rounds, 5))
        compare("MiB in bulk", proxies, Proxy.bulk, min(rounds, 3))

        for_each(add_routes, range(ROUTES // ROUTES_PER_WORKSPACE))
        kept = over_peers(f"Requests, {ROUTES} routes", proxies[:2])[0] / ratio
        at_least(f"Edge requests with {ROUTES:,} routes, over with one", kept, TARGET_WITH_ROUTES)

    good, failed = disturb(cluster)
    at_most(f"Failed of {good + failed:,} requests, across a reload and a restart", failed, 0, failures=not good)

    cluster.configure("nodelet-n1", listen="tls://127.0.0.1:9003",
                      edges={"edge": cluster.setting("scheduler", r"edges:\s+\S+: (\w+)")})
    compare("Requests", [cluster.proxy("bothy, relayed")], lambda proxy: proxy.requests(scratch), min(rounds, 3))
    compare("MiB in bulk", [cluster.proxy("bothy, relayed")], Proxy.bulk, 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
    conclude()
