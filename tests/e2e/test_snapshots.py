"""Taking, listing, restoring and deleting snapshots, and their retention and bounds."""

import contextlib
import datetime
from concurrent.futures import ThreadPoolExecutor

import bothy
import pytest
from bothy import errors
from disks import SMALL, files_of, kept, names, pool_for, quota, sh, traces
from harness import eventually
from host import MIB, init_of

HOLDS_UNSYNCED_DATA = """
import mmap, os, time
written = os.open("written", os.O_CREAT | os.O_WRONLY)
os.write(written, b"w" * 3000000)
fd = os.open("mapped", os.O_CREAT | os.O_RDWR)
os.ftruncate(fd, 1 << 20)
os.fsync(fd)
pages = mmap.mmap(fd, 0)
pages[:] = b"m" * (1 << 20)
print("ready", flush=True)
input()
pages[:] = b"x" * (1 << 20)
os.write(written, b"late")
print("changed", flush=True)
time.sleep(600)
"""

MAKES_ODD_FILES = r"""set -e
mkdir -p odd/empty; cd odd
echo text >plain; ln plain hard; ln -s nowhere dangling; mkfifo fifo; truncate -s 1G sparse
printf x >"$(printf 'caf\351\n')"
echo x >setuid; chown 7:8 setuid; chmod 4750 setuid; touch -d @1000000000.5 plain
python3 -c 'import os; os.setxattr("plain", "user.note", b"kept")'
rm /etc/issue; rm -r /usr/share/common-licenses; mkdir /usr/share/common-licenses; echo more >>/etc/issue.net
"""
DESCRIBES_THEM = r"""find odd -printf '%p %y %m %U:%G %s %n %T@ %l\n' | sort; cat /etc/issue.net
python3 -c 'import os; print(os.getxattr("odd/plain", "user.note"))'
ls /etc/issue /usr/share/common-licenses 2>&1; true
"""


def write_anew(ws, mib, path="data"):
    sh(ws, f"rm -f {path} && sync -f . && head -c {mib}M /dev/urandom >{path}")


def test_a_snapshot_holds_unsynced_writes_and_mappings_and_the_process_goes_on(ws):
    process = ws.spawn(["python3", "-c", HOLDS_UNSYNCED_DATA], open_stdin=True)
    process.wait_for_line("ready", timeout=30)
    snapshot = ws.snapshots.create("live")
    assert 4000000 < snapshot.size_bytes < 5000000
    process.write(b"\n")
    process.wait_for_line("changed", timeout=30)
    ws.snapshots.restore("live")
    assert ws.files.read_bytes("written") == b"w" * 3000000
    assert ws.files.read_bytes("mapped") == b"m" * MIB


def test_restore_brings_back_the_whole_root_and_ends_the_processes(cluster, ws):
    sh(ws, MAKES_ODD_FILES, user="root")
    before = ws.run(DESCRIBES_THEM, user="root").stdout_data
    assert b"odd/setuid f 4750 7:8" in before and b"cannot access '/etc/issue'" in before and b"b'kept'" in before
    first = ws.snapshots.create("first")
    sh(ws, "rm -r odd /etc/issue.net; echo back >/etc/issue; touch later; sleep 600 >/dev/null 2>&1 &", user="root")
    second = ws.snapshots.create("second")
    route, limit = ws.routes.create(8000), quota(cluster, ws)

    ws.snapshots.restore(first.id)
    assert ws.info().state == "running"
    assert ws.run(DESCRIBES_THEM, user="root").stdout_data == before
    assert not ws.files.exists("later")
    assert "sleep" not in sh(ws, "cat /proc/[0-9]*/comm")
    assert list(ws.snapshots.list()) == [first, second]
    assert [each.url for each in ws.routes.list()] == [route.url]
    assert quota(cluster, ws) == limit

    sh(ws, "echo changed >odd/plain", user="root")
    ws.snapshots.restore("second")
    assert ws.files.exists("later") and not ws.files.exists("odd")
    ws.snapshots.restore("first")
    assert ws.files.read_text("odd/hard") == "text\n"
    assert not list(pool_for(cluster, ws).glob(f"scratch/{ws.id}"))


def test_restore_brings_back_the_services_of_the_snapshot(ws):
    ws.services.create("old", ["sleep", "600"])
    ws.snapshots.create("then")
    ws.services.delete("old")
    ws.services.create("new", ["sleep", "601"])
    ws.snapshots.restore("then")
    assert [service.name for service in ws.services.list()] == ["old"]
    eventually(lambda: "sleep 600" in sh(ws, r"cat /proc/[0-9]*/cmdline | tr '\0' ' '"), "the service to run")


@pytest.mark.parametrize("rest, state, after_restore", [("sleep", "asleep", "running"), ("stop", "stopped", "stopped")])
def test_no_call_wakes_a_workspace(ws, rest, state, after_restore):
    sh(ws, "echo old >note")
    getattr(ws, rest)()
    ws.snapshots.create("one")
    ws.snapshots.delete(ws.snapshots.create().id)
    assert names(ws) == ["one"]
    assert ws.info().state == state
    sh(ws, "echo new >note")
    getattr(ws, rest)()
    ws.snapshots.restore("one")
    assert ws.info().state == after_restore
    assert ws.files.read_text("note") == "old\n"


