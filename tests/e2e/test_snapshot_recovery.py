"""Snapshots, forks, restores and quotas when a nodelet dies, the power is cut, or btrfs loses count."""

import itertools
import os
import signal
import string
from concurrent.futures import ThreadPoolExecutor

import bothy
import pytest
from bothy import errors
from disks import COUNTS_IN_TWO_FILES, SMALL, SMALL_BYTES, files_of, kept, names, pool_for, quota, sh
from harness import eventually, run


def log_of(cluster):
    [log] = cluster.dir.rglob("nodelet*.log")
    return log.read_text()


def restart_nodelet(cluster, ws):
    cluster.restart("nodelet")
    names(ws)  # The client repeats it until the new one answers.


def cut_power(cluster):
    """Brings the cluster back with its pool as the file has it now, without what is only in the kernel's memory."""
    [pool] = cluster.dir.rglob("pool.img")
    run("cp", "--sparse=always", pool, pool.with_suffix(".cut"))
    cluster.down()
    pool.with_suffix(".cut").replace(pool)
    cluster.up()


def test_each_change_holds_from_the_moment_of_its_answer(own_cluster, own_client):
    ws = own_client.workspaces.create("origin")
    sh(ws, "echo one >note")
    first = ws.snapshots.create("first", labels={"k": "v" * 256}, keep=True)
    cut_power(own_cluster)
    assert list(ws.snapshots.list()) == [first]

    ws.snapshots.create("second")
    sh(ws, "echo two >note")
    second = ws.snapshots.create("second", replace=True)
    cut_power(own_cluster)
    assert list(ws.snapshots.list()) == [first, second]

    ws.snapshots.restore("first")
    cut_power(own_cluster)
    assert ws.files.read_text("note") == "one\n"

    child = ws.fork(snapshot="second")
    ws.snapshots.delete("second")
    cut_power(own_cluster)
    assert child.files.read_text("note") == "two\n"
    assert (names(ws), kept(own_cluster, ws)) == (["first"], files_of(first))


def test_what_a_crash_left_half_made_is_swept_and_nothing_else(own_cluster, own_client):
    ws = own_client.workspaces.create("origin", retention=bothy.Retention(max_count=9))
    sh(ws, "echo precious >note")
    whole, unrecorded, damaged = (ws.snapshots.create(name) for name in "abc")
    child = ws.fork()
    pool = pool_for(own_cluster, ws)
    folder, disk = pool / "snapshots" / ws.id, pool / "disks" / ws.id
    (folder / f"{unrecorded.id}.record").rename(folder / f"{unrecorded.id}.record.new")
    (folder / "bodiless.record").write_bytes((folder / f"{whole.id}.record").read_bytes())
    (folder / f"{damaged.id}.record").write_bytes(b"bothy-snapshot 1\n\xff\xff")
    # A restore before its exchange, a fork before its record and one after it, and a disk that has lost its record.
    for path in (f"scratch/{ws.id}", "disks/half-forked", "disks/lost"):
        run("btrfs", "subvolume", "snapshot", disk, pool / path)
    run("btrfs", "subvolume", "create", pool / "spools/half-forked")
    for marked in ("half-forked", child.id):
        (pool / "scratch" / marked).touch()

    restart_nodelet(own_cluster, ws)
    assert list(ws.snapshots.list()) == [whole]
    pool = pool_for(own_cluster, ws)
    assert kept(own_cluster, ws) == files_of(whole, damaged)
    assert sorted(os.listdir(pool / "disks")) == sorted([ws.id, child.id, "lost"])
    assert not list(pool.glob("*/half-forked")) and not os.listdir(pool / "scratch")
    assert [each.files.read_text("note") for each in (ws, child)] == ["precious\n"] * 2
    ws.delete()
    eventually(lambda: not os.listdir(pool / "snapshots"), "the damaged one to go with its workspace")


def test_a_record_of_a_later_format_keeps_the_node_from_starting(own_cluster, own_client):
    ws = own_client.workspaces.create("origin")
    record = pool_for(own_cluster, ws) / "snapshots" / ws.id / f"{ws.snapshots.create().id}.record"
    record.write_bytes(record.read_bytes().replace(b"bothy-snapshot 1\n", b"bothy-snapshot 2\n"))
    os.kill(own_cluster.pid("nodelet"), signal.SIGKILL)
    eventually(lambda: f"{record.name}: it has format 2" in log_of(own_cluster), "the nodelet to say why it stops")


