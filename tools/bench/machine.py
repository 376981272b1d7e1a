"""What a cluster of one node uses of the machine, and calls to it that take no SDK."""

import contextlib
import hashlib
import http.client
import json
import os
import re
import select
import ssl
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

connections = threading.local()


def call(method: str, for_tenant: str = "", **request: Any) -> Any:
    """On this thread's own connection. It waits while the scheduler asks it to."""
    if not hasattr(connections, "own"):
        trust = ssl.create_default_context(cafile=os.environ["BOTHY_CA"])
        connections.own = http.client.HTTPSConnection(urlsplit(os.environ["BOTHY_URL"]).netloc, context=trust,
                                                      timeout=120)
    token = os.environ["BOTHY_ADMIN_TOKEN" if for_tenant or method.startswith("Tenant") else "BOTHY_TOKEN"]
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}",
               **({"Bothy-Tenant": for_tenant} if for_tenant else {})}
    if connections.own.sock and select.select([connections.own.sock], [], [], 0)[0]:
        connections.own.close()  # The edge has hung up, and the next request connects again.
    for _ in range(100):
        connections.own.request("POST", f"/bothy.v1.{method}", json.dumps(request), headers)
        answer = json.load(connections.own.getresponse())
        if answer.get("reason") != "RATE_LIMITED":
            break
        time.sleep(0.1)
    assert "reason" not in answer, answer
    return answer


def make_small_workspace(name: str, for_tenant: str = "", millicores: int = 20) -> None:
    """It stays awake. Its limits are so small that the node's overcommit has room for thousands."""
    call("WorkspaceService/Create", for_tenant, name=name, idle={"sleepAfter": "0s"},
         resources={"cpuMillicores": millicores, "memoryBytes": 16 << 20, "diskBytes": 16 << 20})


def for_each(act: Callable[[int], object], numbers: range) -> None:
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(act, numbers))


def kib_in(path: str, *names: str) -> int:
    text = Path(path).read_text()
    return sum(int(re.findall(rf"(?m)^{name}:\s+(\d+)", text)[0]) for name in names)


def used_kib() -> int:
    """All that is in use but for files' cached pages. The kernel's own counts whole, even what it could give back."""
    return kib_in("/proc/meminfo", "MemTotal", "Shmem") - kib_in("/proc/meminfo", "MemFree", "Buffers", "Cached")


def busy_s() -> float:
    """Of every core."""
    user, nice, system, _, _, interrupts, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + interrupts + soft) / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Run:
    count: int
    failures: int
    median_ms: float
    p99_ms: float


@dataclass
class Node:
    programs: Path
    cluster: Path

    def pids(self) -> dict[str, int]:
        status = subprocess.check_output([self.programs / "bothy", "status", "--json", "--dir", self.cluster])
        return {each["name"]: each["pid"] for each in json.loads(status)["programs"]}

    def cpu_s(self) -> dict[str, float]:
        return {name: time.clock_gettime(~pid << 3 | 2) for name, pid in self.pids().items()}

    def shares_while_idle(self, seconds: float) -> dict[str, float]:
        """Of a core, for each program."""
        before = self.cpu_s()
        time.sleep(seconds)
        return {name: (spent - before[name]) / seconds for name, spent in self.cpu_s().items()}

    def anonymous_kib(self) -> dict[str, int]:
        return {name: kib_in(f"/proc/{pid}/status", "RssAnon") for name, pid in self.pids().items()}

    def containers(self) -> int:
        """Those that are sandboxes, or workspaces, and so not those that are made ahead."""
        key = hashlib.sha256(bytes(self.cluster.resolve() / "data/n1/runtime")).hexdigest()[:16]
        count = 0
        for entry in Path("/run/bothy-containers", key).glob("*.entry"):
            with contextlib.suppress(OSError):
                count += b"\nblank " not in entry.read_bytes()
        return count

    def repeat(self, what: str, most: int = 100_000, seconds: int = 3600, at_once: int = 1, pause_ms: int = 0) -> Run:
        """`true` in a sandbox, by exec in the workspace `bench`, or by runc in that bundle."""
        argv = [self.programs / "bothy-bench-rate", most, seconds, at_once, what, *[pause_ms] * bool(pause_ms)]
        return Run(**json.loads(subprocess.check_output([str(word) for word in argv])))