def test_names_labels_replacing_and_pages(cluster, ws):
    nameless = ws.snapshots.create()
    assert (nameless.name, nameless.workspace_id, nameless.expire_time) == (nameless.id, ws.id, None)
    sh(ws, "echo old >note")
    old = ws.snapshots.create("v1.0_rc-1", labels={"why": "before the upgrade é"}, keep=True)
    assert (old.labels, old.keep) == ({"why": "before the upgrade é"}, True)
    last = ws.snapshots.create("last")
    with pytest.raises(errors.AlreadyExists, match="v1.0_rc-1"):
        ws.snapshots.create(old.name)
    with pytest.raises(errors.AlreadyExists, match="id of another"):
        ws.snapshots.create(old.id, replace=True)
    sh(ws, "echo new >note")
    new = ws.snapshots.create(old.name, replace=True)
    for page_size in (1, 2, 3, 1000):
        assert list(ws.snapshots.list(page_size=page_size)) == [nameless, last, new]
    eventually(lambda: kept(cluster, ws) == files_of(nameless, last, new), "the replaced one to go")
    ws.snapshots.restore(old.name)
    assert ws.files.read_text("note") == "new\n"


def test_bad_requests_are_refused_and_end_no_process(cluster, ws, new_workspace):
    foreign = new_workspace().snapshots.create("theirs")
    init = init_of(ws.id)
    for name in ("../x", "a/b", ".hidden", "-", "x" * 64, "é"):
        with pytest.raises(errors.InvalidArgument, match="snapshot's name"):
            ws.snapshots.create(name)
    for labels in ({"a b": ""}, {"a": "\n"}, {f"k{i}": "" for i in range(33)}):
        with pytest.raises(errors.InvalidArgument, match="label"):
            ws.snapshots.create(labels=labels)
    for call in (ws.snapshots.restore, ws.snapshots.delete):
        for name in ("missing", foreign.id, f"../{foreign.workspace_id}/{foreign.id}"):
            with pytest.raises(errors.SnapshotNotFound, match=name):
                call(name)
        with pytest.raises(errors.InvalidArgument, match="name or id"):
            call("")
    assert cluster.refusal("SnapshotService/List", {"workspace": ws.id, "pageToken": "x"}).reason == "INVALID_ARGUMENT"
    assert (names(ws), kept(cluster, ws), init_of(ws.id)) == ([], [], init)


def test_of_calls_that_race_for_a_name_one_wins(ws):
    def create(_):
        with contextlib.suppress(errors.AlreadyExists):
            return ws.snapshots.create("wanted")

    with ThreadPoolExecutor(8) as pool:
        assert [made for made in pool.map(create, range(8)) if made] == list(ws.snapshots.list())
    assert names(ws) == ["wanted"]


def test_retention_by_count_spares_kept_ones_and_follows_an_update(cluster, new_workspace):
    ws = new_workspace(retention=bothy.Retention(max_count=3))
    made = [ws.snapshots.create(name, keep=name == "a") for name in "abcdef"]
    assert names(ws) == ["a", "d", "e", "f"]
    ws.update(retention=bothy.Retention(max_count=1))
    assert names(ws) == ["a", "f"]
    eventually(lambda: kept(cluster, ws) == files_of(made[0], made[-1]), "the others to go")
    with pytest.raises(errors.SnapshotNotFound):
        ws.snapshots.restore("e")


def test_retention_by_age_works_while_the_workspace_is_stopped(cluster, new_workspace):
    ws = new_workspace(retention=bothy.Retention(max_age=3600))
    ws.stop()
    spared, brief = ws.snapshots.create("spared", keep=True), ws.snapshots.create("brief")
    assert (spared.expire_time, brief.expire_time) == (None, brief.create_time + datetime.timedelta(hours=1))
    assert names(ws) == ["spared", "brief"]
    ws.update(retention=bothy.Retention(max_age=1))
    eventually(lambda: kept(cluster, ws) == files_of(spared), "it to expire")
    assert datetime.datetime.now(datetime.timezone.utc) >= brief.create_time + datetime.timedelta(seconds=1)
    assert (names(ws), ws.info().state) == (["spared"], "stopped")


def test_snapshots_that_share_their_files_are_bounded_only_in_number(new_workspace):
    ws = new_workspace(resources=SMALL)
    write_anew(ws, 10)
    for number in range(100):
        if number % 25 == 24:
            ws.snapshots.restore("s3")
            sh(ws, f"echo {number} >note")
        ws.snapshots.create(f"s{number}")
    with pytest.raises(errors.ResourceExhausted, match="100 snapshots"):
        ws.snapshots.create("extra")
    ws.snapshots.create("s0", replace=True)
    ws.update(retention=bothy.Retention(max_count=100))
    ws.snapshots.create("extra")
    assert names(ws) == [*(f"s{number}" for number in range(2, 100)), "s0", "extra"]


