"""Puts load on one proxy from another core, and counts the CPU time of the proxy's programs meanwhile."""

import os
import re
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

LOAD_CORE, PROXY_CORE = sorted(os.sched_getaffinity(0))[:2]
BULK_MIB, BULK_REQUESTS = 64, 24


@dataclass(frozen=True)
class Rate:
    """Of whatever was counted."""
    per_second: float
    per_cpu_second: float
    p99_ms: float = 0
    failures: int = 0


@dataclass
class Proxy:
    name: str
    url: str
    pids: list[int]
    enter: list[str] = field(default_factory=list)
    "Runs a command in its network."

    def threads(self) -> list[Path]:
        return [thread for pid in self.pids for thread in Path(f"/proc/{pid}/task").iterdir()]

    def pin(self) -> None:
        for thread in self.threads():
            os.sched_setaffinity(int(thread.name), {PROXY_CORE})

    def cpu_s(self) -> float:
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self.pids)  # As clock_getcpuclockid spells it.

    @property
    def address(self) -> str:
        return "127.0.0.1:" + self.url.rpartition(":")[2]

    def command(self, *argv: object) -> list[str]:
        return [*self.enter, "taskset", "-c", str(LOAD_CORE), *map(str, argv)]

    def h2load(self, path: str, *options: object) -> list[str]:
        return self.command("h2load", *options, "-H", f"authorization: Bearer {os.environ['BOTHY_TOKEN']}",
                            f"--connect-to={self.address}", self.url + path)

    def timed(self, argv: list[str]) -> tuple[str, float, float]:
        """Its output, the seconds that passed, and the proxy's CPU seconds."""
        self.pin()
        start_s, cpu_s = time.monotonic(), self.cpu_s()
        output = subprocess.run(argv, check=True, capture_output=True, text=True, timeout=300).stdout
        return output, time.monotonic() - start_s, self.cpu_s() - cpu_s

    def requests(self, scratch: Path, seconds: int = 2) -> Rate:
        log = scratch / "requests.log"
        log.unlink(missing_ok=True)
        report, _, cpu_s = self.timed(self.h2load("/", "-c", 16, "-m", 10, "-D", seconds, f"--log-file={log}"))
        good, failures = tally(report)
        times_us = sorted(int(line.split()[2]) for line in log.read_text().splitlines())
        return Rate(good / seconds, good / cpu_s, times_us[len(times_us) * 99 // 100] / 1000, failures)

    def bulk(self) -> Rate:
        report, seconds, cpu_s = self.timed(self.h2load("/bulk", "-c", 4, "-m", 1, "-n", BULK_REQUESTS))
        good, failures = tally(report)
        return Rate(good * BULK_MIB / seconds, good * BULK_MIB / cpu_s, failures=failures)

    def handshakes(self) -> Rate:
        client = self.command("openssl", "s_time", "-new", "-time", 1, "-connect", self.address)
        report, seconds, cpu_s = self.timed(client)
        count = int(re.findall(r"(\d+) connections in", report)[0])
        return Rate(count / seconds, count / cpu_s)


def tally(report: str) -> tuple[int, int]:
    """How many of h2load's requests succeeded, and how many did not."""
    good, failed = re.findall(r"(\d+) succeeded, (\d+) failed", report)[0]
    return int(good), int(failed)