def test_the_bound_on_bytes_and_retention_outlast_the_nodelet(own_cluster, own_client):
    ws = own_client.workspaces.create("origin", resources=SMALL, retention=bothy.Retention(max_count=8))
    for name in "abcd":
        sh(ws, "rm -f data; sync -f .; head -c 13M /dev/urandom >data")
        ws.snapshots.create(name)
        ws.snapshots.create(f"{name}-twin")
    restart_nodelet(own_cluster, ws)
    ws.snapshots.create("shares-all")
    assert names(ws)[0] == "a-twin"
    eventually(lambda: ws.info().state == "running", "the scheduler to hear from the new nodelet")
    ws.update(retention=bothy.Retention())
    sh(ws, "rm -f data; sync -f .; head -c 13M /dev/urandom >data")
    with pytest.raises(errors.QuotaExceeded):
        ws.snapshots.create()


def test_forks_that_a_restart_comes_between_are_alike_or_not_kept(own_cluster, own_client):
    ws = own_client.workspaces.create("origin", resources=bothy.Resources(cpu_millicores=100, memory_bytes=32 << 20))
    ws.spawn(["python3", "-c", COUNTS_IN_TWO_FILES]).wait_for_line("counting", timeout=30)
    nodelet, records = own_cluster.pid("nodelet"), pool_for(own_cluster, ws) / "records"
    with ThreadPoolExecutor(1) as pool:
        forking = pool.submit(ws.fork_many, 20)
        while len(os.listdir(records)) < 4 and not forking.done():
            pass
        os.kill(nodelet, signal.SIGKILL)
    if forking.exception():
        assert isinstance(forking.exception(), errors.Aborted)
        assert [each.name for each in own_client.workspaces.list()] == ["origin"]
    else:
        assert len({sh(child, "cat first") for child in forking.result()}) == 1
    eventually(lambda: kept(own_cluster, ws) == [], "the moment to be dropped")


def counts(pool):
    """What the kernel says that each disk and snapshot holds."""
    rows = map(str.split, run("btrfs", "qgroup", "show", "--raw", "--sync", pool).stdout.splitlines())
    return {row[-1]: int(row[1]) for row in rows if row[-1].startswith(("disks/", "snapshots/"))}


def being_freed(pool):
    return list(pool.glob("trash/*")) or run("btrfs", "subvolume", "list", "-d", pool).stdout


def assert_limits_hold(cluster, client):
    ws = client.workspaces.create(resources=SMALL)
    assert quota(cluster, ws) == SMALL_BYTES
    assert "quota exceeded" in ws.run("for i in 1 2 3; do head -c 7M /dev/zero >$i; sync -f .; done").stderr


def test_quotas_stay_exact_while_shared_subvolumes_are_deleted(own_cluster, own_client):
    ws = own_client.workspaces.create("origin")
    pool = pool_for(own_cluster, ws)
    sh(ws, "head -c 32M /dev/zero | split -b 4096 -a 3")
    ws.run(["python", "-c", "import os\nfor _ in range(3000): os.mkdir('deep'); os.chdir('deep')"], check=True)
    for _ in range(10):
        ws.snapshots.create(store_later=True)  # It is too deep for the store.
    ws.snapshots.restore(names(ws)[0])
    # btrfs frees the old disk in steps, and can miscount if what it shares changes between two of them.
    letters = itertools.cycle(string.ascii_lowercase)

    def is_freed_meanwhile():
        run("btrfs", "filesystem", "sync", pool)  # This wakes the thread that does it.
        sh(ws, f"touch x?{next(letters)}a")
        return not being_freed(pool)

    eventually(is_freed_meanwhile, "the old disk to be freed", seconds=60)
    assert_limits_hold(own_cluster, own_client)
    ws.stop()
    counted = counts(pool)
    run("btrfs", "quota", "rescan", "--wait", pool)
    assert counts(pool) == counted and len(counted) == len(names(ws)) + 2
    assert "stopped counting" not in log_of(own_cluster) and "counted too low" not in log_of(own_cluster)


def test_a_pool_that_has_stopped_counting_is_counted_anew(own_cluster, own_client):
    ws = own_client.workspaces.create("origin")
    pool = pool_for(own_cluster, ws)
    run("btrfs", "qgroup", "create", "1/7", pool)
    run("btrfs", "subvolume", "snapshot", "-i", "1/7", pool / "disks" / ws.id, pool / "by-hand")
    sh(ws, "head -c 4M /dev/zero >uncounted; sync -f .")
    if counts(pool)[f"disks/{ws.id}"] > 4 << 20:
        pytest.skip("this kernel goes on counting when a snapshot joins a higher quota group")
    restart_nodelet(own_cluster, ws)
    assert ws.snapshots.create().size_bytes > 4 << 20
    assert "stopped counting" in log_of(own_cluster)
    assert_limits_hold(own_cluster, own_client)