@pytest.mark.parametrize("disguise", ["none", "twins", "forks", "restores"])
def test_snapshots_hold_at_most_four_disks(cluster, new_workspace, disguise):
    """Each disguise makes the new data something other than one subvolume's own."""
    ws = new_workspace(resources=SMALL)
    ws.snapshots.create("empty")

    def add(name):
        if disguise == "restores":
            ws.snapshots.restore("empty")
        write_anew(ws, 13)
        with contextlib.ExitStack() as stack:
            if disguise == "forks":
                stack.callback(ws.fork().delete)
            ws.snapshots.create(name)
        if disguise == "twins":
            ws.snapshots.create(f"{name}-twin")

    for name in "abcd":
        add(name)
    listed = list(ws.snapshots.list())
    with pytest.raises(errors.QuotaExceeded, match=r"would hold 6[5-9].* MiB, and they may hold 64 MiB"):
        add("e")
    eventually(lambda: kept(cluster, ws) == files_of(*listed), "the refused one to go")
    ws.snapshots.delete("b")
    if disguise == "twins":
        with pytest.raises(errors.QuotaExceeded):
            ws.snapshots.create("e")
        ws.snapshots.delete("b-twin")
    ws.snapshots.create("e")


def test_files_with_no_block_of_their_own_count_towards_the_bytes_too(ws):
    write_anew(ws, 62)
    ws.snapshots.create()
    sh(ws, "rm data; head -c 3M /dev/urandom | split -b 2000 -a 3")
    ws.snapshots.create()
    with pytest.raises(errors.FailedPrecondition, match="snapshots hold 6[5-9]"):
        ws.update(resources=SMALL)


def test_a_disk_cannot_shrink_from_under_its_snapshots(cluster, new_workspace):
    ws = new_workspace(resources=bothy.Resources(disk_bytes=64 * MIB))
    for name in "ab":
        write_anew(ws, 40)
        ws.snapshots.create(name)
    sh(ws, "rm data")
    with pytest.raises(errors.FailedPrecondition, match=r"snapshots hold 80"):
        ws.update(resources=SMALL)
    ws.snapshots.delete("a")
    ws.update(resources=SMALL)
    init = init_of(ws.id)
    for use in (ws.snapshots.restore, lambda name: ws.fork(snapshot=name)):
        with pytest.raises(errors.FailedPrecondition, match="holds 40.* MiB and the disk is limited to 16 MiB"):
            use("b")
    assert init_of(ws.id) == init
    ws.update(resources=bothy.Resources(disk_bytes=48 * MIB))
    ws.snapshots.restore("b")
    assert (ws.files.stat("data").size_bytes, quota(cluster, ws)) == (40 * MIB, 48 * MIB)


def test_deleting_a_snapshot_during_its_restore_leaves_one_disk_or_the_other(ws):
    for _ in range(4):
        sh(ws, "echo old >note")
        ws.snapshots.create("gone")
        sh(ws, "echo new >note")
        init = init_of(ws.id)
        with ThreadPoolExecutor(1) as pool:
            restore = pool.submit(ws.snapshots.restore, "gone")
            ws.snapshots.delete("gone")
        if restore.exception():
            assert isinstance(restore.exception(), errors.SnapshotNotFound)
            assert init_of(ws.id) == init
        assert ws.files.read_text("note") == ("new\n" if restore.exception() else "old\n")


@pytest.mark.parametrize("calls_before", [1, 6, 15])
def test_deleting_a_workspace_amid_every_call_answers_them_and_leaves_nothing(cluster, client, ws, calls_before):
    ws.snapshots.create("base")
    pool, finished = pool_for(cluster, ws), []

    def fork():
        for each in ws.fork_many(2):
            assert each.files.exists("/workspace")
            each.delete()

    def repeat(call):
        with pytest.raises((errors.WorkspaceNotFound, errors.WorkspaceNotRunning)):
            for _ in range(2000):
                finished.append(call())

    calls = [lambda: ws.snapshots.create("again", replace=True), lambda: ws.snapshots.restore("base"),
             lambda: ws.snapshots.delete(ws.snapshots.create().id), fork]
    with ThreadPoolExecutor(len(calls)) as threads:
        callers = [threads.submit(repeat, call) for call in calls]
        eventually(lambda: len(finished) >= calls_before, "the calls to be under way")
        ws.delete()
    for caller in callers:
        caller.result()
    eventually(lambda: not traces(pool, ws) and not list(pool.glob("scratch/*")), "every trace to go")
    assert not [each for each in client.workspaces.list() if each.origin_workspace_id == ws.id]


def test_a_snapshot_is_stored_though_the_disk_is_restored_meanwhile(ws):
    ws.snapshots.create("base")

    def take_snapshots(name):
        while not restores.done():
            assert ws.snapshots.create(name, replace=True).stored

    with ThreadPoolExecutor(4) as pool:
        restores = pool.submit(lambda: [ws.snapshots.restore("base") for _ in range(60)])
        list(pool.map(take_snapshots, "abc"))
    restores.result()
