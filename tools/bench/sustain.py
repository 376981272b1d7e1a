"""Sandboxes for a long time: how many a second, and whether anything grows.

Usage: sustain.py PROGRAMS CLUSTER_DIR rate RUNC_BUNDLE SECONDS, or ... soak COUNT. tools/bench/run sets them up.
"""

import os
import sys
import time
from pathlib import Path

from machine import Node, busy_s, kib_in
from verdict import at_least, at_most, conclude

TARGET_OVER_RUNC = 8
SOAK_PARTS = 10
# From the second part to the last. Redis is left out: it keeps each sandbox's usage and audit entry.
GROWTH_MAX = 1.1


def rate(node: Node, bundle: str, seconds: str) -> None:
    print(f"\n{'`true` for ' + seconds + ' s':28} {'a second':>9} {'CPU ms each':>12} {'median ms':>10} "
          f"{'p99 ms':>8} failures")
    rates, failures, at_rest = [], 0, node.containers()
    for name, what, at_once in [("runc run", bundle, 1),
                                *((f"sandboxes, {n} at a time", "sandbox", n) for n in (1, 2, 16))]:
        start_s, start_busy_s = time.monotonic(), busy_s()
        run = node.repeat(what, seconds=int(seconds), at_once=at_once)
        while node.containers() > at_rest and time.monotonic() < start_s + 10 * int(seconds):
            time.sleep(0.05)
        rates.append(run.count / (time.monotonic() - start_s))
        failures += run.failures
        print(f"{name:28} {rates[-1]:9.1f} {(busy_s() - start_busy_s) * 1000 / run.count:12.1f} {run.median_ms:10.1f} "
              f"{run.p99_ms:8.1f} {run.failures:8}", flush=True)
        time.sleep(3)
    at_least("Sandboxes a second, over runc", rates[1] / rates[0], TARGET_OVER_RUNC, failures)


def soak(node: Node, count: str) -> None:
    pids = {name: pid for name, pid in node.pids().items() if name != "redis"}
    print(f"\n{'Sandboxes':>9} {'median ms':>10} {'p99 ms':>8} {'failures':>9} {'descriptors':>12} {'kernel MiB':>11}  "
          "anonymous MiB")
    rows, failures = [], 0
    for part in range(1, SOAK_PARTS + 1):
        run = node.repeat("sandbox", most=int(count) // SOAK_PARTS)
        time.sleep(3)
        memory = {name: kib / 1024 for name, kib in node.anonymous_kib().items() if name in pids}
        descriptors = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids.values())
        kernel_mib = kib_in("/proc/meminfo", "SUnreclaim", "Percpu", "KernelStack", "PageTables") / 1024
        rows.append((run.median_ms, descriptors, kernel_mib, sum(memory.values())))
        failures += run.failures
        print(f"{part * int(count) // SOAK_PARTS:9} {run.median_ms:10.2f} {run.p99_ms:8.1f} {run.failures:9} "
              f"{descriptors:12} {kernel_mib:11.0f} ", ", ".join(f"{name} {mib:.1f}" for name, mib in memory.items()),
              flush=True)
    growth = max(last / second for second, last in zip(rows[1], rows[-1]))
    at_most(f"The most that anything grew in {int(count):,} sandboxes", growth, GROWTH_MAX, failures)


if __name__ == "__main__":
    here = Node(Path(sys.argv[1]), Path(sys.argv[2]))
    if sys.argv[3] == "rate":
        rate(here, *sys.argv[4:])
    else:
        soak(here, *sys.argv[4:])
    conclude()
