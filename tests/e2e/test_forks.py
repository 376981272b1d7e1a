"""Forks: new workspaces whose disks begin as copies."""

import contextlib

import bothy
import pytest
from bothy import errors
from disks import COUNTS_IN_TWO_FILES, SMALL, SMALL_BYTES, files_of, kept, names, pool_for, quota, sh, traces
from harness import eventually, unique
from host import MIB


@pytest.fixture
def fork():
    """fork(ws, count_or_names, ...) gives a list of workspaces that are deleted after the test."""
    with contextlib.ExitStack() as stack:
        def make(ws, how_many=1, **options):
            forks = ws.fork_many(how_many, **options)
            for each in forks:
                stack.callback(each.delete, missing_ok=True)
            return forks

        yield make


def test_a_fork_has_the_files_and_settings_and_then_a_life_of_its_own(new_workspace, fork):
    ws = new_workspace(env={"A": "origin", "B": "origin"}, labels={"team": "x"}, retention=bothy.Retention(max_count=5))
    ws.services.create("idle", ["sleep", "600"])
    ws.spawn(["sleep", "601"])
    ws.routes.create(8000)
    ws.snapshots.create("mine")
    sh(ws, "echo unsynced >note; sudo rm /etc/issue")
    name = unique("fork")
    [child] = fork(ws, [name], env={"B": "fork"}, labels={"try": "1"})
    info = child.info()
    assert (info.state, info.origin_workspace_id, info.labels) == ("running", ws.id, {"team": "x", "try": "1"})
    assert (info.resources, info.retention) == (ws.info().resources, ws.info().retention)
    assert sh(child, "cat note; echo $A $B; uname -n; test ! -e /etc/issue") == f"unsynced\norigin fork\n{name}\n"
    assert [service.name for service in child.services.list()] == ["idle"]
    assert "601" not in sh(child, "cat /proc/[0-9]*/cmdline | tr -cd 0-9")
    assert (names(child), list(child.routes.list())) == ([], [])
    sh(child, "echo fork >>note")
    sh(ws, "echo origin >>note")
    assert [each.files.read_text("note") for each in (ws, child)] == ["unsynced\norigin\n", "unsynced\nfork\n"]


def test_many_forks_of_a_changing_disk_are_all_of_one_moment(cluster, ws, fork):
    ws.spawn(["python3", "-c", COUNTS_IN_TWO_FILES]).wait_for_line("counting", timeout=30)
    [moment] = {sh(child, "cat first second") for child in fork(ws, 8)}
    assert int(ws.files.read_text("second")) > int(moment.split()[1])
    assert names(ws) == []
    eventually(lambda: kept(cluster, ws) == [], "the moment to be dropped")


@pytest.mark.parametrize("attempt", range(12))
def test_a_file_that_is_being_rewritten_keeps_what_it_had_before_the_fork(ws, fork, attempt):
    ws.spawn(["python3", "-c", COUNTS_IN_TWO_FILES]).wait_for_line("counting", timeout=30)
    [child] = fork(ws)
    assert [len(child.files.read_bytes(name)) for name in ("first", "second")] == [20, 20]


def test_forks_of_a_snapshot_outlast_it_and_their_origin(cluster, ws, fork):
    sh(ws, "echo then >note")
    snapshot = ws.snapshots.create("then")
    sh(ws, "echo now >note")
    children = fork(ws, 2, snapshot="then") + fork(ws, snapshot=snapshot.id)
    assert kept(cluster, ws) == files_of(snapshot)
    pool = pool_for(cluster, ws)
    ws.delete()
    eventually(lambda: not traces(pool, ws), "the origin to go")
    children[0].update(resources=bothy.Resources(processes=100))
    children[0].stop()
    children[1].snapshots.restore(children[1].snapshots.create().id)
    assert [each.files.read_text("note") for each in children + fork(children[2])] == ["then\n"] * 4


@pytest.mark.parametrize("rest, state", [("sleep", "asleep"), ("stop", "stopped")])
def test_forking_does_not_wake_the_origin(ws, fork, rest, state):
    sh(ws, "echo kept >note")
    getattr(ws, rest)()
    assert [sh(child, "cat note") for child in fork(ws, 2)] == ["kept\n"] * 2
    assert ws.info().state == state


def test_each_fork_has_a_quota_of_its_own_that_counts_what_it_shares(cluster, new_workspace, fork):
    ws = new_workspace(resources=bothy.Resources(disk_bytes=64 * MIB))
    sh(ws, "head -c 8M /dev/urandom >shared")
    ws.snapshots.create("roomy")
    ws.update(resources=SMALL)
    one, other = fork(ws, 2, snapshot="roomy")
    assert [quota(cluster, each) for each in (ws, one, other)] == [SMALL_BYTES] * 3
    assert "quota exceeded" in one.run("head -c 12M /dev/zero >more").stderr
    assert 4 * MIB < one.files.stat("more").size_bytes <= 8 * MIB
    sh(ws, "head -c 5M /dev/zero >more")
    sh(other, "rm shared; sync -f .; head -c 12M /dev/zero >more")


def test_a_fork_that_fails_leaves_nothing(cluster, client, ws):
    pool, wanted = pool_for(cluster, ws), [unique("fork") for _ in range(3)]
    with pytest.raises(errors.SnapshotNotFound, match="missing"):
        ws.fork_many(wanted, snapshot="missing")
    with pytest.raises(errors.AlreadyExists, match=ws.name):
        ws.fork_many([*wanted, ws.name])
    assert not {each.name for each in client.workspaces.list()} & set(wanted)
    eventually(lambda: not list(pool.glob("scratch/*")) and not kept(cluster, ws), "every trace to go")
