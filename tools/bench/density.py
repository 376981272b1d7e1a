"""Fills one node with idle workspaces. It measures a tenth of them and all as they are made, and then with a process
and a route in each.

Usage: density.py PROGRAMS CLUSTER_DIR COUNT. tools/bench/run sets them up.
"""

import sys
import time
from dataclasses import dataclass
from pathlib import Path

from machine import Node, Run, call, for_each, make_small_workspace, used_kib
from verdict import at_most, conclude

TARGET_KIB, TARGET_SLOWDOWN, TARGET_CORE_PERCENT = 1024, 1.5, 10
EACH_TENANT = 100  # One tenant may have only a quarter of the machine's process ids.
IDLE_S, SETTLE_S, RUNS = 20, 30, 300


@dataclass(frozen=True)
class Figures:
    kib: int
    core_share: float
    runs: dict[str, Run]


def tenant_of(number: int) -> str:
    return f"idle-{number // EACH_TENANT}"


def add(number: int) -> None:
    call("TenantService/Create", name=tenant_of(number))
    make_small_workspace(f"idle-{number}", tenant_of(number))


def save(number: int) -> None:
    """A new disk is stored after a minute anyway, and the node is not idle until then."""
    call("WorkspaceService/Save", tenant_of(number), workspace=f"idle-{number}")


def occupy(number: int) -> None:
    call("ProcessService/Start", tenant_of(number), workspace=f"idle-{number}", argv=["sleep", "infinity"])
    call("RouteService/Create", tenant_of(number), workspace=f"idle-{number}", port=8000)


def measure(node: Node, title: str, settle_s: int = SETTLE_S) -> Figures:
    time.sleep(settle_s)
    shares, kib = node.shares_while_idle(IDLE_S), used_kib()
    runs = {"A sandbox": node.repeat("sandbox", RUNS, pause_ms=50), "An exec": node.repeat("exec", RUNS, pause_ms=5),
            "Sandboxes back to back": node.repeat("sandbox", RUNS)}
    print(f"\n{title}: {kib >> 10} MiB in use; of a core,",
          ", ".join(f"{name} {share:.1%}" for name, share in shares.items()))
    print(f"{'`true` by':28} {'median ms':>10} {'p99 ms':>10} {'failures':>9}",
          *(f"{name:28} {run.median_ms:10.2f} {run.p99_ms:10.2f} {run.failures:9}" for name, run in runs.items()),
          sep="\n", flush=True)
    return Figures(kib, sum(shares.values()), runs)


def main(node: Node, count: int) -> None:
    node.repeat("sandbox", RUNS)
    empty = measure(node, "An empty node", 3)
    for first, end in (0, count // 10), (count // 10, count):
        for_each(add, range(first, end))
        for_each(save, range(first, end))
        kib = measure(node, f"{end:,} workspaces").kib - empty.kib
        at_most(f"KiB for each of {end:,} idle workspaces", kib / end, TARGET_KIB)
    for_each(occupy, range(count))
    for_each(save, range(count))
    full = measure(node, "Each with a process and a route")
    at_most(f"KiB for each of {count:,}, with a process and a route", (full.kib - empty.kib) / count, TARGET_KIB)
    for name, run in full.runs.items():
        at_most(f"{name} beside {count:,}, over an empty node", run.median_ms / empty.runs[name].median_ms,
                TARGET_SLOWDOWN, run.failures)
    at_most(f"Percent of a core, idle with {count:,}", 100 * full.core_share, TARGET_CORE_PERCENT)


if __name__ == "__main__":
    main(Node(Path(sys.argv[1]), Path(sys.argv[2])), int(sys.argv[3]))
    conclude()
