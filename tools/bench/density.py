"""Fills one node with idle workspaces, and measures it at a tenth and when full. Each has a process and a route.

Usage: density.py PROGRAMS CLUSTER_DIR COUNT. tools/bench/run sets them up.
"""

import sys
import time
from dataclasses import dataclass
from pathlib import Path

from machine import Node, busy_s, call, for_each, make_small_workspace, used_kib
from verdict import at_most, conclude

TARGET_KIB, TARGET_SLOWDOWN, TARGET_CORE_PERCENT = 1024, 1.5, 10
EACH_TENANT = 100  # One tenant may have only a quarter of the machine's process ids.
IDLE_S, SETTLE_S, RUNS = 20, 70, 300  # By then each disk has been stored.


@dataclass(frozen=True)
class Figures:
    kib: int
    core_share: float
    start_ms: float
    exec_ms: float
    failures: int


def add(number: int) -> None:
    tenant, name = f"idle-{number // EACH_TENANT}", f"idle-{number}"
    call("TenantService/Create", name=tenant)
    make_small_workspace(name, tenant)
    call("ProcessService/Start", tenant, workspace=name, argv=["sleep", "infinity"])
    call("RouteService/Create", tenant, workspace=name, port=8000)


def measure(node: Node, count: int) -> Figures:
    time.sleep(SETTLE_S if count else 0)
    before_s = busy_s()
    shares = node.shares_while_idle(IDLE_S)
    machine_share, kib = (busy_s() - before_s) / IDLE_S, used_kib()
    starts, execs = node.repeat("sandbox", RUNS), node.repeat("exec", RUNS)
    failures = starts.failures + execs.failures
    print(f"{count:10} {kib >> 10:9} {starts.median_ms:9.2f} {starts.p99_ms:7.1f} {execs.median_ms:8.2f} "
          f"{execs.p99_ms:7.1f} {failures:9} {machine_share:8.1%} ",
          ", ".join(f"{name} {share:.1%}" for name, share in shares.items()), flush=True)
    return Figures(kib, sum(shares.values()), starts.median_ms, execs.median_ms, failures)


def main(node: Node, count: int) -> None:
    print(f"\n{'Workspaces':10} {'used MiB':>9} {'start ms':>9} {'p99':>7} {'exec ms':>8} {'p99':>7} {'failures':>9} "
          f"{'idle CPU':>8}  of which")
    node.repeat("sandbox", RUNS)
    empty, sizes = measure(node, 0), {}
    for first, end in (0, count // 10), (count // 10, count):
        for_each(add, range(first, end))
        sizes[end] = measure(node, end)
    for size, figures in sizes.items():
        at_most(f"KiB for each of {size:,} idle workspaces", (figures.kib - empty.kib) / size, TARGET_KIB)
    full = sizes[count]
    at_most(f"A sandbox beside {count:,}, over none", full.start_ms / empty.start_ms, TARGET_SLOWDOWN, full.failures)
    at_most(f"An exec beside {count:,}, over none", full.exec_ms / empty.exec_ms, TARGET_SLOWDOWN, full.failures)
    at_most(f"Percent of a core, idle with {count:,}", 100 * full.core_share, TARGET_CORE_PERCENT)


if __name__ == "__main__":
    main(Node(Path(sys.argv[1]), Path(sys.argv[2])), int(sys.argv[3]))
    conclude()
