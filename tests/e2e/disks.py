"""A workspace's disk and snapshots, as its node's pool has them."""

import bothy
from harness import run
from host import MIB, pool_of

SMALL_BYTES = 16 * MIB
SMALL = bothy.Resources(disk_bytes=SMALL_BYTES)

COUNTS_IN_TWO_FILES = """
import itertools, os
files = [os.open(name, os.O_CREAT | os.O_WRONLY) for name in ("first", "second")]
for number in itertools.count():
    for file in files:
        os.pwrite(file, b"%20d" % number, 0)
    if number == 0:
        print("counting", flush=True)
"""


def pool_for(cluster, ws):
    """It changes when the nodelet restarts, and stays when the workspace is deleted."""
    return pool_of(cluster, ws.info().node)


def quota(cluster, ws):
    """The limit that the kernel enforces."""
    shown = run("btrfs", "qgroup", "show", "--sync", "--raw", "-rf", pool_for(cluster, ws) / "disks" / ws.id)
    return int(shown.stdout.splitlines()[-1].split()[3])


def traces(pool, ws):
    """Everything in the pool that is named after it."""
    return list(pool.glob(f"*/{ws.id}*"))


def kept(cluster, ws):
    """The names in its folder of snapshots."""
    return sorted(path.name for path in pool_for(cluster, ws).glob(f"snapshots/{ws.id}/*"))


def files_of(*snapshots):
    return sorted(snapshot.id + suffix for snapshot in snapshots for suffix in ("", ".record"))


def names(ws, **options):
    return [snapshot.name for snapshot in ws.snapshots.list(**options)]


def sh(ws, script, **options):
    return ws.run(script, check=True, **options).stdout
