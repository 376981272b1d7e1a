"""On three control machines and three nodes, with Sentinel and S3: failover, the loss of a node, and increments.

Usage: fleet_times.py ROUNDS. tools/bench/run sets it up.
"""

import contextlib
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from fleet import SMALL, Fleet, serve
from harness import ApiError, eventually, unique
from verdict import at_most, conclude

import bothy

MIB = 1 << 20
FAILOVER_S_MAX, NOTICE_S_MAX, SENT_MIB_MAX = 5, 10, 5
ROUNDS = int(sys.argv[1])
WRITE = "dd if=/dev/urandom of=big conv=notrunc"
CHANGES = {
    "a new file": "head -c 1048576 /dev/urandom >tree/7/new",
    "15 files rewritten": "for n in $(seq 15); do head -c 69905 /dev/urandom >tree/$((n * 5))/1; done",
    "overwritten in a file of 512 MiB": f"{WRITE} bs=1M count=1 seek=300",
    "inserted at that file's start": "(head -c 1048576 /dev/urandom; cat big) >new && mv new big",
    "256 scattered writes of 4 KiB": f"for n in $(seq 256); do {WRITE} bs=4k count=1 seek=$((n * 509)); done",
}


def report(what: str, seconds: list[float], most: float | None = None) -> None:
    print(f"{what:62} median {statistics.median(seconds):7.2f}, worst {max(seconds):7.2f} s", flush=True)
    if most is not None:
        at_most(f"{what}, s", max(seconds), most)


def succeeds(act: Callable[[], object]) -> bool:
    with contextlib.suppress(ApiError, OSError):
        return bool(act())
    return False


def seconds_until(act: Callable[[], object], since: float) -> float:
    eventually(lambda: succeeds(act), "the cluster to recover", 120)
    return time.monotonic() - since


@contextlib.contextmanager
def load(edge: Any, name: str, url: str, outcomes: list[bool]) -> Iterator[None]:
    stopping = threading.Event()

    def repeat() -> None:
        while not stopping.wait(0.01):
            outcomes.append(succeeds(lambda: edge.fetch(f"{url}/boot")[0] == 200))
            outcomes.append(succeeds(lambda: edge.api("ProcessService/Run", {"workspace": name, "argv": ["true"]})))

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def time_failover(fleet: Any, name: str, url: str) -> None:
    outcomes: list[bool] = []
    for how in "killed", "cut off with its machine", "cut off with Redis's primary":
        times = []
        for _ in range(ROUNDS):
            # Until the leader is on the machine that this case needs.
            while ((old := fleet.leader("scheduler")) is fleet.redis_master()) != ("Redis" in how):
                old.stop("scheduler")
                eventually(lambda: fleet.leader("scheduler"), "a leader", 60)
                old.start("scheduler")
                fleet.await_health()
            edge = next(machine for machine in fleet.controls if machine is not old)
            with load(edge, name, url, outcomes):
                old.stop("scheduler") if how == "killed" else old.cut_off()
                times.append(seconds_until(
                    lambda: edge.api("ProjectService/Create", {"name": unique("p")}, timeout=0.5), time.monotonic()))
                old.start("scheduler") if how == "killed" else old.reconnect()
                time.sleep(12 if "Redis" in how else 2)  # The Sentinels make the old primary a replica.
                fleet.await_health()
        report(f"To the next saved change, the leader {how}", times, FAILOVER_S_MAX)
    at_most(f"Failed of {len(outcomes):,} requests, across those failovers", outcomes.count(False), 0)


def time_node_loss(fleet: Any, name: str, url: str) -> None:
    edge, noticed, back = fleet.controls[0], [], []

    def get() -> Any:
        return edge.api("WorkspaceService/Get", {"workspace": name})["workspace"]

    for _ in range(min(ROUNDS, 3)):
        edge.api("WorkspaceService/Save", {"workspace": name})
        time.sleep(15)  # A node that has just returned is given nothing.
        (node := fleet.nodes[get()["node"]]).cut_off()
        began = time.monotonic()
        noticed.append(seconds_until(lambda: get()["state"] == "WORKSPACE_STATE_LOST", began))
        back.append(seconds_until(lambda: edge.fetch(f"{url}/boot", timeout=0.5)[0] == 200, began))
        node.reconnect()
        fleet.await_health()
    report("From a node's loss until its workspace says so", noticed, NOTICE_S_MAX)
    report("Until its URL answers from another node", back)


def weigh_increments(fleet: Any, client: bothy.Client) -> None:
    workspace = client.workspaces.create("large", resources=bothy.Resources(cpu_millicores=2000, memory_bytes=2 << 30))
    node = fleet.nodes[workspace.info().node]

    def send(script: str) -> tuple[float, float]:
        before = node.metric("nodelet", "bothy_store_sent_bytes_total")
        workspace.run(script, check=True)
        began = time.monotonic()
        workspace.save()
        return (node.metric("nodelet", "bothy_store_sent_bytes_total") - before) / MIB, time.monotonic() - began

    first = send("head -c 536870912 /dev/urandom >big; for n in $(seq 75); do mkdir -p tree/$n; "
                 "for m in $(seq 100); do head -c 71583 /dev/urandom >tree/$n/$m; done; done")
    print(f"A workspace of 1 GiB, in one file of 512 MiB and 7,500 small ones: {first[0]:.0f} MiB sent")
    time.sleep(35)  # A file that changed within half a minute of a shipment is read again by the next.
    send("true >mark")
    for change, script in CHANGES.items():
        sent, seconds = send(script)
        print(f"1 MiB, {change}: saved in {seconds:.1f} s")
        at_most(f"MiB sent for 1 MiB, {change}", sent, SENT_MIB_MAX)
    workspace.delete()


with Fleet(scheduler={"node_loss_delay": "15s"}) as whole:
    tenant = whole.client()
    page = serve(tenant.workspaces.create("web", resources=bothy.Resources(**SMALL)))
    weigh_increments(whole, tenant)
    time_failover(whole, "web", page)
    time_node_loss(whole, "web", page)
conclude()
