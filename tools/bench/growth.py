"""What ten times as many of a thing do to the calls on one of them, and to the work that has them all for its job.

Usage: growth.py PROGRAMS CLUSTER_DIR workspaces|routes|tenants|snapshots. tools/bench/run sets them up.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from machine import Node, call, for_each, make_small_workspace
from verdict import at_most, conclude

FACTOR, ROUNDS, PAGE, SETTLE_S, IDLE_S = 10, 40, 9, 5, 5
# The two sizes cannot take turns, so this leaves room for the machine's drift. A cost that followed the count would
# show as up to 10.
TARGET_FOR_ONE = 2


@dataclass(frozen=True)
class Kind:
    few: int
    holders: int
    "The workspaces that they are spread over."
    add: Callable[[int], object]
    list_page: Callable[[], object]
    remove: Callable[[int], object]


def add_snapshot(number: int) -> None:
    call("ProcessService/Run", workspace=f"holder-{number % 10}", argv=["touch", str(number)])
    call("SnapshotService/Create", workspace=f"holder-{number % 10}", name=f"s{number}", keep=True)


KINDS = {
    # Those that are timed have the CPU to start unhindered.
    "workspaces": Kind(100, 0, lambda n: make_small_workspace(f"w{n}", millicores=20 if n < 1000 else 500),
                       lambda: call("WorkspaceService/List", pageSize=PAGE),
                       lambda n: call("WorkspaceService/Delete", workspace=f"w{n}")),
    "routes": Kind(1000, 100,
                   lambda n: call("RouteService/Create", workspace=f"holder-{n % 100}", port=n // 100 + 1,
                                  name=f"r{n}"),
                   lambda: call("RouteService/List", pageSize=PAGE),
                   lambda n: call("RouteService/Delete", workspace=f"holder-{n % 100}", name=f"r{n}", release=True)),
    "tenants": Kind(1000, 0, lambda n: call("TenantService/Create", name=f"t{n}", createKey=True),
                    lambda: call("TenantService/List", pageSize=PAGE),
                    lambda n: call("TenantService/Delete", tenant=f"t{n}")),
    "snapshots": Kind(90, 10, add_snapshot, lambda: call("SnapshotService/List", workspace="holder-0", pageSize=PAGE),
                      lambda n: call("SnapshotService/Delete", workspace=f"holder-{n % 10}", snapshot=f"s{n}")),
}


def median_ms(act: Callable[[int], object], numbers: range) -> float:
    times = []
    for number in numbers:
        time.sleep(0.02)  # For what the last call left to do, and the tenant's share of the scheduler.
        start_s = time.perf_counter()
        act(number)
        times.append(1000 * (time.perf_counter() - start_s))
    return statistics.median(times)


def costs_of_one(node: Node, kind: Kind, more: range) -> dict[str, float]:
    runs = {"a sandbox": node.repeat("sandbox", 5 * ROUNDS), "an exec": node.repeat("exec", 5 * ROUNDS)}
    assert not any(run.failures for run in runs.values())
    return {"create": median_ms(kind.add, more), "list a page": median_ms(lambda _: kind.list_page(), more),
            "delete": median_ms(kind.remove, more), **{name: run.median_ms for name, run in runs.items()}}


def costs_of_all(node: Node) -> dict[str, float]:
    core_share, kib = sum(node.shares_while_idle(IDLE_S).values()), sum(node.anonymous_kib().values())
    restart = partial(subprocess.run, [node.programs / "bothy", "up", "--dir", node.cluster, "--restart"], check=True,
                      stdout=subprocess.DEVNULL)
    return {"idle, percent of a core": 100 * core_share, "the programs' MiB": kib / 1024,
            "a restart, ms": median_ms(lambda _: restart(), range(1))}


def main(node: Node, name: str) -> None:
    kind = KINDS[name]
    for_each(lambda number: make_small_workspace(f"holder-{number}"), range(kind.holders))
    one, whole = [], []
    for first, end in (0, kind.few), (kind.few, FACTOR * kind.few):
        for_each(kind.add, range(first, end))
        time.sleep(SETTLE_S)
        unused = FACTOR * kind.few + ROUNDS * len(one)
        one.append(costs_of_one(node, kind, range(unused, unused + ROUNDS)))
        whole.append(costs_of_all(node))
    print(f"\n{name.capitalize():28} {kind.few:10,} {FACTOR * kind.few:10,} {'ratio':>7}")
    for (few, many), unit in (one, ", ms"), (whole, ""):
        for cost in few:
            print(f"{cost + unit:28} {few[cost]:10.2f} {many[cost]:10.2f} {many[cost] / few[cost]:7.2f}")
    for (few, many), what, target in (one, "a call", TARGET_FOR_ONE), (whole, "the whole", FACTOR):
        at_most(f"Ten times the {name}: the most that {what} grew", max(many[cost] / few[cost] for cost in few), target)


if __name__ == "__main__":
    main(Node(Path(sys.argv[1]), Path(sys.argv[2])), sys.argv[3])
    conclude()
