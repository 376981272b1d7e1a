"""Fills one node with idle workspaces, each with a process and a route, and measures it at a tenth and when full.

Usage: density.py PROGRAMS CLUSTER_DIR COUNT. tools/bench/run sets them up.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from machine import Node, busy_s, call, judge, used_kib

TARGET_KIB, TARGET_SLOWDOWN, TARGET_CORE_SHARE = 1024, 1.5, 0.1
EACH_TENANT = 100  # One tenant may have only a quarter of the machine's process ids.
IDLE_S, SETTLE_S, RUNS = 20, 70, 300  # By then each disk has been stored.


def add(number: int) -> None:
    """With limits so small that the node's overcommit has room for them all."""
    tenant, name = f"idle-{number // EACH_TENANT}", f"idle-{number}"
    call("TenantService/Create", name=tenant)
    call("WorkspaceService/Create", tenant, name=name, idle={"sleepAfter": "0s"},
         resources={"cpuMillicores": 20, "memoryBytes": 16 << 20, "diskBytes": 16 << 20})
    call("ProcessService/Start", tenant, workspace=name, argv=["sleep", "infinity"])
    call("RouteService/Create", tenant, workspace=name, port=8000)


def measure(node: Node, count: int) -> tuple[int, float, float, float]:
    """Memory, the share of a core, and the two medians."""
    time.sleep(SETTLE_S if count else 0)
    before, before_s = node.cpu_s(), busy_s()
    time.sleep(IDLE_S)
    machine_share = (busy_s() - before_s) / IDLE_S
    shares = {name: (seconds - before[name]) / IDLE_S for name, seconds in node.cpu_s().items()}
    kib = used_kib()
    starts, execs = node.repeat("sandbox", RUNS), node.repeat("exec", RUNS)
    assert not starts.failures and not execs.failures
    print(f"{count:10} {kib >> 10:9} {starts.median_ms:9.2f} {execs.median_ms:8.2f} {machine_share:8.1%}  "
          f"{', '.join(f'{name} {share:.1%}' for name, share in shares.items())}", flush=True)
    return kib, sum(shares.values()), starts.median_ms, execs.median_ms


def main(node: Node, count: int) -> bool:
    print(f"\n{'Workspaces':10} {'used MiB':>9} {'start ms':>9} {'exec ms':>8} {'idle CPU':>8}  of which")
    node.repeat("sandbox", RUNS)
    empty = full = measure(node, 0)
    for first, end in (0, count // 10), (count // 10, count):
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(add, range(first, end)))
        full = measure(node, end)
    each_kib, slowdown = (full[0] - empty[0]) / count, max(full[2] / empty[2], full[3] / empty[3])
    verdicts = [judge(each_kib < TARGET_KIB, f"Each takes {each_kib:.0f} KiB; the target is under {TARGET_KIB}"),
                judge(slowdown <= TARGET_SLOWDOWN, f"Starts and execs take up to {slowdown:.2f} times as long; the "
                                                   f"target is {TARGET_SLOWDOWN}"),
                judge(full[1] < TARGET_CORE_SHARE, f"The cluster's programs use {full[1]:.1%} of a core; the target is "
                                                   f"under {TARGET_CORE_SHARE:.0%}")]
    for number in range(0, count, EACH_TENANT):
        call("TenantService/Delete", tenant=f"idle-{number // EACH_TENANT}")
    deadline_s = time.monotonic() + 600
    while node.containers() > 1 and time.monotonic() < deadline_s:
        time.sleep(1)
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(not main(Node(Path(sys.argv[1]), Path(sys.argv[2])), int(sys.argv[3])))
